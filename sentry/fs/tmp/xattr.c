/* Extended attributes of tmpfs inodes. An inode has no more than one listing can name. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/tmp/attr.h"
#include "sentry/fs/tmp/internal.h"

struct xattr {
    struct list link;
    size_t name_bytes, value_bytes;
    char name[]; /* with its NUL, then the value */
};

static size_t xattr_cost(size_t name_bytes, size_t value_bytes)
{
    return sizeof(struct xattr) + name_bytes + value_bytes;
}

static struct xattr *xattr_find(struct tmp_inode *node, const char *name)
{
    list_for_each (xattr, &node->xattrs, struct xattr, link) {
        if (strcmp(xattr->name, name) == 0)
            return xattr;
    }
    return NULL;
}

static void xattr_free(struct tmp_inode *node, struct xattr *xattr)
{
    tmp_refund_metadata(node->inode.fs, xattr_cost(xattr->name_bytes, xattr->value_bytes));
    node->xattr_list_bytes -= xattr->name_bytes;
    list_remove(&xattr->link);
    mem_free(xattr);
}

static int xattr_add(struct tmp_inode *node, const char *name, const void *value, size_t size)
{
    size_t name_bytes = strlen(name) + 1;
    size_t cost = xattr_cost(name_bytes, size);
    struct xattr *xattr = mem_alloc(cost);
    if (!xattr || tmp_charge_metadata(node->inode.fs, cost) < 0) {
        mem_free(xattr);
        return -ENOSPC;
    }
    xattr->name_bytes = name_bytes;
    xattr->value_bytes = size;
    memcpy(xattr->name, name, name_bytes);
    memcpy(xattr->name + name_bytes, value, size);
    list_append(&node->xattrs, &xattr->link);
    node->xattr_list_bytes += name_bytes;
    return 0;
}

int tmp_getxattr(UNUSED struct task *task, struct inode *inode, const char *name,
                 struct buffer *out)
{
    const struct xattr *xattr = xattr_find(tmp_inode_of(inode), name);
    if (!xattr)
        return -ENODATA;
    buffer_append(out, xattr->name + xattr->name_bytes, xattr->value_bytes);
    return out->failed ? -ENOMEM : 0;
}

int tmp_setxattr(UNUSED struct task *task, struct inode *inode, const char *name, const void *value,
                 size_t size, int flags)
{
    struct tmp_inode *node = tmp_inode_of(inode);
    struct xattr *old = xattr_find(node, name);
    if (old && (flags & LINUX_XATTR_CREATE))
        return -EEXIST;
    if (!old && (!value || (flags & LINUX_XATTR_REPLACE)))
        return -ENODATA;
    if (!old && node->xattr_list_bytes + strlen(name) >= LINUX_XATTR_LIST_MAX)
        return -ENOSPC;

    int err = value ? xattr_add(node, name, value, size) : 0;
    if (err < 0)
        return err;
    if (old)
        xattr_free(node, old);
    attr_changed(inode);
    return 0;
}

int tmp_listxattr(UNUSED struct task *task, struct inode *inode, struct buffer *out)
{
    list_for_each (xattr, &tmp_inode_of(inode)->xattrs, struct xattr, link)
        buffer_append(out, xattr->name, xattr->name_bytes);
    return out->failed ? -ENOMEM : 0;
}

void tmp_free_xattrs(struct tmp_inode *node)
{
    list_for_each_safe (xattr, &node->xattrs, struct xattr, link)
        xattr_free(node, xattr);
}
