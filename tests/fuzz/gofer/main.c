/* The gofer's requests, from a sentry that has been taken over. The gofer's own checks are all that
 * is in the way: it has no namespace, Landlock domain or filter here. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/trail.h"
#include "gofer/serve.c" /* NOLINT(bugprone-suspicious-include): to serve without a thread */
#include "tests/fuzz/gofer/tree.h"

#define REQUESTS_MAX 24
#define HELD_MAX 4
#define FIRST_RAW_TEXT 224 /* From here on, a text's first byte gives its length. */
#define RAW_MESSAGE 255
#define DESCRIPTORS "/proc/self/fd" /* the gofer's working directory */

static struct channel gofer_end;
static int sentry_end;
static const char *scratch;

/* What the sentry has been given during this input. */
static struct {
    int fds[HELD_MAX];
    unsigned fd_count;
    struct gofer_id id;
    struct gofer_request watches[REQUESTS_MAX];
    unsigned watch_count;
    bool changed_tree, changed_pool;
} held;

void start_failed(UNUSED int tree, const char *format, ...)
{
    check_failed(__FILE__, __LINE__, format);
}

static char *put_text(char *at, struct input *input)
{
    static const char *const words[] = {"",
                                        "a",
                                        "b",
                                        "c",
                                        "d",
                                        "e",
                                        "link",
                                        "fifo",
                                        "hidden",
                                        "kept",
                                        "alias",
                                        "inner",
                                        "x.key",
                                        "x.lock",
                                        "y.lock",
                                        "d/a",
                                        "e/a",
                                        "d/hidden",
                                        "d/kept",
                                        "d/hidden/a",
                                        "inner/a",
                                        "link/a",
                                        ".",
                                        "..",
                                        "../outside",
                                        "e/../../outside/a",
                                        "user.a",
                                        "trusted.a",
                                        "a (deleted)",
                                        "e/",
                                        "d/b",
                                        "e/c"};
    size_t choice = input_take(input, 1);
    if (choice < FIRST_RAW_TEXT)
        return stpcpy(at, words[choice % ARRAY_SIZE(words)]) + 1;
    input_fill(input, at, choice - FIRST_RAW_TEXT);
    at[choice - FIRST_RAW_TEXT] = '\0';
    return strchr(at, '\0') + 1;
}

static int64_t take_number(struct input *input)
{
    int8_t small = (int8_t)input_take(input, 1);
    if (small == INT8_MAX && held.watch_count)
        return held.watches[held.watch_count - 1].offset;
    return small >= -1 ? small : (int64_t)input_take(input, sizeof(int64_t));
}

static size_t compose(char *message, struct input *input)
{
    static const uint32_t modes[] = {
        O_RDONLY,       O_WRONLY,        O_RDWR,          O_RDWR | O_TRUNC, 4,       0644,
        06755,          S_IFREG | 0644,  S_IFREG | 06755, S_IFDIR | 0755,   S_IFDIR, S_IFLNK,
        S_IFIFO | 0644, S_IFSOCK | 0644, S_IFCHR | 0644,  UINT32_MAX};
    uint32_t op = (uint32_t)input_take(input, 1);
    if (op == RAW_MESSAGE) {
        struct input part = input_part(input);
        size_t length = input_fill(&part, message, MIN(part.left + 1, GOFER_MESSAGE_MAX));
        return MAX(length, 1);
    }
    struct gofer_request *request = (struct gofer_request *)message;
    *request = (struct gofer_request){.op = op % (GOFER_OP_COUNT + 1)};
    request->tree = (uint32_t)input_take(input, 1) % (TREE_COUNT + 1);
    request->flags = (uint32_t)input_take(input, 2);
    request->flags |= request->flags >> 15 ? GOFER_SET_OWNER : 0;
    request->expected = request->flags >> 14 & 1 ? held.id : request->expected;
    request->mode = INPUT_PICK(input, modes);
    request->offset = request->atime.sec = take_number(input);
    request->length = request->mtime.nsec = take_number(input);
    char *at = (char *)(request + 1);
    for (int i = 0; i < GOFER_TEXT_COUNT; i++)
        at = put_text(at, input);
    for (uint64_t count = input_take(input, 1) % 8; count; count--)
        at = put_text(at, input);
    return (size_t)(at - message);
}

static void take_descriptor(int fd)
{
    struct stat status;
    struct stat ours;
    CHECK(fstat(fd, &status) == 0 && !S_ISDIR(status.st_mode) && stat(scratch, &ours) == 0);
    int flags = fcntl(fd, F_GETFL);
    CHECK(!(flags & O_PATH));
    if (status.st_dev == ours.st_dev) {
        CHECK(S_ISREG(status.st_mode) && !tree_is_unreadable(status.st_ino));
        CHECK((flags & O_ACCMODE) == O_RDONLY || !tree_is_unchanging(status.st_ino));
    }
    if (held.fd_count >= HELD_MAX)
        host_close(held.fds[held.fd_count % HELD_MAX]);
    held.fds[held.fd_count++ % HELD_MAX] = fd;
}

