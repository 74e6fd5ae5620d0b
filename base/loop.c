/* The main thread's event loop: one epoll set that holds a timerfd, an eventfd and the watches.
 *
 * The timerfd is set no later than the first timer. It is not moved when a timer is cancelled,
 * since most are, and an early wake costs less than a host call for each.
 *
 * Watches of edges are in a second set, within the first. A busy connection has an edge for each
 * packet, and waking the main thread for it takes a core, and the lock, from those who do the work.
 * So after one wake the inner set is muted until a task sleeps on it, or MUTE_NS has passed.
 * Meanwhile tasks collect its events themselves. */
#include "base/loop.h"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "base/alloc.h"
#include "base/chore.h"
#include "base/host.h"
#include "base/runner.h"

#define EVENTS_PER_ROUND 64
#define MUTE_NS (4 * NS_PER_MS)

static int epoll_fd, timer_fd, wake_fd;
static struct tree timers;
static int64_t timer_fd_deadline_ns = DEADLINE_NEVER;
/* By descriptor, so that an event collected before a watch was cancelled finds nothing,
 * or a watch with another serial number. */
static struct watch **watches;
static size_t watch_slots;

static void edges_ready(struct watch *watch, uint32_t poll_events);
static void unmute_edges(struct timer *timer);

static struct watch edge_set = {.ready = edges_ready};
static struct timer mute = {.fire = unmute_edges}; /* armed while the inner set is muted */
static size_t edge_sleepers;

static cpu_set_t allowed_cpus;
static _Thread_local bool is_main_thread, keeps_cpu;

static int epoll_control(int set, int operation, int fd, uint32_t serial, uint32_t events)
{
    struct epoll_event event = {.events = events,
                                .data.u64 = (uint64_t)serial << 32 | (uint32_t)fd};
    return (int)host_call(SYS_epoll_ctl, set, operation, fd, &event);
}

int loop_init(void)
{
    runner_lock();
    is_main_thread = host_call(SYS_sched_getaffinity, 0, sizeof(allowed_cpus), &allowed_cpus) > 0;
    epoll_fd = (int)host_call(SYS_epoll_create1, EPOLL_CLOEXEC);
    timer_fd = (int)host_call(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC);
    wake_fd = (int)host_call(SYS_eventfd2, 0, EFD_CLOEXEC);
    edge_set.fd = (int)host_call(SYS_epoll_create1, EPOLL_CLOEXEC);
    int err = MIN(MIN(epoll_fd, edge_set.fd), MIN(timer_fd, wake_fd));
    /* Edge-triggered, so that neither needs reading. */
    if (err >= 0)
        err = epoll_control(epoll_fd, EPOLL_CTL_ADD, timer_fd, 0, EPOLLIN | EPOLLET);
    if (err >= 0)
        err = epoll_control(epoll_fd, EPOLL_CTL_ADD, wake_fd, 0, EPOLLIN | EPOLLET);
    return err;
}

void loop_wake(void)
{
    uint64_t one = 1;
    host_call(SYS_write, wake_fd, &one, sizeof(one));
}

static struct timer *timer_of(const struct tree_node *node)
{
    return node ? container_of(node, struct timer, node) : NULL;
}

static bool timer_earlier(const struct tree_node *a, const struct tree_node *b)
{
    return timer_of(a)->deadline_ns < timer_of(b)->deadline_ns;
}

