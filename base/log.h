/* Messages for the user, on standard error: one line each, starting with "stockade: ". Control
 * characters in the formatted text are escaped, so outside text can be passed as it is. */
#pragma once

#include "base/macros.h"

#define EXIT_STOCKADE_FAILED 125

void log_set_quiet(bool quiet);
/* Hands each message to `sink` instead, bare and unescaped. What the sink itself logs is printed.
 * Only for a process with one thread. */
void log_set_sink(void (*sink)(bool is_error, const char *text));

PRINTF_LIKE(1) void log_error(const char *format, ...);
/* Dropped when quiet. */
PRINTF_LIKE(1) void log_notice(const char *format, ...);
/* Logs an error and ends the process with EXIT_STOCKADE_FAILED. */
PRINTF_LIKE(1) _Noreturn void log_fatal(const char *format, ...);

/* The text for an errno of either sign. Reads no locale files. */
const char *error_text(int64_t error);
/* What log_error said last, unescaped; "" if nothing. For a process with one thread. */
const char *log_last_error(void);
