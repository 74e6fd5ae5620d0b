/* brk. A heap starts a little below a huge page boundary. One that grows past it is mapped in whole
 * huge pages from there, so its mapping can end above the break. */
#include "sentry/mm/calls.h"
#include "sentry/mm/internal.h"

static int map_heap(struct task *task, uint64_t start, uint64_t end, uint32_t flags)
{
    struct mm *mm = task->mm;
    struct vma vma = {
        .start = start, .end = end, .prot = PROT_RW, .flags = flags, .name = "[heap]"};
    if (start >= end)
        return 0;
    if (vmas_overlap(mm, start, end + PAGE_BYTES))
        return -ENOMEM;
    int err = mm_may_grow(task, &vma, end - start);
    if (err == 0)
        err = mm_place(mm, &vma, NULL);
    if (err == 0)
        mm->heap_end = end;
    return err;
}

static int grow(struct task *task, uint64_t end)
{
    struct mm *mm = task->mm;
    uint64_t boundary = ALIGN_UP(mm->image.start_brk, HUGE_PAGE_BYTES);
    if (end > boundary && !mm->lock_future && !mm->image.no_huge_pages &&
        map_heap(task, mm->heap_end, boundary, 0) == 0 &&
        map_heap(task, mm->heap_end, ALIGN_UP(end, HUGE_PAGE_BYTES), VMA_HUGE) == 0)
        return 0;
    return map_heap(task, mm->heap_end, end, mm->lock_future ? VMA_LOCKED : 0);
}

/* To unmap a part of a huge page would split it for good, so that part is only cleared. */
static int shrink(struct mm *mm, uint64_t end)
{
    const struct vma *vma = vma_at(mm, end);
    uint64_t kept_end = ALIGN_UP(end, HUGE_PAGE_BYTES);
    struct platform_op op = {.kind = PLATFORM_CLEAR,
                             .addr = end,
                             .length = MIN(kept_end, ALIGN_UP(mm->image.brk, PAGE_BYTES)) - end};
    if (!vma || vma->flags != VMA_HUGE || vma->prot != PROT_RW || !vma->name ||
        MIN(vma->end, mm->heap_end) < kept_end || mm_apply(mm, &op, 1) < 0)
        kept_end = end;
    int err = kept_end < mm->heap_end ? mm_unmap_locked(mm, kept_end, mm->heap_end) : 0;
    if (err == 0)
        mm->heap_end = kept_end;
    return err;
}

uint64_t mm_brk(struct task *task, uint64_t brk)
{
    struct mm *mm = task->mm;
    MUTEX_GUARD(&mm->lock);
    uint64_t end;
    if (brk < mm->image.start_brk || !mm_page_range(brk, 0, &end))
        return mm->image.brk;
    int err = 0;
    if (end > mm->heap_end)
        err = grow(task, end);
    else if (end < ALIGN_UP(mm->image.brk, PAGE_BYTES))
        err = shrink(mm, end);
    if (err == 0)
        mm->image.brk = brk;
    return mm->image.brk;
}
