/* Whatever a sentry asks, it changes nothing that the policy does not let it. */
#include <sys/file.h>

#include "tests/unit/gofer_peer.h"

static int64_t make(const char *dir, const char *name, uint32_t type)
{
    return ASK(CREATE, .path = dir, .name = name, .other_name = "target", .head.mode = type | 0755);
}

static int64_t move(const char *name, const char *new_name, uint32_t flags)
{
    return ASK(RENAME, .name = name, .other_name = new_name, .head.mode = flags);
}

static uint32_t mode_of(const char *path)
{
    struct stat status;
    assert_ok(lstat(path, &status));
    return status.st_mode & ALLPERMS;
}

/* The file that `question` names must be safe from every request. */
static void assert_unchangeable(struct question question)
{
    static const struct gofer_request changes[] = {
        {.op = GOFER_OPEN, .mode = O_WRONLY},
        {.op = GOFER_OPEN, .mode = O_RDWR},
        {.op = GOFER_SETATTR, .flags = GOFER_SET_MODE},
        {.op = GOFER_SETATTR, .flags = GOFER_SET_SIZE},
        {.op = GOFER_SETATTR, .flags = GOFER_SET_MTIME},
        {.op = GOFER_SET_XATTR},
        {.op = GOFER_SET_XATTR, .flags = GOFER_UNSET},
        {.op = GOFER_LINK},
        {.op = GOFER_LOCK, .flags = GOFER_WHOLE, .mode = F_WRLCK},
    };
    uint32_t tree = question.head.tree;
    question.name = "user.note";
    question.other_name = "alias";
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        question.head = changes[i];
        question.head.tree = tree;
        assert_refused(peer_ask(peer.channel, question), EROFS);
    }
}

/* The same for `name` in `dir` of tree 0, and for the names around it. */
static void assert_read_only(const char *dir, const char *name)
{
    char path[PATH_MAX];
    IGNORE(snprintf(path, sizeof(path), "%s/%s", dir, name));
    assert_unchangeable((struct question){.path = path});
    AUTO(fd) int reader = peer_open(0, path, O_RDONLY);
    assert_unchangeable((struct question){.sent = reader});
    assert_refused(make(dir, "new", S_IFREG), EROFS);
    assert_refused(make(dir, "", S_IFREG), EROFS);
    assert_refused(ASK(REMOVE, .path = dir, .name = name), EROFS);
    assert_refused(ASK(RENAME, .path = dir, .name = name, .other_name = "moved"), EROFS);
    assert_refused(ASK(RENAME, .name = "spare", .other_path = dir, .other_name = name), EROFS);
    assert_refused(ASK(LINK, .path = "spare", .other_path = dir, .other_name = "new"), EROFS);
}

TEST(a_writable_tree_takes_changes)
{
    make_file("tree/file");
    START(GOFER_WRITE, "@/tree");
    assert_served(make("", "dir", S_IFDIR));
    assert_served(make("dir", "fifo", S_IFIFO));
    assert_served(make("dir", "link", S_IFLNK));
    assert_served(ASK(LINK, .path = "file", .other_path = "dir", .other_name = "alias"));
    assert_served(move("dir", "moved", 0));
    assert_refused(move("file", "moved", RENAME_NOREPLACE), EEXIST);
    assert_served(ASK(SETATTR, .path = "file", .head.flags = GOFER_SET_MODE, .head.mode = 0600));
    assert_served(ASK(REMOVE, .name = "file"));
    assert_int_equal(gofer_record_attr(peer_record_after(NULL))->nlink, 1);
    assert_int_equal(mode_of("tree/moved/alias"), 0600);
    assert_true(exists("tree/moved/fifo") && exists("tree/moved/link"));
}

TEST(a_read_only_tree_takes_none)
{
    make_file("tree/dir/file");
    make_file("tree/spare");
    START(GOFER_READ, "@/tree");
    assert_read_only("dir", "file");
}

TEST(a_read_only_tree_stays_so_inside_a_writable_one)
{
    make_file("tree/a/kept/file");
    make_file("tree/a/kept/inner/file");
    make_file("tree/spare");
    START(GOFER_WRITE, "@/tree", GOFER_READ, "@/tree/a/kept", GOFER_WRITE, "@/tree/a/kept/inner");
    assert_read_only("a/kept", "file");
    assert_refused(move("a", "b", 0), EBUSY);
    AUTO(fd) int reader = peer_open(1, "file", O_RDONLY);
    for (uint32_t tree = 0; tree < 3; tree++)
        assert_unchangeable((struct question){.head.tree = tree, .sent = reader});
    assert_served(ASK(OPEN, .head.tree = 2, .path = "file", .head.mode = O_RDWR));
}

