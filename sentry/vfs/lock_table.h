/* The locks and leases of one inode.
 *
 * 1. One owner's locks of one type in a set never touch.
 * 2. Every lock goes when the file that it was taken through does, at the latest, so a table never
 *    outlives its inode. A table exists only while it has locks or users.
 * 3. If it has a `target`, the host holds the union of its range locks and of its flock locks. */
#pragma once

#include "sentry/vfs/lock_set.h"
#include "sentry/vfs/locks.h"

/* The most locks on one inode. */
#define LOCKS_PER_INODE_MAX 65536

struct inode_locks {
    struct list link;
    struct inode *inode;
    unsigned users;
    size_t count;
    struct lock_set held[FAMILY_COUNT];
    struct waitq changes;
    struct host_fd *target;
};

/* Makes the table if need be, and keeps it until the put. NULL without memory. */
MUST_CHECK struct inode_locks *lock_table_get(struct inode *inode);
void lock_table_put(struct inode_locks *table);
DEFINE_AUTO(lock_table, struct inode_locks, lock_table_put)

/* A request for all of `file`, owned by it. */
struct lock lock_on_file(struct file *file, enum lock_family family, int type, int32_t pid);
/* The first lock of another owner that stands in the request's way, or NULL. */
const struct lock *lock_table_conflict(const struct inode_locks *table, const struct lock *request);
/* The first lock that the request's owner has, or NULL. */
struct lock *lock_table_find_own(const struct inode_locks *table, const struct lock *request);
/* Gives the owner the requested type over the range, which has no conflict in the sandbox. -EAGAIN
 * if a host process is in the way. Unlocking a whole file cannot fail. Never blocks. */
int lock_table_apply(struct inode_locks *table, const struct lock *request);

/* leases.c: F_SETLEASE and F_GETLEASE. */
MUST_CHECK int lease_set(struct task *task, struct file *file, int fd, int type);
int lease_get(struct file *file);
