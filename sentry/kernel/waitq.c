/* Wait queues, and the one place where a task sleeps interruptibly. */
#include "sentry/kernel/waitq.h"

#include "base/chore.h"
#include "sentry/kernel/task.h"

struct sleeper {
    struct waiter waiter;
    struct timer timer;
    struct task *task;
};

void waitq_init(struct waitq *queue)
{
    list_init(&queue->waiters);
}

void waitq_add(struct waitq *queue, struct waiter *waiter)
{
    list_append(&queue->waiters, &waiter->link);
}

void waitq_remove(struct waiter *waiter)
{
    list_remove(&waiter->link);
}

void waitq_wake_all(struct waitq *queue, uint32_t events)
{
    list_for_each_safe (waiter, &queue->waiters, struct waiter, link) {
        if (events & (waiter->events | LINUX_POLLERR | LINUX_POLLHUP))
            waiter->wake(waiter, events);
    }
}

void task_wake(struct task *task)
{
    if (task->sleeping)
        fiber_wake(task->fiber);
}

/* A woken sleeper leaves the queue, so that the queue's owner may free it before the task runs. */
static void wake_by_event(struct waiter *waiter, UNUSED uint32_t events)
{
    waitq_remove(waiter);
    task_wake(container_of(waiter, struct sleeper, waiter)->task);
}

static void wake_by_timer(struct timer *timer)
{
    task_wake(container_of(timer, struct sleeper, timer)->task);
}

static void sleep_once(struct waitq *queue, struct task *task, uint32_t events, int64_t deadline_ns)
{
    struct sleeper sleeper = {.waiter = {.events = events, .wake = wake_by_event},
                              .timer = {.fire = wake_by_timer},
                              .task = task};
    list_init(&sleeper.waiter.link);
    if (queue)
        waitq_add(queue, &sleeper.waiter);
    timer_arm(&sleeper.timer, deadline_ns);
    chores_run();
    task->sleeping = true;
    task->sleeps++;
    fiber_park();
    task->sleeping = false;
    if (task->process->timers)
        timers_resume(task->process);
    timer_cancel(&sleeper.timer);
    waitq_remove(&sleeper.waiter);
}

int waitq_wait_until(struct waitq *queue, struct task *task, uint32_t events, int64_t deadline_ns)
{
    if (signal_pending(task))
        return -ERESTARTSYS;
    if (deadline_ns != DEADLINE_NEVER && host_monotonic_ns() >= deadline_ns)
        return -ETIMEDOUT;
    sleep_once(queue, task, events, deadline_ns);
    return 0;
}

int waitq_wait(struct waitq *queue, struct task *task, uint32_t events)
{
    return waitq_wait_until(queue, task, events, DEADLINE_NEVER);
}

int waitq_wait_killable_until(struct waitq *queue, struct task *task, int64_t deadline_ns)
{
    if (signal_fatal_pending(task))
        return -ERESTARTSYS;
    if (deadline_ns != DEADLINE_NEVER && host_monotonic_ns() >= deadline_ns)
        return -ETIMEDOUT;
    sleep_once(queue, task, WAIT_ALL_EVENTS, deadline_ns);
    return 0;
}

int waitq_wait_killable(struct waitq *queue, struct task *task)
{
    return waitq_wait_killable_until(queue, task, DEADLINE_NEVER);
}

int task_sleep(struct task *task, int64_t deadline_ns)
{
    return waitq_wait_until(NULL, task, 0, deadline_ns);
}
