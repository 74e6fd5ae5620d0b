/* One process tracing another. */
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "filters.h"

#define CALL_STOP W_STOPCODE(SIGTRAP | 0x80)
#define EVENT_STOP(event, number) W_STOPCODE((event) << 8 | (number))
#define INT3 0xcc

static volatile long word = 5;
static void (*traced_body)(void);

static long trace(int request, pid_t pid, uintptr_t addr, uintptr_t data)
{
    return ptrace(request, pid, addr, data);
}

static void stop_then_run(void)
{
    CHECK(trace(PTRACE_TRACEME, 0, 0, 0) == 0 && kill(getpid(), SIGSTOP) == 0);
    traced_body();
}

/* A child that has stopped just before `body`. */
static pid_t spawn_traced(void (*body)(void), long options)
{
    traced_body = body;
    pid_t pid = spawn(stop_then_run);
    CHECK(next_status(pid, 0) == W_STOPCODE(SIGSTOP));
    CHECK(trace(PTRACE_SETOPTIONS, pid, 0, options | PTRACE_O_EXITKILL) == 0);
    return pid;
}

static int resume(int request, pid_t pid, int number)
{
    CHECK(trace(request, pid, 0, number) == 0);
    return next_status(pid, __WALL);
}

static struct user_regs_struct regs_of(pid_t pid)
{
    struct user_regs_struct regs;
    CHECK(ptrace(PTRACE_GETREGS, pid, 0, &regs) == 0);
    return regs;
}

static long event_message(pid_t pid)
{
    long message = 0;
    CHECK(ptrace(PTRACE_GETEVENTMSG, pid, 0, &message) == 0);
    return message;
}

static __attribute__((noinline)) void exit_with_word(void)
{
    _exit((int)word);
}

TEST_IN_CHILD(ptrace_checks_its_arguments)
{
    CHECK_FAILS(trace(PTRACE_ATTACH, getpid(), 0, 0), EPERM);
    CHECK_FAILS(trace(PTRACE_ATTACH, UNUSED_PID, 0, 0), ESRCH);
    CHECK_FAILS(trace(PTRACE_CONT, getppid(), 0, 0), ESRCH);
    pid_t pid = spawn_traced(wait_forever, 0);
    CHECK_FAILS(trace(PTRACE_ATTACH, pid, 0, 0), EPERM);
    CHECK_FAILS(trace(PTRACE_SEIZE, pid, 1, 0), EIO);
    CHECK_FAILS(trace(PTRACE_INTERRUPT, pid, 0, 0), EIO);
    CHECK_FAILS(trace(PTRACE_SETOPTIONS, pid, 0, 1 << 30), EINVAL);
    CHECK_FAILS(trace(PTRACE_PEEKDATA, pid, (uintptr_t)BAD_POINTER, 0), EIO);
    CHECK_FAILS(trace(PTRACE_POKEDATA, pid, (uintptr_t)BAD_POINTER, 0), EIO);
    CHECK_FAILS(trace(PTRACE_PEEKUSER, pid, 1, 0), EIO);
    CHECK_FAILS(trace(PTRACE_POKEUSER, pid, sizeof(struct user), 0), EIO);
    CHECK_FAILS(trace(PTRACE_GETREGS, pid, 0, (uintptr_t)BAD_POINTER), EFAULT);
    CHECK_FAILS(trace(PTRACE_CONT, pid, 0, 100), EIO);
    CHECK_FAILS(trace(0x7777, pid, 0, 0), EIO);
    CHECK(trace(PTRACE_CONT, pid, 0, 0) == 0);
    CHECK_FAILS(trace(PTRACE_PEEKUSER, pid, 0, 0), ESRCH);
    CHECK(resume(PTRACE_KILL, pid, 0) == SIGKILL);
}

TEST_IN_CHILD(a_breakpoint_is_hit_stepped_over_and_left)
{
    pid_t pid = spawn_traced(exit_with_word, 0);
    uintptr_t at = (uintptr_t)exit_with_word;
    long code = trace(PTRACE_PEEKTEXT, pid, at, 0);
    CHECK(trace(PTRACE_POKETEXT, pid, at, (code & ~0xffL) | INT3) == 0);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_STOPCODE(SIGTRAP) && regs_of(pid).rip == at + 1);

    CHECK(trace(PTRACE_POKETEXT, pid, at, code) == 0);
    CHECK(trace(PTRACE_POKEUSER, pid, offsetof(struct user, regs.rip), at) == 0);
    CHECK(trace(PTRACE_PEEKDATA, pid, (uintptr_t)&word, 0) == 5);
    CHECK(trace(PTRACE_POKEDATA, pid, (uintptr_t)&word, 6) == 0);
    CHECK(resume(PTRACE_SINGLESTEP, pid, 0) == W_STOPCODE(SIGTRAP));
    CHECK(regs_of(pid).rip > at && regs_of(pid).rip < at + 16 && !(regs_of(pid).eflags & 0x100));
    CHECK(resume(PTRACE_DETACH, pid, 0) == W_EXITCODE(6, 0));
}

