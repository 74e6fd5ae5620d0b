/* Starts the sentry's host threads. They last as long as the process. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/runner.h"

#define THREAD_STACK_BYTES (256 * KIB)
#define CRASH_STACK_BYTES (64 * KIB)

struct thread_start {
    void (*entry)(void *argument);
    void *argument;
};

static void *thread_main(void *pointer)
{
    struct thread_start start = *(struct thread_start *)pointer;
    mem_free(pointer);

    /* A fiber's stack overflow leaves no room for the crash handler. This is not a local array,
     * because stack clash protection would touch each of its pages. */
    int64_t base = host_call(SYS_mmap, 0, CRASH_STACK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack_t stack = {.ss_sp = (void *)base, .ss_size = CRASH_STACK_BYTES};
    if (base > 0)
        host_call(SYS_sigaltstack, &stack, NULL);
    start.entry(start.argument);
    return NULL;
}

int runner_start_thread(void (*entry)(void *argument), void *argument)
{
    struct thread_start *start = MEM_NEW(struct thread_start);
    if (!start)
        return -ENOMEM;
    *start = (struct thread_start){entry, argument};

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    int err = pthread_create(&thread, &attributes, thread_main, start);
    pthread_attr_destroy(&attributes);
    if (err)
        mem_free(start);
    return -err;
}
