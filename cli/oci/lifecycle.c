/* The commands that change a container: start, kill, delete, pause, resume and update. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "base/host.h"
#include "cli/oci/arguments.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/files.h"
#include "cli/oci/helper.h"
#include "cli/oci/orders.h"
#include "cli/oci/runtime.h"
#include "cli/units.h"

#define DYING_MS_MAX 30000
#define NOT_RUNNING "container not running"

/* Returns a pidfd, or -1 if it had ended. The sandbox's processes all die with their supervisor. */
static int send_kill(const struct record *record)
{
    int pidfd = record_open_process(record);
    int64_t err = pidfd < 0 ? 0 : host_call(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
    if (err < 0 && err != -ESRCH)
        FAIL("cannot kill the container's process %d: %s", record->pid, error_text(err));
    struct cgroup group = record->cgroup;
    if (oci_cgroup_is_frozen(&group))
        oci_cgroup_freeze(&group, false);
    return pidfd;
}

/* Returns once the supervisor has ended. */
static void container_kill(const struct record *record)
{
    AUTO(fd) int pidfd = send_kill(record);
    if (pidfd >= 0 && poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, DYING_MS_MAX) == 0)
        FAIL("container init still running, %d seconds after SIGKILL", DYING_MS_MAX / 1000);
}

void container_destroy(const struct record *record, const struct oci_config *config)
{
    container_kill(record);
    oci_cgroup_remove(&record->cgroup);
    record_remove(record);
    hooks_run(config, OCI_HOOK_POSTSTOP, record, STATUS_STOPPED);
}

void container_start(struct record *record, const struct oci_config *config)
{
    const char *failure = container_run_start_hooks(record, config);
    if (!failure) {
        /* First, because whoever sees the program's output may ask for the state. */
        record->stage = STATUS_RUNNING;
        record_save(record);
        if (!order_start(record))
            FAIL("cannot start a container that has stopped");
        failure = hooks_run(config, OCI_HOOK_POSTSTART, record, STATUS_RUNNING);
    }
    if (failure) {
        container_kill(record);
        FAIL("%s", failure);
    }
}

static struct record take_locked(const char *const *words)
{
    return record_open_locked(arguments_take(words, NO_FLAGS, 1, 1)[0]);
}

int oci_start(const char *const *words)
{
    struct record record = take_locked(words);
    enum status status = record_status(&record);
    if (status == STATUS_STOPPED)
        FAIL("cannot start a container that has stopped");
    if (status == STATUS_RUNNING)
        FAIL("cannot start an already running container");
    if (status != STATUS_CREATED)
        FAIL("cannot start a container in the %s state", status_name(status));
    struct oci_config config = record_config(&record);
    container_start(&record, &config);
    return 0;
}

static int parse_signal(const char *text)
{
    uint64_t number = 0;
    if (parse_number(text, NSIG - 1, &number))
        return (int)number;
    const char *name = strncasecmp(text, "SIG", strlen("SIG")) == 0 ? text + strlen("SIG") : text;
    for (int signal = 1; signal < NSIG; signal++) {
        if (sigabbrev_np(signal) && strcasecmp(name, sigabbrev_np(signal)) == 0)
            return signal;
    }
    if (strcasecmp(name, "IO") != 0) /* libc knows it as POLL. */
        FAIL("unknown signal \"%s\"", text);
    return SIGIO;
}

int oci_kill(const char *const *words)
{
    bool to_all = false;
    words = arguments_take(words, FLAGS({"all", 'a', .is_on = &to_all}), 1, 2);
    struct record record = record_open(words[0]);
    int signal = words[1] ? parse_signal(words[1]) : SIGTERM;
    enum status status = record_status(&record);
    if (status == STATUS_STOPPED && to_all)
        return 0;
    if (status == STATUS_STOPPED || (status == STATUS_CREATING && signal != SIGKILL))
        FAIL(NOT_RUNNING);
    if (signal == SIGKILL)
        host_close(send_kill(&record));
    else if (signal && !order_signal(&record, signal, to_all) && !to_all)
        FAIL(NOT_RUNNING);
    return 0;
}

