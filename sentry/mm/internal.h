/* The memory map.
 *
 * 1. VMAs are page-aligned, do not overlap, and lie in a tree by address.
 * 2. The map changes only under `lock`, and in this order: split (which can fail), change the host,
 *    then change the map (which cannot fail). So the map never claims more than the host has,
 * except while an unmap is on its way.
 * 3. The platform's own ranges are VMA_RESERVED, and no call changes them.
 * 4. `tasks` changes only under `lock`. When it empties, the host's space is gone and so is the
 * map. */
#pragma once

#include "base/tree.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/file.h"

/* The lowest address that can be mapped, and the most mappings in one space. The host's own limit
 * must leave room for the platform's. */
#define MM_MIN_ADDR UINT64_C(0x10000)
#define MM_MAPPINGS_MAX 65500
#define HUGE_PAGE_BYTES (2 * MIB)
/* The room that a main stack has below its arguments, whatever the limit. */
#define STACK_INITIAL_BYTES (128 * KIB)
#define PROT_RWX (LINUX_PROT_READ | LINUX_PROT_WRITE | LINUX_PROT_EXEC)
#define PROT_RW (LINUX_PROT_READ | LINUX_PROT_WRITE)

enum vma_flag {
    VMA_SHARED = 1 << 0,
    VMA_READ_ONLY = 1 << 1, /* shared, and can never be made writable */
    VMA_NO_EXEC = 1 << 2,   /* can never be made executable */
    VMA_NO_RESERVE = 1 << 3,
    VMA_GROWS_DOWN = 1 << 4,
    VMA_STACK = 1 << 5, /* the main one */
    VMA_LOCKED = 1 << 6,
    VMA_DONT_FORK = 1 << 7,
    VMA_WIPE_ON_FORK = 1 << 8,
    VMA_DONT_DUMP = 1 << 9,
    VMA_HUGE = 1 << 10,
    VMA_RESERVED = 1 << 11,
    VMA_STALE = 1 << 12, /* its host file has been replaced */
};

struct vma {
    struct tree_node node;
    uint64_t start, end, offset;
    uint64_t lowest, highest, widest_gap; /* of its subtree */
    uint32_t prot, flags;
    struct file *file;
    const char *name;
    struct mm *mm;
    struct list shared_link; /* in its inode's shared_maps */
};

struct range {
    uint64_t start, end;
};

struct mm {
    unsigned refs;
    struct mutex lock;
    struct list tasks;
    struct tree vmas;
    struct vma *last_found;
    size_t vma_count;
    struct mm_totals totals;
    uint64_t map_top;      /* mappings are placed downward from here */
    uint64_t heap_end;     /* of what is mapped for the heap */
    struct range spare;    /* see spare.c */
    uint64_t spare_demand; /* the bytes that it would have served, until there is one */
    uint32_t lock_future;  /* mlockall's flags, if they had MCL_FUTURE */
    struct mm_image image;
    bool frozen; /* no thread may run guest code until the lock is dropped */
    bool patching_off;
    uint64_t trap_count;
    struct patches *patches;
};

static inline uint64_t vma_length(const struct vma *vma)
{
    return vma->end - vma->start;
}

/* vma.c */
void vmas_init(struct mm *mm);
/* The first VMA that ends above `addr`; the one that holds it; their neighbours. NULL if none. */
struct vma *vma_from(struct mm *mm, uint64_t addr);
struct vma *vma_at(struct mm *mm, uint64_t addr);
struct vma *vma_next(const struct vma *vma);
struct vma *vma_prev(const struct vma *vma);
#define vma_for_each(vma, mm, from, to)                                                            \
    for (__auto_type vma = vma_from(mm, from); vma && vma->start < (to); vma = vma_next(vma))
bool vmas_overlap(struct mm *mm, uint64_t start, uint64_t end);
bool vmas_have_flag(struct mm *mm, uint64_t start, uint64_t end, uint32_t flag);
/* The end of what the guest sees mapped from `start` without a hole, at most `end`. */
uint64_t vmas_mapped_until(struct mm *mm, uint64_t start, uint64_t end);
/* The highest free range of `length` in [low, high), or 0. */
uint64_t vmas_find_gap(struct mm *mm, uint64_t low, uint64_t high, uint64_t length);

