/* tmpfs filesystems and what they may hold. A mount's size bounds its file data, and separately its
 * metadata; the sandbox's disk limit bounds the sum of both over all mounts. */
#include <linux/magic.h>

#include "base/alloc.h"
#include "sentry/config.h"
#include "sentry/fs/tmp/internal.h"
#include "sentry/fs/tmp/tmpfs.h"

/* However small a mount is, it has room for this many inodes. */
#define TMP_INODES_MIN 1024
#define UNLIMITED_BYTES (UINT64_C(1) << 50)

struct quota {
    uint64_t limit, used;
};

struct tmp_filesystem {
    struct filesystem fs;
    struct quota data, metadata;
    struct quota *pool;
    uint64_t last_ino;
};

static struct quota disk_pool, memory_pool;

static struct tmp_filesystem *tmp_of(struct filesystem *fs)
{
    return container_of(fs, struct tmp_filesystem, fs);
}

static uint64_t quota_left(const struct quota *quota)
{
    return quota->limit > quota->used ? quota->limit - quota->used : 0;
}

static uint64_t room_in(const struct tmp_filesystem *tmp, const struct quota *quota)
{
    return MIN(quota_left(quota), quota_left(tmp->pool));
}

static void charge(struct tmp_filesystem *tmp, struct quota *quota, int64_t bytes)
{
    quota->used += (uint64_t)bytes;
    tmp->pool->used += (uint64_t)bytes;
}

static int tmp_usage(struct filesystem *fs, struct fs_usage *usage)
{
    const struct tmp_filesystem *tmp = tmp_of(fs);
    *usage = (struct fs_usage){.magic = fs->magic,
                               .blocks = tmp->data.limit / PAGE_BYTES,
                               .free_blocks = room_in(tmp, &tmp->data) / PAGE_BYTES,
                               .files = tmp->metadata.limit / TMP_INODE_BYTES,
                               .free_files = room_in(tmp, &tmp->metadata) / TMP_INODE_BYTES};
    return 0;
}

static void tmp_release(struct filesystem *fs)
{
    mem_free(tmp_of(fs));
}

static void set_up(struct tmp_filesystem *tmp, uint64_t size, struct quota *pool,
                   uint64_t pool_bytes)
{
    filesystem_init(&tmp->fs, "tmpfs", TMPFS_MAGIC);
    tmp->fs.usage = tmp_usage;
    tmp->pool = pool;
    pool->limit = pool_bytes ? MIN(pool_bytes, UNLIMITED_BYTES) : UNLIMITED_BYTES;
    tmp->data.limit = ALIGN_UP(size ? MIN(size, pool->limit) : pool->limit, PAGE_BYTES);
    tmp->metadata.limit = MAX(tmp->data.limit, (uint64_t)TMP_INODES_MIN * TMP_INODE_BYTES);
}

struct filesystem *tmp_filesystem_new(uint64_t size)
{
    struct tmp_filesystem *tmp = MEM_NEW(struct tmp_filesystem);
    if (!tmp)
        return NULL;
    set_up(tmp, size, &disk_pool, sandbox_config()->disk_bytes);
    tmp->fs.release = tmp_release;
    return &tmp->fs;
}

struct filesystem *tmp_hidden_filesystem(void)
{
    static struct tmp_filesystem hidden;
    if (!hidden.pool)
        set_up(&hidden, 0, &memory_pool, sandbox_config()->memory_bytes);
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
    const struct tmp_filesystem *tmp = tmp_of(node->inode.fs);
    return room_in(tmp, &tmp->data) / PAGE_BYTES;
}

void tmp_add_pages(struct tmp_inode *node, int64_t pages)
{
    struct tmp_filesystem *tmp = tmp_of(node->inode.fs);
    node->inode.attr.blocks += pages * BLOCKS_PER_PAGE;
    charge(tmp, &tmp->data, pages * (int64_t)PAGE_BYTES);
}

int tmp_charge_metadata(struct filesystem *fs, size_t bytes)
{
    struct tmp_filesystem *tmp = tmp_of(fs);
    if (bytes > room_in(tmp, &tmp->metadata))
        return -ENOSPC;
    charge(tmp, &tmp->metadata, (int64_t)bytes);
    return 0;
}

void tmp_refund_metadata(struct filesystem *fs, size_t bytes)
{
    struct tmp_filesystem *tmp = tmp_of(fs);
    charge(tmp, &tmp->metadata, -(int64_t)bytes);
}
