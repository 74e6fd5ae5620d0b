/* Keeps the values of secrets out of what we write. A guest never gets one from us, but it can find
 * a copy in a file that it is shown. */
#pragma once

#include "base/macros.h"

/* Borrows `value` for good. */
void masks_add(const char *value);
/* Overwrites each with as many asterisks; in a text that `is_cut`, also the start of one at its
 * end. Case is ignored, since names lose theirs in a lookup. */
void masks_apply(char *bytes, size_t length, bool is_cut);
