/* Encodes attributes for the stat family. */
#include "sentry/vfs/status.h"

#include "sentry/vfs/mount.h"

struct linux_stat stat_of(const struct filesystem *fs, const struct inode_attr *attr)
{
    return (struct linux_stat){.dev = fs->dev,
                               .ino = attr->ino,
                               .nlink = attr->nlink,
                               .mode = attr->mode,
                               .uid = attr->uid,
                               .gid = attr->gid,
                               .rdev = attr->rdev,
                               .size = attr->size,
                               .block_size = PAGE_BYTES,
                               .blocks = attr->blocks,
                               .atime = attr->atime,
                               .mtime = attr->mtime,
                               .ctime = attr->ctime};
}

struct linux_statx statx_of(const struct path *place, const struct inode_attr *attr, bool is_child)
{
    uint32_t dev = path_inode(place)->fs->dev;
    return (struct linux_statx){
        .mask = LINUX_STATX_BASIC_STATS | LINUX_STATX_MNT_ID,
        .block_size = PAGE_BYTES,
        .attributes = !is_child && path_is_mount_root(place) ? LINUX_STATX_ATTR_MOUNT_ROOT : 0,
        .attributes_mask = LINUX_STATX_ATTR_MOUNT_ROOT,
        .nlink = attr->nlink,
        .uid = attr->uid,
        .gid = attr->gid,
        .mode = (uint16_t)attr->mode,
        .ino = attr->ino,
        .size = attr->size,
        .blocks = attr->blocks,
        .atime = attr->atime,
        .ctime = attr->ctime,
        .mtime = attr->mtime,
        .rdev_major = LINUX_MAJOR(attr->rdev),
        .rdev_minor = LINUX_MINOR(attr->rdev),
        .dev_major = LINUX_MAJOR(dev),
        .dev_minor = LINUX_MINOR(dev),
        .mount_id = path_mount_id(place),
    };
}
