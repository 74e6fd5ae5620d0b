/* Runs one input, and then releases all that it took. The library is linked with --wrap for the
 * functions here whose names start with __wrap_. */
#include <json-c/json.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/cli/session.h"
#include "tests/fuzz/snapshot.h"

#define HELD_MAX (1 << 20)

/* In the order of making. */
static struct held {
    void *start; /* NULL once it has been released */
    size_t mapped_bytes;
    bool is_json;
} held[HELD_MAX];
static size_t held_count;
static const char *scratch;
static jmp_buf way_out;
static bool is_exit_forbidden;
static void (*last_check)(void);

void check_harmless(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        CHECK((byte >= ' ' && byte != 0x7f) || byte == '\n' || byte == '\t');
        CHECK(byte != 0xc2 || i + 1 == length || (unsigned char)text[i + 1] >= 0xa0);
    }
}

void forbid_exit(void)
{
    is_exit_forbidden = true;
}

void finish_with(void (*check)(void))
{
    last_check = check;
}

static void *hold(struct held thing)
{
    CHECK(held_count < HELD_MAX);
    held[held_count] = thing;
    held_count += thing.start != NULL;
    return thing.start;
}

static void *hold_block(void *block)
{
    return hold((struct held){.start = block});
}

static void let_go(const void *start)
{
    size_t end = held_count;
    while (start && end && held[end - 1].start != start)
        end--;
    if (start && end)
        held[end - 1].start = NULL;
    while (held_count && !held[held_count - 1].start)
        held_count--;
}

static void release_all(void)
{
    while (held_count) {
        struct held thing = held[--held_count];
        if (thing.mapped_bytes)
            munmap(thing.start, thing.mapped_bytes);
        else if (!thing.is_json)
            free(thing.start);
        while (thing.is_json && !json_object_put(thing.start))
            continue;
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__wrap_malloc(size_t size)
{
    return hold_block(malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return hold_block(calloc(count, size));
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
    let_go(old);
    return hold_block(reallocarray(old, count, size));
}

void *__wrap_realloc(void *old, size_t size)
{
    return __wrap_reallocarray(old, 1, size);
}

void __wrap_free(void *block)
{
    let_go(block);
    free(block);
}

int __wrap_vasprintf(char **text, const char *format, va_list arguments)
{
    int length = vasprintf(text, format, arguments);
    hold_block(length < 0 ? NULL : *text);
    return length;
}

int __wrap___vasprintf_chk(char **text, UNUSED int flag, const char *format, va_list arguments)
{
    return __wrap_vasprintf(text, format, arguments);
}

char *__wrap_getcwd(char *room, size_t size)
{
    return room ? getcwd(room, size) : hold_block(getcwd(NULL, size));
}

/* Inputs name any path, and must learn nothing of this host. */
char *__wrap_realpath(const char *path, char *room)
{
    errno = ENOENT;
    if (strncmp(path, scratch, strlen(scratch)) != 0)
        return NULL;
    return room ? realpath(path, room) : hold_block(realpath(path, NULL));
}

void *__wrap_mmap(void *addr, size_t length, int prot, int flags, int fd, off_t offset)
{
    void *start = mmap(addr, length, prot, flags, fd, offset);
    return start == MAP_FAILED ? start : hold((struct held){start, .mapped_bytes = length});
}

json_object *__wrap_json_tokener_parse_ex(json_tokener *tokener, const char *text, int length)
{
    json_object *root = json_tokener_parse_ex(tokener, text, length);
    return hold((struct held){json_object_get(root), .is_json = true});
}

_Noreturn void __wrap_exit(UNUSED int status)
{
    CHECK(!is_exit_forbidden);
    longjmp(way_out, 1);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    scratch = scratch_make();
    CHECK(setenv("HOME", scratch, 1) == 0 && setenv("STOCKADE_HOME", "state", 1) == 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct snapshot data;
    snapshot_restore(&data);
    const struct descriptors before = descriptors_open();
    is_exit_forbidden = false;
    scratch_enter(scratch);
    if (!setjmp(way_out))
        session_run(&(struct input){bytes, size}, scratch);
    is_exit_forbidden = true;
    if (last_check)
        TAKE(last_check)();
    scratch_leave();
    release_all();
    const struct descriptors after = descriptors_open();
    for (int fd = 0; fd < DESCRIPTORS_SEEN; fd++) {
        if (after.is_open[fd] && !before.is_open[fd])
            close(fd);
    }
    return 0;
}
