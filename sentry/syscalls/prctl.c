/* prctl and personality. An option that is not here fails as on a kernel without it. */
#include "abi/prctl.h"

#include <string.h>

#include "sentry/kernel/seccomp.h"
#include "sentry/mm/mm.h"
#include "sentry/syscalls/syscalls.h"

/* Whether the arguments from `first` on are all zero, as the newer options demand. */
static bool rest_is_zero(const struct syscall_args *args, int first)
{
    for (int i = first; i <= 4; i++) {
        if (arg_u64(args, i) != 0)
            return false;
    }
    return true;
}

static int write_int(struct task *task, const struct syscall_args *args, int32_t value)
{
    return guest_write(task, arg_addr(args, 1), &value, sizeof(value));
}

static int install_caps(struct task *task, uint64_t bounding, uint64_t ambient, uint32_t securebits)
{
    struct cred *cred = cred_copy(task->cred);
    if (!cred)
        return -ENOMEM;
    cred->cap_bounding = bounding;
    cred->cap_ambient = ambient;
    cred->securebits = securebits;
    cred_install(task, cred);
    return 0;
}

static int set_securebits(struct task *task, uint64_t bits)
{
    const struct cred *cred = task->cred;
    uint32_t locks = cred->securebits & LINUX_SECURE_ALL_LOCKS;
    if (((locks | locks >> 1) & (bits ^ cred->securebits)) ||
        (bits & ~(uint64_t)(LINUX_SECURE_ALL_BITS | LINUX_SECURE_ALL_LOCKS)))
        return -EPERM;
    return install_caps(task, cred->cap_bounding, cred->cap_ambient, (uint32_t)bits);
}

static int set_keep_caps(struct task *task, uint64_t keep)
{
    uint32_t bits = task->cred->securebits;
    if (keep > 1)
        return -EINVAL;
    if (bits & LINUX_SECBIT_KEEP_CAPS << 1)
        return -EPERM;
    return set_securebits(task,
                          keep ? bits | LINUX_SECBIT_KEEP_CAPS : bits & ~LINUX_SECBIT_KEEP_CAPS);
}

static int drop_bounding(struct task *task, uint64_t capability)
{
    const struct cred *cred = task->cred;
    if (!cred_capable(cred, LINUX_CAP_SETPCAP))
        return -EPERM;
    if (capability > LINUX_CAP_LAST_CAP)
        return -EINVAL;
    return install_caps(task, cred->cap_bounding & ~(UINT64_C(1) << capability), cred->cap_ambient,
                        cred->securebits);
}

static int change_ambient(struct task *task, const struct syscall_args *args)
{
    const struct cred *cred = task->cred;
    if (arg_u64(args, 2) > LINUX_CAP_LAST_CAP || !rest_is_zero(args, 3))
        return -EINVAL;
    uint64_t bit = UINT64_C(1) << arg_u64(args, 2);
    uint64_t ambient = 0;
    switch (arg_u64(args, 1)) {
    case LINUX_PR_CAP_AMBIENT_IS_SET:
        return (cred->cap_ambient & bit) != 0;
    case LINUX_PR_CAP_AMBIENT_RAISE:
        if (!(cred->cap_permitted & cred->cap_inheritable & bit) ||
            (cred->securebits & LINUX_SECBIT_NO_CAP_AMBIENT_RAISE))
            return -EPERM;
        ambient = cred->cap_ambient | bit;
        break;
    case LINUX_PR_CAP_AMBIENT_LOWER:
        ambient = cred->cap_ambient & ~bit;
        break;
    default:
        if (arg_u64(args, 1) != LINUX_PR_CAP_AMBIENT_CLEAR_ALL || !rest_is_zero(args, 2))
            return -EINVAL;
    }
    return install_caps(task, cred->cap_bounding, ambient, cred->securebits);
}

static int set_name(struct task *task, guest_addr addr)
{
    char name[sizeof(task->name)] = {0};
    int64_t length = guest_read_string(task, name, addr, sizeof(name) - 1);
    if (length == -EFAULT)
        return -EFAULT;
    memset(task->name, 0, sizeof(task->name));
    memcpy(task->name, name, length < 0 ? sizeof(name) - 1 : (size_t)length);
    return 0;
}

static int64_t get_auxv(struct task *task, const struct syscall_args *args)
{
    const struct mm_image *image = mm_image(task->mm);
    if (!rest_is_zero(args, 3))
        return -EINVAL;
    int err = guest_write(task, arg_addr(args, 1), image->auxv,
                          MIN(arg_u64(args, 2), sizeof(image->auxv)));
    return err < 0 ? err : (int64_t)sizeof(image->auxv);
}

