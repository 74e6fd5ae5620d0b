/* The messages and notifications of a POSIX message queue, and the files that stand for it. */
#include "sentry/ipc/mqueue_queue.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "sentry/fs/synthetic.h"
#include "sentry/kernel/task.h"
#include "sentry/net/net.h"
#include "sentry/vfs/fdtable.h"

struct mqueue_message {
    struct tree_node node;
    uint32_t priority;
    size_t size;
    char text[];
};

static struct mqueue *queue_of(const struct file *file)
{
    return container_of(file->inode, struct mqueue, inode);
}

static struct mqueue_message *message_of(const struct tree_node *node)
{
    return container_of(node, struct mqueue_message, node);
}

static bool goes_before(const struct tree_node *a, const struct tree_node *b)
{
    return message_of(a)->priority > message_of(b)->priority;
}

static struct mqueue_message *take_first(struct mqueue *queue)
{
    struct mqueue_message *message = message_of(tree_first(&queue->messages));
    tree_remove(&queue->messages, &message->node);
    queue->count--;
    queue->bytes -= (int64_t)message->size;
    return message;
}

void mqueue_drop_messages(struct mqueue *queue)
{
    while (queue->count > 0)
        mem_free(take_first(queue));
}

/* Ends the request, if there is one; `sender` is NULL if no message is the reason. Blocks. */
static void end_notice(struct mqueue *queue, const struct task *sender)
{
    struct mqueue_notice notice = queue->notice;
    queue->notice = (struct mqueue_notice){0};
    AUTO(process) struct process *owner = notice.owner;
    AUTO(file) struct file *socket = notice.socket;
    if (socket) {
        notice.cookie[LINUX_NOTIFY_COOKIE_LEN - 1] =
            sender ? LINUX_NOTIFY_WOKENUP : LINUX_NOTIFY_REMOVED;
        netlink_deliver(socket, notice.cookie, sizeof(notice.cookie));
    } else if (owner && sender && notice.event.notify == LINUX_SIGEV_SIGNAL &&
               notice.event.signo != 0) {
        struct linux_siginfo info = {.signo = notice.event.signo, .code = LINUX_SI_MESGQ};
        info.sender.pid = sender->process->pid;
        info.sender.uid = sender->cred->uid;
        info.sender.value = notice.event.value;
        signal_send_process(owner, &info);
    }
}

static int64_t mqueue_file_read(UNUSED struct task *task, struct file *file, struct file_io *io)
{
    const struct mqueue *queue = queue_of(file);
    const struct mqueue_notice *notice = &queue->notice;
    AUTO(buffer) struct buffer text = {0};
    buffer_printf(&text, "QSIZE:%-10" PRId64 " NOTIFY:%-5d SIGNO:%-5d NOTIFY_PID:%-6d\n",
                  queue->bytes, notice->event.notify,
                  notice->event.notify == LINUX_SIGEV_SIGNAL ? notice->event.signo : 0,
                  notice->owner ? notice->owner->pid : 0);
    if (text.failed)
        return -ENOMEM;
    if ((uint64_t)io->offset >= text.length)
        return 0;
    int64_t count = guest_io_put(io->data, text.data + io->offset, text.length - io->offset);
    io->offset += MAX(count, 0);
    return count;
}

static uint32_t mqueue_file_poll(struct file *file, struct poll_table *table)
{
    struct mqueue *queue = queue_of(file);
    poll_watch(table, &queue->changes);
    return (queue->count > 0 ? LINUX_POLL_READABLE : 0) |
           (queue->count < queue->max_messages ? LINUX_POLL_WRITABLE : 0);
}

static void mqueue_file_release(struct file *file)
{
    if (queue_of(file)->notice.through == file)
        end_notice(queue_of(file), NULL);
    mem_free(file);
}

static const struct file_ops mqueue_file_ops = {
    .read = mqueue_file_read,
    .poll = mqueue_file_poll,
    .seek = file_seek,
    .release = mqueue_file_release,
};

int mqueue_file_new(UNUSED struct task *task, struct inode *inode, uint32_t flags,
                    struct file **out)
{
    return synthetic_file_new(&mqueue_file_ops, inode, flags, out);
}

static bool is_queue(const struct file *file)
{
    return file && file->ops == &mqueue_file_ops;
}

static int await_change(struct task *task, struct file *file, uint32_t event, int64_t deadline_ns)
{
    if (file->flags & LINUX_O_NONBLOCK)
        return -EAGAIN;
    return waitq_wait_until(&queue_of(file)->changes, task, event, deadline_ns);
}

