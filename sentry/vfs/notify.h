/* Which watchers hear of an event; private to the VFS. Nothing here blocks. */
#pragma once

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/inotify.h"

static inline uint32_t notify_mask_for(const struct inode *inode, uint32_t mask)
{
    return inode_is_directory(inode) ? mask | LINUX_IN_ISDIR : mask;
}

/* Tells the inode's own watchers. */
static inline void notify_self(struct inode *inode, uint32_t mask)
{
    if (unlikely(inode->watches))
        inotify_report(inode, mask, NULL, 0, false);
}

/* Tells a directory's watchers that `name`, which stands for `child`, came or went. */
static inline void notify_name(struct inode *dir, const char *name, const struct inode *child,
                               uint32_t mask, uint32_t cookie)
{
    if (unlikely(dir->watches))
        inotify_report(dir, notify_mask_for(child, mask), name, cookie, false);
}

/* Tells the watchers of a file and those of its directory. */
static inline void notify_path(const struct path *path, uint32_t mask)
{
    const struct dentry *dentry = path->dentry;
    if (!dentry)
        return;
    mask = notify_mask_for(dentry->inode, mask);
    if (dentry->parent && unlikely(dentry->parent->inode->watches))
        inotify_report(dentry->parent->inode, mask, dentry->name, 0, !dentry->cached);
    if (unlikely(dentry->inode->watches))
        inotify_report(dentry->inode, mask, NULL, 0, dentry_is_unlinked(dentry));
}