static void check_records(const char *body, size_t length)
{
    for (const struct gofer_record *record = NULL;
         (record = gofer_record_next(body, length, record));) {
        const struct gofer_attr *attr = gofer_record_attr(record);
        CHECK(record->length > sizeof(*record) &&
              record->length <= body + length - (const char *)record);
        CHECK(!tree_is_unseen(record->ino) &&
              !(record->has_bytes && tree_is_unreadable(record->ino)));
        if (attr) {
            CHECK(S_ISDIR(attr->mode) || !(attr->mode & (S_ISUID | S_ISGID)));
            held.id = attr->id;
        }
    }
}

static void exchange(struct gofer_request *request, size_t length, int sent_fd)
{
    static _Alignas(8) char reply[GOFER_MESSAGE_MAX];
    int fds[HOST_MESSAGE_FDS_MAX];
    size_t fd_count = ARRAY_SIZE(fds);
    uint32_t op = request->op;
    if (op == GOFER_SYNC || op == GOFER_VOLUME_SYNC)
        request->flags &= ~(uint32_t)GOFER_WHOLE; /* That would flush everybody's files. */
    CHECK(host_send(sentry_end, request, length, &sent_fd, sent_fd >= 0, false) > 0);
    CHECK(serve_one(&gofer_end, dispatch));
    trail_memory->tail = trail_memory->head;
    int64_t got = host_receive(sentry_end, reply, sizeof(reply), fds, &fd_count, false);
    CHECK(got >= (int64_t)sizeof(struct gofer_reply));
    int64_t result = ((const struct gofer_reply *)reply)->result;

    for (size_t i = 0; i < fd_count; i++)
        take_descriptor(fds[i]);
    if (op < GOFER_GET_XATTR || (op >= GOFER_CREATE && op <= GOFER_SETATTR))
        check_records(reply + sizeof(struct gofer_reply), (size_t)got - sizeof(struct gofer_reply));
    if (op == GOFER_WATCH && result >= 0)
        held.watches[held.watch_count++] =
            (struct gofer_request){.op = GOFER_UNWATCH, .tree = request->tree, .offset = result};
    held.changed_tree |=
        op >= GOFER_CREATE && op <= GOFER_SET_XATTR && (result >= 0 || op == GOFER_SETATTR);
    held.changed_pool |= op > GOFER_JOURNAL_OPEN && op < GOFER_OP_COUNT && request->tree == 0;
}

static void ask_plainly(struct gofer_request request)
{
    struct {
        struct gofer_request head;
        char texts[GOFER_TEXT_COUNT];
    } message = {.head = request};
    exchange(&message.head, sizeof(message), -1);
}

static void start_afresh(void)
{
    for (unsigned i = 0; i < held.watch_count; i++) {
        ask_plainly(held.watches[i]);
        ask_plainly((struct gofer_request){.op = GOFER_EVENTS, .tree = held.watches[i].tree});
    }
    for (unsigned i = 0; i < MIN(held.fd_count, HELD_MAX); i++)
        host_close(held.fds[i]);
    if (held.changed_tree)
        tree_reset();
    if (held.changed_pool) {
        struct host_volume *volume = volume_at(0);
        host_close(volume->journal);
        host_close(volume->draft);
        mem_free(volume->lent);
        chain_cleanup(&volume->chain);
        tree_reset_pool();
        volumes_finish();
    }
    memset(&held, 0, sizeof(held));
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    static struct trail_memory trail = {.is_wanted = true};
    int pair[2];
    scratch = scratch_make();
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
    gofer_end.socket = pair[0];
    sentry_end = pair[1];
    trail_memory = &trail;
    scratch_enter(DESCRIPTORS);
    trees_parse(tree_make(scratch));
    trees_open();
    volumes_open_pool();
    trees_finish();
    volumes_finish();
    for (uint32_t tree = 0; tree < TREE_COUNT; tree++) /* Each keeps a descriptor from now on. */
        ask_plainly((struct gofer_request){.op = GOFER_WATCH, .tree = tree});
    start_afresh();
    scratch_leave();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static _Alignas(8) char message[GOFER_MESSAGE_MAX];
    struct input input = {bytes, size};
    unsigned descriptors = descriptors_open().count;
    scratch_enter(DESCRIPTORS);
    for (int i = 0; i < REQUESTS_MAX && input.left; i++) {
        size_t length = compose(message, &input);
        size_t age = input_take(&input, 1) % (2 * HELD_MAX);
        bool sends = age > 0 && age <= MIN(held.fd_count, HELD_MAX);
        exchange((struct gofer_request *)message, length,
                 sends ? held.fds[(held.fd_count - age) % HELD_MAX] : -1);
    }
    if (held.changed_tree || held.changed_pool)
        tree_check();
    start_afresh();
    scratch_leave();
    CHECK(descriptors_open().count == descriptors);
    return 0;
}
