/* inotify instances: their watches and their queues of events.
 *
 * A watch can end in a report, which must not block, while letting go of its inode may. So an ended
 * watch leaves its instance at once and waits in `ended_watches` for a fiber to free it. */
#include "sentry/vfs/inotify.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "sentry/kernel/sysctl.h"

/* The first two count the whole sandbox, not each user. */
static int64_t max_instances = 1024, max_watches = 524288, max_queued = 16384;
SYSCTL(inotify_instances, .path = "fs/inotify/max_user_instances", .values = &max_instances,
       .count = 1, .max = INT32_MAX);
SYSCTL(inotify_watches, .path = "fs/inotify/max_user_watches", .values = &max_watches, .count = 1,
       .max = INT32_MAX);
SYSCTL(inotify_queued, .path = "fs/inotify/max_queued_events", .values = &max_queued, .count = 1,
       .max = INT32_MAX);

#define WATCH_BITS (LINUX_IN_ALL_EVENTS | LINUX_IN_ONESHOT | LINUX_IN_EXCL_UNLINK)
#define RECORD_BYTES sizeof(struct linux_inotify_event)

struct queued_event {
    struct list link;
    struct linux_inotify_event record; /* its name follows */
};

struct inotify {
    struct file file;
    struct waitq queue;
    struct list events, watches;
    struct hash_table by_id, by_inode;
    struct queued_event overflow;
    int64_t event_count, event_limit;
    size_t queued_bytes;
    int32_t last_id;
};

struct inotify_watch {
    struct inode_listener listener;
    struct inotify *instance; /* NULL once it has ended */
    struct inode *inode;
    struct list link; /* in the instance, then in `ended_watches` */
    struct hash_node by_id, by_inode;
    int32_t id;
    uint32_t mask;
};

static int64_t instance_count, watch_count;
static struct list ended_watches = LIST_INITIALIZER(ended_watches);
static bool reaper_started;

static struct inotify *inotify_of(struct file *file)
{
    return container_of(file, struct inotify, file);
}

static size_t event_bytes(const struct queued_event *event)
{
    return RECORD_BYTES + event->record.length;
}

static void push(struct inotify *instance, struct queued_event *event)
{
    list_append(&instance->events, &event->link);
    instance->event_count++;
    instance->queued_bytes += event_bytes(event);
    waitq_wake_all(&instance->queue, LINUX_POLL_READABLE);
}

static void drop(struct inotify *instance, struct queued_event *event)
{
    list_remove(&event->link);
    instance->event_count--;
    instance->queued_bytes -= event_bytes(event);
    if (event != &instance->overflow)
        mem_free(event);
}

static void push_overflow(struct inotify *instance)
{
    if (list_empty(&instance->overflow.link))
        push(instance, &instance->overflow);
}

static bool repeats_last(const struct inotify *instance, const struct linux_inotify_event *record,
                         const char *name)
{
    if (list_empty(&instance->events))
        return false;
    const struct queued_event *last =
        container_of(instance->events.prev, struct queued_event, link);
    return memcmp(&last->record, record, RECORD_BYTES) == 0 &&
           (!name || strcmp((const char *)(last + 1), name) == 0);
}

static void enqueue(struct inotify *instance, struct linux_inotify_event record, const char *name)
{
    size_t name_length = name ? strlen(name) : 0;
    record.length = name ? (uint32_t)ALIGN_UP(name_length + 1, RECORD_BYTES) : 0;
    bool has_room = instance->event_count < instance->event_limit;
    if (has_room && repeats_last(instance, &record, name))
        return;
    struct queued_event *event = has_room ? mem_zalloc(sizeof(*event) + record.length) : NULL;
    if (!event) {
        push_overflow(instance);
        return;
    }
    event->record = record;
    if (name)
        memcpy(event + 1, name, name_length);
    push(instance, event);
}

static void watch_detach(struct inotify_watch *watch)
{
    struct inotify *instance = TAKE(watch->instance);
    hash_remove(&instance->by_id, &watch->by_id);
    hash_remove(&instance->by_inode, &watch->by_inode);
    list_remove(&watch->link);
    list_append(&ended_watches, &watch->link);
    watch_count--;
}

