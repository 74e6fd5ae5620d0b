/* A system call site behaves the same however often it has been used, although a sandbox may
 * rewrite a hot one. */
#include <execinfo.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/user.h>
#include <ucontext.h>

#include "children.h"
#include "pages.h"

#define HOT 200
#define THREADS 4
#define SIGNALS 300

/* Each makes getpgrp by its own pattern. `call_number` is the middle of `call_fixed`, and
 * `call_lookalike` has the usual pattern's bytes at the end of a longer instruction. */
__asm__(".text; .balign 4096; sites_page: .fill 128, 1, 0x90\n"
        "sites_start:\n"
        "call_number: mov %edi, %eax; jmp 1f\n"
        "call_fixed: mov $111, %eax; 1: syscall; ret\n"
        "call_loaded: lea 0x100(%rdi), %rsi; call_loaded_load: mov (%rdi), %eax; syscall; ret\n"
        "call_branch: mov %edi, %eax; cmpb $0, skip_call(%rip); jne 2f; nop; syscall; 2: ret\n"
        "call_lookalike: mov %edi, %eax; movl $111, -0x48(%rsp); syscall\n"
        "    add -0x48(%rsp), %eax; movl $0, -0x48(%rsp); ret\n"
        "call_stepped: pushfq; orl $0x100, (%rsp); popfq; nop; call_stepped_mov: mov $111, %eax\n"
        "    call_stepped_insn: syscall; pushfq; andl $~0x100, (%rsp); popfq; ret\n"
        "sites_end: .balign 4096\n"
        ".data; skip_call: .byte 0; .text");
#define LOCAL __attribute__((visibility("hidden")))
LOCAL int call_number(int number), call_fixed(void), call_loaded(const int *number);
LOCAL int call_branch(int number), call_lookalike(int number);
LOCAL int call_stepped(void), call_stepped_mov(void);
LOCAL extern unsigned char sites_page[], sites_start[], sites_end[], call_loaded_load[],
    call_stepped_insn[];
LOCAL extern volatile char skip_call;

static const int getpgrp_number = SYS_getpgrp;

static void exercise(void)
{
    int group = getpgid(0);
    for (int i = 0; i < HOT; i++) {
        CHECK(call_fixed() == group && call_loaded(&getpgrp_number) == group);
        CHECK(call_branch(SYS_getpgrp) == group && call_lookalike(SYS_getpgrp) == group + 111);
    }
}

TEST_IN_CHILD(a_jump_into_the_middle_of_a_site_makes_its_own_call)
{
    exercise();
    for (int i = 0; i < HOT; i++)
        CHECK(call_number(SYS_getppid) == getppid());
    exercise();
}

TEST_IN_CHILD(a_branch_before_the_call_still_reads_its_operand)
{
    exercise();
    skip_call = 1;
    CHECK(call_branch(SYS_getpgrp) == SYS_getpgrp);
}

static pthread_barrier_t start_line;

static void *exercise_thread(__attribute__((unused)) void *unused)
{
    pthread_barrier_wait(&start_line);
    exercise();
    long self = syscall(SYS_gettid);
    for (int i = 0; i < HOT; i++)
        CHECK(gettid() == self && self != getpid());
    return NULL;
}

