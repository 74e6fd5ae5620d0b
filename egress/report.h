/* What egress tells the user, by way of the supervisor. */
#pragma once

#include "base/macros.h"

/* Sends a line, unless the same one has been sent before. Never blocks. For a refusal, write
 * "refused WHAT; allow it with FLAG". */
PRINTF_LIKE(1) void report_notice(const char *format, ...);
/* Says why egress cannot start, and waits for the supervisor's end. */
PRINTF_LIKE(1) _Noreturn void report_start_failure(const char *format, ...);
/* `certificate` may be NULL. */
void report_ready(const char *certificate);
/* Answers EGRESS_UPDATE. `problem` is NULL if it took effect. */
void report_update(const char *problem);
