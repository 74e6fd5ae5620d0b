/* Crash reports. The sentry can open no file, so a frame is an offset into its module, which
 * `addr2line -f -e stockade-sentry` turns into a name. */
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <inttypes.h>
#include <libunwind.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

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

/* libunwind's own reader first tests each address with host calls that the filter refuses. At worst
 * this one faults, which ends the report early. */
static int read_word(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value,
                     int writing, UNUSED void *argument)
{
    if (writing || address < PAGE_BYTES)
        return -UNW_EINVAL;
    *value = *(const unw_word_t *)address;
    return 0;
}

static void print_frames(unw_context_t *context, int flags)
{
    unw_get_accessors(unw_local_addr_space)->access_mem = read_word;
    unw_cursor_t cursor;
    if (unw_init_local2(&cursor, context, flags) < 0)
        return;
    for (int depth = 0; depth < FRAMES_MAX; depth++) {
        unw_word_t ip = 0;
        Dl_info module;
        if (unw_get_reg(&cursor, UNW_REG_IP, &ip) < 0 || !dladdr((void *)ip, &module))
            return;
        /* A return address is one past its call. */
        log_error("  #%d %s %#" PRIx64, depth, basename(module.dli_fname),
                  ip - (uintptr_t)module.dli_fbase - (depth > 0));
        if (unw_step(&cursor) <= 0)
            return;
    }
}

static _Noreturn void finish_report(unw_context_t *context, int flags)
{
    static atomic_flag reporting = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&reporting)) {
        print_guest_call();
        print_frames(context, flags);
    }
    _exit(EXIT_STOCKADE_FAILED);
}

static void on_fatal_signal(int signal, siginfo_t *info, void *context)
{
    if (signal == SIGSYS)
        log_error("the sentry crashed: its filter refused the host call %s; please report this bug",
                  call_name((uint64_t)info->si_syscall));
    else
        log_error("the sentry crashed: SIG%s at address %p; please report this bug",
                  sigabbrev_np(signal), info->si_addr);
    finish_report(context, UNW_INIT_SIGNAL_FRAME);
}

/* Replaces libc's, whose stdio and abort make host calls that the filter refuses. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
 */
void __assert_fail(const char *assertion, const char *file, unsigned line, const char *function)
{
    log_error("the sentry crashed: `%s` is false in %s (%s:%u); please report this bug", assertion,
              function, basename(file), line);
    unw_context_t context;
    unw_getcontext(&context);
    finish_report(&context, 0);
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
