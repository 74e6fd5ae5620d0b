/* Filesystems and inodes: what a filesystem implements.
 *
 * 1. Operations see inodes and names, never dentries, so one filesystem can be stacked on another.
 * 2. The VFS has done the generic checks first: permissions, read-only mounts, name length,
 *    existence, types, sticky bits and rename loops. It also sends inotify events.
 * 3. A filesystem keeps `attr` right, link counts and times included, and gives the same struct
 *    inode for the same file for as long as anyone holds it.
 * 4. Any operation may block, `release` too. The VFS runs one change of names at a time in each
 *    filesystem. A NULL operation fails as it does on Linux. */
#pragma once

#include "abi/fs.h"
#include "abi/time.h"
#include "base/buffer.h"
#include "base/fiber.h"
#include "base/loop.h"

struct cred;
struct file;
struct inode;
struct task;

struct inode_attr {
    uint64_t ino;
    uint32_t mode, nlink, uid, gid, rdev;
    int64_t size, blocks;
    struct linux_timespec atime, mtime, ctime;
};

enum attr_field {
    ATTR_MODE = 1 << 0, /* permission bits only */
    ATTR_UID = 1 << 1,
    ATTR_GID = 1 << 2,
    ATTR_SIZE = 1 << 3,
    ATTR_ATIME = 1 << 4,
    ATTR_MTIME = 1 << 5,
    /* Beside the two above: the time is the present, so a filesystem may use a clock of its own. */
    ATTR_ATIME_NOW = 1 << 6,
    ATTR_MTIME_NOW = 1 << 7,
};

struct fs_usage {
    uint64_t magic, blocks, free_blocks, files, free_files; /* blocks of 4096 bytes */
};

/* Embedded in each filesystem's own state. Its inodes and mounts hold references. */
struct filesystem {
    unsigned refs;
    const char *type; /* as /proc/mounts shows it */
    uint64_t magic;   /* as statfs reports it */
    uint32_t dev;
    struct mutex names_lock;
    unsigned mount_count; /* private to the VFS */
    bool read_only;       /* private to the VFS: remounted so */
    int (*usage)(struct filesystem *fs, struct fs_usage *usage); /* optional */
    int (*sync)(struct task *task, struct filesystem *fs); /* optional; serves sync and syncfs */
    void (*release)(struct filesystem *fs);                /* optional */
};

/* Gives it one reference and a device number. */
void filesystem_init(struct filesystem *fs, const char *type, uint64_t magic);
void filesystem_put(struct filesystem *fs);

struct lookup {
    const char *name;
    const char *rest;    /* what follows in the path, without a leading slash: a hint, maybe "" */
    bool will_open;      /* a hint: the path's last file is about to be opened for reading */
    struct inode *inode; /* out: a reference, or NULL with -ENOENT */
    /* Out: the time of cache_now_ns until which the answer, found or not, may be cached. It starts
     * as DEADLINE_NEVER, which suits a filesystem that changes only through the VFS. With 0, the
     * answer is forgotten as soon as nobody uses it. */
    int64_t valid_until_ns;
};

struct new_inode {
    uint32_t mode; /* with the type; the umask and setgid rules are applied already */
    uint32_t uid, gid, rdev;
    const char *target; /* of a symbolic link */
    int open_flags;     /* a hint: the flags that it is about to be opened with, or -1 */
};

/* Receives a listing. `emit` takes S_IFMT bits and the position after the entry; it returns false,
 * having taken nothing, when it is full. */
struct dir_sink {
    bool (*emit)(struct dir_sink *sink, const char *name, uint64_t ino, uint32_t type,
                 int64_t next_position);
};
/* Positions 0 and 1 are "." and "..", which the VFS lists. */
#define DIR_FIRST_POSITION 2

/* Receives a directory's entries with their attributes. */
struct attr_sink {
    void (*emit)(struct attr_sink *sink, const char *name, const struct inode_attr *attr);
    unsigned hits;          /* a hint: how many entries of the caller's last listing were of use */
    int64_t valid_until_ns; /* out */
};

struct path;

struct inode_ops {
    int (*lookup)(struct task *task, struct inode *dir, struct lookup *lookup);
    /* Makes a file of any type. A NULL name makes an unlinked one, for O_TMPFILE. */
    int (*create)(struct task *task, struct inode *dir, const char *name,
                  const struct new_inode *spec, struct inode **out);
    int (*link)(struct task *task, struct inode *dir, const char *name, struct inode *inode);
    /* unlink or rmdir, as the victim's type says; checks that a directory is empty. */
    int (*remove)(struct task *task, struct inode *dir, const char *name, struct inode *victim);
    /* `replaced` is NULL if the new name is free. Flags: RENAME_NOREPLACE or RENAME_EXCHANGE. */
    int (*rename)(struct task *task, struct inode *old_dir, const char *old_name,
                  struct inode *moved, struct inode *new_dir, const char *new_name,
                  struct inode *replaced, uint32_t flags);
    /* Appends the target. */
    int (*readlink)(struct task *task, struct inode *inode, struct buffer *target);
    /* For a link that leads straight to an object, as those in /proc/PID/fd do. */
    int (*follow)(struct task *task, struct inode *inode, struct path *out);

