/* A program's own seccomp: strict mode, filters and their verdicts. */
#include <linux/audit.h>
#include <stdatomic.h>

#include "filters.h"

#define ALLOW RETURN(SECCOMP_RET_ALLOW)
#define ALU(operation, k) BPF_STMT(BPF_ALU | (operation), k)
#define CODE_SECCOMP 1

static struct channel channel;

TEST_IN_CHILD(seccomp_checks_its_arguments)
{
    uint32_t known = SECCOMP_RET_TRAP, unknown = 0x12340000;
    CHECK(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &known) == 0);
    CHECK_FAILS(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &unknown), EOPNOTSUPP);
    CHECK_FAILS(syscall(SYS_seccomp, 99, 0, NULL), EINVAL);
    CHECK_FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL), EINVAL);
    CHECK_FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL), EFAULT);
    CHECK_FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL), EFAULT);
    CHECK_FAILS(prctl(PR_SET_SECCOMP, 7, NULL), EINVAL);
    drop_root();
    struct sock_fprog header = {.len = 1, .filter = (struct sock_filter[]){ALLOW}};
    CHECK_FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &header), EACCES);
    CHECK_FAILS(INSTALL(1 << 20, ALLOW), EINVAL);
    CHECK_FAILS(install_filter(0, header.filter, 0), EINVAL);
    CHECK_FAILS(install_filter(0, BAD_POINTER, 1), EFAULT);
}

TEST_IN_CHILD(unsafe_programs_are_refused)
{
    CHECK_FAILS(INSTALL(0, LOAD(nr)), EINVAL);
    CHECK_FAILS(INSTALL(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), ALLOW), EINVAL);
    CHECK_FAILS(INSTALL(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 2), ALLOW), EINVAL);
    CHECK_FAILS(INSTALL(0, BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0), ALLOW), EINVAL);
    CHECK_FAILS(INSTALL(0, BPF_STMT(BPF_JMP | BPF_JA, 1), ALLOW), EINVAL);
    CHECK_FAILS(INSTALL(0, BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 0, 1), ALLOW), EINVAL);
    CHECK_FAILS(INSTALL(0, ALU(BPF_DIV, 0), ALLOW), EINVAL);
    CHECK_FAILS(INSTALL(0, ALU(BPF_LSH, 32), ALLOW), EINVAL);
    CHECK_FAILS(INSTALL(0, BPF_STMT(BPF_ST, 16), ALLOW), EINVAL);
    CHECK_FAILS(INSTALL(0, BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 0, 1), BPF_STMT(BPF_ST, 1),
                        BPF_STMT(BPF_LDX | BPF_MEM, 1), ALLOW),
                EINVAL);
    CHECK(prctl(PR_GET_SECCOMP) == 0);
}

TEST_IN_CHILD(a_filter_computes_with_the_arguments)
{
    CHECK(INSTALL(0, LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ, AUDIT_ARCH_X86_64, 0, 2), LOAD(nr),
                  BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getppid, 1, 0), ALLOW, LOAD(args[5]),
                  BPF_STMT(BPF_ST, 3), LOAD(args[0]), BPF_STMT(BPF_LDX | BPF_MEM, 3),
                  ALU(BPF_MUL | BPF_X, 0), ALU(BPF_ADD, 10), ALU(BPF_DIV, 2), ALU(BPF_LSH, 2),
                  ALU(BPF_XOR, 1), ALU(BPF_SUB, 5), BPF_JUMP(BPF_JMP | BPF_JGT, 100, 0, 1), ALLOW,
                  ALU(BPF_OR, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET | BPF_A, 0)) == 0);
    CHECK_FAILS(syscall(SYS_getppid, 3, 0, 0, 0, 0, 4), (((3 * 4 + 10) / 2 << 2) ^ 1) - 5);
    CHECK(syscall(SYS_getppid, 30, 0, 0, 0, 0, 4) > 0);
    CHECK(prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER);
}

static void expect_eio(void)
{
    CHECK_FAILS(syscall(SYS_getppid), EIO);
}

TEST_IN_CHILD(the_strictest_and_newest_verdict_wins_and_children_inherit_it)
{
    CHECK(filter_getppid(0, SECCOMP_RET_TRACE) == 0);
    CHECK_FAILS(syscall(SYS_getppid), ENOSYS);
    CHECK(filter_getppid(0, SECCOMP_RET_ERRNO | EPERM) == 0);
    CHECK(filter_getppid(0, SECCOMP_RET_ERRNO | EIO) == 0 && INSTALL(0, ALLOW) == 0);
    CHECK(next_status(spawn(expect_eio), 0) == 0);
}

