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
MUST_CHECK int gofer_lock(struct host_fd *target, bool whole_file, int type, int64_t start,
                          int64_t length);
MUST_CHECK int gofer_test_lock(struct host_fd *target, int *type, int64_t *start, int64_t *length);

/* What the sentry must learn about an inherited descriptor before its filter is installed. */
struct inherited_fd {
    int fd;
    uint32_t flags;
};
/* Call before the filter; fails if `fd` is closed. */
MUST_CHECK int inherited_fd_probe(int fd, struct inherited_fd *out);
/* A guest file for it, sharing the host's offset. Takes the descriptor. */
MUST_CHECK int inherited_file_new(struct task *task, const struct inherited_fd *inherited,
                                  struct file **out);

/* What the sentry's filter does not let it make. Each returns a host descriptor, or 0, or a
 * negative errno. None blocks, and none needs a fiber. */
MUST_CHECK int gofer_make_memory(void); /* an empty memfd, which ftruncate resizes */
MUST_CHECK int gofer_make_sealed_memory(uint64_t size);
MUST_CHECK int gofer_reopen_memory_read_only(int memfd);
MUST_CHECK int gofer_make_channel(int fds[2]);
