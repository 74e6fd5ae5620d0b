/* Raises our limit on descriptors, and remembers what it was. */
#include "cli/own_limits.h"

#include <sys/resource.h>

#include "cli/text.h"

static struct rlimit descriptors; /* zero until the limit is raised */

void own_limits_require(void)
{
    if (!descriptors.rlim_max && getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
    if (descriptors.rlim_max < OWN_DESCRIPTORS_MIN)
        FAIL("cannot start a sandbox with a hard limit of %d open files; raise `ulimit -Hn` to %d "
             "or more",
             (int)descriptors.rlim_max, OWN_DESCRIPTORS_MIN);
}

struct linux_rlimit own_limit_at_start(int resource)
{
    struct rlimit own = {RLIM_INFINITY, RLIM_INFINITY};
    if (resource == RLIMIT_NOFILE && descriptors.rlim_max)
        own = descriptors;
    else
        getrlimit(resource, &own);
    return (struct linux_rlimit){own.rlim_cur, own.rlim_max};
}
