/* Stacks that grow down. The stub may not ask the host for that, so the sentry does it.
 *
 * The main stack is mapped, without reserve, down to its limit, so that it neither faults into the
 * sentry nor refuses a system call's buffer. Any stack can also grow at a fault below it. */
#include "sentry/mm/internal.h"

#define STACK_MAPPED_MAX_BYTES GIB
#define STACK_GUARD_BYTES MIB
/* A huge or absent limit is approached in steps of this size. */
#define STACK_STEP_BYTES (64 * MIB)

uint64_t stack_mapped_bytes(uint64_t limit)
{
    return ALIGN_DOWN(MIN(limit, STACK_MAPPED_MAX_BYTES), PAGE_BYTES);
}

/* The main stack's limit counts from its top, whichever VMAs it has been split into. */
static uint64_t stack_top(const struct vma *vma)
{
    const struct mm_image *image = &vma->mm->image;
    return vma->flags & VMA_STACK ? MAX(vma->end, ALIGN_UP(image->env_end, PAGE_BYTES)) : vma->end;
}

static uint64_t lowest_start(const struct task *task, const struct vma *vma)
{
    const struct vma *below = vma_prev(vma);
    uint64_t floor = below ? below->end : MM_MIN_ADDR, top = stack_top(vma);
    if (below && below->prot && !(below->flags & VMA_GROWS_DOWN))
        floor += STACK_GUARD_BYTES;
    uint64_t limit = ALIGN_DOWN(MIN(task_rlimit(task, LINUX_RLIMIT_STACK), top), PAGE_BYTES);
    return MAX(floor, top - limit);
}

static int extend(const struct vma *vma, uint64_t start)
{
    struct vma extension = *vma;
    extension.start = start;
    extension.end = vma->start;
    return mm_place(vma->mm, &extension, NULL);
}

bool stack_grow(struct task *task, uint64_t addr)
{
    MUTEX_GUARD(&task->mm->lock);
    const struct vma *vma = vma_from(task->mm, addr);
    if (!vma || !(vma->flags & VMA_GROWS_DOWN) || vma->start <= addr)
        return false;
    uint64_t floor = lowest_start(task, vma);
    uint64_t start = ALIGN_DOWN(addr, vma->flags & VMA_STACK ? STACK_STEP_BYTES : PAGE_BYTES);
    return addr >= floor && extend(vma, MAX(start, floor)) == 0;
}

void mm_stack_limit_changed(struct task *task)
{
    struct mm *mm = task->mm;
    MUTEX_GUARD(&mm->lock);
    const struct vma *vma = vma_at(mm, mm->image.start_stack);
    if (!vma || !(vma->flags & VMA_STACK))
        return;
    for (const struct vma *below; (below = vma_prev(vma)) && below->flags & VMA_STACK;)
        vma = below;

    uint64_t start = stack_top(vma) - stack_mapped_bytes(task_rlimit(task, LINUX_RLIMIT_STACK));
    uint64_t sp = platform_regs(task->thread)->rsp;
    if (start < vma->start) {
        start = MAX(start, lowest_start(task, vma));
        if (start < vma->start)
            IGNORE(extend(vma, start));
    } else if (sp > vma->start + STACK_INITIAL_BYTES && sp < vma->end) {
        /* What is in use stays, as on Linux. Only the thread on this stack can tell what that is.
         */
        uint64_t in_use = ALIGN_DOWN(sp - STACK_INITIAL_BYTES, PAGE_BYTES);
        if (MIN(start, in_use) > vma->start)
            IGNORE(mm_unmap_locked(mm, vma->start, MIN(start, in_use)));
    }
}
