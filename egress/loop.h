/* Egress's one thread: waits for descriptors and timers, and runs their callbacks. A callback may
 * stop and free any watch or timer, its own too. */
#pragma once

#include <sys/epoll.h>

#include "base/tree.h"

/* Zero it and set `fd` and `ready` before use. */
struct event_watch {
    int fd;
    void (*ready)(struct event_watch *watch, uint32_t events);
    uint32_t events; /* the present interest */
};
/* Sets the lasting interest: EPOLLIN, EPOLLOUT and so on, level-triggered unless EPOLLET is among
 * them. With 0 nothing is reported, not even a hangup. Costs nothing if it is unchanged. */
MUST_CHECK int event_watch_set(struct event_watch *watch, uint32_t events);
/* Ends the interest and leaves the descriptor open. */
void event_watch_stop(struct event_watch *watch);
/* Ends the interest, closes the descriptor unless it is negative, and sets it to -1. */
void event_watch_close(struct event_watch *watch);

/* One-shot. Zero it and set `fire` before use. */
struct event_timer {
    void (*fire)(struct event_timer *timer);
    int64_t deadline_ns;
    bool armed;
    struct tree_node node;
};
/* Moves an armed timer. Never fires from inside this call. */
void event_timer_arm(struct event_timer *timer, int64_t delay_ns);
void event_timer_cancel(struct event_timer *timer);

MUST_CHECK int event_loop_init(void);
_Noreturn void event_loop_run(void);
