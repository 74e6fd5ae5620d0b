/* System V message queues. Their waits are never restarted after a handler. */
#include <inttypes.h>

#include "base/alloc.h"
#include "sentry/ipc/registry.h"
#include "sentry/ipc/sysv.h"
#include "sentry/kernel/sysctl.h"

struct message {
    struct list link;
    size_t size;
    int64_t type; /* with `text`, as the guest lays them out */
    char text[];
};

struct msg_queue {
    struct ipc_object object;
    struct list messages;
    struct waitq changes;
    uint64_t bytes, count, capacity;
    int64_t stime, rtime;
    int32_t lspid, lrpid;
};

static int64_t max_message = 8192, default_capacity = 16384, max_queues = 32000;
SYSCTL(msgmax, .path = "kernel/msgmax", .values = &max_message, .count = 1, .max = INT32_MAX);
SYSCTL(msgmnb, .path = "kernel/msgmnb", .values = &default_capacity, .count = 1, .max = INT32_MAX);
SYSCTL(msgmni, .path = "kernel/msgmni", .values = &max_queues, .count = 1, .max = LINUX_IPCMNI);
static uint64_t all_messages, all_bytes;

static struct msg_queue *queue_of(const struct ipc_object *object)
{
    return container_of(object, struct msg_queue, object);
}

/* `change` is 1 for a message that came, and -1 for one that went. */
static void account(struct msg_queue *queue, const struct message *message, int change)
{
    uint64_t bytes = change > 0 ? message->size : -message->size;
    queue->count += change;
    queue->bytes += bytes;
    all_messages += change;
    all_bytes += bytes;
    waitq_wake_all(&queue->changes, change > 0 ? LINUX_POLLIN : LINUX_POLLOUT);
}

static void queue_stat(const struct ipc_object *object, union ipc_status *status)
{
    const struct msg_queue *queue = queue_of(object);
    status->msg.stime = queue->stime;
    status->msg.rtime = queue->rtime;
    status->msg.ctime = object->ctime;
    status->msg.cbytes = queue->bytes;
    status->msg.qnum = queue->count;
    status->msg.qbytes = queue->capacity;
    status->msg.lspid = queue->lspid;
    status->msg.lrpid = queue->lrpid;
}

static int queue_set(struct task *task, struct ipc_object *object, const union ipc_status *status)
{
    if (status->msg.qbytes > (uint64_t)default_capacity &&
        !cred_capable(task->cred, LINUX_CAP_SYS_RESOURCE))
        return -EPERM;
    queue_of(object)->capacity = status->msg.qbytes;
    waitq_wake_all(&queue_of(object)->changes, WAIT_ALL_EVENTS);
    return 0;
}

static void queue_retire(struct ipc_object *object)
{
    struct msg_queue *queue = queue_of(object);
    list_for_each_safe (message, &queue->messages, struct message, link) {
        account(queue, message, -1);
        mem_free(message);
    }
    ipc_remove(object);
    waitq_wake_all(&queue->changes, WAIT_ALL_EVENTS);
}

static void queue_release(struct ipc_object *object)
{
    mem_free(queue_of(object));
}

static void queue_show(const struct ipc_object *object, struct buffer *out)
{
    const struct msg_queue *queue = queue_of(object);
    const struct linux_ipc_perm *perm = &object->perm;
    buffer_printf(out,
                  " %10" PRIu64 " %10" PRIu64 " %5d %5d %5u %5u %5u %5u %10" PRId64 " %10" PRId64
                  " %10" PRId64 "\n",
                  queue->bytes, queue->count, queue->lspid, queue->lrpid, perm->uid, perm->gid,
                  perm->cuid, perm->cgid, queue->stime, queue->rtime, object->ctime);
}

static struct ipc_registry queues = {
    .max_count = &max_queues,
    .stat_command = LINUX_MSG_STAT,
    .stat_any_command = LINUX_MSG_STAT_ANY,
    .status_bytes = sizeof(struct linux_msqid_ds),
    .stat = queue_stat,
    .set = queue_set,
    .retire = queue_retire,
    .release = queue_release,
    .show = queue_show,
};

void sysv_show_msg(struct buffer *out)
{
    ipc_show(&queues,
             "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid  cuid"
             "  cgid      stime      rtime      ctime\n",
             out);
}

int msg_get(struct task *task, int32_t key, int flags)
{
    struct ipc_object *found = NULL;
    int err = ipc_find_key(&queues, key, flags, &found);
    if (err < 0)
        return err;
    if (found)
        return ipc_open(task, found, flags);
    struct msg_queue *queue = MEM_NEW(struct msg_queue);
    if (!queue)
        return -ENOMEM;
    list_init(&queue->messages);
    waitq_init(&queue->changes);
    queue->capacity = default_capacity;
    return ipc_add(task, &queues, &queue->object, key, flags);
}

