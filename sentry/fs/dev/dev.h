/* Character devices. All are the sentry's own; none reaches a host device. */
#pragma once

#include "sentry/vfs/vfs.h"

/* The random devices draw on the host's generator, whose pool is always full. */
#define RANDOM_POOL_BITS 256

/* Fills the empty tmpfs at `dev` with nodes and links, and mounts pts, mqueue and, if asked, shm.
 * Blocks. */
MUST_CHECK int dev_populate(struct task *task, const struct path *dev, bool with_shm);
/* Opens the device that a node in any filesystem names, as inode_ops.open does; -ENXIO if there is
 * none. */
MUST_CHECK int dev_open(struct task *task, struct inode *inode, uint32_t flags, struct file **out);
