/* mprotect. */
#include "sentry/mm/calls.h"
#include "sentry/mm/internal.h"

/* How far from `start` the new protection is allowed, and in `*err` what ends it before `end`. */
static uint64_t allowed_until(struct task *task, uint64_t start, uint64_t end, uint32_t prot,
                              int *err)
{
    uint32_t forbidding = VMA_RESERVED | (prot & LINUX_PROT_WRITE ? VMA_READ_ONLY : 0) |
                          (prot & LINUX_PROT_EXEC ? VMA_NO_EXEC : 0);
    uint64_t mapped_end = vmas_mapped_until(task->mm, start, end), data = task->mm->totals.data;
    *err = mapped_end < end ? -ENOMEM : 0;
    vma_for_each (vma, task->mm, start, mapped_end) {
        uint64_t from = MAX(start, vma->start);
        bool adds_data = vma_is_data(prot, vma->flags) && !vma_is_data(vma->prot, vma->flags);
        data += adds_data ? MIN(end, vma->end) - from : 0;
        if (vma->flags & forbidding || (adds_data && data > task_rlimit(task, LINUX_RLIMIT_DATA))) {
            *err = vma->flags & forbidding ? -EACCES : -ENOMEM;
            return from;
        }
    }
    return mapped_end;
}

static int protect(struct mm *mm, uint64_t start, uint64_t end, uint32_t prot)
{
    struct platform_op op = {
        .kind = PLATFORM_PROTECT, .addr = start, .length = end - start, .prot = prot};
    int err = vmas_split(mm, start, end);
    if (err == 0)
        err = mm_apply(mm, &op, 1);
    if (err == 0) {
        vma_for_each (vma, mm, start, end)
            vma_change(vma, prot, vma->flags);
    }
    vmas_merge(mm, start, end);
    return err;
}

int mm_protect(struct task *task, guest_addr addr, uint64_t length, uint64_t prot)
{
    uint64_t start = addr.raw, end;
    if (start % PAGE_BYTES || (prot & LINUX_PROT_GROWSDOWN && prot & LINUX_PROT_GROWSUP))
        return -EINVAL;
    if (length == 0)
        return 0;
    if (!mm_page_range(start, length, &end))
        return -ENOMEM;
    if (prot & ~(uint64_t)(PROT_RWX | LINUX_PROT_SEM | LINUX_PROT_GROWSDOWN))
        return -EINVAL;

    MUTEX_GUARD(&task->mm->lock);
    if (prot & LINUX_PROT_GROWSDOWN) {
        const struct vma *vma = vma_from(task->mm, start);
        if (!vma || vma->start >= end)
            return -ENOMEM;
        if (!(vma->flags & VMA_GROWS_DOWN))
            return -EINVAL;
        start = vma->start;
    }
    mm_vacate(task->mm, start, end);
    /* As on Linux, the part before a hole or a refusal does change. */
    int refusal;
    end = allowed_until(task, start, end, prot & PROT_RWX, &refusal);
    int err = end > start ? protect(task->mm, start, end, prot & PROT_RWX) : 0;
    return err < 0 ? err : refusal;
}
