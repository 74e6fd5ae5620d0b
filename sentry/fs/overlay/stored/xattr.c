/* Extended attributes of a stored layer, kept in memory in the journal's form. */
#include <string.h>

#include "sentry/fs/overlay/stored/volume.h"
#include "sentry/kernel/budget.h"

int upper_getxattr(UNUSED struct task *task, struct inode *inode, const char *name,
                   struct buffer *out)
{
    size_t at = 0;
    for (struct layer_xattr xattr; layer_next_xattr(&record_of(inode)->xattrs, &at, &xattr);) {
        if (strcmp(xattr.name, name) == 0) {
            buffer_append(out, xattr.value, xattr.size);
            return out->failed ? -ENOMEM : 0;
        }
    }
    return -ENODATA;
}

int upper_listxattr(UNUSED struct task *task, struct inode *inode, struct buffer *out)
{
    size_t at = 0;
    for (struct layer_xattr xattr; layer_next_xattr(&record_of(inode)->xattrs, &at, &xattr);)
        buffer_append(out, xattr.name, strlen(xattr.name) + 1);
    return out->failed ? -ENOMEM : 0;
}

int upper_setxattr(UNUSED struct task *task, struct inode *inode, const char *name,
                   const void *value, size_t size, int flags)
{
    struct stored_record *record = record_of(inode);
    AUTO(buffer) struct buffer kept = {0};
    size_t at = 0;
    size_t name_bytes = strlen(name) + 1;
    bool exists = false;
    for (struct layer_xattr xattr; layer_next_xattr(&record->xattrs, &at, &xattr);) {
        if (strcmp(xattr.name, name) == 0) {
            exists = true;
        } else {
            layer_append_xattr(&kept, &xattr);
            name_bytes += strlen(xattr.name) + 1;
        }
    }
    if (exists && (flags & LINUX_XATTR_CREATE))
        return -EEXIST;
    if (!exists && (!value || (flags & LINUX_XATTR_REPLACE)))
        return -ENODATA;
    if (value)
        layer_append_xattr(&kept, &(struct layer_xattr){name, value, (uint32_t)size});
    if (kept.failed || kept.length > LAYER_XATTRS_MAX || name_bytes > LINUX_XATTR_LIST_MAX)
        return -ENOSPC;
    if (kept.length > record->xattrs.length + disk_room())
        return disk_refuse(kept.length - record->xattrs.length);

    struct buffer old = record->xattrs;
    record->xattrs = kept;
    kept = old;
    record->has_dirty_xattrs = true;
    record_touch(record, record->xattrs.length);
    record_account(record);
    return 0;
}
