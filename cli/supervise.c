/* Watches over a running sandbox: passes signals on, keeps the time limit, and works out how it
 * ended. The sentry may have been taken over, so nothing here waits for it or trusts it. */
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/channel.h"
#include "cli/egress.h"
#include "cli/sandbox.h"
#include "cli/terminal.h"
#include "gofer/policy.h"

#define EXIT_SIGNAL_BASE 128
/* Once the time is up, the alarm repeats, to free us from a write that nobody reads. */
#define ALARM_REPEAT_US 200000
#define REAPING_MS_MAX 1000

enum {
    POLL_CONTROL,
    POLL_GOFER,
    POLL_EGRESS,
    POLL_PIDFDS,
    POLL_SIGNALS,
    POLL_TERMINAL,
    POLL_COUNT = POLL_TERMINAL + TERMINAL_POLL_FDS,
};

enum ending {
    STILL_RUNNING,
    COMMAND_EXITED,
    SENTRY_LOST,
    GOFER_LOST,
    EGRESS_LOST,
};

static const int passed_signals[] = {SIGHUP,  SIGINT,   SIGQUIT, SIGTERM, SIGUSR1,
                                     SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT};

static const struct sandbox *sandbox;
static volatile sig_atomic_t timed_out;
static bool stop_was_asked;

static uint64_t find_ignored_signals(void)
{
    uint64_t ignored = 0;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            ignored |= UINT64_C(1) << (number - 1);
    }
    return ignored;
}

static sigset_t block_passed_signals(void)
{
    IGNORE(signal(SIGCHLD, SIG_DFL));
    IGNORE(signal(SIGPIPE, SIG_IGN));
    IGNORE(signal(SIGXFSZ, SIG_IGN));
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(passed_signals); i++)
        sigaddset(&set, passed_signals[i]);
    sigprocmask(SIG_SETMASK, &set, NULL);
    return set;
}

/* The handler does the killing, so that the limit holds even while we are blocked in a write. */
static void on_alarm(UNUSED int signal)
{
    timed_out = true;
    if (sandbox->sentry)
        host_call(SYS_kill, -sandbox->sentry, SIGKILL);
}

static void start_clock(uint64_t timeout_ns)
{
    int64_t us = MAX((int64_t)timeout_ns / NS_PER_US, 1);
    const int64_t us_per_second = NS_PER_SEC / NS_PER_US;
    struct itimerval alarm = {.it_value = {us / us_per_second, us % us_per_second},
                              .it_interval = {0, ALARM_REPEAT_US}};
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) < 0 ||
        setitimer(ITIMER_REAL, &alarm, NULL) < 0)
        FAIL("cannot keep the time limit: %s", error_text(errno));
}

static void tell_sentry(const struct control_message *message)
{
    IGNORE(host_send(sandbox->control, message, sizeof(*message), NULL, 0, false));
}

static bool pass_size(void)
{
    struct control_message message = {.kind = CONTROL_RESIZE};
    if (!terminal_size(&message.size))
        return false;
    tell_sentry(&message);
    return true;
}

static void pass_signal(int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof(info)) != sizeof(info))
        return;
    int number = (int)info.ssi_signo;
    /* The console raises SIGWINCH itself. The size may also have changed while we were stopped. */
    if ((number == SIGWINCH || number == SIGCONT) && pass_size() && number == SIGWINCH)
        return;
    stop_was_asked = number == SIGTSTP || (stop_was_asked && number != SIGCONT);

    /* What a terminal sends, and job control, are for the whole job. */
    bool for_job = info.ssi_code == SI_KERNEL || number == SIGTSTP || number == SIGCONT;
    tell_sentry(&(struct control_message){.kind = for_job ? CONTROL_SIGNAL_GROUP : CONTROL_SIGNAL,
                                          .value = number});
}

/* The command has stopped. If the user is behind it, we stop too, so that their shell takes over.
 * Nobody keeps the time limit meanwhile, so the whole sandbox is frozen first. */