static void wake_no_later_than(int64_t deadline_ns)
{
    if (deadline_ns >= timer_fd_deadline_ns)
        return;
    timer_fd_deadline_ns = MAX(deadline_ns, 1); /* Zero would disarm it. */
    struct itimerspec setting = {
        .it_value = {timer_fd_deadline_ns / NS_PER_SEC, timer_fd_deadline_ns % NS_PER_SEC}};
    host_call(SYS_timerfd_settime, timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

void timer_cancel(struct timer *timer)
{
    if (timer->armed)
        tree_remove(&timers, &timer->node);
    timer->armed = false;
}

void timer_arm(struct timer *timer, int64_t deadline_ns)
{
    timer_cancel(timer);
    timer->deadline_ns = deadline_ns;
    if (deadline_ns == DEADLINE_NEVER)
        return;
    timer->armed = true;
    tree_insert(&timers, &timer->node, timer_earlier);
    wake_no_later_than(deadline_ns);
}

static void fire_timers(void)
{
    int64_t now_ns = host_monotonic_ns();
    struct timer *timer;
    while ((timer = timer_of(tree_first(&timers))) && timer->deadline_ns <= now_ns) {
        timer_cancel(timer);
        timer->fire(timer);
    }
    timer_fd_deadline_ns = DEADLINE_NEVER;
    if (timer)
        wake_no_later_than(timer->deadline_ns);
}

static int reserve_watch_slot(size_t fd)
{
    if (fd < watch_slots)
        return 0;
    size_t slots = 2 * fd + 16;
    struct watch **bigger = mem_realloc(watches, slots * sizeof(void *));
    if (!bigger)
        return -ENOMEM;
    watches = bigger;
    while (watch_slots < slots)
        watches[watch_slots++] = NULL;
    return 0;
}

static int watch_register(struct watch *watch, int set, uint32_t epoll_events)
{
    static uint32_t last_serial;
    if (!watch->registered)
        watch->serial = ++last_serial;
    int err = reserve_watch_slot((size_t)watch->fd);
    if (err == 0)
        err = epoll_control(set, watch->registered ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, watch->fd,
                            watch->serial, epoll_events);
    if (err < 0)
        return err;
    watch->registered = true;
    watch->set = set;
    watches[watch->fd] = watch;
    return 0;
}

int watch_arm(struct watch *watch, uint32_t poll_events)
{
    return watch_register(watch, epoll_fd, poll_events | EPOLLONESHOT);
}

int watch_edges(struct watch *watch, uint32_t poll_events)
{
    int err = edge_set.registered ? 0 : watch_arm(&edge_set, EPOLLIN);
    return err < 0 ? err : watch_register(watch, edge_set.fd, poll_events | EPOLLET);
}

void watch_cancel(struct watch *watch)
{
    if (!watch->registered)
        return;
    epoll_control(watch->set, EPOLL_CTL_DEL, watch->fd, 0, 0);
    watches[watch->fd] = NULL;
    watch->registered = false;
}

static void handle_event(const struct epoll_event *event)
{
    int fd = (int)(uint32_t)event->data.u64;
    if (fd == timer_fd)
        fire_timers();
    else if ((size_t)fd < watch_slots && watches[fd] &&
             watches[fd]->serial == event->data.u64 >> 32)
        watches[fd]->ready(watches[fd], event->events);
}

static void unmute_edges(struct timer *timer)
{
    timer_cancel(timer);
    int err = watch_arm(&edge_set, EPOLLIN); /* Changing an entry allocates nothing. */
    assert(err == 0);
}

static void collect_edges(void)
{
    struct epoll_event events[EVENTS_PER_ROUND];
    int64_t count = host_call(SYS_epoll_wait, edge_set.fd, events, EVENTS_PER_ROUND, 0);
    for (int64_t i = 0; i < count; i++)
        handle_event(&events[i]);
}

void edges_collect(void)
{
    chores_run();
    if (mute.armed)
        collect_edges();
}

static void edges_ready(UNUSED struct watch *watch, UNUSED uint32_t poll_events)
{
    timer_arm(&mute, host_monotonic_ns() + MUTE_NS);
    collect_edges();
}

void edges_sleep_begin(void)
{
    edge_sleepers++;
    if (mute.armed)
        unmute_edges(&mute);
}

void edges_sleep_end(void)
{
    edge_sleepers--;
}

/* Inlined, it could keep one thread's variables in view while a fiber moves to another. */
__attribute__((noinline)) void loop_keep_cpu(void)
{
    if (!is_main_thread || keeps_cpu)
        return;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)sched_getcpu(), &only);
    keeps_cpu = host_call(SYS_sched_setaffinity, 0, sizeof(only), &only) == 0;
}

void loop_run(void)
{
    for (;;) {
        bool polling = runner_run_fibers();
        if (mute.armed && edge_sleepers)
            unmute_edges(&mute);
        runner_unlock();
        if (polling)
            host_call(SYS_sched_yield);
        else if (keeps_cpu)
            keeps_cpu =
                host_call(SYS_sched_setaffinity, 0, sizeof(allowed_cpus), &allowed_cpus) < 0;
        struct epoll_event events[EVENTS_PER_ROUND];
        int64_t count =
            host_call(SYS_epoll_wait, epoll_fd, events, EVENTS_PER_ROUND, polling ? 0 : -1);
        runner_lock();
        for (int64_t i = 0; i < count; i++)
            handle_event(&events[i]);
    }
}
