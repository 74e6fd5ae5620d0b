/* Volumes and their journals. */
#include "gofer/volumes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/log.h"

#define DRAFT_JOURNAL GENERATION_DRAFT "-" GENERATION_JOURNAL

static struct host_volume volumes[GOFER_VOLUMES_MAX];
static struct generation heads[GOFER_VOLUMES_MAX];
static uint32_t volume_count;
static const char *pool_path;
static int pool = -1;

void volumes_add(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    if (volume_count == GOFER_VOLUMES_MAX || !generation_parse(name, &heads[volume_count++]))
        start_failed(-1, "the gofer cannot use \"%s\" as a volume", path);
    if (!pool_path)
        pool_path = mem_strndup(path, (size_t)(name - path));
}

void volumes_open_pool(void)
{
    if (volume_count == 0)
        return;
    pool = (int)host_call(SYS_openat, AT_FDCWD, pool_path, O_PATH | O_DIRECTORY);
    if (pool < 0)
        start_failed(-1, "the gofer cannot open the stored files: %s", error_text(pool));
}

int *volumes_pool(void)
{
    return &pool;
}

void volumes_finish(void)
{
    for (uint32_t i = 0; i < volume_count; i++) {
        volumes[i] =
            (struct host_volume){.lock = PTHREAD_MUTEX_INITIALIZER, .journal = -1, .draft = -1};
        int err = chain_read(&volumes[i].chain, pool, &heads[i]);
        if (err < 0)
            start_failed(-1,
                         "cannot open the stored files \"%s\": %s; roll back or remove the sandbox",
                         heads[i].name, journal_error_text(err));
    }
}

struct host_volume *volume_at(uint32_t index)
{
    return index < volume_count ? &volumes[index] : NULL;
}

struct host_volume *volume_lock(const struct call *call)
{
    struct host_volume *volume = volume_at(call->request->tree);
    pthread_mutex_lock(&volume->lock);
    return volume;
}

void volume_unlock(struct host_volume *volume)
{
    pthread_mutex_unlock(&volume->lock);
}

static struct generation_path newest_file(const struct host_volume *volume, const char *file)
{
    return generation_file(volume->chain.items, file);
}

static int open_newest(const struct host_volume *volume, const char *file, int flags)
{
    return (int)host_call(SYS_openat, pool, newest_file(volume, file).text, flags | O_NOFOLLOW,
                          S_IRUSR | S_IWUSR);
}

static int remove_newest(const struct host_volume *volume, const char *file)
{
    return (int)host_call(SYS_unlinkat, pool, newest_file(volume, file).text, 0);
}

int volume_open(struct host_volume *volume)
{
    if (volume->is_open)
        return 0;
    int err = remove_newest(volume, GENERATION_LENGTH);
    if (err < 0 && err != -ENOENT)
        return err;
    volume->is_open = true;
    volume->names_changed++;
    return 0;
}

static int give_journal(struct call *call, const struct host_volume *volume, size_t position)
{
    struct journal journal;
    int err = chain_open_journal(&volume->chain, position, &journal);
    if (err < 0)
        return err;
    call->reply->offset = journal.is_complete ? journal.length : -1;
    return reply_add_fd(call, journal.fd);
}

int64_t serve_journal_open(struct call *call)
{
    AUTO(host_volume) struct host_volume *volume = volume_lock(call);
    uint64_t position = (uint64_t)call->request->offset;
    return position < volume->chain.count ? give_journal(call, volume, position) : -ENOENT;
}

static void drop_draft(struct host_volume *volume)
{
    host_close(fd_take(&volume->draft));
    remove_newest(volume, DRAFT_JOURNAL);
}

