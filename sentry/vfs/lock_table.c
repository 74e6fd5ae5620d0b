/* Keeps the locks of each inode, and the host's copy of them. */
#include "sentry/vfs/lock_table.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "sentry/fs/host/host.h"

static struct list tables = LIST_INITIALIZER(tables);

struct inode_locks *lock_table_get(struct inode *inode)
{
    struct inode_locks *table = inode->locks;
    if (!table) {
        table = inode->locks = MEM_NEW(struct inode_locks);
        if (!table)
            return NULL;
        table->inode = inode;
        waitq_init(&table->changes);
        list_append(&tables, &table->link);
    }
    table->users++;
    return table;
}

void lock_table_put(struct inode_locks *table)
{
    if (--table->users > 0 || table->count > 0)
        return;
    table->inode->locks = NULL;
    list_remove(&table->link);
    if (table->target)
        host_fd_put(table->target);
    mem_free(table);
}

struct lock lock_on_file(struct file *file, enum lock_family family, int type, int32_t pid)
{
    return (struct lock){.family = family,
                         .type = type,
                         .owner = file,
                         .file = file,
                         .pid = pid,
                         .end = LOCK_TO_END,
                         .wanted_type = type};
}

const struct lock *lock_table_conflict(const struct inode_locks *table, const struct lock *request)
{
    return lock_set_conflict(&table->held[request->family], request);
}

struct lock *lock_table_find_own(const struct inode_locks *table, const struct lock *request)
{
    return lock_set_owned_from(&table->held[request->family], request->owner, request->start);
}

static void insert(struct inode_locks *table, struct lock *lock)
{
    lock_set_add(&table->held[lock->family], lock);
    table->count++;
}

static void take_out(struct inode_locks *table, struct lock *lock)
{
    lock_set_remove(&table->held[lock->family], lock);
    table->count--;
}

static int tell_host(const struct inode_locks *table, enum lock_family family, int type,
                     int64_t start, int64_t end)
{
    if (!table->target || family == FAMILY_LEASE)
        return 0;
    int err = gofer_lock(table->inode, table->target, family == FAMILY_FLOCK, type, start,
                         end == LOCK_TO_END ? 0 : end - start + 1);
    return err == 0 || err == -EAGAIN ? err : -ENOLCK;
}

/* Gives back to the host those parts of the range that no guest holds any longer. */
static void release_on_host(const struct inode_locks *table, const struct lock *range)
{
    struct lock rest = {
        .family = range->family, .type = LINUX_F_WRLCK, .start = range->start, .end = range->end};
    for (const struct lock *lock; (lock = lock_table_conflict(table, &rest));) {
        if (lock->start > rest.start)
            tell_host(table, rest.family, LINUX_F_UNLCK, rest.start, lock->start - 1);
        if (lock->end >= rest.end)
            return;
        rest.start = lock->end + 1;
    }
    tell_host(table, rest.family, LINUX_F_UNLCK, rest.start, rest.end);
}

static bool splits_a_lock(const struct inode_locks *table, const struct lock *request)
{
    const struct lock *lock = lock_table_find_own(table, request);
    return lock && lock->type != request->type && lock->start < request->start &&
           lock->end > request->end;
}

/* Takes the range out of its owner's locks, and widens it over those of its own type that it
 * touches. `spare` becomes the far part of a lock that is split. Returns whether any had changed.
 */
static bool carve(struct inode_locks *table, struct lock *range, struct lock **spare)
{
    bool changed = false;
    struct lock *far_part = NULL;
    struct lock_set *set = &table->held[range->family];
    struct lock *next = lock_set_owned_from(set, range->owner, range->start - 1);
    while (next && next->start - 1 <= range->end) {
        struct lock *lock = next;
        next =
            lock->end == LOCK_TO_END ? NULL : lock_set_owned_from(set, lock->owner, lock->end + 1);
        bool merges = lock->type == range->type;
        if (!merges && (lock->end < range->start || lock->start > range->end))
            continue;
        changed = true;
        if (merges) {
            range->start = MIN(range->start, lock->start);
            range->end = MAX(range->end, lock->end);
        }
        if (lock->start < range->start) {
            if (lock->end > range->end && *spare) {
                far_part = TAKE(*spare);
                *far_part = *lock;
            }
            lock->end = range->start - 1;
            lock_set_update(set, lock);
            continue;
        }
        take_out(table, lock);
        if (lock->end > range->end)
            far_part = lock;
        else
            mem_free(lock);
    }
    if (far_part) {
        far_part->start = range->end + 1;
        insert(table, far_part);
    }
    return changed;
}

int lock_table_apply(struct inode_locks *table, const struct lock *request)
{
    bool adds = request->type != LINUX_F_UNLCK;
    bool splits = splits_a_lock(table, request);
    AUTO(mem) struct lock *added = adds ? MEM_NEW(struct lock) : NULL;
    AUTO(mem) struct lock *spare = splits ? MEM_NEW(struct lock) : NULL;
    if ((adds && !added) || (splits && !spare) ||
        table->count + adds + splits > LOCKS_PER_INODE_MAX)
        return -ENOLCK;
    int err =
        adds ? tell_host(table, request->family, request->type, request->start, request->end) : 0;
    if (err < 0)
        return err;

    struct lock range = *request;
    bool changed = carve(table, &range, &spare);
    if (added) {
        *added = range;
        insert(table, TAKE(added));
    } else if (changed && table->target) {
        release_on_host(table, request);
    }
    if (changed)
        waitq_wake_all(&table->changes, WAIT_ALL_EVENTS);
    return 0;
}

static const char *kind_text(const struct lock *lock)
{
    if (lock->family == FAMILY_LEASE)
        return lock->wanted_type == lock->type ? "LEASE  ACTIVE   " : "LEASE  BREAKING ";
    if (lock->family == FAMILY_FLOCK)
        return "FLOCK  ADVISORY ";
    return lock->owner == lock->file ? "OFDLCK ADVISORY " : "POSIX  ADVISORY ";
}

static void show(const struct inode *inode, const struct lock *lock, size_t number,
                 struct buffer *out)
{
    buffer_printf(out, "%zu: %s %s %d %02x:%02x:%" PRIu64 " %" PRId64, number, kind_text(lock),
                  lock->type == LINUX_F_WRLCK ? "WRITE" : "READ", lock->pid,
                  LINUX_MAJOR(inode->fs->dev), LINUX_MINOR(inode->fs->dev), inode->attr.ino,
                  lock->start);
    if (lock->end == LOCK_TO_END)
        buffer_puts(out, " EOF\n");
    else
        buffer_printf(out, " %" PRId64 "\n", lock->end);
}

void locks_show(struct buffer *out)
{
    size_t number = 0;
    list_for_each (table, &tables, struct inode_locks, link) {
        for (int family = 0; family < FAMILY_COUNT; family++) {
            for (const struct lock *lock = lock_set_first(&table->held[family]); lock;
                 lock = lock_set_next(lock))
                show(table->inode, lock, ++number, out);
        }
    }
}
