/* Paths, mounts, and the operations on them that other subsystems use. All may block. */
#pragma once

#include "sentry/vfs/file.h"

/* The root, working directory and umask, which CLONE_FS shares. */
struct fs_context {
    unsigned refs;
    struct path root, cwd;
    uint32_t umask;
};

/* Mounts `root` as "/" and returns a context there. */
MUST_CHECK struct fs_context *fs_context_new_root(struct inode *root, uint32_t mount_flags);
MUST_CHECK struct fs_context *fs_context_copy(const struct fs_context *fs);
struct fs_context *fs_context_get(struct fs_context *fs);
void fs_context_put(struct fs_context *fs);

struct path path_get(const struct path *path);
/* Drops the references and zeroes it; a zeroed path is left alone. Serves AUTO(path). */
void path_cleanup(struct path *path);
/* Makes `path` hold `value` in place of what it held. */
void path_assign(struct path *path, const struct path *value);
struct inode *path_inode(const struct path *path);
/* MS_RDONLY, MS_NOSUID, MS_NODEV and MS_NOEXEC of its mount. */
uint32_t path_mount_flags(const struct path *path);
/* The number of its mount, as mountinfo gives it. */
int path_mount_id(const struct path *path);
/* Appends the name as /proc shows it to `task`, with " (deleted)" if it is gone. Never blocks. */
void path_format(struct task *task, const struct path *path, struct buffer *out);

/* `at_flags` may have AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
MUST_CHECK int vfs_resolve(struct task *task, int dirfd, const char *name, int at_flags,
                           struct path *out);
/* Also gives the time until which only a change by a guest can alter the result: a place,
 * or -ENOENT. Otherwise, and for an -ENOENT that may not last, the time is 0. */
MUST_CHECK int vfs_resolve_timed(struct task *task, int dirfd, const char *name, int at_flags,
                                 struct path *out, int64_t *valid_until_ns);
MUST_CHECK int vfs_open(struct task *task, int dirfd, const char *name, uint32_t flags,
                        uint32_t mode, struct file **out);
/* What open(2) makes of its arguments, as openat2(2) would have them. Neither blocks. */
struct linux_open_how open_how_from(uint32_t flags, uint32_t mode);
MUST_CHECK int open_how_check(const struct linux_open_how *how);
/* `how` must have passed open_how_check. */
MUST_CHECK int vfs_open_how(struct task *task, int dirfd, const char *name,
                            const struct linux_open_how *how, struct file **out);
/* Opens a regular file that the task may execute, for reading, whether or not it may read it. */
MUST_CHECK int vfs_open_exec(struct task *task, int dirfd, const char *name, int at_flags,
                             struct file **out);
/* mknod, mkdir or symlink, as the type in `mode` says; applies the umask. `out` may be NULL. */
MUST_CHECK int vfs_create(struct task *task, int dirfd, const char *name, uint32_t mode,
                          uint32_t rdev, const char *target, struct path *out);
MUST_CHECK int vfs_unlink(struct task *task, int dirfd, const char *name, int at_flags);
MUST_CHECK int vfs_link(struct task *task, const struct path *old, int dirfd, const char *name);
/* `flags` is 0, RENAME_NOREPLACE or RENAME_EXCHANGE. */
MUST_CHECK int vfs_rename(struct task *task, int old_dirfd, const char *old_name, int new_dirfd,
                          const char *new_name, uint32_t flags);
MUST_CHECK int vfs_chdir(struct task *task, const struct path *path);
MUST_CHECK int vfs_chroot(struct task *task, const struct path *path);
/* Fills the empty buffer `out`. */
MUST_CHECK int vfs_getcwd(struct task *task, struct buffer *out);
/* Syncs every mounted filesystem. */
void vfs_sync_all(struct task *task);

/* Mounts `root`, a directory or a file, over `where`. `source` is for /proc/mounts. A guest can
 * undo neither the mount nor its flags. */
MUST_CHECK int vfs_mount(const struct path *where, struct inode *root, const char *source,
                         uint32_t mount_flags);
/* Mounts `root` at `name` in `dir`, whether or not `dir`'s filesystem has that name, and without
 * changing that filesystem. The name is listed with the directory's own. */
MUST_CHECK int vfs_graft(const struct path *dir, const char *name, struct inode *root,
                         const char *source, uint32_t mount_flags);
void vfs_set_mount_flags(const struct path *path, uint32_t mount_flags);
/* The text of /proc/PID/mounts, or of mountinfo. */
void vfs_show_mounts(struct task *task, bool mountinfo, struct buffer *out);
