/* `stockade start`: leaves a supervisor behind, with no command, and returns once it is ready. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/audit/sink.h"
#include "cli/command.h"
#include "cli/named/named.h"
#include "cli/store/state.h"
#include "cli/units.h"

#define STARTING_NS_MAX (60 * NS_PER_SEC)
#define STARTING_RETRY_US 2000

static int ready_pipe;
static int64_t idle_since_ns;

static void stop_if_idle(struct deadline *deadline)
{
    const struct sandbox *sandbox = sandbox_get();
    uint64_t timeout_ns = sandbox->options->idle_timeout_ns;
    if (sandbox->is_paused) {
        deadline_set(deadline, timeout_ns);
    } else if (!sandbox->outcome.reason) {
        log_notice("the sandbox was stopped, since it had run no command for %s",
                   format_duration(timeout_ns));
        sandbox_stop(REASON_IDLE, STOP_PATIENCE_NS);
    }
}

static void end_at_time_limit(UNUSED struct deadline *deadline)
{
    sandbox_end(REASON_TIMEOUT, EXIT_LIMIT_REACHED,
                "the sandbox was stopped at its time limit of %s; raise --timeout with `stockade "
                "update` to allow more",
                format_duration(sandbox_get()->options->timeout_ns));
}

static void follow(struct deadline *deadline, int64_t since_ns, uint64_t limit_ns)
{
    uint64_t passed_ns = (uint64_t)(host_monotonic_ns() - since_ns);
    if (limit_ns)
        deadline_set(deadline, limit_ns - MIN(passed_ns, limit_ns));
    else
        deadline_cancel(deadline);
}

static const char *set_clocks(struct sandbox *sandbox, const struct options *options)
{
    static struct deadline idle = {.fire = stop_if_idle}, life = {.fire = end_at_time_limit};
    follow(&idle, idle_since_ns, list_empty(commands_running()) ? options->idle_timeout_ns : 0);
    follow(&life, sandbox->start_ns, options->timeout_ns);
    return NULL;
}

static void note_activity(struct sandbox *sandbox, UNUSED struct command *command)
{
    idle_since_ns = host_monotonic_ns();
    set_clocks(sandbox, sandbox->options);
}

static void note_command(struct sandbox *sandbox, struct command *command,
                         UNUSED const struct command_config *config)
{
    note_activity(sandbox, command);
}

static void give_up_starting(UNUSED struct deadline *deadline)
{
    sandbox_end(REASON_FAILED, EXIT_STOCKADE_FAILED, "the sandbox was not ready within %s",
                format_duration(STARTING_NS_MAX));
}

static struct deadline starting = {.fire = give_up_starting};

static void announce(struct sandbox *sandbox)
{
    deadline_cancel(&starting);
    if (sandbox->outcome.reason)
        return;
    note_activity(sandbox, NULL);
    IGNORE(chdir("/")); /* so that the user can unmount where they were */
    IGNORE(write(ready_pipe, "", 1));
    close(ready_pipe);
}

static void stop_at_signal(struct source *source, UNUSED short revents)
{
    source_remove(source);
    sandbox_stop(REASON_STOPPED, STOP_PATIENCE_NS);
}

static void listen_for_signals(void)
{
    static struct source source = {.events = POLLIN, .ready = stop_at_signal};
    IGNORE(signal(SIGCHLD, SIG_DFL));
    IGNORE(signal(SIGPIPE, SIG_IGN));
    IGNORE(signal(SIGXFSZ, SIG_IGN));
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_SETMASK, &set, NULL);
    source.fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (source.fd < 0)
        FAIL("cannot listen for signals: %s", error_text(errno));
    source_add(&source);
}

/* Keeps standard error, and moves `lock` and `ready_pipe` to the places after it. Whoever waits for
 * another of our descriptors to close would wait for good. */
static int leave_caller(int lock)
{
    int kept[] = {fcntl(lock, F_DUPFD, STDERR_FILENO + 3),
                  fcntl(ready_pipe, F_DUPFD, STDERR_FILENO + 3)};
    int null = open("/dev/null", O_RDWR);
    if (setsid() < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup3(kept[0], STDERR_FILENO + 1, O_CLOEXEC) < 0 ||
        dup3(kept[1], STDERR_FILENO + 2, O_CLOEXEC) < 0)
        FAIL("cannot leave a supervisor behind: %s", error_text(errno));
    closefrom(STDERR_FILENO + 3);
    ready_pipe = STDERR_FILENO + 2;
    return STDERR_FILENO + 1;
}

