/* The listeners of an inode. */
#include "base/alloc.h"
#include "platform/platform.h"
#include "sentry/vfs/inotify.h"

struct inode_watches {
    struct list listeners;
};

int inode_listen(struct inode *inode, struct inode_listener *listener)
{
    bool first = !inode->watches;
    if (first) {
        inode->watches = MEM_NEW(struct inode_watches);
        if (!inode->watches)
            return -ENOMEM;
        list_init(&inode->watches->listeners);
        platform_paths_changed();
    }
    list_append(&inode->watches->listeners, &listener->link);
    if (first && inode->ops->watch)
        inode->ops->watch(inode, true);
    return 0;
}

void inode_unlisten(struct inode *inode, struct inode_listener *listener)
{
    list_remove(&listener->link);
    if (!list_empty(&inode->watches->listeners))
        return;
    mem_free(TAKE(inode->watches));
    if (inode->ops->watch)
        inode->ops->watch(inode, false);
}

void inotify_report(struct inode *inode, uint32_t mask, const char *name, uint32_t cookie,
                    bool unlinked)
{
    struct inode_event event = {.mask = mask, .cookie = cookie, .name = name, .unlinked = unlinked};
    list_for_each (listener, &inode->watches->listeners, struct inode_listener, link)
        listener->notify(listener, &event);
}

uint32_t inotify_new_cookie(void)
{
    static uint32_t last;
    if (++last == 0)
        last = 1;
    return last;
}
