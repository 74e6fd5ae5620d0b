/* Files outside the tree: pipes, sockets, and the many kinds that share one anonymous inode. */
#include <stdio.h>

#include "abi/stat.h"
#include "base/alloc.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/mount.h"

#define ANONYMOUS_NAME_BYTES 64
/* netstat overlooks a socket whose inode number has one digit. */
#define PSEUDO_INO_BASE 1000

static int pseudo_setattr(UNUSED struct task *task, struct inode *inode, UNUSED struct file *file,
                          unsigned fields, const struct inode_attr *attr)
{
    if (inode->fs->magic == LINUX_ANON_INODE_FS_MAGIC)
        return -EOPNOTSUPP; /* Unrelated files share the inode. */
    inode_assign(inode, fields, attr);
    return 0;
}

static void pseudo_release(struct inode *inode)
{
    mem_free(inode);
}

static const struct inode_ops pseudo_inode_ops = {
    .setattr = pseudo_setattr,
    .release = pseudo_release,
};

static struct filesystem *filesystem_for(uint32_t type)
{
    static struct filesystem pipes, sockets, others;
    if (!pipes.refs) {
        filesystem_init(&pipes, "pipefs", LINUX_PIPEFS_MAGIC);
        filesystem_init(&sockets, "sockfs", LINUX_SOCKFS_MAGIC);
        filesystem_init(&others, "anon_inodefs", LINUX_ANON_INODE_FS_MAGIC);
    }
    if (type == LINUX_S_IFIFO)
        return &pipes;
    return type == LINUX_S_IFSOCK ? &sockets : &others;
}

struct inode *inode_new_pseudo(struct task *task, uint32_t mode)
{
    static uint64_t last_ino = PSEUDO_INO_BASE;
    struct inode *inode = mem_alloc(sizeof(*inode));
    if (!inode)
        return NULL;
    inode_init(inode, filesystem_for(mode & LINUX_S_IFMT), &pseudo_inode_ops);
    struct linux_timespec now = clock_realtime();
    inode->attr = (struct inode_attr){.ino = ++last_ino,
                                      .mode = mode,
                                      .nlink = 1,
                                      .uid = task ? task->cred->fsuid : 0,
                                      .gid = task ? task->cred->fsgid : 0,
                                      .atime = now,
                                      .mtime = now,
                                      .ctime = now};
    return inode;
}

static void set_path(struct file *file, struct dentry *dentry)
{
    file->path = (struct path){mount_get(mount_pseudo()), dentry};
}

int file_set_pseudo_path(struct file *file, const char *name)
{
    struct dentry *dentry = dentry_new(NULL, name, file->inode);
    if (!dentry)
        return -ENOMEM;
    set_path(file, dentry);
    return 0;
}

int file_init_anonymous(struct file *file, const struct file_ops *ops, const char *kind,
                        uint32_t flags)
{
    static struct inode *anonymous;
    if (!anonymous)
        anonymous = inode_new_pseudo(NULL, 0600);
    char name[ANONYMOUS_NAME_BYTES];
    IGNORE(snprintf(name, sizeof(name), "anon_inode:%s", kind));
    struct dentry *dentry = anonymous ? dentry_new(NULL, name, anonymous) : NULL;
    if (!dentry)
        return -ENOMEM;
    file_init(file, ops, anonymous, flags);
    set_path(file, dentry);
    return 0;
}
