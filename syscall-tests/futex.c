/* Futexes: plain, priority-inheritance and robust ones, and futex_waitv. */
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "children.h"
#include "pages.h"

#define PRIVATE FUTEX_PRIVATE_FLAG

static uint32_t word, other;

static long futex(uint32_t *addr, int op, uint32_t value, uintptr_t second, uint32_t *addr2,
                  uint32_t third)
{
    return syscall(SYS_futex, addr, op, value, second, addr2, third);
}

static long wake(uint32_t *addr, int count)
{
    return futex(addr, FUTEX_WAKE | PRIVATE, count, 0, NULL, 0);
}

/* Moving waiters to where they are counts them. */
static void await_waiters(uint32_t *addr, int flags, long count)
{
    while (futex(addr, FUTEX_REQUEUE | flags, 0, INT_MAX, addr, 0) < count)
        sched_yield();
}

static intptr_t join(pthread_t thread)
{
    void *result = NULL;
    assert_int_equal(pthread_join(thread, &result), 0);
    return (intptr_t)result;
}

static void *wait_with_bitset(void *bitset)
{
    return (void *)futex(&word, FUTEX_WAIT_BITSET | PRIVATE, 0, 0, NULL, (uintptr_t)bitset);
}

TEST(bad_operations_are_refused)
{
    assert_fails(futex(&word, FUTEX_WAIT, 1, 0, NULL, 0), EAGAIN);
    assert_fails(futex(BAD_POINTER, FUTEX_WAIT | PRIVATE, 0, 0, NULL, 0), EFAULT);
    assert_fails(futex(BAD_POINTER, FUTEX_WAKE, 1, 0, NULL, 0), EFAULT);
    assert_int_equal(wake(BAD_POINTER, 1), 0);
    assert_fails(wake((uint32_t *)((char *)&word + 1), 1), EINVAL);
    assert_fails(futex(&word, FUTEX_WAIT, 0, (uintptr_t)BAD_POINTER, NULL, 0), EFAULT);
    assert_fails(futex(&word, FUTEX_WAIT_BITSET, 0, 0, NULL, 0), EINVAL);
    assert_fails(futex(&word, FUTEX_WAKE | FUTEX_CLOCK_REALTIME, 1, 0, NULL, 0), ENOSYS);
    assert_fails(futex(&word, 14, 0, 0, NULL, 0), ENOSYS);
    assert_fails(futex(&word, FUTEX_REQUEUE, -1, 0, &other, 0), EINVAL);
    assert_fails(futex(&word, FUTEX_CMP_REQUEUE, 1, 1, &other, 1), EAGAIN);
}

TEST(a_wait_times_out)
{
    struct timespec time = {0, 1000000};
    uintptr_t timeout = (uintptr_t)&time;
    assert_fails(futex(&word, FUTEX_WAIT, 0, timeout, NULL, 0), ETIMEDOUT);
    assert_fails(futex(&word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, timeout, NULL, 1),
                 ETIMEDOUT);
    time.tv_nsec = -1;
    assert_fails(futex(&word, FUTEX_WAIT, 0, timeout, NULL, 0), EINVAL);
}

TEST(wakes_follow_counts_and_bitsets_and_requeues)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = start_thread(wait_with_bitset, (void *)(1UL << i));
    await_waiters(&word, PRIVATE, 4);
    assert_int_equal(futex(&word, FUTEX_WAKE_BITSET | PRIVATE, 9, 0, NULL, 0x14), 1);
    assert_int_equal(join(threads[2]), 0);
    assert_int_equal(futex(&word, FUTEX_CMP_REQUEUE | PRIVATE, 1, 1, &other, 0), 2);
    assert_int_equal(wake(&word, 9), 1);
    assert_int_equal(wake(&other, 9), 1);
    assert_int_equal(join(threads[0]) | join(threads[1]) | join(threads[3]), 0);
}

TEST(wake_op_changes_the_word_and_wakes_by_its_old_value)
{
    pthread_t thread = start_thread(wait_with_bitset, (void *)1);
    await_waiters(&word, PRIVATE, 1);
    int op = FUTEX_WAKE_OP | PRIVATE;
    assert_int_equal(futex(&other, op, 1, 1, &word, FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_NE, 0)),
                     0);
    assert_int_equal(word, 5);
    assert_int_equal(futex(&other, op, 1, 1, &word, FUTEX_OP(FUTEX_OP_ANDN, 7, FUTEX_OP_CMP_GT, 4)),
                     1);
    assert_int_equal(word, 0);
    assert_int_equal(join(thread), 0);
    assert_fails(futex(&other, op, 1, 1, BAD_POINTER, 0), EFAULT);
}

