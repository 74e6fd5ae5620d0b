/* How the VFS tells inotify of changes. Neither call blocks. */
#pragma once

#include "sentry/vfs/inode.h"

/* Reports IN_* bits, with IN_ISDIR if it applies, to the watchers of `inode`. `name` is the child
 * that it happened to, or NULL for the inode itself. IN_DELETE_SELF and IN_UNMOUNT also end the
 * watches. `unlinked` says that the child is open but has lost that name. Call only if
 * `inode->watches` is set; a watch holds its inode. */
void inotify_report(struct inode *inode, uint32_t mask, const char *name, uint32_t cookie,
                    bool unlinked);
/* For the two halves of a rename. */
uint32_t inotify_new_cookie(void);
