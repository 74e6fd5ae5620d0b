/* Moves bytes between guests and host descriptors where guest_io_pread and guest_io_pwrite will
 * not do: at the descriptor's own offset, with flags, or off the calling thread. */
#include "sentry/fs/host/transfer.h"

#include <sys/stat.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/host.h"

struct paced_call {
    int number;
    const int64_t *arguments;
};

static int64_t run_call(void *argument)
{
    const struct paced_call *call = argument;
    const int64_t *with = call->arguments;
    int64_t result;
    do
        result = host_call(call->number, with[0], with[1], with[2], with[3], with[4], with[5]);
    while (result == -EINTR);
    return result;
}

int64_t host_call_paced(enum host_pace pace, int number, const int64_t arguments[6])
{
    struct paced_call call = {number, arguments};
    if (pace == HOST_PACE_INSTANT)
        return run_call(&call);
    if (pace == HOST_PACE_SLOW)
        return fiber_offload(run_call, &call);
    struct fiber *self = kernel_unlock();
    int64_t result = run_call(&call);
    kernel_relock(self);
    return result;
}

int host_flush(int fd, bool data_only)
{
    return (int)HOST_CALL_PACED(HOST_PACE_SLOW, data_only ? SYS_fdatasync : SYS_fsync, fd);
}

int host_allocate(int fd, int mode, int64_t offset, int64_t length)
{
    /* The sentry's filter allows no other mode. */
    if (mode &
        ~(LINUX_FALLOC_FL_KEEP_SIZE | LINUX_FALLOC_FL_PUNCH_HOLE | LINUX_FALLOC_FL_ZERO_RANGE))
        return -EOPNOTSUPP;
    return (int)HOST_CALL_PACED(HOST_PACE_SLOW, SYS_fallocate, fd, mode, offset, length);
}

static int64_t move_bytes(const struct host_transfer *transfer, void *bytes, size_t length)
{
    struct iovec vector = {.iov_base = bytes, .iov_len = length};
    return HOST_CALL_PACED(transfer->pace, transfer->writes ? SYS_pwritev2 : SYS_preadv2,
                           transfer->fd, (intptr_t)&vector, 1, transfer->offset, 0,
                           transfer->flags);
}

static int64_t write_from(const struct host_transfer *transfer, struct guest_io *data, void *bounce,
                          size_t length)
{
    struct guest_io ahead = *data;
    int64_t count = guest_io_get(&ahead, bounce, length);
    if (count > 0)
        count = move_bytes(transfer, bounce, (size_t)count);
    if (count > 0)
        guest_io_skip(data, (size_t)count);
    return count;
}

static int64_t read_into(const struct host_transfer *transfer, struct guest_io *data, void *bounce,
                         size_t length)
{
    int64_t count = move_bytes(transfer, bounce, length);
    return count > 0 ? guest_io_put(data, bounce, (size_t)count) : count;
}

int64_t host_transfer_once(struct host_transfer *transfer, struct guest_io *data)
{
    size_t length = MIN(guest_io_left(data), transfer->most);
    AUTO(mem) void *bounce = mem_alloc(length);
    if (!bounce)
        return -ENOMEM;
    int64_t count = (transfer->writes ? write_from : read_into)(transfer, data, bounce, length);
    if (count > 0 && transfer->offset != AT_POSITION)
        transfer->offset += count;
    return count;
}

int64_t host_transfer_all(struct host_transfer *transfer, struct guest_io *data)
{
    int64_t done = 0;
    while (guest_io_left(data)) {
        int64_t count = host_transfer_once(transfer, data);
        if (count < 0)
            return done ? done : count;
        done += count;
        if ((size_t)count < transfer->most)
            break;
    }
    return done;
}

static struct linux_timespec time_of(struct timespec time)
{
    return (struct linux_timespec){time.tv_sec, time.tv_nsec};
}

int host_read_status(int fd, struct inode_attr *attr, struct stat *status)
{
    int err = (int)host_call(SYS_fstat, fd, status);
    if (err < 0)
        return err;
    attr->nlink = (uint32_t)status->st_nlink;
    attr->size = status->st_size;
    attr->blocks = status->st_blocks;
    attr->atime = time_of(status->st_atim);
    attr->mtime = time_of(status->st_mtim);
    attr->ctime = time_of(status->st_ctim);
    return 0;
}
