/* Host trees and host descriptors, through the gofer. */
#pragma once

#include "sentry/vfs/file.h"

/* Takes the channel that the supervisor made. Call once: after loop_init, before the filter, and
 * while the sentry has one thread. */
MUST_CHECK int gofer_connect(int channel);

/* The root of one of the policy's trees, as a filesystem of its own. Blocks. */
MUST_CHECK int hostfs_new(struct task *task, uint32_t tree, bool writable, struct inode **root);

/* Makes whatever is known of host trees be asked again. Never blocks. */
void hostfs_expire(void);

/* For a layer that keeps changes to a host tree: 0, or the error that the policy has for changing
 * `inode` itself (a NULL name) or for making, removing or renaming `name` in it. Blocks. */
MUST_CHECK int hostfs_may_change(struct inode *inode, const char *name);

/* Locks that host processes see, on what file_ops.lock_target gave: flock(2) if `whole_file`, else
 * F_OFD_SETLK. `type` is F_RDLCK, F_WRLCK or F_UNLCK, and a length of 0 reaches to the end. Neither
 * call waits or blocks; a conflict gives -EAGAIN. The second is F_OFD_GETLK. */
MUST_CHECK int gofer_lock(struct inode *inode, struct host_fd *target, bool whole_file, int type,
                          int64_t start, int64_t length);
MUST_CHECK int gofer_test_lock(struct inode *inode, struct host_fd *target, int *type,
                               int64_t *start, int64_t *length);

/* A guest file for a descriptor that the command `command_id` inherits, sharing the host's offset.
 * `flags` are its F_GETFL. Takes the descriptor. */
MUST_CHECK int inherited_file_new(int fd, uint32_t flags, uint32_t command_id, struct file **out);
/* Closes the pipes and sockets that a command inherited, so that its caller sees them end even if
 * processes outlive it. Those then read nothing, and write to the late output. */
void inherited_disown(uint32_t command_id);
/* Takes a pipe that does not block. Without one, late output is dropped. */
MUST_CHECK int inherited_set_late_output(int fd);
/* That pipe, or -1. */
int inherited_late_output(void);

/* What the sentry's filter does not let it make. Each returns a host descriptor, or 0, or a
 * negative errno. None blocks, and none needs a fiber. */
MUST_CHECK int gofer_make_memory(void); /* an empty memfd, which ftruncate resizes */
MUST_CHECK int gofer_make_sealed_memory(uint64_t size);
MUST_CHECK int gofer_reopen_memory_read_only(int memfd);
MUST_CHECK int gofer_make_channel(int fds[2]);
