/* A one-shot or periodic timer on any clock.
 *
 * 1. After it expires it stays quiet until its owner collects the expirations, so a fast timer
 *    costs no more than its reader does.
 * 2. The host announces no CPU time, so a CPU clock is checked at the earliest moment at which it
 *    could have got there, and not at all while its threads sleep. */
#pragma once

#include "base/list.h"
#include "sentry/kernel/clock.h"

struct timer_setting {
    int64_t value_ns; /* 0 disarms */
    int64_t interval_ns;
};

struct clock_timer {
    struct clock clock;
    void (*expired)(struct clock_timer *timer); /* must not block */
    bool armed;
    bool on_monotonic; /* a relative time, which a step of the wall clock must not move */
    int64_t expires_ns, interval_ns;
    struct timer check;
    struct list dormant_link;
};

/* Takes the references in `clock`, which it clears. */
void clock_timer_init(struct clock_timer *timer, struct clock *clock,
                      void (*expired)(struct clock_timer *timer));
/* Also serves AUTO(clock_timer). */
void clock_timer_cleanup(struct clock_timer *timer);

/* `expired` is never called from inside this call. */
void clock_timer_set(struct clock_timer *timer, struct timer_setting setting, bool absolute);
/* The time to the next expiration, and the interval. */
struct timer_setting clock_timer_get(const struct clock_timer *timer);
/* Whether there are expirations to collect. */
bool clock_timer_due(const struct clock_timer *timer);
/* Takes the expirations so far, and lets `expired` be called for the next one. */
uint64_t clock_timer_collect(struct clock_timer *timer);
/* Keeps `expired` from being called for at least `delay_ns`. */
void clock_timer_delay(struct clock_timer *timer, int64_t delay_ns);
/* Has the timers in a list from timers_dormant_list watch their clocks again. */
void clock_timers_resume(struct list *dormant);

/* Read and write a struct itimerspec. */
MUST_CHECK int guest_read_setting(struct task *task, guest_addr addr,
                                  struct timer_setting *setting);
MUST_CHECK int guest_write_setting(struct task *task, guest_addr addr,
                                   struct timer_setting setting);
