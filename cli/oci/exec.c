/* Further processes in a container: those of `exec`, and the startContainer hooks. A host process
 * stands for each exec, and when that one is killed, so is the exec. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/named/remote.h"
#include "cli/oci/arguments.h"
#include "cli/oci/files.h"
#include "cli/oci/helper.h"
#include "cli/oci/messages.h"
#include "cli/oci/namespaces.h"
#include "cli/oci/orders.h"
#include "cli/oci/runtime.h"
#include "cli/oci/sections.h"
#include "cli/units.h"

#define CANNOT_START "exec failed: unable to start container process"
#define HAS_STOPPED "cannot exec in a stopped container"

/* The flags that describe a process in place of a file. */
struct changes {
    struct strings env, groups, capabilities;
    const char *cwd, *user;
    bool tty, no_new_privileges;
};

static struct command_config command_of(const struct record *record,
                                        const struct oci_process *process)
{
    /* An ordinary user may not look into the supervisor. */
    int root = open(text_format("/proc/%d/root", record->pid), O_PATH | O_CLOEXEC);
    if (root < 0)
        root = open(record->rootfs, O_PATH | O_CLOEXEC);
    struct command_config config = process_command(process, root);
    host_close(root);
    return config;
}

static const char *await_hook(int connection, const struct command_config *config, int output)
{
    for (;;) {
        AUTO(wire_message) struct wire_message news = {0};
        poll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, -1);
        int err = wire_receive(connection, &news);
        if (err < 0 && err != -EAGAIN)
            return "the container has stopped";
        if (wire_get(news.body, "error"))
            return text_format("%s", wire_text(news.body, "error"));
        struct outcome outcome = wire_outcome(news.body);
        if (!outcome.reason)
            continue;
        if (wire_number(news.body, "errno"))
            return process_failure(config, (enum command_step)wire_number(news.body, "step"),
                                   (int)wire_number(news.body, "errno"));
        if (strcmp(outcome.reason, REASON_TIMEOUT) == 0)
            return helper_failure("it ran past its timeout", output);
        return outcome.status
                   ? helper_failure(text_format("exit status %d", outcome.status), output)
                   : NULL;
    }
}

static const char *run_hook_inside(const struct record *record, struct oci_process process,
                                   const struct oci_hook *hook)
{
    process.args = hook->args;
    if (hook->env.count)
        process.env = hook->env;
    struct command_config config = command_of(record, &process);
    config.program = hook->path;
    config.guest_fd_count = STDERR_FILENO + 1;

    struct record seen_inside = *record;
    seen_inside.pid = 1;
    AUTO(object) struct json_object *state = record_state(&seen_inside, STATUS_CREATED);
    AUTO(fd) int input = helper_file(json_line(state));
    AUTO(fd) int output = helper_file("");
    AUTO(fd) int connection = orders_connect(record);
    struct remote_command command = {.timeout = "", .timeout_ns = hook->timeout_s * NS_PER_SEC};
    struct streams own;
    struct json_object *request = remote_describe("exec", &command, &config, &own);
    AUTO(fd) int packed = own.fds[0];
    int fds[] = {packed, input, output, output};
    if (wire_send(connection, request, fds, ARRAY_SIZE(fds), true) < 0)
        return "the container has stopped";
    return await_hook(connection, &config, output);
}

const char *container_run_start_hooks(const struct record *record, const struct oci_config *config)
{
    const struct oci_hooks *hooks = &config->hooks[OCI_HOOK_START_CONTAINER];
    for (size_t i = 0; i < hooks->count; i++) {
        const char *failure = run_hook_inside(record, config->process, &hooks->items[i]);
        if (failure)
            return hook_failure(OCI_HOOK_START_CONTAINER, i, &hooks->items[i], failure);
    }
    return NULL;
}

static uint32_t parse_id(const char *flag, const char *text)
{
    uint64_t id = 0;
    if (!parse_number(text, ID_MAX, &id))
        FAIL("--%s takes numeric ids, not \"%s\"", flag, text);
    return (uint32_t)id;
}

static void add_capability(struct capability_sets *sets, const char *name)
{
    int number = name_index(capability_names, ARRAY_SIZE(capability_names), name);
    if (number < 0)
        FAIL("--cap: \"%s\" is not a capability", name);
    uint64_t bit = UINT64_C(1) << number;
    sets->bounding |= bit;
    sets->effective |= bit;
    sets->permitted |= bit;
    sets->ambient |= bit & sets->inheritable;
}

