/* Rewrites the system call sites that trap often (see platform/site.h), and keeps that unseen.
 *
 * 1. Only private file mappings that cannot be written are changed, and only while no thread of the
 *    space runs guest code.
 * 2. A parked thread is never in a trampoline: its address is translated back at each event.
 * 3. Before the guest changes or moves a rewritten page, or claims a trampoline's address, its code
 *    is put back. A debugger, a single step or the guest's own use of GS puts all of it back for
 *    good. */
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "platform/site.h"
#include "sentry/config.h"
#include "sentry/mm/internal.h"

/* Rewriting a site costs about as much as this many traps. */
#define HOT_TRAPS 24
#define COUNTERS 128
#define COUNTER_WAYS 8
#define AREAS_MAX 4
#define SITES_PER_AREA (PAGE_BYTES / SITE_TRAMPOLINE_BYTES)
#define SITES_MAX (AREAS_MAX * SITES_PER_AREA)
/* Trampolines keep this far from what the guest has mapped, where it is unlikely to map more. */
#define AREA_DISTANCE_BYTES MIB

struct patches {
    struct counter {
        uint32_t site, traps;
    } counters[COUNTERS];
    struct area {
        uint64_t addr;
        size_t used;
    } areas[AREAS_MAX];
    size_t area_count, site_count;
    struct site sites[];
};

static size_t size_for(size_t site_count)
{
    return sizeof(struct patches) + site_count * sizeof(struct site);
}

int patches_copy(struct mm *mm, const struct mm *parent)
{
    mm->patching_off = parent->patching_off;
    if (!patches_active(parent))
        return 0;
    mm->patches = mem_alloc(size_for(parent->patches->site_count));
    if (!mm->patches)
        return -ENOMEM;
    memcpy(mm->patches, parent->patches, size_for(parent->patches->site_count));
    memset(mm->patches->counters, 0, sizeof(mm->patches->counters));
    return 0;
}

bool patches_active(const struct mm *mm)
{
    return mm->patches && mm->patches->area_count;
}

