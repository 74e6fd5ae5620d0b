/* Control groups, v1 and v2 alike. Each controller is looked for in a v1 hierarchy first and then
 * in the unified one, so hybrid hosts work. Functions return 0 or a negative errno, and on failure
 * leave the file or directory that is to blame in `culprit`. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_CPU,
    CGROUP_CPUACCT,
    CGROUP_CPUSET,
    CGROUP_PIDS,
    CGROUP_FREEZER,
    CGROUP_BLKIO,
    CGROUP_UNIFIED, /* no controller: membership of the v2 hierarchy */
    CGROUP_CONTROLLERS,
};
#define CGROUP_BIT(controller) (1U << (controller))
#define CGROUP_ALL (CGROUP_BIT(CGROUP_CONTROLLERS) - 1)

struct cgroup {
    struct cgroup_place {
        const char *mount, *directory; /* NULL where the controller is not in use */
        bool is_v2;
    } places[CGROUP_CONTROLLERS];
    const char *culprit;
};

/* Works out the directories of `path` for those of the CGROUP_BITs that the host has mounted, and
 * touches nothing. An absolute path starts at each mount, a relative one at our own cgroup, and ""
 * is our own. -EINVAL if it has a ".." in it. */
MUST_CHECK int cgroup_locate(struct cgroup *group, const char *path, unsigned controllers);
/* The same, given the texts of /proc/self/mountinfo and /proc/self/cgroup. */
MUST_CHECK int cgroup_locate_in(struct cgroup *group, const char *path, unsigned controllers,
                                const char *mountinfo, const char *membership);
static inline bool cgroup_has(const struct cgroup *group, enum cgroup_controller controller)
{
    return group->places[controller].directory;
}

/* Makes a located group and its parents; it may exist. A controller that cannot be had is dropped
 * from `group`, and the first such error is returned: check cgroup_has for those that you need. */
int cgroup_make(struct cgroup *group);
/* Locates and makes a group with a fresh name below our own, likewise. If this process is killed
 * before it removes the group, the next call by any process in the same cgroup does. */
int cgroup_make_private(struct cgroup *group, unsigned controllers);
/* Waits a moment for dying members. A group that is not there counts as removed. */
int cgroup_remove(struct cgroup *group);

/* In v1's terms, as an OCI configuration has them. 0 or NULL leaves a setting as it is. */
#define CGROUP_UNLIMITED (-1)
struct cgroup_resources {
    int64_t memory_bytes, memory_reservation_bytes;
    int64_t memory_and_swap_bytes; /* skipped where the host does not account for swap */
    int64_t cpu_quota_us, cpu_period_us, cpu_shares;
    int64_t pids;
    int64_t blkio_weight;
    const char *cpuset_cpus, *cpuset_mems;
};
/* -ENOTSUP if a setting's controller is not in use; `culprit` is then its name. */
MUST_CHECK int cgroup_set(struct cgroup *group, const struct cgroup_resources *resources);
/* Writes any one file of a controller's directory. */
MUST_CHECK int cgroup_write(struct cgroup *group, enum cgroup_controller controller,
                            const char *file, const char *text);

/* Moves a process in. With pid 0 it is the caller, which must have one thread: on v1 that way
 * spares a wait of many milliseconds. Allocates nothing, so the child of a vfork may call it. */
MUST_CHECK int cgroup_join(struct cgroup *group, pid_t pid);
/* Returns once all members are frozen or thawed. On v1, SIGKILL waits for the thaw. */
MUST_CHECK int cgroup_freeze(struct cgroup *group, bool frozen);

/* What a controller that is not in use would tell stays 0. */
struct cgroup_statistics {
    uint64_t memory_bytes, peak_memory_bytes; /* with the page cache */
    uint64_t file_cache_bytes;                /* the part of it that the host can drop */
    uint64_t oom_kills;
    uint64_t cpu_ns;
    uint64_t pids;
};
struct cgroup_statistics cgroup_statistics(const struct cgroup *group);
/* A nonblocking descriptor that becomes readable when the group may have run out of memory, or a
 * negative errno. Then ask cgroup_ran_out, which also empties it. */
MUST_CHECK int cgroup_watch_memory(struct cgroup *group);
bool cgroup_ran_out(const struct cgroup *group, int watch);
