/* tmpfs files that were never in the tree: shared memory and memfds. */
#include "abi/memfd.h"
#include "sentry/fs/tmp/internal.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/kernel/task.h"

int tmpfs_new_unlinked(struct task *task, const char *name, int64_t size, struct file **out)
{
    struct new_inode spec = {
        .mode = LINUX_S_IFREG | 0777, .uid = task->cred->fsuid, .gid = task->cred->fsgid};
    AUTO(inode) struct inode *inode = NULL;
    if (tmp_inode_new(tmp_hidden_filesystem(), &spec, &inode) < 0)
        return -ENOMEM;
    inode->attr.size = size;

    AUTO(file) struct file *file = NULL;
    int err = tmp_open(task, inode, LINUX_O_RDWR | LINUX_O_LARGEFILE, &file);
    if (err == 0)
        err = file_set_pseudo_path(file, name);
    if (err == 0)
        *out = TAKE(file);
    return err;
}

int tmpfs_new_memfd(struct task *task, const char *name, uint32_t flags, struct file **out)
{
    AUTO(buffer) struct buffer shown = {0};
    buffer_printf(&shown, "/memfd:%s (deleted)", name);
    int err = shown.failed ? -ENOMEM : tmpfs_new_unlinked(task, shown.data, 0, out);
    if (err < 0)
        return err;

    struct tmp_inode *node = tmp_inode_of((*out)->inode);
    if (flags & LINUX_MFD_NOEXEC_SEAL) {
        node->inode.attr.mode &= ~0111U;
        node->contents.seals = LINUX_F_SEAL_EXEC;
    } else if (flags & LINUX_MFD_ALLOW_SEALING) {
        node->contents.seals = 0;
    }
    return 0;
}
