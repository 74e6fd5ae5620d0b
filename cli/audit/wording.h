/* The line that names a refusal, and the flag that would help. */
#pragma once

#include "base/buffer.h"
#include "base/trail.h"

#define CLUE_TEXT_BYTES 320

struct clue {
    struct trail_event event;
    char texts[TRAIL_TEXTS][CLUE_TEXT_BYTES];
};

/* Appends nothing if the sandbox is not to blame. */
void wording_explain(const struct clue *clue, struct buffer *line);
