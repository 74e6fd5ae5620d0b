/* The standard error of a supervisor that has no user. Our other programs write to one pipe. We
 * write to a second that never blocks, since we are its reader too. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/named/named.h"
#include "cli/named/server.h"

#define CHUNK_BYTES (64 * KIB) /* all that a pipe holds */

static struct source parts, own = {.fd = -1};
static int user = -1;

static void notify(const char *bytes, size_t length)
{
    for (const char *end; (end = memchr(bytes, '\n', length)); bytes = end + 1) {
        attached_notify(bytes, (size_t)(end - bytes));
        length -= (size_t)(end + 1 - bytes);
    }
}

static void relay(const struct source *source)
{
    static char bytes[CHUNK_BYTES];
    ssize_t length = read(source->fd, bytes, sizeof(bytes));
    if (length > 0 && user >= 0)
        events_write(user, bytes, (size_t)length);
    else if (length > 0)
        detached_log(bytes, (size_t)length);
    if (length > 0 && source == &own)
        notify(bytes, (size_t)length);
}

static void hear(struct source *source, short revents)
{
    relay(source);
    if (!(revents & POLLIN))
        source_remove(source);
}

static void redirect(struct source *source, int writing_flags)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0 || fcntl(ends[1], F_SETFL, writing_flags) < 0 ||
        dup2(ends[1], STDERR_FILENO) < 0)
        FAIL("cannot make a pipe for the sandbox's log: %s", error_text(errno));
    close(ends[1]);
    *source = (struct source){.fd = ends[0], .events = POLLIN, .ready = hear};
    source_add(source);
}

static void leave_user(struct sandbox *sandbox)
{
    if (sandbox->outcome.reason)
        return; /* They are yet to hear why it failed. */
    relay(&parts);
    redirect(&own, O_NONBLOCK);
    close(fd_take(&user));
}

/* While the command's client still listens. */
static void catch_up(UNUSED struct sandbox *sandbox, UNUSED struct command *command)
{
    relay(&own);
}

static void relay_the_rest(void)
{
    relay(&parts);
    relay(&own);
}

void messages_capture(void)
{
    static const struct plugin plugin = {.ready = leave_user, .command_ended = catch_up};
    user = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (user < 0 || atexit(relay_the_rest) != 0)
        FAIL("cannot prepare the sandbox's log: %s", error_text(errno));
    redirect(&parts, 0);
    plugin_add(&plugin);
}
