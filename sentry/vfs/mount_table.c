/* The table of mounts, as /proc shows it. */
#include <string.h>

#include "sentry/kernel/task.h"
#include "sentry/vfs/mount.h"

/* Fields are separated by spaces, so those and their kin become octal escapes. */
static void append_field(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (strchr(" \t\n\\", *text))
            buffer_printf(out, "\\%03o", *text);
        else
            buffer_append(out, text, 1);
    }
    buffer_puts(out, " ");
}

static void append_options(struct buffer *out, uint32_t flags)
{
    buffer_printf(out, "%s%s%s%s,relatime%s", flags & LINUX_MS_RDONLY ? "ro" : "rw",
                  flags & LINUX_MS_NOSUID ? ",nosuid" : "", flags & LINUX_MS_NODEV ? ",nodev" : "",
                  flags & LINUX_MS_NOEXEC ? ",noexec" : "",
                  flags & LINUX_MS_NOSYMFOLLOW ? ",nosymfollow" : "");
}

static void show_mount(const struct path *top, const char *point, struct buffer *out)
{
    append_field(out, top->mount->source);
    append_field(out, point);
    append_field(out, path_inode(top)->fs->type);
    append_options(out, path_mount_flags(top));
    buffer_puts(out, " 0 0\n");
}

static void show_mountinfo(const struct mount *mount, const char *point, struct buffer *out)
{
    const struct filesystem *fs = mount->root->inode->fs;
    const struct mount *parent = mount->point.mount ? mount->point.mount : mount;
    AUTO(buffer) struct buffer root = {0};
    path_append_name(&(struct path){mount_pseudo(), mount->root}, &(struct path){0}, &root);
    if (root.failed) {
        out->failed = true;
        return;
    }
    buffer_printf(out, "%d %d %u:%u ", mount->id, parent->id, LINUX_MAJOR(fs->dev),
                  LINUX_MINOR(fs->dev));
    append_field(out, root.data);
    append_field(out, point);
    append_options(out, mount->flags);
    buffer_puts(out, " - ");
    append_field(out, fs->type);
    append_field(out, mount->source);
    buffer_puts(out, fs->read_only ? "ro\n" : "rw\n");
}

void vfs_show_mounts(struct task *task, bool mountinfo, struct buffer *out)
{
    if (!task->fs)
        return;
    list_for_each (mount, mount_list(), struct mount, link) {
        struct path top = {mount, mount->root};
        AUTO(buffer) struct buffer point = {0};
        if (!path_append_name(&top, &task->fs->root, &point))
            continue;
        if (point.failed)
            out->failed = true;
        else if (mountinfo)
            show_mountinfo(mount, point.data, out);
        else
            show_mount(&top, point.data, out);
    }
}

void vfs_sync_all(struct task *task)
{
    /* Syncing blocks and the list may change meanwhile, so the place in it is kept by number. */
    for (int done = 0;;) {
        struct mount *next = NULL;
        list_for_each (mount, mount_list(), struct mount, link) {
            if (mount->id > done && mount->root->inode->fs->sync) {
                next = mount;
                break;
            }
        }
        if (!next)
            return;
        done = next->id;
        AUTO(inode) struct inode *root = inode_get(next->root->inode);
        root->fs->sync(task, root->fs);
    }
}
