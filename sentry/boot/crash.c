/* Crash reports. The sentry can open no file, so a frame is an offset into its program, which
 * `addr2line -f -e stockade-sentry` turns into a name. */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "abi/syscall_table.h"
#include "base/log.h"
#include "sentry/boot/boot.h"
#include "sentry/kernel/task.h"

#define FRAMES_MAX 32
#define HANDLER_STACK_BYTES (64 * KIB)

static const char *call_name(uint64_t number)
{
    const char *name = number < LINUX_SYSCALL_LIMIT ? syscall_table[number].name : NULL;
    return name ? name : "none";
}

static void print_guest_call(void)
{
    struct task *task = task_current();
    if (!task || !task->thread)
        return;
    const struct linux_regs *regs = platform_regs(task->thread);
    log_error("  last system call of task %d (%.16s): %s(%#" PRIx64 ", %#" PRIx64 ", %#" PRIx64
              ", %#" PRIx64 ")",
              task->tid, task->name, call_name(regs->orig_rax), regs->rdi, regs->rsi, regs->rdx,
              regs->r10);
}

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *frame, void *printed)
{
    extern const char program_start[] __asm__("__executable_start");
    int *depth = printed, is_interrupted = 0;
    /* A return address is one past its call. */
    uintptr_t ip = _Unwind_GetIPInfo(frame, &is_interrupted);
    if (!ip || *depth == FRAMES_MAX)
        return _URC_END_OF_STACK;
    log_error("  #%d stockade-sentry %#" PRIxPTR, (*depth)++,
              ip - !is_interrupted - (uintptr_t)program_start);
    return _URC_NO_REASON;
}

static _Noreturn void finish_report(void)
{
    static atomic_flag reporting = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&reporting)) {
        print_guest_call();
        _Unwind_Backtrace(print_frame, &(int){0});
    }
    _exit(EXIT_STOCKADE_FAILED);
}

static void on_fatal_signal(int signal, siginfo_t *info, UNUSED void *context)
{
    if (signal == SIGSYS)
        log_error("the sentry crashed: its filter refused the host call %s; please report this bug",
                  call_name((uint64_t)info->si_syscall));
    else
        log_error("the sentry crashed: SIG%s at address %p; please report this bug",
                  sigabbrev_np(signal), info->si_addr);
    finish_report();
}

/* Replaces libc's, whose stdio and abort make host calls that the filter refuses. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
 */
void __assert_fail(const char *assertion, const char *file, unsigned line, const char *function)
{
    log_error("the sentry crashed: `%s` is false in %s (%s:%u); please report this bug", assertion,
              function, basename(file), line);
    finish_report();
}

void crash_reports_enable(void)
{
    /* A fiber that overflows has no stack left for the handler. */
    static char stack[HANDLER_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);

    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS};
    struct sigaction action = {.sa_sigaction = on_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        sigaction(signals[i], &action, NULL);
}
