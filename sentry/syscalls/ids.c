/* User and group ids. The two families follow the same rules, so they share their code. */
#include "base/alloc.h"
#include "sentry/syscalls/syscalls.h"

#define KEEP UINT32_MAX

enum family {
    USER,
    GROUP,
};

struct ids {
    uint32_t real, effective, saved, fs;
};

static struct ids ids_of(const struct task *task, enum family family)
{
    const struct cred *cred = task->cred;
    return family == USER ? (struct ids){cred->uid, cred->euid, cred->suid, cred->fsuid}
                          : (struct ids){cred->gid, cred->egid, cred->sgid, cred->fsgid};
}

static bool may_set_any(const struct task *task, enum family family)
{
    return cred_capable(task->cred, family == USER ? LINUX_CAP_SETUID : LINUX_CAP_SETGID);
}

static bool may_use(const struct task *task, enum family family, uint32_t id)
{
    struct ids ids = ids_of(task, family);
    return id == KEEP || id == ids.real || id == ids.effective || id == ids.saved ||
           may_set_any(task, family);
}

static uint32_t or_else(uint32_t id, uint32_t current)
{
    return id == KEEP ? current : id;
}

/* The filesystem id follows the effective one. */
static int install_ids(struct task *task, enum family family, uint32_t real, uint32_t effective,
                       uint32_t saved)
{
    struct cred *cred = cred_copy(task->cred);
    if (!cred)
        return -ENOMEM;
    if (family == USER) {
        cred->uid = or_else(real, cred->uid);
        cred->fsuid = cred->euid = or_else(effective, cred->euid);
        cred->suid = or_else(saved, cred->suid);
        cred_follow_uids(cred, task->cred);
    } else {
        cred->gid = or_else(real, cred->gid);
        cred->fsgid = cred->egid = or_else(effective, cred->egid);
        cred->sgid = or_else(saved, cred->sgid);
    }
    cred_install(task, cred);
    return 0;
}

static int set_id(struct task *task, enum family family, uint32_t id)
{
    if (id == KEEP)
        return -EINVAL;
    if (may_set_any(task, family))
        return install_ids(task, family, id, id, id);
    struct ids old = ids_of(task, family);
    return id == old.real || id == old.saved ? install_ids(task, family, KEEP, id, KEEP) : -EPERM;
}

static int set_two_ids(struct task *task, enum family family, uint32_t real, uint32_t effective)
{
    struct ids old = ids_of(task, family);
    if (real != KEEP && real != old.real && real != old.effective && !may_set_any(task, family))
        return -EPERM;
    if (!may_use(task, family, effective))
        return -EPERM;
    bool saves = real != KEEP || (effective != KEEP && effective != old.real);
    return install_ids(task, family, real, effective,
                       saves ? or_else(effective, old.effective) : KEEP);
}

static int set_three_ids(struct task *task, enum family family, const struct syscall_args *args)
{
    for (int i = 0; i < 3; i++) {
        if (!may_use(task, family, arg_u32(args, i)))
            return -EPERM;
    }
    return install_ids(task, family, arg_u32(args, 0), arg_u32(args, 1), arg_u32(args, 2));
}

static int get_three_ids(struct task *task, enum family family, const struct syscall_args *args)
{
    struct ids ids = ids_of(task, family);
    const uint32_t values[] = {ids.real, ids.effective, ids.saved};
    for (int i = 0; i < 3; i++) {
        if (guest_write(task, arg_addr(args, i), &values[i], sizeof(values[i])) < 0)
            return -EFAULT;
    }
    return 0;
}

/* Returns the old id, whether or not it could be changed. */
static uint32_t set_fs_id(struct task *task, enum family family, uint32_t id)
{
    uint32_t old = ids_of(task, family).fs;
    bool changes = id != KEEP && id != old && may_use(task, family, id);
    struct cred *cred = changes ? cred_copy(task->cred) : NULL;
    if (cred) {
        *(family == USER ? &cred->fsuid : &cred->fsgid) = id;
        cred_follow_fsuid(cred, task->cred);
        cred_install(task, cred);
    }
    return old;
}

SYSCALL(getuid)
{
    return task->cred->uid;
}

SYSCALL(geteuid)
{
    return task->cred->euid;
}

SYSCALL(getgid)
{
    return task->cred->gid;
}

SYSCALL(getegid)
{
    return task->cred->egid;
}

SYSCALL(getresuid)
{
    return get_three_ids(task, USER, args);
}

SYSCALL(getresgid)
{
    return get_three_ids(task, GROUP, args);
}

SYSCALL(setuid)
{
    return set_id(task, USER, arg_u32(args, 0));
}

SYSCALL(setgid)
{
    return set_id(task, GROUP, arg_u32(args, 0));
}

SYSCALL(setreuid)
{
    return set_two_ids(task, USER, arg_u32(args, 0), arg_u32(args, 1));
}

SYSCALL(setregid)
{
    return set_two_ids(task, GROUP, arg_u32(args, 0), arg_u32(args, 1));
}

SYSCALL(setresuid)
{
    return set_three_ids(task, USER, args);
}

SYSCALL(setresgid)
{
    return set_three_ids(task, GROUP, args);
}

SYSCALL(setfsuid)
{
    return set_fs_id(task, USER, arg_u32(args, 0));
}

SYSCALL(setfsgid)
{
    return set_fs_id(task, GROUP, arg_u32(args, 0));
}

SYSCALL(getgroups)
{
    int32_t room = arg_i32(args, 0);
    size_t count = task->cred->group_count;
    if (room < 0 || (room > 0 && (size_t)room < count))
        return -EINVAL;
    if (room > 0 &&
        guest_write(task, arg_addr(args, 1), task->cred->groups, count * sizeof(uint32_t)) < 0)
        return -EFAULT;
    return (int64_t)count;
}

SYSCALL(setgroups)
{
    size_t count = arg_u32(args, 0);
    if (!may_set_any(task, GROUP))
        return -EPERM;
    if (count > LINUX_NGROUPS_MAX)
        return -EINVAL;
    AUTO(mem) uint32_t *groups = mem_array(count + 1, sizeof(*groups));
    if (!groups)
        return -ENOMEM;
    if (guest_read(task, groups, arg_addr(args, 1), count * sizeof(*groups)) < 0)
        return -EFAULT;
    for (size_t i = 0; i < count; i++) {
        if (groups[i] == KEEP)
            return -EINVAL;
    }
    struct cred *cred = cred_copy_with_groups(task->cred, groups, count);
    if (!cred)
        return -ENOMEM;
    cred_install(task, cred);
    return 0;
}
