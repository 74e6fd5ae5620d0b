/* Volumes: making and removing them, and sealing their heads. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/store/files.h"
#include "cli/store/pool.h"
#include "cli/store/state.h"

/* For a run that is ending to let go. Whoever wants to write a sandbox holds its other lock, so
 * only the gofer of a supervisor that was killed can be in the way. */
#define CACHE_PATIENCE_MS 1000
#define SANDBOX_PATIENCE_MS 30000
/* For a sandbox that is starting or stopping. */
#define LIVE_RETRY_MS 20
#define LIVE_ATTEMPTS 3000
#define VOLUME_DRAFT "draft"

static bool is_cache(const struct volume *volume)
{
    return strcmp(volume->kind, "cache") == 0;
}

void volume_fail(const struct volume *volume, const char *action, int error)
{
    const char *advice = "";
    if (error == -ENOSPC || error == -EDQUOT)
        advice = text_format("; make room in \"%s\"", state_path());
    else if (error == -EUCLEAN)
        advice = is_cache(volume)
                     ? text_format("; `stockade caches --rm %s` removes it", volume->name)
                     : "; roll it back to a snapshot, or remove it";
    FAIL("cannot %s %s \"%s\": %s%s", action, volume->kind, volume->name, journal_error_text(error),
         advice);
}

/* A process holds one volume's lock at a time; exit handlers may find one that FAIL has left. */
static int held_lock = -1;

/* False if it is not there, or was removed during the wait. */
static bool lock_volume(struct volume *volume)
{
    host_close(held_lock);
    held_lock = volume->lock = files_lock(volume->path, LOCK_EX, WAIT_FOREVER);
    if (volume->lock < 0 && volume->lock != -ENOENT)
        volume_fail(volume, "open", volume->lock);
    struct stat held;
    struct stat named;
    if (volume->lock >= 0 && fstat(volume->lock, &held) == 0 && stat(volume->path, &named) == 0 &&
        held.st_ino == named.st_ino)
        return true;
    volume_cleanup(volume);
    return false;
}

struct volume volume_of_sandbox(const char *name)
{
    struct volume volume = {.kind = "sandbox", .name = name};
    do {
        state_require(name);
        volume.path = state_sandbox_path(name);
    } while (!lock_volume(&volume));
    return volume;
}

struct volume volume_of_cache(const char *name)
{
    struct volume volume = {"cache", name, path_in(path_in(state_open(), STATE_CACHES), name), -1};
    while (!lock_volume(&volume))
        host_close(volume_create(volume.path, NULL, NULL));
    return volume;
}

void volume_cleanup(struct volume *volume)
{
    if (volume->lock >= 0)
        host_close(fd_take(&held_lock));
    volume->lock = -1;
}

static int fill_draft(const char *draft, const struct generation *head, const char *settings)
{
    if (mkdir(draft, STATE_DIRECTORY_MODE) < 0 ||
        mkdir(path_in(draft, VOLUME_SNAPSHOTS), STATE_DIRECTORY_MODE) < 0 ||
        mknod(path_in(draft, VOLUME_WRITER), S_IFREG | STATE_FILE_MODE, 0) < 0 ||
        mknod(path_in(draft, VOLUME_LOCK), S_IFREG | STATE_FILE_MODE, 0) < 0 ||
        symlink(head->name, path_in(draft, VOLUME_HEAD)) < 0)
        return -errno;
    return settings ? files_replace_text(path_in(draft, STATE_SETTINGS), settings)
                    : generation_sync(AT_FDCWD, draft);
}

int volume_create(const char *path, const struct generation *parent, const char *settings)
{
    POOL_GUARD();
    struct stat status;
    if (lstat(path, &status) == 0)
        return -EEXIST;
    const char *draft = path_in(state_open(), VOLUME_DRAFT);
    files_remove_tree(draft);
    struct generation head = pool_add(parent, true);
    int lock = fill_draft(draft, &head, settings);
    if (lock == 0)
        lock = files_lock(path_in(draft, VOLUME_LOCK), LOCK_EX, 0);
    int err = lock < 0 ? lock : files_make_directory(path_parent(path));
    if (err == 0)
        err = rename(draft, path) < 0 ? -errno : generation_sync(AT_FDCWD, path_parent(path));
    if (err < 0)
        FAIL("cannot make \"%s\": %s; make room there, or set STOCKADE_HOME to another directory",
             path, error_text(err));
    return lock;
}

