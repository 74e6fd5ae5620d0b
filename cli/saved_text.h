/* Text files as editors save them: UTF-8, or UTF-16 with a byte order mark. */
#pragma once

#include "cli/text.h"

/* Each gives UTF-8 with no mark and no NUL in `text`, and returns NULL or what is wrong. */
MUST_CHECK const char *saved_text_decode(const char *bytes, size_t length, const char **text);
MUST_CHECK const char *saved_text_read(const char *path, const char **text);