static void exit_with_getppid(void)
{
    _exit((int)syscall(SYS_getppid, 11, 12));
}

static struct __ptrace_syscall_info call_info(pid_t pid)
{
    struct __ptrace_syscall_info info;
    CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(info), &info) > 0);
    return info;
}

static void answer(pid_t pid, long result)
{
    struct user_regs_struct regs = regs_of(pid);
    regs.orig_rax = -1ULL;
    regs.rax = result;
    CHECK(ptrace(PTRACE_SETREGS, pid, 0, &regs) == 0);
}

TEST_IN_CHILD(a_tracer_sees_calls_and_changes_results)
{
    pid_t pid = spawn_traced(exit_with_getppid, PTRACE_O_TRACESYSGOOD);
    CHECK(resume(PTRACE_SYSCALL, pid, 0) == CALL_STOP && (long)regs_of(pid).rax == -ENOSYS);
    struct __ptrace_syscall_info info = call_info(pid);
    CHECK(info.op == PTRACE_SYSCALL_INFO_ENTRY && info.entry.nr == SYS_getppid);
    CHECK(info.entry.args[1] == 12 && info.instruction_pointer == regs_of(pid).rip);
    CHECK(resume(PTRACE_SYSCALL, pid, 0) == CALL_STOP);
    info = call_info(pid);
    CHECK(info.op == PTRACE_SYSCALL_INFO_EXIT && info.exit.rval == getpid() && !info.exit.is_error);
    answer(pid, 9);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_EXITCODE(9, 0));
}

TEST_IN_CHILD(a_tracer_answers_a_call_in_the_kernels_place)
{
    const int requests[] = {PTRACE_SYSCALL, PTRACE_SYSEMU};
    for (int i = 0; i < 2; i++) {
        pid_t pid = spawn_traced(exit_with_getppid, 0);
        CHECK(resume(requests[i], pid, 0) == W_STOPCODE(SIGTRAP));
        answer(pid, 8);
        CHECK(resume(PTRACE_CONT, pid, 0) == W_EXITCODE(8, 0));
    }
}

static void call_through_filter(void)
{
    CHECK(filter_getppid(0, SECCOMP_RET_TRACE | 33) == 0);
    exit_with_getppid();
}

TEST_IN_CHILD(a_filter_hands_a_call_to_the_tracer)
{
    pid_t pid = spawn_traced(call_through_filter, PTRACE_O_TRACESECCOMP);
    CHECK(resume(PTRACE_CONT, pid, 0) == EVENT_STOP(PTRACE_EVENT_SECCOMP, SIGTRAP));
    CHECK(event_message(pid) == 33 && call_info(pid).seccomp.ret_data == 33);
    answer(pid, 7);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_EXITCODE(7, 0));
}

static void call_then_trap(void)
{
    __asm__ volatile("int3; syscall; nop; nop" ::"a"(SYS_getppid) : "rcx", "r11");
}

TEST_IN_CHILD(a_single_step_crosses_a_call)
{
    pid_t pid = spawn_traced(call_then_trap, 0);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_STOPCODE(SIGTRAP));
    uint64_t at = regs_of(pid).rip;
    CHECK(resume(PTRACE_SINGLESTEP, pid, 0) == W_STOPCODE(SIGTRAP));
    CHECK(regs_of(pid).rip == at + 2 && (pid_t)regs_of(pid).rax == getpid());
    CHECK(resume(PTRACE_SINGLESTEP, pid, 0) == W_STOPCODE(SIGTRAP) && regs_of(pid).rip == at + 3);
    CHECK(resume(PTRACE_CONT, pid, 0) == 0);
}

static void exit_with_xmm2(void)
{
    int value = 40;
    __asm__ volatile("movd %0, %%xmm2; int3; movd %%xmm2, %0" : "+r"(value)::"xmm2");
    _exit(value);
}

