/* Private changes over a host tree, which never sees them. */
#pragma once

#include "sentry/vfs/inode.h"

/* Stacks an empty layer on `lower`, the root of a hostfs: a directory or a file. */
MUST_CHECK int overlay_new(struct inode *lower, struct inode **root);
bool filesystem_is_overlay(const struct filesystem *fs);

/* Whether anything at or below `root` has been changed, leaving out each `name` for which `ignored`
 * holds, with all that is below it. `dir_name` is its directory's own name. Never blocks. */
bool overlay_changed(struct inode *root, bool (*ignored)(const char *dir_name, const char *name));
