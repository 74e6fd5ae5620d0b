/* `create` and `run`. They stay outside the container, do for its supervisor what can only be done
 * from there, and undo everything if it does not come up. */
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/oci/arguments.h"
#include "cli/oci/cgroup.h"
#include "cli/oci/container.h"
#include "cli/oci/files.h"
#include "cli/oci/helper.h"
#include "cli/oci/kernel.h"
#include "cli/oci/namespaces.h"
#include "cli/oci/policy.h"
#include "cli/oci/runtime.h"

#define CANNOT_START "unable to start container process"

static struct container container;
static pid_t supervisor;
static bool must_undo; /* if this process exits now */

static void undo(void)
{
    if (!must_undo)
        return;
    if (supervisor) {
        kill(supervisor, SIGKILL);
        waitpid(supervisor, NULL, 0);
    }
    /* The supervisor has recorded its cgroup, and a `delete` may have come first. */
    struct stat status;
    if (record_lock(&container.record) ||
        (fstat(container.record.directory, &status) == 0 && status.st_nlink))
        container_destroy(&container.record, &container.config);
}

static const char *real_directory(const char *what, const char *path)
{
    const char *real = realpath(path, NULL);
    struct stat status;
    if (!real || stat(real, &status) < 0)
        FAIL("cannot use the %s \"%s\": %s", what, path, error_text(errno));
    if (!S_ISDIR(status.st_mode))
        FAIL("cannot use the %s \"%s\": %s", what, path, error_text(ENOTDIR));
    return real;
}

/* Everything that can be checked is, before anything is made. */
static void prepare(const char *id, const char *bundle_option)
{
    const char *bundle = real_directory("bundle", bundle_option);
    const char *path = path_absolute(bundle, "config.json");
    const char *text = read_named_file(path);
    struct oci_config *config = &container.config;
    const char *fault = oci_config_parse(text, strlen(text), bundle, config);
    if (fault)
        FAIL("%s: %s", path, fault);
    config->root = real_directory("root filesystem", config->root);
    if (strcmp(config->root, "/") == 0)
        FAIL("the root filesystem cannot be the host's own; bind it somewhere else first");
    namespaces_check(config);
    oci_prepare_kernel(config);
    attachment_check(&container.attachment, &config->process);
    container.options = oci_make_options(config, id, bundle);
    container.record = record_make(id, bundle, text, config);
    must_undo = true;
    IGNORE(atexit(undo));
    container.record.cgroup = oci_cgroup_plan(id, config);
}

static void run_hooks(void)
{
    container.record.pid = supervisor;
    for (int stage = OCI_HOOK_PRESTART; stage <= OCI_HOOK_CREATE_RUNTIME; stage++) {
        const char *failure = hooks_run(&container.config, (enum oci_hook_stage)stage,
                                        &container.record, STATUS_CREATING);
        if (failure)
            FAIL(CANNOT_START ": %s", failure);
    }
}

static void create(const char *id, const char *bundle)
{
    prepare(id, bundle);
    attachment_open_terminal(&container.attachment, &container.config.process);
    /* `podman cp` enters its pid namespace, and rootless it may not enter the host's. */
    supervisor = child_start(&container.channel, true);
    if (supervisor == 0) {
        must_undo = false;
        container_supervise(&container);
    }
    host_close(container.attachment.terminal);

    for (char what; (what = child_hear(container.channel, CANNOT_START)) != CHILD_IS_READY;) {
        if (what == CHILD_WANTS_ID_MAPS)
            namespaces_write_id_maps(&container.config, supervisor);
        else
            run_hooks();
        child_answer(container.channel);
    }
    record_lock(&container.record);
    container.record.stage = STATUS_CREATED;
    record_save(&container.record);
    write_pid_file(container.attachment.pid_file, supervisor);
    child_answer(container.channel);
}

/* `own` are the two flags that only `run` has, or zeroed. */
static const char *take_arguments(const char *const *words, const char **bundle,
                                  const struct argument own[2])
{
    struct attachment *attachment = &container.attachment;
    const char *preserved = NULL;
    bool no_pivot = false;
    const char *const *ids = arguments_take(
        words,
        FLAGS({"bundle", 'b', .value = bundle},
              {"console-socket", .value = &attachment->console_socket},
              {"pid-file", .value = &attachment->pid_file}, {"preserve-fds", .value = &preserved},
              {"no-pivot", .is_on = &no_pivot}, {.name = "no-new-keyring"},
              {.name = "no-subreaper"}, own[0], own[1]),
        1, 1);
    attachment_keep_descriptors(attachment, preserved);
    container.may_pivot = !no_pivot;
    return ids[0];
}

int oci_create(const char *const *words)
{
    const char *bundle = ".";
    const char *id = take_arguments(words, &bundle, (struct argument[2]){0});
    container.attachment.is_detached = true;
    create(id, bundle);
    must_undo = false;
    return 0;
}

/* What the terminal sends reaches the supervisor by itself. */
static int await_supervisor(const sigset_t *blocked)
{
    int status = 0;
    while (waitpid(supervisor, &status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(blocked, &info) > 0 && info.si_signo != SIGCHLD &&
            info.si_code != SI_KERNEL)
            kill(supervisor, info.si_signo);
    }
    supervisor = 0;
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

int oci_run(const char *const *words)
{
    const char *bundle = ".";
    bool keeps = false;
    const char *id =
        take_arguments(words, &bundle,
                       FLAGS({"detach", 'd', .is_on = &container.attachment.is_detached},
                             {"keep", .is_on = &keeps}));
    sigset_t all;
    sigfillset(&all);
    create(id, bundle);
    sigprocmask(SIG_SETMASK, &all, NULL);
    container_start(&container.record, &container.config);
    record_unlock(&container.record);
    must_undo = false;
    if (container.attachment.is_detached)
        return 0;

    int status = await_supervisor(&all);
    if (!keeps && record_lock(&container.record))
        container_destroy(&container.record, &container.config);
    return status;
}
