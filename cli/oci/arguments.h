/* Reads a command line as runc does: "--name value", "--name=value", and one dash as well as two.
 */
#pragma once

#include "cli/text.h"

/* At most one of the three is set. With none, it is a switch that changes nothing for Stockade. */
struct argument {
    const char *name;
    char letter;
    bool *is_on;
    const char **value;
    struct strings *values;
};

/* Takes the flags up to the first other word, or up to "--", and returns the rest. `flags` ends
 * with a zeroed one. Bad usage ends the process. */
const char *const *arguments_take_leading(const char *const *words, const struct argument *flags);
/* Takes flags wherever they stand, and returns the other words: from `least` to `most` of them, of
 * which the first is a container's id. NULL follows them. */
const char *const *arguments_take(const char *const *words, const struct argument *flags,
                                  size_t least, size_t most);

#define FLAGS(...) ((const struct argument[]){__VA_ARGS__, {0}})
#define NO_FLAGS ((const struct argument[]){{0}})

/* Whether --format asks for JSON rather than a table. */
bool arguments_want_json(const char *format);
