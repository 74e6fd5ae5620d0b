/* What several targets need. */
#pragma once

#include <stdlib.h>

#include "base/host.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/input.h"

/* Aborts, which is a finding, unless the condition holds. */
#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
_Noreturn void check_failed(const char *file, int line, const char *condition);

/* The rest of the input in a block of just that size, so that a read past its end is seen. */
char *input_copy(struct input input);
/* The same, with a NUL. Declare either AUTO(mem). */
char *input_text(struct input input);

/* Drops the product's messages. */
void silence_log(void);

/* Returns the path of a new directory, in a child process. The parent waits, removes the directory
 * however the child ends, and ends likewise. */
const char *scratch_make(void);
/* Between these two, the thread is not root, and its working directory is `path`. */
void scratch_enter(const char *path);
void scratch_leave(void);
/* Removes the entries of a directory, whatever their modes: all, if `may_go` is NULL. */
void scratch_remove_entries(int dirfd, const char *path, bool (*may_go)(uint64_t ino));
/* Makes or replaces a file. */
void scratch_write(int dirfd, const char *path, const void *bytes, size_t length);

/* Which of the first descriptors are open. */
#define DESCRIPTORS_SEEN 256
struct descriptors {
    bool is_open[DESCRIPTORS_SEEN];
    unsigned count;
};
struct descriptors descriptors_open(void);