TEST_IN_CHILD(register_sets_are_read_and_written)
{
    pid_t pid = spawn_traced(exit_with_xmm2, 0);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_STOPCODE(SIGTRAP));
    static union {
        struct user_regs_struct regs;
        struct user_fpregs_struct fpu;
        char bytes[16384];
    } set;
    struct iovec range = {&set, sizeof(set)};
    CHECK(ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &range) == 0);
    CHECK(range.iov_len == sizeof(set.regs) && set.regs.cs == 0x33 && set.regs.fs_base);
    CHECK_FAILS(ptrace(PTRACE_GETREGSET, pid, 0x999, &range), EINVAL);
    CHECK(ptrace(PTRACE_GETFPREGS, pid, 0, &set) == 0 && set.fpu.xmm_space[8]++ == 40);
    CHECK(ptrace(PTRACE_SETFPREGS, pid, 0, &set) == 0);
    range.iov_len = sizeof(set);
    CHECK(ptrace(PTRACE_GETREGSET, pid, NT_X86_XSTATE, &range) == 0 &&
          set.fpu.xmm_space[8]++ == 41);
    CHECK(ptrace(PTRACE_SETREGSET, pid, NT_X86_XSTATE, &range) == 0);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_EXITCODE(42, 0));
}

TEST_IN_CHILD(a_tracer_inspects_drops_and_replaces_signals)
{
    pid_t pid = spawn_traced(wait_forever, 0);
    uint64_t mask = 1 << (SIGUSR2 - 1);
    CHECK(ptrace(PTRACE_SETSIGMASK, pid, 8, &mask) == 0);
    CHECK(kill(pid, SIGUSR2) == 0 && kill(pid, SIGWINCH) == 0);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_STOPCODE(SIGWINCH));
    siginfo_t info;
    CHECK(ptrace(PTRACE_GETSIGINFO, pid, 0, &info) == 0 && info.si_pid == getpid());
    struct __ptrace_peeksiginfo_args first = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    CHECK(ptrace(PTRACE_PEEKSIGINFO, pid, &first, &info) == 1 && info.si_signo == SIGUSR2);
    CHECK(ptrace(PTRACE_GETSIGMASK, pid, 8, &mask) == 0 && mask == 1 << (SIGUSR2 - 1));
    CHECK(kill(pid, SIGTERM) == 0 && resume(PTRACE_CONT, pid, 0) == W_STOPCODE(SIGTERM));
    CHECK(resume(PTRACE_CONT, pid, SIGHUP) == SIGHUP);
}

static void exec_shell(void)
{
    execl("/bin/sh", "sh", "-c", "exit 4", NULL);
}

static void fork_and_wait(void)
{
    change_mask(SIG_BLOCK, SIGCHLD);
    _exit(WEXITSTATUS(next_status(spawn(exec_shell), 0)) + 1);
}

TEST_IN_CHILD(a_tracer_follows_fork_exec_and_exit)
{
    pid_t pid =
        spawn_traced(fork_and_wait, PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
    CHECK(resume(PTRACE_CONT, pid, 0) == EVENT_STOP(PTRACE_EVENT_FORK, SIGTRAP));
    pid_t child = (pid_t)event_message(pid);
    CHECK(trace(PTRACE_CONT, pid, 0, 0) == 0 && next_status(child, 0) == W_STOPCODE(SIGSTOP));
    CHECK(resume(PTRACE_CONT, child, 0) == EVENT_STOP(PTRACE_EVENT_EXEC, SIGTRAP));
    CHECK(event_message(child) == child && regs_of(child).orig_rax == SYS_execve);
    CHECK(resume(PTRACE_CONT, child, 0) == EVENT_STOP(PTRACE_EVENT_EXIT, SIGTRAP));
    CHECK(event_message(child) == W_EXITCODE(4, 0));
    CHECK(resume(PTRACE_CONT, child, 0) == W_EXITCODE(4, 0));
    CHECK(next_status(pid, 0) == EVENT_STOP(PTRACE_EVENT_EXIT, SIGTRAP));
    CHECK(resume(PTRACE_CONT, pid, 0) == W_EXITCODE(5, 0));
}

TEST_IN_CHILD(exec_without_options_raises_sigtrap)
{
    pid_t pid = spawn_traced(exec_shell, 0);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_STOPCODE(SIGTRAP));
    CHECK(resume(PTRACE_CONT, pid, 0) == W_EXITCODE(4, 0));
}

