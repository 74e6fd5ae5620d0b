/* Decides who holds each limit, and plugs that into the supervisor. */
#include "cli/limits/limits.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "cli/json_values.h"
#include "cli/limits/census.h"
#include "cli/limits/cgroup.h"
#include "cli/limits/memfds.h"
#include "cli/limits/monitor.h"
#include "cli/spawn.h"
#include "cli/units.h"

#define EXIT_OUT_OF_MEMORY (EXIT_SIGNAL_BASE + SIGKILL)
#define DEFAULT_PIDS_LIMIT 16384
/* Scratch files are in memory, so they get the share of it that a tmpfs gets on Linux. */
#define DEFAULT_DISK_SHARE 2
/* The part of its memory that the default limit leaves to the host. */
#define HOST_MEMORY_SHARE 8
#define MEMORY_BYTES_MIN (8 * MIB)
#define BYTES_MAX (UINT64_C(1) << 60)
/* Under a limit up to this, huge pages would waste too much of it, and fill it too fast. */
#define SMALL_MEMORY_BYTES GIB
/* Besides its workers: the sentry's spare threads, the zygote, and clones not yet identified. */
#define SPARE_TASKS 96
/* The gofer's and egress's threads, which a cgroup counts too. */
#define HELPER_TASKS 256
#define HOST_PIDS_MAX (4 * 1024 * 1024)
#define PERIOD_US 100000
#define MILLI 1000

static void hear_cgroup(struct source *source, short revents);

static struct options given; /* only its limits are used */
static struct cgroup group;
static struct source memory_events = {.fd = -1, .events = POLLIN, .ready = hear_cgroup};
static struct monitor_orders orders = {.has_huge_pages = true};
static bool is_left_to_host, has_ended;
static struct monitor_usage final_usage;

void limits_leave_to_host(void)
{
    is_left_to_host = true;
}

static struct sysinfo host_memory(void)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    host.totalram *= host.mem_unit;
    host.totalswap *= host.mem_unit;
    return host;
}

static uint64_t memory_limit(const struct options *options)
{
    if (options->memory_bytes)
        return MIN(options->memory_bytes, BYTES_MAX);
    struct sysinfo host = host_memory();
    return host.totalram - host.totalram / HOST_MEMORY_SHARE + host.totalswap;
}

void limits_configure(const struct options *options, struct sandbox_config *config)
{
    uint64_t ram = host_memory().totalram;
    config->memory_bytes = options->memory_bytes ? MIN(options->memory_bytes, ram) : ram;
    config->disk_bytes = options->disk_bytes ? options->disk_bytes : ram / DEFAULT_DISK_SHARE;
    config->pids_limit = options->pids_limit ? (uint32_t)options->pids_limit : DEFAULT_PIDS_LIMIT;
    config->milli_cpus = options->milli_cpus;
    config->io_rate_bytes = options->io_rate_bytes;
    bool has_part_of_cpus =
        options->milli_cpus && options->milli_cpus < (uint64_t)host_cpu_count() * MILLI;
    config->limit_flags = (options->memory_bytes ? LIMIT_MEMORY_ASKED : 0) |
                          (options->disk_bytes ? LIMIT_DISK_ASKED : 0) |
                          (options->cpu_time_ns || has_part_of_cpus ? LIMIT_CPU_ASKED : 0);
}

bool limits_tell_sentry(const struct sandbox *sandbox)
{
    const struct sandbox_config *config = &sandbox->policy.sandbox;
    struct control_message message = {.kind = CONTROL_LIMITS,
                                      .value = (int32_t)config->pids_limit,
                                      .facts = config->limit_flags,
                                      .words = {config->memory_bytes, config->disk_bytes,
                                                config->milli_cpus, config->io_rate_bytes}};
    return sandbox_tell(&message, NULL, 0);
}

uint64_t limits_host_tasks(uint64_t pids_limit)
{
    /* During execve, a guest has two processes on the host. */
    return 2 * pids_limit + host_cpu_count() + SPARE_TASKS;
}

static void set_memory_outcome(struct outcome *outcome)
{
    uint64_t limit = memory_limit(&given);
    outcome_set(outcome, REASON_MEMORY, EXIT_OUT_OF_MEMORY,
                "the sandbox was ended at its %smemory limit of %s; raise --memory to allow more",
                given.memory_bytes ? "" : "default ",
                format_size(given.memory_bytes ? limit : ALIGN_DOWN(limit, MIB)));
}

