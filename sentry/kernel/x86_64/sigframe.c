/* Signal frames, laid out as Linux does. From high addresses to low: the red zone (unless the frame
 * starts the alternate stack), the XSAVE image and its trailing magic, then struct linux_sigframe,
 * placed as if the handler had been called. */
#include "abi/x86_64/sigframe.h"

#include <string.h>

#include "base/alloc.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/x86_64/cpu.h"

#define STACK_ALIGN 16

/* Copies the registers that have the same name in struct linux_regs and linux_sigcontext. */
#define COPY_REGS(to, from)                                                                        \
    ((to)->r8 = (from)->r8, (to)->r9 = (from)->r9, (to)->r10 = (from)->r10,                        \
     (to)->r11 = (from)->r11, (to)->r12 = (from)->r12, (to)->r13 = (from)->r13,                    \
     (to)->r14 = (from)->r14, (to)->r15 = (from)->r15, (to)->rdi = (from)->rdi,                    \
     (to)->rsi = (from)->rsi, (to)->rbp = (from)->rbp, (to)->rbx = (from)->rbx,                    \
     (to)->rdx = (from)->rdx, (to)->rax = (from)->rax, (to)->rcx = (from)->rcx,                    \
     (to)->rsp = (from)->rsp, (to)->rip = (from)->rip)

void cpu_note_fault(struct task *task, const struct platform_event *event)
{
    task->signals.fault_trapno = event->trapno;
    task->signals.fault_error = event->error;
    if (event->trapno == LINUX_TRAPNO_PAGE_FAULT)
        task->signals.fault_addr = event->addr;
}

/* Chooses the addresses of the frame and the image. Fails if the alternate stack would overflow. */
static int place_frame(const struct task *task, const struct linux_sigaction *action,
                       size_t image_bytes, uint64_t *frame, uint64_t *image)
{
    const struct linux_stack *alt = &task->signals.alt_stack;
    bool on_alt = signal_on_alt_stack(task, cpu_stack(task));
    uint64_t top = cpu_stack(task) - LINUX_RED_ZONE_BYTES;
    if ((action->flags & LINUX_SA_ONSTACK) && alt->size && !signal_on_alt_stack(task, top)) {
        top = alt->base + alt->size;
        on_alt = true;
    }
    *image = ALIGN_DOWN(top - image_bytes, LINUX_XSAVE_ALIGN);
    *frame = ALIGN_DOWN(*image - sizeof(struct linux_sigframe), STACK_ALIGN) - sizeof(uint64_t);
    return on_alt && !stack_contains(alt, *frame) ? -EFAULT : 0;
}

static int save_fpu(struct task *task, struct linux_xsave *image)
{
    int err = platform_get_fpu(task->thread, image);
    if (err < 0)
        return err;
    const struct platform_info *host = platform_info();
    uint32_t magic = LINUX_FP_XSTATE_MAGIC2;
    image->note = (struct linux_xsave_note){.magic1 = LINUX_FP_XSTATE_MAGIC1,
                                            .extended_size = host->fpu_bytes + sizeof(magic),
                                            .features = host->fpu_features,
                                            .size = host->fpu_bytes};
    /* A handler that knows only the legacy area can then change it. */
    image->features_present |= LINUX_XFEATURES_LEGACY;
    memcpy((char *)image + host->fpu_bytes, &magic, sizeof(magic));
    return 0;
}

static void save_context(const struct task *task, struct linux_ucontext *context, uint64_t mask)
{
    const struct linux_regs *regs = cpu_regs(task);
    struct linux_sigcontext *saved = &context->regs;
    context->flags = LINUX_UC_FLAGS;
    context->stack = task->signals.alt_stack;
    context->mask = saved->old_mask = mask;
    COPY_REGS(saved, regs);
    saved->eflags = regs->eflags;
    saved->cs = LINUX_USER_CS;
    saved->ss = LINUX_USER_SS;
    saved->error = task->signals.fault_error;
    saved->trapno = task->signals.fault_trapno;
    saved->cr2 = task->signals.fault_addr;
}

