/* Host trees and host descriptors, through the gofer. */
#pragma once

#include "sentry/vfs/file.h"

/* Takes the channel that the supervisor made. Call once, after loop_init. */
MUST_CHECK int gofer_connect(int channel);

/* The root of one of the policy's trees, as a filesystem of its own. Blocks. */
MUST_CHECK int hostfs_new(struct task *task, uint32_t tree, bool writable, struct inode **root);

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
