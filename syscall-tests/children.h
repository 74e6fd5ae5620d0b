/* For tests that run code in other processes and threads, and put their steps in order. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "forking.h"

/* Above the highest pid that Linux gives out. */
#define UNUSED_PID 0x7ffffff0

/* The next status that `pid` reports under `options`. */
static inline int next_status(pid_t pid, int options)
{
    int status = 0;
    CHECK(waitpid(pid, &status, options) == pid);
    return status;
}

static inline void kill_and_reap(pid_t pid)
{
    CHECK(kill(pid, SIGKILL) == 0 && next_status(pid, __WALL) == SIGKILL);
}

static inline _Noreturn void wait_forever(void)
{
    for (;;)
        pause();
}

static inline void *idle_thread(__attribute__((unused)) void *unused)
{
    wait_forever();
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

/* A pipe that carries numbers; a reader waits for the writer. */
struct channel {
    int fds[2];
};

static inline struct channel channel_new(void)
{
    struct channel channel;
    CHECK(pipe(channel.fds) == 0);
    return channel;
}

static inline void channel_send(struct channel channel, long value)
{
    CHECK(write(channel.fds[1], &value, sizeof(value)) == sizeof(value));
}

static inline long channel_receive(struct channel channel)
{
    long value = 0;
    CHECK(TEMP_FAILURE_RETRY(read(channel.fds[0], &value, sizeof(value))) == sizeof(value));
    return value;
}

static inline bool is_blocked(int number)
{
    sigset_t set;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
    return sigismember(&set, number);
}

static inline bool is_pending(int number)
{
    sigset_t set;
    CHECK(sigpending(&set) == 0);
    return sigismember(&set, number);
}

/* Waits for a blocked signal. */
static inline siginfo_t take_signal(int number)
{
    sigset_t set = set_of(number);
    siginfo_t info;
    CHECK(TEMP_FAILURE_RETRY(syscall(SYS_rt_sigtimedwait, &set, &info, NULL, 8)) == number);
    return info;
}

static inline void catch_signal(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = flags | SA_SIGINFO};
    CHECK(sigaction(number, &action, NULL) == 0);
}

/* Declares a signal handler with `number`, `info` and `context` in scope. */
#define HANDLER(name)                                                                              \
    static void name(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info,  \
                     __attribute__((unused)) void *context)

/* Returns once /proc shows the thread in `state`, such as 'S' for one that is blocked in a call. */
static inline void await_state(pid_t tid, char state)
{
    char path[64], line[512];
    (void)snprintf(path, sizeof(path), "/proc/%d/stat", tid);
    for (;; sched_yield()) {
        FILE *file = fopen(path, "re");
        CHECK(file && fgets(line, sizeof(line), file) && fclose(file) == 0);
        if (strrchr(line, ')')[2] == state)
            return;
    }
}
