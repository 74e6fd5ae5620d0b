/* Numbers, sizes and durations as users type them. Each returns false for anything else. */
#pragma once

#include "base/macros.h"

/* Decimal digits, for a value of at most `max`. */
MUST_CHECK bool parse_number(const char *text, uint64_t max, uint64_t *out);
/* Above 0: "4096", "512m", "1.5GiB". The units k, m, g and t are powers of 1024. */
MUST_CHECK bool parse_size(const char *text, uint64_t *bytes);
/* Above 0: "250ms", "30s", "5m", "1.5h", "2d", or bare seconds. */
MUST_CHECK bool parse_duration(const char *text, uint64_t *ns);
