/* Starts the real gofer over a scratch directory, and speaks to it as a sentry would.
 *
 * Each test's working directory is that scratch directory. A path in a policy that starts with "@"
 * is inside it. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/confine.h"
#include "base/host.h"
#include "gofer/policy.h"
#include "gofer/protocol.h"
#include "syscall-tests/testing.h"
#include "tests/unit/built.h"

#define POLICY_WORDS_MAX 32

static struct {
    char program[PATH_MAX], scratch[PATH_MAX];
    bool in_namespaces;
    void (*before_exec)(void);
    pid_t pid;
    int control, first_channel, channel;

    _Alignas(8) char reply[GOFER_MESSAGE_MAX];
    size_t body_length, fd_count;
    int fds[HOST_MESSAGE_FDS_MAX];
} peer;

struct question {
    struct gofer_request head;
    const char *path, *name, *other_path, *other_name, *data;
    size_t data_length;
    int sent; /* 0 for none */
};

static inline void peer_close_fds(void)
{
    while (peer.fd_count)
        host_close(peer.fds[--peer.fd_count]);
}

static inline int64_t peer_exchange(int socket, const void *message, size_t length, int sent)
{
    peer_close_fds();
    assert_int_equal(host_send(socket, message, length, &sent, sent != 0, true), length);
    peer.fd_count = ARRAY_SIZE(peer.fds);
    int64_t got =
        host_receive(socket, peer.reply, sizeof(peer.reply), peer.fds, &peer.fd_count, true);
    assert_in_range(got, sizeof(struct gofer_reply), sizeof(peer.reply));
    peer.body_length = (size_t)got - sizeof(struct gofer_reply);
    return ((const struct gofer_reply *)peer.reply)->result;
}

static inline int64_t peer_ask(int socket, struct question question)
{
    static char message[GOFER_MESSAGE_MAX];
    const char *texts[] = {question.path, question.name, question.other_path, question.other_name};
    char *at = mempcpy(message, &question.head, sizeof(question.head));
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        at = stpcpy(at, texts[i] ? texts[i] : "") + 1;
    if (question.data)
        at = mempcpy(at, question.data, question.data_length);
    return peer_exchange(socket, message, (size_t)(at - message), question.sent);
}

/* ASK(STAT, .path = "a") sends GOFER_STAT for tree 0, and gives the result. */
#define ASK(operation, ...)                                                                        \
    peer_ask(peer.channel, (struct question){.head.op = GOFER_##operation, __VA_ARGS__})
#define assert_served(call) assert_int_equal(call, 0)
#define assert_refused(call, error) assert_int_equal(call, -(error))

static inline const char *peer_body(void)
{
    return peer.reply + sizeof(struct gofer_reply);
}

static inline const struct gofer_record *peer_record_after(const struct gofer_record *record)
{
    return gofer_record_next(peer_body(), peer.body_length, record);
}

static inline bool peer_reply_names(const char *name)
{
    for (const struct gofer_record *record = NULL; (record = peer_record_after(record));)
        if (strcmp(gofer_record_text(record), name) == 0)
            return true;
    return false;
}

/* A descriptor that the gofer must give. */
static inline int peer_open(uint32_t tree, const char *path, uint32_t access)
{
    assert_served(ASK(OPEN, .head.tree = tree, .head.mode = access, .path = path));
    return fd_take(&peer.fds[0]);
}

static inline bool works_in_child(bool (*attempt)(void))
{
    pid_t child = fork();
    if (child == 0)
        _exit(!attempt());
    int status = 1;
    return waitpid(child, &status, 0) == child && status == 0;
}

static inline bool enter_user_namespace(void)
{
    return confine_unshare(0) == 0;
}

static inline _Noreturn void peer_exec(const char *const *policy, int control, int channel)
{
    char *argv[POLICY_WORDS_MAX] = {GOFER_PROGRAM, GOFER_IN_NAMESPACES};
    char **words = argv + 1 + peer.in_namespaces;
    for (size_t i = 0; policy[i]; i++) {
        bool is_inside = policy[i][0] == '@';
        if (asprintf(&words[i], "%s%s", is_inside ? peer.scratch : "", policy[i] + is_inside) < 0)
            _exit(1);
    }
    if (peer.before_exec)
        peer.before_exec();
    control = fcntl(control, F_DUPFD_CLOEXEC, GOFER_CHANNEL_FD + 1);
    channel = fcntl(channel, F_DUPFD_CLOEXEC, GOFER_CHANNEL_FD + 1);
    dup2(control, GOFER_CONTROL_FD);
    dup2(channel, GOFER_CHANNEL_FD);
    close(GOFER_TRAIL_FD);
    execve(peer.program, argv, (char *[]){NULL});
    _exit(1);
}

static inline void peer_spawn(const char *const *policy)
{
    int control[2];
    int channel[2];
    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control));
    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel));
    peer.pid = fork();
    assert_ok(peer.pid);
    if (peer.pid == 0)
        peer_exec(policy, control[1], channel[1]);
    close(control[1]);
    close(channel[1]);
    peer.control = control[0];
    peer.first_channel = channel[0];
}

static inline void peer_connect(void)
{
    struct question question = {.head = {.op = GOFER_CHANNEL, .offset = -1}};
    assert_served(peer_ask(peer.first_channel, question));
    peer.channel = fd_take(&peer.fds[0]);
}

#define SPAWN(...) peer_spawn((const char *[]){__VA_ARGS__, NULL})
#define START(...) (SPAWN(__VA_ARGS__), peer_connect())

/* Ends the gofer as a supervisor's death does. */
static inline void peer_stop(void)
{
    peer_close_fds();
    host_close(fd_take(&peer.control));
    if (peer.pid)
        assert_exits(peer.pid, 0);
    peer.pid = 0;
    host_close(fd_take(&peer.first_channel));
    host_close(fd_take(&peer.channel));
}

/* Makes a file that holds its own path, and the directories above it. */
static inline void make_file(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char *dir = strndup(path, (size_t)(slash - path));
        assert_true(mkdir(dir, 0755) == 0 || errno == EEXIST);
        free(dir);
    }
    AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    assert_int_equal(write(fd, path, strlen(path)), strlen(path));
}

static inline bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static inline int peer_set_up(UNUSED void **state)
{
    char name[] = "/tmp/stockade-gofer-XXXXXX";
    umask(022);
    peer.control = peer.first_channel = peer.channel = -1;
    peer.before_exec = NULL;
    return !mkdtemp(name) || !realpath(name, peer.scratch) || chdir(peer.scratch) < 0;
}

static inline int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                               UNUSED struct FTW *where)
{
    return remove(path);
}

static inline int peer_tear_down(UNUSED void **state)
{
    peer_stop();
    return chdir("/") < 0 || nftw(peer.scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS) < 0;
}

#define GOFER_TEST(name) cmocka_unit_test_setup_teardown(name, peer_set_up, peer_tear_down)

/* The gofer's own checks must hold with and without its mount namespace. */
static inline int peer_run_tests(const struct CMUnitTest *tests, size_t count)
{
    if (!find_built(GOFER_PROGRAM, peer.program))
        return 1;
    int failed = _cmocka_run_group_tests("without namespaces", tests, count, NULL, NULL);
    peer.in_namespaces = works_in_child(enter_user_namespace);
    if (peer.in_namespaces)
        failed += _cmocka_run_group_tests("in namespaces", tests, count, NULL, NULL);
    return failed;
}
