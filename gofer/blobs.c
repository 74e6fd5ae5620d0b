/* Blobs: lending them to the sentry, and copying them between generations. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "gofer/volumes.h"

#define BLOB_MODE (S_IRUSR | S_IWUSR)
#define LENT_CAPACITY_MIN 256

static int open_path(struct generation_path path, int flags)
{
    return (int)host_call(SYS_openat, *volumes_pool(), path.text, flags | O_NOFOLLOW, BLOB_MODE);
}

static int remove_path(struct generation_path path)
{
    return (int)host_call(SYS_unlinkat, *volumes_pool(), path.text, 0);
}

static int rename_path(struct generation_path from, struct generation_path to)
{
    return (int)host_call(SYS_renameat2, *volumes_pool(), from.text, *volumes_pool(), to.text, 0);
}

/* A doubt counts as lent. */
static bool is_lent(const struct host_volume *volume, uint64_t id)
{
    AUTO(fd) int fd = open_path(generation_blob(volume->chain.items, id), O_RDWR);
    return fd != -ENOENT && (fd < 0 || host_call(SYS_flock, fd, LOCK_EX | LOCK_NB) < 0);
}

/* Keeps each id once. `seen` is a hash table of places in `lent`, counted from 1. */
static int prune_lent(struct host_volume *volume)
{
    size_t slots = 2 * volume->lent_count + 1;
    AUTO(mem) uint32_t *seen = mem_zalloc(slots * sizeof(*seen));
    if (!seen)
        return -ENOMEM;
    uint32_t kept = 0;
    for (size_t i = 0; i < volume->lent_count; i++) {
        uint64_t id = volume->lent[i];
        size_t slot = hash_u64(id) % slots;
        while (seen[slot] && volume->lent[seen[slot] - 1] != id)
            slot = (slot + 1) % slots;
        if (!seen[slot] && is_lent(volume, id)) {
            volume->lent[kept++] = id;
            seen[slot] = kept;
        }
    }
    volume->lent_count = kept;
    return 0;
}

static int make_room_to_lend(struct host_volume *volume)
{
    if (volume->lent_count < volume->lent_capacity)
        return 0;
    int err = prune_lent(volume);
    if (err < 0)
        return err;
    size_t capacity = MAX(2 * volume->lent_count, LENT_CAPACITY_MIN);
    uint64_t *lent =
        capacity > GOFER_LENT_MAX ? NULL : mem_realloc(volume->lent, capacity * sizeof(*lent));
    if (!lent)
        return -ENFILE;
    volume->lent = lent;
    volume->lent_capacity = capacity;
    return 0;
}

static int lend(struct call *call, struct host_volume *volume, uint64_t id, int flags)
{
    int err = make_room_to_lend(volume);
    AUTO(fd)
    int fd = err < 0 ? err : open_path(generation_blob(volume->chain.items, id), O_RDWR | flags);
    err = fd < 0 ? fd : (int)host_call(SYS_flock, fd, LOCK_SH | LOCK_NB);
    if (err < 0)
        return err;
    volume->lent[volume->lent_count++] = id;
    return reply_add_fd(call, fd_take(&fd));
}

/* Keeps the holes, and shares the blocks where the host's filesystem can. */
static int copy_bytes(int from, int to, int64_t limit)
{
    struct stat status = {0};
    int64_t result = host_call(SYS_fstat, from, &status);
    int64_t size = MIN(status.st_size, limit);
    for (int64_t offset = 0; result >= 0 && offset < size;) {
        offset = host_call(SYS_lseek, from, offset, SEEK_DATA);
        int64_t end = offset < 0 ? offset : host_call(SYS_lseek, from, offset, SEEK_HOLE);
        if (end == -ENXIO || offset >= size)
            break;
        int64_t target = offset;
        result = end < 0 ? end
                         : host_call(SYS_copy_file_range, from, &offset, to, &target,
                                     MIN(end, size) - offset, 0);
        if (result == 0)
            break;
    }
    return (int)(result < 0 ? result : host_call(SYS_ftruncate, to, size));
}

/* The copy is durable, since it is about to hide a blob that may have been. */
static int copy_to_draft(int from, struct generation_path draft, int64_t limit)
{
    AUTO(fd) int to = from < 0 ? from : open_path(draft, O_WRONLY | O_CREAT | O_EXCL);
    int err = to < 0 ? to : copy_bytes(from, to, limit);
    return err < 0 ? err : (int)host_call(SYS_fsync, to);
}

