/* fork, vfork, clone, clone3 and unshare; the exit and exec of threaded processes. */
#include <fcntl.h>
#include <linux/kcmp.h>
#include <linux/sched.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "children.h"

#define STACK_BYTES 65536
#define MANY 200

static volatile int shared_value;

static pid_t clone_on_stack(int (*body)(void *), int flags, pid_t *parent_tid, pid_t *child_tid)
{
    static char stack[STACK_BYTES] __attribute__((aligned(16)));
    return clone(body, stack + sizeof(stack), flags, NULL, parent_tid, NULL, child_tid);
}

static int set_value(__attribute__((unused)) void *unused)
{
    shared_value = 1;
    return 7;
}

static long clone3(struct clone_args *args, size_t size)
{
    return syscall(SYS_clone3, args, size);
}

TEST_IN_CHILD(fork_copies_memory_and_the_mask_but_not_pending_signals)
{
    pid_t parent = getpid();
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(raise(SIGUSR1) == 0);
    pid_t pid = (pid_t)syscall(SYS_fork);
    if (pid == 0) {
        CHECK(getppid() == parent && getpid() != parent && gettid() == getpid());
        CHECK(is_blocked(SIGUSR1) && !is_pending(SIGUSR1));
        _exit(set_value(NULL));
    }
    CHECK(next_status(pid, 0) == W_EXITCODE(7, 0) && shared_value == 0 && is_pending(SIGUSR1));
}

TEST_IN_CHILD(vfork_shares_memory_and_holds_the_parent)
{
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (pid == 0)
        _exit(set_value(NULL)); /* NOLINT(clang-analyzer-unix.Vfork) */
    CHECK(shared_value == 1 && next_status(pid, 0) == W_EXITCODE(7, 0));
}

static int change_files_and_umask(__attribute__((unused)) void *unused)
{
    umask(0123);
    (void)signal(SIGUSR1, SIG_IGN);
    return close(shared_value);
}

TEST_IN_CHILD(clone_shares_only_what_it_is_asked_to)
{
    const int choices[] = {0, CLONE_FILES, CLONE_FS, CLONE_VM | CLONE_SIGHAND};
    for (size_t i = 0; i < sizeof(choices) / sizeof(*choices); i++) {
        umask(022);
        shared_value = dup(STDERR_FILENO);
        pid_t pid = clone_on_stack(change_files_and_umask, choices[i] | SIGCHLD, NULL, NULL);
        CHECK(next_status(pid, 0) == 0);
        CHECK((fcntl(shared_value, F_GETFD) < 0) == (choices[i] == CLONE_FILES));
        CHECK((umask(0) == 0123) == (choices[i] == CLONE_FS));
        CHECK((signal(SIGUSR1, SIG_DFL) == SIG_IGN) == !!(choices[i] & CLONE_SIGHAND));
    }
}

static int idle(__attribute__((unused)) void *unused)
{
    wait_forever();
}

static long compare(pid_t first, pid_t second, int kind, int first_fd, int second_fd)
{
    return syscall(SYS_kcmp, first, second, kind, first_fd, second_fd);
}

TEST_IN_CHILD(kcmp_tells_what_two_tasks_share)
{
    pid_t self = getpid(), pid = clone_on_stack(idle, CLONE_FS | SIGCHLD, NULL, NULL);
    if (compare(self, pid, KCMP_FS, 0, 0) < 0) { /* Linux can be built without it. */
        CHECK(errno == ENOSYS);
    } else {
        CHECK(compare(self, pid, KCMP_FS, 0, 0) == 0);
        CHECK(compare(self, pid, KCMP_VM, 0, 0) + compare(pid, self, KCMP_VM, 0, 0) == 3);
        CHECK(compare(self, pid, KCMP_FILES, 0, 0) > 0 &&
              compare(self, pid, KCMP_SIGHAND, 0, 0) > 0);
        CHECK(compare(self, pid, KCMP_FILE, dup(STDERR_FILENO), STDERR_FILENO) == 0);
        CHECK(compare(self, pid, KCMP_FILE, channel_new().fds[0], STDERR_FILENO) > 0);
        CHECK_FAILS(compare(self, pid, KCMP_FILE, 0, 999), EBADF);
        CHECK_FAILS(compare(self, pid, 99, 0, 0), EINVAL);
        CHECK_FAILS(compare(self, UNUSED_PID, KCMP_VM, 0, 0), ESRCH);
    }
    kill_and_reap(pid);
}

static pid_t child_tid_word;

static int report_own_tid(__attribute__((unused)) void *unused)
{
    shared_value = child_tid_word;
    return 0;
}