TEST(a_protected_path_and_its_ancestors_stay_in_place)
{
    make_file("tree/.git/hooks/commit");
    make_file("tree/other/hooks/commit");
    make_file("tree/spare");
    START(GOFER_WRITE, "@/tree", GOFER_PROTECT, "@/tree/.git/hooks");
    assert_read_only(".git/hooks", "commit");
    assert_refused(move(".git", "moved", 0), EBUSY);
    assert_refused(move("other", ".git", RENAME_EXCHANGE), EBUSY);
    assert_refused(ASK(REMOVE, .name = ".git", .head.mode = S_IFDIR), EBUSY);
    assert_served(make(".git", "index", S_IFREG));
}

TEST(a_protected_path_that_is_missing_cannot_be_made)
{
    make_file("tree/other/hooks/commit");
    make_file("tree/file");
    START(GOFER_WRITE, "@/tree", GOFER_PROTECT, "@/tree/.git/hooks");
    assert_refused(make("", ".git", S_IFLNK), EROFS);
    assert_refused(make("", ".git", S_IFREG), EROFS);
    assert_refused(ASK(LINK, .path = "file", .other_name = ".git"), EROFS);
    assert_refused(move("other", ".git", 0), EBUSY);
    assert_false(exists("tree/.git"));
    assert_served(make("", ".git", S_IFDIR));
    assert_refused(make(".git", "hooks", S_IFDIR), EROFS);
    assert_refused(ASK(MAY_CHANGE, .path = ".git", .name = "hooks"), EROFS);
    assert_served(ASK(MAY_CHANGE, .path = ".git", .name = "index"));
    assert_false(exists("tree/.git/hooks"));
}

TEST(a_protected_file_is_safe_under_its_other_names)
{
    make_file("tree/config");
    assert_ok(link("tree/config", "tree/twin"));
    START(GOFER_WRITE, "@/tree", GOFER_PROTECT, "@/tree/config");
    assert_unchangeable((struct question){.path = "twin"});
}

TEST(hidden_files_cannot_be_touched_or_uncovered)
{
    make_file("tree/keys/a.key");
    make_file("tree/app1/token");
    make_file("tree/deep/.env");
    make_file("tree/file");
    START(GOFER_WRITE, "@/tree", GOFER_HIDE_GLOB, "@/tree/keys/*.key", GOFER_HIDE_GLOB,
          "@/tree/app*/token", GOFER_HIDE_GLOB, "@/tree/**/.env");
    assert_refused(ASK(REMOVE, .path = "keys", .name = "a.key"), EACCES);
    assert_refused(ASK(RENAME, .path = "keys", .name = "a.key", .other_name = "out"), EACCES);
    assert_refused(ASK(RENAME, .name = "file", .other_path = "keys", .other_name = "a.key"),
                   EACCES);
    assert_refused(ASK(LINK, .path = "keys/a.key", .other_name = "out"), ESTALE);
    assert_refused(make("keys", "b.key", S_IFREG), EACCES);
    assert_refused(move("keys", "moved", 0), EBUSY);
    assert_refused(move("app1", "moved", 0), EBUSY);
    assert_refused(move("file", "app1", RENAME_EXCHANGE), EBUSY);

    /* Where the same rules hold, a move uncovers nothing. */
    assert_served(move("app1", "app2", 0));
    assert_served(move("deep", "deeper", 0));
    assert_refused(ASK(WALK, .name = "app2/token"), ENOENT);
    assert_refused(ASK(WALK, .name = "deeper/.env"), ENOENT);
}

TEST(changes_do_not_go_through_links)
{
    make_file("tree/file");
    make_file("outside/victim");
    assert_ok(symlink("../outside", "tree/out"));
    assert_ok(symlink("../outside/victim", "tree/link"));
    START(GOFER_WRITE, "@/tree");
    assert_refused(make("out", "new", S_IFREG), ENOTDIR);
    assert_refused(make("", "../outside/new", S_IFREG), EPROTO);
    assert_refused(ASK(CREATE, .name = "link", .head.mode = S_IFREG, .head.flags = GOFER_AND_OPEN),
                   EEXIST);
    assert_refused(ASK(RENAME, .name = "file", .other_path = "out", .other_name = "new"), ENOTDIR);
    assert_refused(ASK(SETATTR, .path = "link", .head.flags = GOFER_SET_MODE), EOPNOTSUPP);
    assert_refused(ASK(SETATTR, .path = "link", .head.flags = GOFER_SET_SIZE), EACCES);
    assert_refused(ASK(SET_XATTR, .path = "link", .name = "user.note"), EPERM);
    assert_served(ASK(SETATTR, .path = "link", .head.flags = GOFER_SET_MTIME));
    assert_served(ASK(LINK, .path = "link", .other_name = "twin"));

    struct stat status;
    assert_ok(stat("outside/victim", &status));
    assert_true(status.st_mtime != 0 && status.st_nlink == 1 && status.st_size > 0);
    assert_false(exists("outside/new"));
}

