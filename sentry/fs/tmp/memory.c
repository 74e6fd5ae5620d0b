/* File data in a memfd, which guests can map. Reads and writes go to the same memfd, so they are
 * coherent with every mapping.
 *
 * Each memfd costs a host descriptor, so those of small files that are no longer open wait in a
 * short queue, and then move back to the heap. */
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/host.h"
#include "sentry/fs/host/host.h"
#include "sentry/fs/tmp/internal.h"
#include "sentry/kernel/budget.h"

#define IDLE_MEMFDS_MAX 128
/* A larger file keeps its memfd; the disk limit bounds how many of those there are. */
#define IDLE_FILE_PAGES_MAX 1024
#define IMPORT_BYTES (64 * KIB)

static struct list idle_files = LIST_INITIALIZER(idle_files);
static size_t idle_count;

static int memfd_of(const struct tmp_inode *node)
{
    return node->contents.memory->fd;
}

static int64_t charged_pages(const struct tmp_inode *node)
{
    return node->inode.attr.blocks / BLOCKS_PER_PAGE;
}

void tmp_memory_recount(struct tmp_inode *node)
{
    struct stat status = {0};
    if (host_call(SYS_fstat, memfd_of(node), &status) == 0)
        tmp_add_pages(node, status.st_blocks / BLOCKS_PER_PAGE - charged_pages(node));
}

static int64_t memory_find(struct tmp_inode *node, int64_t offset, bool data)
{
    int64_t found =
        host_call(SYS_lseek, memfd_of(node), offset, data ? LINUX_SEEK_DATA : LINUX_SEEK_HOLE);
    return found < 0 ? INT64_MAX : found;
}

/* How much of [offset, offset + length) can be filled within the limit. Near the limit this errs on
 * the safe side, as the host does not say which of the pages that look like holes are reserved. */
static uint64_t affordable(struct tmp_inode *node, int64_t offset, uint64_t length)
{
    uint64_t room = tmp_free_pages(node) * PAGE_BYTES;
    if (room >= length + 2 * PAGE_BYTES)
        return length;

    uint64_t size = ALIGN_UP((uint64_t)node->inode.attr.size, PAGE_BYTES);
    uint64_t held = (uint64_t)charged_pages(node) * PAGE_BYTES;
    uint64_t backed = ALIGN_DOWN((uint64_t)offset, PAGE_BYTES);
    if (held >= size) {
        backed = MAX(backed, held);
    } else if (offset < node->inode.attr.size) {
        int64_t hole = memory_find(node, offset, false);
        if (hole > offset && hole < INT64_MAX)
            backed = ALIGN_UP((uint64_t)hole, PAGE_BYTES);
    }
    return backed + room > (uint64_t)offset ? MIN(length, backed + room - (uint64_t)offset) : 0;
}

static int64_t memory_read(struct tmp_inode *node, struct guest_io *data, int64_t offset)
{
    return guest_io_pread(data, memfd_of(node), offset);
}

static int64_t memory_write(struct tmp_inode *node, struct guest_io *data, int64_t offset)
{
    struct guest_io allowed = *data;
    guest_io_limit(&allowed, affordable(node, offset, guest_io_left(data)));
    if (guest_io_left(&allowed) == 0)
        return disk_refuse(PAGE_BYTES);
    int64_t count = guest_io_pwrite(&allowed, memfd_of(node), offset);
    if (count > 0)
        guest_io_skip(data, (size_t)count);
    tmp_memory_recount(node);
    return count;
}

static int recounted(struct tmp_inode *node, int64_t result)
{
    tmp_memory_recount(node);
    return (int)result;
}

static int memory_resize(struct tmp_inode *node, int64_t size)
{
    return recounted(node, host_call(SYS_ftruncate, memfd_of(node), size));
}

static int memory_reserve(struct tmp_inode *node, int64_t offset, int64_t length)
{
    if (affordable(node, offset, (uint64_t)length) < (uint64_t)length)
        return disk_refuse((uint64_t)length);
    int fd = memfd_of(node);
    struct fiber *fiber = kernel_unlock();
    int64_t result = host_call(SYS_fallocate, fd, LINUX_FALLOC_FL_KEEP_SIZE, offset, length);
    kernel_relock(fiber);
    return recounted(node, result);
}

