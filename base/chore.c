/* The list of chores. If they have to be run by the timer, the guest is one that computes after it
 * has asked for work, and deferring only delays it. So then nothing is deferred for a while. */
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

static void run_late(UNUSED struct timer *timer)
{
    paused_until_ns = host_monotonic_ns() + PAUSE_NS;
    chores_run();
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
        chore_cancel(chore);
        chore->run(chore);
    }
}
