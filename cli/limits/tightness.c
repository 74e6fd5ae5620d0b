/* Says who would hold each limit here, and how closely. */
#include "cli/limits/tightness.h"

#include <string.h>

#include "cli/limits/cgroup.h"
#include "cli/limits/memfds.h"

static struct tightness held_by(const struct cgroup *group, enum cgroup_controller controller,
                                const char *flag, const char *with, const char *without)
{
    if (!cgroup_has(group, controller))
        return (struct tightness){flag, "supervisor", without};
    int version = group->places[controller].is_v2 ? 2 : 1;
    return (struct tightness){flag, "cgroup", text_format("%s, by cgroup v%d", with, version)};
}

void tightness_find(struct tightness rows[TIGHTNESS_COUNT])
{
    struct cgroup group;
    cgroup_make_private(&group, CGROUP_BIT(CGROUP_MEMORY) | CGROUP_BIT(CGROUP_CPU) |
                                    CGROUP_BIT(CGROUP_PIDS));
    const struct tightness found[TIGHTNESS_COUNT] = {
        held_by(&group, CGROUP_MEMORY, "memory", "exact",
                memfds_can_be_counted()
                    ? "within about 25%, by polling"
                    : "by polling; with no file leases, shared memory counts only while mapped"),
        held_by(&group, CGROUP_CPU, "cpus", "exact in each 100 ms",
                "on average, by stopping and continuing the sandbox"),
        held_by(&group, CGROUP_PIDS, "pids-limit", "exact, and bounded for the sentry too",
                "exact, and bounded for the sentry too, by polling"),
        {"cpu-time", "supervisor", "within about 20 ms, by polling"},
        {"disk", "sentry", "to a page"},
        {"io-rate", "sentry", "on average, for reads and writes of host files"},
    };
    memcpy(rows, found, sizeof(found));
    cgroup_remove(&group);
}
