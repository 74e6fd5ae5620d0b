/* Hands the sentry pidfds, of the sandbox's own processes only. */
#include "cli/pidfds.h"

#include <unistd.h>

#include "base/host.h"
#include "cli/channel.h"
#include "cli/sandbox.h"

/* A pidfd for `pid` if it is in the sandbox's process group, which nothing else can join. */
static int open_guest_pidfd(pid_t pid)
{
    AUTO(fd) int pidfd = (int)host_call(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return pidfd;
    if (getpgid(pid) != sandbox_get()->sentry)
        return -EPERM;
    /* If it is still there, the pid did not change hands between the two calls. */
    int err = (int)host_call(SYS_pidfd_send_signal, pidfd, 0, NULL, 0);
    return err < 0 ? err : fd_take(&pidfd);
}

static bool answer(int channel)
{
    int32_t pid = 0;
    if (channel_receive(channel, &pid, sizeof(pid)) != sizeof(pid))
        return false;
    AUTO(fd) int pidfd = open_guest_pidfd(pid);
    int32_t error = MAX(-pidfd, 0);
    return host_send(channel, &error, sizeof(error), &pidfd, !error, false) > 0;
}

static void hear(struct source *source, UNUSED short revents)
{
    if (!answer(source->fd))
        source_remove(source);
}

void pidfds_serve(void)
{
    static struct source source = {.events = POLLIN, .ready = hear};
    source.fd = sandbox_get()->pidfd_channel;
    source_add(&source);
}