static void watch_end(struct inotify_watch *watch)
{
    struct linux_inotify_event record = {.watch = watch->id, .mask = LINUX_IN_IGNORED};
    enqueue(watch->instance, record, NULL);
    watch_detach(watch);
}

static void free_ended_watches(void)
{
    while (!list_empty(&ended_watches)) {
        struct inotify_watch *watch = container_of(ended_watches.next, struct inotify_watch, link);
        list_remove(&watch->link);
        if (!list_empty(&watch->listener.link))
            inode_unlisten(watch->inode, &watch->listener);
        inode_put(watch->inode);
        mem_free(watch);
    }
}

static void reaper(UNUSED void *owner)
{
    free_ended_watches();
    reaper_started = false;
}

static void watch_notify(struct inode_listener *listener, const struct inode_event *event)
{
    struct inotify_watch *watch = container_of(listener, struct inotify_watch, listener);
    if (!watch->instance || (event->unlinked && (watch->mask & LINUX_IN_EXCL_UNLINK)))
        return;
    if (event->mask & LINUX_IN_Q_OVERFLOW) {
        push_overflow(watch->instance);
        return;
    }

    uint32_t mask = event->mask;
    if (mask & (LINUX_IN_DELETE_SELF | LINUX_IN_MOVE_SELF))
        mask &= ~LINUX_IN_ISDIR;
    bool wanted = mask & ((watch->mask & LINUX_IN_ALL_EVENTS) | LINUX_IN_UNMOUNT);
    if (wanted) {
        struct linux_inotify_event record = {
            .watch = watch->id, .mask = mask, .cookie = event->cookie};
        enqueue(watch->instance, record, event->name);
    }
    if ((mask & (LINUX_IN_DELETE_SELF | LINUX_IN_UNMOUNT)) ||
        (wanted && (watch->mask & LINUX_IN_ONESHOT))) {
        watch_end(watch);
        reaper_started = reaper_started || fiber_new(reaper, NULL);
    }
}

static struct inotify_watch *watch_by_id(const struct inotify *instance, int32_t id)
{
    hash_for_each_match (watch, &instance->by_id, hash_u64((uint32_t)id), struct inotify_watch,
                         by_id) {
        if (watch->id == id)
            return watch;
    }
    return NULL;
}

static int watch_new(struct inotify *instance, struct inode *inode, uint32_t mask)
{
    if (watch_count >= max_watches)
        return -ENOSPC;
    struct inotify_watch *watch = MEM_NEW(struct inotify_watch);
    if (!watch)
        return -ENOMEM;
    do
        instance->last_id = instance->last_id % INT32_MAX + 1;
    while (watch_by_id(instance, instance->last_id));

    int32_t id = instance->last_id;
    *watch = (struct inotify_watch){.listener.notify = watch_notify,
                                    .instance = instance,
                                    .inode = inode_get(inode),
                                    .id = id,
                                    .mask = mask & WATCH_BITS};
    list_init(&watch->listener.link);
    list_prepend(&instance->watches, &watch->link);
    hash_insert(&instance->by_id, &watch->by_id, hash_u64((uint32_t)id));
    hash_insert(&instance->by_inode, &watch->by_inode, hash_u64((uintptr_t)inode));
    watch_count++;

    /* This fails without blocking. If it succeeds, the watch may be gone already. */
    int err = inode_listen(inode, &watch->listener);
    if (err == 0)
        return id;
    watch_detach(watch);
    free_ended_watches();
    return err;
}

int inotify_watch_add(struct file *file, struct inode *inode, uint32_t mask)
{
    struct inotify *instance = inotify_of(file);
    hash_for_each_match (watch, &instance->by_inode, hash_u64((uintptr_t)inode),
                         struct inotify_watch, by_inode) {
        if (watch->inode != inode)
            continue;
        if (mask & LINUX_IN_MASK_CREATE)
            return -EEXIST;
        watch->mask = (mask & LINUX_IN_MASK_ADD ? watch->mask : 0) | (mask & WATCH_BITS);
        return watch->id;
    }
    return watch_new(instance, inode, mask);
}

