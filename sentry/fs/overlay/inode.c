/* The attributes of overlay inodes, and the host's changes to them. */
#include "sentry/fs/overlay/stored/stored.h"
#include "sentry/fs/tmp/attr.h"

static int overlay_refresh(struct task *task, struct inode *inode)
{
    struct overlay_node *node = node_of(inode);
    int err = inode_refresh(task, node_source(node));
    /* What is anchored stays, whatever has become of its lower inode. */
    if (err < 0 && !node->anchored)
        return err;
    node_follow(node);
    return 0;
}

static int resize(struct task *task, struct overlay_node *node, const struct inode_attr *attr)
{
    int err = copy_up_data(task, node, attr->size);
    if (err == 0)
        err = node->upper->ops->setattr(task, node->upper, NULL, ATTR_SIZE, attr);
    node_follow(node);
    return err;
}

static int overlay_setattr(struct task *task, struct inode *inode, UNUSED struct file *file,
                           unsigned fields, const struct inode_attr *attr)
{
    struct overlay_node *node = node_of(inode);
    int err = node_may_change(node, NULL);
    if (err == 0)
        err = fields & ATTR_SIZE ? resize(task, node, attr) : node_own_attr(node);
    if (err == 0)
        err = stored_hold(task, node);
    if (err < 0)
        return err;
    attr_apply(inode, fields, attr);
    node->changed = true;
    stored_note_node(node);
    return 0;
}

static int overlay_may_change(struct inode *inode, const char *name)
{
    return node_may_change(node_of(inode), name);
}

static int overlay_readlink(struct task *task, struct inode *inode, struct buffer *target)
{
    struct inode *source = node_source(node_of(inode));
    return source->ops->readlink(task, source, target);
}

static int overlay_open(struct task *task, struct inode *inode, uint32_t flags, struct file **out)
{
    if (inode_is_directory(inode))
        return overlay_open_dir(node_of(inode), flags, out);
    if (inode_is_regular(inode))
        return overlay_open_file(task, node_of(inode), flags, out);
    return -ENXIO;
}

static struct inode *xattr_holder(struct inode *inode)
{
    struct overlay_node *node = node_of(inode);
    return node->upper ? node->upper : node->lower;
}

/* A lower filesystem without extended attributes has none, and the overlay can add some. */
static int overlay_getxattr(struct task *task, struct inode *inode, const char *name,
                            struct buffer *out)
{
    struct inode *holder = xattr_holder(inode);
    int err = holder->ops->getxattr ? holder->ops->getxattr(task, holder, name, out) : -ENODATA;
    return err == -EOPNOTSUPP ? -ENODATA : err;
}

static int overlay_listxattr(struct task *task, struct inode *inode, struct buffer *out)
{
    struct inode *holder = xattr_holder(inode);
    int err = holder->ops->listxattr ? holder->ops->listxattr(task, holder, out) : 0;
    return err == -EOPNOTSUPP ? 0 : err;
}

static int overlay_setxattr(struct task *task, struct inode *inode, const char *name,
                            const void *value, size_t size, int flags)
{
    struct overlay_node *node = node_of(inode);
    int err = node_may_change(node, NULL);
    if (err == 0)
        err = copy_up_xattrs(task, node);
    if (err == 0)
        err = stored_hold(task, node);
    if (err == 0)
        err = node->upper->ops->setxattr(task, node->upper, name, value, size, flags);
    if (err < 0)
        return err;
    attr_changed(inode);
    node->changed = true;
    stored_note_node(node);
    return 0;
}

/* Whether the guest's own changes hide what the host did. */
static bool is_hidden(const struct overlay_node *node, const struct inode_event *event)
{
    uint32_t of_contents = LINUX_IN_MODIFY | LINUX_IN_CLOSE_WRITE | LINUX_IN_Q_OVERFLOW;
    if (event->name) {
        const struct name_entry *entry = names_find(&node->names, event->name);
        if (!entry)
            return false;
        if (!entry->inode)
            return true;
        node = node_of(entry->inode);
    }
    if (node->own_data)
        return true;
    if (event->mask & LINUX_IN_ATTRIB)
        return node->own_attr;
    return node->anchored && !(event->mask & of_contents);
}

static void forward_event(struct inode_listener *listener, const struct inode_event *event)
{
    struct overlay_node *node = container_of(listener, struct overlay_node, lower_listener);
    if (node->inode.watches && !is_hidden(node, event))
        inotify_report(&node->inode, event->mask, event->name, event->cookie, event->unlinked);
}

static void overlay_watch(struct inode *inode, bool watched)
{
    struct overlay_node *node = node_of(inode);
    struct inode_listener *listener = &node->lower_listener;
    listener->notify = forward_event;
    if (watched && !node->own_data && list_empty(&listener->link))
        IGNORE(inode_listen(node->lower, listener));
    else if (!watched && !list_empty(&listener->link))
        inode_unlisten(node->lower, listener);
}

static bool overlay_is_settled(const struct inode *inode)
{
    const struct overlay_node *node = container_of(inode, struct overlay_node, inode);
    return !node->own_attr && node->names.by_name.count == 0 && node->lower &&
           node->lower->ops->is_settled && node->lower->ops->is_settled(node->lower);
}

static int overlay_list_attrs(struct inode *dir, size_t most, struct attr_sink *sink)
{
    struct inode *lower = node_of(dir)->lower;
    return lower->ops->list_attrs(lower, most, sink);
}

const struct inode_ops overlay_inode_ops = {
    .lookup = overlay_lookup,
    .create = overlay_create,
    .link = overlay_link,
    .remove = overlay_remove,
    .rename = overlay_rename,
    .readlink = overlay_readlink,
    .refresh = overlay_refresh,
    .setattr = overlay_setattr,
    .open = overlay_open,
    .getxattr = overlay_getxattr,
    .setxattr = overlay_setxattr,
    .listxattr = overlay_listxattr,
    .may_change = overlay_may_change,
    .watch = overlay_watch,
    .is_settled = overlay_is_settled,
    .list_attrs = overlay_list_attrs,
    .release = node_release,
};
