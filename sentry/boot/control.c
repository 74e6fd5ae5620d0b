/* The sentry's end of the channels to the supervisor; see sentry/control.h. */
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "base/log.h"
#include "base/loop.h"
#include "sentry/boot/boot.h"
#include "sentry/fs/mounts.h"
#include "sentry/fs/pty/tty.h"
#include "sentry/kernel/task.h"

static const struct boot_config *config;
static uint32_t run_facts;
static bool leads_pid_namespace;

const struct sandbox_config *sandbox_config(void)
{
    return &config->sandbox;
}

static const struct boot_config *unpack_config(int memfd)
{
    off_t size = lseek(memfd, 0, SEEK_END);
    char *base = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_PRIVATE, memfd, 0);
    if (base == MAP_FAILED)
        log_fatal("cannot read the sandbox's configuration: %s", error_text(errno));
    host_close(memfd);

    const struct packed_config *packed = (const struct packed_config *)base;
    const uint64_t *places = (const uint64_t *)(base + packed->pointers_at);
    for (uint64_t i = 0; i < packed->pointer_count; i++)
        *(uintptr_t *)(base + places[i]) += (uintptr_t)base;
    return &packed->config;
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

    boot->config = config = unpack_config(fds[START_FD_CONFIG]);
    leads_pid_namespace = getpid() == 1;
    boot->gofer = fds[START_FD_GOFER];
    boot->stub = fds[START_FD_STUB];
    const int *next = &fds[START_FD_FIXED];
    boot->egress = config->sandbox.has_egress ? *next++ : -1;
    boot->console_output = config->console.guest_fds ? *next++ : -1;
    boot->console_input = config->console.has_input ? *next++ : -1;
    for (uint32_t fd = 0; fd < config->guest_fd_count; fd++) {
        if (config->console.guest_fds >> fd & 1)
            continue;
        int err = inherited_fd_probe(*next++, &boot->guest_fds[fd]);
        if (err < 0)
            log_fatal("cannot pass descriptor %u to the guest: %s", fd, error_text(err));
    }
}

static void obey(const struct control_message *message)
{
    struct process *command = process_find(COMMAND_PID);
    if (message->kind == CONTROL_RESIZE)
        console_resize(&message->size);
    else if (command && message->kind == CONTROL_SIGNAL)
        signal_kernel_process(command, message->value);
    else if (command && message->kind == CONTROL_SIGNAL_GROUP)
        signal_kernel_pgroup(command->pgroup, message->value);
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
    int64_t length = host_receive(watch->fd, &message, sizeof(message), NULL, NULL, false);
    if (length == sizeof(message))
        obey(&message);
    else if (length != -EAGAIN)
        log_fatal("the supervisor has gone; ending the sandbox");
    await_message(watch);
}

void control_listen(uint32_t facts)
{
    static struct watch watch = {.fd = SENTRY_FD_CONTROL, .ready = message_ready};
    run_facts = facts;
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

static void tell_supervisor(const struct control_message *message)
{
    IGNORE(host_send(SENTRY_FD_CONTROL, message, sizeof(*message), NULL, 0, true));
}

void sandbox_stopped(int signal)
{
    tell_supervisor(&(struct control_message){.kind = CONTROL_STOPPED, .value = signal});
}

/* When pid 1 exits, the host discards the rest of its namespace along with their CPU times, which
 * the user's `time` should see. Without a namespace, the supervisor inherits and reaps them. */
static void reap_guests(void)
{
    if (!leads_pid_namespace)
        return;
    host_call(SYS_kill, -1, SIGKILL);
    while (host_call(SYS_wait4, -1, NULL, __WALL, NULL) != -ECHILD)
        continue;
}

void sandbox_exit(int wait_status)
{
    if (fiber_current())
        console_drain();
    uint32_t facts = run_facts | (mounts_project_changed() ? FACT_PROJECT_CHANGED : 0);
    tell_supervisor(
        &(struct control_message){.kind = CONTROL_EXITED, .value = wait_status, .facts = facts});
    reap_guests();
    _exit(0);
}