HANDLER(answer_call)
{
    greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(info->si_code == CODE_SECCOMP && info->si_errno == 5 && info->si_syscall == SYS_getppid);
    CHECK(info->si_arch == AUDIT_ARCH_X86_64 && (greg_t)info->si_call_addr == regs[REG_RIP]);
    CHECK(regs[REG_RAX] == SYS_getppid);
    regs[REG_RAX] = 77;
}

TEST_IN_CHILD(a_trap_lets_a_handler_answer)
{
    catch_signal(SIGSYS, answer_call, 0);
    CHECK(filter_getppid(0, SECCOMP_RET_TRAP | 5) == 0 && getppid() == 77);
}

static void *call_getppid(__attribute__((unused)) void *unused)
{
    getppid();
    _exit(CHILD_FAILED);
}

TEST_ENDING(kill_verdicts_end_the_thread_or_the_process, SIGSYS)
{
    CHECK(filter_getppid(0, SECCOMP_RET_KILL_THREAD) == 0);
    CHECK(pthread_join(start_thread(call_getppid, NULL), NULL) == 0);
    CHECK(filter_getppid(0, SECCOMP_RET_KILL_PROCESS) == 0);
    start_thread(call_getppid, NULL);
    wait_forever();
}

static void be_strict(void)
{
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    channel_send(channel, 1);
    call_getppid(NULL);
}

TEST_IN_CHILD(strict_mode_allows_a_write_and_kills_for_the_rest)
{
    channel = channel_new();
    CHECK(next_status(spawn(be_strict), 0) == SIGKILL && channel_receive(channel) == 1);
}

static void *await_filter(__attribute__((unused)) void *unused)
{
    channel_receive(channel);
    expect_eio();
    return NULL;
}

static void *diverge(void *unused)
{
    CHECK(INSTALL(0, ALLOW) == 0);
    channel_send(channel, gettid());
    return idle_thread(unused);
}

TEST_IN_CHILD(tsync_filters_all_threads_unless_one_has_diverged)
{
    channel = channel_new();
    pthread_t thread = start_thread(await_filter, NULL);
    CHECK(filter_getppid(SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_RET_ERRNO | EIO) == 0);
    channel_send(channel, 0);
    CHECK(pthread_join(thread, NULL) == 0);
    start_thread(diverge, NULL);
    long tid = channel_receive(channel);
    CHECK(INSTALL(SECCOMP_FILTER_FLAG_TSYNC, ALLOW) == tid);
    CHECK_FAILS(INSTALL(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, ALLOW), ESRCH);
}

static atomic_bool is_filtered;

/* Makes no call but one that can be answered without entering the kernel. */
static void *spin_on_getuid(__attribute__((unused)) void *unused)
{
    for (int i = 0; i < 10000; i++)
        getuid();
    channel_send(channel, 0);
    while (!is_filtered)
        getuid();
    CHECK(getuid() == (uid_t)-EIO);
    return NULL;
}

TEST_IN_CHILD(tsync_reaches_a_thread_that_is_running)
{
    channel = channel_new();
    pthread_t thread = start_thread(spin_on_getuid, NULL);
    channel_receive(channel);
    CHECK(INSTALL(SECCOMP_FILTER_FLAG_TSYNC, LOAD(nr),
                  BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getuid, 0, 1), RETURN(SECCOMP_RET_ERRNO | EIO),
                  ALLOW) == 0);
    is_filtered = true;
    CHECK(pthread_join(thread, NULL) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(seccomp_checks_its_arguments),
        cmocka_unit_test(unsafe_programs_are_refused),
        cmocka_unit_test(a_filter_computes_with_the_arguments),
        cmocka_unit_test(the_strictest_and_newest_verdict_wins_and_children_inherit_it),
        cmocka_unit_test(a_trap_lets_a_handler_answer),
        cmocka_unit_test(kill_verdicts_end_the_thread_or_the_process),
        cmocka_unit_test(strict_mode_allows_a_write_and_kills_for_the_rest),
        cmocka_unit_test(tsync_filters_all_threads_unless_one_has_diverged),
        cmocka_unit_test(tsync_reaches_a_thread_that_is_running),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