void limits_end_for_memory(void)
{
    struct outcome outcome;
    set_memory_outcome(&outcome);
    sandbox_end(outcome.reason, outcome.status, "%s", outcome.message);
}

void limits_end_for_cpu_time(void)
{
    sandbox_end(REASON_CPU_TIME, EXIT_LIMIT_REACHED,
                "the sandbox was ended at its CPU time limit of %s; raise --cpu-time to allow more",
                format_duration(given.cpu_time_ns));
}

void limits_end_for_cpu_share(void)
{
    sandbox_end(REASON_CPUS, EXIT_LIMIT_REACHED,
                "the sandbox was ended because it ran on past its share of %s CPUs",
                format_cpus(given.milli_cpus));
}

void limits_end_for_tasks(void)
{
    sandbox_end(REASON_PIDS, EXIT_LIMIT_REACHED,
                "the sandbox was ended because it got past its limit of %" PRIu32 " processes",
                sandbox_get()->policy.sandbox.pids_limit);
}

void limits_end_for_disk(void)
{
    sandbox_end(REASON_DISK, EXIT_LIMIT_REACHED,
                "the sandbox was ended because its writable paths grew far past its disk limit of "
                "%s; raise --disk to allow more",
                format_size(given.disk_bytes));
}

static void hear_cgroup(struct source *source, UNUSED short revents)
{
    if (!cgroup_ran_out(&group, source->fd))
        return;
    final_usage.peak_memory_bytes = memory_limit(&given);
    limits_end_for_memory();
}

static uint64_t host_task_limit(const struct options *options)
{
    /* It never falls: a lower limit refuses new processes, and ends none. */
    uint64_t tasks =
        limits_host_tasks(options->pids_limit ? options->pids_limit : DEFAULT_PIDS_LIMIT);
    return MAX(tasks, orders.host_tasks);
}

static int set_cgroup(const struct options *options)
{
    struct cgroup_resources resources = {0};
    if (cgroup_has(&group, CGROUP_MEMORY))
        resources.memory_bytes = resources.memory_and_swap_bytes = (int64_t)memory_limit(options);
    if (cgroup_has(&group, CGROUP_CPU)) {
        int64_t quota_us = (int64_t)options->milli_cpus * PERIOD_US / MILLI;
        resources.cpu_period_us = PERIOD_US;
        resources.cpu_quota_us = quota_us ? quota_us : CGROUP_UNLIMITED;
    }
    if (cgroup_has(&group, CGROUP_PIDS))
        resources.pids = (int64_t)MIN(host_task_limit(options) + HELPER_TASKS, HOST_PIDS_MAX);
    return cgroup_set(&group, &resources);
}

static int join_cgroup(void)
{
    return cgroup_join(&group, 0);
}

static void make_cgroup(void)
{
    unsigned wanted = (given.memory_bytes ? CGROUP_BIT(CGROUP_MEMORY) : 0) |
                      (given.milli_cpus ? CGROUP_BIT(CGROUP_CPU) : 0) |
                      (given.pids_limit ? CGROUP_BIT(CGROUP_PIDS) : 0);
    if (!wanted)
        return;
    cgroup_make_private(&group, wanted);
    bool has_memory = cgroup_has(&group, CGROUP_MEMORY);
    if (set_cgroup(&given) < 0 ||
        (has_memory && (memory_events.fd = cgroup_watch_memory(&group)) < 0)) {
        cgroup_remove(&group); /* The monitor does without. */
        return;
    }
    source_add(&memory_events);
    spawn_prepare_with(join_cgroup);
}

static const char *refusal_of(const struct options *options)
{
    if ((options->memory_bytes || options->cpu_time_ns || options->milli_cpus) &&
        !census_is_possible())
        return "cannot keep limits: /proc is that of another pid namespace; mount a fresh one";
    if (!options->memory_bytes || options->memory_bytes >= MEMORY_BYTES_MIN)
        return NULL;
    return text_format("--memory %s is too little to start a program; give at least %s",
                       format_size(options->memory_bytes), format_size(MEMORY_BYTES_MIN));
}

static void prepare(struct sandbox *sandbox)
{
    if (is_left_to_host)
        return;
    given = *sandbox->options;
    const char *refusal = refusal_of(&given);
    if (refusal)
        FAIL("%s", refusal);
    /* Every process inherits this, and none in the sandbox may undo it. */
    if (given.memory_bytes && given.memory_bytes <= SMALL_MEMORY_BYTES)
        orders.has_huge_pages = prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) < 0;
    make_cgroup();
}