void volume_remove(struct volume *volume)
{
    AUTO(fd) int writer = volume_take_writer(volume);
    if (writer < 0)
        FAIL("cannot remove %s \"%s\": it is in use", volume->kind, volume->name);
    /* A relative that will still be there. */
    AUTO(chain) struct chain chain = {0};
    struct generation head;
    bool has_chain = generation_read_link(volume->lock, VOLUME_HEAD, &head) == 0 &&
                     chain_read(&chain, pool_fd(), &head) == 0;

    const char *trash = path_in(state_open(), STATE_TRASH);
    if (rename(volume->path, path_in(trash, pool_new_name().name)) < 0) {
        /* A full disk may have no room for the new name. */
        if (errno != ENOSPC && errno != EDQUOT)
            volume_fail(volume, "remove", -errno);
        files_remove_tree(volume->path);
    }
    IGNORE(generation_sync(AT_FDCWD, path_parent(volume->path)));
    volume_cleanup(volume);
    pool_collect(has_chain ? &chain.items[chain.count - 1] : NULL);
}

struct generation volume_find(const struct volume *volume, const char *tag)
{
    struct generation found;
    int err = generation_read_link(volume->lock, tag ? path_in(VOLUME_SNAPSHOTS, tag) : VOLUME_HEAD,
                                   &found);
    if (err == -ENOENT && tag)
        FAIL("sandbox \"%s\" has no snapshot \"%s\"; `stockade snapshots %s` lists them",
             volume->name, tag, volume->name);
    if (err < 0)
        volume_fail(volume, "open", err == -ENOENT ? -EUCLEAN : err);
    return found;
}

int volume_take_writer(const struct volume *volume)
{
    int lock = files_lock(path_in(volume->path, VOLUME_WRITER), LOCK_EX,
                          is_cache(volume) ? CACHE_PATIENCE_MS : SANDBOX_PATIENCE_MS);
    if (lock < 0 && lock != -EBUSY)
        volume_fail(volume, "open", lock);
    return lock;
}

static bool find_parent(const struct generation *generation, struct generation *parent)
{
    return generation_read_link(pool_fd(), generation_file(generation, GENERATION_PARENT).text,
                                parent) == 0;
}

/* A running sandbox's gofer may move on only once the head has. Until the gofer takes the link
 * away, the old head counts as open, so the link comes first. */
static void advance_head(const struct volume *volume, const struct generation *head, bool is_live)
{
    POOL_GUARD();
    struct generation next = pool_add(head, true);
    const char *link = pool_file(head, GENERATION_NEXT);
    unlink(link);
    int err = is_live && symlink(next.name, link) < 0 ? -errno : 0;
    if (err == 0)
        err = files_replace_link(path_in(volume->path, VOLUME_HEAD), next.name);
    if (err < 0) {
        unlink(link);
        volume_fail(volume, "copy", err);
    }
}

static struct generation seal_stopped(const struct volume *volume)
{
    struct generation head = volume_find(volume, NULL);
    struct generation parent;
    int err = pool_settle(&head);
    if (err < 0)
        volume_fail(volume, "copy", err);
    if (pool_is_empty(&head) && find_parent(&head, &parent))
        return parent;
    advance_head(volume, &head, false);
    return head;
}

static bool is_unsealed(const struct generation *generation)
{
    return faccessat(AT_FDCWD, pool_file(generation, GENERATION_NEXT), F_OK, AT_SYMLINK_NOFOLLOW) ==
           0;
}

/* The sentry's answer proves nothing: only the gofer can take the link away. */
static int seal_live(const struct volume *volume, struct generation *out)
{
    struct generation head = volume_find(volume, NULL);
    if (find_parent(&head, out) && is_unsealed(out)) {
        /* The last attempt was cut short. It may yet be served, with the files of an earlier time.
         */
        int err = live_flush(volume->name, true);
        if (is_unsealed(out))
            return err < 0 ? err : -EPROTO;
    }
    advance_head(volume, &head, true);
    *out = head;
    int err = live_flush(volume->name, true);
    /* Left like this, the old head would be sealed at the next start, and keep its space. */
    if (err < 0 && err != -ENOTCONN && err != -ETIMEDOUT &&
        unlink(pool_file(&head, GENERATION_NEXT)) == 0)
        IGNORE(files_replace_link(path_in(volume->path, VOLUME_HEAD), head.name));
    return err == 0 && is_unsealed(out) ? -EPROTO : err;
}

struct generation volume_seal(const struct volume *volume)
{
    const char *path = path_in(volume->path, VOLUME_WRITER);
    AUTO(fd) int writer = files_lock(path, LOCK_EX, 0);
    for (int attempt = 1; writer < 0; attempt++) {
        struct generation sealed;
        int err = writer == -EBUSY ? seal_live(volume, &sealed) : writer;
        if (err == 0)
            return sealed;
        if (err != -ENOTCONN || attempt == LIVE_ATTEMPTS)
            volume_fail(volume, "copy", err);
        writer = files_lock(path, LOCK_EX, LIVE_RETRY_MS);
    }
    return seal_stopped(volume);
}

int volume_pin_source(const char *name, const char *tag, struct generation *out)
{
    AUTO(volume) struct volume volume = volume_of_sandbox(name);
    *out = tag ? volume_find(&volume, tag) : volume_seal(&volume);
    POOL_GUARD();
    return pool_pin(out);
}
