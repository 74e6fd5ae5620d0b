/* What a named sandbox has changed in a host tree, as `diff` and `apply` see it. All of it but the
 * host's paths comes from the sentry, and is hostile. */
#pragma once

#include "cli/policy/repository.h"
#include "store/layer.h"

#define REVIEW_DEPTH_MAX 256

/* A name that the guest has changed, or a directory above one. */
struct guest_node {
    const char *name;
    uint32_t mode;  /* with the type; 0 if the guest removed it */
    bool uses_host; /* its data, or the entries that `children` lacks, are the host's */
    uint64_t size;
    struct guest_node *children; /* sorted by name */
    size_t child_count;
    const struct layer_node *stored;
};

/* A directory of the host, and the guest's changes to it. */
struct side {
    const char *path;
    int fd;
    const struct guest_node *node;     /* NULL if there are none */
    const struct layer_origin *origin; /* what the host had where the guest changed it; or NULL */
};

struct review_source {
    struct side project;
    struct repository repository; /* `own` is NULL unless it is genuine */
    struct side git_own, git_common;
    const char *own_directory; /* for our files; this process holds its lock */
    int own_fd;
};

/* Ends the process if there is no such sandbox, or it keeps no project. */
void source_open(const char *name, struct review_source *source);
/* A descriptor at the start of a file's data or a link's target; or a negative errno. */
MUST_CHECK int source_open_data(const struct guest_node *node);
/* The origin at a relative path below `top`; NULL if either is missing. */
const struct layer_origin *source_origin(const struct layer_origin *top, const char *path);
/* Its ctime, or 0 for NULL. */
int64_t origin_time_ns(const struct layer_origin *origin);
/* Whether the policy hides the host's `path`, or shows something else there. */
bool source_excludes(const char *path);
