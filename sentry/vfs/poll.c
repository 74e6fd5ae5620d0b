/* poll and select. A call that finds something ready at once touches no wait queue. */
#include "sentry/vfs/poll.h"

#include <string.h>

#include "base/alloc.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/fdtable.h"

/* Calls with no more descriptors than this allocate nothing. */
#define POLL_STACK_FDS 32

struct poll_waiter {
    struct waiter waiter;
    struct task *task;
};

/* The interest in one descriptor. It holds the file, and so its queues. */
struct poll_entry {
    struct poll_table table;
    struct file *file;
    struct poll_waiter waiters[POLL_QUEUES_MAX];
    size_t waiter_count;
};

static void wake_poller(struct waiter *waiter, UNUSED uint32_t events)
{
    task_wake(container_of(waiter, struct poll_waiter, waiter)->task);
}

static void watch_queue(struct poll_table *table, struct waitq *queue)
{
    struct poll_entry *entry = container_of(table, struct poll_entry, table);
    assert(entry->waiter_count < POLL_QUEUES_MAX);
    waitq_add(queue, &entry->waiters[entry->waiter_count++].waiter);
}

static void entry_start(struct poll_entry *entry, struct task *task, const struct linux_pollfd *fd)
{
    *entry = (struct poll_entry){.table.watch = watch_queue};
    entry->file = fd->fd < 0 ? NULL : fdtable_get(task->fds, fd->fd);
    if (!entry->file)
        return;
    for (size_t i = 0; i < POLL_QUEUES_MAX; i++)
        entry->waiters[i] = (struct poll_waiter){{.events = fd->events, .wake = wake_poller}, task};
    file_poll(entry->file, &entry->table);
}

static void entry_finish(struct poll_entry *entry)
{
    for (size_t i = 0; i < entry->waiter_count; i++)
        waitq_remove(&entry->waiters[i].waiter);
    if (entry->file)
        file_put(entry->file);
}

static int scan(struct task *task, struct linux_pollfd *fds, size_t count, uint32_t always)
{
    int ready = 0;
    for (struct linux_pollfd *fd = fds; fd < fds + count; fd++) {
        fd->revents = 0;
        if (fd->fd < 0)
            continue;
        AUTO(file) struct file *file = fdtable_get(task->fds, fd->fd);
        fd->revents = file ? file_poll(file, NULL) & (fd->events | always) : LINUX_POLLNVAL;
        ready += fd->revents != 0;
    }
    return ready;
}

int poll_descriptors(struct task *task, struct linux_pollfd *fds, size_t count, uint32_t always,
                     int64_t deadline_ns)
{
    edges_collect();
    int ready = scan(task, fds, count, always);
    if (ready)
        return ready;
    if (deadline_ns == DEADLINE_PASSED)
        return signal_pending(task) ? -ERESTARTNOHAND : 0;

    UNZEROED struct poll_entry few[POLL_STACK_FDS];
    AUTO(mem) void *many = count > POLL_STACK_FDS ? mem_array(count, sizeof(few[0])) : NULL;
    if (count > POLL_STACK_FDS && !many)
        return -ENOMEM;
    struct poll_entry *entries = many ? many : few;
    for (size_t i = 0; i < count; i++)
        entry_start(&entries[i], task, &fds[i]);
    int err = 0;
    edges_sleep_begin();
    while (!ready && (err = task_sleep(task, deadline_ns)) == 0)
        ready = scan(task, fds, count, always);
    edges_sleep_end();
    for (size_t i = 0; i < count; i++)
        entry_finish(&entries[i]);
    return err == -ERESTARTSYS ? -ERESTARTNOHAND : ready;
}

/* For each of select's sets: the bit that stands for it, and all the bits that satisfy it. */
static const struct {
    uint16_t asked, satisfying;
} set_events[3] = {
    {LINUX_POLLIN, LINUX_POLL_READABLE | LINUX_POLLRDBAND | LINUX_POLLHUP | LINUX_POLLERR},
    {LINUX_POLLOUT, LINUX_POLL_WRITABLE | LINUX_POLLWRBAND | LINUX_POLLERR},
    {LINUX_POLLPRI, LINUX_POLLPRI},
};

