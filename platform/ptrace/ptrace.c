/* The ptrace platform: guests run under PTRACE_SYSEMU, which stops each system call before the host
 * acts on it. For a command, the thread is pointed at the stub and runs to a breakpoint.
 *
 * Only the tracing thread may use ptrace, so this platform starts no workers: every fiber runs on
 * the main thread. */
#include <linux/audit.h>
#include <linux/ptrace.h>
#include <sys/wait.h>

#include "abi/x86_64/cpu.h"
#include "base/host.h"
#include "platform/internal.h"

#define OPTIONS                                                                                    \
    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL)
#define SYSCALL_STOP (SIGTRAP | 0x80)
/* Most stops come this soon, and polling for them spares a sleep and a signal. */
#define POLL_TICKS (60 * CPU_TICKS_PER_US)

static int64_t trace(int request, const struct platform_thread *thread, uint64_t addr,
                     const void *data)
{
    return thread->dead ? -ESRCH : host_call(SYS_ptrace, request, thread->pid, addr, data);
}

static int prepare_zygote(void)
{
    return (int)host_call(SYS_ptrace, PTRACE_TRACEME);
}

static void stopped(struct platform_thread *thread, int status)
{
    thread->stop_status = status;
    thread_parked(thread);
}

/* Returns the stop's signal, with any ptrace event above it; 0 if the thread has died. */
static int await_stop(struct platform_thread *thread)
{
    uint64_t start = cpu_ticks();
    while (thread->busy && cpu_ticks() - start < POLL_TICKS && !thread_poll(thread))
        fiber_yield();
    thread_await(thread);
    return thread->dead ? 0 : thread->stop_status >> 8;
}

/* A request fails only if the thread is dying, and then its death ends the wait. */
static int resume(struct platform_thread *thread, int request, int signal)
{
    thread->busy = !thread->dead;
    trace(request, thread, 0, (void *)(intptr_t)signal);
    return await_stop(thread);
}

/* Lets the stub run to its breakpoint, from the handler of `signal` unless that is 0. It may clone
 * once, if `child` is set. */
static void run_stub(struct platform_thread *thread, int signal, int *child)
{
    for (;;) {
        int stop = resume(thread, PTRACE_CONT, signal);
        if (stop == 0 || stop == SIGTRAP)
            return;
        signal = stop == SIGSEGV || stop == SIGBUS ? stop : 0; /* The stub's copies may fault. */
        if (stop >> 8 == 0)
            continue;
        unsigned long pid = 0;
        trace(PTRACE_GETEVENTMSG, thread, 0, &pid);
        if (child && *child == 0) {
            *child = (int)pid;
        } else {
            thread_note_stray(); /* It stays in its first stop for good. */
            platform_kill(thread);
        }
    }
}

static void run_command(struct platform_thread *thread, int *child)
{
    uint64_t slot = space_slot_index(thread->space, thread->mailbox);
    struct linux_regs regs = {.rip = platform.layout.ptrace_entry,
                              .rdi = platform.layout.arena + slot * SLOT_BYTES,
                              .orig_rax = UINT64_MAX};
    struct platform_event unused;
    regs_sanitize(&regs, &unused);
    trace(PTRACE_SETREGS, thread, 0, &regs);
    run_stub(thread, 0, child);
}

static void command(struct platform_thread *thread)
{
    run_command(thread, NULL);
}

static int clone_thread(struct platform_thread *parent, UNUSED uint64_t flags)
{
    int child = 0;
    run_command(parent, &child);
    if (child)
        return child;
    int result = (int)mailbox_result(parent);
    return result == -ESRCH || result == -ENOMEM ? result : -EAGAIN;
}

/* Every thread begins with a stop, which the host may have reported before we knew the pid. */
static void adopt(struct platform_thread *thread, bool is_zygote)
{
    unsigned long unused;
    thread->busy = true;
    if (is_zygote)
        return;
    if (!thread_poll(thread) && trace(PTRACE_GETEVENTMSG, thread, 0, &unused) == 0)
        thread->busy = false;
    await_stop(thread);
    run_stub(thread, 0, NULL);
}

static void await_zygote(struct platform_thread *thread)
{
    await_stop(thread);
    if (trace(PTRACE_SETOPTIONS, thread, 0, (void *)OPTIONS) < 0)
        platform_kill(thread);
    run_stub(thread, 0, NULL);
}

static void read_syscall(struct platform_thread *thread, struct platform_event *event)
{
    event->kind = PLATFORM_SYSCALL;
    thread->regs.rax = thread->regs.orig_rax;
    /* The syscall instruction leaves rip in rcx. The 32-bit entry is refused: no call has this
     * number. */
    struct ptrace_syscall_info info = {.arch = AUDIT_ARCH_X86_64};
    if (thread->regs.rcx != thread->regs.rip)
        trace(PTRACE_GET_SYSCALL_INFO, thread, sizeof(info), &info);
    if (info.arch != AUDIT_ARCH_X86_64)
        thread->regs.orig_rax = INT32_MAX;
}

static void read_signal(struct platform_thread *thread, int signal, struct platform_event *event)
{
    struct linux_siginfo info = {0};
    *event = (struct platform_event){.kind = PLATFORM_INTERRUPTED};
    if (signal == STUB_INTERRUPT_SIGNAL || trace(PTRACE_GETSIGINFO, thread, 0, &info) < 0)
        return;
    if (signal == SIGSYS && info.code == LINUX_SYS_SECCOMP) { /* a vsyscall */
        event->kind = PLATFORM_SYSCALL;
        thread->regs.orig_rax = (uint64_t)info.sys.number;
    } else if (is_fault_signal(signal)) {
        /* Only a signal frame has the trap's number and error code, so the stub takes one. */
        run_stub(thread, signal, NULL);
        *event = (struct platform_event){.kind = PLATFORM_FAULT,
                                         .signal = signal,
                                         .code = info.code,
                                         .addr = info.fault.addr,
                                         .trapno = READ_ONCE(thread->mailbox->fault.trapno),
                                         .error = READ_ONCE(thread->mailbox->fault.error)};
    }
}

static void run(struct platform_thread *thread, struct platform_event *event)
{
    if (thread->load_fpu) {
        /* An interrupt that comes meanwhile is swallowed, so let the caller look again. */
        thread_command(thread, COMMAND_NOTHING);
        return;
    }
    /* Without a call number, the host cannot take rax for a request to restart. */
    struct linux_regs regs = thread->regs;
    regs.orig_rax = UINT64_MAX;
    /* Only a dying thread, or a segment base beyond user memory, is refused. */
    if (trace(PTRACE_SETREGS, thread, 0, &regs) < 0)
        platform_kill(thread);
    thread->running = !thread->dead;
    int stop = resume(thread, PTRACE_SYSEMU, 0);
    if (trace(PTRACE_GETREGS, thread, 0, &thread->regs) < 0)
        event->kind = PLATFORM_INTERRUPTED;
    else if (stop == SYSCALL_STOP)
        read_syscall(thread, event);
    else
        read_signal(thread, stop, event);
}

const struct backend ptrace_backend = {
    .prepare_zygote = prepare_zygote,
    .adopt = adopt,
    .await_zygote = await_zygote,
    .run = run,
    .command = command,
    .clone = clone_thread,
    .stopped = stopped,
};
