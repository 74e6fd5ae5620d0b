/* The upper inodes of a stored layer: a file's bytes, wherever they are. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/fs/host/transfer.h"
#include "sentry/fs/overlay/stored/volume.h"
#include "sentry/fs/synthetic.h"
#include "sentry/kernel/budget.h"
#include "sentry/mm/mm.h"

#define BYTES_CAPACITY_MIN 64

void upper_drop_bytes(struct stored_record *record)
{
    mem_free(TAKE(record->bytes));
    record->capacity = 0;
    if (record->journal)
        host_fd_put(TAKE(record->journal));
}

int upper_take_bytes(struct stored_record *record, size_t size)
{
    size_t length = (size_t)record->upper.attr.size;
    size = MAX(MAX(size, length), BYTES_CAPACITY_MIN);
    if (size <= record->capacity)
        return 0;
    size_t capacity = MIN(MAX(size, 2 * record->capacity), LAYER_INLINE_MAX);
    AUTO(mem) char *bytes = mem_alloc(capacity);
    if (!bytes)
        return -ENOSPC;
    if (record->bytes)
        memcpy(bytes, record->bytes, length);
    else if (length > 0 && journal_read(record->journal->fd, bytes, length, record->offset) < 0)
        return -EIO;
    upper_drop_bytes(record);
    record->bytes = TAKE(bytes);
    record->capacity = capacity;
    return 0;
}

/* How far the file may grow within the disk limit. */
static int64_t inline_reach(const struct stored_record *record)
{
    if (records_are_made)
        return LAYER_INLINE_MAX;
    return (int64_t)(ALIGN_UP((uint64_t)record->upper.attr.size, PAGE_BYTES) +
                     ALIGN_DOWN(disk_room(), PAGE_BYTES));
}

/* Readies the heap for a file of `size`, with zeros beyond its present end. */
static int grow_inline(struct stored_record *record, int64_t size)
{
    int64_t old_size = record->upper.attr.size;
    bool was_dirty = record->bytes;
    int err = upper_take_bytes(record, (size_t)size);
    if (err < 0)
        return err;
    if (size > old_size)
        memset(record->bytes + old_size, 0, (size_t)(size - old_size));
    record_touch(record, (size_t)(was_dirty ? MAX(size - old_size, 0) : MAX(size, old_size)));
    return 0;
}

static void set_inline_size(struct stored_record *record, int64_t size)
{
    record->upper.attr.size = size;
    record_account(record);
}

static int64_t write_inline(struct stored_record *record, struct file_io *io)
{
    if (io->offset >= inline_reach(record))
        return disk_refuse(PAGE_BYTES);
    size_t length = MIN(guest_io_left(io->data), (size_t)(inline_reach(record) - io->offset));
    int64_t count = grow_inline(record, io->offset + (int64_t)length);
    if (count == 0)
        count = guest_io_get(io->data, record->bytes + io->offset, length);
    if (count > 0)
        set_inline_size(record, MAX(record->upper.attr.size, io->offset + count));
    return count;
}

/* How much of a write at `offset` the disk limit allows: the room, and what is there already. */
static uint64_t blob_allowance(const struct host_fd *host, const struct inode_attr *attr,
                               int64_t offset, size_t length)
{
    uint64_t room = ALIGN_DOWN(disk_room(), PAGE_BYTES);
    if (room >= length + 2 * PAGE_BYTES || records_are_made)
        return length;
    int64_t hole = host_call(SYS_lseek, host->fd, offset, LINUX_SEEK_HOLE);
    bool is_held = hole > offset || (offset == attr->size && attr->blocks > 0);
    uint64_t reach = is_held ? ALIGN_UP((uint64_t)MAX(hole, offset), PAGE_BYTES)
                             : ALIGN_DOWN((uint64_t)offset, PAGE_BYTES);
    /* What fallocate has reserved looks like a hole. */
    if (attr->blocks >= attr->size / BLOCK_BYTES)
        reach = MAX(reach, (uint64_t)attr->blocks * BLOCK_BYTES);
    return reach + room - MIN(reach + room, (uint64_t)offset);
}

static int64_t write_blob(struct stored_record *record, struct file_io *io)
{
    AUTO(host_fd) struct host_fd *host = NULL;
    int err = blob_begin_change(record, INT64_MAX, &host);
    if (err < 0)
        return err;
    struct guest_io allowed = *io->data;
    guest_io_limit(&allowed,
                   blob_allowance(host, &record->upper.attr, io->offset, guest_io_left(&allowed)));
    int64_t count = guest_io_left(&allowed) ? guest_io_pwrite(&allowed, host->fd, io->offset)
                                            : disk_refuse(PAGE_BYTES);
    blob_end_change(record, host);
    if (count > 0)
        guest_io_skip(io->data, (size_t)count);
    return count;
}

/* Call without the record's lock, after a change that may have given it another blob. */
static void renew_maps(struct stored_record *record)
{
    if (record->has_stale_maps) {
        record->has_stale_maps = false;
        mm_remap_shared(&record->node->inode);
    }
}

