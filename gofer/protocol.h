/* What the sentry asks of the gofer. A channel is a SOCK_SEQPACKET socket that carries one request,
 * then its reply.
 *
 * The gofer hands out no handles. Each request names its file by a tree and a path, which is
 * resolved and judged afresh, so a directory that has moved carries no rights with it. A path is
 * relative to its tree's root, which is "", and has no empty, "." or ".." component. Symbolic links
 * are never followed. A file in a writable tree that no path reaches any longer is named by a
 * descriptor for it, sent with the request in place of `path`. */
#pragma once

#include "abi/time.h"
#include "base/macros.h"

#define GOFER_PATH_MAX (16 * KIB) /* with the NUL */
#define GOFER_DATA_MAX (64 * KIB)
#define GOFER_MESSAGE_MAX (132 * KIB)
#define GOFER_CHANNELS_MAX 1024
#define GOFER_WATCHES_MAX 131072
#define GOFER_LENT_MAX 131072 /* twice the blobs of a volume that are open for writing */
#define GOFER_OPEN_MANY_MAX 64
#define GOFER_SMALL_FILE_MAX (16 * KIB)

/* "Touched" stands for one record for each file that the request changed, with its attributes. */
enum gofer_op {
    /* The only request that the first channel serves. Gives a channel whose thread runs on CPU
     * `offset`, or anywhere if that is negative. */
    GOFER_CHANNEL,
    GOFER_SOCKET_PAIR, /* gives both ends */
    GOFER_MEMORY,      /* gives a memfd; with GOFER_SEALED, one that stays `length` bytes long */
    GOFER_MEMORY_READ_ONLY, /* gives a read-only descriptor for the memfd that was sent */

    GOFER_STAT, /* gives a record; a link's has its target as text */
    /* Looks up the components of `name` below the directory, and gives a record for each, as
     * GOFER_STAT does. It may stop early; an error is that of the next component. With
     * GOFER_AND_OPEN it also gives a descriptor, if the whole leads to a file that may be read. */
    GOFER_WALK,
    /* Gives a record for each entry from cookie `offset` on, with the name as text, and with
     * attributes if GOFER_WITH_ATTRS, or if it is a directory and GOFER_WITH_DIRECTORY_ATTRS. The
     * reply's `offset` is the next cookie, or -1 at the end. */
    GOFER_LIST,
    GOFER_OPEN, /* `mode` is O_RDONLY, O_WRONLY or O_RDWR; gives a record and a descriptor */
    /* `data` holds names, each with its NUL. Gives a record with the name as text, and a
     * descriptor, for each of them that is a file and may be read. With GOFER_AND_READ, a small
     * file may come with its bytes in place of a descriptor. With GOFER_AND_XATTRS, a record may
     * have GOFER_ATTR_NO_XATTRS. */
    GOFER_OPEN_MANY,
    /* `data` is the same. Gives a record for each name, with attributes, or without if it does not
     * exist. It leaves out those that cannot be told. */
    GOFER_STAT_MANY,
    GOFER_GET_XATTR,  /* gives the value of `name` as data */
    GOFER_LIST_XATTR, /* gives the names as data */
    GOFER_USAGE,      /* gives a struct gofer_usage as data */
    /* Fails if `name` in the directory is protected, or is an ancestor of what is. */
    GOFER_MAY_CHANGE,

    /* Makes `name` with `mode`; `other_name` is a link's target. An empty name makes an unlinked
     * file. Gives the touched files, the new one first, and with GOFER_AND_OPEN a descriptor for
     * reading and writing. */
    GOFER_CREATE,
    GOFER_LINK,      /* links the file as `other_name` in `other_path`; gives the touched files */
    GOFER_REMOVE,    /* removes `name`, whose type is in `mode`; gives the touched files */
    GOFER_RENAME,    /* the same, to `other_name` in `other_path`; `mode` has RENAME_* flags */
    GOFER_SETATTR,   /* sets what the GOFER_SET_* flags name; gives the touched file */
    GOFER_SET_XATTR, /* `name` to `data`, with XATTR_* flags in `mode`; or GOFER_UNSET */
    GOFER_SYNC,      /* fsync of a directory; with GOFER_WHOLE, syncfs */
    /* On the descriptor that was sent: F_OFD_SETLK of type `mode`, or flock with GOFER_WHOLE. */
    GOFER_LOCK,
    GOFER_TEST_LOCK, /* F_OFD_GETLK; gives a struct gofer_lock_range as data */

    /* Gives a watch number as the result. A tree's first watch also gives a descriptor, good only
     * for polling, that is readable while the tree has events. */
    GOFER_WATCH,
    GOFER_UNWATCH, /* ends watch number `offset` */
    GOFER_EVENTS,  /* gives some of the tree's events as data, each a struct inotify_event */

