/* The supervisor of a container. It enters the cgroup and the namespaces, starts the sandbox there,
 * gives up the host's files, and exits as the container's first process does. */
#include "cli/oci/container.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/foreground.h"
#include "cli/limits/kernel_files.h"
#include "cli/limits/limits.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/helper.h"
#include "cli/oci/messages.h"
#include "cli/oci/namespaces.h"
#include "cli/oci/orders.h"
#include "cli/oci/policy.h"
#include "cli/oci/runtime.h"
#include "cli/oci/tree.h"

#define PARTS_LOG_BYTES_MAX (64 * KIB)
/* With 0, the host would still hand a core to a piped handler. */
#define CORE_LIMIT_BYTES 1

static struct container *container;
static int root = -1;

/* What the sentry, the gofer and egress say, which is only ever why they fail. */
static void hear_parts(struct source *source, UNUSED short revents)
{
    static size_t total;
    char text[4 * KIB];
    ssize_t length;
    while (total < PARTS_LOG_BYTES_MAX &&
           (length = read(source->fd, text, sizeof(text) - 1)) != 0) {
        if (length < 0)
            return;
        total += (size_t)length;
        text[length] = '\0';
        for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
            const char *message = text_after(line, "stockade: ");
            if (*line)
                log_error("%s", message ? message : line);
        }
    }
    source_close(source);
}

static struct source parts_log = {.events = POLLIN, .ready = hear_parts};

static void hear_last_words(UNUSED struct sandbox *sandbox)
{
    if (parts_log.fd >= 0)
        hear_parts(&parts_log, 0);
}

static void make_policy(const struct options *options, struct policy *policy)
{
    oci_make_policy(&container->config, policy);
    policy->network.allow = options->network.allow;
    policy->network.deny = options->network.deny;
    limits_configure(options, &policy->sandbox);
}

/* The parts have been started from the host's files, and the sentry has not looked at the image. */
static void build_tree(UNUSED struct sandbox *sandbox)
{
    const struct oci_config *config = &container->config;
    root = tree_build(config);
    if (config->hooks[OCI_HOOK_PRESTART].count || config->hooks[OCI_HOOK_CREATE_RUNTIME].count)
        child_ask(container->channel, CHILD_WANTS_HOOKS);
    const char *failure =
        hooks_run(config, OCI_HOOK_CREATE_CONTAINER, &container->record, STATUS_CREATING);
    if (failure)
        FAIL("%s", failure);
}

static void launch(void)
{
    static const struct plugin plugin = {.starting = build_tree, .ended = hear_last_words};
    int ends[2];
    AUTO(fd) int own_errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (own_errors < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        FAIL("cannot make a pipe: %s", error_text(errno));
    parts_log.fd = ends[0];
    source_add(&parts_log);
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);

    plugin_add(&plugin);
    limits_leave_to_host();
    sandbox_launch(&container->options, make_policy);
    dup2(own_errors, STDERR_FILENO);
}

static void await_id_maps(void)
{
    child_ask(container->channel, CHILD_WANTS_ID_MAPS);
}

static void settle_on_host(void)
{
    const struct oci_config *config = &container->config;
    struct record *record = &container->record;
    record_set_process(record);
    if (runtime.uses_systemd)
        record->cgroup = oci_cgroup_plan_in_scope(record->id, record->pid, config);
    /* The cgroup is recorded before it is made, so that `delete` finds it whatever happens. */
    record_save(record);
    struct cgroup planned = record->cgroup;
    oci_cgroup_enter(&record->cgroup, config);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        if (cgroup_has(&planned, i) != cgroup_has(&record->cgroup, i)) {
            record_save(record);
            break;
        }
    }
    orders_serve(container);
    close(fd_take(&record->directory));

    int err = config->process.has_oom_score_adj
                  ? kernel_file_write("/proc/self", "oom_score_adj",
                                      text_format("%d", config->process.oom_score_adj))
                  : 0;
    if (err < 0)
        FAIL("cannot set process.oomScoreAdj: %s", error_text(err));
    namespaces_enter(config, await_id_maps);
}

static void pass_size(const struct linux_winsize *size)
{
    command_resize(container->init, size);
}

static void load_init(void)
{
    struct command_config config = process_command(&container->config.process, root);
    config.is_main = config.is_init = config.is_held = true;
    struct streams streams;
    foreground_open(&config, &streams);
    attachment_adjust(&container->attachment, &config);
    const char *refusal = NULL;
    struct command *init = command_create(&config, streams.fds, streams.count, &refusal);
    if (!init)
        FAIL("%s", refusal);
    container->init = init;
    foreground_start(&streams);

    setrlimit(RLIMIT_CORE, &(struct rlimit){CORE_LIMIT_BYTES, CORE_LIMIT_BYTES});
    tree_enter(root, &container->config, container->may_pivot);
    close(fd_take(&root));
    while (init->state == COMMAND_STARTING && !sandbox_is_over())
        events_wait();
    if (init->state == COMMAND_HELD)
        return;
    if (init->error)
        FAIL("%s", process_failure(&config, init->failed_step, init->error));
    sandbox_supervise();
    exit(EXIT_STOCKADE_FAILED);
}

void container_supervise(struct container *created)
{
    container = created;
    static struct foreground foreground = {
        .signal = orders_signal, .resize = pass_size, .passes_all_signals = true};
    foreground.preserved_fds = container->attachment.preserved_fds;
    foreground.forces_terminal = container->config.process.terminal;
    attachment_take(&container->attachment);
    foreground_prepare(&foreground);

    IGNORE(chdir("/")); /* The parts must not keep the caller's directory busy. */
    settle_on_host();
    launch();
    load_init();
    child_ask(container->channel, CHILD_IS_READY);
    messages_send_errors_to(-1);
    close(container->channel);
    /* If the sandbox has lost a part, as to the OOM killer, the container was killed. */
    const struct outcome *outcome = sandbox_supervise();
    exit(strcmp(outcome->reason, REASON_FAILED) == 0 ? EXIT_SIGNAL_BASE + SIGKILL
                                                     : outcome->status);
}
