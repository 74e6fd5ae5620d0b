/* The list of chores. If the timer has to run two batches in a row, the guest is one that computes
 * after it has asked for work, and deferring only delays it. So then nothing is deferred for a
 * while. One late batch may only mean that the host ran something else. */
#include "base/chore.h"

#include "base/host.h"
#include "base/loop.h"

#define BATCH_NS (400 * NS_PER_US)
#define LATE_NS NS_PER_MS
#define PAUSE_NS (20 * NS_PER_MS)

static void run_late(struct timer *timer);

static struct list chores = LIST_INITIALIZER(chores);
static struct timer late = {.fire = run_late};
static int64_t batch_start_ns, paused_until_ns;
static bool last_was_late;

static void run_late(UNUSED struct timer *timer)
{
    if (last_was_late)
        paused_until_ns = host_monotonic_ns() + PAUSE_NS;
    chores_run();
    last_was_late = true;
}

bool chore_defer(struct chore *chore, int64_t now_ns)
{
    if (chore->is_deferred)
        return true;
    if (now_ns < paused_until_ns)
        return false;
    if (now_ns - batch_start_ns > BATCH_NS)
        chores_run();
    if (list_empty(&chores)) {
        batch_start_ns = now_ns;
        timer_arm(&late, now_ns + LATE_NS);
    }
    chore->is_deferred = true;
    list_append(&chores, &chore->link);
    return true;
}

void chore_cancel(struct chore *chore)
{
    if (!chore->is_deferred)
        return;
    chore->is_deferred = false;
    list_remove(&chore->link);
    if (list_empty(&chores))
        timer_cancel(&late);
}

void chores_run(void)
{
    for (struct chore *chore; (chore = list_first(&chores, struct chore, link));) {
        last_was_late = false;
        chore_cancel(chore);
        chore->run(chore);
    }
}
