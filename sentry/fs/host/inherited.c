/* Descriptors that the command inherits from the host, such as its standard streams.
 *
 * Host processes share their open file descriptions, so their flags are never changed and their
 * offset is the host's. A stream is tried with RWF_NOWAIT, and waited for through the loop. The
 * guest sees a socket as a pipe, because reading and writing are all that it can do with it. */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "abi/stat.h"
#include "base/alloc.h"
#include "base/host.h"
#include "sentry/config.h"
#include "sentry/fs/host/host.h"
#include "sentry/fs/host/transfer.h"
#include "sentry/fs/synthetic.h"
#include "sentry/kernel/signal.h"

#define MEMORY_DEVICES_MAJOR 1 /* /dev/null and its kin, which never wait */
#define STREAM_CHUNK_BYTES (64 * KIB)

struct inherited {
    struct inode inode;
    struct host_fd *host;
    uint32_t access;
    bool is_stream, is_pipe;
    bool lacks_nowait;
    struct watch watch;
    uint32_t awaited; /* the poll bits that `watch` is armed for */
    struct waitq queue;
    uint32_t command_id;
    struct list link; /* in `owned` */
};

/* A stream that has left this list has no `host`. */
static struct list owned = LIST_INITIALIZER(owned);
static struct file *late_output; /* kept for good */

static struct inherited *inherited_of(const struct file *file)
{
    return container_of(file->inode, struct inherited, inode);
}

static uint32_t directions_of(uint32_t access)
{
    return (access != LINUX_O_WRONLY ? LINUX_POLLIN : 0) |
           (access != LINUX_O_RDONLY ? LINUX_POLLOUT : 0);
}

static int await(struct inherited *stream, uint32_t events)
{
    if (!stream->host || !(events & ~stream->awaited))
        return 0;
    int err = watch_arm(&stream->watch, stream->awaited | events);
    if (err == 0)
        stream->awaited |= events;
    return err;
}

static uint32_t with_synonyms(uint32_t events)
{
    return events | (events & LINUX_POLLIN ? LINUX_POLLRDNORM : 0) |
           (events & LINUX_POLLOUT ? LINUX_POLLWRNORM : 0);
}

static void stream_ready(struct watch *watch, uint32_t events)
{
    struct inherited *stream = container_of(watch, struct inherited, watch);
    uint32_t rest = events & (LINUX_POLLERR | LINUX_POLLHUP) ? 0 : stream->awaited & ~events;
    stream->awaited = 0;
    IGNORE(await(stream, rest));
    waitq_wake_all(&stream->queue, with_synonyms(events));
}

static uint32_t poll_now(const struct inherited *stream, uint32_t events)
{
    struct linux_timespec no_wait = {0};
    struct pollfd question = {.fd = stream->host->fd, .events = (short)events};
    host_call(SYS_ppoll, &question, 1, &no_wait, NULL, 0);
    return (uint16_t)question.revents;
}

static uint32_t stream_poll(struct file *file, struct poll_table *table)
{
    struct inherited *stream = inherited_of(file);
    uint32_t directions = directions_of(stream->access);
    uint32_t ended = stream->host ? 0 : directions & LINUX_POLLIN;
    if (!stream->host && !(late_output && (directions & LINUX_POLLOUT)))
        return with_synonyms(directions);
    if (!stream->host) {
        stream = inherited_of(late_output);
        directions = LINUX_POLLOUT;
    }
    uint32_t ready = poll_now(stream, directions) | ended;
    poll_watch(table, &stream->queue);
    if (!(ready & (LINUX_POLLERR | LINUX_POLLHUP)))
        IGNORE(await(stream, directions & ~ready));
    return with_synonyms(ready);
}

/* Moves what can move now, or gives -EAGAIN. */
static int64_t stream_try(struct inherited *stream, struct guest_io *data, bool writes)
{
    AUTO(host_fd) struct host_fd *host = host_fd_get(stream->host); /* It may be disowned. */
    struct host_transfer how = {.fd = host->fd,
                                .offset = AT_POSITION,
                                .flags = RWF_NOWAIT,
                                .most = STREAM_CHUNK_BYTES,
                                .writes = writes};
    if (!stream->lacks_nowait) {
        int64_t count = host_transfer_once(&how, data);
        if (count != -EOPNOTSUPP)
            return count;
        stream->lacks_nowait = true;
    }
    if (!stream->host || !poll_now(stream, writes ? LINUX_POLLOUT : LINUX_POLLIN))
        return -EAGAIN;
    /* A pipe that polls as writable has a page free. Anything else could yet make us wait. */
    how.flags = 0;
    how.pace = writes && stream->is_pipe ? HOST_PACE_BRISK : HOST_PACE_SLOW;
    how.most = writes ? LINUX_PIPE_BUF : STREAM_CHUNK_BYTES;
    return host_transfer_once(&how, data);
}

