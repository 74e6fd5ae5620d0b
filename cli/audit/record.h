/* An event as the supervisor has it: copied, checked, and stamped with who saw it. */
#pragma once

#include "base/trail.h"

enum witness {
    WITNESS_SENTRY,
    WITNESS_GOFER,
    WITNESS_EGRESS,
    WITNESS_SUPERVISOR,
};
#define TRAIL_COUNT WITNESS_SUPERVISOR /* the others have one each */

struct record {
    enum witness witness;
    struct trail_event event; /* its kind is without TRAIL_PENDING */
    bool is_unconfirmed;      /* the witness ended before it knew the outcome */
    /* A NUL follows each. Only the arguments of a program, and last words, have any inside. */
    const char *texts[TRAIL_TEXTS];
    const char *reason; /* of a refusal, once it has been judged to be one */
};

struct record_storage {
    char bytes[TRAIL_TEXTS * (TRAIL_TEXT_BYTES_MAX + 1)];
};

/* Reads the event at `place` in a ring of TRAIL_RING_BYTES that its writer may be changing, and
 * that is filled up to `end`. Returns its length, or -EPROTO if `witness` cannot have written it.
 */
MUST_CHECK int64_t record_parse(const char *ring, uint64_t place, uint64_t end,
                                enum witness witness, struct record_storage *storage,
                                struct record *record);

const char *witness_name(enum witness witness);
/* What the log calls it. */
const char *record_event_name(const struct record *record);
/* NULL for a number that Linux does not use. */
const char *syscall_name(int32_t number);
bool record_is_change(const struct record *record);

struct json;
/* Adds the keys that its kind has. */
void record_describe(const struct record *record, struct json *json);
