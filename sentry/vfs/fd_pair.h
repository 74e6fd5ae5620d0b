/* Handing a guest two descriptors at once, as pipe and socketpair do. */
#pragma once

#include "sentry/vfs/file.h"

/* Installs both files or neither, and writes their numbers to `out`. Takes the references. Blocks.
 */
MUST_CHECK int fd_install_pair(struct task *task, struct file *files[2], bool cloexec,
                               guest_addr out);
