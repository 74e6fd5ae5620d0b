/* epoll.
 *
 * 1. An item holds no reference to its file: the file's release removes it.
 * 2. The ready list holds every item that may have an event. Collecting polls each one again, and
 *    puts a level-triggered one back at the end, so a wait costs only what is ready.
 * 3. Sets nest without loops, to a bounded depth and along a bounded number of paths, so waking
 *    and polling may recurse. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/vfs/poll.h"

/* The most sets in a chain of sets that watch each other. */
#define EPOLL_DEPTH_MAX 5
/* The most ways in which one set may be reached from the sets above it, or reach those below. */
#define EPOLL_PATHS_MAX 4096
/* Events are written to the guest in batches of this many. */
#define EPOLL_BATCH 256

#define MODE_BITS (LINUX_EPOLLET | LINUX_EPOLLONESHOT | LINUX_EPOLLWAKEUP | LINUX_EPOLLEXCLUSIVE)
#define EXCLUSIVE_BITS                                                                             \
    (LINUX_POLLIN | LINUX_POLLOUT | LINUX_POLLERR | LINUX_POLLHUP | LINUX_EPOLLWAKEUP |            \
     LINUX_EPOLLET | LINUX_EPOLLEXCLUSIVE)

/* Items in all the sets of the sandbox. */
static int64_t max_watches = 1 << 20;
static int64_t watch_count;
SYSCTL(epoll_watches, .path = "fs/epoll/max_user_watches", .values = &max_watches, .count = 1,
       .max = INT64_MAX);

struct epoll {
    struct file file;
    struct hash_table items;
    struct list ready;     /* of item.ready_link */
    struct list nested;    /* of item.nested_link: the items that are sets themselves */
    struct waitq sleepers; /* in epoll_wait */
    struct waitq pollers;
};

struct item_waiter {
    struct waiter waiter;
    struct item *item;
    struct waitq *queue;
    bool passed_over; /* an exclusive item before it has taken the wake that is under way */
};

struct item {
    struct hash_node node;
    struct epoll *epoll;
    struct file *file;
    int fd;
    struct linux_epoll_event event;
    struct list file_link, ready_link, nested_link;
    struct poll_table table;
    struct item_waiter waiters[POLL_QUEUES_MAX];
    size_t waiter_count;
};

static const struct file_ops epoll_file_ops;

/* NULL for another type of file. */
static struct epoll *epoll_of(struct file *file)
{
    return file->ops == &epoll_file_ops ? container_of(file, struct epoll, file) : NULL;
}

static uint32_t item_poll(struct item *item, struct poll_table *table)
{
    return file_poll(item->file, table) & item->event.events & ~MODE_BITS;
}

static void item_announce(struct item *item)
{
    struct epoll *epoll = item->epoll;
    if (list_empty(&item->ready_link))
        list_append(&epoll->ready, &item->ready_link);
    waitq_wake_all(&epoll->sleepers, LINUX_POLLIN);
    waitq_wake_all(&epoll->pollers, LINUX_POLL_READABLE);
}

static void wake_item(struct waiter *waiter, UNUSED uint32_t events)
{
    struct item *item = container_of(waiter, struct item_waiter, waiter)->item;
    if (item->event.events & ~MODE_BITS) /* A spent one-shot item has none. */
        item_announce(item);
}

/* The first exclusive item whose set has a sleeper keeps the event from those after it. */
static void wake_exclusive_item(struct waiter *waiter, uint32_t events)
{
    struct item_waiter *self = container_of(waiter, struct item_waiter, waiter);
    if (self->passed_over) {
        self->passed_over = false;
        return;
    }
    bool wakes_sleeper = !list_empty(&self->item->epoll->sleepers.waiters);
    item_announce(self->item);
    if (!wakes_sleeper || (events & (LINUX_POLLHUP | LINUX_POLLERR | LINUX_POLLRDHUP)))
        return;
    for (struct list *link = waiter->link.next; link != &self->queue->waiters; link = link->next) {
        struct waiter *later = container_of(link, struct waiter, link);
        if (later->wake == wake_exclusive_item && (later->events & events))
            container_of(later, struct item_waiter, waiter)->passed_over = true;
    }
}

static void watch_queue(struct poll_table *table, struct waitq *queue)
{
    struct item *item = container_of(table, struct item, table);
    assert(item->waiter_count < POLL_QUEUES_MAX);
    struct item_waiter *slot = &item->waiters[item->waiter_count++];
    slot->item = item;
    slot->queue = queue;
    slot->waiter.events = item->event.events & ~MODE_BITS;
    slot->waiter.wake = item->event.events & LINUX_EPOLLEXCLUSIVE ? wake_exclusive_item : wake_item;
    waitq_add(queue, &slot->waiter);
}

static uint64_t item_hash(const struct file *file, int fd)
{
    return hash_bytes(&fd, sizeof(fd), (uintptr_t)file);
}

