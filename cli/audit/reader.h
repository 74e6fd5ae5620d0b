/* The supervisor's side of the trails; see base/trail.h. It reads them in batches, a moment after a
 * bell, so that a busy guest wakes it only now and then. */
#pragma once

#include "cli/audit/record.h"

/* Makes the trail of `witness`, and returns that process's end of the bell. */
int reader_make_trail(enum witness witness);
/* Whether the witnesses are to leave all events, or only the clues of a command that fails. */
void reader_want(bool is_wanted);
/* Reads all that is there, oldest first. With `is_final` the witnesses are gone, so what is pending
 * stays so. A trail that makes no sense ends the sandbox. */
void reader_drain(bool is_final);

/* For the reader's user to define: takes a record, which lasts until it returns; ends a batch. */
void audit_take(struct record *record);
void audit_batch_done(void);
