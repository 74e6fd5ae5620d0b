/* Watches over a running sandbox, ends it, and works out how it ended. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/channel.h"
#include "cli/command.h"
#include "cli/egress.h"
#include "cli/foreground.h"
#include "cli/pidfds.h"
#include "gofer/policy.h"

#define REAPING_MS_MAX (HAS_ADDRESS_SANITIZER ? 30000 : 1000)
/* For a sentry whose guests are done, and that has only to write its files. */
#define FINISHING_NS_MAX (60 * NS_PER_SEC)
/* Of that, this much may lie past the command's time limit, unless the grace is longer. */
#define OVERTIME_NS (5 * NS_PER_SEC)

static bool is_over;
static bool has_finished; /* the sentry says so */
static bool is_cut_short; /* from outside */
static bool has_lost_part;
static enum part lost_part;

static void outcome_set_list(struct outcome *outcome, const char *reason, int status,
                             const char *format, va_list arguments)
{
    struct outcome made = {.reason = reason, .status = status};
    IGNORE(vsnprintf(made.message, sizeof(made.message), format, arguments));
    *outcome = made;
}

void outcome_set(struct outcome *outcome, const char *reason, int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    outcome_set_list(outcome, reason, status, format, arguments);
    va_end(arguments);
}

bool outcome_is_own(const struct outcome *outcome)
{
    return strcmp(outcome->reason, REASON_EXITED) == 0 ||
           strcmp(outcome->reason, REASON_SIGNALED) == 0;
}

bool sandbox_is_over(void)
{
    return is_over;
}

bool sandbox_tell(const struct control_message *message, const int *fds, size_t fd_count)
{
    return host_send(sandbox_get()->control, message, sizeof(*message), fds, fd_count, false) > 0;
}

static void signal_guests(int signal)
{
    pid_t sentry = sandbox_get()->sentry;
    if (sentry)
        kill(-sentry, signal);
}

void sandbox_pause(bool paused)
{
    sandbox_get()->is_paused = paused;
    signal_guests(paused ? SIGSTOP : SIGCONT);
}

static void kill_now(UNUSED struct deadline *deadline)
{
    if (!is_over)
        signal_guests(SIGKILL);
    is_over = true;
}

static void kill_within(uint64_t ns)
{
    static struct deadline deadline = {.fire = kill_now};
    if (!deadline.at_ns || host_monotonic_ns() + (int64_t)ns < deadline.at_ns)
        deadline_set(&deadline, ns);
}

static void ask_to_finish(uint64_t patience_ns, uint64_t grace_ns)
{
    struct control_message message = {.kind = CONTROL_FINISH,
                                      .value = (int32_t)(patience_ns / NS_PER_MS)};
    is_cut_short = true;
    if (!grace_ns || !sandbox_get()->is_ready || !sandbox_tell(&message, NULL, 0)) {
        kill_now(NULL);
        return;
    }
    if (sandbox_get()->is_paused)
        sandbox_pause(false);
    kill_within(patience_ns + grace_ns);
}

void sandbox_end(const char *reason, int status, const char *format, ...)
{
    struct sandbox *sandbox = sandbox_get();
    if (!sandbox->outcome.reason) {
        va_list arguments;
        va_start(arguments, format);
        outcome_set_list(&sandbox->outcome, reason, status, format, arguments);
        va_end(arguments);
    }
    events_hurry();
    ask_to_finish(0, sandbox->grace_ns);
}

void sandbox_stop(const char *reason, uint64_t patience_ns)
{
    struct sandbox *sandbox = sandbox_get();
    if (!sandbox->outcome.reason)
        sandbox->outcome = (struct outcome){.reason = reason};
    ask_to_finish(patience_ns, FINISHING_NS_MAX);
}

static void give_up_on_finish(UNUSED struct deadline *deadline)
{
    if (is_over)
        return;
    outcome_set(&sandbox_get()->outcome, REASON_FAILED, EXIT_STOCKADE_FAILED,
                "the sentry did not finish after the command had ended, and was killed");
    kill_now(NULL);
}

void sandbox_await_finish(const struct outcome *outcome, int64_t limit_at_ns)
{
    static struct deadline deadline = {.fire = give_up_on_finish};
    sandbox_get()->outcome = *outcome;
    int64_t left_ns = limit_at_ns ? MAX(limit_at_ns - host_monotonic_ns(), 0) : FINISHING_NS_MAX;
    left_ns += MAX((int64_t)sandbox_get()->grace_ns, OVERTIME_NS);
    deadline_set(&deadline, (uint64_t)MIN(left_ns, FINISHING_NS_MAX));
}

/* The sentry is heard first, so a part that took it along has the last word. */
static void lose(struct source *source, enum part part)
{
    source_remove(source);
    if (is_over && !has_lost_part)
        return;
    is_over = has_lost_part = true;
    lost_part = part;
}

static bool offer_to_plugins(struct sandbox *sandbox, const struct control_message *message)
{
    for (size_t i = 0; plugin_at(i); i++) {
        if (plugin_at(i)->hear && plugin_at(i)->hear(sandbox, message))
            return true;
    }
    return false;
}

static bool understand(const struct control_message *message)
{
    struct sandbox *sandbox = sandbox_get();
    if (message->kind == CONTROL_READY && !sandbox->is_ready) {
        sandbox->is_ready = true;
        PLUGINS_CALL(ready, sandbox);
    } else if (message->kind == CONTROL_FINISHED && sandbox->outcome.reason) {
        sandbox->facts = message->facts;
        has_finished = is_over = true;
    } else {
        return commands_hear(message) || offer_to_plugins(sandbox, message);
    }
    return true;
}