static _Noreturn void supervise(const struct options *options, int lock, bool is_new)
{
    static const struct plugin plugin = {.ready = announce,
                                         .command_created = note_command,
                                         .command_ended = note_activity,
                                         .update = set_clocks};
    lock = leave_caller(lock);
    listen_for_signals();
    named_keep(options, lock, is_new);
    messages_capture();
    plugin_add(&plugin);
    sandbox_launch(options, policy_make);
    deadline_set(&starting, STARTING_NS_MAX);
    const struct outcome *outcome = sandbox_supervise();
    if (!sandbox_get()->is_ready && !outcome->status)
        FAIL("the sandbox was stopped before it was ready");
    exit(outcome->status);
}

/* Takes `lock`. */
static void start_locked(const struct options *options, int lock, bool is_new)
{
    int ends[2];
    IGNORE(fflush(NULL));
    IGNORE(signal(SIGCHLD, SIG_DFL));
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0)
        FAIL("cannot start a supervisor: %s", error_text(errno));
    ready_pipe = ends[1];
    if (child == 0)
        supervise(options, lock, is_new);
    close(lock);
    close(ends[1]);
    AUTO(fd) int answer = ends[0];
    if (read(answer, &(char){0}, 1) == 1)
        return;
    int status = 0;
    if (waitpid(child, &status, 0) == child && WIFSIGNALED(status))
        explain_loss("supervisor", status);
    exit(EXIT_STOCKADE_FAILED);
}

/* False if it is on its way out. */
static bool await_running(int connection)
{
    for (;; usleep(STARTING_RETRY_US)) {
        AUTO(wire_message) struct wire_message reply = {0};
        int err =
            remote_try(connection, remote_request("describe"), NULL, 0, REMOTE_PATIENCE_MS, &reply);
        if (err == -EPIPE)
            return false;
        if (err < 0)
            FAIL("the sandbox runs, but does not answer: %s", error_text(err));
        const char *state = wire_text(reply.body, "state");
        if (strcmp(state, "starting") != 0 && strcmp(state, "stopping") != 0)
            return true;
    }
}

static void check_audit(const char *path)
{
    if (path && sink_names_descriptor(path))
        FAIL("a sandbox that stays keeps none of your descriptors, so --audit cannot be \"%s\"; "
             "name "
             "a file",
             path);
}

/* `given` over the stored options. */
static const struct options *merge(const struct options *given)
{
    static struct options merged;
    merged = (struct options){0};
    named_load(given->name, &merged);
    options_overlay(&merged, given);
    merged.name = given->name;
    check_audit(merged.audit);
    return &merged;
}

static void check_unchanged(const struct options *given)
{
    struct options stored = {0};
    named_load(given->name, &stored);
    if (strcmp(options_store(&stored), options_store(merge(given))) != 0)
        FAIL("the sandbox \"%s\" is already running, with other options; change them with "
             "`stockade update`, or stop it first",
             given->name);
}

/* False if another command got in between. */
static bool try_start(const struct options *given)
{
    const char *name = given->name;
    int lock = state_create(name, NULL, given->from, given->from_tag);
    if (lock >= 0) {
        start_locked(given, lock, true);
        return true;
    }
    if (lock != -EEXIST)
        FAIL("cannot make the sandbox \"%s\": %s", name, error_text(lock));
    if (given->from)
        FAIL("there is already a sandbox \"%s\", so --from cannot give it its files; remove it, or "
             "choose another name",
             name);
    struct reached reached = named_reach(name);
    AUTO(fd) int connection = reached.connection;
    if (reached.lock >= 0)
        start_locked(merge(given), reached.lock, false);
    else if (connection >= 0 && await_running(connection))
        check_unchanged(given);
    else
        return false;
    return true;
}

int command_start(const char *const *words)
{
    static struct options options;
    options_parse_for(FOR_START, words, &options);
    log_set_quiet(options.quiet);
    check_audit(options.audit);
    while (!try_start(&options))
        continue;
    return 0;
}

void named_restart(const char *name, void (*while_stopped)(const char *name, void *context),
                   void *context)
{
    bool was_running = false;
    AUTO(fd) int lock = named_seize(name, true, &was_running);
    if (lock < 0)
        FAIL("there is no sandbox \"%s\"; `stockade ls` lists them", name);
    while_stopped(name, context);
    if (was_running)
        start_locked(merge(&(struct options){.name = name}), fd_take(&lock), false);
}
