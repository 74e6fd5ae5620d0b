/* Starts and ends the sandbox's processes. The sentry starts first, so that it loads and makes its
 * namespaces while the policy is worked out and the gofer starts. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/audit/audit.h"
#include "cli/channel.h"
#include "cli/egress.h"
#include "cli/own_limits.h"
#include "cli/pack.h"
#include "cli/sandbox.h"
#include "cli/spawn.h"
#include "cli/terminal.h"
#include "egress/config.h"
#include "gofer/policy.h"

#define SENTRY_PROGRAM "stockade-sentry"
#define STUB_PROGRAM "stockade-stub"

static struct sandbox sandbox = {.egress_control = -1};
static struct boot_config config; /* static, so that its padding is zero too */

static int reap(pid_t target)
{
    int status = 0;
    while (waitpid(target, &status, __WALL) >= 0 || errno == EINTR)
        continue;
    return status;
}

struct wait_statuses sandbox_destroy(bool drain)
{
    struct wait_statuses statuses = {0};
    pid_t sentry = sandbox.sentry;
    pid_t gofer = sandbox.gofer;
    pid_t egress = sandbox.egress;
    sandbox.sentry = sandbox.gofer = sandbox.egress = 0;
    if (sentry)
        kill(-sentry, SIGKILL);
    if (gofer) {
        kill(gofer, SIGKILL);
        statuses.gofer = reap(gofer);
    }
    if (sentry) {
        statuses.sentry = reap(sentry);
        reap(-sentry); /* Without a pid namespace, the guests have become our children. */
    }
    terminal_release();
    if (egress) {
        if (drain)
            egress_finish(sandbox.egress_control);
        kill(egress, SIGKILL);
        statuses.egress = reap(egress);
    }
    return statuses;
}

struct sandbox *sandbox_get(void)
{
    return &sandbox;
}

static void destroy_at_exit(void)
{
    sandbox_destroy(false);
    PLUGINS_CALL(clean_up, &sandbox);
}

/* Returns whether the host let it into namespaces. */
static bool start_sentry(void)
{
    AUTO(fd) int control = channel_make(&sandbox.control);
    AUTO(fd) int pidfds = channel_make(&sandbox.pidfd_channel);
    int log = terminal_open_log();
    const char *argv[] = {spawn_find_program(SENTRY_PROGRAM), SENTRY_IN_NAMESPACES, NULL};
    struct spawn spawn = {
        .argv = argv,
        .fds = {log, log, log, [SENTRY_FD_CONTROL] = control, [SENTRY_FD_PIDFDS] = pidfds},
        .fd_count = SENTRY_FD_COUNT,
        .in_namespaces = true,
        .runs_beside = &config.cpus,
        .dies_with_parent = true,
    };
    pid_t pid = spawn_program(&spawn);
    if (pid < 0) {
        /* The host allows no user namespaces. The sentry goes on only if it has Landlock. */
        argv[1] = NULL;
        spawn.in_namespaces = false;
        pid = spawn_program(&spawn);
    }
    if (pid < 0)
        FAIL("cannot start \"%s\": %s", argv[0], error_text(pid));
    sandbox.sentry = pid;
    PLUGINS_CALL(spawned, &sandbox, PART_SENTRY, pid);
    if (log != STDERR_FILENO)
        close(log);
    return spawn.in_namespaces;
}

/* Returns the sentry's end of their channel. */
static int start_gofer(bool in_namespaces)
{
    int for_sentry = -1;
    AUTO(fd) int channel = channel_make(&for_sentry);
    AUTO(fd) int control = channel_make(&sandbox.gofer_control);
    AUTO(fd) int trail = audit_make_trail(PART_GOFER);
    struct gofer_sentry_notice notice = {.process_group = sandbox.sentry};
    int64_t err = host_send(sandbox.gofer_control, &notice, sizeof(notice), NULL, 0, true);

    struct strings argv = {0};
    strings_add(&argv, spawn_find_program(GOFER_PROGRAM));
    if (in_namespaces)
        strings_add(&argv, GOFER_IN_NAMESPACES);
    for (size_t i = 0; i < sandbox.policy.gofer_words.count; i++)
        strings_add(&argv, sandbox.policy.gofer_words.items[i]);
    struct spawn spawn = {
        .argv = argv.items,
        .fds = {-1, -1, STDERR_FILENO, [GOFER_CONTROL_FD] = control, [GOFER_CHANNEL_FD] = channel,
                [GOFER_TRAIL_FD] = trail},
        .fd_count = GOFER_TRAIL_FD + 1,
    };
    pid_t pid = err < 0 ? (int)err : spawn_program(&spawn);
    if (pid < 0)
        FAIL("cannot start \"%s\": %s", argv.items[0], error_text(pid));
    sandbox.gofer = pid;
    /* Or the locks that we send would outlive the gofer in its queue, should we fail below. */
    host_close(fd_take(&control));
    PLUGINS_CALL(spawned, &sandbox, PART_GOFER, pid);
    return for_sentry;
}

