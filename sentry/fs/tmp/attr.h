/* Times and link counts, for filesystems whose `attr` is the only record of them. */
#pragma once

#include "sentry/vfs/file.h"

/* Fills a new inode's attributes, but for its number, size and links. */
void attr_init(struct inode *inode, const struct new_inode *spec);
/* Does all of inode_ops.setattr but resize the file. */
void attr_apply(struct inode *inode, unsigned fields, const struct inode_attr *attr);

/* The metadata has changed; the contents have. */
void attr_changed(struct inode *inode);
void attr_modified(struct inode *inode);
/* The contents were read, under the rules of relatime. */
void attr_accessed(struct inode *inode);
/* The same through `file`, whose flags or mount may say not to. */
void attr_file_accessed(const struct file *file);

/* `inode` has gained a name in `dir`; it has lost one. */
void attr_linked(struct inode *dir, struct inode *inode);
void attr_unlinked(struct inode *dir, struct inode *inode);
/* The counts and times of inode_ops.rename. */
void attr_renamed(struct inode *old_dir, struct inode *moved, struct inode *new_dir,
                  struct inode *replaced, bool exchange);
