/* A handoff is several times quicker to a worker that spins on another core than on one core. So:
 *
 * 1. Two chatty guests, which do little but make calls, share a core if that frees one for a
 * worker.
 * 2. Others do not. The host takes a waiting worker for work, and may leave two guests on one core
 *    beside it; so a worker tells when its core is vacant, and one of the two is sent there.
 * 3. No worker spins while calls carry many bytes, which are slow to cross between cores. */
#include "platform/seccomp/cores.h"

#include "platform/seccomp/seccomp.h"

#define BACKOFF_MIN_TICKS (2000 * CPU_TICKS_PER_US)
#define BACKOFF_MAX_TICKS (256 * BACKOFF_MIN_TICKS)
/* With fewer quick handoffs between two slow ones, the yields are to blame, not preemption. */
#define QUICK_HANDOFFS_MIN 8
/* How long two guests share a core before one is moved, and how long between tries. */
#define SHARING_TICKS (100 * CPU_TICKS_PER_US)
/* On average over so many calls, a chatty thread runs for less than this between two. */
#define CHATTY_CALLS 64
#define CHATTY_GAP_TICKS (3 * CPU_TICKS_PER_US)
#define CHATTY_TICKS (CHATTY_CALLS * CHATTY_GAP_TICKS)
/* A thread that has not called for this long may have turned to other work. */
#define SILENCE_TICKS (10 * CHATTY_GAP_TICKS)
/* On average over so many calls, bulky ones carry more than this. */
#define BULKY_CALLS 16
#define BULKY_CALL_BYTES (12 * KIB)

struct core cores[WORKERS_MAX];
static atomic_uint busy_threads, chatty_threads;
static const struct core *last_chatty_core;
static struct mark scarcity;
static uint32_t carried_bytes; /* by about the last BULKY_CALLS calls */
static atomic_bool calls_are_bulky;

bool cpu_allowed(unsigned cpu)
{
    return cpu / 64 < ARRAY_SIZE(platform.info.cpus) &&
           platform.info.cpus[cpu / 64] >> cpu % 64 & 1;
}

static bool mark_holds(const struct mark *mark)
{
    uint64_t until = mark->until;
    return until && cpu_ticks() < until;
}

static void mark_set(struct mark *mark)
{
    uint64_t now = cpu_ticks();
    bool again = now < mark->until + 4 * BACKOFF_MIN_TICKS;
    if (now >= mark->until)
        mark->length = again ? MIN(4 * mark->length, BACKOFF_MAX_TICKS) : BACKOFF_MIN_TICKS;
    mark->until = now + mark->length;
}

bool cores_are_scarce(void)
{
    return mark_holds(&scarcity);
}

void cores_mark_scarce(void)
{
    mark_set(&scarcity);
}

static bool core_is_taken(const struct core *core)
{
    return cores_are_scarce() || core_is_crowded(core);
}

bool core_is_crowded(const struct core *core)
{
    return mark_holds(&core->crowded);
}

bool cores_crowded(const struct platform_thread *thread)
{
    return core_is_crowded(core_of(thread));
}

bool cores_suffice(void)
{
    return busy_threads - (chatty_threads > 1) < platform.info.cpu_count;
}

bool core_is_spare(const struct core *core)
{
    return core->busy_threads == 0 && cores_suffice() && !core_is_taken(core) && !calls_are_bulky;
}

struct core *core_next_without_guests(const struct core *home, const struct core *after)
{
    for (unsigned i = core_index(after); (i = (i + 1) % WORKERS_MAX) != core_index(home);) {
        if (cpu_allowed(i) && !cores[i].busy_threads && !core_is_taken(&cores[i]))
            return &cores[i];
    }
    return NULL;
}

void cores_count(const struct platform_thread *thread, int change)
{
    struct core *home = core_of(thread);
    busy_threads += (unsigned)change;
    home->busy_threads += (unsigned)change;
    if (thread->is_chatty) {
        chatty_threads += (unsigned)change;
        home->chatty_threads += (unsigned)change;
    }
}

void cores_note_call(struct platform_thread *thread, uint32_t ran_ticks, uint64_t now)
{
    core_of(thread)->last_call = now;
    /* A new thread must first show what it is like. */
    thread->ran_ticks = thread->ran_ticks ? thread->ran_ticks : 4 * CHATTY_TICKS;
    thread->ran_ticks += MIN(ran_ticks, CHATTY_TICKS) - thread->ran_ticks / CHATTY_CALLS;
    thread->is_chatty = thread->ran_ticks < CHATTY_TICKS;
}

void cores_note_carried(uint32_t bytes)
{
    carried_bytes += bytes - carried_bytes / BULKY_CALLS;
    bool is_bulky = carried_bytes > BULKY_CALLS * BULKY_CALL_BYTES;
    if (is_bulky != calls_are_bulky)
        calls_are_bulky = is_bulky;
}

void cores_note_handoff(const struct platform_thread *thread, bool was_slow)
{
    struct core *home = core_of(thread);
    if (core_is_crowded(home))
        return;
    /* Two that share a core by design wait for each other. */
    if (was_slow && !(thread->is_chatty && home->chatty_threads)) {
        cores_mark_scarce();
        if (home->quick_handoffs < QUICK_HANDOFFS_MIN)
            mark_set(&home->crowded);
        home->quick_handoffs = 0;
    } else if (home->quick_handoffs < QUICK_HANDOFFS_MIN) {
        home->quick_handoffs++;
    }
    _Atomic uint8_t *shown = &platform.doorbell->crowded[core_index(home)];
    if (*shown != core_is_crowded(home))
        *shown = !*shown;
}

static void move(struct platform_thread *thread, const struct core *core)
{
    thread->cpu = core_index(core);
    thread->mailbox->move_to = (uint16_t)(thread->cpu + 1);
}

/* Returns whether the thread, which is not counted now, is to share a core with one other. */
static bool pair_up(struct platform_thread *thread, uint64_t now)
{
    if (!thread->is_chatty || calls_are_bulky || platform.saves_cpu)
        return false;
    const struct core *home = core_of(thread), *other = last_chatty_core;
    last_chatty_core = home;
    if (busy_threads + 1 != platform.info.cpu_count)
        return false;
    if (home->busy_threads)
        return home->busy_threads == 1 && home->chatty_threads;
    if (!other || !other->chatty_threads || now - other->last_call > SILENCE_TICKS ||
        core_is_taken(home) || !cpu_allowed(core_index(other)))
        return false;
    move(thread, other);
    last_chatty_core = other;
    return true;
}

struct core *cores_place(struct platform_thread *thread, uint64_t now)
{
    if (pair_up(thread, now))
        return NULL;
    struct core *home = core_of(thread);
    if (!home->busy_threads)
        home->failed_moves = 0;
    if (!home->busy_threads || !home->shared_since) {
        home->shared_since = home->busy_threads ? now : 0;
        return NULL;
    }
    if (now - home->shared_since < SHARING_TICKS << MIN(home->failed_moves / 4, 10))
        return NULL;
    home->shared_since = now;
    home->failed_moves++;
    for (struct core *other = home; (other = core_next_without_guests(home, other));) {
        if ((int64_t)(now - other->vacant_at) < (int64_t)(SHARING_TICKS / 4)) {
            other->vacant_at = 0;
            move(thread, other);
            return NULL;
        }
    }
    return core_next_without_guests(home, home);
}
