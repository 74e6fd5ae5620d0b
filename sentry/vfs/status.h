/* A file's attributes as the stat family gives them. */
#pragma once

#include "abi/stat.h"
#include "sentry/vfs/file.h"

struct linux_stat stat_of(const struct filesystem *fs, const struct inode_attr *attr);
/* For the file at `place`, or with `is_child` for one that is in that directory. */
struct linux_statx statx_of(const struct path *place, const struct inode_attr *attr, bool is_child);
