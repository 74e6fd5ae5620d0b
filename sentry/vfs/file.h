/* Open files. A type of file embeds struct file and has one table of operations. */
#pragma once

#include "sentry/kernel/host_fd.h"
#include "sentry/kernel/waitq.h"
#include "sentry/mm/guest.h"
#include "sentry/vfs/inode.h"

/* A place in the tree; it holds a reference to each part. */
struct path {
    struct mount *mount;
    struct dentry *dentry;
};

/* One read or write. */
struct file_io {
    struct guest_io *data;
    int64_t offset;   /* ignored by streams; the operation advances it */
    bool nonblock;    /* O_NONBLOCK, RWF_NOWAIT or SPLICE_F_NONBLOCK */
    bool append;      /* move `offset` to the end first, atomically */
    bool at_position; /* `offset` is the file's position, not one that the caller named */
};

/* Asks for the host file to map. */
struct file_mapping {
    bool shared;
    bool may_write;       /* shared, and the file is open for writing; the operation may clear it */
    bool writes;          /* shared, with PROT_WRITE now */
    struct host_fd *host; /* out: a reference, open read-only unless `may_write`; or NULL for
                             anonymous memory, as /dev/zero gives */
};

/* What becomes of any writes, as many as a stub can gather, if nothing else happens meanwhile. */
enum write_outlook {
    WRITES_UNSURE, /* one might fail, block, or be seen without a system call */
    WRITES_KEPT,
    WRITES_DISCARDED,
};

/* Any operation but `poll`, `mapped`, `outlook` and `describe` may block. A NULL one fails as on
 * Linux. */
struct file_ops {
    int64_t (*read)(struct task *task, struct file *file, struct file_io *io);
    int64_t (*write)(struct task *task, struct file *file, struct file_io *io);
    /* Optional; see gathering.c. */
    enum write_outlook (*outlook)(struct file *file);
    /* Optional, for a stream: copies up to `length` of the bytes that wait to `bytes`, for the
     * task's stub to read, and returns how many. If any, `take_back` says how many it did read. */
    size_t (*lend)(struct task *task, struct file *file, void *bytes, size_t length);
    void (*take_back)(struct file *file, size_t progress);
    /* The poll bits that hold now. NULL: always ready, and refused by epoll. */
    uint32_t (*poll)(struct file *file, struct poll_table *table);
    /* Returns the new position, which the VFS stores. file_seek serves most seekable files. A file
     * without it is a stream: lseek, pread and pwrite give ESPIPE. */
    int64_t (*seek)(struct task *task, struct file *file, int64_t offset, int whence);
    /* Lists from `position`, at least DIR_FIRST_POSITION, until the end or the sink is full. */
    int (*readdir)(struct task *task, struct file *file, int64_t position, struct dir_sink *sink);
    /* -ENOTTY for a request that it does not know. */
    int64_t (*ioctl)(struct task *task, struct file *file, uint32_t request, guest_addr argument);
    /* The commands that belong to one type (pipe sizes, seals); -EINVAL for others. */
    int64_t (*fcntl)(struct task *task, struct file *file, int command, uint64_t argument);
    int (*map)(struct task *task, struct file *file, struct file_mapping *mapping);
    /* Optional: a shared mapping of this file came (+1) or went (-1); splits and forks count. */
    void (*mapped)(struct file *file, int change, bool may_write);
    int (*sync)(struct task *task, struct file *file, bool data_only);
    int (*allocate)(struct task *task, struct file *file, int mode, int64_t offset, int64_t length);
    /* Optional: the host descriptor on which locks must be taken too, borrowed; or NULL. */
    struct host_fd *(*lock_target)(struct file *file);
    /* Optional: appends this type's lines of /proc/PID/fdinfo. */
    void (*describe)(struct file *file, struct buffer *out);
    /* The last reference has gone: frees the struct. `inode` is still valid. */
    void (*release)(struct file *file);
    /* `seek` succeeds, yet there is no position to guard or pread at, as for an eventfd. */
    bool is_stream;
};

struct file {
    unsigned refs;
    const struct file_ops *ops;
    struct inode *inode;
    struct path path; /* every file that a guest holds has one */
    uint32_t flags;   /* the access mode and status flags, as F_GETFL gives them */
    int64_t position;
    struct mutex position_lock;
    struct list epoll_items;  /* epoll links its interest here */
    struct file_owner *owner; /* F_SETOWN and F_SETSIG; NULL while unused */
    unsigned in_flight;       /* references held by SCM_RIGHTS messages */
    bool created;             /* opening it made the file */
    bool is_sought;           /* a guest has used lseek on it */
    bool is_counted;          /* private to the VFS: in `readers` or `writers` */
};

