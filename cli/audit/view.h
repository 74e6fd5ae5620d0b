/* What the policy makes of a path that the guest could not use. Only the supervisor can tell, since
 * the sentry knows nothing of what it is not shown. */
#pragma once

#include <limits.h>

#include "cli/policy/policy.h"

enum obstacle {
    OBSTACLE_NONE, /* the host would have answered the same */
    OBSTACLE_NOT_SHOWN,
    OBSTACLE_HIDDEN,
    OBSTACLE_PROTECTED,
    OBSTACLE_READ_ONLY,
    OBSTACLE_PERMISSION,
};

struct finding {
    enum obstacle obstacle;
    const struct mount_config *mount; /* that the path is in */
    char path[PATH_MAX];              /* on the host, if the host has to do with it */
    uint32_t mode;                    /* of what is not shown */
};

/* Call once the policy is complete. */
void view_setup(const struct policy *complete);
/* For a path that the guest did not find, or was to make. With `follows_links`, which is slower, it
 * also sees a link that leads out of what is shown. */
void view_judge_missing(const char *path, bool changes, bool follows_links,
                        struct finding *finding);
/* For one that gave EROFS. */
void view_judge_read_only(const char *path, struct finding *finding);
bool view_mount_is_host(const struct mount_config *mount);
const char *obstacle_name(enum obstacle obstacle);
