/* What the sentry has of the host, made repeatable: clocks that move only when told, no threads,
 * and no gofer. Functions named __wrap_ take the place of others by the linker's --wrap. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/runner.h"
#include "tests/fuzz/syscalls/harness.h"

#define TIMERS_MAX 4096
#define FIRINGS_MAX 64
#define ROUNDS_MAX 100000
#define DESCRIPTORS_MAX 1000
#define EPOCH_NS (1700000000 * NS_PER_SEC)

static int64_t now_ns = NS_PER_SEC;
static struct timer *timers[TIMERS_MAX];
static size_t timer_count;
static bool is_kept[DESCRIPTORS_MAX];
static unsigned fiber_count;

void timer_cancel(struct timer *timer)
{
    for (size_t i = 0; timer->armed; i++) {
        assert(i < timer_count);
        if (timers[i] == timer) {
            timers[i] = timers[--timer_count];
            timer->armed = false;
        }
    }
}

void timer_arm(struct timer *timer, int64_t deadline_ns)
{
    timer_cancel(timer);
    timer->deadline_ns = deadline_ns;
    timer->armed = deadline_ns != DEADLINE_NEVER;
    assert(timer_count < TIMERS_MAX);
    if (timer->armed)
        timers[timer_count++] = timer;
}

static struct timer *next_timer(void)
{
    struct timer *next = NULL;
    for (size_t i = 0; i < timer_count; i++)
        next = !next || timers[i]->deadline_ns < next->deadline_ns ? timers[i] : next;
    return next;
}

void clock_skip(int64_t ns)
{
    now_ns += ns;
    for (int i = 0; i < FIRINGS_MAX; i++) {
        struct timer *timer = next_timer();
        if (!timer || timer->deadline_ns > now_ns)
            break;
        timer_cancel(timer);
        timer->fire(timer);
    }
}

void clock_skip_to_next_timer(void)
{
    const struct timer *timer = next_timer();
    int64_t due_ns = timer ? MAX(timer->deadline_ns, now_ns) : now_ns;
    clock_skip(MIN(due_ns - now_ns, 100000 * NS_PER_SEC));
}

void fibers_settle(void)
{
    for (int round = 0; runner_run_fibers(); round++)
        assert(round < ROUNDS_MAX);
}

unsigned fibers_alive(void)
{
    return fiber_count;
}

int keep_descriptor(int fd)
{
    if (fd >= DESCRIPTORS_MAX)
        close(fd);
    if (fd < 0 || fd >= DESCRIPTORS_MAX)
        return -EMFILE;
    is_kept[fd] = true;
    return fd;
}

void descriptors_close(void)
{
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) {
        if (is_kept[fd])
            close(fd);
    }
}

/* Nothing has a host descriptor to wait for. */
/* clang-format off */
int watch_arm(UNUSED struct watch *watch, UNUSED uint32_t poll_events) { abort(); }
int watch_edges(UNUSED struct watch *watch, UNUSED uint32_t poll_events) { abort(); }
void watch_cancel(UNUSED struct watch *watch) {}
void loop_keep_cpu(void) {}
void edges_collect(void) {}
void edges_sleep_begin(void) {}
void edges_sleep_end(void) {}
/* clang-format on */

int64_t fiber_offload(int64_t (*call)(void *argument), void *argument)
{
    fiber_yield();
    return call(argument);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
struct fiber *__real_fiber_new(void (*entry)(void *owner), void *owner);

static struct start {
    struct fiber *fiber;
    void (*entry)(void *owner);
} starts[256];

static void run_counted(void *owner)
{
    struct start *start = starts;
    while (start->fiber != fiber_current())
        start++;
    start->fiber = NULL;
    start->entry(owner);
    fiber_count--;
}

struct fiber *__wrap_fiber_new(void (*entry)(void *owner), void *owner)
{
    for (struct start *start = starts; start < starts + ARRAY_SIZE(starts); start++) {
        if (!start->fiber) {
            *start = (struct start){__real_fiber_new(run_counted, owner), entry};
            fiber_count += start->fiber != NULL;
            return start->fiber;
        }
    }
    return NULL;
}

int64_t __wrap_host_monotonic_ns(void)
{
    return now_ns += NS_PER_US;
}

int64_t __wrap_host_clock_ns(int clock)
{
    bool is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
    return now_ns + (is_wall ? EPOCH_NS : 0);
}

void __wrap_host_random(void *bytes, size_t length)
{
    static uint8_t next;
    memset(bytes, ++next, length);
}

int __wrap_gofer_make_memory(void)
{
    return keep_descriptor(memfd_create("fuzz", 0));
}

int __wrap_gofer_reopen_memory_read_only(int memfd)
{
    return keep_descriptor(dup(memfd));
}

void __wrap_log_error(UNUSED const char *format, ...)
{
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
