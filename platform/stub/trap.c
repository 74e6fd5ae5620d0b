/* From guest code into the stub, by a signal or from a rewritten site, and the x86-64 state that
 * goes with it. */
#include <asm/prctl.h>
#include <linux/audit.h>
#include <ucontext.h>

#include "platform/stub/stub.h"

void stub_load_fpu(const void *image)
{
    uint64_t features = stub.settings.fpu_features;
    if (features)
        __asm__ volatile("xrstor64 (%0)" ::"r"(image), "a"(features), "d"(features >> 32)
                         : "memory");
    else
        __asm__ volatile("fxrstor64 (%0)" ::"r"(image) : "memory");
}

void stub_save_fpu(void *image)
{
    uint64_t features = stub.settings.fpu_features;
    if (features)
        __asm__ volatile("xsave64 (%0)" ::"r"(image), "a"(features), "d"(features >> 32)
                         : "memory");
    else
        __asm__ volatile("fxsave64 (%0)" ::"r"(image) : "memory");
}

/* Only a guest that has the instructions can change the bases behind our back. */
void stub_save_segments(struct mailbox *mailbox)
{
    if (!stub.has_fsgsbase)
        return;
    __asm__ volatile("rdfsbase %0" : "=r"(mailbox->host_fs_base));
    __asm__ volatile("rdgsbase %0" : "=r"(mailbox->host_gs_base));
    mailbox->regs.fs_base = mailbox->host_fs_base;
    mailbox->regs.gs_base = mailbox->host_gs_base == (uint64_t)mailbox ? 0 : mailbox->host_gs_base;
}

void stub_load_segments(struct mailbox *mailbox)
{
    if (mailbox->host_fs_base != mailbox->regs.fs_base) {
        mailbox->host_fs_base = mailbox->regs.fs_base;
        host_call(SYS_arch_prctl, ARCH_SET_FS, mailbox->host_fs_base);
    }
    uint64_t gs_base = mailbox->shortcuts.has_sites ? (uint64_t)mailbox : mailbox->regs.gs_base;
    if (mailbox->host_gs_base != gs_base) {
        mailbox->host_gs_base = gs_base;
        host_call(SYS_arch_prctl, ARCH_SET_GS, mailbox->host_gs_base);
    }
}

static void save_registers(struct linux_regs *regs, const greg_t *saved)
{
    regs->r15 = saved[REG_R15];
    regs->r14 = saved[REG_R14];
    regs->r13 = saved[REG_R13];
    regs->r12 = saved[REG_R12];
    regs->rbp = saved[REG_RBP];
    regs->rbx = saved[REG_RBX];
    regs->r11 = saved[REG_R11];
    regs->r10 = saved[REG_R10];
    regs->r9 = saved[REG_R9];
    regs->r8 = saved[REG_R8];
    regs->rax = saved[REG_RAX];
    regs->rcx = saved[REG_RCX];
    regs->rdx = saved[REG_RDX];
    regs->rsi = saved[REG_RSI];
    regs->rdi = saved[REG_RDI];
    regs->rip = saved[REG_RIP];
    regs->cs = saved[REG_CSGSFS] & 0xffff;
    regs->eflags = saved[REG_EFL];
    regs->rsp = saved[REG_RSP];
    regs->ss = LINUX_USER_SS;
}

static bool within(greg_t rip, const void *start, const void *end)
{
    return (uint64_t)rip >= (uint64_t)start && (uint64_t)rip < (uint64_t)end;
}

/* The stub itself was running. An interrupt needs nothing but stub_resume's test of the flag. */
static void on_signal_in_stub(struct mailbox *mailbox, int signal, greg_t *saved)
{
    if (signal != STUB_INTERRUPT_SIGNAL) {
        if (!within(saved[REG_RIP], stub_access_start, stub_access_failed))
            stub_exit();
        saved[REG_RIP] = (greg_t)stub_access_failed;
    } else if (within(saved[REG_RIP], stub_resume, stub_resume_end)) {
        saved[REG_RIP] = (greg_t)stub_resume;
        saved[REG_RDI] = (greg_t)mailbox;
        saved[REG_EFL] = LINUX_EFLAGS_FIXED;
    }
}

static _Noreturn void report_syscall(struct mailbox *mailbox)
{
    stub_count_waiter(mailbox);
    stub_prefetch(mailbox);
    stub_report(mailbox);
}

/* The sentry hears of each trap in the end, so that it can rewrite the site. */
static _Noreturn void serve_trap(struct mailbox *mailbox)
{
    uint8_t count = mailbox->answered_trap_count;
    if (mailbox->shortcuts.may_answer && count < PLATFORM_ANSWERED_TRAPS_MAX &&
        !(mailbox->regs.eflags & LINUX_EFLAGS_TF) && stub_answer(mailbox)) {
        mailbox->answered_traps[count] = mailbox->regs.rip;
        mailbox->answered_trap_count++;
        stub_resume(mailbox);
    }
    report_syscall(mailbox);
}

void stub_on_site(struct mailbox *mailbox)
{
    struct linux_regs *regs = &mailbox->regs;
    if (unlikely(regs->eflags & LINUX_EFLAGS_AC))
        __builtin_ia32_writeeflags_u64(LINUX_EFLAGS_FIXED);
    regs->cs = LINUX_USER_CS;
    regs->orig_rax = (uint64_t)(int)regs->rax;
    if (mailbox->shortcuts.may_answer && stub_answer(mailbox))
        stub_resume(mailbox);
    stub_save_segments(mailbox);
    mailbox->event = EVENT_SYSCALL;
    report_syscall(mailbox);
}

void stub_on_signal(int signal, siginfo_t *info, void *context)
{
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    greg_t *saved = (greg_t *)machine->gregs;
    struct mailbox *mailbox = (struct mailbox *)ALIGN_DOWN((uint64_t)context, SLOT_BYTES);
    if (unlikely(saved[REG_EFL] & LINUX_EFLAGS_AC))
        __builtin_ia32_writeeflags_u64(LINUX_EFLAGS_FIXED);
    if (within(saved[REG_RIP], stub_image_start, stub_text_end)) {
        on_signal_in_stub(mailbox, signal, saved);
        return;
    }

    stub_load_fpu(machine->fpregs);
    save_registers(&mailbox->regs, saved);
    stub_save_segments(mailbox);
    if (signal == SIGSYS) {
        /* The 32-bit entry is refused: no call has this number. */
        mailbox->regs.orig_rax = info->si_arch == AUDIT_ARCH_X86_64 ? info->si_syscall : INT32_MAX;
        mailbox->event = EVENT_SYSCALL_TRAP;
        stub_restart(mailbox, serve_trap);
    }
    mailbox->event = signal == STUB_INTERRUPT_SIGNAL ? EVENT_INTERRUPTED : EVENT_FAULT;
    mailbox->fault.signal = signal;
    mailbox->fault.code = info->si_code;
    mailbox->fault.addr = (uint64_t)info->si_addr;
    mailbox->fault.trapno = saved[REG_TRAPNO];
    mailbox->fault.error = saved[REG_ERR];
    stub_restart(mailbox, stub_report);
}
