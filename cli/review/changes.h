/* What really differs between a sandbox and the host: the input of `diff` and `apply`. */
#pragma once

#include "cli/review/ledger.h"

#define REVIEW_CHANGES_MAX 10000000
#define REF_PATH_PREFIX ".git/"
#define GIT_SETTINGS_WITHHELD "git's hooks and configuration are never applied"
#define APPLY_AGAIN "put that right, and run `stockade apply` again"

/* One path that the guest has touched. */
struct change {
    const char *path; /* relative to the project; for a ref, ".git/" and its name */
    struct version host, guest;
    struct stat status;            /* of the host's file, as it was compared */
    const struct guest_node *node; /* NULL if the guest hid it with an ancestor */
    const char *target;            /* of the guest's link; or the value of its ref */
    const char *old_target;        /* the value of the host's ref */
    const char *withheld;          /* why it is never applied, or NULL */
    const char *runner;            /* what on the host would run it, or NULL */
    struct change *twin;           /* the other half of a rename */
    size_t end;                    /* the index after all that is below it */
    bool differs;                  /* by the guest's doing */
    bool conflicts;                /* and the host has changed it too */
    bool drops_commits;            /* it is a ref whose new value lacks some of the old one's */
    bool is_put_off;  /* it is withheld, unread, only until fewer files are asked for */
    bool is_selected; /* it differs, and the user's paths cover it */
};

struct changes {
    struct change *items; /* a directory comes before what is in it */
    size_t count;
};

struct review {
    struct review_source source;
    struct ledger ledger;
    struct changes files;
    /* commits.c: */
    struct changes refs;
    struct change git_settings; /* stands for all hooks and configuration in the git directory */
    size_t commit_count;
    const char *commits_withheld; /* why, or NULL */
};

/* Sets `differs` and `conflicts`. `seen_ns` is the time of the path's origin. */
void change_judge(const struct ledger *ledger, struct change *change, int64_t seen_ns,
                  bool host_is_newer);
/* Fills `files`, with all that changed. The user's `paths` matter only if that is too much to read.
 */
void changes_find(struct review *review, const struct strings *paths);
/* A version that stands for a whole git directory, or part of one; mode 0 if nothing in it counts.
 * `skipped` is left out. */
struct version fingerprint(const struct guest_node *const *nodes, size_t count,
                           const struct guest_node *skipped);

/* commits.c. The first fills the git part of `review`, if `paths` cover ".git". */
void commits_find(struct review *review, const struct strings *paths);
/* These two end the process if they fail. The first changes nothing on the host. */
void commits_prepare(struct review *review);
void commits_apply(struct review *review);

/* selection.c. Selects what lies at or below the relative `paths`, where "" is the top, and pairs
 * renames. */
void changes_select(struct changes *changes, const struct strings *paths);
bool paths_cover(const struct strings *paths, const char *path);

/* listing.c */
void print_listing(const struct review *review);
void print_json_listing(const struct review *review);
/* In double quotes with C escapes, as git does it, unless it is plain ASCII without spaces. */
const char *quoted(const char *text);
/* "2 new commits; main 1a2b3c4..5d6e7f8", or "" if no ref is selected. */
const char *commits_summary(const struct review *review);

/* patch.c */
void print_patch(const struct review *review);

/* apply.c. Returns the exit status. */
#define EXIT_CONFLICT 1
int apply_changes(struct review *review, bool force);
