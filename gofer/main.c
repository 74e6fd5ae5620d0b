/* The gofer: the only process of a sandbox that opens host paths. Its main thread makes channels
 * and waits for the supervisor to end; it never touches a tree, so nothing can stall it. */
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/trail.h"
#include "gofer/jail.h"
#include "gofer/serve.h"

#define DESCRIPTORS_PREPARED 512

/* Reads what the supervisor has sent, and ends the sandbox if it is gone. */
static void hear_supervisor(void)
{
    static int32_t sentry_group;
    struct gofer_sentry_notice notice = {0};
    int meter = -1;
    int64_t length =
        host_receive(GOFER_CONTROL_FD, &notice, sizeof(notice), &meter, &(size_t){1}, true);
    if (length > 1 && meter >= 0)
        memory_report_to(meter);
    if (length == sizeof(notice))
        sentry_group = notice.process_group;
    /* A peer that left a message unread gives this error once, ahead of what it sent. */
    if (length > 0 || length == -ECONNRESET)
        return;
    if (sentry_group > 1)
        host_call(SYS_kill, -sentry_group, SIGKILL);
    _exit(0);
}

void start_failed(int tree, const char *format, ...)
{
    struct gofer_failure failure = {.tree = tree};
    va_list args;
    va_start(args, format);
    IGNORE(vsnprintf(failure.reason, sizeof(failure.reason), format, args));
    va_end(args);
    if (host_send(GOFER_CONTROL_FD, &failure, sizeof(failure), NULL, 0, true) < 0)
        log_error("%s", failure.reason);
    for (;;)
        hear_supervisor();
}

static void prepare_process(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    umask(0);
    mallopt(M_ARENA_MAX, 1); /* More would make libc ask the host how many CPUs it has. */

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* Once there are threads, each growth of the descriptor table takes many milliseconds. */
    host_close((int)host_call(SYS_fcntl, GOFER_CONTROL_FD, F_DUPFD, DESCRIPTORS_PREPARED - 1));
}

int main(int argc, char **argv)
{
    if (host_call(SYS_fcntl, GOFER_CHANNEL_FD, F_GETFL) < 0)
        log_fatal(GOFER_PROGRAM " is a part of stockade, which starts it; try `stockade --help`");
    int err = trail_attach(GOFER_TRAIL_FD);
    if (err < 0)
        start_failed(-1, "the gofer cannot map its record of events: %s", error_text(err));
    prepare_process();
    bool in_namespaces = argc > 1 && strcmp(argv[1], GOFER_IN_NAMESPACES) == 0;
    trees_parse(argv + 1 + in_namespaces);
    jail_enter(in_namespaces);

    struct pollfd sockets[] = {{GOFER_CONTROL_FD, POLLIN, 0}, {GOFER_CHANNEL_FD, POLLIN, 0}};
    for (;;) {
        if (host_call(SYS_poll, sockets, ARRAY_SIZE(sockets), -1) <= 0)
            continue;
        if (sockets[0].revents)
            hear_supervisor();
        else if (sockets[1].revents && !serve_first_channel())
            sockets[1].fd = -1;
    }
}
