/* The gofer keeps sealed generations as they are, whatever the sentry asks or still holds. */
#include <sys/mman.h>

#include "tests/unit/gofer_peer.h"

#define OLD "pool/000000000000000a"
#define NEW "pool/000000000000000b"
#define STRANGER "pool/000000000000000c"

static void make_generation(const char *journal)
{
    make_file(journal);
    assert_ok(truncate(journal, 0));
}

static void start(void)
{
    make_generation(OLD "/journal");
    make_generation(NEW "/journal");
    make_file(STRANGER "/7");
    assert_ok(symlink(basename(OLD), NEW "/parent"));
    const char *volume = "@/" OLD;
    START(GOFER_WRITE, "@", GOFER_HIDE, "@/pool", GOFER_VOLUME, volume);
}

static void seal(void)
{
    assert_ok(symlink(basename(NEW), OLD "/next"));
    assert_served(ASK(VOLUME_SEAL));
    assert_false(exists(OLD "/next"));
}

static int open_blob(int64_t id, uint32_t access)
{
    assert_served(ASK(BLOB_OPEN, .head.offset = id, .head.mode = access, .head.length = INT64_MAX,
                      .head.flags = GOFER_WHOLE));
    return fd_take(&peer.fds[0]);
}

static void write_blob(int64_t id, const char *text)
{
    AUTO(fd) int fd = open_blob(id, O_RDWR);
    assert_int_equal(pwrite(fd, text, strlen(text), 0), strlen(text));
}

static void assert_holds(const char *path, const char *text)
{
    char found[16] = "";
    AUTO(fd) int fd = open(path, O_RDONLY);
    assert_ok(read(fd, found, sizeof(found) - 1));
    assert_string_equal(found, text);
}

static void only_the_supervisor_allows_a_seal(UNUSED void **state)
{
    start();
    assert_refused(ASK(VOLUME_SEAL), EPERM);
    seal();
    assert_refused(ASK(VOLUME_SEAL), EPERM);
}

static void what_was_lent_before_a_seal_does_not_reach_it(UNUSED void **state)
{
    start();
    write_blob(1, "old");
    write_blob(2, "old");
    AUTO(fd) int kept = open_blob(1, O_RDWR);
    int mapped = open_blob(2, O_RDWR);
    char *memory = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, mapped, 0);
    close(mapped);
    /* Enough others that the gofer looks through what it has lent. */
    for (int64_t id = 3; id < 600; id++)
        close(open_blob(id, O_RDWR));
    assert_true(ASK(LOCK, .head.flags = GOFER_WHOLE, .head.mode = F_UNLCK, .sent = kept) < 0);
    seal();

    assert_int_equal(pwrite(kept, "new", 3, 0), 3);
    memory[0] = 'O';
    assert_ok(munmap(memory, 3));
    assert_holds(OLD "/1", "old");
    assert_holds(OLD "/2", "old");
    assert_holds(NEW "/1", "new");
    assert_holds(NEW "/2", "Old");
    assert_false(exists(NEW "/3"));
}

static void no_request_changes_a_sealed_generation(UNUSED void **state)
{
    start();
    write_blob(1, "old");
    assert_served(ASK(JOURNAL_WRITE, .data = "old", .data_length = 3));
    assert_served(ASK(JOURNAL_WRITE, .head.flags = GOFER_DRAFT, .data = "bad", .data_length = 3));
    seal();

    assert_refused(ASK(JOURNAL_REPLACE), ECANCELED);
    assert_served(ASK(JOURNAL_WRITE, .data = "new", .data_length = 3));
    assert_served(ASK(JOURNAL_OPEN, .head.offset = 1));
    assert_int_equal(fcntl(peer.fds[0], F_GETFL) & O_ACCMODE, O_RDONLY);
    AUTO(fd) int reader = open_blob(1, O_RDONLY);
    assert_int_equal(fcntl(reader, F_GETFL) & O_ACCMODE, O_RDONLY);
    assert_true(ASK(OPEN, .head.mode = O_RDWR, .sent = reader) < 0);
    assert_true(ASK(SETATTR, .head.flags = GOFER_SET_SIZE, .sent = reader) < 0);
    assert_served(ASK(BLOB_REMOVE, .data = (const char *)&(uint64_t){1}, .data_length = 8));
    write_blob(1, "O");

    assert_holds(OLD "/journal", "old");
    assert_holds(OLD "/1", "old");
    assert_holds(NEW "/journal", "new");
    assert_holds(NEW "/1", "Old");
}

static void nothing_outside_the_chain_is_named(UNUSED void **state)
{
    start();
    assert_refused(ASK(BLOB_OPEN, .head.offset = 7), ENOENT);
    assert_refused(ASK(BLOB_OPEN, .head.offset = -1), EPROTO);
    assert_refused(ASK(BLOB_OPEN, .head.offset = 7, .head.tree = 1), EPROTO);
    assert_refused(ASK(JOURNAL_OPEN, .head.offset = 1), ENOENT);
    assert_refused(ASK(JOURNAL_OPEN, .head.offset = -1), ENOENT);
    assert_refused(ASK(JOURNAL_WRITE, .head.offset = 1, .data = "x", .data_length = 1), EPROTO);
    assert_refused(ASK(STAT, .path = STRANGER "/7"), ESTALE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GOFER_TEST(only_the_supervisor_allows_a_seal),
        GOFER_TEST(what_was_lent_before_a_seal_does_not_reach_it),
        GOFER_TEST(no_request_changes_a_sealed_generation),
        GOFER_TEST(nothing_outside_the_chain_is_named),
    };
    return peer_run_tests(tests, ARRAY_SIZE(tests));
}
