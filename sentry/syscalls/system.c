/* Calls about the system as a whole: its names, its load, its log and randomness. */
#include <string.h>

#include "abi/prctl.h"
#include "sentry/kernel/stats.h"
#include "sentry/kernel/system_names.h"
#include "sentry/syscalls/syscalls.h"

#define KERNEL_LOG_BYTES (16 * KIB)
/* Other tasks get a turn after this many random bytes. */
#define RANDOM_BURST_BYTES (64 * KIB)

SYSCALL(uname)
{
    struct system_names names = *system_names();
    if (task->tuning.personality & LINUX_PER_UNAME26)
        strncpy(names.release, "2.6.60-stockade", sizeof(names.release));
    if ((task->tuning.personality & LINUX_PER_MASK) == LINUX_PER_LINUX32)
        strncpy(names.machine, "i686", sizeof(names.machine));
    return guest_write(task, arg_addr(args, 0), &names, sizeof(names));
}

static int set_system_name(struct task *task, const struct syscall_args *args, char *name)
{
    char text[sizeof(system_names()->nodename)] = {0};
    if (!cred_capable(task->cred, LINUX_CAP_SYS_ADMIN))
        return -EPERM;
    if (arg_u32(args, 1) >= sizeof(text))
        return -EINVAL;
    int err = guest_read(task, text, arg_addr(args, 0), arg_u32(args, 1));
    if (err == 0)
        memcpy(name, text, sizeof(text));
    return err;
}

SYSCALL(sethostname)
{
    return set_system_name(task, args, system_names()->nodename);
}

SYSCALL(setdomainname)
{
    return set_system_name(task, args, system_names()->domainname);
}

SYSCALL(sysinfo)
{
    struct memory_stats memory;
    stats_memory(&memory);
    struct linux_sysinfo info;
    memset(&info, 0, sizeof(info));
    info.uptime = (stats_uptime_ns() + NS_PER_SEC - 1) / NS_PER_SEC;
    stats_load(info.loads);
    info.totalram = memory.total;
    info.freeram = memory.free;
    info.procs = (uint16_t)task_totals()->tasks;
    info.mem_unit = 1;
    return guest_write(task, arg_addr(args, 0), &info, sizeof(info));
}

/* The sandbox's kernel log is always empty, and has no console. */
SYSCALL(syslog)
{
    int action = arg_i32(args, 0);
    int length = arg_i32(args, 2);
    if (action != LINUX_SYSLOG_ACTION_READ_ALL && action != LINUX_SYSLOG_ACTION_SIZE_BUFFER &&
        !cred_capable(task->cred, LINUX_CAP_SYSLOG))
        return -EPERM;
    switch (action) {
    case LINUX_SYSLOG_ACTION_READ:
    case LINUX_SYSLOG_ACTION_READ_ALL:
    case LINUX_SYSLOG_ACTION_READ_CLEAR: {
        int err = arg_u64(args, 1) == 0 || length < 0 ? -EINVAL : 0;
        while (err == 0 && action == LINUX_SYSLOG_ACTION_READ && length > 0)
            err = task_sleep(task, DEADLINE_NEVER);
        return err;
    }
    case LINUX_SYSLOG_ACTION_CONSOLE_LEVEL:
        return length < 1 || length > 8 ? -EINVAL : 0;
    case LINUX_SYSLOG_ACTION_SIZE_BUFFER:
        return KERNEL_LOG_BYTES;
    default:
        return action < 0 || action > LINUX_SYSLOG_ACTION_SIZE_BUFFER ? -EINVAL : 0;
    }
}

SYSCALL(getrandom)
{
    uint32_t flags = arg_u32(args, 2);
    uint32_t sources = LINUX_GRND_RANDOM | LINUX_GRND_INSECURE;
    if ((flags & ~(sources | LINUX_GRND_NONBLOCK)) || (flags & sources) == sources)
        return -EINVAL;
    struct guest_io dst = guest_io_range(task, arg_addr(args, 0), arg_u64(args, 1));
    int64_t done = 0;
    while (guest_io_left(&dst) > 0) {
        UNZEROED uint8_t bytes[PAGE_BYTES];
        size_t length = MIN(guest_io_left(&dst), sizeof(bytes));
        host_random(bytes, length);
        int64_t copied = guest_io_put(&dst, bytes, length);
        if (copied < 0)
            return done > 0 ? done : copied;
        done += copied;
        if (done % RANDOM_BURST_BYTES == 0)
            fiber_yield();
        if ((size_t)copied < length || signal_pending(task))
            break;
    }
    return done;
}