    /* Brings `attr` up to date and moves `attr_valid_until_ns`. */
    int (*refresh)(struct task *task, struct inode *inode);
    /* Sets the named fields, and ctime. `file` is the descriptor that it came through, or NULL. */
    int (*setattr)(struct task *task, struct inode *inode, struct file *file, unsigned fields,
                   const struct inode_attr *attr);
    /* Returns a new file with file_init done and no path. The VFS itself handles O_PATH, O_TRUNC
     * (by setattr, after this), FIFOs and device nodes. */
    int (*open)(struct task *task, struct inode *inode, uint32_t flags, struct file **out);

    /* Get and list append to `out`. A NULL value removes. */
    int (*getxattr)(struct task *task, struct inode *inode, const char *name, struct buffer *out);
    int (*setxattr)(struct task *task, struct inode *inode, const char *name, const void *value,
                    size_t size, int flags);
    int (*listxattr)(struct task *task, struct inode *inode, struct buffer *out);

    /* Optional: takes the place of inode_check_mode. */
    int (*permission)(struct task *task, struct inode *inode, unsigned may);
    /* Optional: -EROFS if the sandbox's policy protects it, or `name` in it unless that is NULL. */
    int (*may_change)(struct inode *inode, const char *name);
    /* Optional: the inode has got its first inotify watcher, or lost its last. */
    void (*watch)(struct inode *inode, bool watched);

    /* Optional: whether reading it is quick and changes nothing, and no guest can change it, or an
     * entry of it that has one link, without a call of platform_paths_changed. */
    bool (*is_settled)(const struct inode *inode);
    /* For a settled directory. -EAGAIN if it has more than `most` entries, or it would not pay. */
    int (*list_attrs)(struct inode *dir, size_t most, struct attr_sink *sink);

    /* The last reference has gone: frees the inode. */
    void (*release)(struct inode *inode);

    /* `open` serves FIFOs, devices and sockets too, and O_TRUNC leaves the file alone: for an inode
     * that stands for an inherited descriptor. */
    bool opens_any_type;
};

/* Embedded in each filesystem's own inode. */
struct inode {
    unsigned refs;
    const struct inode_ops *ops;
    struct filesystem *fs;
    struct inode_attr attr;
    int64_t attr_valid_until_ns; /* DEADLINE_NEVER from inode_init */
    int writers;                 /* files open for writing; negative while it is being executed */
    unsigned readers;            /* files open for reading only */
    struct dentry *dentry;       /* private to the VFS: a directory's place in the cache */
    bool linkable;               /* private to the VFS: made by O_TMPFILE and not linked yet */

    /* What other subsystems attach, each NULL or empty while unused. */
    struct pipe *fifo;
    struct unix_socket *bound_socket;
    struct inode_locks *locks;
    struct inode_watches *watches;
    struct list shared_maps; /* memory code links the shared mappings of it here */
};

/* Gives it one reference, and takes one on `fs`. The caller fills `attr`. */
void inode_init(struct inode *inode, struct filesystem *fs, const struct inode_ops *ops);
struct inode *inode_get(struct inode *inode);
void inode_put(struct inode *inode);
DEFINE_AUTO(inode, struct inode, inode_put)

static inline uint32_t inode_type(const struct inode *inode)
{
    return inode->attr.mode & LINUX_S_IFMT;
}

static inline bool inode_is_directory(const struct inode *inode)
{
    return inode_type(inode) == LINUX_S_IFDIR;
}

static inline bool inode_is_regular(const struct inode *inode)
{
    return inode_type(inode) == LINUX_S_IFREG;
}

/* The clock of every `valid_until_ns`. It is the monotonic one, but for jumps forward. */
int64_t cache_now_ns(void);
/* Ages all that is cached by `ns`. */
void cache_advance(int64_t ns);

/* Calls `refresh` if `attr` has expired. Blocks. */
MUST_CHECK int inode_refresh(struct task *task, struct inode *inode);
/* For a `setattr` that keeps attributes in memory: sets the named fields but the size, and ctime.
 */
void inode_assign(struct inode *inode, unsigned fields, const struct inode_attr *attr);

enum {
    MAY_EXEC = 1,
    MAY_WRITE = 2,
    MAY_READ = 4,
};
/* The mode check, with the task's credentials; 0 or -EACCES. Blocks. */
MUST_CHECK int inode_permission(struct task *task, struct inode *inode, unsigned may);
/* The mode check alone, on `attr` as it is now. */
MUST_CHECK int inode_check_mode(const struct cred *cred, const struct inode *inode, unsigned may);
/* The check that inode_permission makes, with other credentials and no refresh. Blocks. */
MUST_CHECK int inode_permission_as(struct task *task, const struct cred *cred, struct inode *inode,
                                   unsigned may);
/* Whether `cred` is the owner's, or has CAP_FOWNER. */
bool inode_owned_by(const struct inode *inode, const struct cred *cred);

/* Keeps writers out while a program runs; -ETXTBSY if there are some. */
MUST_CHECK int inode_deny_write(struct inode *inode);
void inode_allow_write(struct inode *inode);