static int64_t privilege_option(struct task *task, const struct syscall_args *args)
{
    const struct cred *cred = task->cred;
    uint64_t value = arg_u64(args, 1);
    switch (arg_i32(args, 0)) {
    case LINUX_PR_GET_KEEPCAPS:
        return (cred->securebits & LINUX_SECBIT_KEEP_CAPS) != 0;
    case LINUX_PR_SET_KEEPCAPS:
        return set_keep_caps(task, value);
    case LINUX_PR_GET_SECUREBITS:
        return cred->securebits;
    case LINUX_PR_SET_SECUREBITS:
        return cred_capable(cred, LINUX_CAP_SETPCAP) ? set_securebits(task, value) : -EPERM;
    case LINUX_PR_CAPBSET_READ:
        return value > LINUX_CAP_LAST_CAP ? -EINVAL : (int)(cred->cap_bounding >> value & 1);
    case LINUX_PR_CAPBSET_DROP:
        return drop_bounding(task, value);
    case LINUX_PR_CAP_AMBIENT:
        return change_ambient(task, args);
    case LINUX_PR_GET_NO_NEW_PRIVS:
        return rest_is_zero(args, 1) ? task->no_new_privs : -EINVAL;
    case LINUX_PR_SET_NO_NEW_PRIVS:
        if (value != 1 || !rest_is_zero(args, 2))
            return -EINVAL;
        task->no_new_privs = true;
        return 0;
    case LINUX_PR_GET_SECCOMP:
        return task->seccomp.mode;
    case LINUX_PR_SET_SECCOMP:
        return seccomp_prctl(task, value, arg_addr(args, 2));
    default:
        return -EINVAL;
    }
}

static int64_t memory_option(struct task *task, const struct syscall_args *args)
{
    struct mm_image *image = mm_image(task->mm);
    uint64_t value = arg_u64(args, 1);
    switch (arg_i32(args, 0)) {
    case LINUX_PR_GET_DUMPABLE:
        return image->dumpable;
    case LINUX_PR_SET_DUMPABLE:
        if (value > 1)
            return -EINVAL;
        image->dumpable = (int)value;
        return 0;
    case LINUX_PR_GET_THP_DISABLE:
        return rest_is_zero(args, 1) ? image->no_huge_pages : -EINVAL;
    case LINUX_PR_SET_THP_DISABLE:
        if (!rest_is_zero(args, 2))
            return -EINVAL;
        image->no_huge_pages = value != 0;
        return 0;
    case LINUX_PR_GET_AUXV:
        return get_auxv(task, args);
    default:
        return privilege_option(task, args);
    }
}

SYSCALL(prctl)
{
    uint64_t value = arg_u64(args, 1);
    switch (arg_i32(args, 0)) {
    case LINUX_PR_GET_PDEATHSIG:
        return write_int(task, args, task->parent_death_signal);
    case LINUX_PR_SET_PDEATHSIG:
        if (value > LINUX_NSIG)
            return -EINVAL;
        task->parent_death_signal = (int)value;
        return 0;
    case LINUX_PR_GET_NAME:
        return guest_write(task, arg_addr(args, 1), task->name, sizeof(task->name));
    case LINUX_PR_SET_NAME:
        return set_name(task, arg_addr(args, 1));
    case LINUX_PR_GET_TIMERSLACK:
        return (int64_t)task->tuning.timer_slack_ns;
    case LINUX_PR_SET_TIMERSLACK:
        task->tuning.timer_slack_ns = value != 0 ? value : task->tuning.default_timer_slack_ns;
        return 0;
    case LINUX_PR_GET_CHILD_SUBREAPER:
        return write_int(task, args, task->process->is_subreaper);
    case LINUX_PR_SET_CHILD_SUBREAPER:
        task->process->is_subreaper = value != 0;
        return 0;
    case LINUX_PR_GET_TID_ADDRESS:
        return guest_write(task, arg_addr(args, 1), &task->futex.clear_child_tid,
                           sizeof(guest_addr));
    case LINUX_PR_GET_TIMING:
        return LINUX_PR_TIMING_STATISTICAL;
    case LINUX_PR_SET_TIMING:
        return value == LINUX_PR_TIMING_STATISTICAL ? 0 : -EINVAL;
    case LINUX_PR_GET_TSC:
        return write_int(task, args, LINUX_PR_TSC_ENABLE);
    case LINUX_PR_SET_TSC:
        return value == LINUX_PR_TSC_ENABLE ? 0 : -EINVAL;
    default:
        return memory_option(task, args);
    }
}

SYSCALL(personality)
{
    uint32_t old = task->tuning.personality;
    if (arg_u32(args, 0) != UINT32_MAX)
        task->tuning.personality = arg_u32(args, 0);
    return old;
}
