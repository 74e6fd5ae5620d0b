/* The sentry's end of the channels to the supervisor; see sentry/control.h. */
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/host.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/trail.h"
#include "sentry/boot/boot.h"
#include "sentry/kernel/budget.h"

static const struct boot_config *config;

const struct sandbox_config *sandbox_config(void)
{
    return &config->sandbox;
}

const void *control_unpack(int memfd, size_t *size)
{
    *size = (size_t)lseek(memfd, 0, SEEK_END);
    char *base = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_PRIVATE, memfd, 0);
    host_close(memfd);
    if (base == MAP_FAILED)
        return NULL;

    const struct packed_header *header = (const struct packed_header *)base;
    const uint64_t *places = (const uint64_t *)(base + header->pointers_at);
    for (uint64_t i = 0; i < header->pointer_count; i++)
        *(uintptr_t *)(base + places[i]) += (uintptr_t)base;
    return header + 1;
}

void control_unmap(const void *unpacked, size_t size)
{
    host_call(SYS_munmap, (const struct packed_header *)unpacked - 1, size);
}

void control_receive_start(struct boot *boot)
{
    struct control_message message;
    int fds[HOST_MESSAGE_FDS_MAX];
    size_t count = ARRAY_SIZE(fds);
    int64_t length = host_receive(SENTRY_FD_CONTROL, &message, sizeof(message), fds, &count, true);
    if (length == 0)
        _exit(EXIT_STOCKADE_FAILED); /* The supervisor has given up, and has said why. */
    if (length < 0 || message.kind != CONTROL_START || count < START_FD_FIXED)
        log_fatal("the sentry got no configuration; it is started by `stockade run`");

    boot->config = config = control_unpack(fds[START_FD_CONFIG], &(size_t){0});
    if (!config)
        log_fatal("cannot read the sandbox's configuration: %s", error_text(ENOMEM));
    int err = trail_attach(fds[START_FD_TRAIL]);
    if (err < 0)
        log_fatal("the sentry cannot map its record of events: %s", error_text(err));
    boot->gofer = fds[START_FD_GOFER];
    boot->stub = fds[START_FD_STUB];
    const int *next = &fds[START_FD_FIXED];
    boot->egress = config->sandbox.has_egress ? *next++ : -1;
}

static void change_limits(const struct control_message *message)
{
    struct sandbox_config *sandbox = (struct sandbox_config *)&config->sandbox;
    fiber_catch_up();
    sandbox->pids_limit = (uint32_t)message->value;
    sandbox->limit_flags = message->facts;
    sandbox->memory_bytes = message->words[0];
    sandbox->disk_bytes = message->words[1];
    sandbox->milli_cpus = message->words[2];
    sandbox->io_rate_bytes = message->words[3];
    budget_apply();
}

static void obey(const struct control_message *message, const int *fds, size_t fd_count)
{
    switch (message->kind) {
    case CONTROL_RUN:
        command_run(message->command, message->value, fds, fd_count);
        break;
    case CONTROL_LATE_OUTPUT:
        if (fd_count)
            IGNORE(inherited_set_late_output(fds[0]));
        break;
    case CONTROL_LIST:
        processes_list(fd_count ? fds[0] : -1, message->value);
        break;
    case CONTROL_SIGNAL_ALL:
        init_signal_command(0, message->value);
        break;
    case CONTROL_LIMITS:
        change_limits(message);
        break;
    case CONTROL_STORE:
        store_obey(message);
        break;
    case CONTROL_FINISH:
        init_finish(message->value);
        break;
    default:
        command_obey(message);
    }
}

static void await_message(struct watch *watch)
{
    int err = watch_arm(watch, POLLIN);
    if (err < 0)
        log_fatal("cannot listen to the supervisor: %s", error_text(err));
}

static void message_ready(struct watch *watch, UNUSED uint32_t poll_events)
{
    struct control_message message;
    int fds[HOST_MESSAGE_FDS_MAX];
    size_t count = ARRAY_SIZE(fds);
    int64_t length = host_receive(watch->fd, &message, sizeof(message), fds, &count, false);
    if (length == sizeof(message) || length == -EMFILE) /* Then it comes without descriptors. */
        obey(&message, fds, length < 0 ? 0 : count);
    else if (length != -EAGAIN)
        log_fatal("the supervisor has gone; ending the sandbox");
    await_message(watch);
}

void control_listen(void)
{
    static struct watch watch = {.fd = SENTRY_FD_CONTROL, .ready = message_ready};
    await_message(&watch);
}

int control_open_pidfd(int host_pid)
{
    int32_t word = host_pid;
    int pidfd = -1;
    size_t count = 1;
    int64_t result = host_send(SENTRY_FD_PIDFDS, &word, sizeof(word), NULL, 0, true);
    if (result >= 0)
        result = host_receive(SENTRY_FD_PIDFDS, &word, sizeof(word), &pidfd, &count, true);
    if (result <= 0)
        return result < 0 ? (int)result : -EPIPE;
    return count ? pidfd : -word;
}

void control_tell(const struct control_message *message)
{
    int64_t err = host_send(SENTRY_FD_CONTROL, message, sizeof(*message), NULL, 0, true);
    if (err < 0 && err != -EPIPE && err != -ECONNRESET)
        log_fatal("the sentry cannot reach the supervisor: %s", error_text(err));
}