static struct item *item_find(struct epoll *epoll, const struct file *file, int fd)
{
    hash_for_each_match (item, &epoll->items, item_hash(file, fd), struct item, node) {
        if (item->file == file && item->fd == fd)
            return item;
    }
    return NULL;
}

static void item_remove(struct item *item)
{
    for (size_t i = 0; i < item->waiter_count; i++)
        waitq_remove(&item->waiters[i].waiter);
    hash_remove(&item->epoll->items, &item->node);
    list_remove(&item->file_link);
    list_remove(&item->ready_link);
    list_remove(&item->nested_link);
    mem_free(item);
    watch_count--;
}

/* These two return the length of the longest chain of sets from `epoll`, which counts, and spend
 * one of `*paths` on each set that they visit. With none left, the result is meaningless. */
static int depth_below(const struct epoll *epoll, const struct epoll *forbidden, int *paths)
{
    if (epoll == forbidden)
        return EPOLL_DEPTH_MAX;
    int deepest = 0;
    list_for_each (item, &epoll->nested, struct item, nested_link) {
        if (--*paths < 0)
            break;
        int depth = depth_below(epoll_of(item->file), forbidden, paths);
        deepest = MAX(deepest, depth);
    }
    return deepest + 1;
}

static int depth_above(const struct epoll *epoll, int *paths)
{
    int deepest = 0;
    list_for_each (item, &epoll->file.epoll_items, struct item, file_link) {
        if (--*paths < 0)
            break;
        int depth = depth_above(item->epoll, paths);
        deepest = MAX(deepest, depth);
    }
    return deepest + 1;
}

/* Counts the paths that lead up through `epoll` from each set below it, which a wake follows. */
static void count_wake_paths(const struct epoll *epoll, int paths, int *fewest_left)
{
    int left = paths;
    depth_above(epoll, &left);
    *fewest_left = MIN(*fewest_left, left);
    list_for_each (item, &epoll->nested, struct item, nested_link) {
        if (*fewest_left >= 0)
            count_wake_paths(epoll_of(item->file), paths, fewest_left);
    }
}

static int check_nesting(const struct epoll *outer, const struct epoll *inner)
{
    int above = EPOLL_PATHS_MAX, below = EPOLL_PATHS_MAX;
    if (depth_above(outer, &above) + depth_below(inner, outer, &below) > EPOLL_DEPTH_MAX)
        return -ELOOP;
    if (above <= 0 || below < 0)
        return -EINVAL;
    int left = 0;
    count_wake_paths(inner, above - 1, &left);
    return left < 0 ? -EINVAL : 0;
}

static int item_add(struct epoll *epoll, struct file *file, int fd, struct linux_epoll_event event)
{
    if (watch_count >= max_watches)
        return -ENOSPC;
    struct item *item = mem_alloc(sizeof(*item));
    if (!item)
        return -ENOMEM;
    *item = (struct item){
        .epoll = epoll, .file = file, .fd = fd, .event = event, .table.watch = watch_queue};
    watch_count++;
    hash_insert(&epoll->items, &item->node, item_hash(file, fd));
    list_append(&file->epoll_items, &item->file_link);
    list_init(&item->ready_link);
    list_init(&item->nested_link);
    if (epoll_of(file))
        list_append(&epoll->nested, &item->nested_link);
    if (item_poll(item, &item->table))
        item_announce(item);
    return 0;
}

static int item_modify(struct item *item, struct linux_epoll_event event)
{
    if (item->event.events & LINUX_EPOLLEXCLUSIVE)
        return -EINVAL;
    item->event = event;
    for (size_t i = 0; i < item->waiter_count; i++)
        item->waiters[i].waiter.events = event.events & ~MODE_BITS;
    if (item_poll(item, NULL))
        item_announce(item);
    return 0;
}

int epoll_control(struct file *epoll_file, int operation, struct file *file, int fd,
                  struct linux_epoll_event event)
{
    struct epoll *epoll = epoll_of(epoll_file);
    const struct epoll *inner = epoll_of(file);
    if (!file->ops->poll)
        return -EPERM;
    if (!epoll || file == epoll_file)
        return -EINVAL;
    if ((event.events & LINUX_EPOLLEXCLUSIVE) &&
        (operation == LINUX_EPOLL_CTL_MOD || inner || (event.events & ~EXCLUSIVE_BITS)))
        return -EINVAL;
    event.events |= LINUX_POLLERR | LINUX_POLLHUP;

    struct item *item = item_find(epoll, file, fd);
    switch (operation) {
    case LINUX_EPOLL_CTL_ADD: {
        if (item)
            return -EEXIST;
        int err = inner ? check_nesting(epoll, inner) : 0;
        return err < 0 ? err : item_add(epoll, file, fd, event);
    }
    case LINUX_EPOLL_CTL_MOD:
        return item ? item_modify(item, event) : -ENOENT;
    case LINUX_EPOLL_CTL_DEL:
        if (!item)
            return -ENOENT;
        item_remove(item);
        return 0;
    default:
        return -EINVAL;
    }
}

/* Polls ready items from the front into `batch`, dropping those that have nothing to report. Those
 * that have stay where they are. */
