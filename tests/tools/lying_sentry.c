/* Stands in for a sentry that a guest has taken over. It prints whether it can grow each memfd that
 * the supervisor sends, says that every command has exited, and finishes only when asked to. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/host.h"
#include "sentry/control.h"

/* Returns the first descriptor that came with it, or -1. Ends the process at the channel's end. */
static int hear(struct control_message *message)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int) * HOST_MESSAGE_FDS_MAX)];
    } control;
    struct iovec vector = {message, sizeof(*message)};
    struct msghdr envelope = {.msg_iov = &vector,
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof(control)};
    if (recvmsg(SENTRY_FD_CONTROL, &envelope, 0) != sizeof(*message))
        _exit(1);
    int fd = -1;
    if (envelope.msg_controllen)
        memcpy(&fd, control.bytes + CMSG_LEN(0), sizeof(fd));
    return fd;
}

static void say(struct control_message message)
{
    if (write(SENTRY_FD_CONTROL, &message, sizeof(message)) != sizeof(message))
        _exit(1);
}

static void try_to_grow(const char *what, int memfd)
{
    bool grows = pwrite(memfd, "", 1, (off_t)GIB) == 1;
    dprintf(STDERR_FILENO, "%s %s\n", what, grows ? "grows" : "is fixed");
}

int main(void)
{
    for (;;) {
        struct control_message message = {0};
        int memfd = hear(&message);
        if (message.kind == CONTROL_START) {
            try_to_grow("configuration", memfd);
            say((struct control_message){.kind = CONTROL_READY});
        } else if (message.kind == CONTROL_RUN) {
            try_to_grow("command", memfd);
            say((struct control_message){.kind = CONTROL_EXITED, .command = message.command});
        } else if (message.kind == CONTROL_LIST) {
            try_to_grow("list", memfd);
            say((struct control_message){
                .kind = CONTROL_LISTED, .value = message.value, .words = {1}});
        } else if (message.kind == CONTROL_FINISH) {
            say((struct control_message){.kind = CONTROL_FINISHED});
        }
    }
}
