/* Egress's event loop, on epoll and a tree of timers. */
#include "egress/loop.h"

#include "base/host.h"

#define BATCH_EVENTS 128

static int poller = -1;
static struct tree timers;
/* The events not yet handled. Stopping a watch strikes it from here. */
static struct epoll_event batch[BATCH_EVENTS];
static int batch_next, batch_count;

int event_watch_set(struct event_watch *watch, uint32_t events)
{
    if (events == 0)
        event_watch_stop(watch);
    if (events == watch->events)
        return 0;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    int operation = watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    int err = (int)host_call(SYS_epoll_ctl, poller, operation, watch->fd, &event);
    if (err == 0)
        watch->events = events;
    return err;
}

void event_watch_stop(struct event_watch *watch)
{
    if (!watch->events)
        return;
    host_call(SYS_epoll_ctl, poller, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->events = 0;
    for (int i = batch_next; i < batch_count; i++)
        if (batch[i].data.ptr == watch)
            batch[i].data.ptr = NULL;
}

void event_watch_close(struct event_watch *watch)
{
    event_watch_stop(watch);
    host_close(fd_take(&watch->fd));
}

static bool due_sooner(const struct tree_node *a, const struct tree_node *b)
{
    return container_of(a, struct event_timer, node)->deadline_ns <
           container_of(b, struct event_timer, node)->deadline_ns;
}

void event_timer_arm(struct event_timer *timer, int64_t delay_ns)
{
    event_timer_cancel(timer);
    timer->deadline_ns = host_monotonic_ns() + MAX(delay_ns, 1);
    timer->armed = true;
    tree_insert(&timers, &timer->node, due_sooner);
}

void event_timer_cancel(struct event_timer *timer)
{
    if (timer->armed)
        tree_remove(&timers, &timer->node);
    timer->armed = false;
}

/* Returns the milliseconds until the next timer, or -1. One that is armed meanwhile waits its
 * turn behind the descriptors. */
static int fire_timers(void)
{
    int64_t now = host_monotonic_ns();
    for (struct tree_node *node; (node = tree_first(&timers));) {
        struct event_timer *timer = container_of(node, struct event_timer, node);
        if (timer->deadline_ns > now) {
            int64_t left_ns = timer->deadline_ns - host_monotonic_ns();
            return left_ns <= 0 ? 0 : (int)MIN(left_ns / NS_PER_MS + 1, INT32_MAX);
        }
        event_timer_cancel(timer);
        timer->fire(timer);
    }
    return -1;
}

int event_loop_init(void)
{
    poller = (int)host_call(SYS_epoll_create1, EPOLL_CLOEXEC);
    return MIN(poller, 0);
}

void event_loop_run(void)
{
    for (;;) {
        int timeout_ms = fire_timers();
        batch_count = (int)host_call(SYS_epoll_pwait, poller, batch, BATCH_EVENTS, timeout_ms);
        for (batch_next = 0; batch_next < batch_count;) {
            const struct epoll_event *event = &batch[batch_next++];
            struct event_watch *watch = event->data.ptr;
            if (watch)
                watch->ready(watch, event->events);
        }
    }
}
