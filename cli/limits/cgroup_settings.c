/* A control group's settings and statistics, under their names in v1 and in v2. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/limits/cgroup.h"
#include "cli/limits/kernel_files.h"
#include "cli/text.h"

#define SHARES_MIN 2
#define SHARES_MAX 262144
#define BLKIO_WEIGHT_MIN 10
#define BLKIO_WEIGHT_MAX 1000
#define WEIGHT_MAX 10000
#define FREEZING_TRIES 5000
#define FREEZING_PAUSE_US 1000

static const char *amount(int64_t value, bool says_max)
{
    return value < 0 && says_max ? "max" : text_format("%" PRId64, value < 0 ? -1 : value);
}

static int set_amount(struct cgroup *group, enum cgroup_controller controller, const char *v1_file,
                      const char *v2_file, int64_t value)
{
    bool is_v2 = group->places[controller].is_v2;
    if (value == 0)
        return 0;
    return cgroup_write(group, controller, is_v2 ? v2_file : v1_file,
                        amount(value, is_v2 || controller == CGROUP_PIDS));
}

static int set_swap(struct cgroup *group, const struct cgroup_resources *resources)
{
    const struct cgroup_place *place = &group->places[CGROUP_MEMORY];
    int64_t value = resources->memory_and_swap_bytes;
    if (value == 0)
        return 0;
    if (place->is_v2 && value > 0) {
        int64_t memory = resources->memory_bytes;
        if (memory == 0)
            memory = (int64_t)kernel_file_value(place->directory, "memory.max", "");
        if (memory <= 0 || value < memory) {
            group->culprit = path_absolute(place->directory, "memory.swap.max");
            return -EINVAL;
        }
        value -= memory;
    }
    const char *file = place->is_v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
    int err = cgroup_write(group, CGROUP_MEMORY, file, amount(value, place->is_v2));
    return err == -ENOENT ? 0 : err;
}

static int set_memory(struct cgroup *group, const struct cgroup_resources *resources)
{
    /* In v1 the limit with swap may never be below the one without, so one order or the other
     * fails. */
    int early = set_swap(group, resources);
    int err = set_amount(group, CGROUP_MEMORY, "memory.limit_in_bytes", "memory.max",
                         resources->memory_bytes);
    if (err == 0 && early < 0)
        err = set_swap(group, resources);
    return err < 0 ? err
                   : set_amount(group, CGROUP_MEMORY, "memory.soft_limit_in_bytes", "memory.low",
                                resources->memory_reservation_bytes);
}

static int set_quota(struct cgroup *group, int64_t quota, int64_t period)
{
    const struct cgroup_place *place = &group->places[CGROUP_CPU];
    if (!place->is_v2) {
        int err = set_amount(group, CGROUP_CPU, "cpu.cfs_period_us", NULL, period);
        return err < 0 ? err : set_amount(group, CGROUP_CPU, "cpu.cfs_quota_us", NULL, quota);
    }
    if (quota == 0 && period == 0)
        return 0;
    if (quota == 0)
        quota = (int64_t)kernel_file_value(place->directory, "cpu.max", "");
    const char *text = amount(quota ? quota : CGROUP_UNLIMITED, true);
    return cgroup_write(group, CGROUP_CPU, "cpu.max",
                        period ? text_format("%s %" PRId64, text, period) : text);
}

static int set_weight(struct cgroup *group, enum cgroup_controller controller, const char *v1_file,
                      const char *v2_file, int64_t value, int64_t min, int64_t max)
{
    if (value && group->places[controller].is_v2)
        value = 1 + (MIN(MAX(value, min), max) - min) * (WEIGHT_MAX - 1) / (max - min);
    return set_amount(group, controller, v1_file, v2_file, value);
}

int cgroup_set(struct cgroup *group, const struct cgroup_resources *resources)
{
    int err = set_memory(group, resources);
    if (err == 0)
        err = set_quota(group, resources->cpu_quota_us, resources->cpu_period_us);
    if (err == 0)
        err = set_weight(group, CGROUP_CPU, "cpu.shares", "cpu.weight", resources->cpu_shares,
                         SHARES_MIN, SHARES_MAX);
    if (err == 0)
        err = set_amount(group, CGROUP_PIDS, "pids.max", "pids.max", resources->pids);
    if (err == 0)
        err = set_weight(group, CGROUP_BLKIO, "blkio.bfq.weight", "io.weight",
                         resources->blkio_weight, BLKIO_WEIGHT_MIN, BLKIO_WEIGHT_MAX);
    if (err == 0 && resources->cpuset_cpus)
        err = cgroup_write(group, CGROUP_CPUSET, "cpuset.cpus", resources->cpuset_cpus);
    if (err == 0 && resources->cpuset_mems)
        err = cgroup_write(group, CGROUP_CPUSET, "cpuset.mems", resources->cpuset_mems);
    return err;
}

