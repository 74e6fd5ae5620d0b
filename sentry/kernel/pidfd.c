/* The file behind a pidfd: it holds its process, and is readable once that has ended. */
#include "sentry/kernel/pidfd.h"

#include "base/alloc.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/vfs/fdtable.h"

struct pidfd {
    struct file file;
    struct process *process;
};

static struct process *process_of(struct file *file)
{
    return container_of(file, struct pidfd, file)->process;
}

static uint32_t pidfd_poll(struct file *file, struct poll_table *table)
{
    struct process *process = process_of(file);
    poll_watch(table, &process->exit_events);
    return process_has_ended(process) ? LINUX_POLL_READABLE : 0;
}

static void pidfd_describe(struct file *file, struct buffer *out)
{
    const struct process *process = process_of(file);
    int32_t pid = process->leader->life == TASK_REAPED ? -1 : process->pid;
    buffer_printf(out, "Pid:\t%d\nNSpid:\t%d\n", pid, pid);
}

static void pidfd_release(struct file *file)
{
    process_put(process_of(file));
    mem_free(container_of(file, struct pidfd, file));
}

static const struct file_ops pidfd_ops = {
    .poll = pidfd_poll,
    .describe = pidfd_describe,
    .release = pidfd_release,
};

int pidfd_install(struct task *task, struct process *process, uint32_t flags)
{
    AUTO(mem) struct pidfd *pidfd = MEM_NEW(struct pidfd);
    if (!pidfd)
        return -ENOMEM;
    int err = file_init_anonymous(&pidfd->file, &pidfd_ops, "[pidfd]", LINUX_O_RDWR | flags);
    if (err < 0)
        return err;
    pidfd->process = process_get(process);
    AUTO(file) struct file *file = &TAKE(pidfd)->file;
    return fd_install(task, file, true);
}

struct process *pidfd_process(struct file *file)
{
    return file->ops == &pidfd_ops ? process_of(file) : NULL;
}
