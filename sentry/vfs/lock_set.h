/* The locks of one family on one inode, indexed so that each search takes logarithmic time.
 * One owner's locks in a set never overlap. */
#pragma once

#include "base/tree.h"

#define LOCK_TO_END INT64_MAX

struct file;

/* Locks of different families never conflict. */
enum lock_family {
    FAMILY_RANGE, /* POSIX and OFD locks */
    FAMILY_FLOCK,
    FAMILY_LEASE,
    FAMILY_COUNT,
};

/* How far some locks go: the highest end, whose that is, and the highest end among the other
 * owners. An end is -1 if there is no such lock. */
struct lock_reach {
    const void *owner;
    int64_t end, others_end;
};

struct lock {
    enum lock_family family;
    int type;           /* F_RDLCK or F_WRLCK; in a request also F_UNLCK */
    const void *owner;  /* a descriptor table for a POSIX lock, else `file` */
    struct file *file;  /* borrowed */
    int32_t pid;        /* -1 for an OFD lock */
    int64_t start, end; /* both inclusive */

    /* A lease that is being broken must come down to `wanted_type` by the deadline. */
    int wanted_type;
    int64_t break_deadline_ns;

    /* The set's. The reaches are those of the subtree at `by_start`. */
    struct tree_node by_start, by_owner, by_file;
    struct lock_reach any_reach, write_reach;
};

/* Zeroed is empty. */
struct lock_set {
    struct tree by_start, by_owner, by_file;
};

void lock_set_add(struct lock_set *set, struct lock *lock);
void lock_set_remove(struct lock_set *set, struct lock *lock);
/* Call after lowering a lock's `end` or changing its `type`. */
void lock_set_update(struct lock_set *set, struct lock *lock);

/* Each of these gives NULL if there is no such lock. "First" and "next" go by start. */
struct lock *lock_set_first(const struct lock_set *set);
struct lock *lock_set_next(const struct lock *lock);
/* The first of another owner that cannot be held together with the request. */
const struct lock *lock_set_conflict(const struct lock_set *set, const struct lock *request);
/* The owner's first that ends at or after `position`. */
struct lock *lock_set_owned_from(const struct lock_set *set, const void *owner, int64_t position);
const struct lock *lock_set_taken_through(const struct lock_set *set, const struct file *file);
