/* A task's registers, as its tracer reads and writes them and as a core file holds them. */
#include <string.h>

#include "abi/x86_64/sigframe.h"
#include "base/alloc.h"
#include "sentry/kernel/core_dump.h"
#include "sentry/kernel/x86_64/cpu.h"

/* The size of struct user, which PEEKUSER indexes, and where its debug registers lie. */
#define USER_AREA_BYTES 912
#define USER_DEBUG_REGS 848

void cpu_set_stepping(struct task *task, bool stepping)
{
    struct linux_regs *regs = cpu_regs(task);
    task->trace.stepping = stepping;
    if (stepping && !(regs->eflags & LINUX_EFLAGS_TF)) {
        regs->eflags |= LINUX_EFLAGS_TF;
        task->trace.set_trap_flag = true;
    } else if (!stepping && task->trace.set_trap_flag) {
        regs->eflags &= ~(uint64_t)LINUX_EFLAGS_TF;
        task->trace.set_trap_flag = false;
    }
}

struct linux_regs cpu_shown_regs(const struct task *tracee)
{
    struct linux_regs regs = *cpu_regs(tracee);
    regs.cs = LINUX_USER_CS;
    regs.ss = LINUX_USER_SS;
    if (tracee->trace.set_trap_flag)
        regs.eflags &= ~(uint64_t)LINUX_EFLAGS_TF;
    return regs;
}

static int set_regs(struct task *tracee, const struct linux_regs *wanted)
{
    /* Guests run in 64-bit mode only, so their segments stay as they are. */
    struct linux_regs now = cpu_shown_regs(tracee);
    if (wanted->cs != now.cs || wanted->ss != now.ss || wanted->ds != now.ds ||
        wanted->es != now.es || wanted->fs != now.fs || wanted->gs != now.gs ||
        wanted->fs_base >= LINUX_TASK_SIZE || wanted->gs_base >= LINUX_TASK_SIZE)
        return -EIO;
    if (wanted->eflags & LINUX_EFLAGS_TF)
        tracee->trace.set_trap_flag = false;
    struct linux_regs *regs = cpu_regs(tracee);
    *regs = *wanted;
    cpu_set_flags(regs, wanted->eflags | (tracee->trace.set_trap_flag ? LINUX_EFLAGS_TF : 0));
    return 0;
}

static bool in_user_area(uint64_t offset)
{
    return offset % sizeof(uint64_t) == 0 && offset < USER_AREA_BYTES;
}

static int peek_user(struct task *task, const struct task *tracee, uint64_t offset, guest_addr data)
{
    if (!in_user_area(offset))
        return -EIO;
    struct linux_regs regs = cpu_shown_regs(tracee);
    uint64_t word = 0;
    if (offset < sizeof(regs))
        memcpy(&word, (char *)&regs + offset, sizeof(word));
    return guest_write(task, data, &word, sizeof(word));
}

static int poke_user(struct task *tracee, uint64_t offset, uint64_t word)
{
    struct linux_regs regs = cpu_shown_regs(tracee);
    if (!in_user_area(offset))
        return -EIO;
    /* The debug registers stay clear: there is no room for a hardware breakpoint. */
    if (offset >= USER_DEBUG_REGS)
        return word ? -ENOSPC : 0;
    if (offset >= sizeof(regs))
        return -EIO;
    memcpy((char *)&regs + offset, &word, sizeof(word));
    return set_regs(tracee, &regs);
}

/* The size of a register set; 0 if there is no such set. */
static size_t regset_bytes(uint64_t type)
{
    switch (type) {
    case LINUX_NT_PRSTATUS:
        return sizeof(struct linux_regs);
    case LINUX_NT_PRFPREG:
        return LINUX_FXSAVE_BYTES;
    case LINUX_NT_X86_XSTATE:
        return platform_info()->fpu_bytes;
    default:
        return 0;
    }
}

/* The caller frees `*image`, even on failure. Blocks. */
static int get_fpu(const struct task *task, struct linux_xsave **image)
{
    *image = mem_zalloc(platform_info()->fpu_bytes);
    int err = *image ? platform_get_fpu(task->thread, *image) : -ENOMEM;
    if (err < 0)
        return err;
    (*image)->note = (struct linux_xsave_note){0};
    (*image)->enabled_features = platform_info()->fpu_features;
    return 0;
}

void cpu_note_fpu(const struct task *task, struct buffer *notes)
{
    AUTO(mem) struct linux_xsave *image = NULL;
    if (get_fpu(task, &image) < 0)
        return;
    core_note(notes, "CORE", LINUX_NT_PRFPREG, image, regset_bytes(LINUX_NT_PRFPREG));
    core_note(notes, "LINUX", LINUX_NT_X86_XSTATE, image, regset_bytes(LINUX_NT_X86_XSTATE));
}

/* Reads or writes the first `length` bytes of a register set. */
static int transfer(struct task *task, struct task *tracee, uint64_t type, bool writes,
                    guest_addr data, size_t length)
{
    if (type == LINUX_NT_PRSTATUS) {
        struct linux_regs regs = cpu_shown_regs(tracee);
        if (!writes)
            return guest_write(task, data, &regs, length);
        int err = guest_read(task, &regs, data, length);
        return err < 0 ? err : set_regs(tracee, &regs);
    }

    if (writes && length != regset_bytes(type))
        return type == LINUX_NT_PRFPREG ? -EINVAL : -EFAULT;
    AUTO(mem) struct linux_xsave *image = NULL;
    int err = get_fpu(tracee, &image);
    if (err < 0)
        return err;
    if (!writes)
        return guest_write(task, data, image, length);
    image->features_present |= LINUX_XFEATURES_LEGACY;
    err = guest_read(task, image, data, length);
    return err < 0 ? err : platform_set_fpu(tracee->thread, image);
}

static int transfer_regset(struct task *task, struct task *tracee, uint64_t type, bool writes,
                           guest_addr vector)
{
    struct guest_iovec range;
    int err = guest_read(task, &range, vector, sizeof(range));
    if (err < 0)
        return err;
    size_t bytes = regset_bytes(type);
    if (!bytes || range.length % sizeof(uint64_t))
        return -EINVAL;
    range.length = MIN(range.length, bytes);
    err = transfer(task, tracee, type, writes, range.base, range.length);
    return err < 0 ? err : guest_write(task, vector, &range, sizeof(range));
}

int cpu_ptrace(struct task *task, struct task *tracee, int64_t request, guest_addr addr,
               guest_addr data)
{
    switch (request) {
    case LINUX_PTRACE_PEEKUSER:
        return peek_user(task, tracee, addr.raw, data);
    case LINUX_PTRACE_POKEUSER:
        return poke_user(tracee, addr.raw, data.raw);
    case LINUX_PTRACE_GETREGS:
    case LINUX_PTRACE_SETREGS:
        return transfer(task, tracee, LINUX_NT_PRSTATUS, request == LINUX_PTRACE_SETREGS, data,
                        sizeof(struct linux_regs));
    case LINUX_PTRACE_GETFPREGS:
    case LINUX_PTRACE_SETFPREGS:
        return transfer(task, tracee, LINUX_NT_PRFPREG, request == LINUX_PTRACE_SETFPREGS, data,
                        LINUX_FXSAVE_BYTES);
    case LINUX_PTRACE_GETREGSET:
    case LINUX_PTRACE_SETREGSET:
        return transfer_regset(task, tracee, (uint32_t)addr.raw, request == LINUX_PTRACE_SETREGSET,
                               data);
    default:
        return -EIO;
    }
}
