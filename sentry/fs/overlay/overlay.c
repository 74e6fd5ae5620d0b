/* An overlay as a whole. */
#include "sentry/fs/overlay/overlay.h"

#include <linux/magic.h>

#include "base/alloc.h"
#include "sentry/fs/overlay/stored/stored.h"
#include "sentry/fs/tmp/tmpfs.h"

static int overlay_usage(struct filesystem *fs, struct fs_usage *usage)
{
    struct filesystem *store = container_of(fs, struct overlay, fs)->upper_fs;
    int err = store->usage(store, usage);
    usage->magic = fs->magic;
    return err;
}

static void overlay_release(struct filesystem *fs)
{
    struct overlay *overlay = container_of(fs, struct overlay, fs);
    if (overlay->store)
        inode_put(overlay->store);
    hash_destroy(&overlay->by_lower);
    mem_free(overlay);
}

/* Its one reference is the caller's. */
static struct overlay *overlay_begin(void)
{
    struct overlay *overlay = MEM_NEW(struct overlay);
    if (overlay) {
        filesystem_init(&overlay->fs, "overlay", OVERLAYFS_SUPER_MAGIC);
        overlay->fs.usage = overlay_usage;
        overlay->fs.release = overlay_release;
    }
    return overlay;
}

int overlay_new(struct inode *lower, struct inode **root)
{
    struct overlay *overlay = overlay_begin();
    if (!overlay)
        return -ENOMEM;
    int err = tmpfs_new(0, 0, 0, 0, &overlay->store);
    if (err == 0) {
        overlay->upper_fs = overlay->store->fs;
        struct overlay_node *node = node_for_lower(overlay, lower, NULL, NULL);
        if (node)
            *root = &node->inode;
        else
            err = -ENOMEM;
    }
    filesystem_put(&overlay->fs);
    return err;
}

static int overlay_sync_all(UNUSED struct task *task, struct filesystem *fs)
{
    return stored_sync(container_of(fs, struct overlay, fs)->volume, true);
}

struct overlay_node *overlay_new_stored(struct stored_volume *volume, struct filesystem *upper_fs,
                                        struct inode *lower)
{
    struct overlay *overlay = overlay_begin();
    if (!overlay)
        return NULL;
    overlay->volume = volume;
    overlay->upper_fs = upper_fs;
    overlay->fs.sync = overlay_sync_all;
    struct overlay_node *root =
        lower ? node_for_lower(overlay, lower, NULL, NULL) : node_new(overlay);
    if (root && !lower)
        root->inode.attr.mode = LINUX_S_IFDIR;
    filesystem_put(&overlay->fs);
    return root;
}

bool filesystem_is_overlay(const struct filesystem *fs)
{
    return fs->usage == overlay_usage;
}

bool overlay_changed(struct inode *root, bool (*ignored)(const char *dir_name, const char *name))
{
    struct overlay_node *pending = node_of(root);
    if (overlay_of(pending)->volume && !overlay_of(pending)->is_touched)
        return false;
    if (pending->changed)
        return true;
    pending->next_visit = NULL;
    pending->visit_name = "";
    while (pending) {
        const struct overlay_node *node = pending;
        pending = node->next_visit;
        for (const struct name_entry *entry = names_from(&node->names, 0); entry;
             entry = names_next(entry)) {
            if (ignored(node->visit_name, entry->name))
                continue;
            if ((entry->flags & ENTRY_CHANGED) || (entry->inode && node_of(entry->inode)->changed))
                return true;
            if (entry->inode && inode_is_directory(entry->inode)) {
                struct overlay_node *child = node_of(entry->inode);
                child->next_visit = pending;
                child->visit_name = entry->name;
                pending = child;
            }
        }
    }
    return false;
}
