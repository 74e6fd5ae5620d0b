/* What the rest of the kernel needs from sockets. */
#pragma once

#include "base/buffer.h"

/* The files of /proc/net, ended by a NULL name. */
struct net_proc_file {
    const char *name;
    void (*show)(struct buffer *out);
};
extern const struct net_proc_file net_proc_files[];

struct inode;
/* Makes connections to this inode lead to the host socket that egress knows by `index`. */
MUST_CHECK int unix_grant(struct inode *inode, const char *path, uint32_t index);

struct file;
bool file_is_socket(const struct file *file);
bool file_is_netlink(const struct file *file);
/* Queues one datagram from the kernel on a netlink socket. If it does not fit, the socket gets
 * ENOBUFS instead. Never blocks. */
void netlink_deliver(struct file *file, const void *bytes, size_t length);