static bool is_frozen(const struct cgroup_place *place)
{
    struct kernel_text text;
    kernel_file_read(place->directory, place->is_v2 ? "cgroup.events" : "freezer.state", &text);
    return strstr(text.bytes, place->is_v2 ? "frozen 1" : "FROZEN");
}

static int ask_freezer(struct cgroup *group, bool frozen)
{
    if (group->places[CGROUP_FREEZER].is_v2)
        return cgroup_write(group, CGROUP_FREEZER, "cgroup.freeze", frozen ? "1" : "0");
    return cgroup_write(group, CGROUP_FREEZER, "freezer.state", frozen ? "FROZEN" : "THAWED");
}

int cgroup_freeze(struct cgroup *group, bool frozen)
{
    for (int tries = 0; tries < FREEZING_TRIES; tries++) {
        int err = ask_freezer(group, frozen);
        if (err < 0 || !frozen || is_frozen(&group->places[CGROUP_FREEZER]))
            return err;
        usleep(FREEZING_PAUSE_US);
    }
    IGNORE(ask_freezer(group, false));
    group->culprit = group->places[CGROUP_FREEZER].directory;
    return -ETIMEDOUT;
}

static uint64_t read_value(const struct cgroup_place *place, const char *v1_file,
                           const char *v2_file, const char *key)
{
    const char *file = place->is_v2 ? v2_file : v1_file;
    return place->directory ? kernel_file_value(place->directory, file, key) : 0;
}

static uint64_t count_oom_kills(const struct cgroup_place *memory)
{
    return read_value(memory, "memory.oom_control", "memory.events", "oom_kill ");
}

struct cgroup_statistics cgroup_statistics(const struct cgroup *group)
{
    const struct cgroup_place *memory = &group->places[CGROUP_MEMORY];
    const struct cgroup_place *cpu = &group->places[CGROUP_CPUACCT];
    struct kernel_text kinds = {""};
    if (memory->directory)
        kernel_file_read(memory->directory, "memory.stat", &kinds);
    return (struct cgroup_statistics){
        .memory_bytes = read_value(memory, "memory.usage_in_bytes", "memory.current", ""),
        .peak_memory_bytes = read_value(memory, "memory.max_usage_in_bytes", "memory.peak", ""),
        .file_cache_bytes =
            kernel_text_value(&kinds, "active_file ") + kernel_text_value(&kinds, "inactive_file "),
        .oom_kills = count_oom_kills(memory),
        .cpu_ns = read_value(cpu, "cpuacct.usage", "cpu.stat", cpu->is_v2 ? "usage_usec " : "") *
                  (cpu->is_v2 ? NS_PER_US : 1),
        .pids = read_value(&group->places[CGROUP_PIDS], "pids.current", "pids.current", ""),
    };
}

int cgroup_watch_memory(struct cgroup *group)
{
    const struct cgroup_place *place = &group->places[CGROUP_MEMORY];
    if (!place->directory)
        return -ENOTSUP;
    const char *path = group->culprit =
        path_absolute(place->directory, place->is_v2 ? "memory.events" : "memory.oom_control");
    AUTO(fd)
    int watch = place->is_v2 ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC)
                             : eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (watch < 0)
        return -errno;
    if (place->is_v2)
        return inotify_add_watch(watch, path, IN_MODIFY) < 0 ? -errno : fd_take(&watch);

    AUTO(fd) int control = open(path, O_RDONLY | O_CLOEXEC);
    int err = control < 0 ? -errno
                          : cgroup_write(group, CGROUP_MEMORY, "cgroup.event_control",
                                         text_format("%d %d", watch, control));
    return err < 0 ? err : fd_take(&watch);
}

bool cgroup_ran_out(const struct cgroup *group, int watch)
{
    const struct cgroup_place *place = &group->places[CGROUP_MEMORY];
    char events[sizeof(struct inotify_event) + NAME_MAX + 1];
    bool was_told = false;
    while (read(watch, events, sizeof(events)) > 0)
        was_told = true;
    if (place->is_v2 || !was_told)
        return count_oom_kills(place) > 0;
    /* v1 tells before it kills, and also when it is a group further up that has run out. */
    return count_oom_kills(place) > 0 || read_value(place, "memory.failcnt", NULL, "") > 0 ||
           read_value(place, "memory.memsw.failcnt", NULL, "") > 0 ||
           read_value(place, "memory.max_usage_in_bytes", NULL, "") >=
               read_value(place, "memory.limit_in_bytes", NULL, "");
}