static int memory_punch(struct tmp_inode *node, int64_t offset, int64_t length)
{
    int mode = LINUX_FALLOC_FL_PUNCH_HOLE | LINUX_FALLOC_FL_KEEP_SIZE;
    return recounted(node, host_call(SYS_fallocate, memfd_of(node), mode, offset, length));
}

const struct tmp_store tmp_memory_store = {
    .read = memory_read,
    .write = memory_write,
    .resize = memory_resize,
    .reserve = memory_reserve,
    .punch = memory_punch,
    .find = memory_find,
};

static bool copy_to_heap(struct tmp_inode *node)
{
    AUTO(mem) char *bytes = mem_alloc(IMPORT_BYTES);
    if (!bytes)
        return false;
    int64_t at = memory_find(node, 0, true);
    while (at < node->inode.attr.size) {
        uint64_t length = (uint64_t)(memory_find(node, at, false) - at);
        int64_t count =
            host_call(SYS_pread64, memfd_of(node), bytes, MIN(length, IMPORT_BYTES), at);
        if (count <= 0)
            return false;
        struct guest_io data = guest_io_buffer(bytes, (size_t)count);
        if (tmp_heap_store.write(node, &data, at) != count)
            return false;
        at = memory_find(node, at + count, true);
    }
    return true;
}

/* A file that does not fit the heap keeps its memfd, but leaves the queue. */
static void retire_oldest(void)
{
    struct tmp_inode *node = container_of(idle_files.next, struct tmp_inode, contents.idle_link);
    tmp_memory_busy(node);
    tmp_add_pages(node, -charged_pages(node));
    if (copy_to_heap(node)) {
        tmp_memory_free(node);
    } else {
        tmp_heap_free(node);
        tmp_memory_recount(node);
    }
}

/* Makes a memfd, or opens `reopened` again, giving up idle ones if descriptors have run out. */
static struct host_fd *open_memfd(const struct host_fd *reopened)
{
    for (;;) {
        int fd = reopened ? gofer_reopen_memory_read_only(reopened->fd) : gofer_make_memory();
        if (fd >= 0)
            return host_fd_new(fd);
        if (fd != -EMFILE || idle_count == 0)
            return NULL;
        retire_oldest();
    }
}

static int move_to_memfd(struct tmp_inode *node)
{
    AUTO(host_fd) struct host_fd *memory = open_memfd(NULL);
    if (!memory || host_call(SYS_ftruncate, memory->fd, node->inode.attr.size) < 0 ||
        tmp_heap_export(node, memory->fd) < 0)
        return -ENOMEM;
    tmp_heap_free(node);
    node->contents.memory = TAKE(memory);
    node->inode.attr_valid_until_ns = 0;
    return 0;
}

int tmp_memory_get(struct tmp_inode *node, bool writable, struct host_fd **out)
{
    struct tmp_contents *contents = &node->contents;
    int err = contents->memory ? 0 : move_to_memfd(node);
    if (err < 0)
        return err;
    if (!writable && !contents->read_only) {
        contents->read_only = open_memfd(contents->memory);
        if (!contents->read_only)
            return -ENOMEM;
    }
    *out = host_fd_get(writable ? contents->memory : contents->read_only);
    return 0;
}

void tmp_memory_busy(struct tmp_inode *node)
{
    if (!list_empty(&node->contents.idle_link)) {
        list_remove(&node->contents.idle_link);
        idle_count--;
    }
}

void tmp_memory_idle(struct tmp_inode *node)
{
    tmp_memory_recount(node);
    if (charged_pages(node) > IDLE_FILE_PAGES_MAX)
        return;
    list_append(&idle_files, &node->contents.idle_link);
    if (++idle_count > IDLE_MEMFDS_MAX)
        retire_oldest();
}

void tmp_memory_free(struct tmp_inode *node)
{
    tmp_memory_busy(node);
    AUTO(host_fd) UNUSED struct host_fd *memory = TAKE(node->contents.memory);
    AUTO(host_fd) UNUSED struct host_fd *read_only = TAKE(node->contents.read_only);
    node->inode.attr_valid_until_ns = DEADLINE_NEVER;
}
