/* What a git repository on the host says about itself, read without running git. Whoever wrote the
 * project may have written all of it. */
#pragma once

#include "cli/text.h"

/* The most configuration files that are read for one repository. */
#define GIT_CONFIG_FILES_MAX 64

/* Real paths. */
struct repository {
    const char *top;    /* of the work tree */
    const char *own;    /* has its HEAD and index; NULL if there is no repository */
    const char *common; /* has objects, branches and hooks; not `own` in a linked worktree */
};

struct repository repository_at(const char *top);
/* Whether its directories lie in its work tree, or else name that work tree as theirs. Otherwise
 * nothing but the untrusted ".git" connects the two. */
bool repository_is_genuine(const struct repository *repository);
/* The paths that git runs or takes settings from, beyond the fixed names of host_runs.h: included
 * files, core.hooksPath, core.fsmonitor, and hooks that are links. Their links are not resolved. */
struct strings repository_settings(const struct repository *repository);

/* The settings in the text of a git configuration file, as pairs of "section.key", in lower case
 * and without any subsection, and the value. */
struct strings git_config_parse(const char *text);
/* The full paths of a directory's entries; none if it cannot be read. */
struct strings directory_paths(const char *directory);
