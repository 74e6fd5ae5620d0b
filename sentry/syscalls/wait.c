/* wait4 and waitid. */
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/pidfd.h"
#include "sentry/syscalls/syscalls.h"
#include "sentry/vfs/fdtable.h"

#define WAIT4_OPTIONS                                                                              \
    (LINUX_WNOHANG | LINUX_WSTOPPED | LINUX_WCONTINUED | LINUX_WNOTHREAD | LINUX_WCLONE |          \
     LINUX_WALL)
#define WAITID_OPTIONS (WAIT4_OPTIONS | LINUX_WEXITED | LINUX_WNOWAIT)

SYSCALL(wait4)
{
    int32_t pid = arg_i32(args, 0);
    guest_addr status = arg_addr(args, 1), usage = arg_addr(args, 3);
    if (arg_u32(args, 2) & ~WAIT4_OPTIONS)
        return -EINVAL;
    if (pid == INT32_MIN)
        return -ESRCH;
    struct wait_request request = {
        .kind = LINUX_P_PID, .id = pid, .options = arg_u32(args, 2) | LINUX_WEXITED};
    if (pid <= 0) {
        request.kind = pid == -1 ? LINUX_P_ALL : LINUX_P_PGID;
        request.id = pid ? -pid : task->process->pgroup->id;
    }

    struct wait_result result;
    pid = child_wait(task, &request, &result);
    if (pid <= 0)
        return pid;
    int err = status.raw ? guest_write(task, status, &result.status, sizeof(result.status)) : 0;
    if (err == 0 && usage.raw)
        err = guest_write_rusage(task, usage, &result.usage);
    return err < 0 ? err : pid;
}

static int32_t wait_by_pidfd(struct task *task, struct wait_request request,
                             struct wait_result *result)
{
    AUTO(file) struct file *file = fdtable_get(task->fds, request.id);
    const struct process *process = file ? pidfd_process(file) : NULL;
    if (!process)
        return -EBADF;
    if (process->leader->life == TASK_REAPED)
        return -ECHILD;
    bool must_not_block = (file->flags & LINUX_O_NONBLOCK) && !(request.options & LINUX_WNOHANG);
    request.kind = LINUX_P_PID;
    request.id = process->pid;
    request.options |= must_not_block ? LINUX_WNOHANG : 0;
    int32_t pid = child_wait(task, &request, result);
    return pid == 0 && must_not_block ? -EAGAIN : pid;
}

static int32_t wait_by_id(struct task *task, struct wait_request request,
                          struct wait_result *result)
{
    if ((request.options & ~WAITID_OPTIONS) ||
        !(request.options & (LINUX_WEXITED | LINUX_WSTOPPED | LINUX_WCONTINUED)))
        return -EINVAL;
    if (request.kind < LINUX_P_ALL || request.kind > LINUX_P_PIDFD ||
        (request.kind != LINUX_P_ALL && request.id < 0) ||
        (request.kind == LINUX_P_PID && request.id == 0))
        return -EINVAL;
    if (request.kind == LINUX_P_PIDFD)
        return wait_by_pidfd(task, request, result);
    if (request.kind == LINUX_P_PGID && request.id == 0)
        request.id = task->process->pgroup->id;
    return child_wait(task, &request, result);
}

SYSCALL(waitid)
{
    guest_addr info = arg_addr(args, 2), usage = arg_addr(args, 4);
    struct wait_request request = {
        .kind = arg_i32(args, 0), .id = arg_i32(args, 1), .options = arg_u32(args, 3)};
    struct wait_result result = {0};
    int32_t pid = wait_by_id(task, request, &result);
    int err = pid > 0 && usage.raw ? guest_write_rusage(task, usage, &result.usage) : 0;
    /* The fields up to the status are written whatever the outcome, as zeros if none was found. */
    size_t length = offsetof(struct linux_siginfo, child.status) + sizeof(result.info.child.status);
    if (err == 0 && info.raw)
        err = guest_write(task, info, &result.info, length);
    return err < 0 ? err : MIN(pid, 0);
}