/* Moves at least one byte, unless the stream has ended. */
static int64_t stream_move(struct task *task, struct inherited *stream, struct file_io *io,
                           bool writes)
{
    uint32_t event = writes ? LINUX_POLLOUT : LINUX_POLLIN;
    for (;;) {
        if (!stream->host && !writes)
            return 0;
        if (!stream->host && !late_output) {
            size_t dropped = guest_io_left(io->data);
            guest_io_skip(io->data, dropped);
            return (int64_t)dropped;
        }
        stream = stream->host ? stream : inherited_of(late_output);
        int64_t count = stream_try(stream, io->data, writes);
        if (count != -EAGAIN)
            return count;
        if (!stream->host)
            continue;
        int err = await(stream, event);
        if (err == 0)
            err = io->nonblock ? -EAGAIN : waitq_wait(&stream->queue, task, event);
        if (err < 0)
            return err;
    }
}

static int64_t stream_read(struct task *task, struct file *file, struct file_io *io)
{
    struct inherited *stream = inherited_of(file);
    if (!guest_io_left(io->data))
        return 0;
    int64_t count = stream_move(task, stream, io, false);
    /* An edge-triggered poller takes a short read to mean that the next data will be announced. */
    if (count > 0 && guest_io_left(io->data) && !list_empty(&stream->queue.waiters))
        IGNORE(await(stream, LINUX_POLLIN));
    return count;
}

static int64_t stream_write(struct task *task, struct file *file, struct file_io *io)
{
    int64_t done = 0;
    while (guest_io_left(io->data)) {
        int64_t count = stream_move(task, inherited_of(file), io, true);
        if (count == -EPIPE)
            signal_raise(task, LINUX_SIGPIPE);
        if (count <= 0)
            return done ? done : count;
        done += count;
    }
    return done;
}

static const struct file_ops stream_ops = {
    .read = stream_read,
    .write = stream_write,
    .poll = stream_poll,
    .release = file_free,
};

static const struct file_ops shared_offset_ops;

static int64_t seekable_transfer(struct file *file, struct file_io *io, bool writes)
{
    bool shares = io->at_position && file->ops == &shared_offset_ops;
    struct host_transfer how = {.fd = inherited_of(file)->host->fd,
                                .offset = shares ? AT_POSITION : io->offset,
                                .flags = writes && io->append ? RWF_APPEND : 0,
                                .pace = HOST_PACE_BRISK,
                                .most = HOST_TRANSFER_MAX,
                                .writes = writes};
    int64_t count = host_transfer_all(&how, io->data);
    io->offset += MAX(count, 0);
    return count;
}

static int64_t seekable_read(UNUSED struct task *task, struct file *file, struct file_io *io)
{
    return seekable_transfer(file, io, false);
}

static int64_t seekable_write(UNUSED struct task *task, struct file *file, struct file_io *io)
{
    return seekable_transfer(file, io, true);
}

static int64_t shared_offset_seek(UNUSED struct task *task, struct file *file, int64_t offset,
                                  int whence)
{
    return host_call(SYS_lseek, inherited_of(file)->host->fd, offset, whence);
}

/* The guest holds this descriptor already, so a mapping of it grants nothing more. */
static int seekable_map(UNUSED struct task *task, struct file *file, struct file_mapping *mapping)
{
    if (!inode_is_regular(file->inode))
        return -ENODEV;
    mapping->host = host_fd_get(inherited_of(file)->host);
    return 0;
}

static int seekable_sync(UNUSED struct task *task, struct file *file, bool data_only)
{
    return host_flush(inherited_of(file)->host->fd, data_only);
}

static int seekable_allocate(UNUSED struct task *task, struct file *file, int mode, int64_t offset,
                             int64_t length)
{
    return host_allocate(inherited_of(file)->host->fd, mode, offset, length);
}

static const struct file_ops shared_offset_ops = {
    .read = seekable_read,
    .write = seekable_write,
    .seek = shared_offset_seek,
    .map = seekable_map,
    .sync = seekable_sync,
    .allocate = seekable_allocate,
    .release = file_free,
};

static const struct file_ops own_offset_ops = {
    .read = seekable_read,
    .seek = file_seek,
    .map = seekable_map,
    .sync = seekable_sync,
    .release = file_free,
};

/* As on Linux, a file that is opened again is read from its start. Writes keep to the shared
 * offset, so that a log that is also written by name loses nothing. */
static int inherited_open(UNUSED struct task *task, struct inode *inode, uint32_t flags,
                          struct file **out)
{
    const struct inherited *inherited = container_of(inode, struct inherited, inode);
    uint32_t access = flags & LINUX_O_ACCMODE;
    if (!(directions_of(access) & directions_of(inherited->access)))
        return -EACCES;
    const struct file_ops *ops = access == LINUX_O_RDONLY ? &own_offset_ops : &shared_offset_ops;
    return synthetic_file_new(inherited->is_stream ? &stream_ops : ops, inode, flags, out);
}

