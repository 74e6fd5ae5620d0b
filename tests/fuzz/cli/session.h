/* The supervisor's code never frees most of its memory, keeps its state in globals, and exits at
 * bad input. So each of these targets is a shared library, and main.c gives every input what a new
 * process would have: fresh data, an empty heap, and no descriptors. */
#pragma once

#include "tests/fuzz/support.h"

/* Each target has this. Its working directory is `scratch`, which keeps its files. */
void session_run(struct input *input, const char *scratch);

/* Aborts if the text has a character that a terminal would obey, but for tabs and line ends. */
void check_harmless(const char *text, size_t length);

/* From now on, exit() is a finding. */
void forbid_exit(void);
/* Has `check` called as the input ends, even by exit(). */
void finish_with(void (*check)(void));
