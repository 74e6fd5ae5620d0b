/* Makes and reads the supervisor's channels. */
#include "cli/channel.h"

#include <sys/socket.h>

#include "base/host.h"
#include "cli/text.h"

int channel_make(int *own)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        FAIL("cannot make a channel for the sandbox: %s", error_text(errno));
    *own = ends[0];
    return ends[1];
}

/* A peer that died with a message of ours unread leaves an error ahead of its own last words. */
int64_t channel_receive(int channel, void *bytes, size_t capacity)
{
    int64_t length = host_receive(channel, bytes, capacity, NULL, NULL, false);
    return length == -ECONNRESET ? host_receive(channel, bytes, capacity, NULL, NULL, false)
                                 : length;
}
