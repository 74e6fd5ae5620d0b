/* inotify: how the VFS and filesystems tell of changes, and who listens. */
#pragma once

#include "abi/inotify.h"
#include "sentry/vfs/file.h"

/* Reports IN_* bits, with IN_ISDIR if it applies, to the watchers of `inode`. `name` is the child
 * that it happened to, or NULL for the inode itself. IN_DELETE_SELF and IN_UNMOUNT also end the
 * watches. `unlinked` says that the child is open but has lost that name. Call only if
 * `inode->watches` is set; a watch holds its inode. Never blocks, and needs no fiber. */
void inotify_report(struct inode *inode, uint32_t mask, const char *name, uint32_t cookie,
                    bool unlinked);
/* For the two halves of a rename. */
uint32_t inotify_new_cookie(void);

/* The arguments of one inotify_report. */
struct inode_event {
    uint32_t mask, cookie;
    const char *name;
    bool unlinked;
};

/* One watcher of an inode: a guest's watch, or a filesystem that is stacked on it. */
struct inode_listener {
    struct list link;
    /* Must not block, nor add or remove listeners. */
    void (*notify)(struct inode_listener *listener, const struct inode_event *event);
};

/* The caller keeps the inode alive while it listens. Both block. */
MUST_CHECK int inode_listen(struct inode *inode, struct inode_listener *listener);
void inode_unlisten(struct inode *inode, struct inode_listener *listener);

/* The system calls, after their arguments are decoded. The last two block. */
MUST_CHECK int inotify_file_new(uint32_t flags, struct file **out);
bool file_is_inotify(const struct file *file);
MUST_CHECK int inotify_watch_add(struct file *file, struct inode *inode, uint32_t mask);
MUST_CHECK int inotify_watch_remove(struct file *file, int32_t id);