int inotify_watch_remove(struct file *file, int32_t id)
{
    struct inotify_watch *watch = watch_by_id(inotify_of(file), id);
    if (!watch)
        return -EINVAL;
    watch_end(watch);
    free_ended_watches();
    return 0;
}

static int64_t inotify_read(struct task *task, struct file *file, struct file_io *io)
{
    struct inotify *instance = inotify_of(file);
    while (list_empty(&instance->events)) {
        int err = io->nonblock ? -EAGAIN : waitq_wait(&instance->queue, task, LINUX_POLLIN);
        if (err < 0)
            return err;
    }

    int64_t done = 0;
    list_for_each_safe (event, &instance->events, struct queued_event, link) {
        size_t size = event_bytes(event);
        if (size > guest_io_left(io->data))
            break;
        int err = guest_io_copy_out(io->data, &event->record, size);
        drop(instance, event);
        if (err < 0)
            return err;
        done += (int64_t)size;
    }
    return done ? done : -EINVAL;
}

static uint32_t inotify_poll(struct file *file, struct poll_table *table)
{
    poll_watch(table, &inotify_of(file)->queue);
    return list_empty(&inotify_of(file)->events) ? 0 : LINUX_POLL_READABLE;
}

static int64_t inotify_ioctl(struct task *task, struct file *file, uint32_t request,
                             guest_addr argument)
{
    if (request != LINUX_FIONREAD)
        return -ENOTTY;
    int32_t bytes = (int32_t)MIN(inotify_of(file)->queued_bytes, INT32_MAX);
    return guest_write(task, argument, &bytes, sizeof(bytes));
}

static void inotify_describe(struct file *file, struct buffer *out)
{
    list_for_each (watch, &inotify_of(file)->watches, struct inotify_watch, link) {
        uint32_t dev = watch->inode->fs->dev;
        buffer_printf(out, "inotify wd:%x ino:%" PRIx64 " sdev:%x mask:%x ignored_mask:0\n",
                      (unsigned)watch->id, watch->inode->attr.ino,
                      LINUX_MAJOR(dev) << 20 | LINUX_MINOR(dev), watch->mask);
    }
}

static void inotify_release(struct file *file)
{
    struct inotify *instance = inotify_of(file);
    list_for_each_safe (watch, &instance->watches, struct inotify_watch, link)
        watch_detach(watch);
    list_for_each_safe (event, &instance->events, struct queued_event, link)
        drop(instance, event);
    hash_destroy(&instance->by_id);
    hash_destroy(&instance->by_inode);
    mem_free(instance);
    instance_count--;
    free_ended_watches();
}

static const struct file_ops inotify_file_ops = {
    .read = inotify_read,
    .poll = inotify_poll,
    .seek = file_seek_nowhere,
    .ioctl = inotify_ioctl,
    .describe = inotify_describe,
    .release = inotify_release,
    .is_stream = true,
};

int inotify_file_new(uint32_t flags, struct file **out)
{
    if (instance_count >= max_instances)
        return -EMFILE;
    AUTO(mem) struct inotify *instance = MEM_NEW(struct inotify);
    if (!instance)
        return -ENOMEM;
    int err = file_init_anonymous(&instance->file, &inotify_file_ops, "inotify", flags);
    if (err < 0)
        return err;
    waitq_init(&instance->queue);
    list_init(&instance->events);
    list_init(&instance->watches);
    list_init(&instance->overflow.link);
    instance->overflow.record.watch = -1;
    instance->overflow.record.mask = LINUX_IN_Q_OVERFLOW;
    instance->event_limit = max_queued;
    instance_count++;
    *out = &TAKE(instance)->file;
    return 0;
}

bool file_is_inotify(const struct file *file)
{
    return file->ops == &inotify_file_ops;
}
