/* POSIX message queues. */
#pragma once

#include "sentry/vfs/inode.h"

/* A reference to the root of the sandbox's one mqueue filesystem. */
MUST_CHECK int mqueue_root(struct inode **root);
