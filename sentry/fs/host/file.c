/* Open regular files of a host tree. Reads, writes and maps go straight to a donated descriptor.
 * Files that only read share their inode's reader; each one that writes has its own. */
#include <sys/uio.h>

#include "base/alloc.h"
#include "sentry/fs/host/hostfs.h"
#include "sentry/fs/host/transfer.h"
#include "sentry/kernel/budget.h"

static const struct file_ops host_file_ops;

static struct host_file *host_file_of(struct file *file)
{
    return container_of(file, struct host_file, file);
}

struct host_fd *host_any_descriptor(const struct host_inode *inode)
{
    const struct host_file *file = list_first(&inode->files, struct host_file, link);
    return file && file->host ? file->host : inode->reader;
}

static enum host_pace pace_of(const struct file *file)
{
    return host_is_slow(host_inode_of(file->inode)) ? HOST_PACE_SLOW : HOST_PACE_BRISK;
}

#define FILE_CHANGE(file)                                                                          \
    HOST_CHANGE(host_inode_of((file)->inode), .inodes = {host_inode_of((file)->inode)})

/* Gives a file that was opened on bytes read ahead a descriptor. Blocks. */
static int need_descriptor(struct file *base)
{
    struct host_file *file = host_file_of(base);
    struct host_inode *inode = host_inode_of(base->inode);
    int err = file->host ? 0 : host_need_reader(inode);
    if (err == 0 && !file->host)
        file->host = host_fd_get(inode->reader);
    return err;
}

/* Once the bytes are old, the host is asked. If it has lost the file meanwhile, they still serve.
 */
static bool reads_from_bytes(struct file *base)
{
    const struct host_file *file = host_file_of(base);
    return !file->host &&
           (file->bytes->valid_until_ns > cache_now_ns() || need_descriptor(base) < 0);
}

static int64_t transfer(struct file *file, struct file_io *io, bool writes)
{
    int fd = host_file_of(file)->host->fd;
    bool appends = writes && io->append;
    int64_t count;
    if (appends || pace_of(file) == HOST_PACE_SLOW) {
        struct host_transfer how = {.fd = fd,
                                    .offset = appends ? AT_POSITION : io->offset,
                                    .flags = appends ? RWF_APPEND : 0,
                                    .pace = pace_of(file),
                                    .most = HOST_TRANSFER_MAX,
                                    .writes = writes};
        count = host_transfer_all(&how, io->data);
    } else {
        count = (writes ? guest_io_pwrite : guest_io_pread)(io->data, fd, io->offset);
    }
    if (count > 0)
        io->offset = appends ? host_call(SYS_lseek, fd, 0, LINUX_SEEK_CUR) : io->offset + count;
    return count;
}

static int64_t host_file_read(struct task *task, struct file *file, struct file_io *io)
{
    if (!reads_from_bytes(file))
        return budget_pace_io(task, transfer(file, io, false));
    const struct host_bytes *bytes = host_file_of(file)->bytes;
    size_t start = MIN((uint64_t)io->offset, bytes->length);
    int64_t count = guest_io_put(io->data, bytes->data + start, bytes->length - start);
    io->offset += MAX(count, 0);
    return budget_pace_io(task, count);
}

/* By how much a file grows if it comes to end at `end`. */
static uint64_t growth_to(const struct inode *inode, uint64_t end)
{
    return end - MIN((uint64_t)inode->attr.size, end);
}

static int64_t write_through(struct file *file, struct file_io *io)
{
    FILE_CHANGE(file);
    int64_t count = transfer(file, io, true);
    if (count > 0) {
        file->inode->attr.size = MAX(file->inode->attr.size, io->offset);
        file->inode->attr_valid_until_ns = 0;
    }
    return count;
}

static int64_t host_file_write(struct task *task, struct file *file, struct file_io *io)
{
    budget_await_io(task);
    uint64_t length = guest_io_left(io->data), size = (uint64_t)file->inode->attr.size;
    uint64_t start = io->append ? size : (uint64_t)io->offset;
    uint64_t growth = growth_to(file->inode, start + length), taken = disk_take_on_host(growth);
    if (growth - taken >= length) {
        disk_refund_on_host(taken);
        return disk_refuse(growth);
    }
    guest_io_limit(io->data, length - (growth - taken));
    int64_t count = write_through(file, io);
    uint64_t end = count > 0 ? MAX(start + (uint64_t)count, size) : size;
    disk_refund_on_host(taken - (end - size));
    return budget_pace_io(task, count);
}

static int64_t host_file_seek(struct task *task, struct file *file, int64_t offset, int whence)
{
    if (whence == LINUX_SEEK_SET || whence == LINUX_SEEK_CUR || reads_from_bytes(file))
        return file_seek(task, file, offset, whence);
    return HOST_CALL_PACED(pace_of(file), SYS_lseek, host_file_of(file)->host->fd, offset, whence);
}

/* For a file that the host has lost, of which only the bytes read ahead are left. */
static int map_copy(const struct host_bytes *bytes, struct file_mapping *mapping)
{
    AUTO(fd) int fd = gofer_make_memory();
    if (fd < 0 || host_pwrite(fd, bytes->data, bytes->length, 0) != (int64_t)bytes->length)
        return -ENOMEM;
    mapping->host = host_fd_new(fd_take(&fd));
    return mapping->host ? 0 : -ENOMEM;
}

static int host_file_map(UNUSED struct task *task, struct file *file, struct file_mapping *mapping)
{
    struct host_inode *inode = host_inode_of(file->inode);
    if (mapping->may_write || !file_writable(file)) {
        int err = need_descriptor(file);
        if (err == -ESTALE)
            return map_copy(host_file_of(file)->bytes, mapping);
        mapping->host = err < 0 ? NULL : host_fd_get(host_file_of(file)->host);
        return err;
    }
    int err = host_need_reader(inode);
    if (err == 0)
        mapping->host = host_fd_get(inode->reader);
    return err;
}

