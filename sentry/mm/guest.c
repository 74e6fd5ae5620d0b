/* Copies between the sentry and the calling task, through its mailbox wherever that will do. */
#include <string.h>

#include "base/alloc.h"
#include "sentry/mm/internal.h"

/* The most that one host read or write moves. It fits a mailbox. */
#define HOST_CHUNK_BYTES (128 * KIB)

bool guest_range_valid(guest_addr addr, uint64_t length)
{
    return length <= LINUX_TASK_SIZE && addr.raw <= LINUX_TASK_SIZE - length;
}

/* The bytes at `addr`, if the stub sent them along; `*length` becomes how many. */
static const void *prefetched(struct task *task, uint64_t addr, size_t *length)
{
    size_t available = 0;
    if (unlikely(!task->thread))
        return NULL;
    platform_flush_range(task->thread, addr, *length);
    const void *bytes = platform_prefetched(task->thread, addr, &available);
    if (bytes)
        *length = MIN(*length, available);
    return bytes;
}

/* Room for a write that the stub will make, if the map says that it cannot fail. */
static void *stage(struct task *task, uint64_t addr, size_t length)
{
    const struct vma *vma = task->mm ? vma_at(task->mm, addr) : NULL;
    if (!vma || !(vma->prot & LINUX_PROT_WRITE) || vma->flags & VMA_SHARED ||
        length > vma->end - addr)
        return NULL;
    uint64_t file_end = vma->offset + (addr - vma->start) + length;
    if (vma->file && file_end > ALIGN_UP((uint64_t)vma->file->inode->attr.size, PAGE_BYTES))
        return NULL;
    return platform_stage(task->thread, addr, length);
}

static size_t read_some(struct task *task, void *dst, uint64_t src, size_t length)
{
    size_t done = length;
    const void *bytes = prefetched(task, src, &done);
    if (bytes)
        memcpy(dst, bytes, done);
    else
        done = 0;
    if (done == length || !task->mm)
        return done;
    return done + mm_read_some(task->mm, (char *)dst + done, guest_at(src + done), length - done);
}

static size_t write_some(struct task *task, uint64_t dst, const void *src, size_t length)
{
    if (length == 0)
        return 0; /* `src` may then be NULL. */
    void *room = stage(task, dst, length);
    if (!room)
        return task->mm ? mm_write_some(task->mm, guest_at(dst), src, length) : 0;
    memcpy(room, src, length);
    platform_stage_commit(task->thread, length);
    return length;
}

int guest_read(struct task *task, void *dst, guest_addr src, size_t length)
{
    return read_some(task, dst, src.raw, length) == length ? 0 : -EFAULT;
}

int guest_write(struct task *task, guest_addr dst, const void *src, size_t length)
{
    return write_some(task, dst.raw, src, length) == length ? 0 : -EFAULT;
}

int64_t guest_read_string(struct task *task, char *dst, guest_addr src, size_t capacity)
{
    for (size_t done = 0; done < capacity;) {
        uint64_t at = src.raw + done;
        size_t part = MIN(capacity - done, PAGE_BYTES - at % PAGE_BYTES);
        prefetched(task, at, &part);
        if (read_some(task, dst + done, at, part) < part)
            return -EFAULT;
        const char *end = memchr(dst + done, '\0', part);
        if (end)
            return end - dst;
        done += part;
    }
    return -ENAMETOOLONG;
}

void guest_flush(struct task *task)
{
    if (task->thread)
        platform_flush(task->thread);
}

struct guest_io guest_io_range(struct task *task, guest_addr addr, uint64_t length)
{
    length = MIN(length, LINUX_MAX_RW_COUNT);
    return (struct guest_io){.task = task, .at = addr.raw, .span = length, .left = length};
}

struct guest_io guest_io_buffer(void *bytes, size_t length)
{
    return (struct guest_io){.at = (uint64_t)bytes, .span = length, .left = length};
}

int guest_io_vector(struct task *task, guest_addr vector, uint64_t count, struct guest_io *io,
                    struct guest_iovec **storage)
{
    *storage = NULL;
    if (count > LINUX_IOV_MAX)
        return -EINVAL;
    AUTO(mem) struct guest_iovec *ranges = mem_alloc(count * sizeof(*ranges));
    int err = ranges ? guest_read(task, ranges, vector, count * sizeof(*ranges)) : -ENOMEM;
    if (err < 0)
        return err;
    *io = (struct guest_io){.task = task, .rest = ranges};
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].length > INT64_MAX)
            return -EINVAL;
        ranges[i].length = MIN(ranges[i].length, LINUX_MAX_RW_COUNT - io->left);
        if (!guest_range_valid(ranges[i].base, ranges[i].length))
            err = -EFAULT;
        io->left += ranges[i].length;
    }
    if (err == 0)
        *storage = TAKE(ranges);
    return err;
}

/* How many of the next `length` bytes lie together at `io->at`. */
static size_t next_span(struct guest_io *io, size_t length)
{
    while (io->left && !io->span) {
        io->at = io->rest->base.raw;
        io->span = io->rest->length;
        io->rest++;
    }
    return MIN(length, MIN(io->span, io->left));
}

static void advance(struct guest_io *io, size_t length)
{
    io->at += length;
    io->span -= length;
    io->left -= length;
}

void guest_io_skip(struct guest_io *io, size_t length)
{
    for (size_t part; (part = next_span(io, length)); length -= part)
        advance(io, part);
}

