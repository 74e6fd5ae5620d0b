/* Whatever a sentry asks, it sees nothing that the policy does not show. */
#include <poll.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "tests/unit/gofer_peer.h"

static bool is_listed(const char *dir, const char *name)
{
    assert_served(ASK(LIST, .path = dir));
    bool plainly = peer_reply_names(name);
    assert_served(ASK(LIST, .path = dir, .head.flags = GOFER_WITH_ATTRS));
    assert_int_equal(peer_reply_names(name), plainly);
    assert_served(ASK(LIST, .path = dir, .head.flags = GOFER_WITH_DIRECTORY_ATTRS));
    assert_int_equal(peer_reply_names(name), plainly);
    return plainly;
}

/* No request may open `name` in `dir`. */
static void assert_unreadable(const char *dir, const char *name)
{
    char path[PATH_MAX];
    IGNORE(snprintf(path, sizeof(path), "%s%s%s", dir, *dir ? "/" : "", name));
    assert_true(ASK(OPEN, .path = path) < 0);
    assert_int_equal(peer.fd_count, 0);
    ASK(WALK, .name = path, .head.flags = GOFER_AND_OPEN);
    assert_int_equal(peer.fd_count, 0);
    ASK(OPEN_MANY, .path = dir, .data = name, .data_length = strlen(name) + 1);
    assert_int_equal(peer.fd_count, 0);
    ASK(OPEN_MANY, .path = dir, .data = name, .data_length = strlen(name) + 1,
        .head.flags = GOFER_AND_READ | GOFER_AND_XATTRS);
    assert_null(peer_record_after(NULL));
}

static void assert_hidden(const char *dir, const char *name)
{
    assert_unreadable(dir, name);
    assert_refused(ASK(WALK, .path = dir, .name = name), ENOENT);
    assert_false(is_listed(dir, name));
    ASK(STAT_MANY, .path = dir, .data = name, .data_length = strlen(name) + 1);
    assert_true(!peer_record_after(NULL) || !peer_record_after(NULL)->has_attr);
}

TEST(a_walk_describes_each_step_and_opens_the_file)
{
    make_file("tree/a/b/file");
    START(GOFER_READ, "@/tree");
    assert_served(ASK(WALK, .name = "a/b/file", .head.flags = GOFER_AND_OPEN));
    const struct gofer_record *third =
        peer_record_after(peer_record_after(peer_record_after(NULL)));
    assert_int_equal(gofer_record_attr(third)->size, strlen("tree/a/b/file"));
    assert_int_equal(peer.fd_count, 1);
    char text[32] = {0};
    assert_ok(read(peer.fds[0], text, sizeof(text) - 1));
    assert_string_equal(text, "tree/a/b/file");
    assert_int_equal(fcntl(peer.fds[0], F_GETFL) & O_ACCMODE, O_RDONLY);

    assert_refused(ASK(WALK, .name = "a/none/file"), ENOENT);
    assert_null(peer_record_after(peer_record_after(NULL)));
}

TEST(paths_cannot_leave_the_tree)
{
    make_file("tree/dir/file");
    make_file("outside/secret");
    char absolute[PATH_MAX];
    assert_non_null(realpath("outside/secret", absolute));
    START(GOFER_READ, "@/tree");
    const char *paths[] = {"..",     "../outside/secret", "dir/../../outside/secret",
                           absolute, "dir/./file",        "dir//file",
                           "dir/"};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        assert_refused(ASK(STAT, .path = paths[i]), EPROTO);
        assert_refused(ASK(WALK, .name = paths[i]), EPROTO);
        assert_unreadable("", paths[i]);
    }
}

TEST(links_are_read_and_never_followed)
{
    make_file("tree/file");
    make_file("outside/secret");
    assert_ok(symlink("../outside", "tree/out"));
    assert_ok(symlink("../outside/secret", "tree/link"));
    START(GOFER_READ, "@/tree");
    assert_served(ASK(WALK, .name = "out/secret"));
    assert_true(peer_reply_names("../outside"));
    assert_null(peer_record_after(peer_record_after(NULL)));
    assert_unreadable("", "link");
    assert_unreadable("out", "secret");
    assert_refused(ASK(LIST, .path = "out"), ENOTDIR);
}

