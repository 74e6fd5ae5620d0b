/* Open regular files of an overlay. Opening copies nothing; the first change does. */
#include "base/alloc.h"
#include "sentry/fs/overlay/stored/stored.h"
#include "sentry/fs/tmp/attr.h"

int layer_open(struct task *task, struct inode *inode, bool writable, struct file **out)
{
    uint32_t flags = (writable ? LINUX_O_RDWR : LINUX_O_RDONLY) | LINUX_O_LARGEFILE;
    return inode->ops->open(task, inode, flags, out);
}

/* A reference to the file that has the data now. */
static int backing_get(struct task *task, struct overlay_node *node, struct file **out)
{
    while (!node->backing) {
        bool own_data = node->own_data;
        AUTO(file) struct file *opened = NULL;
        int err = layer_open(task, node_source(node), own_data, &opened);
        if (err < 0)
            return err;
        if (!node->backing && own_data == node->own_data)
            node->backing = TAKE(opened);
    }
    *out = file_get(node->backing);
    return 0;
}

static int backing_get_writable(struct task *task, struct overlay_node *node, struct file **out)
{
    int err = copy_up_data(task, node, INT64_MAX);
    if (err == 0)
        err = stored_hold(task, node);
    return err < 0 ? err : backing_get(task, node, out);
}

static void note_modified(struct overlay_node *node)
{
    node_follow(node);
    attr_modified(&node->inode);
    node->changed = true;
    stored_note_write(node);
}

static int64_t overlay_read(struct task *task, struct file *file, struct file_io *io)
{
    struct overlay_node *node = node_of(file->inode);
    AUTO(file) struct file *backing = NULL;
    int err = backing_get(task, node, &backing);
    if (err < 0)
        return err;
    if (node->own_attr)
        attr_file_accessed(file);
    return backing->ops->read(task, backing, io);
}

static int64_t overlay_write(struct task *task, struct file *file, struct file_io *io)
{
    if (guest_io_left(io->data) == 0)
        return 0;
    AUTO(file) struct file *backing = NULL;
    int64_t result = backing_get_writable(task, node_of(file->inode), &backing);
    if (result == 0)
        result = backing->ops->write(task, backing, io);
    if (result > 0)
        note_modified(node_of(file->inode));
    return result;
}

static enum write_outlook overlay_outlook(struct file *file)
{
    const struct overlay_node *node = node_of(file->inode);
    struct file *backing = node->own_data && !overlay_of(node)->volume ? node->backing : NULL;
    return backing && backing->ops->outlook ? backing->ops->outlook(backing) : WRITES_UNSURE;
}

static int overlay_allocate(struct task *task, struct file *file, int mode, int64_t offset,
                            int64_t length)
{
    AUTO(file) struct file *backing = NULL;
    int err = backing_get_writable(task, node_of(file->inode), &backing);
    if (err == 0)
        err = backing->ops->allocate(task, backing, mode, offset, length);
    if (err == 0)
        note_modified(node_of(file->inode));
    return err;
}

static int64_t overlay_seek(struct task *task, struct file *file, int64_t offset, int whence)
{
    if (whence != LINUX_SEEK_DATA && whence != LINUX_SEEK_HOLE)
        return file_seek(task, file, offset, whence);
    AUTO(file) struct file *backing = NULL;
    int err = backing_get(task, node_of(file->inode), &backing);
    return err < 0 ? err : backing->ops->seek(task, backing, offset, whence);
}

static int overlay_map(struct task *task, struct file *file, struct file_mapping *mapping)
{
    struct overlay_node *node = node_of(file->inode);
    AUTO(file) struct file *backing = NULL;
    int err = mapping->may_write ? backing_get_writable(task, node, &backing)
                                 : backing_get(task, node, &backing);
    if (err == 0)
        err = backing->ops->map(task, backing, mapping);
    if (err < 0)
        return err;
    if (mapping->writes)
        note_modified(node);
    else if (node->own_data)
        node_follow(node);
    return 0;
}

int overlay_sync_names(UNUSED struct task *task, struct file *file, UNUSED bool data_only)
{
    struct stored_volume *volume = overlay_of(node_of(file->inode))->volume;
    return volume ? stored_sync(volume, false) : 0;
}

static int overlay_sync(struct task *task, struct file *file, bool data_only)
{
    struct overlay_node *node = node_of(file->inode);
    if (!node->own_data)
        return overlay_sync_names(task, file, data_only);
    AUTO(file) struct file *backing = NULL;
    int err = backing_get(task, node, &backing);
    return err < 0 ? err : backing->ops->sync(task, backing, data_only);
}

static void overlay_file_release(struct file *file)
{
    struct overlay_node *node = node_of(file->inode);
    mem_free(file);
    if (--node->opens == 0 && node->backing)
        file_put(TAKE(node->backing));
}

static const struct file_ops overlay_file_ops = {
    .read = overlay_read,
    .write = overlay_write,
    .outlook = overlay_outlook,
    .seek = overlay_seek,
    .map = overlay_map,
    .sync = overlay_sync,
    .allocate = overlay_allocate,
    .release = overlay_file_release,
};

int overlay_open_file(struct task *task, struct overlay_node *node, uint32_t flags,
                      struct file **out)
{
    AUTO(file) struct file *file = MEM_NEW(struct file);
    if (!file)
        return -ENOMEM;
    file_init(file, &overlay_file_ops, &node->inode, flags);
    node->opens++;

    int err = file_writable(file) ? node_may_change(node, NULL) : 0;
    /* The lower file is opened now, so that the host cannot take it away before it is read. */
    AUTO(file) struct file *backing = NULL;
    if (err == 0 && !node->own_data && file_readable(file) && !(flags & LINUX_O_TRUNC))
        err = backing_get(task, node, &backing);
    if (node_is_shut_but_empty(node, err))
        err = copy_up_data(task, node, 0);
    if (err == 0)
        *out = TAKE(file);
    return err;
}
