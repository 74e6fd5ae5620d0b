/* The parts of the target for stored sandboxes. */
#pragma once

#include "base/buffer.h"
#include "tests/fuzz/cli/session.h"

/* journal.c: makes a journal of the input, for a layer over the host's directory `project`. Its
 * checksums are right, unless the input damages it. */
void journal_compose(struct input *input, const char *project, struct buffer *journal);