static bool write_code(struct mm *mm, uint64_t addr, const uint8_t *bytes, size_t length)
{
    return mm_force_locked(mm, (void *)bytes, addr, length, true) == length;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static struct area *area_near(struct mm *mm, uint64_t addr)
{
    struct patches *patches = mm->patches;
    for (size_t i = 0; i < patches->area_count; i++) {
        struct area *area = &patches->areas[i];
        if (area->used < SITES_PER_AREA && distance(area->addr, addr) < SITE_REACH_BYTES)
            return area;
    }
    /* Libraries have room just above all mappings, and a program has it below itself. */
    uint64_t start = mm->map_top + patches->area_count * PAGE_BYTES;
    if (distance(start, addr) >= SITE_REACH_BYTES || vmas_overlap(mm, start, start + PAGE_BYTES)) {
        uint64_t low =
            MAX(ALIGN_UP(addr, PAGE_BYTES), SITE_REACH_BYTES + MM_MIN_ADDR) - SITE_REACH_BYTES;
        start = vmas_find_gap(mm, low, ALIGN_DOWN(addr, PAGE_BYTES), AREA_DISTANCE_BYTES);
    }
    struct vma model = {.start = start,
                        .end = start + PAGE_BYTES,
                        .prot = LINUX_PROT_READ | LINUX_PROT_EXEC,
                        .flags = VMA_RESERVED};
    if (!start || patches->area_count == AREAS_MAX || mm_place(mm, &model, NULL) < 0)
        return NULL;
    patches->areas[patches->area_count] = (struct area){.addr = start};
    return &patches->areas[patches->area_count++];
}

static bool may_rewrite(struct mm *mm, uint64_t return_addr)
{
    const struct vma *vma = vma_at(mm, return_addr - 1);
    return !mm->patching_off && mm->patches->site_count < SITES_MAX && vma && vma->file &&
           vma->prot == (LINUX_PROT_READ | LINUX_PROT_EXEC) &&
           !(vma->flags & (VMA_SHARED | VMA_DONT_FORK)) &&
           return_addr - vma->start >= SITE_WINDOW_BYTES;
}

/* The proof needs the code as it was before any neighbour was rewritten. False if this site is. */
static bool read_window(struct mm *mm, uint64_t return_addr, uint8_t *window)
{
    uint64_t start = return_addr - SITE_WINDOW_BYTES;
    if (mm_read(mm, window, guest_at(start), SITE_WINDOW_BYTES) < 0)
        return false;
    for (size_t i = 0; i < mm->patches->site_count; i++) {
        const struct site *site = &mm->patches->sites[i];
        if (site_untranslate(site, UINT64_MAX) + LINUX_SYSCALL_INSN_BYTES == return_addr)
            return false;
        for (size_t k = 0; k < SITE_JUMP_BYTES; k++) {
            if (site->addr + k - start < SITE_WINDOW_BYTES)
                window[site->addr + k - start] = site->original[k];
        }
    }
    return true;
}

static void rewrite(struct mm *mm, uint64_t return_addr)
{
    MUTEX_GUARD(&mm->lock);
    uint8_t window[SITE_WINDOW_BYTES], code[SITE_TRAMPOLINE_BYTES];
    struct site site;
    /* The first plan only asks whether the site is worth a trampoline. */
    if (!may_rewrite(mm, return_addr) || !read_window(mm, return_addr, window) ||
        !site_plan(window, return_addr, return_addr, &site, code))
        return;
    struct patches *patches = mem_realloc(mm->patches, size_for(mm->patches->site_count + 1));
    if (!patches)
        return;
    mm->patches = patches;

    mm_freeze(mm);
    struct area *area = area_near(mm, return_addr);
    if (area &&
        site_plan(window, return_addr, area->addr + area->used * SITE_TRAMPOLINE_BYTES, &site,
                  code) &&
        write_code(mm, site.trampoline, code, sizeof(code))) {
        area->used++;
        patches->sites[patches->site_count++] = site;
        write_code(mm, site.addr, site.jump, sizeof(site.jump));
    }
    mm_thaw(mm);
}

/* A new site takes the place of the coldest one in its set. */
static struct counter *counter_for(struct patches *patches, uint32_t site)
{
    struct counter *set =
        &patches->counters[hash_u64(site) % (COUNTERS / COUNTER_WAYS) * COUNTER_WAYS];
    struct counter *coldest = set;
    for (struct counter *counter = set; counter < set + COUNTER_WAYS; counter++) {
        if (counter->site == site)
            return counter;
        coldest = counter->traps < coldest->traps ? counter : coldest;
    }
    *coldest = (struct counter){.site = site};
    return coldest;
}

void patches_note_trap(struct task *task, uint64_t return_addr)
{
    struct mm *mm = task->mm;
    if (mm->patching_off || ++mm->trap_count < HOT_TRAPS)
        return;
    if (!mm->patches && (sandbox_config()->no_patch || !(mm->patches = mem_zalloc(size_for(0)))))
        return;
    struct counter *counter = counter_for(mm->patches, (uint32_t)return_addr);
    if (counter->traps < HOT_TRAPS && ++counter->traps == HOT_TRAPS && !task->trace.tracer)
        rewrite(mm, return_addr);
}

uint64_t patches_untranslate(const struct mm *mm, uint64_t addr)
{
    for (size_t i = 0; mm->patches && i < mm->patches->site_count; i++) {
        const struct site *site = &mm->patches->sites[i];
        if (addr - site->trampoline < SITE_TRAMPOLINE_BYTES)
            return site_untranslate(site, addr);
    }
    return addr;
}

/* The trampoline holds a copy of every instruction up to the call, so all of them count. */
static bool site_overlaps(const struct site *site, uint64_t start, uint64_t end)
{
    return site->addr < end &&
           site_untranslate(site, UINT64_MAX) + LINUX_SYSCALL_INSN_BYTES > start;
}

static void remove_areas(struct mm *mm)
{
    while (mm->patches->area_count) {
        uint64_t addr = mm->patches->areas[--mm->patches->area_count].addr;
        struct platform_op op = {.kind = PLATFORM_UNMAP, .addr = addr, .length = PAGE_BYTES};
        if (mm_apply(mm, &op, 1) == 0)
            vmas_remove(mm, addr, addr + PAGE_BYTES);
    }
}

void patches_revert(struct mm *mm, uint64_t start, uint64_t end)
{
    if (!patches_active(mm))
        return;
    struct patches *patches = mm->patches;
    bool all = false, any = false;
    for (size_t i = 0; i < patches->area_count; i++)
        all |= patches->areas[i].addr < end && patches->areas[i].addr + PAGE_BYTES > start;
    for (size_t i = 0; i < patches->site_count; i++)
        any |= site_overlaps(&patches->sites[i], start, end);
    if (!all && !any)
        return;

    mm_freeze(mm);
    for (size_t i = patches->site_count; i--;) {
        struct site *site = &patches->sites[i];
        if (all || site_overlaps(site, start, end)) {
            write_code(mm, site->addr, site->original, sizeof(site->original));
            *site = patches->sites[--patches->site_count];
        }
    }
    if (all)
        remove_areas(mm);
    memset(patches->counters, 0, sizeof(patches->counters));
    mm_thaw(mm);
}

void patches_forbid(struct mm *mm)
{
    if (mm->patching_off)
        return;
    MUTEX_GUARD(&mm->lock);
    patches_revert(mm, 0, UINT64_MAX);
    mm->patching_off = true;
}
