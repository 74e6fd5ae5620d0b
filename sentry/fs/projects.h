/* The overlays that show the user's project. */
#pragma once

#include "sentry/vfs/inode.h"

/* Keeps a reference to `root` for good. */
MUST_CHECK int projects_add(struct inode *root);
bool filesystem_is_project(const struct filesystem *fs);
/* Whether the guest changed one, caches such as __pycache__ aside. */
bool projects_changed(void);