static void spawned(struct sandbox *sandbox, enum part part, UNUSED pid_t pid)
{
    /* A named sandbox can get a limit later. Under a cgroup, our hold on a memfd would count. */
    if (part == PART_GOFER && !is_left_to_host && (given.memory_bytes || given.name) &&
        !cgroup_has(&group, CGROUP_MEMORY))
        memfds_start_counting(sandbox);
}

static void order_monitor(UNUSED struct sandbox *sandbox)
{
    if (is_left_to_host)
        return;
    bool holds_memory = !cgroup_has(&group, CGROUP_MEMORY);
    orders.memory_bytes = holds_memory ? memory_limit(&given) : 0;
    orders.milli_cpus = cgroup_has(&group, CGROUP_CPU) ? 0 : given.milli_cpus;
    orders.cpu_time_ns = given.cpu_time_ns;
    orders.disk_bytes = MIN(given.disk_bytes, BYTES_MAX);
    orders.host_tasks = host_task_limit(&given);
    orders.is_strict =
        (holds_memory && given.memory_bytes) || orders.milli_cpus || orders.cpu_time_ns;
    orders.looks_often |= given.report != NULL;
    orders.tracks_peak |= given.report || given.name;
    monitor_order(&orders);
}

static const char *update(struct sandbox *sandbox, const struct options *wanted)
{
    if (is_left_to_host)
        return NULL;
    const char *refusal = refusal_of(wanted);
    if (refusal)
        return refusal;
    uint64_t used = memory_limit(wanted) < memory_limit(&given) ? monitor_usage().memory_bytes : 0;
    if (used > memory_limit(wanted))
        return text_format("the sandbox uses %s of memory, which is more than the new limit; end "
                           "some of its processes first",
                           format_size(ALIGN_UP(used, MIB)));
    int err = set_cgroup(wanted);
    if (err < 0)
        return text_format("cannot change \"%s\": %s", group.culprit, error_text(err));
    given = *wanted;
    limits_configure(wanted, &sandbox->policy.sandbox);
    order_monitor(sandbox);
    return limits_tell_sentry(sandbox) ? NULL : "the sandbox does not take new limits; try again";
}

static struct monitor_usage current_usage(void)
{
    return has_ended || is_left_to_host ? final_usage : monitor_usage();
}

uint64_t limits_peak_memory(void)
{
    return current_usage().peak_memory_bytes;
}

int64_t limits_cpu_ns(void)
{
    return current_usage().cpu_ns;
}

static void describe(UNUSED struct sandbox *sandbox, json_object *description)
{
    if (is_left_to_host)
        return;
    struct monitor_usage now = current_usage();
    json_object *usage = json_put_object(description, "usage");
    double seconds = (double)now.cpu_ns / NS_PER_SEC;
    json_put(usage, "cpu_seconds", json_object_new_double_s(seconds, text_format("%.3f", seconds)));
    json_put_number(usage, "memory_bytes", now.memory_bytes);
    json_put_number(usage, "peak_memory_bytes", now.peak_memory_bytes);
}

static void ending(struct sandbox *sandbox)
{
    monitor_stop();
    if (memory_events.fd < 0 || !cgroup_ran_out(&group, memory_events.fd))
        return;
    final_usage.peak_memory_bytes = memory_limit(&given);
    set_memory_outcome(&sandbox->outcome);
}

static int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * NS_PER_SEC + time.tv_usec * NS_PER_US;
}

/* The host's own books have what came after the last look, unless the sandbox was killed. */
static void ended(UNUSED struct sandbox *sandbox)
{
    struct monitor_usage seen = monitor_usage();
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    int64_t reaped_ns = timeval_ns(reaped.ru_utime) + timeval_ns(reaped.ru_stime);
    uint64_t largest = MIN((uint64_t)reaped.ru_maxrss * KIB, memory_limit(&given));
    final_usage.cpu_ns = MAX(seen.cpu_ns, reaped_ns);
    final_usage.peak_memory_bytes =
        MAX(final_usage.peak_memory_bytes, MAX(seen.peak_memory_bytes, largest));
    has_ended = true;
}

static void clean_up(UNUSED struct sandbox *sandbox)
{
    cgroup_remove(&group);
}

const struct plugin limits_plugin = {
    .prepare = prepare,
    .spawned = spawned,
    .launched = order_monitor,
    .update = update,
    .describe = describe,
    .ending = ending,
    .ended = ended,
    .clean_up = clean_up,
};
