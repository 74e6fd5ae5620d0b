/* Numbers, sizes and durations as users type them. Each returns false for anything else. */
#pragma once

#include "base/macros.h"

/* Decimal digits, for a value of at most `max`. */
MUST_CHECK bool parse_number(const char *text, uint64_t max, uint64_t *out);
/* Above 0: "4096", "512m", "1.5GiB". The units k, m, g and t are powers of 1024. */
MUST_CHECK bool parse_size(const char *text, uint64_t *bytes);
/* Above 0: "250ms", "30s", "5m", "1.5h", "2d", or bare seconds. */
MUST_CHECK bool parse_duration(const char *text, uint64_t *ns);
/* In thousandths: "0.5", "2". */
MUST_CHECK bool parse_cpus(const char *text, uint64_t *milli_cpus);
MUST_CHECK bool parse_pids(const char *text, uint64_t *count);

/* For messages about a value that was refused. */
#define SIZE_FORM "a size above zero, such as 512m or 2GiB"
#define DURATION_FORM "a time above zero, such as 500ms, 30s, 5m or 1.5h"
#define CPUS_FORM "a number of CPUs from 0.01 to 4096, such as 0.5 or 2"
#define PIDS_FORM "a count from 1 to 4194304"

/* The way back, in the largest unit that is exact: "512MiB", "90s", "0.5". */
const char *format_number(uint64_t number);
const char *format_size(uint64_t bytes);
const char *format_duration(uint64_t ns);
const char *format_cpus(uint64_t milli_cpus);