int64_t serve_journal_write(struct call *call)
{
    AUTO(host_volume) struct host_volume *volume = volume_lock(call);
    bool is_draft = call->request->flags & GOFER_DRAFT;
    int *fd = is_draft ? &volume->draft : &volume->journal;
    int err = volume_open(volume);
    if (err < 0)
        return err;
    if (*fd < 0)
        *fd = is_draft ? open_newest(volume, DRAFT_JOURNAL, O_WRONLY | O_CREAT | O_TRUNC)
                       : open_newest(volume, GENERATION_JOURNAL, O_WRONLY);
    struct stat status = {0};
    err = *fd < 0 ? *fd : (int)host_call(SYS_fstat, *fd, &status);
    int64_t offset = call->request->offset;
    if (err < 0 || offset < 0 || offset > status.st_size)
        return err < 0 ? err : -EPROTO;
    if (offset < status.st_size)
        err = (int)host_call(SYS_ftruncate, *fd, offset);

    for (size_t done = 0; err == 0 && done < call->data_length;) {
        int64_t count =
            host_pwrite(*fd, call->data + done, call->data_length - done, offset + (int64_t)done);
        err = (int)MIN(count, 0);
        done += (size_t)MAX(count, 0);
    }
    return err;
}

int64_t serve_journal_replace(struct call *call)
{
    AUTO(host_volume) struct host_volume *volume = volume_lock(call);
    int err = volume->draft < 0 || (call->request->flags & GOFER_UNSET) ? -ECANCELED : 0;
    if (err == 0) {
        struct generation_path path = newest_file(volume, DRAFT_JOURNAL);
        volume_unlock(volume);
        err = generation_sync(pool, path.text);
        volume_lock(call);
    }
    if (err == 0)
        err = reply_add_fd(call, open_newest(volume, DRAFT_JOURNAL, O_RDONLY));
    if (err == 0)
        err = (int)host_call(SYS_renameat2, pool, newest_file(volume, DRAFT_JOURNAL).text, pool,
                             newest_file(volume, GENERATION_JOURNAL).text, 0);
    if (err == 0) {
        host_close(fd_take(&volume->journal));
        volume->names_changed++;
    }
    drop_draft(volume);
    return err;
}

int64_t serve_volume_sync(struct call *call)
{
    struct host_volume *volume = volume_lock(call);
    struct generation newest = *volume->chain.items;
    uint64_t changed = volume->names_changed;
    bool has_new_names = changed != volume->names_synced;
    AUTO(fd) int journal = open_newest(volume, GENERATION_JOURNAL, O_RDONLY);
    volume_unlock(volume);
    if (journal < 0)
        return journal;

    int err = call->request->flags & GOFER_WHOLE ? (int)host_call(SYS_syncfs, journal) : 0;
    if (err == 0 && has_new_names)
        err = generation_sync(pool, newest.name);
    if (err == 0)
        err = (int)host_call(SYS_fdatasync, journal);
    if (err == 0) {
        volume_lock(call)->names_synced = changed;
        volume_unlock(volume);
    }
    return err;
}

/* Makes the newest generation durable, and returns its journal's length. */
static int64_t flush_newest(const struct host_volume *volume)
{
    struct stat status = {0};
    AUTO(fd) int journal = open_newest(volume, GENERATION_JOURNAL, O_RDONLY);
    int err = journal < 0 ? journal : (int)host_call(SYS_fdatasync, journal);
    if (err == 0)
        err = (int)host_call(SYS_fstat, journal, &status);
    return err < 0 ? err : status.st_size;
}

int64_t serve_volume_seal(struct call *call)
{
    AUTO(host_volume) struct host_volume *volume = volume_lock(call);
    struct chain *chain = &volume->chain;
    struct generation next;
    int err = generation_read_link(pool, newest_file(volume, GENERATION_NEXT).text, &next);
    if (err < 0)
        return err == -ENOENT ? -EPERM : err;
    struct generation *items = mem_realloc(chain->items, (chain->count + 1) * sizeof(next));
    if (!items)
        return -ENOMEM;
    chain->items = items;

    /* Whatever can fail comes first. Without its length, a generation is only checked less. */
    struct journal journal;
    err = chain_open_journal(&(struct chain){pool, &next, 1}, 0, &journal);
    if (err == 0)
        err = reply_add_fd(call, journal.fd);
    int64_t length = err < 0 ? err : flush_newest(volume);
    err = length < 0 ? (int)length : blobs_hand_over(volume, &next);
    if (err < 0)
        return err;
    drop_draft(volume);
    host_close(fd_take(&volume->journal));
    IGNORE(generation_set_length(pool, items, length));
    remove_newest(volume, GENERATION_NEXT);
    IGNORE(generation_sync(pool, items->name));

    memmove(items + 1, items, chain->count++ * sizeof(next));
    items[0] = next;
    volume->is_open = false;
    return 0;
}