/* Returns the sentry's end of their channel, once egress is ready or lies dormant. */
static int start_egress(const struct options *options, bool in_namespaces)
{
    int for_sentry = -1;
    int channel = channel_make(&for_sentry);
    int control = channel_make(&sandbox.egress_control);
    AUTO(fd) int trail = audit_make_trail(PART_EGRESS);
    const char *argv[] = {spawn_find_program(EGRESS_PROGRAM), NULL};
    pid_t pid = spawn_program(&(struct spawn){
        .argv = argv,
        .fds = {-1, -1, STDERR_FILENO, [EGRESS_CONTROL_FD] = control, [EGRESS_CHANNEL_FD] = channel,
                [EGRESS_TRAIL_FD] = trail},
        .fd_count = EGRESS_TRAIL_FD + 1,
        .dies_with_parent = true,
        .lie_dormant = sandbox.policy.sandbox.shares_network ? egress_lie_dormant : NULL,
    });
    if (pid < 0)
        FAIL("cannot start \"%s\": %s", argv[0], error_text(pid));
    sandbox.egress = pid;
    PLUGINS_CALL(spawned, &sandbox, PART_EGRESS, pid);
    close(channel);
    close(control);
    if (sandbox.policy.sandbox.shares_network)
        return for_sentry;

    const char *certificate =
        egress_configure(sandbox.egress_control, options, &sandbox.policy.network, in_namespaces);
    if (!certificate) {
        explain_loss("egress process", sandbox_destroy(false).egress);
        exit(EXIT_STOCKADE_FAILED);
    }
    policy_trust(&sandbox.policy, certificate);
    return for_sentry;
}

static void send_start(const struct options *options, int gofer_channel, int egress_channel)
{
    const char *stub = spawn_find_program(STUB_PROGRAM);
    int fds[HOST_MESSAGE_FDS_MAX] = {
        [START_FD_GOFER] = gofer_channel,
        [START_FD_TRAIL] = audit_make_trail(PART_SENTRY),
        [START_FD_STUB] = open(stub, O_RDONLY | O_CLOEXEC),
    };
    if (fds[START_FD_STUB] < 0)
        FAIL("cannot open \"%s\": %s", stub, error_text(errno));

    config.sandbox = sandbox.policy.sandbox;
    config.platform = options->platform;
    config.quiet = options->quiet;
    size_t count = START_FD_FIXED;
    if (config.sandbox.has_egress)
        fds[count++] = egress_channel;
    fds[START_FD_CONFIG] = config_pack(&config);

    /* If the sentry has died, supervising finds out how. */
    struct control_message start = {.kind = CONTROL_START};
    int64_t err = host_send(sandbox.control, &start, sizeof(start), fds, count, true);
    if (err < 0 && err != -EPIPE && err != -ECONNRESET)
        FAIL("cannot configure the sentry: %s", error_text(err));
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
}

struct sandbox *sandbox_launch(const struct options *options,
                               void (*make_policy)(const struct options *, struct policy *))
{
    sandbox.options = options;
    sandbox.start_ns = host_monotonic_ns();
    own_limits_require();
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || atexit(destroy_at_exit) != 0)
        FAIL("cannot prepare to clean up after the sandbox: %s", error_text(errno));
    PLUGINS_CALL(prepare, &sandbox);

    bool in_namespaces = sandbox.in_namespaces = start_sentry();
    /* Not before: the child that maps its ids shares this flag, and needs its /proc files. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        FAIL("cannot protect the supervisor's memory: %s", error_text(errno));
    make_policy(options, &sandbox.policy);
    PLUGINS_CALL(configure, &sandbox);
    int gofer_channel = start_gofer(in_namespaces);
    int egress_channel =
        sandbox.policy.sandbox.has_egress ? start_egress(options, in_namespaces) : -1;
    PLUGINS_CALL(starting, &sandbox);
    send_start(options, gofer_channel, egress_channel);
    sandbox_watch();
    PLUGINS_CALL(launched, &sandbox);
    return &sandbox;
}
