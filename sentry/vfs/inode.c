/* Filesystems, inodes, and the permission check. */
#include "sentry/vfs/inode.h"

#include "sentry/kernel/task.h"

/* Filesystems with no device get minor numbers under major 0, as on Linux. */
#define DEVICE_MINOR_MAX 0xfffffU

void filesystem_init(struct filesystem *fs, const char *type, uint64_t magic)
{
    static uint32_t last_minor;
    last_minor = last_minor % DEVICE_MINOR_MAX + 1;
    *fs = (struct filesystem){
        .refs = 1, .type = type, .magic = magic, .dev = LINUX_MKDEV(0U, last_minor)};
}

void filesystem_put(struct filesystem *fs)
{
    if (--fs->refs == 0 && fs->release)
        fs->release(fs);
}

void inode_init(struct inode *inode, struct filesystem *fs, const struct inode_ops *ops)
{
    *inode = (struct inode){.refs = 1, .ops = ops, .fs = fs, .attr_valid_until_ns = DEADLINE_NEVER};
    list_init(&inode->shared_maps);
    fs->refs++;
}

struct inode *inode_get(struct inode *inode)
{
    inode->refs++;
    return inode;
}

void inode_put(struct inode *inode)
{
    if (--inode->refs > 0)
        return;
    struct filesystem *fs = inode->fs;
    if (inode->ops->release)
        inode->ops->release(inode);
    filesystem_put(fs);
}

static int64_t cache_lead_ns;

int64_t cache_now_ns(void)
{
    return host_monotonic_ns() + cache_lead_ns;
}

void cache_advance(int64_t ns)
{
    cache_lead_ns += ns;
    platform_paths_changed();
}

int inode_refresh(struct task *task, struct inode *inode)
{
    int64_t until_ns = inode->attr_valid_until_ns;
    if (until_ns == DEADLINE_NEVER || !inode->ops->refresh || cache_now_ns() < until_ns)
        return 0;
    return inode->ops->refresh(task, inode);
}

void inode_assign(struct inode *inode, unsigned fields, const struct inode_attr *attr)
{
    if (fields & ATTR_MODE)
        inode->attr.mode = inode_type(inode) | (attr->mode & LINUX_S_IALLUGO);
    if (fields & ATTR_UID)
        inode->attr.uid = attr->uid;
    if (fields & ATTR_GID)
        inode->attr.gid = attr->gid;
    if (fields & ATTR_ATIME)
        inode->attr.atime = attr->atime;
    if (fields & ATTR_MTIME)
        inode->attr.mtime = attr->mtime;
    inode->attr.ctime = clock_realtime();
}

static bool capability_overrides(const struct cred *cred, const struct inode *inode, unsigned may)
{
    bool is_directory = inode_is_directory(inode);
    unsigned reading = is_directory ? MAY_READ | MAY_EXEC : MAY_READ;
    if (!(may & ~reading) && cred_capable(cred, LINUX_CAP_DAC_READ_SEARCH))
        return true;
    /* Even root executes only a file that somebody may execute. */
    return cred_capable(cred, LINUX_CAP_DAC_OVERRIDE) &&
           (is_directory || !(may & MAY_EXEC) || (inode->attr.mode & LINUX_S_IXUGO));
}

int inode_check_mode(const struct cred *cred, const struct inode *inode, unsigned may)
{
    uint32_t granted = inode->attr.mode;
    if (inode->attr.uid == cred->fsuid)
        granted >>= 6;
    else if (((granted ^ granted >> 3) & may) && cred_in_group(cred, inode->attr.gid))
        granted >>= 3;
    return !(may & ~granted) || capability_overrides(cred, inode, may) ? 0 : -EACCES;
}

int inode_permission_as(struct task *task, const struct cred *cred, struct inode *inode,
                        unsigned may)
{
    return unlikely(inode->ops->permission) ? inode->ops->permission(task, inode, may)
                                            : inode_check_mode(cred, inode, may);
}

int inode_permission(struct task *task, struct inode *inode, unsigned may)
{
    int err = inode_refresh(task, inode);
    return err < 0 ? err : inode_permission_as(task, task->cred, inode, may);
}

bool inode_owned_by(const struct inode *inode, const struct cred *cred)
{
    return inode->attr.uid == cred->fsuid || cred_capable(cred, LINUX_CAP_FOWNER);
}

int inode_deny_write(struct inode *inode)
{
    if (inode->writers > 0)
        return -ETXTBSY;
    inode->writers--;
    return 0;
}

void inode_allow_write(struct inode *inode)
{
    inode->writers++;
}
