/* Threads, signals, stops, forks and execs that run into each other. Each test repeats a race whose
 * every outcome must end the same way. */
#include <fenv.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "children.h"

#define ROUNDS 20
#define THREADS 4
#define SIGNALS 2000

static struct channel channel;
static atomic_int handled;

/* Linux refuses a new thread while another thread of the process is in execve. */
static pthread_t start_despite_exec(void *(*body)(void *))
{
    pthread_t thread;
    int err = EAGAIN;
    while (err == EAGAIN)
        err = pthread_create(&thread, NULL, body, NULL);
    CHECK(err == 0);
    return thread;
}

static void start_threads(void *(*body)(void *))
{
    for (int i = 0; i < THREADS; i++)
        start_despite_exec(body);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void *churn_threads(__attribute__((unused)) void *unused)
{
    for (;;)
        CHECK(pthread_join(start_despite_exec(do_nothing), NULL) == 0);
}

static void churn(void)
{
    start_threads(churn_threads);
    channel_send(channel, 0);
    churn_threads(NULL);
}

TEST_IN_CHILD(a_process_that_makes_threads_can_be_stopped_and_killed)
{
    channel = channel_new();
    for (int round = 0; round < ROUNDS; round++) {
        pid_t pid = spawn(churn);
        channel_receive(channel);
        for (int i = 0; i < 3; i++) {
            CHECK(kill(pid, SIGSTOP) == 0 && next_status(pid, WUNTRACED) == W_STOPCODE(SIGSTOP));
            CHECK(kill(pid, SIGCONT) == 0);
        }
        CHECK(kill(pid, SIGTERM) == 0 && next_status(pid, 0) == SIGTERM);
    }
}

static void *exec_or_exit(__attribute__((unused)) void *unused)
{
    if (gettid() % 3 == 0)
        _exit(7);
    execl("/bin/sh", "sh", "-c", "exit 7", NULL);
    _exit(CHILD_FAILED);
}

static void race_to_exec(void)
{
    start_thread(churn_threads, NULL);
    start_threads(exec_or_exit);
    wait_forever();
}

TEST_IN_CHILD(one_of_several_threads_wins_an_exec_or_exit)
{
    for (int round = 0; round < ROUNDS; round++)
        CHECK(next_status(spawn(race_to_exec), 0) == W_EXITCODE(7, 0));
}

static void fork_idlers(void)
{
    CHECK(setpgid(0, 0) == 0);
    channel_send(channel, 0);
    for (int i = 0; i < ROUNDS && fork() > 0; i++) {
    }
    wait_forever();
}

TEST_IN_CHILD(no_child_escapes_a_group_signal_by_being_forked)
{
    channel = channel_new();
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        pid_t pid = spawn(fork_idlers);
        channel_receive(channel);
        CHECK(kill(-pid, round % 2 ? SIGTERM : SIGKILL) == 0);
        for (int status; wait(&status) > 0;)
            CHECK(WIFSIGNALED(status));
    }
}

HANDLER(count)
{
    CHECK(fesetround(FE_DOWNWARD) == 0);
    if (++handled == SIGNALS)
        channel_send(channel, 0);
}

static void *compute_and_flip_mask(__attribute__((unused)) void *unused)
{
    CHECK(fesetround(FE_UPWARD) == 0);
    for (;;) {
        double sum = 0;
        for (volatile int i = 0; i < 1000; i++)
            sum += i;
        CHECK(sum == 499500 && fegetround() == FE_UPWARD);
        change_mask(is_blocked(SIGRTMIN) ? SIG_UNBLOCK : SIG_BLOCK, SIGRTMIN);
    }
}

TEST_IN_CHILD(each_queued_signal_is_handled_once_and_disturbs_nothing)
{
    channel = channel_new();
    catch_signal(SIGRTMIN, count, SA_RESTART);
    change_mask(SIG_BLOCK, SIGRTMIN);
    start_threads(compute_and_flip_mask);
    for (int i = 0; i < SIGNALS; i++)
        CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0);
    channel_receive(channel);
    CHECK(handled == SIGNALS && !is_pending(SIGRTMIN));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_that_makes_threads_can_be_stopped_and_killed),
        cmocka_unit_test(one_of_several_threads_wins_an_exec_or_exit),
        cmocka_unit_test(no_child_escapes_a_group_signal_by_being_forked),
        cmocka_unit_test(each_queued_signal_is_handled_once_and_disturbs_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