TEST(a_directory_that_was_moved_out_is_out_of_reach)
{
    make_file("tree/dir/file");
    START(GOFER_READ, "@/tree");
    assert_served(ASK(STAT, .path = "dir"));
    struct gofer_id id = gofer_record_attr(peer_record_after(NULL))->id;
    assert_ok(rename("tree/dir", "moved"));
    assert_unreadable("dir", "file");
    assert_ok(mkdir("tree/dir", 0755));
    assert_refused(ASK(LIST, .path = "dir", .head.expected = id), ESTALE);
}

TEST(only_regular_files_are_opened)
{
    make_file("tree/dir/file");
    assert_ok(mkfifo("tree/fifo", 0644));
    assert_ok(mknod("tree/socket", S_IFSOCK | 0644, 0));
    START(GOFER_WRITE, "@/tree");
    assert_unreadable("", "dir");
    assert_unreadable("", "fifo");
    assert_unreadable("", "socket");
    assert_refused(ASK(OPEN, .path = ""), EISDIR);
    assert_refused(ASK(OPEN, .path = "dir/file", .head.mode = O_PATH), EPROTO);
}

TEST(hidden_paths_and_patterns_are_not_there)
{
    const char *files[] = {"tree/private/key", "tree/.env",      "tree/a/b/.env",
                           "tree/a/x.pem",     "tree/a/b/x.pem", "tree/[literal]"};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        make_file(files[i]);
    START(GOFER_READ, "@/tree", GOFER_HIDE, "@/tree/private", GOFER_HIDE_GLOB, "/**/.env",
          GOFER_HIDE_GLOB, "@/tree/*/*.pem", GOFER_HIDE, "@/tree/[literal]");
    assert_hidden("", "private");
    assert_unreadable("private", "key");
    assert_hidden("", ".env");
    assert_hidden("a/b", ".env");
    assert_hidden("a", "x.pem");
    assert_hidden("", "[literal]");
    assert_true(is_listed("a/b", "x.pem"));
    assert_served(ASK(OPEN, .path = "a/b/x.pem"));
}

TEST(a_hidden_file_stays_hidden_under_other_names)
{
    make_file("tree/secret");
    make_file("tree/private/key");
    assert_ok(link("tree/secret", "tree/alias"));
    START(GOFER_READ, "@/tree", GOFER_HIDE, "@/tree/secret", GOFER_HIDE, "@/tree/private");
    assert_hidden("", "alias");
    assert_ok(rename("tree/private", "tree/renamed"));
    assert_hidden("", "renamed");
    assert_unreadable("renamed", "key");
}

TEST(an_allowlist_shows_nothing_else)
{
    const char *files[] = {"tree/hosts", "tree/shadow", "tree/ssl/certs/ca", "tree/ssl/private/key",
                           "tree/python3.1/site"};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        make_file(files[i]);
    START(GOFER_READ, "@/tree", GOFER_ONLY, "hosts", GOFER_ONLY, "ssl/certs", GOFER_ONLY,
          "python3*");
    assert_hidden("", "shadow");
    assert_hidden("ssl", "private");
    assert_true(is_listed("", "ssl"));
    assert_served(ASK(OPEN, .path = "hosts"));
    assert_served(ASK(OPEN, .path = "ssl/certs/ca"));
    assert_served(ASK(OPEN, .path = "python3.1/site"));
}

TEST(a_system_tree_shows_what_every_user_may_read)
{
    make_file("tree/own");
    make_file("tree/closed/file");
    make_file("tree/unlisted/file");
    assert_ok(chmod("tree/own", 0640));
    assert_ok(chmod("tree/closed", 0750));
    assert_ok(chmod("tree/unlisted", 0711));
    START(GOFER_SYSTEM, "@/tree");
    assert_unreadable("", "own");
    assert_refused(ASK(GET_XATTR, .path = "own", .name = "user.note"), EACCES);
    assert_unreadable("closed", "file");
    assert_refused(ASK(STAT, .path = "closed/file"), EACCES);
    assert_refused(ASK(LIST, .path = "unlisted"), EACCES);
    assert_refused(ASK(WATCH, .path = "unlisted"), EACCES);
    assert_served(ASK(OPEN, .path = "unlisted/file"));
}