    /* For these, `tree` is a volume; see gofer/volumes.h. */
    /* Gives a descriptor for reading journal `offset`, the newest being 0. The reply's `offset` is
     * its length if that is known for good, else -1. */
    GOFER_JOURNAL_OPEN,
    /* Cuts the newest journal at `offset` and adds `data`; or with GOFER_DRAFT, its replacement. */
    GOFER_JOURNAL_WRITE,
    /* Puts the replacement in place, and gives a descriptor for it. GOFER_UNSET drops it. */
    GOFER_JOURNAL_REPLACE,
    GOFER_VOLUME_SYNC, /* the journal and the names of blobs; with GOFER_WHOLE, all data too */
    /* Moves on to the generation that the supervisor has readied, and gives its journal. */
    GOFER_VOLUME_SEAL,
    /* Gives a descriptor for blob `offset`; `mode` is O_RDONLY or O_RDWR. For writing, it is made
     * if it is missing, or afresh with GOFER_UNSET. If it is sealed, its first `length` bytes are
     * copied, which gives -EAGAIN without GOFER_WHOLE. The reply's `offset` is 1 for a new file. */
    GOFER_BLOB_OPEN,
    GOFER_BLOB_REMOVE, /* `data` holds their numbers, each a uint64_t; sealed ones stay */
    GOFER_OP_COUNT,
};

enum gofer_request_flag {
    GOFER_SEALED = 1 << 0,
    GOFER_AND_OPEN = 1 << 1,
    GOFER_WITH_ATTRS = 1 << 2,
    GOFER_UNSET = 1 << 3,
    GOFER_WHOLE = 1 << 4,
    GOFER_SET_MODE = 1 << 5,
    GOFER_SET_SIZE = 1 << 6, /* to `length` */
    GOFER_SET_ATIME = 1 << 7,
    GOFER_SET_MTIME = 1 << 8,
    GOFER_SET_OWNER = 1 << 16, /* only in a container; also of a file that is made */
    GOFER_AND_READ = 1 << 9,
    GOFER_DRAFT = 1 << 10,
    GOFER_WITH_DIRECTORY_ATTRS = 1 << 11,
    GOFER_AND_XATTRS = 1 << 12,
};

struct gofer_id {
    uint64_t dev, ino;
};

/* Followed by the texts, in this order, each with a NUL, and then by the data. */
enum gofer_text {
    GOFER_PATH,
    GOFER_NAME,
    GOFER_OTHER_PATH,
    GOFER_OTHER_NAME,
    GOFER_TEXT_COUNT,
};

struct gofer_request {
    uint32_t op, tree, flags, mode;
    /* Unless it is zero, the file that the path must lead to; else the result is -ESTALE. */
    struct gofer_id expected;
    int64_t offset, length;
    uint32_t uid, gid;                  /* as chown(2) takes them */
    struct linux_timespec atime, mtime; /* as utimensat(2) takes them */
};

/* Followed by records, or by data. A request that breaks the rules above gets -EPROTO. */
struct gofer_reply {
    int64_t result; /* or a negative errno */
    int64_t offset;
};

enum gofer_attr_flag {
    GOFER_ATTR_SLOW = 1 << 0,      /* on a network or user-space filesystem */
    GOFER_ATTR_PROTECTED = 1 << 1, /* it, and all below it */
    GOFER_ATTR_RULED = 1 << 2,     /* something below it may be protected */
    GOFER_ATTR_SYSTEM = 1 << 3,    /* in a system tree */
    GOFER_ATTR_NO_XATTRS = 1 << 4, /* GOFER_LIST_XATTR would give nothing */
};

struct gofer_attr {
    struct gofer_id id;
    uint64_t birth; /* tells apart files that have had the same number; 0 if unknown */
    uint32_t mode, nlink, uid, gid, rdev, flags;
    int64_t size, blocks;
    struct linux_timespec atime, mtime, ctime;
};

/* Followed by a struct gofer_attr if `has_attr`, then by a text and its NUL, then by all the
 * bytes of the file if `has_bytes`. */
struct gofer_record {
    uint64_t ino;
    uint32_t length; /* of all that, padded to a multiple of 8 */
    uint16_t type;   /* S_IFMT bits */
    bool has_attr, has_bytes;
};

static inline const struct gofer_attr *gofer_record_attr(const struct gofer_record *record)
{
    return record->has_attr ? (const struct gofer_attr *)(record + 1) : NULL;
}

static inline const char *gofer_record_text(const struct gofer_record *record)
{
    return (const char *)(record + 1) + (record->has_attr ? sizeof(struct gofer_attr) : 0);
}

/* The first of the `length` bytes of records at `body` if `after` is NULL, else the next one. */
static inline const struct gofer_record *gofer_record_next(const void *body, size_t length,
                                                           const struct gofer_record *after)
{
    size_t at = after ? (size_t)((const char *)after - (const char *)body) + after->length : 0;
    return at < length ? (const void *)((const char *)body + at) : NULL;
}

struct gofer_usage {
    uint64_t magic, blocks, free_blocks, files, free_files; /* blocks of 4096 bytes */
};

struct gofer_lock_range {
    int64_t type, start, length;
};

/* Only this namespace of extended attributes is served. */
#define GOFER_XATTR_PREFIX "user."
