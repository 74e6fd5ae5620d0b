/* All that task, signal and tracing code knows of a guest's registers. */
#pragma once

#include "abi/syscall_table.h"
#include "base/buffer.h"
#include "sentry/kernel/task.h"

/* AUDIT_ARCH_X86_64, as seccomp and ptrace name the calling convention. */
#define CPU_AUDIT_ARCH 0xc000003eU
/* EM_X86_64, as an ELF header names the machine. */
#define CPU_ELF_MACHINE 62
/* A result from minus this to -1 is an error. */
#define CPU_ERRNO_MAX 4095

static inline struct linux_regs *cpu_regs(const struct task *task)
{
    return platform_regs(task->thread);
}

/* The system call that the task is in, or a negative number. */
static inline int32_t cpu_call_number(const struct task *task)
{
    return (int32_t)cpu_regs(task)->orig_rax;
}

static inline void cpu_set_call_number(struct task *task, int32_t number)
{
    cpu_regs(task)->orig_rax = (uint64_t)(int64_t)number;
}

static inline void cpu_call_args(const struct task *task, uint64_t args[LINUX_SYSCALL_ARGS])
{
    const struct linux_regs *regs = cpu_regs(task);
    args[0] = regs->rdi;
    args[1] = regs->rsi;
    args[2] = regs->rdx;
    args[3] = regs->r10;
    args[4] = regs->r8;
    args[5] = regs->r9;
}

static inline int64_t cpu_result(const struct task *task)
{
    return (int64_t)cpu_regs(task)->rax;
}

static inline void cpu_set_result(struct task *task, int64_t result)
{
    cpu_regs(task)->rax = (uint64_t)result;
}

/* Has the task make call `number` with the instruction and arguments of the one that it is in. */
static inline void cpu_repeat_call(struct task *task, int32_t number)
{
    cpu_set_result(task, number);
    cpu_regs(task)->rip -= LINUX_SYSCALL_INSN_BYTES;
}

static inline uint64_t cpu_instruction(const struct task *task)
{
    return cpu_regs(task)->rip;
}

static inline uint64_t cpu_stack(const struct task *task)
{
    return cpu_regs(task)->rsp;
}

static inline void cpu_set_stack(struct task *task, uint64_t top)
{
    cpu_regs(task)->rsp = top;
}

static inline void cpu_set_tls(struct task *task, uint64_t base)
{
    cpu_regs(task)->fs_base = base;
}

/* Copies the bits of `flags` that a program may change. */
static inline void cpu_set_flags(struct linux_regs *regs, uint64_t flags)
{
    regs->eflags = (flags & LINUX_EFLAGS_USER) | LINUX_EFLAGS_FIXED;
}

/* Keeps what later signal frames say about a fault. */
void cpu_note_fault(struct task *task, const struct platform_event *event);
/* Builds a frame that returns to `mask`, and points the task at the handler. Blocks. */
MUST_CHECK int cpu_enter_handler(struct task *task, const struct linux_sigaction *action,
                                 const struct linux_siginfo *info, uint64_t mask);
/* Restores the registers, mask and alternate stack from the frame of a handler that returned. */
MUST_CHECK int cpu_leave_handler(struct task *task);

/* The registers as a debugger is to see them. */
struct linux_regs cpu_shown_regs(const struct task *tracee);
/* Appends a core file's notes on the floating-point and vector registers. Blocks. */
void cpu_note_fpu(const struct task *task, struct buffer *notes);
/* Starts or stops trapping after each instruction, on a tracer's behalf. */
void cpu_set_stepping(struct task *task, bool stepping);
/* The ptrace requests that deal in registers; -EIO for any other. Blocks. */
MUST_CHECK int cpu_ptrace(struct task *task, struct task *tracee, int64_t request, guest_addr addr,
                          guest_addr data);
