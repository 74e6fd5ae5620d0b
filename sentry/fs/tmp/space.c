/* tmpfs filesystems and what they may hold. A mount's size bounds its file data, and separately its
 * metadata; the sandbox's disk limit bounds the sum of both over all mounts. */
#include <linux/magic.h>

#include "base/alloc.h"
#include "sentry/fs/tmp/internal.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/kernel/budget.h"

/* However small a mount is, it has room for this many inodes. */
#define TMP_INODES_MIN 1024
#define UNLIMITED_BYTES (UINT64_C(1) << 50)

struct tmp_filesystem {
    struct filesystem fs;
    uint64_t data_bytes, metadata_bytes;
    uint64_t size; /* as it was mounted; 0 for the sandbox's limit */
    bool is_hidden;
    uint64_t last_ino;
};

static struct tmp_filesystem *tmp_of(struct filesystem *fs)
{
    return container_of(fs, struct tmp_filesystem, fs);
}

static uint64_t pool_limit(const struct tmp_filesystem *tmp)
{
    uint64_t bytes = tmp->is_hidden ? sandbox_config()->memory_bytes : sandbox_config()->disk_bytes;
    return bytes ? MIN(bytes, UNLIMITED_BYTES) : UNLIMITED_BYTES;
}

static uint64_t data_limit(const struct tmp_filesystem *tmp)
{
    uint64_t pool = pool_limit(tmp);
    return ALIGN_UP(tmp->size ? MIN(tmp->size, pool) : pool, PAGE_BYTES);
}

static uint64_t metadata_limit(const struct tmp_filesystem *tmp)
{
    return MAX(data_limit(tmp), (uint64_t)TMP_INODES_MIN * TMP_INODE_BYTES);
}

static uint64_t room_in(const struct tmp_filesystem *tmp, uint64_t limit, uint64_t used)
{
    uint64_t room = limit - MIN(used, limit);
    return tmp->is_hidden ? room : MIN(room, disk_room());
}

static void charge(const struct tmp_filesystem *tmp, uint64_t *used, int64_t bytes)
{
    *used += (uint64_t)bytes;
    if (!tmp->is_hidden)
        disk_charge(bytes);
}

static uint64_t data_room(const struct tmp_filesystem *tmp)
{
    return room_in(tmp, data_limit(tmp), tmp->data_bytes);
}

static uint64_t metadata_room(const struct tmp_filesystem *tmp)
{
    return room_in(tmp, metadata_limit(tmp), tmp->metadata_bytes);
}

static int tmp_usage(struct filesystem *fs, struct fs_usage *usage)
{
    const struct tmp_filesystem *tmp = tmp_of(fs);
    *usage = (struct fs_usage){.magic = fs->magic,
                               .blocks = data_limit(tmp) / PAGE_BYTES,
                               .free_blocks = data_room(tmp) / PAGE_BYTES,
                               .files = metadata_limit(tmp) / TMP_INODE_BYTES,
                               .free_files = metadata_room(tmp) / TMP_INODE_BYTES};
    return 0;
}

static void tmp_release(struct filesystem *fs)
{
    mem_free(tmp_of(fs));
}

static void set_up(struct tmp_filesystem *tmp)
{
    filesystem_init(&tmp->fs, "tmpfs", TMPFS_MAGIC);
    tmp->fs.usage = tmp_usage;
}

struct filesystem *tmp_filesystem_new(uint64_t size)
{
    struct tmp_filesystem *tmp = MEM_NEW(struct tmp_filesystem);
    if (!tmp)
        return NULL;
    set_up(tmp);
    tmp->size = size;
    tmp->fs.release = tmp_release;
    return &tmp->fs;
}

struct filesystem *tmp_hidden_filesystem(void)
{
    static struct tmp_filesystem hidden = {.is_hidden = true};
    if (!hidden.fs.usage)
        set_up(&hidden);
    return &hidden.fs;
}

bool filesystem_is_tmpfs(const struct filesystem *fs)
{
    return fs->usage == tmp_usage;
}

uint64_t tmp_next_ino(struct filesystem *fs)
{
    return ++tmp_of(fs)->last_ino;
}

uint64_t tmp_free_pages(const struct tmp_inode *node)
{
    return data_room(tmp_of(node->inode.fs)) / PAGE_BYTES;
}

void tmp_add_pages(struct tmp_inode *node, int64_t pages)
{
    struct tmp_filesystem *tmp = tmp_of(node->inode.fs);
    node->inode.attr.blocks += pages * BLOCKS_PER_PAGE;
    charge(tmp, &tmp->data_bytes, pages * (int64_t)PAGE_BYTES);
}

int tmp_charge_metadata(struct filesystem *fs, size_t bytes)
{
    struct tmp_filesystem *tmp = tmp_of(fs);
    if (bytes > metadata_room(tmp))
        return disk_refuse(bytes);
    charge(tmp, &tmp->metadata_bytes, (int64_t)bytes);
    return 0;
}

void tmp_refund_metadata(struct filesystem *fs, size_t bytes)
{
    struct tmp_filesystem *tmp = tmp_of(fs);
    charge(tmp, &tmp->metadata_bytes, -(int64_t)bytes);
}
