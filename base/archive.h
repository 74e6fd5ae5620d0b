/* A tree of files as a stream, for `stockade cp`. The CLI and the sentry each run one end, through
 * their own file operations. The stream is hostile input to whoever unpacks it.
 *
 * An entry is a struct archive_entry and a name, which is one component. A directory's entries
 * follow it, up to one whose mode is 0. A file's data or a link's target follows in pieces, each
 * after its 32-bit length, up to an empty one. Before a piece may come ARCHIVE_FORECAST and 64 bits
 * that say how much is to follow, so that too much is refused before it is written. */
#pragma once

#include "base/buffer.h"

#define ARCHIVE_DEPTH_MAX 128
#define ARCHIVE_ENTRIES_MAX 10000000
#define ARCHIVE_PIECE_BYTES_MAX (64 * KIB)
#define ARCHIVE_FORECAST UINT32_MAX

struct archive_entry {
    uint32_t mode; /* with the type */
    uint32_t name_length;
    int64_t mtime_seconds;
};

/* As the system calls of these names, with negative errors. */
struct archive_ops {
    int (*open)(void *self, int dirfd, const char *name, uint32_t flags);
    void (*close)(void *self, int fd);
    int64_t (*read)(void *self, int fd, void *bytes, size_t length);
    int64_t (*write)(void *self, int fd, const void *bytes, size_t length);
    int (*lstat)(void *self, int dirfd, const char *name, struct archive_entry *entry);
    int (*readlink)(void *self, int dirfd, const char *name, struct buffer *target);
    /* Appends each name with its NUL. */
    int (*list)(void *self, int fd, struct buffer *names);
    /* A link to `target`; or, if that is NULL, a directory with mode 0700. */
    int (*make)(void *self, int dirfd, const char *name, const char *target);
    int (*unlink)(void *self, int dirfd, const char *name);
    int (*rename)(void *self, int dirfd, const char *old_name, const char *new_name);
    int (*set_mode_and_time)(void *self, int fd, const struct archive_entry *entry);
    /* Optional: the size of an open file, for a forecast. */
    uint64_t (*size)(void *self, int fd);
    /* Optional: whether to unpack `name`, which ends `path` and is not the top. */
    bool (*admits)(void *self, const char *path, const char *name);
};

struct archive {
    const struct archive_ops *ops;
    void *self;
    int stream;
    struct buffer path; /* after a failure, the file that it concerns */
    size_t entries;
    uint64_t bytes_left; /* of files and links, that may still be unpacked */
    char piece[ARCHIVE_PIECE_BYTES_MAX];
};

/* Sends `source`; a link as a link. Devices, FIFOs and sockets in a directory are left out. */
MUST_CHECK int archive_pack(struct archive *archive, const char *source);
/* Receives what was packed from `source`, by the rules of `docker cp`. The stream chooses no name
 * at the top, follows no link, and sets no setuid or setgid bit. A file or a link replaces another
 * only once it is whole. -EPROTO for a malformed stream, -EPIPE for one that ends early, and
 * -ERANGE for one with more than `bytes_left`. */
MUST_CHECK int archive_unpack(struct archive *archive, const char *source, const char *destination);
