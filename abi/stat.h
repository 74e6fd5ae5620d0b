/* What the stat, statfs and getdents calls give. */
#pragma once

#include "abi/time.h"

struct linux_stat {
    uint64_t dev, ino, nlink;
    uint32_t mode, uid, gid, padding;
    uint64_t rdev;
    int64_t size, block_size, blocks;
    struct linux_timespec atime, mtime, ctime;
    int64_t unused[3];
};

#define LINUX_STATX_BASIC_STATS 0x7ff
#define LINUX_STATX_MNT_ID 0x1000
#define LINUX_STATX_RESERVED 0x80000000
#define LINUX_STATX_ATTR_MOUNT_ROOT 0x2000

/* Its timestamps have 32 bits of nanoseconds and 32 of padding, which reads as a timespec. */
struct linux_statx {
    uint32_t mask, block_size;
    uint64_t attributes;
    uint32_t nlink, uid, gid;
    uint16_t mode, padding;
    uint64_t ino, size, blocks, attributes_mask;
    struct linux_timespec atime, btime, ctime, mtime;
    uint32_t rdev_major, rdev_minor, dev_major, dev_minor;
    uint64_t mount_id;
    uint64_t unused[13];
};

/* The ST_* flags that differ from the MS_* flags of the same name. */
#define LINUX_ST_VALID 0x20
#define LINUX_ST_RELATIME 0x1000
#define LINUX_ST_NOSYMFOLLOW 0x2000

struct linux_statfs {
    uint64_t type, block_size, blocks, free_blocks, available_blocks, files, free_files, id;
    uint64_t name_max, fragment_size, flags, unused[4];
};

/* getdents64 goes on with the type and the name; getdents has the name, and the type last. */
struct __attribute__((packed)) linux_dirent_header {
    uint64_t ino;
    int64_t next_position;
    uint16_t length;
};
#define LINUX_DIRENT_TYPE(mode) ((mode) >> 12)

#define LINUX_ANON_INODE_FS_MAGIC 0x09041934
#define LINUX_PIPEFS_MAGIC 0x50495045
#define LINUX_SOCKFS_MAGIC 0x534f434b
