/* A file is written while it has no name, where the filesystem allows that. */
#include "cli/review/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"

static int fill(int fd, const struct content *content, const struct stat *owner)
{
    uint8_t digest[DIGEST_BYTES];
    int err = content->bytes ? write_fully(fd, content->bytes, content->size)
                             : digest_file(content->fd, content->size, fd, digest);
    if (err < 0)
        return err;
    if (!content->bytes && content->digest && memcmp(digest, content->digest, DIGEST_BYTES) != 0)
        return -ESTALE;
    if (geteuid() == 0)
        IGNORE(fchown(fd, owner->st_uid, owner->st_gid));
    /* A filesystem without modes refuses. */
    if (fchmod(fd, content->mode & ACCESSPERMS) < 0 && errno != EPERM)
        return -errno;
    return content->is_durable && fsync(fd) < 0 ? -errno : 0;
}

static int make_temporary_file(int parent, const struct content *content, const struct stat *owner)
{
    AUTO(fd) int fd = openat(parent, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    bool is_unnamed = fd >= 0;
    if (!is_unnamed)
        fd = openat(parent, TEMPORARY_NAME, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    int err = fd < 0 ? -errno : fill(fd, content, owner);
    if (err < 0 || !is_unnamed)
        return err;
    char self[32];
    IGNORE(snprintf(self, sizeof(self), "/proc/self/fd/%d", fd));
    return linkat(AT_FDCWD, self, parent, TEMPORARY_NAME, AT_SYMLINK_FOLLOW) < 0 ? -errno : 0;
}

static int make_temporary_link(int parent, const char *target, const struct stat *owner)
{
    if (symlinkat(target, parent, TEMPORARY_NAME) < 0)
        return -errno;
    if (geteuid() == 0)
        IGNORE(fchownat(parent, TEMPORARY_NAME, owner->st_uid, owner->st_gid, AT_SYMLINK_NOFOLLOW));
    return 0;
}

int host_write(int top, const char *path, uint32_t create, const struct content *content)
{
    AUTO(fd) int parent = host_open_parent(top, path, create);
    if (parent < 0)
        return parent;
    struct stat owner;
    if (fstatat(parent, basename(path), &owner, AT_SYMLINK_NOFOLLOW) < 0 &&
        fstat(parent, &owner) < 0)
        return -errno;

    unlinkat(parent, TEMPORARY_NAME, 0);
    int err = S_ISLNK(content->mode) ? make_temporary_link(parent, content->bytes, &owner)
                                     : make_temporary_file(parent, content, &owner);
    if (err == 0 && renameat(parent, TEMPORARY_NAME, parent, basename(path)) < 0)
        err = -errno;
    if (err < 0)
        unlinkat(parent, TEMPORARY_NAME, 0);
    return err == 0 && content->is_durable && fsync(parent) < 0 ? -errno : err;
}

void host_tidy(int top, const char *path)
{
    AUTO(fd) int parent = host_open_parent(top, path, 0);
    if (parent >= 0)
        unlinkat(parent, TEMPORARY_NAME, 0);
}
