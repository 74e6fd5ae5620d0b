/* /proc/PID/fd and /proc/PID/fdinfo. */
#include <inttypes.h>

#include "sentry/fs/proc/files.h"
#include "sentry/vfs/fdtable.h"

/* A reference, or NULL. */
static struct file *described_file(const struct proc_request *request)
{
    struct fdtable *fds = request->target->fds;
    return fds ? fdtable_get_any(fds, (int)request->key) : NULL;
}

static int follow_fd(const struct proc_request *request, struct path *out)
{
    AUTO(file) struct file *file = described_file(request);
    if (!file)
        return -ENOENT;
    *out = path_get(&file->path);
    return 0;
}

static void describe_fd(const struct proc_request *request, struct inode_attr *attr)
{
    AUTO(file) struct file *file = described_file(request);
    attr->size = 64;
    attr->mode = LINUX_S_IFLNK;
    if (file && !(file->flags & LINUX_O_PATH))
        attr->mode |= (file_readable(file) ? 0500 : 0) | (file_writable(file) ? 0300 : 0);
}

static int show_fdinfo(const struct proc_request *request)
{
    AUTO(file) struct file *file = described_file(request);
    if (!file)
        return -ENOENT;
    bool cloexec = fdtable_is_cloexec(request->target->fds, (int)request->key);
    buffer_printf(request->out, "pos:\t%" PRId64 "\nflags:\t0%o\nmnt_id:\t%d\nino:\t%" PRIu64 "\n",
                  file->position, file->flags | (cloexec ? LINUX_O_CLOEXEC : 0),
                  path_mount_id(&file->path), file->inode->attr.ino);
    if (file->ops->describe)
        file->ops->describe(file, request->out);
    return 0;
}

static bool next_descriptor(const struct proc_request *request, uint64_t from,
                            const struct proc_entry *entry, struct proc_child *child)
{
    const struct fdtable *fds = request->target->fds;
    int fd = fds && from < FDTABLE_SLOTS_MAX ? fdtable_next(fds, (int)from) : -1;
    return fd >= 0 && proc_numbered_child(child, entry, "", (uint64_t)fd);
}

bool proc_next_fd(const struct proc_request *request, uint64_t from, struct proc_child *child)
{
    static const struct proc_entry link = {PROC_LINK(""), .follow = follow_fd,
                                           .describe = describe_fd, .private = true};
    return next_descriptor(request, from, &link, child);
}

bool proc_next_fdinfo(const struct proc_request *request, uint64_t from, struct proc_child *child)
{
    static const struct proc_entry info = {PROC_FILE("", 0444), .show = show_fdinfo,
                                           .private = true};
    return next_descriptor(request, from, &info, child);
}
