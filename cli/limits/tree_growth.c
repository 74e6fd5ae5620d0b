/* Walking a tree is slow, so it waits until free space says that there may be a reason. */
#include "cli/limits/tree_growth.h"

#include <ftw.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "cli/store/store.h"

/* For blocks that a filesystem takes beyond the files' sizes, and for the host's own writing. */
#define SLACK_BYTES (64 * MIB)
/* A generation also holds a journal's stale half, its replacement, and blobs that are about to go.
 */
#define STORED_OVERHEAD 5
#define BLOCK_BYTES 512
#define OPEN_DIRECTORIES_MAX 32

static uint64_t walked_bytes;

/* NULL unless that mount is a writable host tree. */
static const char *writable_tree(const struct policy *policy, size_t index)
{
    const struct mount_config *mount = &policy->sandbox.mounts[index];
    return mount->kind == MOUNT_HOST_WRITE ? policy->tree_paths.items[mount->tree] : NULL;
}

bool trees_may_have_grown(const struct policy *policy, uint64_t limit)
{
    static uint64_t most_free;
    uint64_t now_free = 0;
    for (size_t i = 0; i < policy->sandbox.mount_count; i++) {
        struct statvfs space;
        if (writable_tree(policy, i) && statvfs(writable_tree(policy, i), &space) == 0)
            now_free += space.f_bfree * space.f_frsize;
    }
    struct statvfs stored;
    if (store_directory() && statvfs(store_directory(), &stored) == 0)
        now_free += stored.f_bfree * stored.f_frsize;
    most_free = MAX(most_free, now_free);
    if (most_free - now_free <= limit + SLACK_BYTES)
        return false;
    most_free = now_free;
    return true;
}

static int add_file(UNUSED const char *path, const struct stat *status, int type,
                    UNUSED struct FTW *place)
{
    if (type != FTW_NS)
        walked_bytes += (uint64_t)status->st_blocks * BLOCK_BYTES /
                        (type == FTW_F ? MAX(status->st_nlink, 1) : 1);
    return 0;
}

static bool lies_in_another(const struct policy *policy, size_t index)
{
    for (size_t i = 0; i < policy->sandbox.mount_count; i++) {
        const char *own = writable_tree(policy, index), *other = writable_tree(policy, i);
        if (other && path_within(own, other) && (i < index || !path_within(other, own)))
            return true;
    }
    return false;
}

static bool store_has_grown(uint64_t limit)
{
    static uint64_t least_bytes = UINT64_MAX;
    struct strings paths = store_open_generations();
    walked_bytes = 0;
    bool is_whole = true;
    for (size_t i = 0; i < paths.count; i++)
        is_whole &= nftw(paths.items[i], add_file, OPEN_DIRECTORIES_MAX, FTW_PHYS) == 0;
    if (is_whole)
        least_bytes = MIN(least_bytes, walked_bytes);
    return walked_bytes > least_bytes &&
           walked_bytes - least_bytes > STORED_OVERHEAD * limit + SLACK_BYTES;
}

bool trees_have_grown(const struct policy *policy, uint64_t limit)
{
    static uint64_t least_bytes = UINT64_MAX;
    walked_bytes = 0;
    bool is_whole = true;
    for (size_t i = 0; i < policy->sandbox.mount_count; i++) {
        const char *tree = writable_tree(policy, i);
        if (tree && !lies_in_another(policy, i))
            is_whole &= nftw(tree, add_file, OPEN_DIRECTORIES_MAX, FTW_PHYS | FTW_MOUNT) == 0;
    }
    if (is_whole)
        least_bytes = MIN(least_bytes, walked_bytes);
    return (walked_bytes > least_bytes && walked_bytes - least_bytes > limit + SLACK_BYTES) ||
           store_has_grown(limit);
}
