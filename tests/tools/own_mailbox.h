/* For guests that look at what their stub shares with the sentry. */
#pragma once

#include <unistd.h>

#include "platform/stub/mailbox.h"

#define HOT_CALLS 200

static inline struct mailbox *own_mailbox(void)
{
    struct mailbox *mailbox;
    for (int i = 0; i < HOT_CALLS; i++) /* GS is set once a site is rewritten. */
        (void)getppid();
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(mailbox) : "i"(MAILBOX_SELF));
    return mailbox;
}
