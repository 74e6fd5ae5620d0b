/* Tells stubs what they need to answer calls by themselves; stub/answers.c and stub/loans.c
 * have the other half. */
#include <string.h>

#include "base/host.h"
#include "platform/internal.h"

/* No time stamp counter is slower than this, so an offer never outlasts its time. */
#define TICKS_PER_US_MIN 800
#define OFFER_MAX_NS NS_PER_SEC
/* The true rate is measured over a time between these. In a longer one, the host may have slept. */
#define MEASURING_MIN_NS NS_PER_MS
#define MEASURING_MAX_NS (100 * NS_PER_MS)

static uint32_t paths_epoch;

void platform_set_shortcuts(struct platform_thread *thread,
                            const struct platform_shortcuts *shortcuts)
{
    if (memcmp(&thread->shortcuts, shortcuts, sizeof(*shortcuts)) != 0)
        thread->mailbox->shortcuts = thread->shortcuts = *shortcuts;
}

uint32_t platform_paths_epoch(void)
{
    return paths_epoch;
}

void platform_paths_changed(void)
{
    paths_epoch++;
    if (platform.doorbell)
        platform.doorbell->paths_epoch = paths_epoch;
}

/* Errs on the low side: the clock is read outside the two readings of the counter. */
static uint64_t ticks_per_us(void)
{
    static uint64_t measured, start_ticks;
    static int64_t start_ns;
    if (likely(measured))
        return measured;
    uint64_t ticks = cpu_ticks() - start_ticks;
    int64_t now_ns = host_monotonic_ns(), elapsed_ns = now_ns - start_ns;
    if (elapsed_ns > MEASURING_MAX_NS) {
        start_ns = now_ns;
        start_ticks = cpu_ticks();
    } else if (elapsed_ns >= MEASURING_MIN_NS) {
        measured = MAX(ticks * NS_PER_US / (uint64_t)elapsed_ns * 15 / 16, TICKS_PER_US_MIN);
    }
    return TICKS_PER_US_MIN;
}

static struct term term_of(uint32_t epoch, int64_t valid_ns)
{
    uint64_t valid_us = (uint64_t)(MIN(MAX(valid_ns, 0), OFFER_MAX_NS) / NS_PER_US);
    return (struct term){.since = cpu_ticks(), .ticks = valid_us * ticks_per_us(), .epoch = epoch};
}

void platform_offer_path(struct platform_thread *thread, enum path_fact fact, uint32_t epoch,
                         int64_t valid_ns)
{
    if (!thread->shortcuts.may_answer || valid_ns <= 0)
        return;
    thread->mailbox->offer.fact = (uint8_t)fact;
    thread->mailbox->offer.term = term_of(epoch, valid_ns);
}

void *platform_loan_room(struct platform_thread *thread, size_t bytes)
{
    thread->loan_offset = ALIGN_UP(thread->stage_end, CACHE_LINE_BYTES);
    if (!platform.backend->carries_arguments || !thread->shortcuts.may_answer ||
        thread->loan_offset + bytes > MAILBOX_DATA_BYTES)
        return NULL;
    return thread->mailbox->data + thread->loan_offset;
}

void platform_lend(struct platform_thread *thread, enum loan_kind kind, uint32_t progress,
                   uint32_t epoch, int64_t valid_ns)
{
    struct loan *loan = &thread->mailbox->loan;
    loan->term = term_of(epoch, valid_ns);
    loan->kind = kind;
    loan->offset = thread->loan_offset;
    atomic_store_explicit(&loan->state, LOAN_STANDS | progress, memory_order_release);
    thread->has_loan = true;
}

uint32_t platform_loan_progress(const struct platform_thread *thread)
{
    return (uint32_t)atomic_load(&thread->mailbox->loan.state);
}

struct loan_outcome platform_end_loan(struct platform_thread *thread)
{
    uint64_t state = atomic_exchange(&thread->mailbox->loan.state, 0);
    thread->has_loan = false;
    return (struct loan_outcome){.progress = (uint32_t)state, .closed = state & LOAN_CLOSED};
}

bool platform_lend_writes(struct platform_thread *thread, const struct write_targets *targets,
                          int64_t valid_ns)
{
    if (!platform.backend->carries_arguments || !thread->shortcuts.may_answer)
        return false;
    thread->mailbox->loan.targets = *targets;
    platform_lend(thread, LOAN_WRITES, 0, paths_epoch, valid_ns);
    return true;
}

const void *platform_gathered(struct platform_thread *thread, uint32_t progress, uint32_t *done,
                              struct gathered_write *write)
{
    if (progress > LOAN_BYTES || *done + GATHERED_UNIT > progress)
        return NULL;
    const struct gathered_write *next = mailbox_gathered(thread->mailbox, *done);
    *write = READ_ONCE(*next);
    if (!gathered_is_sound(write) || gathered_size(write->length) > progress - *done)
        return NULL;
    *done += (uint32_t)gathered_size(write->length);
    return (const char *)next - write->length;
}
