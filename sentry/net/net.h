/* What the rest of the kernel needs from sockets. */
#pragma once

#include "base/buffer.h"

/* The files of /proc/net, ended by a NULL name. */
struct net_proc_file {
    const char *name;
    void (*show)(struct buffer *out);
};
extern const struct net_proc_file net_proc_files[];
