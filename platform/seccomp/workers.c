/* The sentry's half of the handoff: one worker thread for each CPU that guests call from, pinned to
 * it. A worker collects posted events and runs the fibers that they wake.
 *
 * Waking a sleeping core costs far more than a system call, so no handoff depends on it:
 * 1. While a core is spare and calls come often, its worker spins, and so does the calling stub.
 * 2. Otherwise the stub and its own core's worker pass the core back and forth by yielding.
 * 3. Where other work wants the cores, nobody waits for long. On some hosts a yield then loses a
 *    whole time slice; there both sides sleep on futexes until a backoff has passed.
 * All waiting ends in a futex sleep, so an idle sandbox uses no CPU. cores.c says which core is
 * spare. The kernel lock guards this file's state. */
#include <linux/futex.h>
#include <sched.h>

#include "abi/x86_64/cpu.h"
#include "base/host.h"
#include "base/log.h"
#include "base/runner.h"
#include "platform/seccomp/cores.h"
#include "platform/seccomp/seccomp.h"

/* How long a worker waits for the next call before it sleeps. */
#define SPIN_IDLE_TICKS (1000 * CPU_TICKS_PER_US)
#define YIELD_IDLE_TICKS (300 * CPU_TICKS_PER_US)
/* Where CPU time is scarce, it waits about as long as sleeping and waking would cost. */
#define SAVING_IDLE_TICKS (12 * CPU_TICKS_PER_US)
/* A spinner offers its core to others this often. */
#define SPIN_SLICE_TICKS (12 * CPU_TICKS_PER_US)
/* This many calls in a row, each this soon after the last, are worth a spare core. */
#define STREAK_CALLS 6
#define STREAK_GAP_TICKS (150 * CPU_TICKS_PER_US)
/* So many yields in a row that each come back this soon show that nothing else wants a core. */
#define VACANT_YIELDS 8
#define VACANT_YIELD_TICKS (4 * CPU_TICKS_PER_US)
/* So many slower yields in a row show that other work shares a spinner's core. Other sandboxes take
 * turns of a few microseconds, so no one yield is long enough to show it. */
#define TAKEN_YIELDS 4

struct worker {
    bool started;
    unsigned streak, taken_yields;
    const struct mailbox *likely_caller; /* only ever prefetched, so it may be stale */
};

static struct worker workers[WORKERS_MAX]; /* one for each of `cores` */
static struct list expected[BELLS];        /* busy threads */
static struct list collected = LIST_INITIALIZER(collected);
static unsigned next_bell;
/* When a worker last finished work long enough to explain a slow handoff by itself. */
static uint64_t long_work_ended;

static unsigned index_of(const struct worker *worker)
{
    return (unsigned)(worker - workers);
}

static struct worker *worker_of(const struct platform_thread *thread)
{
    return &workers[thread->cpu % WORKERS_MAX];
}

static struct core *core_for(const struct worker *worker)
{
    return &cores[index_of(worker)];
}

static void worker_main(void *argument);

static bool worker_start(struct worker *worker)
{
    worker->started = true;
    return runner_start_thread(worker_main, worker) == 0;
}

static void wake_worker_on(const struct core *core)
{
    struct worker *worker = &workers[core_index(core)];
    if (!worker->started)
        worker_start(worker);
    else
        worker_nudge(&platform.doorbell->workers[index_of(worker)]);
}

void workers_adopt(struct platform_thread *thread)
{
    thread->mailbox->bell = thread->bell = next_bell++ % BELLS;
}

static void track(struct platform_thread *thread)
{
    list_remove(&thread->link);
    list_append(&expected[thread->bell], &thread->link);
    thread->busy = true;
    cores_count(thread, 1);
}

void workers_begin(struct platform_thread *thread)
{
    for (size_t i = 0; i < BELLS; i++)
        list_init(&expected[i]);
    thread->cpu = (unsigned)sched_getcpu();
    platform.doorbell->first_worker = index_of(worker_of(thread));
    track(thread);
    if (!worker_start(worker_of(thread)))
        log_fatal("cannot start a thread; raise the host's limit on processes (ulimit -u)");
}

void workers_send(struct platform_thread *thread)
{
    struct mailbox *mailbox = thread->mailbox;
    uint64_t now = cpu_ticks();
    const struct core *wanted = thread->running ? cores_place(thread, now) : NULL;
    if (wanted)
        wake_worker_on(wanted);
    track(thread);
    mailbox->stamp = now;
    mailbox->was_starved = false;
    if (atomic_exchange(&mailbox->turn, TURN_STUB) == TURN_SENTRY_ASLEEP)
        host_call(SYS_futex, &mailbox->turn, FUTEX_WAKE, 1);
}

void workers_forget(struct platform_thread *thread)
{
    if (thread->busy)
        cores_count(thread, -1);
    list_remove(&thread->link);
}

static void collect_thread(struct platform_thread *thread, uint64_t now)
{
    const struct mailbox *mailbox = thread->mailbox;
    bool was_running = thread->running;
    workers_forget(thread);
    list_append(&collected, &thread->link);
    thread_parked(thread);

    unsigned cpu = READ_ONCE(mailbox->cpu);
    if (cpu_allowed(cpu))
        thread->cpu = cpu;
    if (unlikely(!worker_of(thread)->started))
        worker_start(worker_of(thread));
    if (was_running)
        cores_note_call(thread, READ_ONCE(mailbox->ran_ticks), now);
    bool slow = READ_ONCE(mailbox->was_starved) ||
                (int64_t)(now - READ_ONCE(mailbox->stamp)) > (int64_t)STARVED_TICKS;
    cores_note_handoff(thread, slow && now - long_work_ended > STARVED_TICKS);
}