static void exercise_in_threads(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&start_line, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(exercise_thread, NULL);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

TEST(threads_run_through_a_site_as_it_turns_hot)
{
    for (int round = 0; round < 3; round++)
        assert_exits(spawn(exercise_in_threads), 0);
}

TEST_IN_CHILD(a_child_has_its_own_ids_at_a_hot_site)
{
    pid_t parent = 0;
    for (int i = 0; i < HOT; i++)
        parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        _exit(getpid() == parent || getppid() != parent);
    CHECK(wait_status(pid) == 0);
    for (int i = 0; i < HOT; i++)
        (void)geteuid();
    drop_root();
    uid_t real, effective, saved;
    CHECK(getresuid(&real, &effective, &saved) == 0 && geteuid() == effective);
}

static void check_no_link(const char *path)
{
    char target[8];
    for (int i = 0; i < HOT; i++)
        CHECK_FAILS(readlink(path, target, sizeof(target)), EINVAL);
}

TEST_IN_CHILD(a_hot_readlink_sees_each_change_at_once)
{
    char top[] = "/tmp/hot-XXXXXX", path[64], target[8];
    drop_root();
    CHECK(mkdtemp(top) && chdir(top) == 0 && mkdir("a", 0700) == 0 && mkdir("a/b", 0700) == 0);
    (void)snprintf(path, sizeof(path), "%s/a/b", top);

    check_no_link(path);
    CHECK(chmod("a", 0) == 0);
    CHECK_FAILS(readlink(path, target, sizeof(target)), EACCES);
    CHECK(chmod("a", 0700) == 0);

    check_no_link(path);
    pid_t pid = fork();
    if (pid == 0)
        _exit(rename("a", "c"));
    CHECK(wait_status(pid) == 0);
    CHECK_FAILS(readlink(path, target, sizeof(target)), ENOENT);

    CHECK(symlink("c", "a") == 0);
    check_no_link(path);
    CHECK(unlink("a") == 0);
    CHECK_FAILS(readlink(path, target, sizeof(target)), ENOENT);

    CHECK(rename("c", "a") == 0);
    check_no_link(path);
    CHECK(rmdir(path) == 0 && symlink("far", path) == 0);
    CHECK(readlink(path, target, sizeof(target)) == 3);
    CHECK(unlink(path) == 0 && rmdir("a") == 0 && rmdir(top) == 0);
}

static void check_missing(const char *path, const char *below)
{
    char target[8];
    for (int i = 0; i < HOT; i++) {
        CHECK_FAILS(readlink(path, target, sizeof(target)), ENOENT);
        CHECK_FAILS(open(path, O_RDONLY), ENOENT);
        CHECK_FAILS(open(below, O_RDONLY), ENOENT);
    }
}

/* The path begins in /usr, since what is missing there is looked for most, and remembered. */
TEST_IN_CHILD(a_missing_file_is_found_as_soon_as_it_is_made)
{
    char top[] = "/tmp/hot-XXXXXX", path[64], below[80], longer[80];
    drop_root();
    CHECK(mkdtemp(top) && chdir(top) == 0 && close(creat("name2", 0600)) == 0);
    (void)snprintf(path, sizeof(path), "/usr/..%s/name", top);
    (void)snprintf(below, sizeof(below), "%s/below", path);
    (void)snprintf(longer, sizeof(longer), "%s2", path);

    check_missing(path, below);
    CHECK(close(open(longer, O_RDONLY)) == 0);
    CHECK_FAILS(syscall(SYS_readlink, path, longer, 0), EINVAL);
    CHECK(close(open(path, O_RDONLY | O_CREAT, 0600)) == 0);
    CHECK_FAILS(open(below, O_RDONLY), ENOTDIR);
    CHECK(unlink(path) == 0);

    check_missing(path, below);
    pid_t pid = fork();
    if (pid == 0)
        _exit(rename("name2", "name"));
    CHECK(wait_status(pid) == 0 && close(open(path, O_RDONLY)) == 0 && unlink(path) == 0);

    check_missing(path, below);
    CHECK(symlink(".", "name") == 0 && readlink(path, longer, sizeof(longer)) == 1);
    CHECK(unlink(path) == 0);

    check_missing(path, below);
    CHECK(chmod(".", 0) == 0);
    CHECK_FAILS(open(below, O_RDONLY), EACCES);
    CHECK(chmod(top, 0700) == 0);

    check_missing(path, below);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    CHECK_FAILS(open(path, O_RDONLY), EMFILE);
    CHECK(rmdir(top) == 0);
}

static unsigned char *interrupted_at(const void *context)
{
    return (unsigned char *)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

static atomic_int signal_count;

/* It stops the timer itself, as on a slow machine the ticks may leave no time for anything else. */
HANDLER(check_in_program)
{
    extern unsigned char program_start[] __asm__("__executable_start"), etext[];
    CHECK(interrupted_at(context) >= program_start && interrupted_at(context) < etext);
    if (++signal_count == SIGNALS)
        CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
}

TEST_IN_CHILD(a_signal_always_finds_the_thread_in_its_own_code)
{
    catch_signal(SIGALRM, check_in_program, 0);
    struct itimerval often = {{0, 300}, {0, 300}};
    int group = getpgid(0);
    register long result __asm__("rax") = SYS_setitimer;
    __asm__ volatile("syscall"
                     : "+r"(result)
                     : "D"(ITIMER_REAL), "S"(&often), "d"(0)
                     : "rcx", "r11", "memory");
    while (signal_count < SIGNALS)
        CHECK(call_fixed() == group && call_branch(SYS_getpgrp) == group);
}

HANDLER(exit_if_at_load)
{
    _exit(interrupted_at(context) != call_loaded_load || info->si_addr != BAD_POINTER);
}

TEST_IN_CHILD(a_fault_just_before_the_call_has_its_true_address)
{
    exercise();
    catch_signal(SIGSEGV, exit_if_at_load, 0);
    call_loaded(BAD_POINTER);
    CHECK(false);
}

static bool stepped_to_call;

HANDLER(note_step)
{
    CHECK(interrupted_at(context) >= sites_start && interrupted_at(context) < sites_end);
    stepped_to_call |= interrupted_at(context) == call_stepped_insn;
}

TEST_IN_CHILD(a_program_can_single_step_itself_through_a_hot_site)
{
    for (int i = 0; i < HOT; i++)
        call_stepped_mov();
    catch_signal(SIGTRAP, note_step, 0);
    CHECK(call_stepped() == getpgid(0) && stepped_to_call);
}

static void become_getppid(unsigned char *site)
{
    CHECK(site[0] == 0xb8 && site[1] == SYS_getpgrp);
    site[1] = SYS_getppid;
    CHECK(((int (*)(void))site)() == getppid());
}

TEST_IN_CHILD(code_made_writable_is_as_it_was_written)
{
    exercise();
    CHECK(mprotect(sites_page, PAGE, READ_WRITE | PROT_EXEC) == 0);
    become_getppid((unsigned char *)call_fixed);
}

TEST_IN_CHILD(generated_code_is_left_alone)
{
    unsigned char *page = (unsigned char *)map_pages(1, READ_WRITE | PROT_EXEC, ANONYMOUS, -1);
    memcpy(page, sites_page, PAGE);
    unsigned char *site = page + (uintptr_t)call_fixed % PAGE;
    for (int i = 0; i < HOT; i++)
        CHECK(((int (*)(void))site)() == getpgid(0));
    become_getppid(site);
}

TEST_IN_CHILD(hot_code_can_be_moved)
{
    exercise();
    char *target = map_pages(1, PROT_NONE, ANONYMOUS, -1);
    CHECK(mremap(sites_page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    CHECK(((int (*)(void))(target + (uintptr_t)call_fixed % PAGE))() == getpgid(0));
}

static void *expected_frame;

HANDLER(exit_if_caller_is_found)
{
    void *frames[32];
    for (int count = backtrace(frames, 32); count--;) {
        if (frames[count] == expected_frame)
            _exit(0);
    }
    _exit(1);
}

__attribute__((noinline)) static void read_forever(int fd, int zero_fd)
{
    char byte;
    expected_frame = __builtin_return_address(0);
    backtrace((void *[1]){0}, 1); /* loads the unwinder */
    for (int i = 0; i < HOT; i++)
        CHECK(read(zero_fd, &byte, 1) == 1);
    CHECK(read(fd, &byte, 1) == 1);
}

TEST(a_handler_unwinds_through_a_blocked_hot_call)
{
    int ends[2];
    assert_ok(pipe(ends));
    pid_t pid = fork_clean();
    if (pid == 0) {
        catch_signal(SIGUSR1, exit_if_caller_is_found, 0);
        read_forever(ends[0], open("/dev/zero", O_RDONLY));
        _exit(2);
    }
    await_state(pid, 'S');
    assert_ok(kill(pid, SIGUSR1));
    assert_exits(pid, 0);
}

TEST(a_debugger_reads_and_steps_the_original_code)
{
    pid_t pid = fork_clean();
    if (pid == 0) {
        exercise();
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        _exit(raise(SIGSTOP));
    }
    assert_true(WIFSTOPPED(wait_status(pid)));
    struct user_regs_struct regs;
    assert_ok(ptrace(PTRACE_GETREGS, pid, 0, &regs));
    regs.rip = (uintptr_t)call_fixed;
    assert_ok(ptrace(PTRACE_SETREGS, pid, 0, &regs));
    assert_ok(ptrace(PTRACE_SINGLESTEP, pid, 0, 0));
    assert_true(WIFSTOPPED(wait_status(pid)));
    assert_ok(ptrace(PTRACE_GETREGS, pid, 0, &regs));
    assert_int_equal(regs.rip, (uintptr_t)call_fixed + 5);
    assert_int_equal(ptrace(PTRACE_PEEKTEXT, pid, call_fixed, 0), 0xc3050f0000006fb8);
    kill_and_reap(pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_jump_into_the_middle_of_a_site_makes_its_own_call),
        cmocka_unit_test(a_branch_before_the_call_still_reads_its_operand),
        cmocka_unit_test(threads_run_through_a_site_as_it_turns_hot),
        cmocka_unit_test(a_child_has_its_own_ids_at_a_hot_site),
        cmocka_unit_test(a_hot_readlink_sees_each_change_at_once),
        cmocka_unit_test(a_missing_file_is_found_as_soon_as_it_is_made),
        cmocka_unit_test(a_signal_always_finds_the_thread_in_its_own_code),
        cmocka_unit_test(a_fault_just_before_the_call_has_its_true_address),
        cmocka_unit_test(a_program_can_single_step_itself_through_a_hot_site),
        cmocka_unit_test(code_made_writable_is_as_it_was_written),
        cmocka_unit_test(generated_code_is_left_alone),
        cmocka_unit_test(hot_code_can_be_moved),
        cmocka_unit_test(a_handler_unwinds_through_a_blocked_hot_call),
        cmocka_unit_test(a_debugger_reads_and_steps_the_original_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
