/* Gives a command our descriptors, and passes our signals and terminal on to it. */
#include "cli/foreground.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output.h"
#include "cli/terminal.h"

static const int passed_signals[] = {SIGHUP,  SIGINT,   SIGQUIT, SIGTERM, SIGUSR1,
                                     SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT};
static const int own_signals[] = {SIGCHLD, SIGPIPE, SIGXFSZ, SIGALRM};

static const struct foreground *command;
static sigset_t passed;
static uint64_t ignored_signals;
static bool stop_was_asked;
static struct outcome excess;

static void hold_signals(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            ignored_signals |= UINT64_C(1) << (number - 1);
    }
    IGNORE(signal(SIGCHLD, SIG_DFL));
    IGNORE(signal(SIGPIPE, SIG_IGN));
    IGNORE(signal(SIGXFSZ, SIG_IGN));
    sigemptyset(&passed);
    for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
        sigaddset(&passed, passed_signals[i]);
    if (command->passes_all_signals)
        sigfillset(&passed);
    for (size_t i = 0; i < ARRAY_SIZE(own_signals); i++)
        sigdelset(&passed, own_signals[i]);
    sigprocmask(SIG_SETMASK, &passed, NULL);
}

static int count_descriptors(void)
{
    return STDERR_FILENO + 1 + (int)command->preserved_fds;
}

void foreground_prepare(const struct foreground *foreground)
{
    command = foreground;
    for (int fd = 0; fd < count_descriptors(); fd++) {
        const char *refusal = descriptor_refusal(fd);
        if (refusal)
            FAIL("cannot pass descriptor %d: %s", fd, refusal);
    }
    hold_signals();
}

static void output_exceeded(void)
{
    outcome_set_excess(&excess, command->max_output_bytes);
    command->kill(&excess);
}

/* Streams that lead to one place share a pipe, which keeps their order. */
static int open_stream(int fd, const struct streams *streams)
{
    if (!command->max_output_bytes || (fd != STDOUT_FILENO && fd != STDERR_FILENO))
        return fd;
    if (fd == STDOUT_FILENO || !is_same_file(STDOUT_FILENO, STDERR_FILENO))
        return output_open(fd, OUTPUT_GUEST);
    return fcntl(streams->fds[streams->count - 1], F_DUPFD_CLOEXEC, 0);
}

void foreground_open(struct command_config *config, struct streams *streams)
{
    config->ignored_signals = ignored_signals;
    config->guest_fd_count = (uint32_t)count_descriptors();
    config->console = (struct console_settings){0};
    streams->count = 0;
    terminal_open_console(config->guest_fd_count, command->forces_terminal, &config->console,
                          streams->fds, &streams->count);
    for (int fd = 0; fd < count_descriptors(); fd++) {
        if (config->console.guest_fds >> fd & 1)
            continue;
        int stream = open_stream(fd, streams);
        streams->fds[streams->count++] = stream;
    }
    if (command->max_output_bytes)
        output_limit(command->max_output_bytes, output_exceeded);
}

static bool pass_size(void)
{
    struct linux_winsize size;
    if (!terminal_size(&size))
        return false;
    command->resize(&size);
    return true;
}

static void pass_signal(struct source *source, UNUSED short revents)
{
    struct signalfd_siginfo info;
    if (read(source->fd, &info, sizeof(info)) != sizeof(info))
        return;
    int number = (int)info.ssi_signo;
    /* The console raises SIGWINCH itself. The size may also have changed while we were stopped. */
    if ((number == SIGWINCH || number == SIGCONT) && pass_size() && number == SIGWINCH)
        return;
    stop_was_asked = number == SIGTSTP || (stop_was_asked && number != SIGCONT);

    /* What a terminal sends, and job control, are for the whole job. */
    command->signal(number, info.ssi_code == SI_KERNEL || number == SIGTSTP || number == SIGCONT);
}

void foreground_start(const struct streams *streams)
{
    static struct source signals = {.events = POLLIN, .ready = pass_signal};
    signals.fd = signalfd(-1, &passed, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals.fd < 0)
        FAIL("cannot listen for signals: %s", error_text(errno));
    source_add(&signals);
    /* With our copies gone, the other end of a pipe sees it when the guest closes its own. */
    for (size_t i = 0; i < streams->count; i++) {
        if (streams->fds[i] != STDERR_FILENO)
            close(streams->fds[i]);
    }
}

void foreground_suspend(void)
{
    if (!stop_was_asked && !terminal_is_raw())
        return;
    /* Had the terminal not been raw, the key would have stopped a script around us too. */
    pid_t target = terminal_saw_suspend_key() ? 0 : getpid();
    if (command->freeze)
        command->freeze(true);
    terminal_release();

    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(target, SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    if (command->freeze)
        command->freeze(false);
    IGNORE(raise(SIGCONT)); /* Merges with the shell's; without a shell, the stop did nothing. */
}

void foreground_finish(struct outcome *outcome)
{
    terminal_release();
    if (excess.reason && outcome_is_own(outcome))
        *outcome = excess;
}
