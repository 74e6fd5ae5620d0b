/* arch_prctl: the segment bases of x86-64. */
#include "sentry/syscalls/syscalls.h"

enum {
    LINUX_ARCH_SET_GS = 0x1001,
    LINUX_ARCH_SET_FS,
    LINUX_ARCH_GET_FS,
    LINUX_ARCH_GET_GS,
    LINUX_ARCH_GET_CPUID = 0x1011,
    LINUX_ARCH_SET_CPUID,
};

SYSCALL(arch_prctl)
{
    struct linux_regs *regs = platform_regs(task->thread);
    int code = arg_i32(args, 0);
    uint64_t *base =
        code == LINUX_ARCH_SET_FS || code == LINUX_ARCH_GET_FS ? &regs->fs_base : &regs->gs_base;
    switch (code) {
    case LINUX_ARCH_SET_FS:
    case LINUX_ARCH_SET_GS:
        if (arg_u64(args, 1) >= LINUX_TASK_SIZE)
            return -EPERM;
        *base = arg_u64(args, 1);
        return 0;
    case LINUX_ARCH_GET_FS:
    case LINUX_ARCH_GET_GS:
        return guest_write(task, arg_addr(args, 1), base, sizeof(*base));
    case LINUX_ARCH_GET_CPUID:
        return 1;
    case LINUX_ARCH_SET_CPUID:
        return -ENODEV; /* as on a CPU that cannot make CPUID fault */
    default:
        return -EINVAL;
    }
}