static void *exec_from_thread(__attribute__((unused)) void *unused)
{
    exec_shell();
    return NULL;
}

static void start_exec_thread(void)
{
    start_thread(exec_from_thread, NULL);
    wait_forever();
}

TEST_IN_CHILD(a_traced_thread_that_execs_reports_under_the_leaders_id)
{
    pid_t pid = spawn_traced(start_exec_thread, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC);
    CHECK(resume(PTRACE_CONT, pid, 0) == EVENT_STOP(PTRACE_EVENT_CLONE, SIGTRAP));
    pid_t tid = (pid_t)event_message(pid);
    CHECK(trace(PTRACE_CONT, pid, 0, 0) == 0 && next_status(tid, __WALL) == W_STOPCODE(SIGSTOP));
    CHECK(trace(PTRACE_CONT, tid, 0, 0) == 0);
    CHECK(next_status(pid, 0) == EVENT_STOP(PTRACE_EVENT_EXEC, SIGTRAP) &&
          event_message(pid) == tid);
    CHECK(resume(PTRACE_CONT, pid, 0) == W_EXITCODE(4, 0));
}

TEST_IN_CHILD(a_seized_process_is_interrupted_and_its_job_stops_are_followed)
{
    pid_t pid = spawn(wait_forever);
    CHECK(trace(PTRACE_SEIZE, pid, 0, PTRACE_O_EXITKILL) == 0);
    CHECK(resume(PTRACE_INTERRUPT, pid, 0) == EVENT_STOP(PTRACE_EVENT_STOP, SIGTRAP));
    CHECK(kill(pid, SIGSTOP) == 0 && resume(PTRACE_CONT, pid, 0) == W_STOPCODE(SIGSTOP));
    CHECK(resume(PTRACE_CONT, pid, SIGSTOP) == EVENT_STOP(PTRACE_EVENT_STOP, SIGSTOP));
    CHECK(trace(PTRACE_LISTEN, pid, 0, 0) == 0);
    CHECK_FAILS(trace(PTRACE_CONT, pid, 0, 0), ESRCH);
    CHECK(kill(pid, SIGCONT) == 0 && next_status(pid, 0) == EVENT_STOP(PTRACE_EVENT_STOP, SIGTRAP));
    CHECK(resume(PTRACE_CONT, pid, 0) == W_STOPCODE(SIGCONT));
    kill_and_reap(pid);
}

TEST_IN_CHILD(a_stopped_process_stays_stopped_through_attach_and_detach)
{
    pid_t pid = spawn(wait_forever);
    CHECK(kill(pid, SIGSTOP) == 0 && WIFSTOPPED(next_status(pid, WUNTRACED)));
    CHECK(trace(PTRACE_ATTACH, pid, 0, 0) == 0 && next_status(pid, 0) == W_STOPCODE(SIGSTOP));
    await_state(pid, 't');
    CHECK(trace(PTRACE_DETACH, pid, 0, 0) == 0);
    await_state(pid, 'T');
    kill_and_reap(pid);
}

static void leave_a_tracee(void)
{
    spawn_traced(wait_forever, 0);
}

TEST_IN_CHILD(exitkill_ends_a_tracee_with_its_tracer)
{
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && next_status(spawn(leave_a_tracee), 0) == 0);
    int status = 0;
    CHECK(wait(&status) > 0 && status == SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ptrace_checks_its_arguments),
        cmocka_unit_test(a_breakpoint_is_hit_stepped_over_and_left),
        cmocka_unit_test(a_tracer_sees_calls_and_changes_results),
        cmocka_unit_test(a_tracer_answers_a_call_in_the_kernels_place),
        cmocka_unit_test(a_filter_hands_a_call_to_the_tracer),
        cmocka_unit_test(a_single_step_crosses_a_call),
        cmocka_unit_test(register_sets_are_read_and_written),
        cmocka_unit_test(a_tracer_inspects_drops_and_replaces_signals),
        cmocka_unit_test(a_tracer_follows_fork_exec_and_exit),
        cmocka_unit_test(exec_without_options_raises_sigtrap),
        cmocka_unit_test(a_traced_thread_that_execs_reports_under_the_leaders_id),
        cmocka_unit_test(a_seized_process_is_interrupted_and_its_job_stops_are_followed),
        cmocka_unit_test(a_stopped_process_stays_stopped_through_attach_and_detach),
        cmocka_unit_test(exitkill_ends_a_tracee_with_its_tracer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
