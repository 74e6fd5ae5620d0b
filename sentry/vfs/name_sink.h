/* Collects the names in a directory. */
#pragma once

#include "base/buffer.h"
#include "sentry/vfs/inode.h"

struct name_sink {
    struct dir_sink sink;
    struct buffer *names;
};

/* Appends each name but "." and ".." to `names`, with its NUL. */
struct name_sink name_sink_into(struct buffer *names);
