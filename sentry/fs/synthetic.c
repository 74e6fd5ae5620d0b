/* What the filesystems that the sentry makes up, and its devices, share. */
#include "sentry/fs/synthetic.h"

#include "base/alloc.h"
#include "sentry/kernel/clock.h"

void synthetic_inode_init(struct inode *inode, struct filesystem *fs, const struct inode_ops *ops,
                          uint64_t ino, uint32_t mode)
{
    struct linux_timespec now = clock_realtime();
    inode_init(inode, fs, ops);
    inode->attr = (struct inode_attr){
        .ino = ino,
        .mode = mode,
        .nlink = (mode & LINUX_S_IFMT) == LINUX_S_IFDIR ? 2 : 1,
        .atime = now,
        .mtime = now,
        .ctime = now,
    };
}

int synthetic_file_new(const struct file_ops *ops, struct inode *inode, uint32_t flags,
                       struct file **out)
{
    *out = MEM_NEW(struct file);
    if (!*out)
        return -ENOMEM;
    file_init(*out, ops, inode, flags);
    return 0;
}

int synthetic_setattr(UNUSED struct task *task, struct inode *inode, UNUSED struct file *file,
                      unsigned fields, const struct inode_attr *attr)
{
    inode_assign(inode, fields, attr);
    return 0;
}

int32_t synthetic_parse_number(const char *name)
{
    if (!name[0] || (name[0] == '0' && name[1]))
        return -1;
    int64_t value = 0;
    for (; *name; name++) {
        value = value * 10 + (*name - '0');
        if (*name < '0' || *name > '9' || value > INT32_MAX)
            return -1;
    }
    return (int32_t)value;
}
