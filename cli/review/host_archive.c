/* The file operations of base/archive.h, on the host. */
#include "cli/review/host_archive.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host.h"
#include "cli/review/host_runs.h"

#define NOTICES_MAX 20

static int open_at(UNUSED void *self, int dirfd, const char *name, uint32_t flags)
{
    return (int)host_call(SYS_openat, dirfd, name, flags | O_CLOEXEC, 0600);
}

static void close_file(UNUSED void *self, int fd)
{
    host_close(fd);
}

static int64_t read_bytes(UNUSED void *self, int fd, void *bytes, size_t length)
{
    return host_call(SYS_read, fd, bytes, length);
}

static int64_t write_bytes(UNUSED void *self, int fd, const void *bytes, size_t length)
{
    return host_call(SYS_write, fd, bytes, length);
}

static int describe(UNUSED void *self, int dirfd, const char *name, struct archive_entry *entry)
{
    struct stat status;
    if (fstatat(dirfd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    entry->mode = status.st_mode;
    entry->mtime_seconds = status.st_mtime;
    return 0;
}

static int read_link(UNUSED void *self, int dirfd, const char *name, struct buffer *target)
{
    char text[PATH_MAX];
    ssize_t length = readlinkat(dirfd, name, text, sizeof(text));
    if (length < 0)
        return -errno;
    buffer_append(target, text, (size_t)length);
    return 0;
}

static int list_names(UNUSED void *self, int fd, struct buffer *names)
{
    DIR *stream = fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!stream)
        return -errno;
    for (const struct dirent *entry; errno = 0, (entry = readdir(stream));)
        buffer_append(names, entry->d_name, strlen(entry->d_name) + 1);
    int err = -errno;
    closedir(stream);
    return err;
}

static int make(UNUSED void *self, int dirfd, const char *name, const char *target)
{
    return (target ? symlinkat(target, dirfd, name) : mkdirat(dirfd, name, 0700)) < 0 ? -errno : 0;
}

static int unlink_at(UNUSED void *self, int dirfd, const char *name)
{
    return (int)host_call(SYS_unlinkat, dirfd, name, 0);
}

static int rename_at(UNUSED void *self, int dirfd, const char *old_name, const char *new_name)
{
    return (int)host_call(SYS_renameat, dirfd, old_name, dirfd, new_name);
}

static int set_mode_and_time(UNUSED void *self, int fd, const struct archive_entry *entry)
{
    struct timespec times[] = {{.tv_sec = entry->mtime_seconds}, {.tv_sec = entry->mtime_seconds}};
    /* A filesystem without modes refuses. */
    return (fchmod(fd, entry->mode) < 0 || futimens(fd, times) < 0) && errno != EPERM ? -errno : 0;
}

static bool admits(UNUSED void *self, const char *path, const char *name)
{
    static unsigned notices;
    bool is_git = is_git_name(name);
    const char *runner = host_runner_of(name);
    if ((!is_git && !runner) || notices++ > NOTICES_MAX)
        return !is_git;
    if (notices > NOTICES_MAX)
        log_notice("there are more git directories, or files that the host may run");
    else if (is_git)
        log_notice("\"%s\" was left out, because git would run its hooks; to copy it, name it",
                   path);
    else
        log_notice("look at \"%s\" before it is used by %s", path, runner);
    return !is_git;
}

struct archive *host_archive_new(int stream)
{
    static const struct archive_ops ops = {
        .open = open_at,
        .close = close_file,
        .read = read_bytes,
        .write = write_bytes,
        .lstat = describe,
        .readlink = read_link,
        .list = list_names,
        .make = make,
        .unlink = unlink_at,
        .rename = rename_at,
        .set_mode_and_time = set_mode_and_time,
        .admits = admits,
    };
    struct archive *archive = MEM_NEW(struct archive);
    if (!archive)
        FAIL("cannot copy: %s", error_text(ENOMEM));
    archive->ops = &ops;
    archive->stream = stream;
    archive->bytes_left = COPY_OUT_DEFAULT_BYTES;
    return archive;
}