/* A VMA like `model`, in no tree yet, and with no references. NULL at a limit. */
struct vma *vma_copy(const struct mm *mm, const struct vma *model);
/* Takes `vma`, whose range must be free, and a reference to its file. */
void vma_insert(struct mm *mm, struct vma *vma);
/* Makes `start` and `end` borders between VMAs. */
MUST_CHECK int vmas_split(struct mm *mm, uint64_t start, uint64_t end);
/* Removes the whole VMAs in the range. Blocks. */
void vmas_remove(struct mm *mm, uint64_t start, uint64_t end);
/* Joins equal neighbours in and around the range. */
void vmas_merge(struct mm *mm, uint64_t start, uint64_t end);
void vma_change(struct vma *vma, uint32_t prot, uint32_t flags);
bool vma_is_data(uint32_t prot, uint32_t flags);

/* mm.c */
/* An empty space with the platform's ranges in it. */
struct mm *mm_new(void);
void mm_enter(struct mm *mm, struct task *task);
/* The calling task's thread if it is in `mm`, else any live one, else NULL. */
struct platform_thread *mm_thread(struct mm *mm);
/* Changes the host's space. Needs the lock. Blocks. */
MUST_CHECK int mm_apply(struct mm *mm, struct platform_op *ops, size_t count);
/* Keeps every thread out of guest code, until mm_thaw. Needs the lock. Blocks. */
void mm_freeze(struct mm *mm);
void mm_thaw(struct mm *mm);
/* Takes what the sentry has put in the range out of the guest's way. Needs the lock. Blocks. */
void mm_vacate(struct mm *mm, uint64_t start, uint64_t end);
/* Rounds a length up to pages, and checks that the range is in user memory. */
bool mm_page_range(uint64_t start, uint64_t length, uint64_t *end);

/* map.c */
/* Asks the file for its host descriptor, and narrows `vma`'s flags to what that allows. Blocks. */
MUST_CHECK int vma_open_host(struct task *task, struct vma *vma, struct host_fd **host);
struct platform_op vma_map_op(const struct vma *vma, const struct host_fd *host);
/* Where to put `length` bytes, at `hint` if that is free; or 0. */
uint64_t mm_choose_address(struct mm *mm, uint64_t hint, uint64_t length, uint64_t alignment);
/* Checks the rlimits before mappings like `vma` grow by `extra` bytes. */
MUST_CHECK int mm_may_grow(struct task *task, const struct vma *vma, uint64_t extra);
/* These need the lock. The first maps `model` over whatever is there. Both block. */
MUST_CHECK int mm_place(struct mm *mm, const struct vma *model, const struct host_fd *host);
MUST_CHECK int mm_unmap_locked(struct mm *mm, uint64_t start, uint64_t end);
/* Faults the range in, as far as the host will. Needs the lock. Blocks. */
void mm_populate(struct mm *mm, uint64_t start, uint64_t end);

/* access.c */
/* Copies within one VMA, whatever its protection; returns the count. Needs the lock. Blocks. */
size_t mm_force_locked(struct mm *mm, void *bytes, uint64_t addr, size_t length, bool writes);

/* patch.c */
MUST_CHECK int patches_copy(struct mm *mm, const struct mm *parent);
bool patches_active(const struct mm *mm);
/* The task's system call came by a trap. Blocks. */
void patches_note_trap(struct task *task, uint64_t return_addr);
/* The address in the guest's own code that `addr` stands for. */
uint64_t patches_untranslate(const struct mm *mm, uint64_t addr);
/* Gives the range back to the guest as it was. Needs the lock. Blocks. */
void patches_revert(struct mm *mm, uint64_t start, uint64_t end);
/* Does that for the whole space, for good. Blocks. */
void patches_forbid(struct mm *mm);

/* spare.c: both need the lock, and block. */
/* Maps private anonymous memory for reading and writing, and returns where; or 0, if it is better
 * mapped in the usual way. */
uint64_t spare_take(struct mm *mm, uint64_t length);
/* Unmaps the spare, if it overlaps the range. */
void spare_release(struct mm *mm, uint64_t start, uint64_t end);

/* stack.c */
/* How much of the main stack is mapped ahead of use under this limit. */
uint64_t stack_mapped_bytes(uint64_t limit);
/* Grows a stack down to `addr`, if there is one above it that may. Blocks. */
bool stack_grow(struct task *task, uint64_t addr);
