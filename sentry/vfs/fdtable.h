/* Descriptor tables. */
#pragma once

#include "sentry/vfs/file.h"

/* The most descriptors in one table. */
#define FDTABLE_SLOTS_MAX (1 << 20)

struct fdtable;

MUST_CHECK struct fdtable *fdtable_new(void);
MUST_CHECK struct fdtable *fdtable_copy(const struct fdtable *table);
/* Another reference, as CLONE_FILES takes. */
struct fdtable *fdtable_share(struct fdtable *table);
bool fdtable_is_shared(const struct fdtable *table);
/* The last reference closes every descriptor. Blocks. */
void fdtable_put(struct fdtable *table);
/* Gives the task a table of its own, if it shares one. */
MUST_CHECK int fdtable_unshare(struct task *task);
/* Closes the close-on-exec descriptors. Blocks. */
void fdtable_exec(struct fdtable *table);

/* A reference, or NULL. The first does not see O_PATH files. */
MUST_CHECK struct file *fdtable_get(struct fdtable *table, int fd);
MUST_CHECK struct file *fdtable_get_any(struct fdtable *table, int fd);
/* The lowest open descriptor that is at least `fd`, or -1. */
int fdtable_next(const struct fdtable *table, int fd);
bool fdtable_is_cloexec(const struct fdtable *table, int fd);
/* `fd` must be open. */
void fdtable_set_cloexec(struct fdtable *table, int fd, bool cloexec);
/* The number of slots, as select and /proc see it. */
int fdtable_size(const struct fdtable *table);

/* The task whose stub may answer calls on one of the descriptors; see loans.h. Any use of the table
 * recalls that loan first. */
struct task *fdtable_borrower(const struct fdtable *table);
void fdtable_set_borrower(struct fdtable *table, struct task *task);
void fdtable_clear_borrower(struct fdtable *table, const struct task *task);

/* Puts a new reference to `file` in the task's lowest free slot under RLIMIT_NOFILE, and returns
 * the descriptor. Never blocks. */
MUST_CHECK int fd_install(struct task *task, struct file *file, bool cloexec);
/* The same, in the lowest free slot that is at least `lowest`. */
MUST_CHECK int fd_install_from(struct task *task, struct file *file, int lowest, bool cloexec);
/* The same at `fd` itself, whatever RLIMIT_NOFILE is. Closes what was there, and so blocks. */
MUST_CHECK int fd_install_at(struct task *task, struct file *file, int fd, bool cloexec);
/* Whether fd_install would find a slot now. */
bool fd_available(const struct task *task);
/* The same at a glance, which may miss a free one. It ends no loan. */
bool fd_surely_available(const struct task *task);
/* One more than the highest descriptor that the task may be given. */
int fd_limit(const struct task *task);
/* Blocks. */
int fd_close(struct task *task, int fd);
