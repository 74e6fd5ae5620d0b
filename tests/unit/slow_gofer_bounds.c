/* The gofer's limits, which only a sentry that was taken over or a huge tree would meet. */
#include <sys/mman.h>

#include "tests/unit/caps.h"
#include "tests/unit/gofer_peer.h"

#define GENERATION "pool/000000000000000a"
#define MAPPINGS_PER_HOLDER 30000

static int64_t ask_for_channel(void)
{
    return peer_ask(peer.first_channel,
                    (struct question){.head = {.op = GOFER_CHANNEL, .offset = -1}});
}

TEST(there_are_at_most_1024_channels)
{
    make_file("file");
    START(GOFER_READ, "@");
    for (int i = 1; i < 1024; i++)
        assert_served(ask_for_channel());
    assert_refused(ask_for_channel(), EMFILE);
    assert_served(ASK(STAT, .path = "file"));
}

static long watches_of_host(void)
{
    char text[32] = "";
    AUTO(fd) int fd = open("/proc/sys/fs/inotify/max_user_watches", O_RDONLY);
    assert_ok(read(fd, text, sizeof(text) - 1));
    return strtol(text, NULL, 10);
}

TEST(there_are_at_most_131072_watches)
{
    if (watches_of_host() < 150000)
        skip();
    START(GOFER_READ, "@");
    int count = 0;
    for (int64_t result = 1; result > 0 && count<140000; count += result> 0) {
        char name[16];
        (void)snprintf(name, sizeof(name), "%d", count);
        assert_ok(mknod(name, S_IFREG | 0644, 0));
        result = ASK(WATCH, .path = name);
        assert_true(result > 0 || result == -ENOSPC);
    }
    assert_int_equal(count, 131072);
}

static int64_t borrow(int64_t id)
{
    return ASK(BLOB_OPEN, .head.offset = id, .head.mode = O_RDWR, .head.length = INT64_MAX,
               .head.flags = GOFER_WHOLE);
}

/* Leaves the mappings in `area` to a child, which lives until the pipe is closed. */
static void hand_to_holder(char *area, const int alive[2])
{
    pid_t child = fork();
    if (child == 0)
        _exit(close(alive[1]) < 0 || read(alive[0], &(char){0}, 1) != 0);
    assert_ok(child);
    assert_true(mmap(area, MAPPINGS_PER_HOLDER * PAGE_BYTES, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == area);
}

TEST(at_most_131072_blobs_are_lent)
{
    make_file(GENERATION "/journal");
    assert_ok(truncate(GENERATION "/journal", 0));
    const char *volume = "@/" GENERATION;
    START(GOFER_VOLUME, volume);
    int alive[2];
    assert_ok(pipe(alive));
    const size_t size = MAPPINGS_PER_HOLDER * PAGE_BYTES;
    char *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int64_t id = 1; id <= 131072; id++) {
        assert_served(borrow(id));
        char *place = area + id % MAPPINGS_PER_HOLDER * PAGE_BYTES;
        assert_true(mmap(place, 1, PROT_READ, MAP_SHARED | MAP_FIXED, peer.fds[0], 0) == place);
        if (place == area)
            hand_to_holder(area, alive);
    }
    assert_refused(borrow(131073), ENFILE);

    assert_ok(close(alive[1]));
    for (int i = 0; i < 131072 / MAPPINGS_PER_HOLDER; i++)
        assert_ok(wait(NULL));
    assert_served(borrow(131073));
    assert_ok(close(alive[0]));
    assert_ok(munmap(area, size));
}

/* The limits are the same in namespaces, so once is enough. */
int main(void)
{
    const struct CMUnitTest tests[] = {
        GOFER_TEST(there_are_at_most_1024_channels),
        GOFER_TEST(there_are_at_most_131072_watches),
        GOFER_TEST(at_most_131072_blobs_are_lent),
    };
    cap_memory_and_cpu_time();
    return !find_built(GOFER_PROGRAM, peer.program) || cmocka_run_group_tests(tests, NULL, NULL);
}
