/* The stub's half of the handoff; seccomp/workers.c has the other, and the reasons. */
#include <linux/futex.h>

#include "platform/stub/stub.h"

/* How long a worker on a spare core gets to notice a post, and then to answer it. */
#define NOTICE_TICKS (6 * CPU_TICKS_PER_US)
#define ANSWER_TICKS (20 * CPU_TICKS_PER_US)
/* How long to stay runnable after that, so that the answer need not wake a sleeping core. */
#define YIELD_TICKS (150 * CPU_TICKS_PER_US)
#define YIELD_BLOCKED_TICKS (40 * CPU_TICKS_PER_US)

#define CPU_SEGMENT 0x7b
#define CPU_NUMBER_MASK 0xfff

static unsigned current_cpu(void)
{
    uint64_t value = 0;
    if (stub.settings.has_rdpid)
        __asm__ volatile("rdpid %0" : "=r"(value));
    else
        __asm__ volatile("lsl %k1, %k0" : "+r"(value) : "r"(CPU_SEGMENT) : "cc");
    return value & CPU_NUMBER_MASK;
}

static uint32_t turn(struct mailbox *mailbox)
{
    return atomic_load_explicit(&mailbox->turn, memory_order_acquire);
}

static bool unnoticed(const struct mailbox *mailbox)
{
    return atomic_load(&stub.doorbell->rung) >> (mailbox->bell % BELLS) & 1;
}

static void wake_worker(unsigned worker)
{
    _Atomic uint32_t *state = &stub.doorbell->workers[worker];
    if (atomic_load(state) == WORKER_ABSENT)
        state = &stub.doorbell->workers[stub.doorbell->first_worker % WORKERS_MAX];
    worker_nudge(state);
}

static void spin(struct mailbox *mailbox, uint64_t ticks)
{
    for (uint64_t start = cpu_ticks(); turn(mailbox) == TURN_SENTRY; cpu_relax()) {
        if (cpu_ticks() - start > ticks)
            return;
    }
}

void stub_post(struct mailbox *mailbox)
{
    unsigned cpu = current_cpu(), worker = cpu % WORKERS_MAX;
    mailbox->cpu = (uint16_t)cpu;
    mailbox->stamp = cpu_ticks();
    mailbox->ran_ticks = (uint32_t)mailbox->stamp - mailbox->resumed_at;
    uint64_t bell = UINT64_C(1) << (mailbox->bell % BELLS);
    atomic_store_explicit(&mailbox->turn, TURN_SENTRY, memory_order_release);
    atomic_fetch_or(&stub.doorbell->rung, bell);

    uint32_t spinner = atomic_load(&stub.doorbell->spinner);
    if (spinner && spinner != worker + 1) {
        spin(mailbox, NOTICE_TICKS);
        if (turn(mailbox) != TURN_SENTRY)
            return;
        if (!unnoticed(mailbox)) {
            spin(mailbox, ANSWER_TICKS);
            return;
        }
    }
    wake_worker(worker);
}

/* Returns whether the command has come. */
static bool yield_for_command(struct mailbox *mailbox)
{
    uint64_t start = cpu_ticks();
    for (uint32_t now; (now = turn(mailbox)) != TURN_STUB;) {
        uint64_t limit = now == TURN_SENTRY ? YIELD_TICKS : YIELD_BLOCKED_TICKS;
        unsigned core = current_cpu() % WORKERS_MAX;
        if (cpu_ticks() - start > limit || stub.doorbell->crowded[core] ||
            stub.doorbell->lent[core])
            return false;
        host_call(SYS_sched_yield);
        if (turn(mailbox) == TURN_STUB) {
            mailbox->was_starved = (int64_t)(cpu_ticks() - mailbox->stamp) > (int64_t)STARVED_TICKS;
            break;
        }
    }
    return true;
}

void stub_await_command(struct mailbox *mailbox)
{
    if (yield_for_command(mailbox))
        return;
    for (uint32_t now; (now = turn(mailbox)) != TURN_STUB;) {
        if (atomic_compare_exchange_strong(&mailbox->turn, &now, TURN_SENTRY_ASLEEP))
            host_call(SYS_futex, &mailbox->turn, FUTEX_WAIT, TURN_SENTRY_ASLEEP, NULL);
    }
}

void stub_move(struct mailbox *mailbox)
{
    size_t cpu = mailbox->move_to - 1U;
    mailbox->move_to = 0;
    uint64_t only[ARRAY_SIZE(stub.settings.cpus)];
    for (size_t i = 0; i < ARRAY_SIZE(only); i++)
        only[i] = (uint64_t)(i == cpu / 64) << cpu % 64;
    if (host_call(SYS_sched_setaffinity, 0, sizeof(only), only) == 0)
        host_call(SYS_sched_setaffinity, 0, sizeof(only), stub.settings.cpus);
}
