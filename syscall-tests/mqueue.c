/* POSIX message queues. */
#include <fcntl.h>
#include <mqueue.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>

#include "forking.h"

#define SIZE 16

static const char *own_name(void)
{
    static char name[32];
    snprintf(name, sizeof(name), "/stockade-test-%d", getpid());
    return name;
}

static mqd_t create_queue(long messages)
{
    struct mq_attr attr = {.mq_maxmsg = messages, .mq_msgsize = SIZE};
    return mq_open(own_name(), O_RDWR | O_CREAT | O_EXCL, 0600, &attr);
}

static mqd_t unnamed_queue(long messages)
{
    mqd_t queue = create_queue(messages);
    assert_ok(mq_unlink(own_name()));
    return queue;
}

static void assert_receives(mqd_t queue, const char *expected, unsigned expected_priority)
{
    char text[SIZE];
    unsigned priority = 0;
    assert_int_equal(mq_receive(queue, text, SIZE, &priority), 2);
    assert_string_equal(text, expected);
    assert_int_equal(priority, expected_priority);
}

TEST(a_name_leads_to_one_queue)
{
    assert_fails(mq_open(own_name(), O_RDWR), ENOENT);
    assert_fails(mq_open("/a/b", O_RDWR), EACCES);
    assert_fails(create_queue(0), EINVAL);
    mqd_t queue = create_queue(1);
    assert_fails(create_queue(1), EEXIST);
    mqd_t reader = mq_open(own_name(), O_RDONLY);
    assert_ok(mq_unlink(own_name()));
    assert_fails(mq_unlink(own_name()), ENOENT);
    assert_int_equal(fcntl(reader, F_GETFD), FD_CLOEXEC);
    assert_fails(mq_send(reader, "a", 2, 0), EBADF);
    assert_fails(mq_send(STDERR_FILENO, "a", 2, 0), EBADF);
    assert_ok(mq_send(queue, "a", 2, 0));
    assert_receives(reader, "a", 0);
}

TEST(messages_come_by_priority_then_age)
{
    mqd_t queue = unnamed_queue(3);
    assert_ok(mq_send(queue, "a", 2, 1));
    assert_ok(mq_send(queue, "b", 2, 9));
    assert_ok(mq_send(queue, "c", 2, 1));
    struct pollfd ready = {queue, POLLIN | POLLOUT, 0};
    assert_int_equal(poll(&ready, 1, 0), 1);
    assert_int_equal(ready.revents, POLLIN);
    assert_fails(mq_timedsend(queue, "d", 2, 0, &(struct timespec){0}), ETIMEDOUT);
    assert_receives(queue, "b", 9);
    assert_receives(queue, "a", 1);
    assert_receives(queue, "c", 1);

    char text[SIZE + 1] = "";
    assert_fails(mq_send(queue, text, SIZE + 1, 0), EMSGSIZE);
    assert_fails(mq_send(queue, text, 1, 32768), EINVAL);
    assert_fails(mq_receive(queue, text, SIZE - 1, NULL), EMSGSIZE);
    struct mq_attr old;
    assert_ok(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_NONBLOCK}, &old));
    assert_int_equal(old.mq_maxmsg, 3);
    assert_fails(mq_receive(queue, text, SIZE, NULL), EAGAIN);
}

TEST(senders_and_receivers_wait_for_each_other)
{
    mqd_t queue = unnamed_queue(1);
    pid_t pid = fork();
    if (pid == 0)
        _exit(mq_send(queue, "a", 2, 0) || mq_send(queue, "b", 2, 0));
    assert_receives(queue, "a", 0);
    assert_receives(queue, "b", 0);
    assert_exits(pid, 0);
}

TEST_IN_CHILD(the_first_message_is_announced_once)
{
    sigset_t set = block_signal(SIGUSR1);
    mqd_t queue = unnamed_queue(2);
    struct sigevent event = {.sigev_value.sival_int = 7, .sigev_signo = SIGUSR1};
    assert_ok(mq_notify(queue, &event));
    assert_fails(mq_notify(queue, &event), EBUSY);
    assert_ok(mq_send(queue, "a", 2, 0));
    siginfo_t info;
    assert_int_equal(sigwaitinfo(&set, &info), SIGUSR1);
    assert_int_equal(info.si_code, SI_MESGQ);
    assert_int_equal(info.si_int, 7);
    assert_ok(mq_notify(queue, &event));
    assert_ok(mq_send(queue, "b", 2, 0));
    assert_fails(sigtimedwait(&set, NULL, &(struct timespec){0}), EAGAIN);
    assert_ok(mq_notify(queue, NULL));
    assert_ok(mq_notify(queue, &event));
}

static void post(union sigval semaphore)
{
    sem_post(semaphore.sival_ptr);
}

TEST_IN_CHILD(an_announcement_can_start_a_thread)
{
    static sem_t called;
    assert_ok(sem_init(&called, 0, 0));
    mqd_t queue = unnamed_queue(1);
    struct sigevent event = {.sigev_value.sival_ptr = &called, .sigev_notify = SIGEV_THREAD};
    event.sigev_notify_function = post;
    assert_ok(mq_notify(queue, &event));
    assert_ok(mq_send(queue, "a", 2, 0));
    assert_ok(sem_wait(&called));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_leads_to_one_queue),
        cmocka_unit_test(messages_come_by_priority_then_age),
        cmocka_unit_test(senders_and_receivers_wait_for_each_other),
        cmocka_unit_test(the_first_message_is_announced_once),
        cmocka_unit_test(an_announcement_can_start_a_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
