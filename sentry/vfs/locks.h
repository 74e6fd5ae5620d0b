/* flock, POSIX and OFD locks, and leases. A POSIX lock belongs to a descriptor table. */
#pragma once

#include "sentry/vfs/fdtable.h"

/* F_GETLK, F_SETLK, F_SETLKW, their OFD forms, F_SETLEASE and F_GETLEASE. Blocks. */
MUST_CHECK int64_t locks_fcntl(struct task *task, struct file *file, int fd, int command,
                               uint64_t argument);
/* Call these only if the inode's `locks` is set: when a descriptor is closed, when a file's last
 * reference goes, and (this one blocks) before an open or truncate that may break a lease. */
void locks_descriptor_closed(struct file *file, struct fdtable *owner);
void locks_file_released(struct file *file);
MUST_CHECK int locks_break_lease(struct task *task, struct inode *inode, uint32_t open_flags);
/* The text of /proc/locks. */
void locks_show(struct buffer *out);
/* flock(2), with a type of F_RDLCK, F_WRLCK or F_UNLCK. Blocks. */
MUST_CHECK int locks_flock(struct task *task, struct file *file, int type, bool wait);