static void hear_sentry(struct source *source, UNUSED short revents)
{
    struct control_message message;
    if (channel_receive(source->fd, &message, sizeof(message)) != sizeof(message) ||
        !understand(&message))
        lose(source, PART_SENTRY);
}

static void hear_egress(struct source *source, UNUSED short revents)
{
    if (!egress_hear(source->fd))
        lose(source, PART_EGRESS);
}

static void hear_gofer(struct source *source, UNUSED short revents)
{
    lose(source, PART_GOFER);
}

static void follow_egress(struct source *source)
{
    source->fd = sandbox_get()->egress_control;
}

void sandbox_watch(void)
{
    static struct source sentry = {.events = POLLIN, .ready = hear_sentry};
    static struct source egress = {
        .events = POLLIN, .ready = hear_egress, .prepare = follow_egress};
    static struct source gofer = {.events = POLLIN, .ready = hear_gofer};
    sentry.fd = sandbox_get()->control;
    gofer.fd = sandbox_get()->gofer_control;
    source_add(&sentry);
    source_add(&egress);
    source_add(&gofer);
    pidfds_serve();
}

/* Gives the sentry a moment to reap the guests, so that their CPU time is counted as ours. The
 * gofer is slow to leave its mount namespace, and does so meanwhile. */
static void await_reaping(const struct sandbox *sandbox)
{
    if (!HAS_ADDRESS_SANITIZER)
        kill(sandbox->gofer, SIGKILL);
    poll(&(struct pollfd){.fd = sandbox->control}, 1, REAPING_MS_MAX);
    /* In that build it exits by itself, as it then looks for leaks. */
    if (HAS_ADDRESS_SANITIZER && shutdown(sandbox->gofer_control, SHUT_WR) == 0)
        poll(&(struct pollfd){.fd = sandbox->gofer_control}, 1, REAPING_MS_MAX);
}

#define SET_FAILURE(outcome, ...)                                                                  \
    outcome_set(outcome, REASON_FAILED, EXIT_STOCKADE_FAILED, __VA_ARGS__)

static void describe_loss(struct outcome *outcome, const char *part, int status)
{
    if (WIFSIGNALED(status))
        SET_FAILURE(outcome, "the %s was killed by signal %d (%s), so the sandbox has ended", part,
                    WTERMSIG(status), strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != EXIT_STOCKADE_FAILED) /* With that, it has said why. */
        SET_FAILURE(outcome, "the %s exited with status %d, so the sandbox has ended", part,
                    WEXITSTATUS(status));
}

void explain_loss(const char *part, int status)
{
    struct outcome outcome = {0};
    describe_loss(&outcome, part, status);
    if (outcome.reason)
        log_error("%s", outcome.message);
}

static bool describe_gofer_failure(struct sandbox *sandbox)
{
    struct gofer_failure failure = {0};
    if (channel_receive(sandbox->gofer_control, &failure, sizeof(failure)) <= 0)
        return false;
    failure.reason[sizeof(failure.reason) - 1] = '\0';
    const struct policy *policy = &sandbox->policy;
    if (failure.tree < 0 || (size_t)failure.tree >= policy->tree_paths.count) {
        SET_FAILURE(&sandbox->outcome, "%s", failure.reason);
        return true;
    }
    const char *flag = policy->tree_flags.items[failure.tree];
    SET_FAILURE(&sandbox->outcome, "cannot show \"%s\": %s; %s %s",
                policy->tree_paths.items[failure.tree], failure.reason,
                flag ? "check the path given to" : "leave it out with", flag ? flag : "--hide");
    return true;
}

static void describe_lost_part(struct sandbox *sandbox, const struct wait_statuses *statuses)
{
    if (describe_gofer_failure(sandbox))
        return;
    if (lost_part == PART_SENTRY)
        describe_loss(&sandbox->outcome, "sentry", statuses->sentry);
    else if (lost_part == PART_EGRESS)
        describe_loss(&sandbox->outcome, "egress process", statuses->egress);
    else
        describe_loss(&sandbox->outcome, "gofer", statuses->gofer);
}

const struct outcome *sandbox_supervise(void)
{
    struct sandbox *sandbox = sandbox_get();
    struct outcome *outcome = &sandbox->outcome;
    while (!is_over)
        events_wait();
    if (has_lost_part && !is_cut_short)
        *outcome = (struct outcome){.reason = REASON_FAILED, .status = EXIT_STOCKADE_FAILED};
    else if (!has_finished && !outcome->status && sandbox->grace_ns && sandbox->is_ready)
        SET_FAILURE(outcome, "the sandbox ended before it had written its files, so changes that "
                             "were not synced may be lost");
    PLUGINS_CALL(ending, sandbox);
    if (has_finished)
        await_reaping(sandbox);
    struct wait_statuses statuses = sandbox_destroy(has_finished);
    if (has_lost_part && strcmp(outcome->reason, REASON_FAILED) == 0 && !outcome->message[0])
        describe_lost_part(sandbox, &statuses);
    foreground_finish(outcome);
    commands_end_all(outcome);
    PLUGINS_CALL(ended, sandbox);
    if (outcome->message[0])
        log_error("%s", outcome->message);
    PLUGINS_CALL(explain, sandbox);
    return outcome;
}