TEST(a_descriptor_names_only_files_of_a_writable_tree)
{
    make_file("tree/file");
    make_file("tree-sibling/file");
    START(GOFER_WRITE, "@/tree");
    AUTO(fd) int outside = open("tree-sibling/file", O_RDWR);
    assert_unchangeable((struct question){.sent = outside});
    AUTO(fd) int directory = open("tree", O_RDONLY);
    assert_refused(ASK(LIST, .sent = directory), EPROTO);

    AUTO(fd) int unlinked = peer_open(0, "file", O_RDONLY);
    assert_served(ASK(REMOVE, .name = "file"));
    assert_served(ASK(SETATTR, .sent = unlinked, .head.flags = GOFER_SET_MODE, .head.mode = 0600));
    assert_served(ASK(OPEN, .sent = unlinked, .head.mode = O_RDWR));

    assert_served(make("", "", S_IFREG));
    AUTO(fd) int nameless = fd_take(&peer.fds[0]);
    assert_served(ASK(LINK, .sent = nameless, .other_name = "named"));
    assert_true(exists("tree/named"));
}

TEST(a_protected_file_that_the_host_removed_stays_protected)
{
    make_file("tree/spare");
    START(GOFER_WRITE, "@/tree", GOFER_PROTECT, "@/tree/config");
    make_file("tree/config");
    AUTO(fd) int reader = peer_open(0, "config", O_RDONLY);
    assert_ok(link("tree/config", "backup"));
    assert_ok(unlink("tree/config"));
    assert_unchangeable((struct question){.sent = reader});
}

TEST(no_privileged_file_is_made)
{
    make_file("tree/file");
    make_file("tree/program");
    assert_ok(chmod("tree/program", S_ISUID | 0755));
    START(GOFER_WRITE, "@/tree");
    assert_refused(make("", "device", S_IFCHR), EPERM);
    assert_refused(ASK(SETATTR, .path = "file", .head.flags = GOFER_SET_OWNER), EPERM);
    assert_refused(move("file", "moved", RENAME_WHITEOUT), EINVAL);
    assert_served(make("", "new", S_IFREG | S_ISUID | S_ISGID));
    assert_int_equal(mode_of("tree/new"), 0755);
    assert_refused(ASK(SETATTR, .path = "file", .head.flags = GOFER_SET_MODE, .head.mode = 04755),
                   EPERM);
    assert_refused(ASK(SET_XATTR, .path = "file", .name = "security.capability"), EOPNOTSUPP);
    assert_served(ASK(OPEN, .path = "program", .head.mode = O_RDWR));
    assert_int_equal(mode_of("tree/program"), 0755);
}

TEST(locks_hold_against_host_processes)
{
    make_file("tree/file");
    START(GOFER_WRITE, "@/tree");
    AUTO(fd) int guest = peer_open(0, "file", O_RDWR);
    AUTO(fd) int host = open("tree/file", O_RDWR);
    assert_served(ASK(LOCK, .sent = guest, .head.flags = GOFER_WHOLE, .head.mode = F_WRLCK));
    assert_fails(flock(host, LOCK_SH | LOCK_NB), EWOULDBLOCK);

    assert_ok(fcntl(host, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 5, .l_len = 2}));
    assert_refused(ASK(LOCK, .sent = guest, .head.mode = F_RDLCK), EAGAIN);
    assert_served(ASK(TEST_LOCK, .sent = guest, .head.mode = F_RDLCK));
    assert_int_equal(((const struct gofer_lock_range *)peer_body())->start, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GOFER_TEST(a_writable_tree_takes_changes),
        GOFER_TEST(a_read_only_tree_takes_none),
        GOFER_TEST(a_read_only_tree_stays_so_inside_a_writable_one),
        GOFER_TEST(a_protected_path_and_its_ancestors_stay_in_place),
        GOFER_TEST(a_protected_path_that_is_missing_cannot_be_made),
        GOFER_TEST(a_protected_file_is_safe_under_its_other_names),
        GOFER_TEST(hidden_files_cannot_be_touched_or_uncovered),
        GOFER_TEST(changes_do_not_go_through_links),
        GOFER_TEST(a_descriptor_names_only_files_of_a_writable_tree),
        GOFER_TEST(a_protected_file_that_the_host_removed_stays_protected),
        GOFER_TEST(no_privileged_file_is_made),
        GOFER_TEST(locks_hold_against_host_processes),
    };
    return peer_run_tests(tests, ARRAY_SIZE(tests));
}