/* Waits for room (POLLOUT) or for a message (POLLIN), and checks what may have changed meanwhile.
 */
static int await_change(struct task *task, struct msg_queue *queue, uint32_t event)
{
    if (waitq_wait(&queue->changes, task, event) < 0)
        return -ERESTARTNOHAND;
    if (queue->object.removed)
        return -EIDRM;
    unsigned may = event == LINUX_POLLIN ? MAY_READ : MAY_WRITE;
    return ipc_permits(task, &queue->object, may) ? 0 : -EACCES;
}

int msg_send(struct task *task, int32_t id, guest_addr addr, uint64_t size, int flags)
{
    int64_t type = 0;
    if (guest_read(task, &type, addr, sizeof(type)) < 0)
        return -EFAULT;
    if (size > (uint64_t)max_message || id < 0 || type < 1)
        return -EINVAL;
    AUTO(mem) struct message *message = mem_alloc(sizeof(*message) + size);
    if (!message)
        return -ENOMEM;
    *message = (struct message){.size = size, .type = type};
    AUTO(ipc) struct ipc_object *object = NULL;
    int err = guest_read(task, message->text, guest_plus(addr, sizeof(type)), size);
    if (err == 0)
        err = ipc_get(task, &queues, id, MAY_WRITE, &object);
    if (err < 0)
        return err;

    struct msg_queue *queue = queue_of(object);
    while (queue->bytes + size > queue->capacity || queue->count >= queue->capacity) {
        err = flags & LINUX_IPC_NOWAIT ? -EAGAIN : await_change(task, queue, LINUX_POLLOUT);
        if (err < 0)
            return err;
    }
    queue->stime = ipc_now();
    queue->lspid = task->process->pid;
    account(queue, message, 1);
    list_append(&queue->messages, &TAKE(message)->link);
    return 0;
}

static struct message *select_message(struct msg_queue *queue, int64_t type, int flags)
{
    struct message *lowest = NULL;
    int64_t index = 0;
    list_for_each (message, &queue->messages, struct message, link) {
        if (flags & LINUX_MSG_COPY) {
            if (index++ == type)
                return message;
        } else if (type < 0) {
            if (-message->type >= type && (!lowest || message->type < lowest->type))
                lowest = message;
        } else if (type == 0 || (message->type == type) == !(flags & LINUX_MSG_EXCEPT)) {
            return message;
        }
    }
    return lowest;
}

int64_t msg_receive(struct task *task, int32_t id, guest_addr addr, uint64_t capacity, int64_t type,
                    int flags)
{
    bool copies = flags & LINUX_MSG_COPY;
    if (capacity > INT64_MAX ||
        (copies && ((flags & LINUX_MSG_EXCEPT) || !(flags & LINUX_IPC_NOWAIT))))
        return -EINVAL;
    AUTO(ipc) struct ipc_object *object = NULL;
    int err = ipc_get(task, &queues, id, MAY_READ, &object);
    if (err < 0)
        return err;

    struct msg_queue *queue = queue_of(object);
    struct message *message = NULL;
    while (!(message = select_message(queue, type, flags))) {
        err = flags & LINUX_IPC_NOWAIT ? -ENOMSG : await_change(task, queue, LINUX_POLLIN);
        if (err < 0)
            return err;
    }
    if (message->size > capacity && !(flags & LINUX_MSG_NOERROR))
        return -E2BIG;
    size_t size = MIN(message->size, capacity);
    err = guest_write(task, addr, &message->type, sizeof(message->type) + size);
    if (!copies) { /* A fault loses the message, as on Linux. */
        queue->rtime = ipc_now();
        queue->lrpid = task->process->pid;
        list_remove(&message->link);
        account(queue, message, -1);
        mem_free(message);
    }
    return err < 0 ? err : (int64_t)size;
}

int msg_control(struct task *task, int32_t id, int command, guest_addr addr)
{
    if (id < 0)
        return -EINVAL;
    if (command != LINUX_IPC_INFO && command != LINUX_MSG_INFO)
        return ipc_control(task, &queues, id, command, addr);
    /* MSG_INFO reports usage in three fields that otherwise mean nothing. */
    struct linux_msginfo info = {.msgmax = (int32_t)max_message,
                                 .msgmnb = (int32_t)default_capacity,
                                 .msgmni = (int32_t)max_queues};
    if (command == LINUX_MSG_INFO) {
        info.msgpool = (int32_t)queues.count;
        info.msgmap = (int32_t)MIN(all_messages, INT32_MAX);
        info.msgtql = (int32_t)MIN(all_bytes, INT32_MAX);
    }
    return ipc_write_info(task, &queues, addr, &info, sizeof(info));
}
