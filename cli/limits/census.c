/* Lists the sandbox's processes and reads their CPU clocks. */
#include "cli/limits/census.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/limits/kernel_files.h"
#include "cli/limits/memory_meter.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_FIRST_NUMBER = 4,
    STAT_MINOR_FAULTS = 10,
    STAT_REAPED_MINOR_FAULTS,
    STAT_MAJOR_FAULTS,
    STAT_REAPED_MAJOR_FAULTS,
    STAT_REAPED_USER_TICKS = 16,
    STAT_REAPED_SYSTEM_TICKS,
    STAT_THREADS = 20,
    STAT_FIELDS,
};

static struct census census;
static int *alarms;
static size_t alarm_count;

struct proc_path proc_path_of(pid_t pid)
{
    struct proc_path path;
    IGNORE(snprintf(path.text, sizeof(path.text), "/proc/%d", pid));
    return path;
}

bool census_is_possible(void)
{
    return kernel_file_value("/proc/self", "stat", "") == (uint64_t)getpid();
}

static void read_stat(pid_t pid, uint64_t fields[STAT_FIELDS])
{
    struct kernel_text text;
    kernel_file_read(proc_path_of(pid).text, "stat", &text);
    char *at = strrchr(text.bytes, ')');
    at = at ? strchr(at + 2, ' ') : NULL;
    for (int i = STAT_FIRST_NUMBER; i < STAT_FIELDS; i++)
        fields[i] = at ? strtoull(at, &at, 10) : 0;
}

uint64_t census_read_faults(pid_t pid)
{
    uint64_t fields[STAT_FIELDS];
    read_stat(pid, fields);
    return fields[STAT_MINOR_FAULTS] + fields[STAT_MAJOR_FAULTS];
}

/* As clock_getcpuclockid, without its system call. */
static clockid_t clock_of(pid_t pid)
{
    const unsigned kind_bits = 3, exact_run_time = 2;
    return (clockid_t)(~(unsigned)pid << kind_bits | exact_run_time);
}

static int64_t read_clock(pid_t pid)
{
    struct timespec time = {0};
    if (pid)
        clock_gettime(clock_of(pid), &time);
    return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

static void add_guest(pid_t pid)
{
    APPEND(census.guests, census.guest_count, (struct member){.pid = pid});
}

static bool list_children(pid_t sentry)
{
    char path[64], digits[KERNEL_TEXT_BYTES];
    IGNORE(snprintf(path, sizeof(path), "/proc/%d/task/%d/children", sentry, sentry));
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    pid_t pid = 0;
    for (ssize_t length; fd >= 0 && (length = read(fd, digits, sizeof(digits))) > 0;) {
        for (ssize_t i = 0; i < length; i++) {
            if (digits[i] == ' ')
                add_guest(pid);
            pid = digits[i] == ' ' ? 0 : pid * 10 + digits[i] - '0';
        }
    }
    return fd >= 0;
}

/* For a kernel that was built without the file above. */
static void list_group(pid_t sentry)
{
    DIR *all = opendir("/proc");
    if (!all)
        return;
    for (const struct dirent *entry; (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != sentry && getpgid(pid) == sentry)
            add_guest(pid);
    }
    closedir(all);
}

static int compare_members(const void *left, const void *right)
{
    return ((const struct member *)left)->pid - ((const struct member *)right)->pid;
}

/* Returns the CPU time of those that are there now. */
static int64_t list_guests(pid_t sentry)
{
    struct member *old = TAKE(census.guests);
    size_t old_count = census.guest_count, next = 0;
    census.guest_count = 0;
    if (!list_children(sentry))
        list_group(sentry);
    if (census.guests)
        qsort(census.guests, census.guest_count, sizeof(*census.guests), compare_members);

    int64_t total_ns = 0;
    for (size_t i = 0; i < census.guest_count; i++) {
        struct member *guest = &census.guests[i];
        int64_t cpu_ns = read_clock(guest->pid);
        for (; next < old_count && old[next].pid <= guest->pid; next++) {
            if (old[next].pid == guest->pid && old[next].cpu_ns <= cpu_ns)
                *guest = old[next];
            else
                memory_meter_forget(&old[next]);
        }
        total_ns += guest->cpu_ns = cpu_ns;
    }
    for (; next < old_count; next++)
        memory_meter_forget(&old[next]);
    free(old);
    return total_ns;
}

struct census *census_take(const struct sandbox *sandbox)
{
    static int64_t last_living_ns;
    census.parts[PART_SENTRY] = sandbox->sentry;
    census.parts[PART_GOFER] = sandbox->gofer;
    census.parts[PART_EGRESS] = sandbox->egress;

    /* The reaped come first, so that one that is reaped meanwhile is not counted twice. */
    uint64_t fields[STAT_FIELDS];
    read_stat(sandbox->sentry, fields);
    census.sentry_threads = fields[STAT_THREADS];
    census.other_faults = fields[STAT_MINOR_FAULTS] + fields[STAT_MAJOR_FAULTS] +
                          fields[STAT_REAPED_MINOR_FAULTS] + fields[STAT_REAPED_MAJOR_FAULTS];
    int64_t reaped_ns =
        (int64_t)(fields[STAT_REAPED_USER_TICKS] + fields[STAT_REAPED_SYSTEM_TICKS]) *
        (NS_PER_SEC / sysconf(_SC_CLK_TCK));

    int64_t living_ns = list_guests(sandbox->sentry);
    for (size_t i = 0; i < ARRAY_SIZE(census.parts); i++)
        living_ns += read_clock(census.parts[i]);
    census.was_idle = living_ns == last_living_ns;
    last_living_ns = living_ns;
    census.cpu_ns = MAX(census.cpu_ns, reaped_ns + living_ns);
    return &census;
}

static bool arm_alarm(pid_t pid, int signal)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    int id = 0;
    if (host_call(SYS_timer_create, clock_of(pid), &event, &id) < 0)
        return false;
    APPEND(alarms, alarm_count, id);
    struct itimerspec at_once = {.it_value.tv_nsec = 1};
    return host_call(SYS_timer_settime, id, 0, &at_once, NULL) == 0;
}

bool census_arm_alarms(int signal)
{
    bool ok = true;
    for (size_t i = 0; ok && i < ARRAY_SIZE(census.parts); i++)
        ok = !census.parts[i] || arm_alarm(census.parts[i], signal);
    for (size_t i = 0; ok && i < census.guest_count; i++)
        ok = arm_alarm(census.guests[i].pid, signal);
    if (!ok)
        census_disarm_alarms();
    return ok;
}

void census_disarm_alarms(void)
{
    while (alarm_count)
        host_call(SYS_timer_delete, alarms[--alarm_count]);
    free(TAKE(alarms));
}
