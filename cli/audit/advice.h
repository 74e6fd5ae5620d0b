/* Works out which refusal, if any, made a command fail, and which flag would help. */
#pragma once

#include "cli/audit/record.h"
#include "cli/sandbox.h"

/* Takes the clues of one command, in the order in which the sentry sends them. */
void advice_take(const struct record *record);
/* Once its last words have come: fills in `advice`, and forgets the clues. */
void advice_conclude(const struct record *last_words, struct advice *advice);