int cpu_enter_handler(struct task *task, const struct linux_sigaction *action,
                      const struct linux_siginfo *info, uint64_t mask)
{
    size_t image_bytes = platform_info()->fpu_bytes + sizeof(uint32_t);
    uint64_t at, image_at;
    if (!(action->flags & LINUX_SA_RESTORER) ||
        place_frame(task, action, image_bytes, &at, &image_at) < 0)
        return -EFAULT;

    /* One buffer, for one copy. Its lead gives the image the alignment that it will have. */
    size_t lead = at % STACK_ALIGN, bytes = image_at - at + image_bytes;
    AUTO(mem) char *buffer = mem_zalloc(lead + bytes);
    if (!buffer)
        return -ENOMEM;
    int err = save_fpu(task, (struct linux_xsave *)(buffer + lead + (image_at - at)));
    if (err < 0)
        return err;
    struct linux_sigframe *frame = (struct linux_sigframe *)(buffer + lead);
    frame->return_address = action->restorer;
    frame->info = *info;
    save_context(task, &frame->context, mask);
    frame->context.regs.fpu = image_at;
    err = guest_write(task, guest_at(at), frame, bytes);
    if (err < 0)
        return err;

    struct linux_regs *regs = cpu_regs(task);
    regs->rdi = (uint64_t)info->signo;
    regs->rsi = at + offsetof(struct linux_sigframe, info);
    regs->rdx = at + offsetof(struct linux_sigframe, context);
    regs->rax = 0;
    regs->rsp = at;
    regs->rip = action->handler;
    regs->eflags &= ~(uint64_t)(LINUX_EFLAGS_DF | LINUX_EFLAGS_RF | LINUX_EFLAGS_TF);
    return platform_set_fpu(task->thread, NULL);
}

/* Whether the image's note and trailing magic vouch for more than the legacy area. */
static bool is_extended(const struct linux_xsave *image, size_t length)
{
    const struct linux_xsave_note *note = &image->note;
    uint32_t magic;
    if (note->magic1 != LINUX_FP_XSTATE_MAGIC1 || note->size < sizeof(*image) ||
        note->size > note->extended_size || note->size + sizeof(magic) > length)
        return false;
    memcpy(&magic, (const char *)image + note->size, sizeof(magic));
    return magic == LINUX_FP_XSTATE_MAGIC2;
}

static int restore_fpu(struct task *task, guest_addr addr)
{
    if (!addr.raw)
        return platform_set_fpu(task->thread, NULL);
    size_t room = platform_info()->fpu_bytes + sizeof(uint32_t);
    AUTO(mem) struct linux_xsave *image = mem_zalloc(room);
    if (!image)
        return -ENOMEM;
    /* A program may have built a shorter image, with nothing mapped after it. */
    struct guest_io source = guest_io_range(task, addr, room);
    int64_t length = guest_io_get(&source, image, room);
    if (length < LINUX_FXSAVE_BYTES)
        return -EFAULT;
    if (is_extended(image, (size_t)length)) {
        image->features_present &= image->note.features;
    } else {
        memset((char *)image + LINUX_FXSAVE_BYTES, 0, room - LINUX_FXSAVE_BYTES);
        image->features_present = LINUX_XFEATURES_LEGACY;
    }
    return platform_set_fpu(task->thread, image);
}

int cpu_leave_handler(struct task *task)
{
    /* The handler's return has popped the address that came before the context. */
    struct linux_ucontext context;
    int err = guest_read(task, &context, guest_at(cpu_stack(task)), sizeof(context));
    if (err < 0)
        return err;
    signal_set_mask(task, context.mask);
    struct linux_regs *regs = cpu_regs(task);
    COPY_REGS(regs, &context.regs);
    cpu_set_flags(regs, context.regs.eflags);
    cpu_set_call_number(task, -1);
    IGNORE(signal_set_alt_stack(task, &context.stack));
    return restore_fpu(task, guest_at(context.regs.fpu));
}
