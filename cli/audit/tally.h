/* Sums up records, for a report. */
#pragma once

#include "cli/audit/record.h"

struct tally;

/* NULL without memory. */
MUST_CHECK struct tally *tally_new(void);
void tally_free(struct tally *tally);
void tally_add(struct tally *tally, const struct record *record);
/* Adds the report's lists. A NULL tally has empty ones. */
void tally_describe(const struct tally *tally, struct json *json);
