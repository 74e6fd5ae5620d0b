/* What a sanitizer build adds to each of our programs: reports that reach the tests, a leak checker
 * and injected faults. The linker's --wrap puts them in, so no other build holds any of it.
 *
 * A program has no environment, and soon no filesystem. So as it starts it maps the board, a file
 * that a test has put beside it. Without one, reports go only to standard error. */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

#define BOARD_NAME "probe-board"

enum probe_order {
    ORDER_NONE,
    ORDER_FAIL_ALLOCATION,
    ORDER_FAIL_HOST_CALL,
    /* Bugs that the program is to commit once it is confined, to show that they are caught. */
    ORDER_OVERFLOW,
    ORDER_UNDEFINED,
    ORDER_LEAK,
    ORDER_ASSERT,
    ORDER_FORBIDDEN_CALL,
};

/* tests/e2e/probe.py has the same layout. */
struct board {
    char program[32]; /* which is to obey */
    uint32_t order;
    uint32_t chosen;        /* the chance to take, counted from 1 */
    uint32_t skips_repeats; /* a chance counts only the first time that its callers give it */
    atomic_uint chances;
    atomic_uint report_length;
    char injected[204];
    char report[64 * KIB - 256];
};

/* NULL unless the board gives this program that order. */
struct board *board_ordering(enum probe_order order);
/* Adds a line and the current stack to the report. */
PRINTF_LIKE(1) void probe_report(const char *format, ...);
/* False for the command-line programs. */
bool probe_is_confined_part(void);

/* Has the leak checker expect that `block` is freed or kept, even in a command-line program. */
void leaks_expect_freed(const void *block);
/* Reports each block that nothing points to. */
void leaks_check(void);

/* Commits the bug that the board orders, if any. */
void bugs_commit(void);

/* Whether this is the chance that the board chose; if so, notes there what is about to fail. */
bool faults_take_chance(enum probe_order order, const char *call, const char *fault);

/* Declares __real_NAME, and begins the function that our calls to NAME reach instead. */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)