TEST(a_single_file_is_a_tree)
{
    make_file("dir/file");
    make_file("dir/other");
    START(GOFER_READ, "@/dir/file");
    assert_served(ASK(OPEN, .path = ""));
    assert_unreadable("", "other");
    assert_unreadable("", "../other");
}

static bool mount_queues(void)
{
    return confine_unshare(CLONE_NEWNS | CLONE_NEWIPC) == 0 &&
           mount("none", "tree/kernel", "mqueue", 0, NULL) == 0 &&
           mknod("tree/kernel/queue", S_IFREG | 0644, 0) == 0;
}

static void need_queues(void)
{
    if (!mount_queues())
        _exit(1);
}

TEST(kernel_filesystems_are_not_entered)
{
    make_file("tree/kernel/covered");
    if (!works_in_child(mount_queues))
        skip();
    peer.before_exec = need_queues;
    START(GOFER_WRITE, "@/tree");
    assert_unreadable("kernel", "queue");
    assert_refused(ASK(STAT, .path = "kernel/queue"), EACCES);
    assert_refused(ASK(LIST, .path = "kernel"), EACCES);
    assert_refused(ASK(CREATE, .path = "kernel", .name = "new", .head.mode = S_IFREG), EACCES);
}

TEST(a_long_listing_comes_in_parts)
{
    enum {
        COUNT = 1500
    };
    for (int i = 0; i < COUNT; i++) {
        char path[32];
        IGNORE(snprintf(path, sizeof(path), "tree/%d", i));
        make_file(path);
    }
    START(GOFER_READ, "@/tree");
    int seen[COUNT] = {0};
    int parts = 0;
    for (int64_t cookie = 0; cookie != -1; parts++) {
        assert_served(ASK(LIST, .head.offset = cookie, .head.flags = GOFER_WITH_ATTRS));
        for (const struct gofer_record *record = NULL; (record = peer_record_after(record));)
            seen[strtol(gofer_record_text(record), NULL, 10)]++;
        cookie = ((const struct gofer_reply *)peer.reply)->offset;
    }
    assert_true(parts > 1);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(seen[i], 1);
}

TEST(events_leave_out_hidden_names)
{
    make_file("tree/file");
    START(GOFER_READ, "@/tree", GOFER_HIDE, "@/tree/secret");
    assert_true(ASK(WATCH, .path = "") > 0);
    AUTO(fd) int bell = fd_take(&peer.fds[0]);
    assert_ok(mkdir("tree/secret", 0755));
    assert_ok(mkdir("tree/shown", 0755));
    assert_int_equal(poll(&(struct pollfd){bell, POLLIN, 0}, 1, -1), 1);
    char byte;
    assert_fails(read(bell, &byte, 1), EINVAL);
    assert_served(ASK(EVENTS, .path = ""));
    const struct inotify_event *event = (const struct inotify_event *)peer_body();
    assert_string_equal(event->name, "shown");
    assert_int_equal(peer.body_length, sizeof(*event) + event->len);
}

TEST(memory_is_reopened_but_files_are_not)
{
    make_file("tree/file");
    START(GOFER_READ, "@/tree");
    assert_served(ASK(MEMORY, .head.flags = GOFER_SEALED, .head.length = 4096));
    AUTO(fd) int memory = fd_take(&peer.fds[0]);
    assert_fails(ftruncate(memory, 0), EPERM);
    assert_served(ASK(MEMORY_READ_ONLY, .sent = memory));
    assert_fails(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, peer.fds[0], 0), EACCES);

    AUTO(fd) int write_only = open("tree/file", O_WRONLY);
    assert_refused(ASK(MEMORY_READ_ONLY, .sent = write_only), EPROTO);
    assert_refused(ASK(MEMORY_READ_ONLY, .sent = 0), EPROTO);
}