static int inherited_refresh(UNUSED struct task *task, struct inode *inode)
{
    const struct host_fd *host = container_of(inode, struct inherited, inode)->host;
    struct stat status;
    return host ? host_read_status(host->fd, &inode->attr, &status) : 0;
}

/* The host's owner, mode and times are not the guest's to set. What it sets holds in the sandbox,
 * though a regular file goes on showing the host's times. */
static int inherited_setattr(UNUSED struct task *task, struct inode *inode,
                             UNUSED struct file *file, unsigned fields,
                             const struct inode_attr *attr)
{
    const struct inherited *inherited = container_of(inode, struct inherited, inode);
    if ((fields & ATTR_SIZE) && inherited->is_stream)
        return -EINVAL;
    if (fields & ATTR_SIZE)
        return (int)HOST_CALL_PACED(HOST_PACE_BRISK, SYS_ftruncate, inherited->host->fd,
                                    attr->size);
    inode_assign(inode, fields, attr);
    return 0;
}

static void inherited_release(struct inode *inode)
{
    struct inherited *inherited = container_of(inode, struct inherited, inode);
    watch_cancel(&inherited->watch);
    list_remove(&inherited->link);
    if (inherited->host)
        host_fd_put(inherited->host);
    mem_free(inherited);
}

static const struct inode_ops inherited_inode_ops = {
    .refresh = inherited_refresh,
    .setattr = inherited_setattr,
    .open = inherited_open,
    .release = inherited_release,
    .opens_any_type = true,
};

static int describe(struct inherited *inherited)
{
    struct inode_attr *attr = &inherited->inode.attr;
    struct stat status;
    int err = host_read_status(inherited->host->fd, attr, &status);
    if (err < 0 || S_ISDIR(status.st_mode))
        return err < 0 ? err : -EISDIR;
    inherited->is_pipe = S_ISFIFO(status.st_mode);
    inherited->is_stream = !S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode) &&
                           major(status.st_rdev) != MEMORY_DEVICES_MAJOR;
    attr->ino = status.st_ino;
    attr->rdev = (uint32_t)status.st_rdev;
    attr->mode = S_ISSOCK(status.st_mode) ? LINUX_S_IFIFO : status.st_mode & LINUX_S_IFMT;
    /* Whoever the command runs as, or turns into, may open its streams by name. */
    attr->mode |= DEFFILEMODE;
    attr->uid = sandbox_config()->uid;
    attr->gid = sandbox_config()->gid;
    if (S_ISREG(status.st_mode))
        inherited->inode.attr_valid_until_ns = 0;
    return 0;
}

static int name_file(struct file *file)
{
    AUTO(buffer) struct buffer name = {0};
    buffer_printf(&name, "%s:[%llu]", inode_type(file->inode) == LINUX_S_IFIFO ? "pipe" : "host",
                  (unsigned long long)file->inode->attr.ino);
    return name.failed ? -ENOMEM : file_set_pseudo_path(file, name.data);
}

int inherited_file_new(int fd, uint32_t flags, uint32_t command_id, struct file **out)
{
    flags &= LINUX_O_ACCMODE | LINUX_O_APPEND | LINUX_O_LARGEFILE;
    static struct filesystem fs;
    if (!fs.refs)
        filesystem_init(&fs, "pipefs", LINUX_PIPEFS_MAGIC);
    AUTO(host_fd) struct host_fd *host = host_fd_new(fd);
    struct inherited *inherited = host ? MEM_NEW(struct inherited) : NULL;
    if (!inherited)
        return -ENOMEM;
    inode_init(&inherited->inode, &fs, &inherited_inode_ops);
    AUTO(inode) struct inode *inode = &inherited->inode;
    inherited->host = TAKE(host);
    inherited->access = flags & LINUX_O_ACCMODE;
    inherited->watch = (struct watch){.fd = fd, .ready = stream_ready};
    waitq_init(&inherited->queue);
    inherited->command_id = command_id;
    list_append(&owned, &inherited->link);

    AUTO(file) struct file *file = NULL;
    int err = describe(inherited);
    if (err == 0)
        err = synthetic_file_new(inherited->is_stream ? &stream_ops : &shared_offset_ops, inode,
                                 flags, &file);
    if (err == 0)
        err = name_file(file);
    if (err == 0)
        *out = TAKE(file);
    return err;
}

void inherited_disown(uint32_t command_id)
{
    list_for_each_safe (stream, &owned, struct inherited, link) {
        if (stream->command_id != command_id || !stream->is_stream)
            continue;
        list_remove(&stream->link);
        watch_cancel(&stream->watch);
        host_fd_put(TAKE(stream->host));
        waitq_wake_all(&stream->queue, with_synonyms(LINUX_POLLIN | LINUX_POLLOUT));
    }
}

int inherited_set_late_output(int fd)
{
    return inherited_file_new(fd, LINUX_O_WRONLY, 0, &late_output);
}

int inherited_late_output(void)
{
    return late_output ? inherited_of(late_output)->host->fd : -1;
}
