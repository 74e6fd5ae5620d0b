/* The volumes that overlays are stored in, for the code that builds the tree and ends the sandbox.
 * All of these block. */
#pragma once

#include "sentry/config.h"
#include "sentry/vfs/inode.h"

/* The overlay for a mount whose `volume` is set, with what it had when last used. `lower` is the
 * root of a hostfs, or NULL for a tree that has only the guest's files. */
MUST_CHECK int volumes_mount(struct task *task, const struct mount_config *mount,
                             struct inode *lower, struct inode **root);
/* Whether `name` in `dir` is a stored file that a guest made or changed. */
bool volumes_keep(struct inode *dir, const char *name);
/* Until this call, what is made is Stockade's rather than the guest's. */
void volumes_built(void);

/* For the first volume: writes what is only in memory, and with `seal` moves on to the generation
 * that the supervisor has readied. */
MUST_CHECK int volumes_flush(bool seal);
/* Writes all volumes for the last time. Returns the first error. */
MUST_CHECK int volumes_finish(void);
