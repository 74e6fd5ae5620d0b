/* Listing, replacing, removing and locking in the state directory. */
#include "cli/store/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "store/generation.h"

#define LOCK_RETRY_MS 2

/* NULL at the end, with errno 0, or after an error. */
static const char *next_name(DIR *listing)
{
    for (const struct dirent *entry; (errno = 0, entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    }
    return NULL;
}

int files_list(const char *directory, struct strings *out)
{
    *out = (struct strings){0};
    DIR *listing = opendir(directory);
    if (!listing)
        return errno == ENOENT ? 0 : -errno;
    for (const char *name; (name = next_name(listing));)
        strings_add(out, text_format("%s", name));
    int err = -errno;
    closedir(listing);
    strings_sort(out);
    return err;
}

int files_make_directory(const char *path)
{
    struct strings missing = {0};
    for (; access(path, F_OK) < 0 && errno == ENOENT; path = path_parent(path))
        strings_add(&missing, path);
    while (missing.count > 0) {
        path = missing.items[--missing.count];
        if (mkdir(path, STATE_DIRECTORY_MODE) < 0 && errno != EEXIST)
            return -errno;
        IGNORE(generation_sync(AT_FDCWD, path_parent(path)));
    }
    return 0;
}

void files_remove_tree(const char *path)
{
    /* A mount point gives EBUSY, and so is not entered. Device numbers would not tell: a bind
     * mount can share one with its parent, and an overlay's files differ from its directories. */
    if (remove(path) == 0 || (errno != ENOTEMPTY && errno != EEXIST))
        return;
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (const char *name; (name = next_name(listing));) {
        char *child = (char *)path_in(path, name);
        files_remove_tree(child);
        free(child);
    }
    closedir(listing);
    rmdir(path);
}

/* Callers take turns by a lock, so one name serves. */
static const char *clear_draft(const char *path)
{
    const char *draft = text_format("%s.new", path);
    unlink(draft);
    return draft;
}

int files_replace_link(const char *path, const char *target)
{
    const char *draft = clear_draft(path);
    if (symlink(target, draft) == 0 && rename(draft, path) == 0)
        return generation_sync(AT_FDCWD, path_parent(path));
    int err = -errno;
    unlink(draft);
    return err;
}

int files_replace_text(const char *path, const char *text)
{
    int err = text_replace_file(AT_FDCWD, clear_draft(path), path, text, STATE_FILE_MODE, true);
    return err < 0 ? err : generation_sync(AT_FDCWD, path_parent(path));
}

int files_lock(const char *path, int mode, int patience_ms)
{
    /* NFS locks a file exclusively only if it is open for writing. */
    AUTO(fd) int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (int waited_ms = 0; flock(fd, mode | (patience_ms == WAIT_FOREVER ? 0 : LOCK_NB)) < 0;) {
        if (errno == EINTR)
            continue;
        if (errno != EWOULDBLOCK)
            return -errno;
        if (waited_ms >= patience_ms)
            return -EBUSY;
        poll(NULL, 0, LOCK_RETRY_MS);
        waited_ms += LOCK_RETRY_MS;
    }
    return fd_take(&fd);
}

bool files_is_locked(const char *path)
{
    AUTO(fd) int fd = files_lock(path, LOCK_SH, 0);
    return fd == -EBUSY;
}
