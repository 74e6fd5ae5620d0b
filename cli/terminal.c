/* Relays between the user's terminal and the guest's console.
 *
 * Normally the terminal is raw while we are its foreground job, and the guest's pty does all the
 * editing, echoing and signalling. But when our output is a pipe, a pager may share the terminal,
 * and when our input is not a terminal, we have no claim on it. Then its modes stay as they are,
 * and the guest's pty is told not to do a second time what the terminal does. */
#include "cli/terminal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/events.h"
#include "cli/output.h"
#include "cli/text.h"

#define STANDARD_FDS_MASK 7
#define CHUNK_BYTES (16 * KIB)
/* A running job gets no signal when the shell brings it to the foreground. */
#define BACKGROUND_POLL_NS (100 * NS_PER_MS)
#define CONTROL_D 4
#define DEFAULT_SIZE ((struct linux_winsize){.rows = 24, .columns = 80})

enum input_kind {
    INPUT_KEYS,   /* from a raw terminal */
    INPUT_LINES,  /* from a terminal that edits lines itself */
    INPUT_STREAM, /* from a file or a pipe, because of -t */
};

static struct {
    int device; /* a descriptor of the user's terminal */
    int input_pipe;
    enum input_kind input;
    bool input_ended, is_raw, saw_suspend_key;
    struct termios saved;
    char end_of_file;
    char pending[CHUNK_BYTES]; /* input that the pipe has not taken yet */
    size_t pending_length;
    bool line_is_open;
} terminal = {.device = -1, .input_pipe = -1};

int terminal_open_log(void)
{
    return isatty(STDERR_FILENO) ? output_open(STDERR_FILENO, OUTPUT_LOG) : STDERR_FILENO;
}

static bool is_foreground(void)
{
    pid_t owner = tcgetpgrp(terminal.device);
    return owner <= 0 || owner == getpgrp(); /* Only a controlling terminal has jobs. */
}

static enum input_kind choose_input(bool forced)
{
    if (!isatty(STDIN_FILENO))
        return INPUT_STREAM;
    struct stat output;
    bool in_pipeline = fstat(STDOUT_FILENO, &output) == 0 &&
                       (S_ISFIFO(output.st_mode) || S_ISSOCK(output.st_mode));
    return in_pipeline && !forced ? INPUT_LINES : INPUT_KEYS;
}

static void describe_terminal(struct console_settings *settings)
{
    terminal.end_of_file = CONTROL_D;
    if (!terminal_size(&settings->size))
        settings->size = DEFAULT_SIZE;
    /* In the background, the modes are those of the shell's line editor. */
    struct linux_termios *modes = &settings->termios;
    if (terminal.device < 0 || !is_foreground() || ioctl(terminal.device, TCGETS, modes) < 0)
        return;
    settings->has_termios = true;
    terminal.end_of_file = (char)modes->cc[VEOF];
    if (terminal.input != INPUT_KEYS)
        modes->oflag &= ~(uint32_t)OPOST;
    if (terminal.input == INPUT_LINES)
        modes->lflag = (modes->lflag | ICANON) & ~(uint32_t)(ECHO | ECHONL);
}

bool terminal_size(struct linux_winsize *size)
{
    return terminal.device >= 0 && ioctl(terminal.device, TIOCGWINSZ, size) == 0;
}

bool terminal_is_raw(void)
{
    return terminal.is_raw;
}

void terminal_finish_line(void)
{
    if (terminal.is_raw && isatty(STDERR_FILENO))
        IGNORE(write(STDERR_FILENO, "\r", 1));
}

bool terminal_saw_suspend_key(void)
{
    return terminal.saw_suspend_key;
}

