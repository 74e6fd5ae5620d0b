/* The file behind signalfd(2). It gives the signals of whichever task reads or polls it, so it
 * listens to each process that has polled it. */
#include "base/alloc.h"
#include "sentry/kernel/delivery.h"
#include "sentry/vfs/fdtable.h"

struct signalfd {
    struct file file;
    uint64_t set;
    struct waitq queue;
    struct list listeners;
};

/* Passes on the arrivals of one process. */
struct listener {
    struct list link;
    struct waiter waiter;
    struct process *process;
    struct signalfd *owner;
};

static struct signalfd *signalfd_of(struct file *file)
{
    return container_of(file, struct signalfd, file);
}

static void pass_on(struct waiter *waiter, uint32_t events)
{
    waitq_wake_all(&container_of(waiter, struct listener, waiter)->owner->queue, events);
}

static void listener_free(struct listener *listener)
{
    list_remove(&listener->link);
    waitq_remove(&listener->waiter);
    process_put(listener->process);
    mem_free(listener);
}

static bool listen_to(struct signalfd *signalfd, struct process *process)
{
    list_for_each_safe (known, &signalfd->listeners, struct listener, link) {
        if (known->process == process)
            return true;
        if (known->process->exiting)
            listener_free(known);
    }
    struct listener *listener = MEM_NEW(struct listener);
    if (!listener)
        return false;
    listener->process = process_get(process);
    listener->owner = signalfd;
    listener->waiter = (struct waiter){.events = WAIT_ALL_EVENTS, .wake = pass_on};
    waitq_add(&process->signals.arrivals, &listener->waiter);
    list_append(&signalfd->listeners, &listener->link);
    return true;
}

static uint32_t signalfd_poll(struct file *file, struct poll_table *table)
{
    struct signalfd *signalfd = signalfd_of(file);
    const struct task *task = task_current();
    poll_watch(table, &signalfd->queue);
    if (!task)
        return 0;
    if (!listen_to(signalfd, task->process))
        return LINUX_POLLERR;
    return signal_pending_set(task) & signalfd->set ? LINUX_POLLIN : 0;
}

/* Fills in the fields of a signal that the kernel made. False if it has only a sender's. */
static bool translate_kernel_fields(const struct linux_siginfo *info,
                                    struct linux_signalfd_siginfo *out)
{
    bool is_specific = info->code > LINUX_SI_USER && info->code < LINUX_SI_KERNEL;
    if (info->code == LINUX_SI_TIMER) {
        out->timer_id = (uint32_t)info->timer.id;
        out->overrun = (uint32_t)info->timer.overrun;
    } else if (is_specific && info->signo == LINUX_SIGCHLD) {
        out->status = info->child.status;
        out->utime = (uint64_t)info->child.utime;
        out->stime = (uint64_t)info->child.stime;
        return false;
    } else if (is_specific && info->signo == LINUX_SIGSYS) {
        out->call_addr = info->sys.call_addr;
        out->syscall = info->sys.number;
        out->arch = info->sys.arch;
    } else if (is_specific && (LINUX_SIGBIT(info->signo) & SIGNALS_SYNCHRONOUS)) {
        out->addr = info->fault.addr;
    } else if (is_specific || info->code == LINUX_SI_SIGIO) {
        out->band = (uint32_t)info->poll.band;
        out->fd = info->poll.fd;
    } else {
        return false;
    }
    return true;
}

static int put_signal(struct guest_io *data, const struct linux_siginfo *info)
{
    struct linux_signalfd_siginfo out = {
        .signo = (uint32_t)info->signo, .error = info->error, .code = info->code};
    if (!translate_kernel_fields(info, &out)) {
        out.pid = (uint32_t)info->sender.pid;
        out.uid = info->sender.uid;
    }
    if (info->code < 0 && info->code != LINUX_SI_SIGIO) {
        out.value = info->sender.value;
        out.value_int = (int32_t)info->sender.value;
    }
    return guest_io_copy_out(data, &out, sizeof(out));
}

static int64_t signalfd_read(struct task *task, struct file *file, struct file_io *io)
{
    const size_t record = sizeof(struct linux_signalfd_siginfo);
    const struct signalfd *signalfd = signalfd_of(file);
    if (guest_io_left(io->data) < record)
        return -EINVAL;
    int64_t total = 0;
    int err = 0;
    while (err == 0 && guest_io_left(io->data) >= record) {
        struct linux_siginfo info;
        if (signal_take(task, signalfd->set, &info)) {
            err = put_signal(io->data, &info);
            total += err == 0 ? (int64_t)record : 0;
        } else if (total || io->nonblock) {
            err = -EAGAIN;
        } else {
            err = waitq_wait(&task->process->signals.arrivals, task, WAIT_ALL_EVENTS);
        }
    }
    return total ? total : err;
}

static void signalfd_describe(struct file *file, struct buffer *out)
{
    buffer_printf(out, "sigmask:\t%016lx\n", signalfd_of(file)->set);
}

static void signalfd_release(struct file *file)
{
    struct signalfd *signalfd = signalfd_of(file);
    list_for_each_safe (listener, &signalfd->listeners, struct listener, link)
        listener_free(listener);
    mem_free(signalfd);
}

static const struct file_ops signalfd_ops = {
    .read = signalfd_read,
    .poll = signalfd_poll,
    .seek = file_seek_nowhere,
    .describe = signalfd_describe,
    .release = signalfd_release,
    .is_stream = true,
};

static int create(struct task *task, uint64_t set, uint32_t flags)
{
    AUTO(mem) struct signalfd *signalfd = MEM_NEW(struct signalfd);
    if (!signalfd)
        return -ENOMEM;
    signalfd->set = set;
    waitq_init(&signalfd->queue);
    list_init(&signalfd->listeners);
    int err = file_init_anonymous(&signalfd->file, &signalfd_ops, "[signalfd]",
                                  LINUX_O_RDWR | (flags & LINUX_O_NONBLOCK));
    if (err < 0)
        return err;
    AUTO(file) struct file *file = &TAKE(signalfd)->file;
    return fd_install(task, file, flags & LINUX_O_CLOEXEC);
}

int signalfd_set(struct task *task, int fd, uint64_t set, uint32_t flags)
{
    if (flags & ~(uint32_t)(LINUX_O_CLOEXEC | LINUX_O_NONBLOCK))
        return -EINVAL;
    set &= ~SIGNALS_UNBLOCKABLE;
    if (fd == -1)
        return create(task, set, flags);
    AUTO(file) struct file *file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    if (file->ops != &signalfd_ops)
        return -EINVAL;
    signalfd_of(file)->set = set;
    waitq_wake_all(&task->process->signals.arrivals, LINUX_POLL_READABLE);
    return fd;
}
