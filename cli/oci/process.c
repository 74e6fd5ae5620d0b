/* Turns an OCI process into a command of the sandbox, and sets up its stand-in on the host. */
#include "cli/oci/process.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/channel.h"
#include "cli/commands.h"
#include "cli/oci/field.h"
#include "cli/oci/files.h"
#include "cli/oci/messages.h"
#include "cli/oci/tree.h"
#include "cli/own_limits.h"
#include "cli/units.h"

#define CHILD_MESSAGE_BYTES 2048
#define CHILD_ERRORS_SHOWN 4

void attachment_check(const struct attachment *attachment, const struct oci_process *process)
{
    if (process->terminal && attachment->is_detached && !attachment->console_socket)
        FAIL("cannot allocate tty if stockade-oci will detach without setting console socket");
    if (attachment->console_socket && !(process->terminal && attachment->is_detached))
        FAIL("cannot use console socket if stockade-oci will not detach or allocate tty");
}

void attachment_keep_descriptors(struct attachment *attachment, const char *preserved)
{
    const unsigned most = GUEST_FDS_MAX - (STDERR_FILENO + 1);
    uint64_t further = 0;
    if (preserved && !parse_number(preserved, most, &further))
        FAIL("--preserve-fds takes a number up to %u, not \"%s\"", most, preserved);
    attachment->preserved_fds = (uint32_t)further;
    int count = STDERR_FILENO + 1 + (int)further;
    for (int fd = attachment->console_socket ? STDERR_FILENO + 1 : 0; fd < count; fd++) {
        const char *refusal = descriptor_refusal(fd);
        if (refusal)
            FAIL("cannot pass descriptor %d: %s", fd, refusal);
    }
    messages_close_others(count);
}

static int connect_to_console(const char *path)
{
    /* An engine's path can be longer than an address. */
    AUTO(fd) int file = open(path, O_PATH | O_CLOEXEC);
    AUTO(fd) int peer = file < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *name = text_format("/proc/self/fd/%d", file);
    memcpy(address.sun_path, name, strlen(name));
    if (peer < 0 || connect(peer, (struct sockaddr *)&address, sizeof(address)) < 0)
        FAIL("cannot connect to the console socket \"%s\": %s", path, error_text(errno));
    return fd_take(&peer);
}

void attachment_open_terminal(struct attachment *attachment, const struct oci_process *process)
{
    static const char name[] = "/dev/ptmx";
    attachment->terminal = -1;
    if (!attachment->console_socket)
        return;
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    AUTO(fd) int master = open(name, flags);
    struct termios modes;
    if (master < 0 || unlockpt(master) < 0 ||
        (attachment->terminal = ioctl(master, TIOCGPTPEER, flags)) < 0 ||
        tcgetattr(master, &modes) < 0)
        FAIL("cannot make a terminal: %s", error_text(errno));
    /* Raw before the engine can write to it: the guest's own terminal edits and echoes. */
    cfmakeraw(&modes);
    tcsetattr(master, TCSANOW, &modes);
    ioctl(master, TIOCSWINSZ,
          &(struct winsize){.ws_row = process->rows, .ws_col = process->columns});

    AUTO(fd) int peer = connect_to_console(attachment->console_socket);
    int64_t err = host_send(peer, name, strlen(name), &master, 1, true);
    if (err < 0)
        FAIL("cannot send the terminal to \"%s\": %s", attachment->console_socket, error_text(err));
}

void attachment_take(struct attachment *attachment)
{
    if (attachment->is_detached)
        setsid();
    if (attachment->terminal < 0) {
        /* The caller's keys are no longer ours to take. */
        if (attachment->is_detached && isatty(STDIN_FILENO)) {
            close(STDIN_FILENO);
            fill_standard_descriptors();
        }
        return;
    }
    /* As our controlling terminal, it tells us of each new size. */
    if (ioctl(attachment->terminal, TIOCSCTTY, 0) < 0)
        FAIL("cannot take the terminal: %s", error_text(errno));
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(attachment->terminal, fd);
    close(fd_take(&attachment->terminal));
}

void attachment_adjust(const struct attachment *attachment, struct command_config *config)
{
    config->ignored_signals = 0;
    if (attachment->console_socket)
        config->console.has_termios = false;
}

static const char *const *environment_of(const struct oci_process *process, int root)
{
    /* Of two with one name the later wins, where getenv would find the first. */
    struct json_object *by_name = json_new_object();
    for (size_t i = 0; i < process->env.count; i++) {
        const char *variable = process->env.items[i];
        int length = (int)strcspn(variable, "=");
        json_put_text(by_name, text_format("%.*s", length, variable), variable + length + 1);
    }
    const char *home = json_object_get_string(json_object_object_get(by_name, "HOME"));
    if (!home || !*home)
        json_put_text(by_name, "HOME", tree_find_home(root, process->uid));
    const char *fault = NULL;
    struct field map = {.json = by_name, .fault = &fault};
    struct strings variables = field_keys(&map);
    if (fault)
        FAIL("process.env: %s", fault);
    for (size_t i = 0; i < variables.count; i++) {
        const char *name = variables.items[i];
        variables.items[i] = text_format("%s=%s", name, field_text(&map, name));
    }
    json_object_put(by_name);
    return variables.items;
}

struct command_config process_command(const struct oci_process *process, int root)
{
    struct command_config config = {
        .argv = process->args.items,
        .envp = environment_of(process, root),
        .cwd = process->cwd,
        .uid = process->uid,
        .gid = process->gid,
        .umask = process->umask,
        .groups = process->groups,
        .group_count = process->group_count,
        .has_capabilities = true,
        .capabilities = process->capabilities,
        .no_new_privs = process->no_new_privileges,
        .leads_session = true,
    };
    for (int resource = 0; resource < LINUX_RLIM_NLIMITS; resource++) {
        config.rlimits[resource] = process->given_rlimits >> resource & 1
                                       ? process->rlimits[resource]
                                       : own_limit_at_start(resource);
    }
    return config;
}

const char *process_failure(const struct command_config *config, enum command_step step, int error)
{
    const char *name = config->program ? config->program : config->argv[0];
    const char *why = text_lower(error_text(error == ELIBACC ? ENOENT : error));
    if (step == STEP_DIRECTORY)
        return text_format("chdir to cwd (\"%.300s\") failed: %s", config->cwd, why);
    if (step != STEP_PROGRAM)
        return why;
    if (error == ENOENT && !strchr(name, '/'))
        return text_format("exec: \"%.300s\": executable file not found in $PATH", name);
    return text_format("exec: \"%.300s\": %s%s", name, error == ELIBACC ? "its interpreter: " : "",
                       why);
}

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
    AUTO(buffer) struct buffer all = {0};
    for (size_t i = 0; i < errors.count; i++)
        buffer_printf(&all, "%s%s", i ? "; " : "", errors.items[i]);
    FAIL("%s: %s", failure_prefix,
         errors.count ? text_of(&all) : "it was killed; is its memory limit too low?");
}

void child_answer(int channel)
{
    IGNORE(host_send(channel, "", 1, NULL, 0, true));
}
