/* /proc and /sys. */
#pragma once

#include "sentry/vfs/inode.h"

struct process;

MUST_CHECK int procfs_new(struct inode **root);
MUST_CHECK int sysfs_new(struct inode **root);
MUST_CHECK int cgroupfs_new(struct inode **root);
/* Sets the sysctls of sandbox_config, or says why it cannot. */
MUST_CHECK int proc_sysctls_configure(void);

/* The process, borrowed and maybe reaped, if `file` is an open /proc/PID directory; else NULL. */
struct process *procfs_process_of(const struct file *file);
