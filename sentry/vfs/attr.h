/* Reading and changing a file's attributes, with the checks of the calls that do so. All block.
 * `file` is the descriptor that a change comes through, or NULL. */
#pragma once

#include "sentry/vfs/vfs.h"

/* As an owner or a group: leave it as it is. */
#define ID_UNCHANGED UINT32_MAX

/* `may` has MAY_* bits; `at_flags` may have AT_EACCESS too. */
MUST_CHECK int vfs_access(struct task *task, int dirfd, const char *name, unsigned may,
                          int at_flags);
MUST_CHECK int vfs_chmod(struct task *task, const struct path *path, struct file *file,
                         uint32_t mode);
MUST_CHECK int vfs_chown(struct task *task, const struct path *path, struct file *file,
                         uint32_t uid, uint32_t gid);
/* The access and the modification time; either may be UTIME_NOW or UTIME_OMIT. */
MUST_CHECK int vfs_set_times(struct task *task, const struct path *path, struct file *file,
                             const struct linux_timespec times[2]);
MUST_CHECK int vfs_truncate(struct task *task, const struct path *path, int64_t size);
/* Sets the size of a regular file that the task is known to be allowed to write. */
MUST_CHECK int vfs_resize(struct task *task, const struct path *path, struct file *file,
                          int64_t size);

/* Call before changing a regular file's contents: takes its setuid and setgid bits away, unless
 * the task may keep them. */
MUST_CHECK int vfs_drop_privileges(struct task *task, const struct path *path, struct file *file);
/* Gives -EFBIG and raises SIGXFSZ if `size` is over the task's RLIMIT_FSIZE. */
MUST_CHECK int vfs_check_size_limit(struct task *task, uint64_t size);

/* Get and list append to `out`. A NULL value removes. */
MUST_CHECK int vfs_getxattr(struct task *task, const struct path *path, const char *name,
                            struct buffer *out);
MUST_CHECK int vfs_setxattr(struct task *task, const struct path *path, const char *name,
                            const void *value, size_t size, int flags);
MUST_CHECK int vfs_listxattr(struct task *task, const struct path *path, struct buffer *out);
