/* Making generations, and bringing one to rest after its writers have gone. */
#include "cli/store/pool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/store/files.h"
#include "cli/store/state.h"
#include "cli/store/view.h"

#define POOL_NAME "generations"
/* For killed processes to let go of the blobs that they had open or mapped. */
#define WRITER_PATIENCE_MS 10000
/* Beyond this many, one syncfs is quicker than a flush of each. */
#define FLUSHED_BLOBS_MAX 64

const char *pool_path(void)
{
    static const char *path;
    if (!path)
        path = path_in(state_open(), POOL_NAME);
    return path;
}

static int need(int result)
{
    if (result < 0)
        FAIL("cannot use \"%s\": %s; make room there, or set STOCKADE_HOME to another directory",
             pool_path(), error_text(result));
    return result;
}

int pool_fd(void)
{
    /* A supervisor that has been forked closes what it inherited, and must not share a lock. */
    static int fd = -1;
    static pid_t opener;
    if (opener != getpid()) {
        need(files_make_directory(pool_path()));
        fd = need((int)host_call(SYS_openat, AT_FDCWD, pool_path(), O_DIRECTORY | O_CLOEXEC));
        opener = getpid();
    }
    return fd;
}

const char *pool_file(const struct generation *generation, const char *file)
{
    return text_format("%s/%s/%s", pool_path(), generation->name, file);
}

int pool_lock(void)
{
    int result = -EINTR;
    while (result == -EINTR)
        result = (int)host_call(SYS_flock, pool_fd(), LOCK_EX);
    need(result);
    return pool_fd();
}

void pool_lock_cleanup(const int *lock)
{
    flock(*lock, LOCK_UN);
}

int pool_pin(const struct generation *generation)
{
    int pin = files_lock(pool_file(generation, ""), LOCK_SH, WAIT_FOREVER);
    if (pin < 0)
        FAIL("cannot open the stored files \"%s\": %s; roll back or remove the sandbox",
             pool_file(generation, ""), error_text(pin));
    return pin;
}

struct generation pool_new_name(void)
{
    uint64_t number = 0;
    struct generation generation;
    host_random(&number, sizeof(number));
    IGNORE(snprintf(generation.name, sizeof(generation.name), "%016" PRIx64, number));
    return generation;
}

struct generation pool_add(const struct generation *parent, bool is_durable)
{
    int pool = pool_fd();
    if (parent) {
        AUTO(chain) struct chain chain = {0};
        if (chain_read(&chain, pool, parent) == 0 && chain.count == GENERATIONS_MAX)
            FAIL("cannot stack more than %d snapshots and clones; remove some snapshots",
                 GENERATIONS_MAX - 1);
    }
    struct generation made = pool_new_name();
    need((int)host_call(SYS_mkdirat, pool, made.name, STATE_DIRECTORY_MODE));
    need((int)host_call(SYS_mknodat, pool, generation_file(&made, GENERATION_JOURNAL).text,
                        S_IFREG | STATE_FILE_MODE, 0));
    need(generation_set_length(pool, &made, 0));
    if (parent)
        need((int)host_call(SYS_symlinkat, parent->name, pool,
                            generation_file(&made, GENERATION_PARENT).text));
    if (is_durable) {
        need(generation_sync(pool, made.name));
        need(generation_sync(pool, "."));
    }
    return made;
}

bool pool_is_empty(const struct generation *generation)
{
    struct strings files;
    if (generation_length(pool_fd(), generation) != 0 ||
        files_list(pool_file(generation, ""), &files) < 0)
        return false;
    for (size_t i = 0; i < files.count; i++) {
        if (generation_blob_id(files.items[i]))
            return false;
    }
    return true;
}

/* The gofer locks each descriptor for writing that it gives away. */
static int await_writers(const char *path)
{
    AUTO(fd) int lock = files_lock(path, LOCK_EX, WRITER_PATIENCE_MS);
    return MIN(lock, 0);
}

static int flush_blobs(const struct strings *paths)
{
    if (paths->count > FLUSHED_BLOBS_MAX)
        return syncfs(pool_fd()) < 0 ? -errno : 0;
    int err = 0;
    for (size_t i = 0; err == 0 && i < paths->count; i++)
        err = generation_sync(AT_FDCWD, paths->items[i]);
    return err;
}

static int cut_journal(const struct generation *generation, int64_t length)
{
    AUTO(fd) int fd = open(pool_file(generation, GENERATION_JOURNAL), O_WRONLY | O_CLOEXEC);
    return fd < 0 || ftruncate(fd, length) < 0 || fdatasync(fd) < 0 ? -errno : 0;
}

/* What is left of a copy or a compaction that was cut short goes too. */
static int settle_one(const struct generation *generation)
{
    AUTO(view) struct view view = {.pin = -1};
    struct strings files;
    struct strings blobs = {0};
    struct strings garbage = {0};
    int err = view_load(&view, generation);
    if (err == 0)
        err = files_list(pool_file(generation, ""), &files);
    for (size_t i = 0; err == 0 && i < files.count; i++) {
        const char *path = pool_file(generation, files.items[i]);
        uint64_t id = generation_blob_id(files.items[i]);
        const struct layer_node *node = layer_find_node(&view.index, id);
        if (node && (node->attr.flags & LAYER_BLOB)) {
            strings_add(&blobs, path);
            err = await_writers(path);
        } else if (id || text_after(files.items[i], GENERATION_DRAFT)) {
            strings_add(&garbage, path);
        }
    }
    if (err == 0)
        err = flush_blobs(&blobs);
    if (err == 0)
        err = cut_journal(generation, view.journals[0].length);
    if (err < 0)
        return err;
    for (size_t i = 0; i < garbage.count; i++)
        unlink(garbage.items[i]);
    err = generation_sync(pool_fd(), generation->name);
    return err < 0 ? err : generation_set_length(pool_fd(), generation, view.journals[0].length);
}

int pool_settle(const struct generation *head)
{
    /* A snapshot that was cut short may have left the gofer in the head's parent. */
    struct generation parent;
    int pool = pool_fd();
    int err = 0;
    if (generation_read_link(pool, generation_file(head, GENERATION_PARENT).text, &parent) == 0) {
        unlink(pool_file(&parent, GENERATION_NEXT));
        if (generation_length(pool, &parent) == -ENOENT)
            err = settle_one(&parent);
    }
    unlink(pool_file(head, GENERATION_NEXT));
    return err == 0 && generation_length(pool, head) == -ENOENT ? settle_one(head) : err;
}
