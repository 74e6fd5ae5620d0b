/* Pairs of descriptors. */
#include "sentry/vfs/fd_pair.h"

#include "sentry/vfs/fdtable.h"

int fd_install_pair(struct task *task, struct file *files[2], bool cloexec, guest_addr out)
{
    AUTO(file) struct file *first = TAKE(files[0]);
    AUTO(file) struct file *second = TAKE(files[1]);
    int32_t fds[2] = {fd_install(task, first, cloexec), -1};
    if (fds[0] < 0)
        return fds[0];
    fds[1] = fd_install(task, second, cloexec);
    int err = fds[1] < 0 ? fds[1] : guest_write(task, out, fds, sizeof(fds));
    for (int i = 0; err < 0 && i < 2 && fds[i] >= 0; i++)
        fd_close(task, fds[i]);
    return err;
}
