/* Pipes and FIFOs. */
#pragma once

#include "sentry/vfs/file.h"

/* Opens a FIFO in any filesystem, as inode_ops.open does. Blocks until it has a peer. */
MUST_CHECK int fifo_open(struct task *task, struct inode *inode, uint32_t flags, struct file **out);
