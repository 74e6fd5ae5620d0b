/* Calls that walk a range and leave its shape alone: madvise, msync and the mlock family.
 *
 * Locked memory is faulted in and counted against RLIMIT_MEMLOCK, but the host may still swap it.
 */
#include "sentry/mm/calls.h"
#include "sentry/mm/internal.h"

#define MSYNC_FLAGS (LINUX_MS_ASYNC | LINUX_MS_INVALIDATE | LINUX_MS_SYNC)

struct advice {
    bool known, tells_host;
    uint32_t set, clear;
    uint32_t refused_by; /* VMA flags that give EINVAL */
    bool anonymous_only;
};

static const struct advice advice_table[] = {
    [LINUX_MADV_NORMAL] = {true},
    [LINUX_MADV_RANDOM] = {true},
    [LINUX_MADV_SEQUENTIAL] = {true},
    [LINUX_MADV_WILLNEED] = {true},
    [LINUX_MADV_DONTNEED] = {true, true, .refused_by = VMA_LOCKED},
    [LINUX_MADV_FREE] = {true, true, .refused_by = VMA_LOCKED, .anonymous_only = true},
    [LINUX_MADV_REMOVE] = {true, .refused_by = VMA_LOCKED},
    [LINUX_MADV_DONTFORK] = {true, true, .set = VMA_DONT_FORK},
    [LINUX_MADV_DOFORK] = {true, true, .clear = VMA_DONT_FORK},
    [LINUX_MADV_HUGEPAGE] = {true, true, .set = VMA_HUGE},
    [LINUX_MADV_NOHUGEPAGE] = {true, true, .clear = VMA_HUGE},
    [LINUX_MADV_DONTDUMP] = {true, .set = VMA_DONT_DUMP},
    [LINUX_MADV_DODUMP] = {true, .clear = VMA_DONT_DUMP},
    [LINUX_MADV_WIPEONFORK] = {true, true, .set = VMA_WIPE_ON_FORK, .anonymous_only = true},
    [LINUX_MADV_KEEPONFORK] = {true, true, .clear = VMA_WIPE_ON_FORK},
    [LINUX_MADV_COLD] = {true, .refused_by = VMA_LOCKED},
    [LINUX_MADV_PAGEOUT] = {true, .refused_by = VMA_LOCKED},
    [LINUX_MADV_POPULATE_READ] = {true, true},
    [LINUX_MADV_POPULATE_WRITE] = {true, true},
    [LINUX_MADV_DONTNEED_LOCKED] = {true, true},
};

static int change_flags(struct mm *mm, uint64_t start, uint64_t end, uint32_t set, uint32_t clear)
{
    int err = vmas_have_flag(mm, start, start + 1, VMA_RESERVED) ||
                      vmas_have_flag(mm, end - 1, end, VMA_RESERVED)
                  ? -ENOMEM
                  : vmas_split(mm, start, end);
    if (err < 0)
        return err;
    vma_for_each (vma, mm, start, end)
        vma_change(vma, vma->prot, (vma->flags & ~clear) | set);
    vmas_merge(mm, start, end);
    return 0;
}

static int punch_hole(struct task *task, const struct vma *vma, uint64_t start, uint64_t end)
{
    if (!vma->file)
        return -EINVAL;
    if ((vma->flags & (VMA_SHARED | VMA_READ_ONLY)) != VMA_SHARED)
        return -EACCES;
    if (!vma->file->ops->allocate)
        return -EOPNOTSUPP;
    return vma->file->ops->allocate(
        task, vma->file, LINUX_FALLOC_FL_PUNCH_HOLE | LINUX_FALLOC_FL_KEEP_SIZE,
        (int64_t)(vma->offset + start - vma->start), (int64_t)(end - start));
}

static int advise_part(struct task *task, const struct vma *vma, uint64_t start, uint64_t end,
                       int number)
{
    const struct advice *advice = &advice_table[number];
    if (vma->flags & (advice->refused_by | VMA_RESERVED) || (advice->anonymous_only && vma->file))
        return -EINVAL;
    if (number == LINUX_MADV_REMOVE)
        return punch_hole(task, vma, start, end);
    struct platform_op op = {
        .kind = PLATFORM_ADVISE,
        .addr = start,
        .length = end - start,
        .flags = (uint32_t)(number == LINUX_MADV_DONTNEED_LOCKED ? LINUX_MADV_DONTNEED : number)};
    bool changes_flags = advice->set || advice->clear;
    int err = changes_flags ? vmas_split(task->mm, start, end) : 0;
    if (err == 0 && advice->tells_host)
        err = mm_apply(task->mm, &op, 1);
    if (err == 0 && changes_flags)
        err = change_flags(task->mm, start, end, advice->set, advice->clear);
    return err;
}

int mm_advise(struct task *task, guest_addr addr, uint64_t length, int advice)
{
    uint64_t end;
    if ((unsigned)advice >= ARRAY_SIZE(advice_table) || !advice_table[advice].known ||
        addr.raw % PAGE_BYTES || __builtin_add_overflow(addr.raw, length, &end) ||
        end > ALIGN_DOWN(UINT64_MAX, PAGE_BYTES))
        return -EINVAL;
    end = ALIGN_UP(end, PAGE_BYTES);

    MUTEX_GUARD(&task->mm->lock);
    if (advice_table[advice].tells_host)
        mm_vacate(task->mm, addr.raw, end);
    for (uint64_t at = addr.raw; at < end;) {
        const struct vma *vma = vma_from(task->mm, at);
        if (!vma || vma->start >= end)
            break;
        uint64_t start = MAX(at, vma->start);
        at = MIN(end, vma->end);
        int err = advise_part(task, vma, start, at, advice);
        if (err < 0)
            return err;
    }
    return vmas_mapped_until(task->mm, addr.raw, end) < end ? -ENOMEM : 0;
}

