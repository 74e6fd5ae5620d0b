/* Uses up one resource, up to a bound of its own: `hog KIND COUNT`. What holds something then says
 * "held N", and keeps it until its input ends. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/macros.h"

#define SHARERS 16
#define PIECE_BYTES (4 * MIB)
#define PIPE_BYTES (64 * KIB)
#define THREAD_STACK_BYTES (64 * KIB)

static void *await_end(UNUSED void *argument)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;)
        continue;
    return NULL;
}

static char *fill(size_t bytes, int sharing)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        exit(2);
    for (size_t at = 0; at < bytes; at += PAGE_BYTES)
        memory[at] = 1;
    return memory;
}

static size_t spin(size_t milliseconds)
{
    while ((size_t)clock() / (CLOCKS_PER_SEC / 1000) < milliseconds) {
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    }
    return milliseconds;
}

static size_t make_threads(size_t count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    size_t made = 0;
    for (pthread_t thread; made < count && !pthread_create(&thread, &attributes, await_end, NULL);)
        made++;
    return made;
}

/* Each child first overwrites `bytes` of `memory`. */
static size_t make_children(size_t count, char *memory, size_t bytes)
{
    for (size_t made = 0; made < count; made++) {
        pid_t child = fork();
        if (child < 0)
            return made;
        if (child > 0)
            continue;
        for (size_t at = 0; at < bytes; at += PAGE_BYTES)
            memory[at]++;
        await_end(NULL);
        _exit(0);
    }
    return count;
}

static size_t make_processes(size_t count)
{
    return make_children(count, NULL, 0);
}

static size_t take_memory(size_t mebibytes)
{
    fill(mebibytes * MIB, MAP_PRIVATE);
    return mebibytes;
}

static size_t share_memory(size_t mebibytes)
{
    take_memory(mebibytes);
    return make_processes(SHARERS) + make_threads(SHARERS);
}

static size_t copy_memory(size_t mebibytes)
{
    return make_children(SHARERS, fill(mebibytes * MIB, MAP_PRIVATE), mebibytes * MIB);
}

/* The pages stay in use, but in no process's resident size. */
static size_t hide_memory(size_t mebibytes)
{
    for (size_t taken = 0; taken < mebibytes * MIB; taken += PIECE_BYTES)
        madvise(fill(PIECE_BYTES, MAP_SHARED), PIECE_BYTES, MADV_DONTNEED);
    return mebibytes;
}

static size_t churn_memory(size_t mebibytes)
{
    for (size_t taken = 0; taken < mebibytes * MIB; taken += PIECE_BYTES)
        munmap(fill(PIECE_BYTES, MAP_SHARED), PIECE_BYTES);
    return mebibytes;
}

static size_t fill_pipes(size_t mebibytes)
{
    static const char bytes[PIPE_BYTES];
    for (size_t taken = 0; taken < mebibytes * MIB; taken += sizeof(bytes)) {
        int ends[2];
        if (pipe(ends) < 0 || write(ends[1], bytes, sizeof(bytes)) < 0)
            exit(2);
        close(ends[1]);
    }
    return mebibytes;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        size_t (*run)(size_t count);
    } kinds[] = {
        {"spin", spin},          {"threads", make_threads}, {"processes", make_processes},
        {"memory", take_memory}, {"shared", share_memory},  {"copied", copy_memory},
        {"hidden", hide_memory}, {"churn", churn_memory},   {"pipes", fill_pipes},
    };
    for (size_t i = 0; argc == 3 && i < ARRAY_SIZE(kinds); i++) {
        if (strcmp(argv[1], kinds[i].name) != 0)
            continue;
        dprintf(STDOUT_FILENO, "held %zu\n", kinds[i].run(strtoul(argv[2], NULL, 10)));
        await_end(NULL);
        return 0;
    }
    return 2;
}