static int64_t write_locked(struct task *task, struct stored_record *record, struct file_io *io)
{
    MUTEX_GUARD(&record->lock);
    int err = inode_refresh(task, &record->upper);
    if (err < 0)
        return err;
    if (io->append)
        io->offset = record->upper.attr.size;
    if (io->offset == INT64_MAX)
        return -EFBIG;
    guest_io_limit(io->data, (size_t)(INT64_MAX - io->offset));
    bool fits =
        !record->is_blob && (uint64_t)io->offset + guest_io_left(io->data) <= LAYER_INLINE_MAX;
    int64_t count = fits ? write_inline(record, io) : write_blob(record, io);
    io->offset += MAX(count, 0);
    return count;
}

static int64_t upper_write(struct task *task, struct file *file, struct file_io *io)
{
    struct stored_record *record = record_of(file->inode);
    struct stored_volume *volume = volume_of(record);
    budget_await_io(task);
    int64_t count = volume_throttle(volume);
    if (count == 0)
        count = write_locked(task, record, io);
    /* The host's disk may be full of what the guest has just removed. */
    if (count == -ENOSPC && volume->doomed.length > 0 && volume_commit(volume, true) == 0)
        count = write_locked(task, record, io);
    renew_maps(record);
    return budget_pace_io(task, count);
}

static int64_t read_inline(const struct stored_record *record, struct file_io *io)
{
    int64_t size = record->upper.attr.size;
    if (io->offset >= size)
        return 0;
    if (record->bytes)
        return guest_io_put(io->data, record->bytes + io->offset, (size_t)(size - io->offset));
    AUTO(host_fd) struct host_fd *journal = host_fd_get(record->journal);
    struct guest_io within = *io->data;
    guest_io_limit(&within, (size_t)(size - io->offset));
    int64_t count = guest_io_pread(&within, journal->fd, record->offset + io->offset);
    if (count > 0)
        guest_io_skip(io->data, (size_t)count);
    return count;
}

static int64_t upper_read(struct task *task, struct file *file, struct file_io *io)
{
    struct stored_record *record = record_of(file->inode);
    AUTO(host_fd) struct host_fd *host = NULL;
    int64_t count =
        record->is_blob ? blob_get_reader(record, false, &host) : read_inline(record, io);
    if (host)
        count = guest_io_pread(io->data, host->fd, io->offset);
    io->offset += MAX(count, 0);
    return budget_pace_io(task, count);
}

static int64_t upper_seek(struct task *task, struct file *file, int64_t offset, int whence)
{
    struct stored_record *record = record_of(file->inode);
    AUTO(host_fd) struct host_fd *host = NULL;
    int err = record->is_blob ? blob_get_reader(record, false, &host) : 0;
    if (err < 0)
        return err;
    return host ? host_call(SYS_lseek, host->fd, offset, whence)
                : file_seek(task, file, offset, whence);
}

static int resize_locked(struct stored_record *record, int64_t size)
{
    MUTEX_GUARD(&record->lock);
    if (!record->is_blob && size <= MIN((int64_t)LAYER_INLINE_MAX, inline_reach(record))) {
        int err = size == record->upper.attr.size ? 0 : grow_inline(record, size);
        if (err == 0)
            set_inline_size(record, size);
        return err;
    }
    AUTO(host_fd) struct host_fd *host = NULL;
    int err = blob_begin_change(record, size, &host);
    if (err < 0)
        return err;
    err = (int)HOST_CALL_PACED(HOST_PACE_BRISK, SYS_ftruncate, host->fd, size);
    blob_end_change(record, host);
    return err;
}

/* The overlay keeps all other attributes. */
static int upper_setattr(UNUSED struct task *task, struct inode *inode, UNUSED struct file *file,
                         UNUSED unsigned fields, const struct inode_attr *attr)
{
    int err = resize_locked(record_of(inode), attr->size);
    renew_maps(record_of(inode));
    return err;
}

static int allocate_locked(struct stored_record *record, int mode, int64_t offset, int64_t length)
{
    MUTEX_GUARD(&record->lock);
    AUTO(host_fd) struct host_fd *host = NULL;
    int err = blob_begin_change(record, INT64_MAX, &host);
    if (err < 0)
        return err;
    if (!(mode & LINUX_FALLOC_FL_PUNCH_HOLE) &&
        blob_allowance(host, &record->upper.attr, offset, (size_t)length) < (uint64_t)length)
        err = disk_refuse((uint64_t)length);
    else
        err = host_allocate(host->fd, mode, offset, length);
    blob_end_change(record, host);
    return err;
}

static int upper_allocate(UNUSED struct task *task, struct file *file, int mode, int64_t offset,
                          int64_t length)
{
    if (mode & ~(LINUX_FALLOC_FL_KEEP_SIZE | LINUX_FALLOC_FL_PUNCH_HOLE))
        return -EOPNOTSUPP;
    if (length > INT64_MAX - offset)
        return -EFBIG;
    int err = allocate_locked(record_of(file->inode), mode, offset, length);
    renew_maps(record_of(file->inode));
    return err;
}

