/* The latest refusals, kept until a command fails and they may explain it. */
#pragma once

#include "sentry/audit/audit.h"

/* Each kind has its own room, so that the common ones do not push out the rare. */
enum clue_shelf {
    CLUES_REFUSED,
    CLUES_MISSING_OUTSIDE, /* of the host trees that are shown whole */
    CLUES_MISSING_INSIDE,
    CLUE_SHELF_COUNT,
};

/* Fills in who met it, and remembers it. */
void clue_remember(const struct task *task, enum clue_shelf index, struct trail_entry *entry);
/* Also records it, if that is wanted. */
void clue_add(const struct task *task, enum clue_shelf index, struct trail_entry *entry);
/* The task's process has ended. If it was a command's first and has failed, the supervisor gets the
 * command's clues. Blocks. */
void clues_conclude(struct task *task);