/* Gives it one reference, and takes one on `inode`. */
void file_init(struct file *file, const struct file_ops *ops, struct inode *inode, uint32_t flags);
/* For a file outside the tree with no inode of its own; /proc shows "anon_inode:" and `kind`, such
 * as "[eventfd]". On failure the caller frees the struct. */
MUST_CHECK int file_init_anonymous(struct file *file, const struct file_ops *ops, const char *kind,
                                   uint32_t flags);
/* Gives a file that is outside the tree its path; /proc shows `name`, such as "pipe:[7]". */
MUST_CHECK int file_set_pseudo_path(struct file *file, const char *name);
/* An inode outside the tree, owned by the task or else by root, with a number of its own. `mode`
 * has the type: S_IFIFO is in pipefs and can be opened again through `fifo`; S_IFSOCK is in sockfs.
 */
MUST_CHECK struct inode *inode_new_pseudo(struct task *task, uint32_t mode);

struct file *file_get(struct file *file);
/* May block, if it is the last reference. */
void file_put(struct file *file);
DEFINE_AUTO(file, struct file, file_put)

bool file_readable(const struct file *file);
bool file_writable(const struct file *file);
/* F_SETFL, through the descriptor `fd`. */
MUST_CHECK int file_set_flags(struct task *task, struct file *file, int fd, uint32_t flags);
/* SEEK_SET, SEEK_CUR and SEEK_END over the inode's size; SEEK_DATA and SEEK_HOLE see no holes. */
int64_t file_seek(struct task *task, struct file *file, int64_t offset, int whence);
/* `release` for a file that starts its own allocation and holds nothing else. */
void file_free(struct file *file);
/* Stays at 0 and succeeds. */
int64_t file_seek_nowhere(struct task *task, struct file *file, int64_t offset, int whence);
uint32_t file_poll(struct file *file, struct poll_table *table);

/* read(2) and write(2) with their checks, at the file's position or at an offset. They block. */
MUST_CHECK int64_t vfs_read(struct task *task, struct file *file, struct guest_io *dst);
MUST_CHECK int64_t vfs_write(struct task *task, struct file *file, struct guest_io *src);
MUST_CHECK int64_t vfs_read_at(struct task *task, struct file *file, struct guest_io *dst,
                               int64_t offset);
MUST_CHECK int64_t vfs_write_at(struct task *task, struct file *file, struct guest_io *src,
                                int64_t offset);
/* The same as preadv2(2) and pwritev2(2) do them: `offset` may be AT_POSITION, and `flags` are
 * RWF_* bits. RWF_NOWAIT makes this one call nonblocking. */
#define AT_POSITION (-1)
MUST_CHECK int64_t vfs_read_with(struct task *task, struct file *file, struct guest_io *dst,
                                 int64_t offset, uint32_t flags);
MUST_CHECK int64_t vfs_write_with(struct task *task, struct file *file, struct guest_io *src,
                                  int64_t offset, uint32_t flags);

/* The system calls of these names, with their checks. All block. */
MUST_CHECK int64_t vfs_lseek(struct task *task, struct file *file, int64_t offset, int whence);
MUST_CHECK int vfs_fsync(struct task *task, struct file *file, bool data_only);
MUST_CHECK int vfs_fallocate(struct task *task, struct file *file, int mode, int64_t offset,
                             int64_t length);
/* Lists from the file's position, "." and ".." included. The caller holds `position_lock`, and
 * stores the position after the last entry that it has taken. */
MUST_CHECK int vfs_readdir(struct task *task, struct file *file, struct dir_sink *sink);
/* A NULL offset stands for the file's position; any other is advanced. */
MUST_CHECK int64_t vfs_sendfile(struct task *task, struct file *out, struct file *in,
                                int64_t *in_offset, uint64_t count);
MUST_CHECK int64_t vfs_copy_file_range(struct task *task, struct file *in, int64_t *in_offset,
                                       struct file *out, int64_t *out_offset, uint64_t count);

/* Whether it has a position, so that it can be read or written at an offset. */
static inline bool file_has_position(const struct file *file)
{
    return file->ops->seek && !file->ops->is_stream;
}
