/* poll, select and epoll. */
#include "sentry/vfs/poll.h"

#include "abi/prctl.h"
#include "base/alloc.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

static int64_t deadline_in(int64_t duration_ns)
{
    return duration_ns ? deadline_after(duration_ns) : DEADLINE_PASSED;
}

static int64_t deadline_in_ms(int32_t ms)
{
    return ms < 0 ? DEADLINE_NEVER : deadline_in(ms * NS_PER_MS);
}

static int read_deadline(struct task *task, guest_addr timespec, int64_t *deadline_ns)
{
    int64_t duration_ns = 0;
    int err = timespec.raw ? guest_read_timespec(task, timespec, &duration_ns) : 0;
    *deadline_ns = timespec.raw ? deadline_in(duration_ns) : DEADLINE_NEVER;
    return err;
}

/* Writes the time that is left, with a fraction in units of `unit_ns`, so that a restart goes on
 * from there. Without that, the call cannot be restarted. */
static int finish_timeout(struct task *task, int result, guest_addr timeout, int64_t deadline_ns,
                          int64_t unit_ns)
{
    if (deadline_ns == DEADLINE_PASSED || deadline_ns == DEADLINE_NEVER)
        return result;
    int64_t left_ns = deadline_ns - host_monotonic_ns();
    struct linux_timespec left = timespec_from_ns(MAX(left_ns, 0));
    left.nsec /= unit_ns;
    bool written = !(task->tuning.personality & LINUX_PER_STICKY_TIMEOUTS) &&
                   guest_write(task, timeout, &left, sizeof(left)) == 0;
    return !written && result == -ERESTARTNOHAND ? -EINTR : result;
}

static int poll_array(struct task *task, guest_addr array, uint32_t count, int64_t deadline_ns)
{
    if (count > task_rlimit(task, LINUX_RLIMIT_NOFILE))
        return -EINVAL;
    struct linux_pollfd few[64];
    size_t bytes = count * sizeof(few[0]);
    AUTO(mem) struct linux_pollfd *many = bytes > sizeof(few) ? mem_alloc(bytes) : NULL;
    if (bytes > sizeof(few) && !many)
        return -ENOMEM;
    struct linux_pollfd *fds = many ? many : few;
    if (guest_read(task, fds, array, bytes) < 0)
        return -EFAULT;
    int ready = poll_descriptors(task, fds, count, LINUX_POLLERR | LINUX_POLLHUP, deadline_ns);
    return guest_write(task, array, fds, bytes) < 0 ? -EFAULT : ready;
}

static int64_t resume_poll(struct task *task, const struct restart_block *block)
{
    struct restart_block call = *block;
    int ready = poll_array(task, guest_at(call.words[0]), call.words[1], call.deadline_ns);
    if (ready != -ERESTARTNOHAND)
        return ready;
    task->restart = call;
    return -ERESTART_RESTARTBLOCK;
}

SYSCALL(poll)
{
    struct restart_block call = {.resume = resume_poll,
                                 .deadline_ns = deadline_in_ms(arg_i32(args, 2)),
                                 .words = {arg_u64(args, 0), arg_u32(args, 1)}};
    return resume_poll(task, &call);
}

SYSCALL(ppoll)
{
    int64_t deadline_ns;
    int err = read_deadline(task, arg_addr(args, 2), &deadline_ns);
    if (err == 0)
        err = signal_use_temporary_mask(task, arg_addr(args, 3), arg_u64(args, 4));
    if (err < 0)
        return err;
    int ready = poll_array(task, arg_addr(args, 0), arg_u32(args, 1), deadline_ns);
    return finish_timeout(task, ready, arg_addr(args, 2), deadline_ns, 1);
}

static int select_until(struct task *task, const struct syscall_args *args, int64_t deadline_ns,
                        int64_t unit_ns)
{
    const guest_addr sets[3] = {arg_addr(args, 1), arg_addr(args, 2), arg_addr(args, 3)};
    int ready = poll_bitmaps(task, arg_i32(args, 0), sets, deadline_ns);
    return finish_timeout(task, ready, arg_addr(args, 4), deadline_ns, unit_ns);
}

SYSCALL(select)
{
    if (!arg_u64(args, 4))
        return select_until(task, args, DEADLINE_NEVER, NS_PER_US);
    /* Unlike other calls, this one carries whole seconds over from the microseconds. */
    struct linux_timeval time;
    struct linux_timespec normal;
    if (guest_read(task, &time, arg_addr(args, 4), sizeof(time)) < 0)
        return -EFAULT;
    normal.nsec = time.usec % 1000000 * NS_PER_US;
    if (__builtin_add_overflow(time.sec, time.usec / 1000000, &normal.sec) || normal.sec < 0 ||
        normal.nsec < 0)
        return -EINVAL;
    return select_until(task, args, deadline_in(timespec_to_ns(normal)), NS_PER_US);
}

SYSCALL(pselect6)
{
    struct guest_iovec mask = {0};
    if (arg_u64(args, 5) && guest_read(task, &mask, arg_addr(args, 5), sizeof(mask)) < 0)
        return -EFAULT;
    int64_t deadline_ns;
    int err = read_deadline(task, arg_addr(args, 4), &deadline_ns);
    if (err == 0)
        err = signal_use_temporary_mask(task, mask.base, mask.length);
    return err < 0 ? err : select_until(task, args, deadline_ns, 1);
}

static int make_epoll(struct task *task, bool cloexec)
{
    AUTO(file) struct file *file = epoll_new();
    return file ? fd_install(task, file, cloexec) : -ENOMEM;
}

SYSCALL(epoll_create)
{
    return arg_i32(args, 0) <= 0 ? -EINVAL : make_epoll(task, false);
}

SYSCALL(epoll_create1)
{
    uint32_t flags = arg_u32(args, 0);
    return flags & ~LINUX_O_CLOEXEC ? -EINVAL : make_epoll(task, flags != 0);
}

SYSCALL(epoll_ctl)
{
    int operation = arg_i32(args, 1), fd = arg_i32(args, 2);
    struct linux_epoll_event event = {0};
    if (operation != LINUX_EPOLL_CTL_DEL &&
        guest_read(task, &event, arg_addr(args, 3), sizeof(event)) < 0)
        return -EFAULT;
    AUTO(file) struct file *epoll = fdtable_get(task->fds, arg_i32(args, 0));
    AUTO(file) struct file *file = fdtable_get(task->fds, fd);
    return epoll && file ? epoll_control(epoll, operation, file, fd, event) : -EBADF;
}

static int epoll_until(struct task *task, const struct syscall_args *args, int64_t deadline_ns)
{
    AUTO(file) struct file *epoll = fdtable_get(task->fds, arg_i32(args, 0));
    if (!epoll)
        return -EBADF;
    return epoll_collect(task, epoll, arg_addr(args, 1), arg_i32(args, 2), deadline_ns);
}

SYSCALL(epoll_wait)
{
    return epoll_until(task, args, deadline_in_ms(arg_i32(args, 3)));
}

SYSCALL(epoll_pwait)
{
    int err = signal_use_temporary_mask(task, arg_addr(args, 4), arg_u64(args, 5));
    return err < 0 ? err : epoll_until(task, args, deadline_in_ms(arg_i32(args, 3)));
}

SYSCALL(epoll_pwait2)
{
    int64_t deadline_ns;
    int err = read_deadline(task, arg_addr(args, 3), &deadline_ns);
    if (err == 0)
        err = signal_use_temporary_mask(task, arg_addr(args, 4), arg_u64(args, 5));
    return err < 0 ? err : epoll_until(task, args, deadline_ns);
}
