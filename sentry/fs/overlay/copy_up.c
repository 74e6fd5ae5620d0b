/* Copying a lower file's extended attributes and data to the store, each only when it is about to
 * be changed. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/overlay/stored/stored.h"
#include "sentry/mm/mm.h"

#define COPY_BYTES (64 * KIB)

/* Those that the host will not show are left behind. */
static int copy_xattrs(struct task *task, struct inode *lower, struct inode *upper)
{
    AUTO(buffer) struct buffer names = {0};
    if (!lower->ops->listxattr || lower->ops->listxattr(task, lower, &names) < 0)
        return 0;
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        AUTO(buffer) struct buffer value = {0};
        if (lower->ops->getxattr(task, lower, names.data + at, &value) < 0)
            continue;
        int err = upper->ops->setxattr(task, upper, names.data + at, value.data ? value.data : "",
                                       value.length, 0);
        if (err < 0)
            return err;
    }
    return 0;
}

static int make_upper(struct task *task, struct overlay_node *node)
{
    if (node->upper)
        return 0;
    struct new_inode spec = {.mode = LINUX_S_IFREG | 0600, .open_flags = -1};
    AUTO(inode) struct inode *upper = NULL;
    /* A volume needs it anchored first. */
    int err = overlay_of(node)->volume ? node_own_attr(node) : 0;
    if (err == 0)
        err = node_make_upper(task, node, &spec, &upper);
    if (err == 0)
        err = copy_xattrs(task, node->lower, upper);
    if (err == 0)
        err = node_own_attr(node);
    if (err == 0)
        node->upper = TAKE(upper);
    stored_note_node(node);
    return err;
}

int copy_up_xattrs(struct task *task, struct overlay_node *node)
{
    MUTEX_GUARD(&node->copy_lock);
    return make_upper(task, node);
}

static int resize(struct task *task, struct inode *inode, int64_t size)
{
    return inode->ops->setattr(task, inode, NULL, ATTR_SIZE, &(struct inode_attr){.size = size});
}

/* Copies the next piece of data at or after `*offset`, and returns its length, or 0 at the end. */
static int64_t copy_piece(struct task *task, struct file *from, struct file *to, int64_t *offset,
                          int64_t limit, char *bytes)
{
    int64_t start = from->ops->seek(task, from, *offset, LINUX_SEEK_DATA);
    if (start == -ENXIO || start >= limit)
        return 0;
    start = MAX(start, *offset);

    struct guest_io data = guest_io_buffer(bytes, MIN(COPY_BYTES, (uint64_t)(limit - start)));
    int64_t count = from->ops->read(task, from, &(struct file_io){.data = &data, .offset = start});
    if (count <= 0)
        return count;
    data = guest_io_buffer(bytes, (size_t)count);
    int64_t written = to->ops->write(task, to, &(struct file_io){.data = &data, .offset = start});
    if (written != count)
        return written < 0 ? written : -ENOSPC;
    *offset = start + count;
    return count;
}

static int copy_data(struct task *task, struct overlay_node *node, struct file *to, int64_t limit)
{
    AUTO(file) struct file *from = node->backing ? file_get(node->backing) : NULL;
    int err = from ? 0 : layer_open(task, node->lower, false, &from);
    if (err < 0)
        return node_is_shut_but_empty(node, err) ? 0 : err;
    AUTO(mem) char *bytes = mem_alloc(COPY_BYTES);
    if (!bytes)
        return -ENOMEM;

    int64_t offset = 0;
    int64_t count = 1;
    while (count > 0)
        count = copy_piece(task, from, to, &offset, limit, bytes);
    if (count < 0)
        return (int)count;
    /* The file may end in a hole. */
    int64_t size = MIN(node->lower->attr.size, limit);
    return size > offset ? resize(task, node->upper, size) : 0;
}

int copy_up_data(struct task *task, struct overlay_node *node, int64_t limit)
{
    if (node->own_data)
        return 0;
    MUTEX_GUARD(&node->copy_lock);
    if (node->own_data)
        return 0;

    AUTO(file) struct file *upper = NULL;
    int err = make_upper(task, node);
    if (err == 0)
        err = layer_open(task, node->upper, true, &upper);
    if (err < 0)
        return err;
    err = limit > 0 ? copy_data(task, node, upper, limit) : 0;
    if (err < 0) {
        IGNORE(resize(task, node->upper, 0));
        return err;
    }

    AUTO(file) UNUSED struct file *lower = TAKE(node->backing);
    if (node->opens > 0)
        node->backing = TAKE(upper);
    node->own_data = true;
    node_follow(node);
    stored_note_node(node);
    if (!list_empty(&node->inode.shared_maps))
        mm_remap_shared(&node->inode);
    return 0;
}
