/* The files that the fuzzed gofer serves, and what must never happen to them. */
#pragma once

#include "gofer/protocol.h"
#include "tests/fuzz/support.h"

#define TREE_COUNT 5

/* Makes the files in `scratch`, and returns the gofer's arguments. */
char **tree_make(const char *scratch);
/* Aborts if a file that is outside, hidden, protected, read-only or sealed has changed. */
void tree_check(void);
/* Puts back what may change. */
void tree_reset(void);
void tree_reset_pool(void);

/* By inode number. */
bool tree_is_unseen(uint64_t ino);
bool tree_is_unreadable(uint64_t ino);
bool tree_is_unchanging(uint64_t ino);