static void *map_shared_page(void)
{
    return map_pages(1, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
}

TEST(a_shared_futex_works_between_processes)
{
    uint32_t *shared = map_shared_page();
    pid_t pid = fork();
    if (pid == 0)
        _exit((int)futex(shared, FUTEX_WAIT, 0, 0, NULL, 0));
    await_waiters(shared, 0, 1);
    assert_int_equal(wake(shared, 1), 0);
    assert_int_equal(futex(shared, FUTEX_WAKE, 1, 0, NULL, 0), 1);
    assert_exits(pid, 0);
}

TEST(a_shared_futex_past_the_end_of_its_file_is_a_fault)
{
    int fd = memfd_create("empty", 0);
    uint32_t *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_fails(futex(shared, FUTEX_WAKE, 1, 0, NULL, 0), EFAULT);
    assert_ok(ftruncate(fd, 1));
    assert_int_equal(futex(shared + 1, FUTEX_WAKE, 1, 0, NULL, 0), 0);
}

static void *lock_and_return_word(void *unused)
{
    (void)unused;
    bool failed = futex(&word, FUTEX_UNLOCK_PI, 0, 0, NULL, 0) == 0 || errno != EPERM ||
                  futex(&word, FUTEX_LOCK_PI, 0, 0, NULL, 0) < 0 ||
                  (word & FUTEX_TID_MASK) != (uint32_t)gettid();
    return (void *)(failed ? -1 : futex(&word, FUTEX_UNLOCK_PI, 0, 0, NULL, 0));
}

TEST(a_pi_futex_is_handed_to_its_waiter)
{
    assert_ok(futex(&word, FUTEX_TRYLOCK_PI, 0, 0, NULL, 0));
    assert_int_equal(word, gettid());
    assert_fails(futex(&word, FUTEX_LOCK_PI2, 0, 0, NULL, 0), EDEADLK);
    pthread_t thread = start_thread(lock_and_return_word, NULL);
    while (!(__atomic_load_n(&word, __ATOMIC_SEQ_CST) & FUTEX_WAITERS))
        sched_yield();
    assert_ok(futex(&word, FUTEX_UNLOCK_PI, 0, 0, NULL, 0));
    assert_int_equal(join(thread), 0);
    assert_int_equal(word, 0);
    assert_fails(futex(&(uint32_t){FUTEX_TID_MASK}, FUTEX_LOCK_PI, 0, 0, NULL, 0), ESRCH);
}

static void *wait_to_be_given_other(void *unused)
{
    (void)unused;
    if (futex(&word, FUTEX_WAIT_REQUEUE_PI, 0, 0, &other, 0) < 0)
        return (void *)-1;
    return (void *)futex(&other, FUTEX_UNLOCK_PI, 0, 0, NULL, 0);
}

TEST(a_requeued_waiter_returns_with_the_pi_futex)
{
    assert_fails(futex(&word, FUTEX_WAIT_REQUEUE_PI, 0, 0, &word, 0), EINVAL);
    assert_fails(futex(&word, FUTEX_CMP_REQUEUE_PI, 2, 0, &other, 0), EINVAL);
    pthread_t thread = start_thread(wait_to_be_given_other, NULL);
    while (futex(&word, FUTEX_CMP_REQUEUE_PI, 1, 0, &other, 0) == 0)
        sched_yield();
    assert_int_equal(join(thread), 0);
    assert_int_equal(other, 0);
}

static pthread_mutex_t *new_mutex(int protocol)
{
    pthread_mutex_t *mutex = map_shared_page();
    pthread_mutexattr_t attr;
    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setprotocol(&attr, protocol);
    assert_int_equal(pthread_mutex_init(mutex, &attr), 0);
    return mutex;
}

static void *count_under(void *mutex)
{
    for (int i = 0; i < 200; i++) {
        pthread_mutex_lock(mutex);
        uint32_t seen = other;
        sched_yield();
        other = seen + 1;
        pthread_mutex_unlock(mutex);
    }
    return NULL;
}

TEST(a_contended_pi_mutex_excludes)
{
    pthread_mutex_t *mutex = new_mutex(PTHREAD_PRIO_INHERIT);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        threads[i] = start_thread(count_under, mutex);
    for (int i = 0; i < 3; i++)
        join(threads[i]);
    assert_int_equal(other, 600);
    other = 0;
}

/* The owner ends once someone waits: by exit, or by `signal` if that is not 0. */
static void check_owner_death(int protocol, int signal)
{
    pthread_mutex_t *mutex = new_mutex(protocol);
    const volatile int *lock = &mutex->__data.__lock;
    pid_t pid = fork();
    if (pid == 0) {
        pthread_mutex_lock(mutex);
        while (!(*lock & FUTEX_WAITERS))
            sched_yield();
        _exit(kill(getpid(), signal));
    }
    while (*lock == 0)
        sched_yield();
    assert_int_equal(pthread_mutex_lock(mutex), EOWNERDEAD);
    assert_int_equal(pthread_mutex_consistent(mutex), 0);
    assert_int_equal(pthread_mutex_unlock(mutex), 0);
    assert_int_equal(wait_status(pid), signal);
}

TEST(a_robust_mutex_reports_that_its_owner_exited)
{
    check_owner_death(PTHREAD_PRIO_NONE, 0);
    check_owner_death(PTHREAD_PRIO_INHERIT, 0);
}

TEST(a_robust_mutex_reports_that_its_owner_was_killed)
{
    check_owner_death(PTHREAD_PRIO_NONE, SIGKILL);
    check_owner_death(PTHREAD_PRIO_INHERIT, SIGKILL);
}

TEST_IN_CHILD(the_addresses_for_exit_can_be_set)
{
    static struct robust_list_head head = {.list = {&head.list}};
    void *found = NULL;
    size_t size = 0;
    assert_fails(syscall(SYS_set_robust_list, &head, sizeof(head) - 1), EINVAL);
    assert_ok(syscall(SYS_set_robust_list, &head, sizeof(head)));
    assert_ok(syscall(SYS_get_robust_list, 0, &found, &size));
    assert_ptr_equal(found, &head);
    assert_int_equal(size, sizeof(head));
    assert_fails(syscall(SYS_get_robust_list, INT_MAX, &found, &size), ESRCH);
    assert_int_equal(syscall(SYS_set_tid_address, &word), gettid());
}

static void *wake_other(void *unused)
{
    while (wake(&other, 1) == 0)
        sched_yield();
    return unused;
}

TEST(waitv_returns_the_index_that_was_woken)
{
    struct futex_waitv list[] = {{.uaddr = (uintptr_t)&word, .flags = FUTEX_32 | PRIVATE},
                                 {.uaddr = (uintptr_t)&other, .flags = FUTEX_32 | PRIVATE}};
    struct timespec past = {0};
    if (syscall(SYS_futex_waitv, list, 2, 0, &past, CLOCK_MONOTONIC) < 0 && errno == ENOSYS)
        skip(); /* before Linux 5.16 */
    assert_int_equal(errno, ETIMEDOUT);
    pthread_t thread = start_thread(wake_other, NULL);
    assert_int_equal(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), 1);
    join(thread);
    assert_fails(syscall(SYS_futex_waitv, list, 2, 0, &past, CLOCK_TAI), EINVAL);
    assert_fails(syscall(SYS_futex_waitv, list, 129, 0, NULL, 0), EINVAL);
    list[1].val = 1;
    assert_fails(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), EAGAIN);
    list[1].flags = 0;
    assert_fails(syscall(SYS_futex_waitv, list, 2, 0, NULL, 0), EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_operations_are_refused),
        cmocka_unit_test(a_wait_times_out),
        cmocka_unit_test(wakes_follow_counts_and_bitsets_and_requeues),
        cmocka_unit_test(wake_op_changes_the_word_and_wakes_by_its_old_value),
        cmocka_unit_test(a_shared_futex_works_between_processes),
        cmocka_unit_test(a_shared_futex_past_the_end_of_its_file_is_a_fault),
        cmocka_unit_test(a_pi_futex_is_handed_to_its_waiter),
        cmocka_unit_test(a_requeued_waiter_returns_with_the_pi_futex),
        cmocka_unit_test(a_contended_pi_mutex_excludes),
        cmocka_unit_test(a_robust_mutex_reports_that_its_owner_exited),
        cmocka_unit_test(a_robust_mutex_reports_that_its_owner_was_killed),
        cmocka_unit_test(the_addresses_for_exit_can_be_set),
        cmocka_unit_test(waitv_returns_the_index_that_was_woken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