/* Three bitmaps of `words` words each, one after the other. */
struct bitmaps {
    uint64_t *bits;
    size_t words;
};

static uint64_t *word_of(const struct bitmaps *maps, size_t set, size_t word)
{
    return &maps->bits[set * maps->words + word];
}

static uint64_t union_word(const struct bitmaps *maps, size_t word, size_t limit)
{
    uint64_t any = *word_of(maps, 0, word) | *word_of(maps, 1, word) | *word_of(maps, 2, word);
    return word < limit / 64 ? any : any & ((UINT64_C(1) << limit % 64) - 1);
}

static int list_descriptors(struct task *task, const struct bitmaps *maps, size_t limit,
                            struct linux_pollfd *fds)
{
    for (size_t word = 0; word < maps->words; word++) {
        for (uint64_t any = union_word(maps, word, limit); any; any &= any - 1, fds++) {
            int bit = __builtin_ctzll(any);
            *fds = (struct linux_pollfd){.fd = (int)word * 64 + bit};
            if (fdtable_next(task->fds, fds->fd) != fds->fd)
                return -EBADF;
            for (size_t set = 0; set < 3; set++) {
                if (*word_of(maps, set, word) >> bit & 1)
                    fds->events |= set_events[set].satisfying;
            }
        }
    }
    return 0;
}

static int mark_ready(const struct bitmaps *maps, const struct linux_pollfd *fds, size_t count)
{
    int ready = 0;
    memset(maps->bits, 0, 3 * maps->words * sizeof(uint64_t));
    for (const struct linux_pollfd *fd = fds; fd < fds + count; fd++) {
        for (size_t set = 0; fd->revents && set < 3; set++) {
            if ((fd->events & set_events[set].asked) &&
                (fd->revents & (set_events[set].satisfying | LINUX_POLLNVAL))) {
                *word_of(maps, set, fd->fd / 64) |= UINT64_C(1) << fd->fd % 64;
                ready++;
            }
        }
    }
    return ready;
}

static int poll_copied_bitmaps(struct task *task, const struct bitmaps *maps, size_t limit,
                               int64_t deadline_ns)
{
    size_t count = 0;
    for (size_t word = 0; word < maps->words; word++)
        count += __builtin_popcountll(union_word(maps, word, limit));
    struct linux_pollfd few[POLL_STACK_FDS] = {0};
    AUTO(mem) void *many = count > POLL_STACK_FDS ? mem_array(count, sizeof(few[0])) : NULL;
    if (count > POLL_STACK_FDS && !many)
        return -ENOMEM;
    struct linux_pollfd *fds = many ? many : few;
    int err = list_descriptors(task, maps, limit, fds);
    if (err == 0)
        err = poll_descriptors(task, fds, count, 0, deadline_ns);
    return err < 0 ? err : mark_ready(maps, fds, count);
}

int poll_bitmaps(struct task *task, int count, const guest_addr sets[3], int64_t deadline_ns)
{
    if (count < 0)
        return -EINVAL;
    size_t limit = MIN(count, fdtable_size(task->fds));
    size_t words = (limit + 63) / 64, bytes = words * sizeof(uint64_t);
    uint64_t few[3 * 16] = {0};
    AUTO(mem) uint64_t *many = 3 * bytes > sizeof(few) ? mem_array(3, bytes) : NULL;
    if (3 * bytes > sizeof(few) && !many)
        return -ENOMEM;
    const struct bitmaps maps = {many ? many : few, words};

    for (size_t set = 0; set < 3; set++) {
        if (sets[set].raw && guest_read(task, word_of(&maps, set, 0), sets[set], bytes) < 0)
            return -EFAULT;
    }
    int ready = poll_copied_bitmaps(task, &maps, limit, deadline_ns);
    for (size_t set = 0; ready >= 0 && set < 3; set++) {
        if (sets[set].raw && guest_write(task, sets[set], word_of(&maps, set, 0), bytes) < 0)
            return -EFAULT;
    }
    return ready;
}
