/* What is mapped and what is resident, for /proc and mincore. */
#include "base/alloc.h"
#include "sentry/mm/calls.h"
#include "sentry/mm/internal.h"
#include "sentry/mm/survey.h"

#define RESIDENT_CHUNK_BYTES (PLATFORM_RESIDENT_MAX * PAGE_BYTES)
/* Only this much of one mapping is searched for resident pages, so vast reserves cost no time. */
#define RESIDENT_SEARCH_MAX_BYTES (64 * GIB)

bool mm_region_from(struct mm *mm, uint64_t addr, struct mm_region *region)
{
    vma_for_each (vma, mm, addr, UINT64_MAX) {
        if (vma->flags & VMA_RESERVED && !vma->name)
            continue;
        *region = (struct mm_region){.start = vma->start,
                                     .end = vma->end,
                                     .offset = vma->offset,
                                     .prot = vma->prot,
                                     .shared = vma->flags & VMA_SHARED,
                                     .locked = vma->flags & VMA_LOCKED,
                                     .grows_down = vma->flags & VMA_GROWS_DOWN,
                                     .dont_fork = vma->flags & VMA_DONT_FORK,
                                     .wipe_on_fork = vma->flags & VMA_WIPE_ON_FORK,
                                     .dont_dump = vma->flags & VMA_DONT_DUMP,
                                     .file = vma->file,
                                     .name = vma->name};
        return true;
    }
    return false;
}

void mm_totals(struct mm *mm, struct mm_totals *totals)
{
    *totals = mm->totals;
}

/* Fills `vector` for the range, or its first chunk; returns the pages covered. */
static int64_t ask_host(struct mm *mm, uint64_t start, uint64_t end, uint8_t *vector)
{
    struct platform_op op = {.kind = PLATFORM_RESIDENT,
                             .addr = start,
                             .length = MIN(end - start, RESIDENT_CHUNK_BYTES),
                             .vector = vector};
    int err = vector ? mm_apply(mm, &op, 1) : -EAGAIN;
    return err < 0 ? err : (int64_t)(op.length / PAGE_BYTES);
}

static bool may_be_resident(const struct vma *vma)
{
    return vma->prot && !(vma->flags & VMA_RESERVED);
}

/* How far one question to the host reaches from `at`: over adjacent mappings, up to `end`. */
static uint64_t run_end(struct mm *mm, uint64_t at, uint64_t end)
{
    end = MIN(end, at + RESIDENT_CHUNK_BYTES);
    vma_for_each (vma, mm, at, end) {
        if (vma->start > at || vma->flags & VMA_RESERVED)
            break;
        at = vma->end;
    }
    return MIN(at, end);
}

static bool survey_reach(struct mm_survey *survey, struct mm *mm, uint64_t at)
{
    if (at >= survey->start && at < survey->end)
        return true;
    if (!survey->vector)
        survey->vector = mem_alloc(PLATFORM_RESIDENT_MAX);
    uint64_t end = run_end(mm, at, survey->limit);
    survey->start = at;
    survey->end = ask_host(mm, at, end, survey->vector) < 0 ? at : end;
    return survey->end > at;
}

uint64_t mm_survey_count(struct mm_survey *survey, struct mm *mm, uint64_t start, uint64_t end,
                         uint64_t *in_files)
{
    MUTEX_GUARD(&mm->lock);
    uint64_t resident = 0;
    vma_for_each (vma, mm, start, end) {
        uint64_t at = MAX(start, vma->start);
        uint64_t until = MIN(MIN(end, vma->end), at + RESIDENT_SEARCH_MAX_BYTES);
        uint64_t before = resident;
        for (; at < until && may_be_resident(vma); at += PAGE_BYTES) {
            if (!survey_reach(survey, mm, at))
                return before;
            resident += (survey->vector[(at - survey->start) / PAGE_BYTES] & 1) * PAGE_BYTES;
        }
        if (in_files && vma->file)
            *in_files += resident - before;
    }
    return resident;
}

void mm_survey_cleanup(struct mm_survey *survey)
{
    mem_free(survey->vector);
}

uint64_t mm_resident(struct mm *mm, uint64_t start, uint64_t end, uint64_t *in_files)
{
    AUTO(mm_survey) struct mm_survey survey = {.limit = end};
    return mm_survey_count(&survey, mm, start, end, in_files);
}

int mm_in_core(struct task *task, guest_addr addr, uint64_t length, guest_addr vector)
{
    uint64_t end;
    if (addr.raw % PAGE_BYTES)
        return -EINVAL;
    if (!mm_page_range(addr.raw, length, &end))
        return -ENOMEM;
    if (!guest_range_valid(vector, (end - addr.raw) / PAGE_BYTES))
        return -EFAULT;

    AUTO(mem) uint8_t *chunk = mem_alloc(PLATFORM_RESIDENT_MAX);
    MUTEX_GUARD(&task->mm->lock);
    uint64_t mapped_end = vmas_mapped_until(task->mm, addr.raw, end);
    for (uint64_t at = addr.raw; at < mapped_end;) {
        int64_t pages = ask_host(task->mm, at, mapped_end, chunk);
        if (pages < 0)
            return (int)pages;
        if (guest_write(task, guest_plus(vector, (at - addr.raw) / PAGE_BYTES), chunk,
                        (size_t)pages) < 0)
            return -EFAULT;
        at += (uint64_t)pages * PAGE_BYTES;
    }
    return mapped_end < end ? -ENOMEM : 0;
}
