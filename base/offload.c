/* Spare threads for slow host calls. They start on demand. The kernel lock guards the queue. */
#include <linux/futex.h>

#include "base/host.h"
#include "base/runner.h"

/* Further calls queue behind these. */
#define OFFLOAD_THREADS_MAX 16

struct job {
    struct list link;
    int64_t (*call)(void *argument);
    void *argument;
    int64_t result;
    struct fiber *fiber;
    bool done;
};

static struct list queue = LIST_INITIALIZER(queue);
static unsigned thread_count, unfinished_jobs;
static uint32_t generation; /* a futex that idle threads sleep on */

static void offload_main(UNUSED void *argument)
{
    for (;;) {
        runner_lock();
        struct job *job = list_first(&queue, struct job, link);
        uint32_t seen = generation;
        if (job)
            list_remove(&job->link);
        runner_unlock();
        if (!job) {
            host_call(SYS_futex, &generation, FUTEX_WAIT_PRIVATE, seen);
            continue;
        }
        job->result = job->call(job->argument);
        runner_lock();
        job->done = true;
        unfinished_jobs--;
        fiber_wake(job->fiber);
        runner_unlock();
        loop_wake();
    }
}

int64_t fiber_offload(int64_t (*call)(void *argument), void *argument)
{
    if (unfinished_jobs >= thread_count && thread_count < OFFLOAD_THREADS_MAX &&
        runner_start_thread(offload_main, NULL) == 0)
        thread_count++;
    if (thread_count == 0)
        return call(argument); /* Stalling the others beats failing. */

    struct job job = {.call = call, .argument = argument, .fiber = fiber_current()};
    list_append(&queue, &job.link);
    unfinished_jobs++;
    generation++;
    host_call(SYS_futex, &generation, FUTEX_WAKE_PRIVATE, 1);
    while (!job.done)
        fiber_park();
    return job.result;
}
