/* How operations change times and link counts. */
#include "sentry/fs/tmp/attr.h"

#include "sentry/kernel/clock.h"
#include "sentry/vfs/vfs.h"

#define ATIME_STALE_SEC (INT64_C(24) * 60 * 60)
/* A directory's own name and its ".". */
#define EMPTY_DIR_LINKS 2

void attr_init(struct inode *inode, const struct new_inode *spec)
{
    struct linux_timespec now = clock_realtime();
    inode->attr = (struct inode_attr){.mode = spec->mode,
                                      .uid = spec->uid,
                                      .gid = spec->gid,
                                      .rdev = spec->rdev,
                                      .atime = now,
                                      .mtime = now,
                                      .ctime = now};
}

void attr_apply(struct inode *inode, unsigned fields, const struct inode_attr *attr)
{
    inode_assign(inode, fields, attr);
    if ((fields & ATTR_SIZE) && !(fields & ATTR_MTIME))
        inode->attr.mtime = inode->attr.ctime;
}

void attr_changed(struct inode *inode)
{
    inode->attr.ctime = clock_realtime();
}

void attr_modified(struct inode *inode)
{
    inode->attr.mtime = inode->attr.ctime = clock_realtime();
}

static bool is_later(struct linux_timespec a, struct linux_timespec b)
{
    return a.sec != b.sec ? a.sec > b.sec : a.nsec > b.nsec;
}

void attr_accessed(struct inode *inode)
{
    struct inode_attr *attr = &inode->attr;
    struct linux_timespec now = clock_realtime();
    if (!is_later(attr->atime, attr->mtime) || !is_later(attr->atime, attr->ctime) ||
        attr->atime.sec <= now.sec - ATIME_STALE_SEC)
        attr->atime = now;
}

void attr_file_accessed(const struct file *file)
{
    uint32_t forbidding = LINUX_MS_RDONLY | LINUX_MS_NOATIME;
    if (inode_is_directory(file->inode))
        forbidding |= LINUX_MS_NODIRATIME;
    if (!(file->flags & LINUX_O_NOATIME) && file->path.mount &&
        !(path_mount_flags(&file->path) & forbidding))
        attr_accessed(file->inode);
}

/* Some host filesystems give every directory one link, and those stay as they are. */
static void count_child(struct inode *dir, const struct inode *child, bool added)
{
    if (inode_is_directory(child)) {
        if (added && dir->attr.nlink >= EMPTY_DIR_LINKS)
            dir->attr.nlink++;
        else if (!added && dir->attr.nlink > EMPTY_DIR_LINKS)
            dir->attr.nlink--;
    }
    attr_modified(dir);
}

void attr_linked(struct inode *dir, struct inode *inode)
{
    count_child(dir, inode, true);
    inode->attr.nlink += inode_is_directory(inode) ? EMPTY_DIR_LINKS : 1;
    inode->attr.ctime = dir->attr.ctime;
}

void attr_unlinked(struct inode *dir, struct inode *inode)
{
    count_child(dir, inode, false);
    if (inode_is_directory(inode))
        inode->attr.nlink = 0;
    else if (inode->attr.nlink > 0)
        inode->attr.nlink--;
    inode->attr.ctime = dir->attr.ctime;
}

static void move_child(struct inode *from, struct inode *child, struct inode *to)
{
    count_child(from, child, false);
    count_child(to, child, true);
    child->attr.ctime = to->attr.ctime;
}

void attr_renamed(struct inode *old_dir, struct inode *moved, struct inode *new_dir,
                  struct inode *replaced, bool exchange)
{
    if (exchange)
        move_child(new_dir, replaced, old_dir);
    else if (replaced)
        attr_unlinked(new_dir, replaced);
    move_child(old_dir, moved, new_dir);
}