static void enter_raw_mode(void)
{
    if (terminal.is_raw || tcgetattr(STDIN_FILENO, &terminal.saved) < 0)
        return;
    struct termios raw = terminal.saved;
    cfmakeraw(&raw);
    terminal.is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

static void look_again(UNUSED struct deadline *deadline)
{
}

/* Takes the terminal if it is ours to take. */
static void choose_wait(struct source *source)
{
    static struct deadline background = {.fire = look_again};
    source->fd = -1;
    if (terminal.input_pipe < 0)
        return;
    if (terminal.input != INPUT_STREAM && !is_foreground()) {
        deadline_set(&background, BACKGROUND_POLL_NS);
        return;
    }
    if (terminal.input == INPUT_KEYS)
        enter_raw_mode();
    source->events = terminal.pending_length ? POLLOUT : POLLIN;
    if (terminal.pending_length)
        source->fd = terminal.input_pipe;
    else if (!terminal.input_ended)
        source->fd = STDIN_FILENO;
}

static void read_input(void)
{
    ssize_t length = read(STDIN_FILENO, terminal.pending, sizeof(terminal.pending) - 1);
    if (length < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    if (length > 0) {
        terminal.pending_length = (size_t)length;
        terminal.line_is_open = terminal.pending[length - 1] != '\n';
        terminal.saw_suspend_key =
            terminal.is_raw && memchr(terminal.pending, terminal.saved.c_cc[VSUSP], (size_t)length);
    } else if (terminal.input != INPUT_STREAM && !isatty(STDIN_FILENO)) {
        close(
            fd_take(&terminal.input_pipe)); /* The terminal has hung up, and so does the console. */
        return;
    }
    /* One end-of-file key hands an open line over, and a second ends the input. */
    if (terminal.line_is_open && (length <= 0 || terminal.input == INPUT_LINES)) {
        terminal.pending[terminal.pending_length++] = terminal.end_of_file;
        terminal.line_is_open = false;
    }
    if (length <= 0) {
        terminal.pending[terminal.pending_length++] = terminal.end_of_file;
        terminal.input_ended = terminal.input == INPUT_STREAM;
    }
}

static void write_input(void)
{
    ssize_t written = write(terminal.input_pipe, terminal.pending, terminal.pending_length);
    if (written > 0) {
        terminal.pending_length -= (size_t)written;
        memmove(terminal.pending, terminal.pending + written, terminal.pending_length);
    } else if (errno != EAGAIN) {
        close(fd_take(&terminal.input_pipe));
    }
}

static void input_ready(UNUSED struct source *source, UNUSED short revents)
{
    /* We may have been suspended and put in the background since the wait began. */
    if (!terminal.pending_length && (terminal.input == INPUT_STREAM || is_foreground()))
        read_input();
    if (terminal.pending_length && terminal.input_pipe >= 0)
        write_input();
}

void terminal_open_console(uint32_t fd_count, bool forced, struct console_settings *settings,
                           int *fds, size_t *count)
{
    uint64_t terminals = 0;
    for (uint32_t fd = 0; fd < fd_count; fd++)
        terminals |= (uint64_t)isatty((int)fd) << fd;
    settings->guest_fds = terminals | (forced ? STANDARD_FDS_MASK : 0);
    if (!settings->guest_fds)
        return;

    uint64_t outputs = settings->guest_fds & ~UINT64_C(1);
    terminal.device = terminals ? __builtin_ctzll(terminals) : -1;
    int screen = outputs ? __builtin_ctzll(outputs) : STDIN_FILENO;
    terminal.input = choose_input(forced);
    describe_terminal(settings);

    int output = fds[(*count)++] = output_open(screen, OUTPUT_GUEST);
    fcntl(output, F_SETFL, O_NONBLOCK);
    settings->has_input = settings->guest_fds & 1;
    if (settings->has_input) {
        static struct source input = {.ready = input_ready, .prepare = choose_wait};
        int ends[2];
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
            FAIL("cannot make a pipe for the terminal: %s", error_text(errno));
        source_add(&input);
        terminal.input_pipe = ends[1];
        fds[(*count)++] = ends[0];
    }
}

void terminal_release(void)
{
    output_drain();
    if (terminal.is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &terminal.saved);
    terminal.is_raw = terminal.saw_suspend_key = false;
}
