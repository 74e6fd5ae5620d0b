/* Files in memory. */
#pragma once

#include "sentry/vfs/file.h"

/* A new filesystem. A `size` of 0 leaves only the sandbox's disk limit. */
MUST_CHECK int tmpfs_new(uint32_t mode, uint32_t uid, uint32_t gid, uint64_t size,
                         struct inode **root);
bool filesystem_is_tmpfs(const struct filesystem *fs);

/* A file outside the tree, open for reading and writing, as shared anonymous memory and System V
 * segments need. /proc shows `name`, such as "/dev/zero (deleted)". */
MUST_CHECK int tmpfs_new_unlinked(struct task *task, const char *name, int64_t size,
                                  struct file **out);
/* The same for memfd_create, with its valid MFD_* flags. */
MUST_CHECK int tmpfs_new_memfd(struct task *task, const char *name, uint32_t flags,
                               struct file **out);