static int host_file_sync(UNUSED struct task *task, struct file *file, bool data_only)
{
    if (!hostfs_of(host_inode_of(file->inode))->writable)
        return 0;
    return host_flush(host_file_of(file)->host->fd, data_only);
}

int host_sync(struct host_inode *inode, bool whole_filesystem)
{
    if (!hostfs_of(inode)->writable || (inode->flags & GOFER_ATTR_PROTECTED))
        return 0;
    GOFER_ANSWER(answer);
    struct gofer_query query = {
        .request = {.op = GOFER_SYNC, .flags = whole_filesystem ? GOFER_WHOLE : 0}};
    int err = (int)host_ask(inode, NULL, &query, &answer);
    return err == -ESTALE ? 0 : err;
}

static int host_file_allocate(UNUSED struct task *task, struct file *file, int mode, int64_t offset,
                              int64_t length)
{
    FILE_CHANGE(file);
    uint64_t growth =
        mode & LINUX_FALLOC_FL_PUNCH_HOLE ? 0 : growth_to(file->inode, (uint64_t)(offset + length));
    int err = disk_charge_on_host(growth);
    if (err < 0)
        return err;
    err = host_allocate(host_file_of(file)->host->fd, mode, offset, length);
    if (err < 0)
        disk_refund_on_host(growth);
    else if (growth && !(mode & LINUX_FALLOC_FL_KEEP_SIZE))
        file->inode->attr.size = MAX(file->inode->attr.size, offset + length);
    file->inode->attr_valid_until_ns = 0;
    return err;
}

int host_file_truncate(struct file *file, int64_t size)
{
    if (!file || file->ops != &host_file_ops || !file_writable(file))
        return -EBADF;
    FILE_CHANGE(file);
    int err =
        (int)HOST_CALL_PACED(pace_of(file), SYS_ftruncate, host_file_of(file)->host->fd, size);
    if (err == 0)
        file->inode->attr.size = size;
    file->inode->attr_valid_until_ns = 0;
    return err;
}

int host_open_afresh(struct host_inode *inode, uint32_t access)
{
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_OPEN, .mode = access}};
    int err = (int)host_ask(inode, NULL, &query, &answer);
    if (err < 0)
        return err;
    host_absorb(hostfs_of(inode), &answer);
    return fd_take(&answer.fds[0]);
}

/* A slow filesystem flushes a file when it is closed. */
static void drop_descriptor(struct host_fd *host, enum host_pace pace)
{
    if (pace == HOST_PACE_SLOW && host->refs == 1)
        HOST_CALL_PACED(pace, SYS_close, fd_take(&host->fd));
    host_fd_put(host);
}

static void host_file_release(struct file *base)
{
    struct host_file *file = host_file_of(base);
    struct host_inode *inode = host_inode_of(base->inode);
    bool closes_writer = file_writable(base) || inode->lock_target;
    HOST_CHANGE(inode, .inodes = {closes_writer ? inode : NULL});
    list_remove(&file->link);
    /* Files of a writable tree come and go, and a descriptor would hold on to their space. */
    if (list_empty(&inode->files) && (hostfs_of(inode)->writable || host_is_slow(inode))) {
        host_cool(inode);
        if (inode->inode.attr.nlink == 0)
            host_inode_forget(inode);
        if (inode->lock_target)
            drop_descriptor(TAKE(inode->lock_target), pace_of(base));
    }
    if (file->host)
        drop_descriptor(file->host, pace_of(base));
    mem_free(file->bytes);
    mem_free(file);
}

static const struct file_ops host_file_ops = {
    .read = host_file_read,
    .write = host_file_write,
    .seek = host_file_seek,
    .map = host_file_map,
    .sync = host_file_sync,
    .allocate = host_file_allocate,
    .lock_target = host_file_lock_target,
    .release = host_file_release,
};

static int descriptor_for(struct host_inode *inode, uint32_t access, struct host_fd **out)
{
    /* Whoever makes a file may use it, whatever its mode. */
    AUTO(host_fd) struct host_fd *created = TAKE(inode->created);
    if (access == LINUX_O_RDONLY) {
        int err = host_need_reader(inode);
        if (err < 0 && !created)
            return err;
        *out = err < 0 ? TAKE(created) : host_fd_get(inode->reader);
        return 0;
    }
    if (created) {
        *out = TAKE(created);
        return 0;
    }
    int fd = host_open_afresh(inode, access == LINUX_O_WRONLY ? LINUX_O_WRONLY : LINUX_O_RDWR);
    if (fd < 0)
        return fd;
    *out = host_fd_new(fd);
    return *out ? 0 : -ENOMEM;
}

int host_open(UNUSED struct task *task, struct inode *base, uint32_t flags, struct file **out)
{
    struct host_inode *inode = host_inode_of(base);
    if (inode_is_directory(base))
        return host_directory_open(inode, flags, out);
    AUTO(mem) struct host_file *file = MEM_NEW(struct host_file);
    if (!file)
        return -ENOMEM;
    uint32_t access = flags & LINUX_O_ACCMODE;
    if (access == LINUX_O_RDONLY)
        file->bytes = host_take_bytes(inode);
    int err = file->bytes ? 0 : descriptor_for(inode, access, &file->host);
    if (err < 0)
        return err;
    file_init(&file->file, &host_file_ops, base, flags);
    list_append(&inode->files, &file->link);
    *out = &TAKE(file)->file;
    return 0;
}
