/* The descriptors and the terminal that a process is attached to. */
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/commands.h"
#include "cli/oci/messages.h"
#include "cli/oci/process.h"
#include "cli/units.h"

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
