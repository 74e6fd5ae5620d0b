/* The files of a project that programs on the host later execute, or take commands from. The policy
 * protects them, and `diff` and `apply` point them out. */
#pragma once

#include "cli/text.h"

enum host_run_place {
    IN_GIT_DIRECTORY, /* always protected, and never applied */
    IN_WORK_TREE,     /* protected at the project's top if the policy asks; pointed out anywhere */
    IN_BUILD,         /* run only by a command that the user types; only pointed out */
};

struct host_run {
    enum host_run_place place;
    const char *path; /* of a file, or of a directory for all in it */
    const char *runner;
};

extern const struct host_run host_runs[];
extern const size_t host_run_count;

/* What would run the file at the relative `path` of a work tree, or NULL. Ignores case. */
const char *host_runner_of(const char *path);
/* Whether some filesystem takes this one name for ".git". */
bool is_git_name(const char *name);
