/* Tells stubs what they need to answer calls by themselves; stub/answers.c has the other half. */
#include <string.h>

#include "platform/internal.h"

/* No time stamp counter is slower than this, so an offer never outlasts its time. */
#define TICKS_PER_US_MIN 800
#define OFFER_MAX_NS NS_PER_SEC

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

void platform_offer_directory(struct platform_thread *thread, uint32_t epoch, int64_t valid_ns)
{
    if (!thread->shortcuts.may_answer || valid_ns <= 0)
        return;
    thread->mailbox->directory.offered = true;
    thread->mailbox->directory.epoch = epoch;
    thread->mailbox->directory.ticks =
        (uint64_t)(MIN(valid_ns, OFFER_MAX_NS) / NS_PER_US) * TICKS_PER_US_MIN;
}