static void collect(uint64_t now)
{
    for (uint64_t bells = atomic_exchange(&platform.doorbell->rung, 0); bells; bells &= bells - 1) {
        list_for_each_safe (thread, &expected[__builtin_ctzll(bells)], struct platform_thread,
                            link) {
            if (atomic_load(&thread->mailbox->turn) != TURN_STUB)
                collect_thread(thread, now);
        }
    }
}

/* A thread whose fiber has run and not answered it has blocked, and should stop spinning. */
static void dismiss_blocked(void)
{
    list_for_each_safe (thread, &collected, struct platform_thread, link) {
        uint32_t turn = TURN_SENTRY;
        atomic_compare_exchange_strong(&thread->mailbox->turn, &turn, TURN_SENTRY_SLOW);
        list_remove(&thread->link);
    }
}

static uint64_t patience(uint64_t ticks)
{
    return platform.saves_cpu || cores_are_scarce() ? SAVING_IDLE_TICKS : ticks;
}

static void recruit_spinner(const struct core *home)
{
    const struct core *other = core_next_without_guests(home, home);
    if (other && core_is_spare(other))
        wake_worker_on(other);
}

/* Returns whether some fiber is polling. */
static bool serve(struct worker *self, uint64_t idle_ticks)
{
    const struct core *core = core_for(self);
    if (self->likely_caller && !core->busy_threads)
        mailbox_warm(self->likely_caller);
    runner_lock();
    uint64_t start = cpu_ticks();
    collect(start);
    const struct platform_thread *caller = list_first(&collected, struct platform_thread, link);
    self->likely_caller = caller ? caller->mailbox : NULL;
    bool polling = runner_run_fibers();
    uint64_t end = cpu_ticks();
    if (end - start > STARVED_TICKS / 8)
        long_work_ended = end;
    dismiss_blocked();
    bool wants_help = core->busy_threads && cores_suffice() &&
                      idle_ticks < patience(STREAK_GAP_TICKS) && !platform.doorbell->spinner;
    self->streak = wants_help ? self->streak + 1 : 0;
    if (self->streak % (8 * STREAK_CALLS) == STREAK_CALLS)
        recruit_spinner(core);
    runner_unlock();
    return polling;
}

static bool bell_rung(void)
{
    return atomic_load(&platform.doorbell->rung) != 0;
}

static bool claim_spinner(const struct worker *self)
{
    uint32_t spinner = platform.doorbell->spinner, ours = index_of(self) + 1;
    return spinner == ours || (!spinner && atomic_compare_exchange_strong(
                                               &platform.doorbell->spinner, &spinner, ours));
}

static void resign_spinner(const struct worker *self)
{
    if (platform.doorbell->spinner == index_of(self) + 1)
        platform.doorbell->spinner = 0;
}

static void spin_slice(struct worker *self)
{
    uint64_t start = cpu_ticks();
    while (cpu_ticks() - start < SPIN_SLICE_TICKS) {
        if (bell_rung())
            return;
        cpu_relax();
    }
    start = cpu_ticks();
    host_call(SYS_sched_yield);
    uint64_t away = cpu_ticks() - start;
    bool was_taken = away > VACANT_YIELD_TICKS && !core_for(self)->busy_threads;
    self->taken_yields = was_taken ? self->taken_yields + 1 : 0;
    if (away > STARVED_TICKS || self->taken_yields >= TAKEN_YIELDS)
        cores_mark_scarce();
}

static void sleep_until_woken(const struct worker *self)
{
    _Atomic uint32_t *state = &platform.doorbell->workers[index_of(self)];
    atomic_store(state, WORKER_ASLEEP);
    if (!bell_rung())
        host_call(SYS_futex, state, FUTEX_WAIT, WORKER_ASLEEP, NULL);
    atomic_store(state, WORKER_AWAKE);
}

/* Returns once the bell has rung. */
static void await_bell(struct worker *self)
{
    struct core *core = core_for(self);
    uint64_t since = cpu_ticks();
    for (unsigned quick_yields = 0; !bell_rung();) {
        uint64_t idle_ticks = cpu_ticks() - since;
        if (idle_ticks < patience(SPIN_IDLE_TICKS) && core_is_spare(core) && claim_spinner(self)) {
            spin_slice(self);
            continue;
        }
        resign_spinner(self);
        if (idle_ticks < patience(YIELD_IDLE_TICKS) && !core_is_crowded(core)) {
            host_call(SYS_sched_yield);
            uint64_t now = cpu_ticks();
            quick_yields = now - since - idle_ticks < VACANT_YIELD_TICKS ? quick_yields + 1 : 0;
            if (quick_yields >= VACANT_YIELDS)
                core->vacant_at = now;
        } else {
            sleep_until_woken(self);
            since = cpu_ticks();
        }
    }
}

static void worker_main(void *argument)
{
    struct worker *self = argument;
    uint64_t cpus[ARRAY_SIZE(platform.info.cpus)] = {0};
    for (unsigned cpu = index_of(self); cpu / 64 < ARRAY_SIZE(cpus); cpu += WORKERS_MAX)
        cpus[cpu / 64] |= (uint64_t)cpu_allowed(cpu) << cpu % 64;
    host_call(SYS_sched_setaffinity, 0, sizeof(cpus), cpus);
    platform.doorbell->workers[index_of(self)] = WORKER_AWAKE;

    for (bool polling = false;;) {
        uint64_t start = cpu_ticks();
        if (polling)
            host_call(SYS_sched_yield);
        else
            await_bell(self);
        polling = serve(self, cpu_ticks() - start);
    }
}