static struct generation_path draft_path(const struct generation *generation, char kind,
                                         uint64_t number)
{
    char name[sizeof(GENERATION_DRAFT) + 20];
    IGNORE(snprintf(name, sizeof(name), GENERATION_DRAFT "-%c%" PRIx64, kind, number));
    return generation_file(generation, name);
}

/* Drops the lock meanwhile. If the generation is sealed by then, the copy never gets a name. */
static int copy_up(const struct call *call, struct host_volume *volume, uint64_t id, int from)
{
    struct generation newest = *volume->chain.items;
    struct generation_path draft = draft_path(&newest, 'u', ++volume->names_changed);
    volume_unlock(volume);
    int err = copy_to_draft(from, draft, call->request->length);
    volume_lock(call);
    if (err == 0 && strcmp(newest.name, volume->chain.items->name) != 0)
        err = -ESTALE;
    if (err == 0)
        err = rename_path(draft, generation_blob(&newest, id));
    if (err < 0) {
        remove_path(draft);
        return err;
    }
    return generation_sync(volume->chain.pool, newest.name);
}

int64_t serve_blob_open(struct call *call)
{
    AUTO(host_volume) struct host_volume *volume = volume_lock(call);
    const struct gofer_request *request = call->request;
    uint64_t id = (uint64_t)request->offset;
    size_t position = 0;
    if (request->offset <= 0 || request->offset > (int64_t)LAYER_ID_MAX || request->length < 0)
        return -EPROTO;
    if (request->mode == O_RDONLY)
        return reply_add_fd(call, chain_open_blob(&volume->chain, id, &position));

    int err = volume_open(volume);
    if (err == 0 && !(request->flags & GOFER_UNSET)) {
        err = lend(call, volume, id, 0);
        if (err != -ENOENT)
            return err;
        AUTO(fd)
        int sealed = request->length ? chain_open_blob(&volume->chain, id, &position) : err;
        if (sealed >= 0 && !(request->flags & GOFER_WHOLE))
            return -EAGAIN;
        err = sealed == -ENOENT ? 0 : copy_up(call, volume, id, sealed);
    } else if (err == 0) {
        remove_path(generation_blob(volume->chain.items, id));
    }
    volume->names_changed++;
    call->reply->offset = 1;
    return err < 0 ? err : lend(call, volume, id, O_CREAT);
}

int64_t serve_blob_remove(struct call *call)
{
    AUTO(host_volume) struct host_volume *volume = volume_lock(call);
    int err = volume_open(volume);
    for (size_t at = 0; err == 0 && at + sizeof(uint64_t) <= call->data_length;
         at += sizeof(uint64_t)) {
        uint64_t id;
        memcpy(&id, call->data + at, sizeof(id));
        remove_path(generation_blob(volume->chain.items, id));
    }
    return err;
}

static int link_blob(const struct generation *from, const struct generation *to, uint64_t id)
{
    remove_path(generation_blob(to, id));
    return (int)host_call(SYS_linkat, *volumes_pool(), generation_blob(from, id).text,
                          *volumes_pool(), generation_blob(to, id).text, 0);
}

/* Gives each lent blob its name in `next`, and a copy beside the old name. */
static int prepare_hand_over(const struct host_volume *volume, const struct generation *next)
{
    const struct generation *old = volume->chain.items;
    int err = remove_path(generation_file(next, GENERATION_LENGTH));
    if (err == -ENOENT)
        err = 0;
    for (size_t i = 0; err == 0 && i < volume->lent_count; i++) {
        uint64_t id = volume->lent[i];
        AUTO(fd) int from = open_path(generation_blob(old, id), O_RDONLY);
        err = copy_to_draft(from, draft_path(old, 's', id), INT64_MAX);
        if (err == 0)
            err = link_blob(old, next, id);
    }
    return err < 0 ? err : generation_sync(volume->chain.pool, next->name);
}

int blobs_hand_over(struct host_volume *volume, const struct generation *next)
{
    const struct generation *old = volume->chain.items;
    int err = prune_lent(volume);
    if (err < 0 || volume->lent_count == 0)
        return err;
    err = prepare_hand_over(volume, next);
    size_t done = 0;
    for (; err == 0 && done < volume->lent_count; done += err == 0)
        err = rename_path(draft_path(old, 's', volume->lent[done]),
                          generation_blob(old, volume->lent[done]));
    for (size_t i = 0; err < 0 && i < volume->lent_count; i++) {
        uint64_t id = volume->lent[i];
        remove_path(draft_path(old, 's', id));
        if (i < done)
            rename_path(generation_blob(next, id), generation_blob(old, id));
        else
            remove_path(generation_blob(next, id));
    }
    return err;
}
