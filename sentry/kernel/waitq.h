/* The wait queue behind all blocking, poll, epoll and timeouts.
 *
 * A wait returns -ERESTARTSYS at once if a signal is pending, and -ETIMEDOUT at once if its
 * deadline has passed. Otherwise it blocks and returns 0, whatever woke it. So the caller loops on
 * its condition, and data that came with a signal is still read. Deadlines are on the host's
 * monotonic clock, or DEADLINE_NEVER. */
#pragma once

#include "abi/errno.h"
#include "abi/poll.h"
#include "base/list.h"
#include "base/loop.h"

struct task;

#define WAIT_ALL_EVENTS UINT32_MAX

struct waitq {
    struct list waiters;
};

struct waiter {
    struct list link;
    uint32_t events; /* poll bits of interest; POLLERR and POLLHUP always are */
    /* Must not block. It may remove its own waiter, and no other. */
    void (*wake)(struct waiter *waiter, uint32_t events);
};

void waitq_init(struct waitq *queue);
void waitq_add(struct waitq *queue, struct waiter *waiter);
void waitq_remove(struct waiter *waiter);
void waitq_wake_all(struct waitq *queue, uint32_t events);

MUST_CHECK int waitq_wait(struct waitq *queue, struct task *task, uint32_t events);
MUST_CHECK int waitq_wait_until(struct waitq *queue, struct task *task, uint32_t events,
                                int64_t deadline_ns);
/* Only a fatal signal interrupts these. */
MUST_CHECK int waitq_wait_killable(struct waitq *queue, struct task *task);
MUST_CHECK int waitq_wait_killable_until(struct waitq *queue, struct task *task,
                                         int64_t deadline_ns);

/* The same wait on no queue, for a task that has put its own waiters in place. */
MUST_CHECK int task_sleep(struct task *task, int64_t deadline_ns);
/* Ends the task's current wait, if it is in one. */
void task_wake(struct task *task);

/* Passed to a file's poll operation, which calls poll_watch for each queue that announces its
 * changes, at most POLL_QUEUES_MAX. The queues live as long as the file. The table may be NULL. */
#define POLL_QUEUES_MAX 2
struct poll_table {
    void (*watch)(struct poll_table *table, struct waitq *queue);
};

static inline void poll_watch(struct poll_table *table, struct waitq *queue)
{
    if (table)
        table->watch(table, queue);
}