static int gather(struct epoll *epoll, struct linux_epoll_event *batch, int capacity)
{
    int count = 0;
    list_for_each_safe (item, &epoll->ready, struct item, ready_link) {
        uint32_t events = item_poll(item, NULL);
        if (!events) {
            list_remove(&item->ready_link);
            continue;
        }
        batch[count++] = (struct linux_epoll_event){events, item->event.data};
        if (count == capacity)
            break;
    }
    return count;
}

/* The first `count` ready items have been reported. Level-triggered ones move to `again`. */
static void retire(struct epoll *epoll, int count, struct list *again)
{
    while (count-- > 0) {
        struct item *item = container_of(epoll->ready.next, struct item, ready_link);
        list_remove(&item->ready_link);
        if (item->event.events & LINUX_EPOLLONESHOT)
            item->event.events &= MODE_BITS;
        else if (!(item->event.events & LINUX_EPOLLET))
            list_append(again, &item->ready_link);
    }
}

static int deliver(struct task *task, struct epoll *epoll, guest_addr events, int capacity)
{
    struct linux_epoll_event batch[EPOLL_BATCH];
    struct list again = LIST_INITIALIZER(again);
    int total = 0, err = 0;
    while (total < capacity && !list_empty(&epoll->ready)) {
        int count = gather(epoll, batch, MIN(capacity - total, EPOLL_BATCH));
        if (count == 0)
            break;
        err = guest_write(task, guest_plus(events, total * sizeof(batch[0])), batch,
                          count * sizeof(batch[0]));
        if (err < 0)
            break;
        retire(epoll, count, &again);
        total += count;
    }
    list_for_each_safe (item, &again, struct item, ready_link) {
        list_remove(&item->ready_link);
        list_append(&epoll->ready, &item->ready_link);
    }
    return total ? total : err;
}

int epoll_collect(struct task *task, struct file *epoll_file, guest_addr events, int capacity,
                  int64_t deadline_ns)
{
    if (capacity <= 0 || (size_t)capacity > INT32_MAX / sizeof(struct linux_epoll_event))
        return -EINVAL;
    if (!guest_range_valid(events, capacity * sizeof(struct linux_epoll_event)))
        return -EFAULT;
    struct epoll *epoll = epoll_of(epoll_file);
    if (!epoll)
        return -EINVAL;
    edges_collect();
    for (;;) {
        int count = deliver(task, epoll, events, capacity);
        if (count || deadline_ns == DEADLINE_PASSED)
            return count;
        edges_sleep_begin();
        int err = waitq_wait_until(&epoll->sleepers, task, LINUX_POLLIN, deadline_ns);
        edges_sleep_end();
        if (err < 0)
            return err == -ETIMEDOUT ? 0 : -EINTR;
    }
}

void epoll_file_released(struct file *file)
{
    list_for_each_safe (item, &file->epoll_items, struct item, file_link)
        item_remove(item);
}

static uint32_t epoll_file_poll(struct file *file, struct poll_table *table)
{
    struct epoll *epoll = container_of(file, struct epoll, file);
    struct linux_epoll_event first;
    poll_watch(table, &epoll->pollers);
    return gather(epoll, &first, 1) ? LINUX_POLL_READABLE : 0;
}

static void epoll_file_describe(struct file *file, struct buffer *out)
{
    const struct hash_table *items = &container_of(file, struct epoll, file)->items;
    for (struct hash_node *node = hash_next(items, NULL); node; node = hash_next(items, node)) {
        const struct item *item = container_of(node, struct item, node);
        buffer_printf(out,
                      "tfd: %8d events: %8x data: %16" PRIx64 "  pos:%" PRId64 " ino:%" PRIx64
                      " sdev:%x\n",
                      item->fd, item->event.events, item->event.data, item->file->position,
                      item->file->inode->attr.ino, item->file->inode->fs->dev);
    }
}

static void epoll_file_release(struct file *file)
{
    struct epoll *epoll = container_of(file, struct epoll, file);
    for (struct hash_node *node = hash_next(&epoll->items, NULL); node;) {
        struct item *item = container_of(node, struct item, node);
        node = hash_next(&epoll->items, node);
        item_remove(item);
    }
    hash_destroy(&epoll->items);
    mem_free(epoll);
}

static const struct file_ops epoll_file_ops = {
    .poll = epoll_file_poll,
    .seek = file_seek_nowhere,
    .describe = epoll_file_describe,
    .release = epoll_file_release,
    .is_stream = true,
};

struct file *epoll_new(void)
{
    AUTO(mem) struct epoll *epoll = MEM_NEW(struct epoll);
    if (!epoll ||
        file_init_anonymous(&epoll->file, &epoll_file_ops, "[eventpoll]", LINUX_O_RDWR) < 0)
        return NULL;
    list_init(&epoll->ready);
    list_init(&epoll->nested);
    waitq_init(&epoll->sleepers);
    waitq_init(&epoll->pollers);
    return &TAKE(epoll)->file;
}
