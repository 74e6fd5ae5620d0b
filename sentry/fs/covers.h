/* What a container's configuration puts over parts of its tree. All block. */
#pragma once

#include "sentry/vfs/vfs.h"

/* A node for one of the sentry's own devices, in a filesystem of its own. */
MUST_CHECK int cover_new_device(struct task *task, uint32_t rdev, struct inode **node);
/* What masks a file, or a directory. */
MUST_CHECK int cover_new_mask(struct task *task, bool is_directory, struct inode **root);
/* Makes what is at `where` read-only, but not the mounts below it. */
MUST_CHECK int cover_read_only(const struct path *where);
/* Copies the files, directories and links in `from` to the empty `to`, with their owners and modes.
 * The task's working directory is borrowed meanwhile. */
#define COVER_COPY_DEPTH_MAX 64
MUST_CHECK int cover_copy_up(struct task *task, const struct path *from, const struct path *to);
