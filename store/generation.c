/* Generations and their chains, for the gofer and the supervisor. */
#include "store/generation.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/host.h"

#define DIGITS "0123456789"
#define DECIMAL_DIGITS_MAX 18

struct generation_path generation_file(const struct generation *generation, const char *file)
{
    struct generation_path path;
    IGNORE(snprintf(path.text, sizeof(path.text), "%s/%s", generation->name, file));
    return path;
}

struct generation_path generation_blob(const struct generation *generation, uint64_t id)
{
    struct generation_path path;
    IGNORE(snprintf(path.text, sizeof(path.text), "%s/%" PRIu64, generation->name, id));
    return path;
}

/* -EUCLEAN if it is not a number. */
static int64_t parse_decimal(const char *text)
{
    size_t length = strspn(text, DIGITS);
    return length == 0 || length > DECIMAL_DIGITS_MAX || text[length] ? -EUCLEAN
                                                                      : strtoll(text, NULL, 10);
}

uint64_t generation_blob_id(const char *file)
{
    int64_t id = parse_decimal(file);
    return id < 0 ? 0 : (uint64_t)id;
}

bool generation_parse(const char *name, struct generation *out)
{
    if (strspn(name, DIGITS "abcdef") != GENERATION_NAME_LENGTH || name[GENERATION_NAME_LENGTH])
        return false;
    memcpy(out->name, name, sizeof(out->name));
    return true;
}

int generation_read_link(int dirfd, const char *path, struct generation *out)
{
    char name[GENERATION_NAME_LENGTH + 2] = "";
    int64_t length = host_call(SYS_readlinkat, dirfd, path, name, sizeof(name) - 1);
    if (length < 0)
        return (int)length;
    return generation_parse(name, out) ? 0 : -EUCLEAN;
}

int64_t generation_length(int pool, const struct generation *generation)
{
    char text[DECIMAL_DIGITS_MAX + 2] = "";
    int64_t err =
        host_call(SYS_readlinkat, pool, generation_file(generation, GENERATION_LENGTH).text, text,
                  sizeof(text) - 1);
    return err < 0 ? err : parse_decimal(text);
}

int generation_set_length(int pool, const struct generation *generation, int64_t length)
{
    char text[DECIMAL_DIGITS_MAX + 3];
    IGNORE(snprintf(text, sizeof(text), "%" PRId64, length));
    return (int)host_call(SYS_symlinkat, text, pool,
                          generation_file(generation, GENERATION_LENGTH).text);
}

int generation_sync(int dirfd, const char *path)
{
    AUTO(fd) int fd = (int)host_call(SYS_openat, dirfd, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fd : (int)host_call(SYS_fsync, fd);
}

int chain_read(struct chain *chain, int pool, const struct generation *newest)
{
    *chain = (struct chain){.pool = pool};
    struct generation next = *newest;
    int err = 0;
    while (err == 0 && chain->count < GENERATIONS_MAX) {
        struct generation *items = mem_realloc(chain->items, (chain->count + 1) * sizeof(next));
        if (!items)
            return -ENOMEM;
        chain->items = items;
        items[chain->count++] = next;
        err = generation_read_link(pool, generation_file(&next, GENERATION_PARENT).text, &next);
    }
    if (err != -ENOENT)
        return err < 0 ? err : -EUCLEAN;
    AUTO(fd) int oldest = (int)host_call(SYS_openat, pool, next.name, O_PATH | O_CLOEXEC);
    return oldest == -ENOENT ? -EUCLEAN : MIN(oldest, 0);
}

void chain_cleanup(struct chain *chain)
{
    mem_free(TAKE(chain->items));
    chain->count = 0;
}

static int open_for_reading(int pool, const char *path)
{
    return (int)host_call(SYS_openat, pool, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
}

int chain_open_journal(const struct chain *chain, size_t position, struct journal *out)
{
    const struct generation *generation = &chain->items[position];
    int64_t length = generation_length(chain->pool, generation);
    if (length < 0 && length != -ENOENT)
        return (int)length;
    int fd = open_for_reading(chain->pool, generation_file(generation, GENERATION_JOURNAL).text);
    if (fd < 0)
        return fd == -ENOENT ? -EUCLEAN : fd;
    *out = (struct journal){.fd = fd, .is_complete = length >= 0, .length = MAX(length, 0)};
    return 0;
}

int chain_open_blob(const struct chain *chain, uint64_t id, size_t *position)
{
    for (; *position < chain->count; ++*position) {
        int fd = open_for_reading(chain->pool, generation_blob(&chain->items[*position], id).text);
        if (fd != -ENOENT)
            return fd;
    }
    return -ENOENT;
}