static int get_writer(struct stored_record *record, struct host_fd **out)
{
    MUTEX_GUARD(&record->lock);
    int err = blob_begin_change(record, INT64_MAX, out);
    if (err == 0)
        blob_end_change(record, *out);
    return err;
}

static int upper_map(UNUSED struct task *task, struct file *file, struct file_mapping *mapping)
{
    struct stored_record *record = record_of(file->inode);
    int err =
        record->is_blob && !mapping->may_write ? blob_get_reader(record, true, &mapping->host) : 0;
    if (err < 0 || mapping->host)
        return err;
    AUTO(host_fd) struct host_fd *writer = NULL;
    err = get_writer(record, &writer);
    renew_maps(record);
    if (err < 0)
        return err;
    if (mapping->may_write)
        mapping->host = TAKE(writer);
    else
        err = blob_get_reader(record, true, &mapping->host);
    return err == 0 && !mapping->host ? -EIO : err;
}

static int upper_sync(UNUSED struct task *task, struct file *file, bool data_only)
{
    struct stored_record *record = record_of(file->inode);
    struct stored_volume *volume = volume_of(record);
    AUTO(host_fd) struct host_fd *host = NULL;
    int err = record->is_blob ? blob_get_reader(record, false, &host) : 0;
    if (host)
        err = host_flush(host->fd, true);
    if (err < 0 || (host && data_only && volume->changes == volume->synced_changes))
        return err;
    return volume_commit(volume, true);
}

static const struct file_ops upper_file_ops = {
    .read = upper_read,
    .write = upper_write,
    .seek = upper_seek,
    .map = upper_map,
    .sync = upper_sync,
    .allocate = upper_allocate,
    .release = file_free,
};

static int upper_open(UNUSED struct task *task, struct inode *inode, uint32_t flags,
                      struct file **out)
{
    return synthetic_file_new(&upper_file_ops, inode, flags, out);
}

static int upper_readlink(UNUSED struct task *task, struct inode *inode, struct buffer *target)
{
    const struct stored_record *record = record_of(inode);
    size_t length = (size_t)inode->attr.size;
    if (!record->bytes && !record->journal)
        return -EIO; /* A link is stored with its target, so the journal is wrong. */
    AUTO(mem) char *copy = record->bytes ? NULL : mem_alloc(length);
    if (!record->bytes &&
        (!copy || journal_read(record->journal->fd, copy, length, record->offset)))
        return copy ? -EIO : -ENOMEM;
    buffer_append(target, copy ? copy : record->bytes, length);
    return target->failed ? -ENOMEM : 0;
}

/* Only a blob that has not been opened yet has expired: the host knows its size best. */
static int upper_refresh(UNUSED struct task *task, struct inode *inode)
{
    AUTO(host_fd) struct host_fd *host = NULL;
    return blob_get_reader(record_of(inode), false, &host);
}

static void upper_release(struct inode *inode)
{
    struct stored_record *record = record_of(inode);
    blob_release(record);
    upper_drop_bytes(record);
    buffer_cleanup(&record->xattrs);
    mem_free(record);
}

const struct inode_ops upper_ops = {
    .readlink = upper_readlink,
    .refresh = upper_refresh,
    .setattr = upper_setattr,
    .open = upper_open,
    .getxattr = upper_getxattr,
    .setxattr = upper_setxattr,
    .listxattr = upper_listxattr,
    .release = upper_release,
};

static int set_target(struct stored_record *record, const char *target)
{
    size_t length = strlen(target);
    int err = grow_inline(record, (int64_t)length);
    if (err < 0)
        return err;
    memcpy(record->bytes, target, length);
    set_inline_size(record, (int64_t)length);
    return 0;
}

int stored_make_upper(struct overlay_node *node, const struct new_inode *spec, struct inode **out)
{
    const char *target = (spec->mode & LINUX_S_IFMT) == LINUX_S_IFLNK ? spec->target : NULL;
    uint64_t cost = RECORD_CHARGE_BYTES + (target ? strlen(target) : 0);
    int err = volume_throttle(overlay_of(node)->volume);
    /* A sandbox that is over its limit must still start, so that files can be removed. */
    if (err < 0 || (cost > disk_room() && !records_are_made))
        return err < 0 ? err : disk_refuse(cost);
    if (!node->record) {
        if (!record_new(node, 0))
            return -ENOSPC;
        node->record->is_made = records_are_made;
    }
    struct stored_record *record = node->record;
    if (inode_is_directory(&node->inode))
        record->upper.attr.size = PAGE_BYTES;
    err = target ? set_target(record, target) : 0;
    if (err < 0)
        return err;
    record_account(record);
    *out = inode_get(&record->upper);
    return 0;
}

int stored_detach(struct overlay_node *node, const char *target)
{
    int err = target ? set_target(node->record, target) : 0;
    if (err < 0)
        return err;
    node->own_data = true;
    node->record->origin = NULL;
    node_follow(node);
    stored_note_node(node);
    return 0;
}
