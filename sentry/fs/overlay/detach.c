/* In a stored project, what is moved or linked takes its data along. It could not go on leading to
 * its old name on the host, which `stockade apply` is about to remove. */
#include <string.h>

#include "sentry/fs/overlay/stored/stored.h"
#include "sentry/vfs/name_sink.h"

static int detach_file(struct task *task, struct overlay_node *node)
{
    if (inode_is_regular(&node->inode))
        return copy_up_data(task, node, INT64_MAX);
    AUTO(buffer) struct buffer target = {0};
    int err = copy_up_xattrs(task, node);
    if (err == 0 && inode_type(&node->inode) == LINUX_S_IFLNK)
        err = node->lower->ops->readlink(task, node->lower, &target);
    return err < 0 ? err : stored_detach(node, target.data);
}

/* Adds a directory to `dirs`, which holds no references: being anchored keeps them. */
static int detach_or_queue(struct task *task, struct overlay_node *node, struct buffer *dirs)
{
    if (node->own_data)
        return 0;
    if (!inode_is_directory(&node->inode))
        return detach_file(task, node);
    buffer_append(dirs, &node, sizeof(struct overlay_node *));
    return dirs->failed ? -ENOMEM : copy_up_xattrs(task, node);
}

static int detach_children(struct task *task, struct overlay_node *dir, struct buffer *dirs)
{
    AUTO(buffer) struct buffer names = {0};
    struct name_sink listing = name_sink_into(&names);
    int err = overlay_list(task, dir, &listing.sink);
    if (names.failed)
        return -ENOMEM;
    for (size_t at = 0; err == 0 && at < names.length; at += strlen(names.data + at) + 1) {
        struct lookup lookup = {
            .name = names.data + at, .rest = "", .valid_until_ns = DEADLINE_NEVER};
        err = overlay_lookup(task, &dir->inode, &lookup);
        AUTO(inode) struct inode *child = lookup.inode;
        if (err == 0)
            err = overlay_prepare(task, &dir->inode, lookup.name, child);
        if (err == 0)
            err = detach_or_queue(task, node_of(child), dirs);
        if (err == -ENOENT)
            err = 0;
    }
    return err;
}

int overlay_detach(struct task *task, struct overlay_node *node)
{
    if (!overlay_of(node)->copies_moves)
        return 0;
    AUTO(buffer) struct buffer dirs = {0};
    size_t done = 0;
    int err = detach_or_queue(task, node, &dirs);
    for (; err == 0 && done < dirs.length / sizeof(struct overlay_node *); done++)
        err = detach_children(task, ((struct overlay_node **)dirs.data)[done], &dirs);
    while (err == 0 && done > 0)
        err = stored_detach(((struct overlay_node **)dirs.data)[--done], NULL);
    return err;
}
