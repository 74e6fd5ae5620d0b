/* The supervisor's loop, with the input as its sentry, its clients, its clock and the writers of
 * its trails. No process is started or signalled. Whatever they say, the supervisor must not exit
 * early, and the audit log must stay harmless JSON without the secret. */
#include <fcntl.h>
#include <json-c/json.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/trail.h"
#include "cli/audit/audit.h"
#include "cli/audit/reader.h"
#include "cli/channel.h"
#include "cli/command.h"
#include "cli/named/logbook.h"
#include "cli/named/named.h"
#include "cli/named/server.h"
#include "cli/pack.h"
#include "cli/store/state.h"
#include "cli/store/store.h"
#include "gofer/policy.h"
#include "tests/fuzz/cli/session.h"

#define STEPS_MAX 48
#define CLIENTS 3
#define NAME "box"
#define LOG_NAME "audit.jsonl"
#define SECRET "sesame-open"

static struct input *script;
static int64_t now_ns = NS_PER_SEC;
static int sentry, gofer, clients[CLIENTS];
static struct trail_memory *trails[TRAIL_COUNT];
static int bells[TRAIL_COUNT];

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const struct plugin *__real_plugin_at(size_t index);

/* Leaves out what would make cgroups and volumes. */
const struct plugin *__wrap_plugin_at(size_t index)
{
    static struct plugin store;
    store = (struct plugin){.hear = store_plugin.hear, .requests = store_plugin.requests};
    size_t first = 0;
    while (__real_plugin_at(first) != &audit_plugin)
        first++;
    return index == 0 ? &store : __real_plugin_at(first + index - 1);
}

int64_t __wrap_host_monotonic_ns(void)
{
    return now_ns;
}

int __wrap_ppoll(struct pollfd *fds, nfds_t count, UNUSED const void *time, UNUSED const void *mask)
{
    return poll(fds, count, 0);
}

/* The host has every path with a "y" in it, and no other. */
int __wrap_fstatat(UNUSED int dirfd, const char *path, struct stat *status, UNUSED int flags)
{
    *status = (struct stat){.st_mode = strchr(path, 'd')   ? S_IFDIR
                                       : strchr(path, 's') ? S_IFSOCK
                                                           : S_IFREG};
    errno = ENOENT;
    return strchr(path, 'y') ? 0 : -1;
}

int __wrap_kill(void)
{
    return 0;
}

int __wrap_sigaction(void) __attribute__((alias("__wrap_kill")));
int __wrap_setitimer(void) __attribute__((alias("__wrap_kill")));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void drain(int socket)
{
    while (recv(socket, NULL, 0, MSG_DONTWAIT | MSG_TRUNC) > 0)
        continue;
}

static void speak_as_sentry(void)
{
    struct control_message message = {.kind = CONTROL_READY + (uint32_t)input_take(script, 1) % 12};
    message.command = (uint32_t)input_take(script, 1);
    message.value = (int32_t)input_take(script, sizeof(int32_t));
    message.step = message.facts = (uint32_t)input_take(script, 1);
    message.words[0] = input_take(script, 1);
    if (message.kind == CONTROL_EXITED)
        input_fill(script, &message.usage, sizeof(message.usage));
    IGNORE(host_send(sentry, &message, sizeof(message), NULL, 0, false));
}

static void write_event(void)
{
    size_t witness = input_take(script, 1) % TRAIL_COUNT;
    struct trail_entry entry = {.event.kind = (uint32_t)input_take(script, 1)};
    entry.event.kind = (entry.event.kind & INT8_MAX) | (entry.event.kind >> 7 ? TRAIL_PENDING : 0);
    entry.event.flags = (uint32_t)input_take(script, 1);
    entry.event.command = (uint32_t)input_take(script, 1);
    entry.event.pid = (int32_t)input_take(script, 1);
    entry.event.value = (int32_t)input_take(script, sizeof(int32_t));
    for (size_t i = 0; i < TRAIL_TEXTS; i++) {
        struct input part = input_part(script);
        entry.texts[i] = (struct trail_text){(const char *)part.bytes, part.left};
    }
    trail_memory = trails[witness];
    trail_add(&entry);
    IGNORE(host_send(bells[witness], &(char){TRAIL_BELL_NEWS}, 1, NULL, 0, false));
}

static void write_raw_ring(void)
{
    size_t witness = input_take(script, 1) % TRAIL_COUNT;
    struct trail_memory *trail = trails[witness];
    uint64_t step = (uint64_t)(int16_t)input_take(script, sizeof(int16_t));
    struct input part = input_part(script);
    for (uint64_t place = trail->head; part.left; place++)
        trail->ring[place % TRAIL_RING_BYTES] = (char)input_take(&part, 1);
    trail->head += step;
    IGNORE(host_send(bells[witness], &(char){TRAIL_BELL_FULL}, 1, NULL, 0, false));
}

static struct command_config make_command(const char **argv)
{
    struct command_config config = command_defaults();
    argv[0] = input_text(input_part(script));
    config.argv = argv;
    config.guest_fd_count = STDERR_FILENO + 1;
    return config;
}