static struct oci_process process_from_flags(struct oci_process process,
                                             const struct changes *changes,
                                             const char *const *command)
{
    if (!command[0])
        FAIL("process args cannot be empty; give a command, or --process");
    process.args = (struct strings){0};
    while (*command)
        strings_add(&process.args, *command++);
    for (size_t i = 0; i < changes->env.count; i++) {
        if (!strchr(changes->env.items[i], '='))
            FAIL("--env takes NAME=VALUE, not \"%s\"", changes->env.items[i]);
        strings_add(&process.env, changes->env.items[i]);
    }
    if (changes->cwd && changes->cwd[0] != '/')
        FAIL("--cwd takes an absolute path, not \"%s\"", changes->cwd);
    process.cwd = changes->cwd ? changes->cwd : process.cwd;
    if (changes->user) {
        const char *group = strchr(changes->user, ':');
        process.uid = parse_id("user", text_split(changes->user, ':').items[0]);
        process.gid = group ? parse_id("user", group + 1) : process.gid;
    }
    for (size_t i = 0; i < changes->groups.count; i++)
        APPEND(process.groups, process.group_count,
               parse_id("additional-gids", changes->groups.items[i]));
    for (size_t i = 0; i < changes->capabilities.count; i++)
        add_capability(&process.capabilities, changes->capabilities.items[i]);
    process.terminal = changes->tty;
    process.no_new_privileges |= changes->no_new_privileges;
    return process;
}

/* What the file leaves open is as for the container's first process. */
static struct oci_process process_from_file(const struct oci_process *first, const char *path)
{
    struct oci_process process = {0};
    const char *text = read_named_file(path);
    const char *fault = oci_process_parse(text, strlen(text), &process);
    if (fault)
        FAIL("%s: %s", path, fault);
    if (!process.has_capabilities)
        process.capabilities = first->capabilities;
    if (!process.given_rlimits) {
        process.given_rlimits = first->given_rlimits;
        memcpy(process.rlimits, first->rlimits, sizeof(process.rlimits));
    }
    return process;
}

/* `channel` leads to the `exec` that waits to detach, or is -1. */
static int stand_in(const struct record *record, const struct oci_process *process,
                    struct attachment *attachment, int channel)
{
    static struct remote_command command = {.never_stops = true,
                                            .foreground.passes_all_signals = true};
    command.foreground.preserved_fds = attachment->preserved_fds;
    command.foreground.forces_terminal = process->terminal;
    command.connection = orders_connect(record);
    if (command.connection < 0)
        FAIL(HAS_STOPPED);
    attachment_take(attachment);
    remote_prepare(&command);
    struct command_config config = command_of(record, process);
    struct streams streams;
    foreground_open(&config, &streams);
    attachment_adjust(attachment, &config);
    if (!remote_start(&command, &config, &streams))
        FAIL("%s%s", channel < 0 ? CANNOT_START ": " : "",
             command.error ? process_failure(&config, command.failed_step, command.error)
                           : HAS_STOPPED);
    if (channel < 0) {
        write_pid_file(attachment->pid_file, getpid());
    } else {
        child_ask(channel, CHILD_IS_READY);
        messages_send_errors_to(-1);
        close(channel);
    }
    IGNORE(chdir("/"));
    const struct outcome *outcome = remote_await(&command);
    return outcome_is_own(outcome) ? outcome->status : EXIT_SIGNAL_BASE + SIGKILL;
}

static int run_process(const struct record *record, const struct oci_process *process,
                       struct attachment *attachment)
{
    attachment_open_terminal(attachment, process);
    if (!attachment->is_detached)
        return stand_in(record, process, attachment, -1);
    int channel = -1;
    pid_t pid = child_start(&channel, false);
    if (pid == 0)
        exit(stand_in(record, process, attachment, channel));
    child_hear(channel, CANNOT_START);
    write_pid_file(attachment->pid_file, pid);
    child_answer(channel);
    return 0;
}

int oci_exec(const char *const *words)
{
    messages_set_failure_status(OCI_EXIT_EXEC_FAILED);
    struct attachment attachment = {0};
    struct changes changes = {0};
    const char *file = NULL, *preserved = NULL;
    words = arguments_take_leading(
        words,
        FLAGS({"process", 'p', .value = &file}, {"preserve-fds", .value = &preserved},
              {"console-socket", .value = &attachment.console_socket},
              {"pid-file", .value = &attachment.pid_file},
              {"detach", 'd', .is_on = &attachment.is_detached},
              {"tty", 't', .is_on = &changes.tty}, {"cwd", .value = &changes.cwd},
              {"env", 'e', .values = &changes.env}, {"user", 'u', .value = &changes.user},
              {"additional-gids", 'g', .values = &changes.groups},
              {"cap", 'c', .values = &changes.capabilities},
              {"no-new-privs", .is_on = &changes.no_new_privileges}, {.name = "no-subreaper"}));
    if (!words[0])
        FAIL("the container id is missing; see `stockade-oci --help`");
    attachment_keep_descriptors(&attachment, preserved);
    struct record record = record_open(*words++);
    enum status status = record_status(&record);
    if (status != STATUS_RUNNING && status != STATUS_CREATED)
        FAIL("cannot exec in a %s container", status_name(status));

    struct oci_config config = record_config(&record);
    words += words[0] && strcmp(words[0], "--") == 0;
    struct oci_process process = file ? process_from_file(&config.process, file)
                                      : process_from_flags(config.process, &changes, words);
    namespaces_check_user(&config, &process);
    attachment_check(&attachment, &process);
    return run_process(&record, &process, &attachment);
}