static void suspend(void)
{
    if (!stop_was_asked && !terminal_is_raw())
        return;
    /* Had the terminal not been raw, the key would have stopped a script around us too. */
    pid_t target = terminal_saw_suspend_key() ? 0 : getpid();
    kill(-sandbox->sentry, SIGSTOP);
    terminal_release();

    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(target, SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    kill(-sandbox->sentry, SIGCONT);
    IGNORE(raise(SIGCONT)); /* Merges with the shell's; without a shell, the stop did nothing. */
}

/* A pidfd for `pid` if it is in the sandbox's process group, which nothing else can join. */
static int open_guest_pidfd(pid_t pid)
{
    AUTO(fd) int pidfd = (int)host_call(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return pidfd;
    if (getpgid(pid) != sandbox->sentry)
        return -EPERM;
    /* If it is still there, the pid did not change hands between the two calls. */
    int err = (int)host_call(SYS_pidfd_send_signal, pidfd, 0, NULL, 0);
    return err < 0 ? err : fd_take(&pidfd);
}

static bool serve_pidfd(void)
{
    int32_t pid = 0;
    if (channel_receive(sandbox->pidfd_channel, &pid, sizeof(pid)) != sizeof(pid))
        return false;
    AUTO(fd) int pidfd = open_guest_pidfd(pid);
    int32_t error = MAX(-pidfd, 0);
    return host_send(sandbox->pidfd_channel, &error, sizeof(error), &pidfd, !error, false) > 0;
}

static enum ending hear_sentry(struct control_message *message)
{
    if (channel_receive(sandbox->control, message, sizeof(*message)) != sizeof(*message))
        return SENTRY_LOST;
    if (message->kind != CONTROL_STOPPED)
        return message->kind == CONTROL_EXITED ? COMMAND_EXITED : SENTRY_LOST;
    suspend();
    return STILL_RUNNING;
}

static enum ending await_ending(int signals, struct control_message *last)
{
    struct pollfd fds[POLL_COUNT] = {
        [POLL_CONTROL] = {.fd = sandbox->control, .events = POLLIN},
        [POLL_GOFER] = {.fd = sandbox->gofer_control, .events = POLLIN},
        [POLL_EGRESS] = {.fd = sandbox->egress_control, .events = POLLIN},
        [POLL_PIDFDS] = {.fd = sandbox->pidfd_channel, .events = POLLIN},
        [POLL_SIGNALS] = {.fd = signals, .events = POLLIN},
    };
    enum ending ending = STILL_RUNNING;
    while (ending == STILL_RUNNING) {
        if (poll(fds, POLL_COUNT, terminal_prepare_poll(&fds[POLL_TERMINAL])) < 0) {
            if (errno != EINTR)
                FAIL("cannot watch the sandbox: %s", error_text(errno));
            continue;
        }
        terminal_relay(&fds[POLL_TERMINAL]);
        if (fds[POLL_SIGNALS].revents)
            pass_signal(signals);
        if (fds[POLL_PIDFDS].revents && !serve_pidfd())
            fds[POLL_PIDFDS].fd = -1;
        if (fds[POLL_CONTROL].revents)
            ending = hear_sentry(last);
        if (ending != COMMAND_EXITED && fds[POLL_EGRESS].revents &&
            !egress_hear(sandbox->egress_control))
            ending = EGRESS_LOST;
        if (ending != COMMAND_EXITED && fds[POLL_GOFER].revents)
            ending = GOFER_LOST;
    }
    return ending;
}

/* Gives the sentry a moment to reap the guests, so that their CPU time is counted as ours. The
 * gofer is slow to leave its mount namespace, and does so meanwhile. */
static void await_reaping(void)
{
    kill(sandbox->gofer, SIGKILL);
    poll(&(struct pollfd){.fd = sandbox->control}, 1, REAPING_MS_MAX);
}

static bool explain_gofer_failure(void)
{
    struct gofer_failure failure = {0};
    if (channel_receive(sandbox->gofer_control, &failure, sizeof(failure)) <= 0)
        return false;
    failure.reason[sizeof(failure.reason) - 1] = '\0';
    const struct policy *policy = &sandbox->policy;
    if (failure.tree < 0 || (size_t)failure.tree >= policy->tree_paths.count) {
        log_error("%s", failure.reason);
        return true;
    }
    const char *flag = policy->tree_flags.items[failure.tree];
    log_error("cannot show \"%s\": %s; %s %s", policy->tree_paths.items[failure.tree],
              failure.reason, flag ? "check the path given to" : "leave it out with",
              flag ? flag : "--hide");
    return true;
}

int sandbox_run(const struct options *options, uint32_t *facts)
{
    uint64_t ignored = find_ignored_signals();
    sigset_t passed = block_passed_signals();
    sandbox = sandbox_launch(options, ignored);
    if (options->timeout)
        start_clock(options->timeout_ns);
    int signals = signalfd(-1, &passed, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0)
        FAIL("cannot listen for signals: %s", error_text(errno));

    struct control_message last = {0};
    enum ending ending = await_ending(signals, &last);
    if (ending == COMMAND_EXITED)
        await_reaping();
    struct wait_statuses statuses = sandbox_destroy(ending == COMMAND_EXITED);

    if (ending == COMMAND_EXITED) {
        *facts = last.facts;
        return WIFSIGNALED(last.value) ? EXIT_SIGNAL_BASE + WTERMSIG(last.value)
                                       : WEXITSTATUS(last.value);
    }
    if (timed_out) {
        log_error("the command was ended at its time limit of %s; raise --timeout to allow more",
                  options->timeout);
        return EXIT_LIMIT_REACHED;
    }
    if (ending == SENTRY_LOST)
        explain_loss("sentry", statuses.sentry);
    else if (ending == EGRESS_LOST)
        explain_loss("egress process", statuses.egress);
    else if (!explain_gofer_failure())
        explain_loss("gofer", statuses.gofer);
    return EXIT_STOCKADE_FAILED;
}