int oci_delete(const char *const *words)
{
    bool is_forced = false;
    const char *id = arguments_take(words, FLAGS({"force", 'f', .is_on = &is_forced}), 1, 1)[0];
    struct record record;
    if (!record_find(id, &record)) {
        record_remove_unfinished(id);
        if (is_forced)
            return 0;
        record = record_open(id);
    }
    if (is_forced)
        container_kill(&record); /* That frees the lock, if a hook inside it hangs. */
    if (!record_lock(&record))
        return 0;
    enum status status = record_status(&record);
    if (status != STATUS_STOPPED && status != STATUS_CREATED)
        FAIL("cannot delete container %s that is not stopped: %s", id, status_name(status));
    struct oci_config config = {0};
    const char *fault = record_read_config(&record, &config);
    if (fault)
        log_notice("no poststop hook will run: %s", fault);
    container_destroy(&record, &config);
    return 0;
}

int oci_pause(const char *const *words)
{
    struct record record = take_locked(words);
    enum status status = record_status(&record);
    if (status != STATUS_RUNNING && status != STATUS_CREATED)
        FAIL(NOT_RUNNING);
    oci_cgroup_freeze(&record.cgroup, true);
    return 0;
}

int oci_resume(const char *const *words)
{
    struct record record = take_locked(words);
    if (record_status(&record) != STATUS_PAUSED)
        FAIL("container not paused");
    oci_cgroup_freeze(&record.cgroup, false);
    return 0;
}

static void take_amount(const char *flag, const char *text, int64_t *amount)
{
    uint64_t value = 0;
    if (!text || strcmp(text, "0") == 0)
        return;
    if (strcmp(text, "-1") != 0 && (!parse_size(text, &value) || value > INT64_MAX))
        FAIL("--%s takes a number or -1, not \"%s\"", flag, text);
    *amount = value ? (int64_t)value : CGROUP_UNLIMITED;
}

static const char *take_resources(const char *const *words, struct oci_resources *resources)
{
    struct cgroup_resources *common = &resources->common;
    struct {
        const char *name;
        int64_t *amount;
        const char *text;
    } numbers[] = {
        {"memory", .amount = &common->memory_bytes},
        {"memory-reservation", .amount = &common->memory_reservation_bytes},
        {"memory-swap", .amount = &common->memory_and_swap_bytes},
        {"cpu-period", .amount = &common->cpu_period_us},
        {"cpu-quota", .amount = &common->cpu_quota_us},
        {"cpu-share", .amount = &common->cpu_shares},
        {"pids-limit", .amount = &common->pids},
        {"blkio-weight", .amount = &common->blkio_weight},
    };
    const char *file = NULL;
    struct argument flags[ARRAY_SIZE(numbers) + 4] = {
        [ARRAY_SIZE(numbers)] = {"resources", 'r', .value = &file},
        {"cpuset-cpus", .value = &common->cpuset_cpus},
        {"cpuset-mems", .value = &common->cpuset_mems},
    };
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        flags[i] = (struct argument){numbers[i].name, .value = &numbers[i].text};
    const char *id = arguments_take(words, flags, 1, 1)[0];

    if (file) {
        const char *text = read_named_file(file);
        const char *fault = oci_resources_parse(text, strlen(text), resources);
        if (fault)
            FAIL("the resources in \"%s\": %s", file, fault);
    }
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        take_amount(numbers[i].name, numbers[i].text, numbers[i].amount);
    return id;
}

int oci_update(const char *const *words)
{
    struct oci_resources resources = {0};
    struct record record = record_open_locked(take_resources(words, &resources));
    if (record_status(&record) == STATUS_STOPPED)
        FAIL(NOT_RUNNING);
    oci_cgroup_set(&record.cgroup, &resources);
    if (!order_limits(&record, &resources.common))
        FAIL(NOT_RUNNING);
    return 0;
}
