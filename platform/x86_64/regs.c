/* Checks on registers that the guest, or its tracer, has chosen. */
#include "platform/internal.h"

#define TRAP_GENERAL_PROTECTION 13

static bool is_canonical(uint64_t addr)
{
    return (uint64_t)((int64_t)(addr << 16) >> 16) == addr;
}

bool regs_sanitize(struct linux_regs *regs, struct platform_event *event)
{
    regs->eflags = (regs->eflags & LINUX_EFLAGS_USER) | LINUX_EFLAGS_FIXED;
    if (regs->cs != LINUX_USER32_CS)
        regs->cs = LINUX_USER_CS;
    regs->ss = LINUX_USER_SS;
    regs->ds = regs->es = regs->fs = regs->gs = 0;
    if (likely(is_canonical(regs->rip)))
        return true;
    /* The jump itself would fault, inside the stub. */
    *event = (struct platform_event){.kind = PLATFORM_FAULT,
                                     .signal = LINUX_SIGSEGV,
                                     .code = LINUX_SI_KERNEL,
                                     .trapno = TRAP_GENERAL_PROTECTION};
    return false;
}
