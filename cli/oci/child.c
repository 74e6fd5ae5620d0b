/* A process that stays behind, and what it tells its parent meanwhile. */
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/channel.h"
#include "cli/oci/messages.h"
#include "cli/oci/process.h"

#define CHILD_MESSAGE_BYTES 2048
#define CHILD_ERRORS_SHOWN 4

pid_t child_start(int *channel, bool as_init)
{
    IGNORE(signal(SIGCHLD, SIG_DFL));
    int childs_end = channel_make(channel);
    pid_t pid = as_init ? (pid_t)host_call(SYS_clone, CLONE_NEWPID | SIGCHLD) : -1;
    if (pid < 0)
        pid = fork();
    if (pid < 0)
        FAIL("cannot start a process: %s", error_text(errno));
    close(pid ? childs_end : *channel);
    if (pid == 0) {
        *channel = childs_end;
        messages_send_errors_to(childs_end);
    }
    return pid;
}

static int64_t receive(int channel, char *bytes, size_t capacity)
{
    int64_t length;
    while ((length = host_receive(channel, bytes, capacity, NULL, NULL, true)) == -EINTR ||
           length == -ECONNRESET)
        continue;
    return length;
}

void child_ask(int channel, char what)
{
    if (host_send(channel, &what, 1, NULL, 0, true) < 0 || receive(channel, &what, 1) != 1)
        exit(EXIT_STOCKADE_FAILED);
}

char child_hear(int channel, const char *failure_prefix)
{
    static struct strings errors;
    char message[CHILD_MESSAGE_BYTES];
    for (int64_t length; (length = receive(channel, message, sizeof(message))) > 0;) {
        if (message[0] != MESSAGE_ERROR)
            return message[0];
        if (errors.count < CHILD_ERRORS_SHOWN)
            strings_add(&errors, text_format("%.*s", (int)length - 1, message + 1));
    }
    /* Engines show one message. */
    FAIL("%s: %s", failure_prefix,
         errors.count ? text_join(&errors, "; ") : "it was killed; is its memory limit too low?");
}

void child_answer(int channel)
{
    IGNORE(host_send(channel, "", 1, NULL, 0, true));
}
