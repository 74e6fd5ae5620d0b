/* The file operations of base/archive.h, on the guest's tree. */
#include "sentry/boot/copy.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/archive.h"
#include "base/log.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/attr.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/name_sink.h"

static struct file *file_at(void *self, int fd)
{
    return fdtable_get(((struct task *)self)->fds, fd);
}

static int guest_open(void *self, int dirfd, const char *name, uint32_t flags)
{
    AUTO(file) struct file *file = NULL;
    int err = vfs_open(self, dirfd, name, flags, 0600, &file);
    return err < 0 ? err : fd_install(self, file, true);
}

static void guest_close(void *self, int fd)
{
    fd_close(self, fd);
}

static int64_t guest_read_file(void *self, int fd, void *bytes, size_t length)
{
    AUTO(file) struct file *file = file_at(self, fd);
    struct guest_io io = guest_io_buffer(bytes, length);
    return file ? vfs_read(self, file, &io) : -EBADF;
}

static int64_t guest_write_file(void *self, int fd, const void *bytes, size_t length)
{
    AUTO(file) struct file *file = file_at(self, fd);
    struct guest_io io = guest_io_buffer((void *)bytes, length);
    return file ? vfs_write(self, file, &io) : -EBADF;
}

static int guest_lstat(void *self, int dirfd, const char *name, struct archive_entry *entry)
{
    AUTO(path) struct path path = {0};
    int err = vfs_resolve(self, dirfd, name, LINUX_AT_SYMLINK_NOFOLLOW, &path);
    if (err < 0 || (err = inode_refresh(self, path_inode(&path))) < 0)
        return err;
    entry->mode = path_inode(&path)->attr.mode;
    entry->mtime_seconds = path_inode(&path)->attr.mtime.sec;
    return 0;
}

static int guest_readlink(void *self, int dirfd, const char *name, struct buffer *target)
{
    AUTO(path) struct path path = {0};
    int err = vfs_resolve(self, dirfd, name, LINUX_AT_SYMLINK_NOFOLLOW, &path);
    if (err < 0)
        return err;
    struct inode *inode = path_inode(&path);
    return inode_type(inode) == LINUX_S_IFLNK ? inode->ops->readlink(self, inode, target) : -EINVAL;
}

static int guest_list(void *self, int fd, struct buffer *names)
{
    AUTO(file) struct file *file = file_at(self, fd);
    if (!file)
        return -EBADF;
    struct name_sink listing = name_sink_into(names);
    MUTEX_GUARD(&file->position_lock);
    return vfs_readdir(self, file, &listing.sink);
}

static int guest_make(void *self, int dirfd, const char *name, const char *target)
{
    uint32_t mode = target ? LINUX_S_IFLNK | 0777 : LINUX_S_IFDIR | 0700;
    return vfs_create(self, dirfd, name, mode, 0, target, NULL);
}

static int guest_unlink(void *self, int dirfd, const char *name)
{
    return vfs_unlink(self, dirfd, name, 0);
}

static int guest_rename(void *self, int dirfd, const char *old_name, const char *new_name)
{
    return vfs_rename(self, dirfd, old_name, dirfd, new_name, 0);
}

static int guest_set_mode_and_time(void *self, int fd, const struct archive_entry *entry)
{
    AUTO(file) struct file *file = file_at(self, fd);
    int err = file ? vfs_chmod(self, &file->path, file, entry->mode) : -EBADF;
    struct linux_timespec times[] = {{.sec = entry->mtime_seconds}, {.sec = entry->mtime_seconds}};
    return err < 0 ? err : vfs_set_times(self, &file->path, file, times);
}

static uint64_t guest_size(void *self, int fd)
{
    AUTO(file) struct file *file = file_at(self, fd);
    return file ? (uint64_t)file->inode->attr.size : 0;
}

static const struct archive_ops guest_ops = {
    .open = guest_open,
    .close = guest_close,
    .read = guest_read_file,
    .write = guest_write_file,
    .lstat = guest_lstat,
    .readlink = guest_readlink,
    .list = guest_list,
    .make = guest_make,
    .unlink = guest_unlink,
    .rename = guest_rename,
    .set_mode_and_time = guest_set_mode_and_time,
    .size = guest_size,
};

int copy_builtin(struct task *task, const char *const *argv)
{
    AUTO(mem) struct archive *archive = MEM_NEW(struct archive);
    if (!archive || !argv[0] || !argv[1])
        return EXIT_STOCKADE_FAILED;
    bool packs = strcmp(argv[0], "pack") == 0;
    if (!packs && !argv[2])
        return EXIT_STOCKADE_FAILED;
    archive->ops = &guest_ops;
    archive->self = task;
    archive->bytes_left = UINT64_MAX; /* The filesystems hold it to --disk. */
    archive->stream = packs ? STDOUT_FILENO : STDIN_FILENO;
    int err = packs ? archive_pack(archive, argv[1]) : archive_unpack(archive, argv[1], argv[2]);

    /* A broken stream is the other end's to explain. */
    AUTO(buffer) struct buffer cause = {0};
    if (err < 0 && err != -EPIPE && !archive->path.failed) {
        buffer_printf(&cause, "\"%.800s\": %s", archive->path.data, error_text(err));
        IGNORE(guest_write_file(task, STDERR_FILENO, cause.data, cause.length));
    }
    buffer_cleanup(&archive->path);
    return err < 0 ? EXIT_STOCKADE_FAILED : 0;
}
