/* Packs and unpacks the stream of archive.h. */
#include "base/archive.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/host.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY)
/* In place of a directory: what the stream has for it is read and dropped. */
#define NOWHERE (-1)

#define CALL(operation, ...) archive->ops->operation(archive->self, __VA_ARGS__)

static int write_all(struct archive *archive, int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        int64_t count = CALL(write, fd, (const char *)bytes + done, length - done);
        if (count <= 0)
            return count < 0 ? (int)count : -EIO;
        done += (size_t)count;
    }
    return 0;
}

static int receive(struct archive *archive, void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        int64_t count = CALL(read, archive->stream, (char *)bytes + done, length - done);
        if (count <= 0)
            return count < 0 ? (int)count : -EPIPE;
        done += (size_t)count;
    }
    return 0;
}

static int enter(struct archive *archive, const char *name, unsigned depth)
{
    buffer_printf(&archive->path, "/%s", name);
    if (archive->path.failed)
        return -ENOMEM;
    if (depth >= ARCHIVE_DEPTH_MAX)
        return -ENAMETOOLONG;
    return ++archive->entries > ARCHIVE_ENTRIES_MAX ? -E2BIG : 0;
}

static void leave(struct archive *archive, const char *name)
{
    archive->path.length -= strlen(name) + 1;
    archive->path.data[archive->path.length] = '\0';
}

static bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

static bool is_copied(uint32_t mode)
{
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
}

static int send_piece(struct archive *archive, const void *bytes, uint32_t length)
{
    int err = write_all(archive, archive->stream, &length, sizeof(length));
    return err < 0 ? err : write_all(archive, archive->stream, bytes, length);
}

static int send_forecast(struct archive *archive, int fd)
{
    uint64_t size = archive->ops->size ? CALL(size, fd) : 0;
    if (size <= sizeof(archive->piece))
        return 0;
    int err = write_all(archive, archive->stream, &(uint32_t){ARCHIVE_FORECAST}, sizeof(uint32_t));
    return err < 0 ? err : write_all(archive, archive->stream, &size, sizeof(size));
}

static int pack_data(struct archive *archive, int fd)
{
    for (;;) {
        int64_t length = CALL(read, fd, archive->piece, sizeof(archive->piece));
        int err = length < 0 ? (int)length : send_piece(archive, archive->piece, (uint32_t)length);
        if (err < 0 || length == 0)
            return err;
    }
}

static int pack_link(struct archive *archive, int dirfd, const char *name)
{
    AUTO(buffer) struct buffer target = {0};
    int err = CALL(readlink, dirfd, name, &target);
    if (err == 0)
        err = target.failed ? -ENOMEM : send_piece(archive, target.data, (uint32_t)target.length);
    return err < 0 ? err : send_piece(archive, "", 0);
}

static int pack_entry(struct archive *archive, int dirfd, const char *name, unsigned depth);

static int pack_directory(struct archive *archive, int fd, unsigned depth)
{
    AUTO(buffer) struct buffer names = {0};
    int err = CALL(list, fd, &names);
    if (err < 0 || names.failed)
        return err < 0 ? err : -ENOMEM;
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        const char *name = names.data + at;
        if (is_dots(name))
            continue;
        if ((err = enter(archive, name, depth)) < 0 ||
            (err = pack_entry(archive, fd, name, depth + 1)) < 0)
            return err;
        leave(archive, name);
    }
    return write_all(archive, archive->stream, &(struct archive_entry){0},
                     sizeof(struct archive_entry));
}