int mm_sync(struct task *task, guest_addr addr, uint64_t length, int flags)
{
    uint64_t end;
    if (flags & ~MSYNC_FLAGS || addr.raw % PAGE_BYTES ||
        (flags & LINUX_MS_ASYNC && flags & LINUX_MS_SYNC))
        return -EINVAL;
    if (!mm_page_range(addr.raw, length, &end))
        return -ENOMEM;
    if (flags & LINUX_MS_INVALIDATE && vmas_have_flag(task->mm, addr.raw, end, VMA_LOCKED))
        return -EBUSY;
    /* Syncing is slow, so it is done without the lock, and each VMA is looked up afresh. */
    for (uint64_t at = addr.raw; flags & LINUX_MS_SYNC && at < end;) {
        const struct vma *vma = vma_from(task->mm, at);
        if (!vma || vma->start >= end)
            break;
        at = vma->end;
        if ((vma->flags & (VMA_SHARED | VMA_READ_ONLY)) != VMA_SHARED || !vma->file->ops->sync)
            continue;
        AUTO(file) struct file *file = file_get(vma->file);
        int err = file->ops->sync(task, file, true);
        if (err < 0)
            return err;
    }
    return vmas_mapped_until(task->mm, addr.raw, end) < end ? -ENOMEM : 0;
}

static int may_lock(const struct task *task, uint64_t total)
{
    uint64_t limit = task_rlimit(task, LINUX_RLIMIT_MEMLOCK);
    if (cred_capable(task->cred, LINUX_CAP_IPC_LOCK))
        return 0;
    return limit == 0 ? -EPERM : total > limit ? -ENOMEM : 0;
}

static int set_locked(struct mm *mm, uint64_t start, uint64_t end, bool locked)
{
    uint64_t mapped_end = vmas_mapped_until(mm, start, end);
    int err = mapped_end > start
                  ? change_flags(mm, start, mapped_end, locked ? VMA_LOCKED : 0, VMA_LOCKED)
                  : 0;
    return err == 0 && mapped_end < end ? -ENOMEM : err;
}

int mm_lock(struct task *task, guest_addr addr, uint64_t length, uint32_t flags)
{
    struct mm *mm = task->mm;
    uint64_t start = ALIGN_DOWN(addr.raw, PAGE_BYTES), end;
    if (flags & ~LINUX_MLOCK_ONFAULT)
        return -EINVAL;
    if (!mm_page_range(addr.raw, length, &end))
        return may_lock(task, 0) < 0 ? -EPERM : -ENOMEM;

    MUTEX_GUARD(&mm->lock);
    uint64_t total = mm->totals.locked + end - start;
    vma_for_each (vma, mm, start, end) {
        if (vma->flags & VMA_LOCKED)
            total -= MIN(end, vma->end) - MAX(start, vma->start);
    }
    int err = may_lock(task, total);
    if (err == 0)
        err = set_locked(mm, start, end, true);
    if (err == 0 && !(flags & LINUX_MLOCK_ONFAULT))
        mm_populate(mm, start, end);
    return err;
}

int mm_unlock(struct task *task, guest_addr addr, uint64_t length)
{
    uint64_t end;
    if (!mm_page_range(addr.raw, length, &end))
        return -ENOMEM;
    MUTEX_GUARD(&task->mm->lock);
    return set_locked(task->mm, ALIGN_DOWN(addr.raw, PAGE_BYTES), end, false);
}

int mm_lock_all(struct task *task, uint32_t flags)
{
    struct mm *mm = task->mm;
    if (flags & ~(LINUX_MCL_CURRENT | LINUX_MCL_FUTURE | LINUX_MCL_ONFAULT) ||
        !(flags & (LINUX_MCL_CURRENT | LINUX_MCL_FUTURE)))
        return -EINVAL;
    MUTEX_GUARD(&mm->lock);
    int err = may_lock(task, flags & LINUX_MCL_CURRENT ? mm->totals.size : 0);
    if (err < 0)
        return err;
    mm->lock_future = flags & LINUX_MCL_FUTURE ? flags : 0;
    if (!(flags & LINUX_MCL_CURRENT))
        return 0;
    vma_for_each (vma, mm, 0, UINT64_MAX) {
        vma_change(vma, vma->prot, vma->flags | VMA_LOCKED);
        if (!(flags & LINUX_MCL_ONFAULT) && !(vma->flags & VMA_STACK))
            mm_populate(mm, vma->start, vma->end);
    }
    return 0;
}

void mm_unlock_all(struct task *task)
{
    struct mm *mm = task->mm;
    MUTEX_GUARD(&mm->lock);
    mm->lock_future = 0;
    vma_for_each (vma, mm, 0, UINT64_MAX)
        vma_change(vma, vma->prot, vma->flags & ~VMA_LOCKED);
    vmas_merge(mm, 0, UINT64_MAX);
}
