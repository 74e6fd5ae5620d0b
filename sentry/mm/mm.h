/* An address space: the sentry's map of it, kept equal to the host's, which does all paging. */
#pragma once

#include "abi/mman.h"
#include "base/buffer.h"
#include "sentry/mm/guest.h"

struct file;
struct inode;
struct mm;
struct platform_thread;

#define MM_AUXV_WORDS 48

/* What /proc and prctl know of the program in a space. */
struct mm_image {
    struct file *exe;
    uint64_t start_code, end_code, start_data, end_data, start_brk, brk, start_stack;
    uint64_t arg_start, arg_end, env_start, env_end;
    uint64_t auxv[MM_AUXV_WORDS];
    int dumpable;
    uint32_t membarrier_registered;
    bool no_huge_pages;
};
struct mm_image *mm_image(struct mm *mm);

struct mm *mm_get(struct mm *mm);
/* May block, as it drops files. */
void mm_put(struct mm *mm);
DEFINE_AUTO(mm, struct mm, mm_put)

/* Gives `child` its `mm` and its `thread`, which has `task`'s registers: in the same space, or in
 * a copy. Blocks. */
MUST_CHECK int mm_clone(struct task *task, struct task *child, bool share);
/* Ends the task's thread, adds its usage to `task->past_usage`, and clears `mm` and `thread`.
 * Blocks. */
void mm_leave(struct task *task);

/* Runs the task's guest code until an event that the kernel must handle; see platform_run. Faults
 * that only grow a stack are not reported, and a SIGSEGV's code follows the map. Blocks. */
struct platform_event;
void mm_run(struct task *task, struct platform_event *event);

/* Copies that act at once, on any space; 0 or -EFAULT. They never block. */
MUST_CHECK int mm_read(struct mm *mm, void *dst, guest_addr src, size_t length);
MUST_CHECK int mm_write(struct mm *mm, guest_addr dst, const void *src, size_t length);
/* The same, but they return the bytes copied before the first fault. */
size_t mm_read_some(struct mm *mm, void *dst, guest_addr src, size_t length);
size_t mm_write_some(struct mm *mm, guest_addr dst, const void *src, size_t length);
/* As a debugger does: also through pages that forbid it, if they are private. They return the
 * count, or -EFAULT if it would be 0. Both block. */
MUST_CHECK int64_t mm_read_forced(struct mm *mm, void *dst, guest_addr src, size_t length);
MUST_CHECK int64_t mm_write_forced(struct mm *mm, guest_addr dst, const void *src, size_t length);
/* Atomically stores `desired` if the word equals `*expected`, which becomes the value found.
 * Blocks. */
MUST_CHECK int mm_compare_swap(struct task *task, guest_addr addr, uint32_t *expected,
                               uint32_t desired);
/* Returns once every thread of the space has passed a memory barrier. Blocks. */
void mm_barrier(struct mm *mm);

/* Names the memory at `addr`: the inode and offset in a shared mapping, else the space and the
 * address. The object is an identity, not a reference. -EFAULT if nothing readable is there. */
struct mm_key {
    const void *object;
    uint64_t offset;
};
MUST_CHECK int mm_key_at(struct mm *mm, guest_addr addr, struct mm_key *key);

/* mmap(2), with its checks; `file` is NULL for anonymous memory. Returns the address. Blocks. */
MUST_CHECK int64_t mm_map(struct task *task, guest_addr addr, uint64_t length, uint32_t prot,
                          uint32_t flags, struct file *file, uint64_t offset);
MUST_CHECK int mm_unmap(struct task *task, guest_addr addr, uint64_t length);
/* The host file behind `inode` has been replaced: maps every shared mapping of it again, in every
 * space. Blocks. */
void mm_remap_shared(struct inode *inode);
/* Call after RLIMIT_STACK of the calling task has changed. Blocks. */
void mm_stack_limit_changed(struct task *task);

/* One mapping, as mm_region_from describes it. The pointers are borrowed until the next block. */
struct mm_region {
    uint64_t start, end, offset;
    uint32_t prot;
    bool shared, locked, grows_down, dont_fork, wipe_on_fork, dont_dump;
    struct file *file; /* or NULL */
    const char *name;  /* "[heap]", "[stack]", "[vdso]" and the like, or NULL */
};
/* The first mapping that ends above `addr`; false if there is none. */
bool mm_region_from(struct mm *mm, uint64_t addr, struct mm_region *region);

struct mm_totals {
    uint64_t size, peak_size, locked, data, stack, code;
};
void mm_totals(struct mm *mm, struct mm_totals *totals);
/* The resident bytes in [start, end), asked of the host. Adds the part that files back to
 * `in_files`, unless that is NULL. Blocks. */
uint64_t mm_resident(struct mm *mm, uint64_t start, uint64_t end, uint64_t *in_files);
