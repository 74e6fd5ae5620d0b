/* Credentials: their lifetime, and how capabilities follow user ids and programs. */
#include "sentry/kernel/cred.h"

#include <stdlib.h>
#include <string.h>

#include "abi/prctl.h"
#include "base/alloc.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/vfs.h"

#define CAP(name) (UINT64_C(1) << LINUX_CAP_##name)
/* What follows the filesystem uid. */
#define FILE_CAPS                                                                                  \
    (CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(DAC_READ_SEARCH) | CAP(FOWNER) | CAP(FSETID) |           \
     CAP(LINUX_IMMUTABLE) | CAP(MKNOD) | CAP(MAC_OVERRIDE))
#define SETGID_PROGRAM (LINUX_S_ISGID | 010U)

static int compare_gids(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* A Shell sort: glibc's qsort makes host calls that the sentry's filter forbids. */
static void sort_gids(uint32_t *gids, size_t count)
{
    for (size_t gap = count; gap > 1;) {
        gap = gap < 5 ? 1 : gap * 5 / 11;
        for (size_t i = gap; i < count; i++) {
            uint32_t gid = gids[i];
            size_t at = i;
            for (; at >= gap && gids[at - gap] > gid; at -= gap)
                gids[at] = gids[at - gap];
            gids[at] = gid;
        }
    }
}

static struct cred *copy_of(const struct cred *cred, const uint32_t *groups, size_t count)
{
    struct cred *copy = mem_alloc(sizeof(*copy) + count * sizeof(*groups));
    if (!copy)
        return NULL;
    *copy = *cred;
    copy->refs = 1;
    copy->group_count = count;
    if (count > 0)
        memcpy(copy->groups, groups, count * sizeof(*groups));
    return copy;
}

struct cred *cred_copy(const struct cred *cred)
{
    return copy_of(cred, cred->groups, cred->group_count);
}

struct cred *cred_copy_with_groups(const struct cred *cred, const uint32_t *groups, size_t count)
{
    struct cred *copy = copy_of(cred, groups, count);
    if (copy)
        sort_gids(copy->groups, count);
    return copy;
}

struct cred *cred_get(struct cred *cred)
{
    cred->refs++;
    return cred;
}

void cred_put(struct cred *cred)
{
    if (--cred->refs == 0)
        mem_free(cred);
}

static bool same_identity(const struct cred *a, const struct cred *b)
{
    return a->euid == b->euid && a->egid == b->egid && a->fsuid == b->fsuid && a->fsgid == b->fsgid;
}

bool cred_same_privilege(const struct cred *a, const struct cred *b)
{
    return same_identity(a, b) && a->uid == b->uid && a->suid == b->suid && a->gid == b->gid &&
           a->sgid == b->sgid && a->cap_effective == b->cap_effective &&
           a->cap_permitted == b->cap_permitted && a->cap_bounding == b->cap_bounding &&
           a->group_count == b->group_count &&
           memcmp(a->groups, b->groups, a->group_count * sizeof(a->groups[0])) == 0;
}

void cred_install(struct task *task, struct cred *cred)
{
    AUTO(cred) struct cred *old = task->cred;
    if (!cred_same_privilege(cred, old)) {
        platform_separate_users();
        platform_paths_changed();
    }
    if (!same_identity(cred, old) || (cred->cap_permitted & ~old->cap_permitted)) {
        if (task->mm)
            mm_image(task->mm)->dumpable = 0;
        task->parent_death_signal = 0;
    }
    task->cred = cred;
    if (cred->uid != old->uid)
        task_uid_changed(task);
}

static bool has_root_uid(const struct cred *cred)
{
    return cred->uid == 0 || cred->euid == 0 || cred->suid == 0;
}

void cred_follow_uids(struct cred *cred, const struct cred *old)
{
    if (cred->securebits & LINUX_SECBIT_NO_SETUID_FIXUP)
        return;
    if (has_root_uid(old) && !has_root_uid(cred)) {
        if (!(cred->securebits & LINUX_SECBIT_KEEP_CAPS))
            cred->cap_permitted = cred->cap_effective = 0;
        cred->cap_ambient = 0;
    }
    if ((old->euid == 0) != (cred->euid == 0))
        cred->cap_effective = cred->euid == 0 ? cred->cap_permitted : 0;
}

void cred_follow_fsuid(struct cred *cred, const struct cred *old)
{
    if ((cred->securebits & LINUX_SECBIT_NO_SETUID_FIXUP) ||
        (old->fsuid == 0) == (cred->fsuid == 0))
        return;
    if (cred->fsuid == 0)
        cred->cap_effective |= cred->cap_permitted & FILE_CAPS;
    else
        cred->cap_effective &= ~FILE_CAPS;
}

bool cred_in_group(const struct cred *cred, uint32_t gid)
{
    return gid == cred->fsgid ||
           bsearch(&gid, cred->groups, cred->group_count, sizeof(gid), compare_gids);
}

struct cred *cred_for_access(struct cred *cred)
{
    uint64_t effective = cred->cap_effective;
    if (!(cred->securebits & LINUX_SECBIT_NO_SETUID_FIXUP))
        effective = cred->uid == 0 ? cred->cap_permitted : 0;
    if (cred->fsuid == cred->uid && cred->fsgid == cred->gid && cred->cap_effective == effective)
        return cred_get(cred);
    struct cred *copy = cred_copy(cred);
    if (copy) {
        copy->fsuid = cred->uid;
        copy->fsgid = cred->gid;
        copy->cap_effective = effective;
    }
    return copy;
}

static void apply_setid_bits(struct cred *cred, const struct file *program)
{
    const struct inode_attr *attr = &program->inode->attr;
    if (path_mount_flags(&program->path) & LINUX_MS_NOSUID)
        return;
    if (attr->mode & LINUX_S_ISUID)
        cred->euid = attr->uid;
    if ((attr->mode & SETGID_PROGRAM) == SETGID_PROGRAM)
        cred->egid = attr->gid;
}

/* Whether someone less privileged could steer the task after it gained privilege. */
static bool must_not_gain(const struct task *task)
{
    return task->no_new_privs || (task->trace.tracer && !task->trace.privileged);
}

struct cred *cred_for_exec(struct task *task, struct file *program, bool *secure)
{
    const struct cred *old = task->cred;
    struct cred *cred = cred_copy(old);
    if (!cred)
        return NULL;
    if (!task->no_new_privs)
        apply_setid_bits(cred, program);

    /* Files have no capabilities of their own, so only root's convention grants any. */
    bool root_counts = !(cred->securebits & LINUX_SECBIT_NOROOT);
    bool effective = root_counts && cred->euid == 0;
    cred->cap_permitted = 0;
    if (effective || (root_counts && cred->uid == 0))
        cred->cap_permitted = old->cap_bounding | old->cap_inheritable;

    bool is_setid = cred->euid != old->uid || cred->egid != old->gid;
    bool gains = cred->cap_permitted & ~old->cap_permitted;
    if (gains || cred->euid != old->euid || cred->egid != old->egid)
        task->tuning.personality &= ~LINUX_PER_CLEAR_ON_SETID;
    if ((is_setid || gains) && must_not_gain(task)) {
        if (task->no_new_privs || !cred_capable(old, LINUX_CAP_SETUID)) {
            cred->euid = cred->uid;
            cred->egid = cred->gid;
        }
        cred->cap_permitted &= old->cap_permitted;
    }
    cred->suid = cred->fsuid = cred->euid;
    cred->sgid = cred->fsgid = cred->egid;

    if (is_setid)
        cred->cap_ambient = 0;
    cred->cap_permitted |= cred->cap_ambient;
    cred->cap_effective = effective ? cred->cap_permitted : cred->cap_ambient;
    cred->securebits &= ~LINUX_SECBIT_KEEP_CAPS;
    if (!cred_same_privilege(cred, old))
        platform_separate_users(); /* before the new image takes a space */
    *secure = is_setid;
    return cred;
}

bool cred_has_only_ids(const struct cred *target, uint32_t uid, uint32_t gid)
{
    return target->uid == uid && target->euid == uid && target->suid == uid && target->gid == gid &&
           target->egid == gid && target->sgid == gid;
}

bool cred_may_inspect(struct task *task, struct task *target, bool real_ids)
{
    const struct cred *cred = task->cred;
    if (task->process == target->process || cred_capable(cred, LINUX_CAP_SYS_PTRACE))
        return true;
    if (!cred_has_only_ids(target->cred, real_ids ? cred->uid : cred->fsuid,
                           real_ids ? cred->gid : cred->fsgid))
        return false;
    if (target->mm && mm_image(target->mm)->dumpable != 1)
        return false;
    return !(target->cred->cap_permitted & ~(real_ids ? cred->cap_permitted : cred->cap_effective));
}
