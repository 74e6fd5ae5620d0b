/* /proc and /sys. */
#pragma once

#include "sentry/vfs/inode.h"

MUST_CHECK int procfs_new(struct inode **root);
MUST_CHECK int sysfs_new(struct inode **root);
