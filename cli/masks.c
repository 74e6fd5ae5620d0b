/* The values to mask. */
#include "cli/masks.h"

#include <string.h>

#include "cli/text.h"

static struct strings values;

void masks_add(const char *value)
{
    if (*value)
        strings_add_once(&values, value);
}

void masks_apply(char *bytes, size_t length, bool is_cut)
{
    for (size_t at = 0; values.count && at < length;) {
        size_t longest = 0;
        for (size_t i = 0; i < values.count; i++) {
            size_t whole = strlen(values.items[i]);
            size_t part = MIN(whole, length - at);
            if ((part == whole || is_cut) && strncasecmp(bytes + at, values.items[i], part) == 0)
                longest = MAX(longest, part);
        }
        memset(bytes + at, '*', longest);
        at += MAX(longest, 1);
    }
}