/* The first byte chooses the client, and what goes with the request. */
static void send_request(void)
{
    size_t choice = input_take(script, 1);
    int *client = &clients[choice % CLIENTS];
    if (*client <= 0) {
        *client = wire_connect(".", NAMED_SOCKET);
        events_wait();
    }
    struct input part = input_part(script);
    const char *text = text_format("{\"layout\":\"%s\",%s}", wire_layout(), input_text(part));
    size_t fd_count = choice / CLIENTS % 6;
    int fds[5] = {-1};
    for (size_t i = 1; i < fd_count; i++)
        fds[i] = memfd_create("stream", MFD_CLOEXEC);
    if (fd_count) {
        struct command_config config = make_command((const char *[2]){0});
        fds[0] = command_pack(&config);
    }
    IGNORE(host_send(*client, text, strlen(text), fds, fd_count, false));
    while (fd_count)
        host_close(fds[--fd_count]);
}

static void drop_client(void)
{
    int *client = &INPUT_PICK(script, clients);
    if (*client > 0)
        host_close(fd_take(client));
}

static void pass_time(void)
{
    now_ns += (int64_t)input_take(script, 1) * NS_PER_SEC / 2;
}

static void start_main_command(void)
{
    struct command_config config = make_command((const char *[2]){0});
    const char *refusal;
    AUTO(fd) int file = memfd_create("stream", MFD_CLOEXEC);
    config.is_main = true;
    if (list_empty(commands_running()))
        IGNORE(command_create(&config, (int[]){file, file, file}, config.guest_fd_count, &refusal));
}

static void make_policy(struct policy *policy)
{
    static struct mount_config mounts[] = {
        {.kind = MOUNT_TMPFS, .path = "/"},
        {.kind = MOUNT_HOST_READ, .path = "/usr"},
        {.kind = MOUNT_HOST_COW, .path = "/project", .tree = 1, .is_project = true},
        {.kind = MOUNT_HOST_WRITE, .path = "/out", .tree = 2},
    };
    static struct strings patterns[ARRAY_SIZE(mounts)];
    static struct secret_option option = {.name = "KEY"};
    static struct secret secret = {&option, "placeholder", SECRET};
    static const char *no_variables[] = {NULL};
    policy->sandbox = (struct sandbox_config){.mounts = mounts,
                                              .mount_count = ARRAY_SIZE(mounts),
                                              .envp = no_variables,
                                              .cwd = "/project"};
    policy->mounts = mounts;
    policy->tree_paths = text_split("/usr /project /host/out", ' ');
    policy->tree_flags = text_split("--read --cow --write", ' ');
    policy->tree_patterns = patterns;
    patterns[0] = text_split("lib*", ' ');
    policy->gofer_words =
        text_split(GOFER_HIDE_GLOB " /**/*.key " GOFER_PROTECT " /host/out/kept", ' ');
    policy->network = (struct network_policy){.secrets = &secret, .secret_count = 1};
}

static void start(struct sandbox *sandbox)
{
    static struct options options = {.name = NAME, .audit = LOG_NAME};
    if (!state_exists(NAME))
        CHECK(state_create(NAME, NULL, NULL, NULL) >= 0);
    unlink(LOG_NAME);
    unlink(text_format("%s/" LOGBOOK_RESULTS, state_sandbox_path(NAME)));
    *sandbox = (struct sandbox){
        .options = &options, .egress_control = -1, .pidfd_channel = -1, .grace_ns = NS_PER_SEC};
    sentry = channel_make(&sandbox->control);
    gofer = channel_make(&sandbox->gofer_control);
    make_policy(&sandbox->policy);
    server_start(wire_listen(".", NAMED_SOCKET), true);
    plugin_add(&detached_plugin);
    PLUGINS_CALL(prepare, sandbox);
    PLUGINS_CALL(configure, sandbox);
    for (enum witness witness = 0; witness < TRAIL_COUNT; witness++) {
        bells[witness] = reader_make_trail(witness);
        /* The writers are this thread, so none may wait for the reader. */
        CHECK(trail_attach(bells[witness]) == 0 && fcntl(bells[witness], F_SETFL, O_NONBLOCK) == 0);
        trails[witness] = trail_memory;
    }
    sandbox_watch();
}

static void check_log(void)
{
    char *text = text_read_file(LOG_NAME);
    CHECK(text && !strstr(text, SECRET));
    check_harmless(text, strlen(text));
    json_tokener *tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    for (const char *line; (line = strsep(&text, "\n")) && text;)
        CHECK(json_tokener_parse_ex(tokener, line, (int)strlen(line)));
    json_tokener_free(tokener);
}

void session_run(struct input *input, UNUSED const char *scratch)
{
    static void (*const steps[])(void) = {speak_as_sentry,   write_event, send_request,
                                          drop_client,       pass_time,   write_raw_ring,
                                          start_main_command};
    script = input;
    silence_log();
    forbid_exit();
    start(sandbox_get());
    for (int i = 0; i < STEPS_MAX && input->left && !sandbox_is_over(); i++) {
        INPUT_PICK(input, steps)();
        events_wait();
        drain(sentry);
    }
    host_close(sentry);
    host_close(gofer); /* or the supervisor would wait for it to end */
    CHECK(sandbox_supervise()->reason);
    check_log();
}