TEST_IN_CHILD(clone_stores_and_clears_thread_ids)
{
    pid_t parent_word = 0;
    int flags = CLONE_VM | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;
    pid_t pid = clone_on_stack(report_own_tid, flags | SIGCHLD, &parent_word, &child_tid_word);
    CHECK(parent_word == pid && next_status(pid, 0) == 0);
    CHECK(shared_value == pid && child_tid_word == 0);
}

TEST_IN_CHILD(a_child_with_another_exit_signal_needs_wclone)
{
    change_mask(SIG_BLOCK, SIGUSR2);
    pid_t pid = clone_on_stack(set_value, SIGUSR2, NULL, NULL);
    CHECK(take_signal(SIGUSR2).si_pid == pid);
    CHECK_FAILS(waitpid(pid, NULL, 0), ECHILD);
    CHECK(next_status(pid, __WCLONE) == W_EXITCODE(7, 0));
}

TEST_IN_CHILD(clone_parent_makes_a_sibling)
{
    struct channel channel = channel_new();
    pid_t pid = fork_clean();
    if (pid == 0) {
        channel_send(channel, clone_on_stack(set_value, CLONE_PARENT, NULL, NULL));
        CHECK_FAILS(waitpid(-1, NULL, __WALL), ECHILD);
        _exit(0);
    }
    CHECK(next_status((pid_t)channel_receive(channel), 0) == W_EXITCODE(7, 0));
    CHECK(next_status(pid, 0) == 0);
}

TEST(clone_refuses_flags_that_contradict)
{
    const int bad[] = {CLONE_SIGHAND, CLONE_THREAD | CLONE_VM, CLONE_FS | CLONE_NEWNS,
                       CLONE_FS | CLONE_NEWUSER, CLONE_PIDFD | CLONE_DETACHED};
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        assert_fails(clone_on_stack(set_value, bad[i], NULL, NULL), EINVAL);
}

TEST(clone3_checks_its_struct)
{
    struct {
        struct clone_args args;
        uint64_t more;
    } big = {.more = 1};
    assert_fails(clone3(&big.args, 8), EINVAL);
    assert_fails(clone3(&big.args, sizeof(big)), E2BIG);
    assert_fails(clone3(&big.args, 8192), E2BIG);
    assert_fails(clone3(BAD_POINTER, sizeof(big.args)), EFAULT);
    struct clone_args bad[] = {{.exit_signal = 65},   {.stack_size = 4096},
                               {.flags = 1ULL << 60}, {.flags = SIGCHLD},
                               {.set_tid_size = 1},   {.flags = CLONE_PARENT, .exit_signal = 17}};
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        assert_fails(clone3(&bad[i], sizeof(*bad)), EINVAL);
}

HANDLER(do_nothing)
{
}

TEST_IN_CHILD(clone3_can_clear_handlers)
{
    catch_signal(SIGUSR1, do_nothing, 0);
    (void)signal(SIGUSR2, SIG_IGN);
    struct clone_args args = {.flags = CLONE_CLEAR_SIGHAND, .exit_signal = SIGCHLD};
    pid_t pid = (pid_t)clone3(&args, sizeof(args));
    if (pid == 0)
        _exit(signal(SIGUSR1, SIG_DFL) != SIG_DFL || signal(SIGUSR2, SIG_DFL) != SIG_IGN);
    CHECK(next_status(pid, 0) == 0);
}

TEST_IN_CHILD(the_process_limit_gives_eagain)
{
    drop_root();
    CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0);
    CHECK_FAILS(fork(), EAGAIN);
}

static int unshare_then_change(void *unused)
{
    return unshare(CLONE_FILES | CLONE_FS | CLONE_SYSVSEM) || change_files_and_umask(unused);
}

TEST_IN_CHILD(unshare_ends_sharing)
{
    umask(022);
    shared_value = dup(STDERR_FILENO);
    pid_t pid = clone_on_stack(unshare_then_change, CLONE_FILES | CLONE_FS | SIGCHLD, NULL, NULL);
    CHECK(next_status(pid, 0) == 0 && close(shared_value) == 0 && umask(0) == 022);
    CHECK_FAILS(unshare(CLONE_VFORK), EINVAL);
    CHECK(unshare(CLONE_VM) == 0);
    drop_root();
    CHECK_FAILS(unshare(CLONE_NEWUTS), EPERM);
    start_thread(idle_thread, NULL);
    CHECK_FAILS(unshare(CLONE_THREAD), EINVAL);
}

static atomic_int started;

static void *spin(__attribute__((unused)) void *unused)
{
    started++;
    while (started) {
    }
    return NULL;
}