static int pack_entry(struct archive *archive, int dirfd, const char *name, unsigned depth)
{
    struct archive_entry entry = {0};
    int err = CALL(lstat, dirfd, name, &entry);
    if (err < 0)
        return err;
    if (!is_copied(entry.mode))
        return depth ? 0 : -EOPNOTSUPP;
    bool is_link = S_ISLNK(entry.mode);
    int fd = is_link ? 0 : CALL(open, dirfd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd;

    entry.name_length = depth ? (uint32_t)strlen(name) : 0;
    err = write_all(archive, archive->stream, &entry, sizeof(entry));
    if (err == 0)
        err = write_all(archive, archive->stream, name, entry.name_length);
    if (is_link)
        return err < 0 ? err : pack_link(archive, dirfd, name);
    if (err == 0 && S_ISREG(entry.mode))
        err = send_forecast(archive, fd);
    if (err == 0)
        err = S_ISDIR(entry.mode) ? pack_directory(archive, fd, depth) : pack_data(archive, fd);
    CALL(close, fd);
    return err;
}

int archive_pack(struct archive *archive, const char *source)
{
    buffer_puts(&archive->path, source);
    return pack_entry(archive, AT_FDCWD, source, 0);
}

static int receive_length(struct archive *archive, uint32_t *length)
{
    int err = receive(archive, length, sizeof(*length));
    if (err < 0 || *length != ARCHIVE_FORECAST)
        return err;
    uint64_t size = 0;
    if ((err = receive(archive, &size, sizeof(size))) < 0)
        return err;
    return size > archive->bytes_left ? -ERANGE : receive(archive, length, sizeof(*length));
}

/* Returns its length. */
static int receive_piece(struct archive *archive)
{
    uint32_t length = 0;
    int err = receive_length(archive, &length);
    if (err < 0 || length > sizeof(archive->piece))
        return err < 0 ? err : -EPROTO;
    if (__builtin_sub_overflow(archive->bytes_left, length, &archive->bytes_left))
        return -ERANGE;
    err = receive(archive, archive->piece, length);
    return err < 0 ? err : (int)length;
}

static int unpack_data(struct archive *archive, int fd)
{
    for (;;) {
        int length = receive_piece(archive);
        if (length <= 0)
            return length;
        int err = fd == NOWHERE ? 0 : write_all(archive, fd, archive->piece, (size_t)length);
        if (err < 0)
            return err;
    }
}

static int unpack_link(struct archive *archive, int dirfd, const char *name)
{
    int length = receive_piece(archive);
    if (length < 0)
        return length;
    if (length == 0 || length >= PATH_MAX || memchr(archive->piece, '\0', (size_t)length))
        return -EPROTO;
    archive->piece[length] = '\0';
    int err = CALL(make, dirfd, name, archive->piece);
    if (err == 0 && (err = unpack_data(archive, NOWHERE)) < 0)
        IGNORE(CALL(unlink, dirfd, name));
    return err;
}

/* Makes a file or a link under a name that is free. A failure leaves nothing there. */
static int unpack_leaf(struct archive *archive, int dirfd, const char *name,
                       struct archive_entry entry)
{
    if (S_ISLNK(entry.mode))
        return unpack_link(archive, dirfd, name);
    int fd = CALL(open, dirfd, name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW);
    if (fd < 0)
        return fd;
    int err = unpack_data(archive, fd);
    entry.mode &= ACCESSPERMS;
    if (err == 0)
        err = CALL(set_mode_and_time, fd, &entry);
    CALL(close, fd);
    if (err < 0)
        IGNORE(CALL(unlink, dirfd, name));
    return err;
}

static int replace_leaf(struct archive *archive, int dirfd, const char *name,
                        struct archive_entry entry)
{
    uint32_t unique = 0;
    host_random(&unique, sizeof(unique));
    const char *slash = strrchr(name, '/'); /* At the top, `name` is the user's whole path. */
    AUTO(buffer) struct buffer draft = {0};
    buffer_printf(&draft, "%.*s.stockade-cp-%08x", slash ? (int)(slash + 1 - name) : 0, name,
                  unique);
    int err = draft.failed ? -ENOMEM : unpack_leaf(archive, dirfd, draft.data, entry);
    if (err == 0 && (err = CALL(rename, dirfd, draft.data, name)) < 0)
        IGNORE(CALL(unlink, dirfd, draft.data));
    return err;
}

static int unpack_entry(struct archive *archive, int dirfd, const char *name,
                        struct archive_entry entry, unsigned depth);

static int unpack_directory(struct archive *archive, int fd, unsigned depth)
{
    AUTO(mem) char *name = mem_alloc(NAME_MAX + 1);
    while (name) {
        struct archive_entry entry;
        int err = receive(archive, &entry, sizeof(entry));
        if (err < 0 || entry.mode == 0)
            return err;
        if (entry.name_length == 0 || entry.name_length > NAME_MAX)
            return -EPROTO;
        if ((err = receive(archive, name, entry.name_length)) < 0)
            return err;
        name[entry.name_length] = '\0';
        if (strcspn(name, "/") != entry.name_length || is_dots(name))
            return -EPROTO;
        if ((err = enter(archive, name, depth)) < 0)
            return err;
        bool is_wanted =
            fd != NOWHERE && (!archive->ops->admits || CALL(admits, archive->path.data, name));
        if ((err = unpack_entry(archive, is_wanted ? fd : NOWHERE, name, entry, depth + 1)) < 0)
            return err;
        leave(archive, name);
    }
    return -ENOMEM;
}

static int unpack_entry(struct archive *archive, int dirfd, const char *name,
                        struct archive_entry entry, unsigned depth)
{
    if (!is_copied(entry.mode))
        return -EPROTO;
    bool is_directory = S_ISDIR(entry.mode);
    if (dirfd == NOWHERE)
        return is_directory ? unpack_directory(archive, NOWHERE, depth)
                            : unpack_data(archive, NOWHERE);

    struct archive_entry old = {0};
    bool exists = CALL(lstat, dirfd, name, &old) == 0;
    bool merges = exists && S_ISDIR(old.mode);
    if (merges && !is_directory)
        return -EISDIR;
    if (exists && !is_copied(old.mode))
        return -EEXIST;
    if (!is_directory)
        return (exists ? replace_leaf : unpack_leaf)(archive, dirfd, name, entry);

    int err = exists && !merges ? CALL(unlink, dirfd, name) : 0;
    if (err == 0 && !merges)
        err = CALL(make, dirfd, name, NULL);
    int fd = err < 0 ? err : CALL(open, dirfd, name, OPEN_DIRECTORY | O_NOFOLLOW);
    if (fd < 0)
        return fd;
    err = unpack_directory(archive, fd, depth);
    entry.mode &= ACCESSPERMS;
    if (err == 0 && !merges)
        err = CALL(set_mode_and_time, fd, &entry);
    CALL(close, fd);
    return err;
}

/* Cuts slashes off the end, and returns the last component. */
static const char *last_name(char *path)
{
    for (size_t length = strlen(path); length && path[length - 1] == '/';)
        path[--length] = '\0';
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int unpack_into(struct archive *archive, int fd, const char *source,
                       struct archive_entry entry)
{
    AUTO(mem) char *copy = mem_strdup(source);
    if (!copy)
        return -ENOMEM;
    const char *name = last_name(copy);
    if (!*name || is_dots(name))
        return S_ISDIR(entry.mode) ? unpack_directory(archive, fd, 0) : -EPROTO;
    int err = enter(archive, name, 0);
    return err < 0 ? err : unpack_entry(archive, fd, name, entry, 0);
}

int archive_unpack(struct archive *archive, const char *source, const char *destination)
{
    buffer_puts(&archive->path, destination);
    struct archive_entry entry;
    int err = receive(archive, &entry, sizeof(entry));
    if (err < 0 || entry.name_length)
        return err < 0 ? err : -EPROTO;

    int fd = CALL(open, AT_FDCWD, destination, OPEN_DIRECTORY);
    if (fd >= 0) {
        err = unpack_into(archive, fd, source, entry);
        CALL(close, fd);
        return err;
    }
    bool wants_directory = *destination && destination[strlen(destination) - 1] == '/';
    if (S_ISDIR(entry.mode) ? fd != -ENOENT : wants_directory || (fd != -ENOENT && fd != -ENOTDIR))
        return fd;
    return unpack_entry(archive, AT_FDCWD, destination, entry, 0);
}
