/* Work that is cheaper in batches, and may wait while guests are busy: until a task sleeps, exits
 * or looks for events, and for about a millisecond at most. */
#pragma once

#include "base/list.h"

/* Zero it and set `run` before use. That must not block. */
struct chore {
    void (*run)(struct chore *chore);
    bool is_deferred;
    struct list link;
};

/* False if the work should be done at once instead. May run other chores. */
MUST_CHECK bool chore_defer(struct chore *chore, int64_t now_ns);
void chore_cancel(struct chore *chore);
void chores_run(void);