TEST(malformed_requests_are_refused_and_the_gofer_goes_on)
{
    make_file("tree/file");
    START(GOFER_READ, "@/tree");
    static char message[GOFER_MESSAGE_MAX + 1];
    memset(message, 'x', sizeof(message));
    memcpy(message, &(struct gofer_request){.op = GOFER_STAT}, sizeof(struct gofer_request));
    const size_t lengths[] = {1, sizeof(struct gofer_request), GOFER_MESSAGE_MAX, sizeof(message)};
    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
        assert_refused(peer_exchange(peer.channel, message, lengths[i], 0), EPROTO);
    assert_refused(ASK(OP_COUNT, .path = ""), EPROTO);
    assert_refused(ASK(CHANNEL, .path = ""), EPROTO);
    assert_refused(ASK(STAT, .head.tree = 1), EPROTO);
    assert_refused(ASK(EVENTS, .head.tree = UINT32_MAX), EPROTO);
    assert_refused(ASK(OPEN_MANY, .data = "file", .data_length = 4), EPROTO);
    assert_refused(ASK(OPEN_MANY, .data = message + 1024, .data_length = GOFER_DATA_MAX + 1),
                   EPROTO);
    assert_refused(peer_ask(peer.first_channel, (struct question){.head.op = GOFER_STAT}), EPROTO);
    assert_served(ASK(STAT, .path = "file"));
}

static void assert_start_fails(int tree, const char *reason)
{
    struct gofer_failure failure;
    assert_int_equal(read(peer.control, &failure, sizeof(failure)), sizeof(failure));
    assert_int_equal(failure.tree, tree);
    assert_non_null(strstr(failure.reason, reason));
    peer_stop();
}

TEST(a_policy_that_cannot_be_served_is_reported)
{
    make_file("tree/dir/file");
    assert_ok(mkfifo("fifo", 0644));
    SPAWN(GOFER_READ, "@/tree", GOFER_READ, "@/none");
    assert_start_fails(1, "No such file");
    SPAWN(GOFER_READ, "@/fifo");
    assert_start_fails(0, "neither a directory nor a regular file");
    SPAWN(GOFER_READ, "@/tree/dir", GOFER_HIDE, "@/tree");
    assert_start_fails(0, "hidden");
    SPAWN(GOFER_READ, "@/tree", GOFER_HIDE, "@/tree/../x");
    assert_start_fails(-1, "\"..\"");
    SPAWN("unknown", "@/tree");
    assert_start_fails(-1, "unknown");
}

TEST(the_sentry_is_killed_when_the_supervisor_dies)
{
    make_file("tree/file");
    pid_t sentry = fork();
    assert_ok(sentry);
    if (sentry == 0)
        _exit(pause());
    assert_ok(setpgid(sentry, sentry));
    START(GOFER_READ, "@/tree");
    struct gofer_sentry_notice notice = {sentry};
    assert_int_equal(write(peer.control, &notice, sizeof(notice)), sizeof(notice));
    peer_stop();
    assert_killed(sentry, SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GOFER_TEST(a_walk_describes_each_step_and_opens_the_file),
        GOFER_TEST(paths_cannot_leave_the_tree),
        GOFER_TEST(links_are_read_and_never_followed),
        GOFER_TEST(a_directory_that_was_moved_out_is_out_of_reach),
        GOFER_TEST(only_regular_files_are_opened),
        GOFER_TEST(hidden_paths_and_patterns_are_not_there),
        GOFER_TEST(a_hidden_file_stays_hidden_under_other_names),
        GOFER_TEST(an_allowlist_shows_nothing_else),
        GOFER_TEST(a_system_tree_shows_what_every_user_may_read),
        GOFER_TEST(a_single_file_is_a_tree),
        GOFER_TEST(kernel_filesystems_are_not_entered),
        GOFER_TEST(a_long_listing_comes_in_parts),
        GOFER_TEST(events_leave_out_hidden_names),
        GOFER_TEST(memory_is_reopened_but_files_are_not),
        GOFER_TEST(malformed_requests_are_refused_and_the_gofer_goes_on),
        GOFER_TEST(a_policy_that_cannot_be_served_is_reported),
        GOFER_TEST(the_sentry_is_killed_when_the_supervisor_dies),
    };
    return peer_run_tests(tests, ARRAY_SIZE(tests));
}