static void announce(struct mqueue *queue, uint32_t events)
{
    struct inode_attr *attr = &queue->inode.attr;
    attr->atime = attr->mtime = attr->ctime = clock_realtime();
    waitq_wake_all(&queue->changes, events);
}

int mqueue_send(struct task *task, struct file *file, guest_addr addr, uint64_t size,
                uint32_t priority, int64_t deadline_ns)
{
    if (priority >= LINUX_MQ_PRIO_MAX)
        return -EINVAL;
    if (!is_queue(file) || !file_writable(file))
        return -EBADF;
    struct mqueue *queue = queue_of(file);
    if (size > (uint64_t)queue->max_size)
        return -EMSGSIZE;
    AUTO(mem) struct mqueue_message *message = mem_alloc(sizeof(*message) + size);
    if (!message)
        return -ENOMEM;
    *message = (struct mqueue_message){.priority = priority, .size = size};
    int err = guest_read(task, message->text, addr, size);
    while (err == 0 && queue->count >= queue->max_messages)
        err = await_change(task, file, LINUX_POLLOUT, deadline_ns);
    if (err < 0)
        return err;

    /* The messages that waiting receivers are about to take do not count. */
    bool was_empty = queue->count == queue->receivers;
    tree_insert(&queue->messages, &TAKE(message)->node, goes_before);
    queue->count++;
    queue->bytes += (int64_t)size;
    announce(queue, LINUX_POLL_READABLE);
    if (was_empty)
        end_notice(queue, task);
    return 0;
}

int64_t mqueue_receive(struct task *task, struct file *file, guest_addr addr, uint64_t capacity,
                       uint32_t *priority, int64_t deadline_ns)
{
    if (!is_queue(file) || !file_readable(file))
        return -EBADF;
    struct mqueue *queue = queue_of(file);
    if (capacity < (uint64_t)queue->max_size)
        return -EMSGSIZE;
    while (queue->count == 0) {
        queue->receivers++;
        int err = await_change(task, file, LINUX_POLLIN, deadline_ns);
        queue->receivers--;
        if (err < 0)
            return err;
    }
    AUTO(mem) struct mqueue_message *message = take_first(queue);
    announce(queue, LINUX_POLL_WRITABLE);
    *priority = message->priority;
    int err = guest_write(task, addr, message->text, message->size);
    return err < 0 ? err : (int64_t)message->size;
}

/* For SIGEV_THREAD, libc names a netlink socket in place of a signal, and a cookie to send it. */
static int check_event(struct task *task, const struct linux_sigevent *event, uint8_t *cookie,
                       struct file **socket)
{
    if (event->notify == LINUX_SIGEV_NONE)
        return 0;
    if (event->notify == LINUX_SIGEV_SIGNAL)
        return event->signo < 0 || event->signo > LINUX_NSIG ? -EINVAL : 0;
    if (event->notify != LINUX_SIGEV_THREAD)
        return -EINVAL;
    if (guest_read(task, cookie, guest_at(event->value), LINUX_NOTIFY_COOKIE_LEN) < 0)
        return -EFAULT;
    *socket = fdtable_get(task->fds, event->signo);
    if (!*socket)
        return -EBADF;
    if (inode_type((*socket)->inode) != LINUX_S_IFSOCK)
        return -ENOTSOCK;
    return file_is_netlink(*socket) ? 0 : -EINVAL;
}

int mqueue_notify(struct task *task, struct file *file, const struct linux_sigevent *event)
{
    struct mqueue_notice notice = {.through = file};
    AUTO(file) struct file *socket = NULL;
    int err = event ? check_event(task, event, notice.cookie, &socket) : 0;
    if (err < 0)
        return err;
    if (!is_queue(file))
        return -EBADF;
    struct mqueue *queue = queue_of(file);
    const struct process *owner = queue->notice.owner;
    if (owner && (owner->live_count == 0 || (!event && owner == task->process)))
        end_notice(queue, NULL);
    if (!event)
        return 0;
    if (queue->notice.owner)
        return -EBUSY;
    notice.owner = process_get(task->process);
    notice.event = *event;
    notice.socket = TAKE(socket);
    queue->notice = notice;
    return 0;
}

int mqueue_attributes(struct file *file, struct linux_mq_attr *attr)
{
    if (!is_queue(file))
        return -EBADF;
    const struct mqueue *queue = queue_of(file);
    *attr = (struct linux_mq_attr){.flags = file->flags & LINUX_O_NONBLOCK,
                                   .maxmsg = queue->max_messages,
                                   .msgsize = queue->max_size,
                                   .curmsgs = queue->count};
    return 0;
}
