/* What the files that the sentry makes up share: those of /proc, /sys, devpts and mqueue, devices
 * and the like. */
#pragma once

#include "sentry/vfs/file.h"

/* inode_init, then the attributes of a new file that root owns. */
void synthetic_inode_init(struct inode *inode, struct filesystem *fs, const struct inode_ops *ops,
                          uint64_t ino, uint32_t mode);

/* An open file with no state of its own, which file_free releases. */
MUST_CHECK int synthetic_file_new(const struct file_ops *ops, struct inode *inode, uint32_t flags,
                                  struct file **out);
/* inode_ops.setattr that takes any change but that of the size. */
int synthetic_setattr(struct task *task, struct inode *inode, struct file *file, unsigned fields,
                      const struct inode_attr *attr);

/* The value of a name that is a number up to INT32_MAX with no leading zero; else -1. */
int32_t synthetic_parse_number(const char *name);
