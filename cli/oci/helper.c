/* Starts a host program with the given input, keeps its time limit, and collects what it says. */
#include "cli/oci/helper.h"

#include <fcntl.h>
#include <json-c/json.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "cli/oci/files.h"
#include "cli/oci/sections.h"

#define OUTPUT_BYTES_SHOWN 600
#define TOOL_SECONDS_MAX 60

int helper_file(const char *text)
{
    int fd = memfd_create("stockade-hook", MFD_CLOEXEC);
    if (fd < 0 || pwrite(fd, text, strlen(text), 0) != (ssize_t)strlen(text))
        FAIL("cannot make a file for a hook: %s", error_text(errno));
    return fd;
}

const char *helper_failure(const char *how, int output)
{
    char text[OUTPUT_BYTES_SHOWN];
    ssize_t length = pread(output, text, sizeof(text), 0);
    while (length > 0 && text[length - 1] == '\n')
        length--;
    return length > 0 ? text_format("%s: %.*s", how, (int)length, text) : how;
}

/* In a process group of its own, with none of our other descriptors and no signal state. */
static pid_t start(const struct oci_hook *program, int input, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);

    /* Without variables of its own it gets ours, as under runc. */
    char *const *env = program->env.count ? (char *const *)program->env.items : environ;
    pid_t pid = 0;
    int error = posix_spawn(&pid, program->path, &actions, &attributes,
                            (char *const *)program->args.items, env);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error ? -error : pid;
}

static bool ends_in_time(pid_t pid, uint32_t seconds)
{
    AUTO(fd) int pidfd = (int)host_call(SYS_pidfd_open, pid, 0);
    struct timespec left = {.tv_sec = seconds};
    struct pollfd end = {.fd = pidfd, .events = POLLIN};
    int64_t ready;
    while ((ready = host_call(SYS_ppoll, &end, 1, &left)) == -EINTR)
        continue;
    return ready > 0;
}

static const char *helper_run(const struct oci_hook *program, const char *input)
{
    AUTO(fd) int input_file = helper_file(input);
    AUTO(fd) int output = helper_file("");
    pid_t pid = start(program, input_file, output);
    if (pid < 0)
        return error_text(pid);
    bool is_late = program->timeout_s && !ends_in_time(pid, program->timeout_s);
    if (is_late)
        kill(-pid, SIGKILL);
    int status = 0;
    while (waitpid(pid, &status, 0) < 0) {
        if (errno != EINTR)
            return error_text(errno);
    }
    if (is_late)
        return helper_failure(text_format("it ran past its timeout of %us", program->timeout_s),
                              output);
    if (WIFSIGNALED(status))
        return helper_failure(text_format("signal %d", WTERMSIG(status)), output);
    return status ? helper_failure(text_format("exit status %d", WEXITSTATUS(status)), output)
                  : NULL;
}

const char *helper_run_tool(const struct strings *words)
{
    static const char *const directories[] = {"/usr/bin", "/bin", "/usr/local/bin"};
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        struct oci_hook tool = {.path = path_absolute(directories[i], words->items[0]),
                                .args = *words,
                                .timeout_s = TOOL_SECONDS_MAX};
        if (access(tool.path, X_OK) == 0)
            return helper_run(&tool, "");
    }
    return "it is not installed";
}

const char *hook_failure(enum oci_hook_stage stage, size_t index, const struct oci_hook *hook,
                         const char *failure)
{
    return text_format("error running %s hook #%zu (%s): %s", hook_names[stage], index, hook->path,
                       failure);
}

const char *hooks_run(const struct oci_config *config, enum oci_hook_stage stage,
                      const struct record *record, enum status status)
{
    assert(stage != OCI_HOOK_START_CONTAINER);
    const struct oci_hooks *hooks = &config->hooks[stage];
    for (size_t i = 0; i < hooks->count; i++) {
        struct json_object *state = record_state(record, status);
        const char *failure = helper_run(&hooks->items[i], json_line(state));
        json_object_put(state);
        if (!failure)
            continue;
        failure = hook_failure(stage, i, &hooks->items[i], failure);
        if (stage != OCI_HOOK_POSTSTOP)
            return failure;
        log_notice("%s", failure);
    }
    return NULL;
}
