/* Locks on files of a writable tree, which the gofer takes so that host processes see them. */
#include "sentry/fs/host/hostfs.h"

struct host_fd *host_file_lock_target(struct file *file)
{
    struct host_inode *inode = host_inode_of(file->inode);
    if (inode->lock_target || !hostfs_of(inode)->writable || (inode->flags & GOFER_ATTR_PROTECTED))
        return inode->lock_target;
    AUTO(fd) int fd = host_open_afresh(inode, LINUX_O_RDWR);
    /* A mode that forbids writing leaves those their right who have it open already. */
    list_for_each (open, &inode->files, struct host_file, link) {
        if (fd < 0 && !inode->lock_target && open->host && file_writable(&open->file))
            inode->lock_target = host_fd_get(open->host);
    }
    if (fd < 0 && !inode->lock_target)
        fd = host_open_afresh(inode, LINUX_O_RDONLY);
    if (fd >= 0 && !inode->lock_target)
        inode->lock_target = host_fd_new(fd_take(&fd));
    return inode->lock_target;
}

static struct gofer_query lock_query(struct inode *inode, const struct host_fd *target,
                                     enum gofer_op op, int type, int64_t start, int64_t length)
{
    return (struct gofer_query){.request = {.op = op,
                                            .tree = hostfs_of(host_inode_of(inode))->tree,
                                            .mode = (uint32_t)type,
                                            .offset = start,
                                            .length = length},
                                .sent = target};
}

int gofer_lock(struct inode *inode, struct host_fd *target, bool whole_file, int type,
               int64_t start, int64_t length)
{
    GOFER_ANSWER(answer);
    struct gofer_query query = lock_query(inode, target, GOFER_LOCK, type, start, length);
    query.request.flags = whole_file ? GOFER_WHOLE : 0;
    return (int)gofer_ask(&query, &answer);
}

int gofer_test_lock(struct inode *inode, struct host_fd *target, int *type, int64_t *start,
                    int64_t *length)
{
    GOFER_ANSWER(answer);
    struct gofer_query query = lock_query(inode, target, GOFER_TEST_LOCK, *type, *start, *length);
    int err = (int)gofer_ask(&query, &answer);
    if (err < 0)
        return err;
    const struct gofer_lock_range *found = (const struct gofer_lock_range *)answer.body;
    *type = (int)found->type;
    *start = found->start;
    *length = found->length;
    return 0;
}
