/* What the filesystems that the sentry makes up (/proc, /sys, devpts) and its devices share. */
#pragma once

#include "sentry/vfs/file.h"

/* inode_init, then the attributes of a new file that root owns. */
void synthetic_inode_init(struct inode *inode, struct filesystem *fs, const struct inode_ops *ops,
                          uint64_t ino, uint32_t mode);

/* An open file with no state of its own, and its `release`. */
MUST_CHECK int synthetic_file_new(const struct file_ops *ops, struct inode *inode, uint32_t flags,
                                  struct file **out);
void synthetic_file_release(struct file *file);

/* The value of a name that is a number up to INT32_MAX with no leading zero; else -1. */
int32_t synthetic_parse_number(const char *name);