static int64_t transfer(struct guest_io *io, char *bytes, size_t length, bool to_guest)
{
    size_t done = 0;
    for (size_t part; (part = next_span(io, length - done));) {
        size_t moved = part;
        if (io->task)
            moved = to_guest ? write_some(io->task, io->at, bytes + done, part)
                             : read_some(io->task, bytes + done, io->at, part);
        else if (to_guest)
            memcpy((void *)io->at, bytes + done, part);
        else
            memcpy(bytes + done, (const void *)io->at, part);
        advance(io, moved);
        done += moved;
        if (moved < part)
            return done ? (int64_t)done : -EFAULT;
    }
    return (int64_t)done;
}

int64_t guest_io_put(struct guest_io *io, const void *src, size_t length)
{
    return transfer(io, (char *)src, length, true);
}

int64_t guest_io_get(struct guest_io *io, void *dst, size_t length)
{
    return transfer(io, dst, length, false);
}

void *guest_io_room(struct guest_io *io, size_t *length)
{
    *length = next_span(io, *length);
    return io->task ? stage(io->task, io->at, *length) : (void *)io->at;
}

void guest_io_commit(struct guest_io *io, size_t length)
{
    if (io->task)
        platform_stage_commit(io->task->thread, length);
    advance(io, length);
}

const void *guest_io_view(struct guest_io *io, size_t length)
{
    size_t part = next_span(io, length);
    const void *bytes = io->task ? prefetched(io->task, io->at, &part) : (const void *)io->at;
    return part == length ? bytes : NULL;
}

int64_t guest_io_zero(struct guest_io *io, size_t length)
{
    static char zeroes[HOST_CHUNK_BYTES]; /* never written, so never backed by memory */
    size_t done = 0;
    for (size_t part; (part = next_span(io, MIN(length - done, sizeof(zeroes))));) {
        void *room = io->task ? stage(io->task, io->at, part) : (void *)io->at;
        int64_t moved = room ? (int64_t)part : guest_io_put(io, zeroes, part);
        if (room) {
            memset(room, 0, part);
            guest_io_commit(io, part);
        }
        if (moved < 0)
            return done ? (int64_t)done : moved;
        done += (size_t)moved;
    }
    return (int64_t)done;
}

int guest_io_copy_out(struct guest_io *io, const void *src, size_t length)
{
    return guest_io_put(io, src, length) == (int64_t)length ? 0 : -EFAULT;
}

int guest_io_copy_in(struct guest_io *io, void *dst, size_t length)
{
    return guest_io_get(io, dst, length) == (int64_t)length ? 0 : -EFAULT;
}

static int64_t pread_unlocked(int fd, void *bytes, size_t length, int64_t offset)
{
    struct fiber *fiber = kernel_unlock();
    int64_t moved = host_call(SYS_pread64, fd, bytes, length, offset);
    kernel_relock(fiber);
    return moved;
}

/* Each of these moves up to `*length` bytes, and sets it to how many it tried to move. */
static int64_t pread_chunk(struct guest_io *io, int fd, size_t *length, int64_t offset)
{
    size_t part = next_span(io, *length);
    void *room = io->task ? stage(io->task, io->at, part) : (void *)io->at;
    if (room) {
        *length = part;
        int64_t got = pread_unlocked(fd, room, part, offset);
        guest_io_commit(io, (size_t)MAX(got, 0));
        return got;
    }
    AUTO(mem) void *bounce = mem_alloc(*length);
    int64_t got = bounce ? pread_unlocked(fd, bounce, *length, offset) : -ENOMEM;
    return got <= 0 ? got : guest_io_put(io, bounce, (size_t)got);
}

static int64_t pwrite_chunk(struct guest_io *io, int fd, size_t *length, int64_t offset)
{
    size_t part = next_span(io, *length);
    const void *bytes = io->task ? prefetched(io->task, io->at, &part) : (const void *)io->at;
    AUTO(mem) void *bounce = NULL;
    if (bytes) {
        *length = part;
    } else {
        struct guest_io ahead = *io;
        bytes = bounce = mem_alloc(*length);
        int64_t got = bounce ? guest_io_get(&ahead, bounce, *length) : -ENOMEM;
        if (got < 0)
            return got;
        part = (size_t)got;
    }
    struct fiber *fiber = kernel_unlock();
    int64_t written = host_pwrite(fd, bytes, part, offset);
    kernel_relock(fiber);
    guest_io_skip(io, (size_t)MAX(written, 0));
    return written;
}

static int64_t in_chunks(struct guest_io *io, int fd, int64_t offset,
                         int64_t (*chunk)(struct guest_io *, int, size_t *, int64_t))
{
    int64_t done = 0;
    while (io->left) {
        size_t length = MIN(io->left, HOST_CHUNK_BYTES);
        int64_t moved = chunk(io, fd, &length, offset + done);
        if (moved < 0)
            return done ? done : moved;
        done += moved;
        if ((size_t)moved < length)
            break;
    }
    return done;
}

int64_t guest_io_pread(struct guest_io *io, int host_fd, int64_t offset)
{
    return in_chunks(io, host_fd, offset, pread_chunk);
}

int64_t guest_io_pwrite(struct guest_io *io, int host_fd, int64_t offset)
{
    return in_chunks(io, host_fd, offset, pwrite_chunk);
}
