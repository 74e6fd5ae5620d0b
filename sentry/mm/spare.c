/* A huge page costs about as much as 60 small ones. So an anonymous mapping that is large, but
 * less than a huge page, is cut from the top of one, and later small ones from what is left. In a
 * virtual machine that gives free memory back, one can cost milliseconds; so a program must first
 * have made a huge page's worth of such mappings.
 *
 * What is left is the space's spare: mapped on the host, still zero, and VMA_RESERVED in the map.
 * To take from it needs no host call. */
#include "base/alloc.h"
#include "sentry/mm/internal.h"

#define WORTH_A_HUGE_PAGE_BYTES (512 * KIB)

void spare_release(struct mm *mm, uint64_t start, uint64_t end)
{
    struct range *spare = &mm->spare;
    if (spare->start == spare->end || spare->start >= end || spare->end <= start)
        return;
    struct platform_op op = {
        .kind = PLATFORM_UNMAP, .addr = spare->start, .length = spare->end - spare->start};
    if (mm_apply(mm, &op, 1) < 0)
        return;
    vmas_remove(mm, spare->start, spare->end);
    spare->end = spare->start;
}

static bool renew(struct mm *mm)
{
    spare_release(mm, 0, UINT64_MAX);
    uint64_t start = mm_choose_address(mm, 0, HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);
    struct vma model = {.start = start,
                        .end = start + HUGE_PAGE_BYTES,
                        .prot = PROT_RW,
                        .flags = VMA_HUGE | VMA_RESERVED};
    if (mm->spare.start != mm->spare.end || !start || mm_place(mm, &model, NULL) < 0)
        return false;
    vma_change(vma_at(mm, start), 0, model.flags);
    mm->spare = (struct range){model.start, model.end};
    return true;
}

static bool is_worth_renewing(struct mm *mm, uint64_t length)
{
    if (length < WORTH_A_HUGE_PAGE_BYTES || length >= HUGE_PAGE_BYTES)
        return false;
    if (mm->spare_demand >= HUGE_PAGE_BYTES)
        return true;
    mm->spare_demand += length;
    return false;
}

uint64_t spare_take(struct mm *mm, uint64_t length)
{
    struct range *spare = &mm->spare;
    if (length > spare->end - spare->start && !(is_worth_renewing(mm, length) && renew(mm)))
        return 0;
    uint64_t start = spare->end - length;
    if (vmas_split(mm, start, spare->end) < 0)
        return 0;
    vma_change(vma_at(mm, start), PROT_RW, VMA_HUGE);
    vmas_merge(mm, start, spare->end);
    spare->end = start;
    return start;
}