static void start_idle_and_busy_threads(void)
{
    start_thread(idle_thread, NULL);
    start_thread(spin, NULL);
    while (!started)
        sched_yield();
}

TEST_ENDING(exit_group_ends_sleeping_and_spinning_threads, W_EXITCODE(0x34, 0))
{
    start_idle_and_busy_threads();
    _exit(0x1234);
}

static void *outlive_the_leader(__attribute__((unused)) void *unused)
{
    await_state(getpid(), 'Z');
    CHECK(gettid() != getpid() && kill(getpid(), 0) == 0);
    _exit(5);
}

TEST_ENDING(a_process_outlives_its_first_thread, W_EXITCODE(5, 0))
{
    start_thread(outlive_the_leader, NULL);
    syscall(SYS_exit, 1);
}

static void *exec_shell(__attribute__((unused)) void *unused)
{
    char script[64];
    (void)snprintf(script, sizeof(script), "[ $$ = %d ] && exit 6", getpid());
    execl("/bin/sh", "sh", "-c", script, NULL);
    _exit(CHILD_FAILED);
}

TEST_ENDING(exec_from_a_thread_takes_over_the_pid, W_EXITCODE(6, 0))
{
    start_idle_and_busy_threads();
    start_thread(exec_shell, NULL);
    wait_forever();
}

TEST_ENDING(exec_resets_handlers_and_keeps_ignored_signals, SIGUSR1)
{
    catch_signal(SIGUSR1, do_nothing, 0);
    (void)signal(SIGUSR2, SIG_IGN);
    execl("/bin/sh", "sh", "-c", "kill -USR2 $$; kill -USR1 $$", NULL);
}

static pthread_mutex_t *robust_mutex;

static void hold_mutex_and_spin(void)
{
    CHECK(pthread_mutex_lock(robust_mutex) == 0 && kill(getppid(), SIGUSR1) == 0);
    spin(NULL);
}

TEST_IN_CHILD(a_killed_spinning_process_gives_up_its_robust_mutex)
{
    robust_mutex = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    CHECK(pthread_mutex_init(robust_mutex, &attributes) == 0);
    change_mask(SIG_BLOCK, SIGUSR1);
    pid_t pid = spawn(hold_mutex_and_spin);
    take_signal(SIGUSR1);
    kill_and_reap(pid);
    CHECK(pthread_mutex_trylock(robust_mutex) == EOWNERDEAD);
}

TEST_IN_CHILD(a_child_can_be_signalled_the_moment_it_exists)
{
    for (int i = 0; i < MANY; i++) {
        pid_t pid = clone_on_stack(idle, SIGCHLD, NULL, NULL);
        CHECK(kill(pid, SIGSTOP) == 0 && next_status(pid, WUNTRACED) == W_STOPCODE(SIGSTOP));
        kill_and_reap(pid);
    }
}

TEST_IN_CHILD(many_children_are_each_reaped_once)
{
    long sum = 0;
    for (int i = 0; i < MANY; i++) {
        pid_t pid = fork();
        if (pid == 0)
            _exit(0);
        sum += pid;
    }
    for (int i = 0; i < MANY; i++)
        sum -= wait(NULL);
    CHECK(sum == 0);
    CHECK_FAILS(wait(NULL), ECHILD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fork_copies_memory_and_the_mask_but_not_pending_signals),
        cmocka_unit_test(vfork_shares_memory_and_holds_the_parent),
        cmocka_unit_test(clone_shares_only_what_it_is_asked_to),
        cmocka_unit_test(kcmp_tells_what_two_tasks_share),
        cmocka_unit_test(clone_stores_and_clears_thread_ids),
        cmocka_unit_test(a_child_with_another_exit_signal_needs_wclone),
        cmocka_unit_test(clone_parent_makes_a_sibling),
        cmocka_unit_test(clone_refuses_flags_that_contradict),
        cmocka_unit_test(clone3_checks_its_struct),
        cmocka_unit_test(clone3_can_clear_handlers),
        cmocka_unit_test(the_process_limit_gives_eagain),
        cmocka_unit_test(unshare_ends_sharing),
        cmocka_unit_test(exit_group_ends_sleeping_and_spinning_threads),
        cmocka_unit_test(a_process_outlives_its_first_thread),
        cmocka_unit_test(exec_from_a_thread_takes_over_the_pid),
        cmocka_unit_test(exec_resets_handlers_and_keeps_ignored_signals),
        cmocka_unit_test(a_killed_spinning_process_gives_up_its_robust_mutex),
        cmocka_unit_test(a_child_can_be_signalled_the_moment_it_exists),
        cmocka_unit_test(many_children_are_each_reaped_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
