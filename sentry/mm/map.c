/* Making and removing mappings: mmap and munmap. */
#include "base/alloc.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/mm/internal.h"
#include "sentry/vfs/vfs.h"

#define LOW_MAP_START GIB
#define LOW_MAP_END (2 * GIB)

#define MAP_KNOWN_FLAGS                                                                            \
    (LINUX_MAP_TYPE | LINUX_MAP_FIXED | LINUX_MAP_ANONYMOUS | LINUX_MAP_32BIT |                    \
     LINUX_MAP_GROWSDOWN | LINUX_MAP_DENYWRITE | LINUX_MAP_EXECUTABLE | LINUX_MAP_LOCKED |         \
     LINUX_MAP_NORESERVE | LINUX_MAP_POPULATE | LINUX_MAP_NONBLOCK | LINUX_MAP_STACK |             \
     LINUX_MAP_HUGETLB | LINUX_MAP_FIXED_NOREPLACE)

static int64_t max_map_count = MM_MAPPINGS_MAX, mmap_min_addr = MM_MIN_ADDR;
SYSCTL(max_map_count, .path = "vm/max_map_count", .values = &max_map_count, .count = 1);
SYSCTL(mmap_min_addr, .path = "vm/mmap_min_addr", .values = &mmap_min_addr, .count = 1);

int vma_open_host(struct task *task, struct vma *vma, struct host_fd **host)
{
    bool shared = vma->flags & VMA_SHARED;
    struct file_mapping mapping = {.shared = shared,
                                   .may_write = shared && !(vma->flags & VMA_READ_ONLY),
                                   .writes = shared && vma->prot & LINUX_PROT_WRITE};
    int err = vma->file->ops->map ? vma->file->ops->map(task, vma->file, &mapping) : -ENODEV;
    if (err < 0)
        return err;
    if (shared && !mapping.may_write)
        vma->flags |= VMA_READ_ONLY;
    *host = mapping.host;
    return 0;
}

struct platform_op vma_map_op(const struct vma *vma, const struct host_fd *host)
{
    uint32_t private = LINUX_MAP_PRIVATE | (vma->flags & VMA_NO_RESERVE ? LINUX_MAP_NORESERVE : 0);
    return (struct platform_op){.kind = PLATFORM_MAP,
                                .addr = vma->start,
                                .length = vma_length(vma),
                                .prot = vma->prot,
                                .flags = vma->flags & VMA_SHARED ? LINUX_MAP_SHARED : private,
                                .wants_huge_pages = vma->flags & VMA_HUGE,
                                .fd = host ? host->fd : -1,
                                .fd_serial = host ? host->serial : 0,
                                .offset = vma->offset};
}

static bool is_free(struct mm *mm, uint64_t start, uint64_t length)
{
    return start >= MM_MIN_ADDR && guest_range_valid(guest_at(start), length) &&
           !vmas_overlap(mm, start, start + length);
}

uint64_t mm_choose_address(struct mm *mm, uint64_t hint, uint64_t length, uint64_t alignment)
{
    hint = ALIGN_DOWN(hint, PAGE_BYTES);
    if (hint && is_free(mm, MAX(hint, MM_MIN_ADDR), length))
        return MAX(hint, MM_MIN_ADDR);
    uint64_t slack = alignment - PAGE_BYTES;
    uint64_t found = vmas_find_gap(mm, MM_MIN_ADDR, mm->map_top, length + slack);
    return found ? ALIGN_DOWN(found + slack, alignment) : 0;
}

int mm_may_grow(struct task *task, const struct vma *vma, uint64_t extra)
{
    const struct mm_totals *totals = &task->mm->totals;
    if (vma->flags & VMA_LOCKED &&
        totals->locked + extra > task_rlimit(task, LINUX_RLIMIT_MEMLOCK) &&
        !cred_capable(task->cred, LINUX_CAP_IPC_LOCK))
        return -EAGAIN;
    if (totals->size + extra > task_rlimit(task, LINUX_RLIMIT_AS))
        return -ENOMEM;
    if (vma_is_data(vma->prot, vma->flags) &&
        totals->data + extra > task_rlimit(task, LINUX_RLIMIT_DATA))
        return -ENOMEM;
    return 0;
}

int mm_place(struct mm *mm, const struct vma *model, const struct host_fd *host)
{
    if (vmas_have_flag(mm, model->start, model->end, VMA_RESERVED))
        return -ENOMEM;
    AUTO(mem) struct vma *vma = vma_copy(mm, model);
    int err = vma ? vmas_split(mm, model->start, model->end) : -ENOMEM;
    if (err < 0)
        return err;
    struct platform_op op = vma_map_op(model, host);
    err = mm_apply(mm, &op, 1);
    if (err == 0) {
        vmas_remove(mm, model->start, model->end);
        vma_insert(mm, TAKE(vma));
    }
    vmas_merge(mm, model->start, model->end);
    return err;
}

void mm_populate(struct mm *mm, uint64_t start, uint64_t end)
{
    vma_for_each (vma, mm, start, end) {
        bool writes = vma->prot & LINUX_PROT_WRITE &&
                      !(vma->flags & VMA_SHARED && vma->prot & LINUX_PROT_READ);
        struct platform_op op = {.kind = PLATFORM_ADVISE,
                                 .addr = MAX(start, vma->start),
                                 .flags =
                                     writes ? LINUX_MADV_POPULATE_WRITE : LINUX_MADV_POPULATE_READ};
        op.length = MIN(end, vma->end) - op.addr;
        if (vma->prot && !(vma->flags & VMA_RESERVED))
            IGNORE(mm_apply(mm, &op, 1));
    }
}

static int check_file(struct vma *vma, uint32_t flags)
{
    const struct file *file = vma->file;
    if (vma->offset > INT64_MAX - vma_length(vma))
        return -EOVERFLOW;
    if ((flags & LINUX_MAP_TYPE) == LINUX_MAP_SHARED_VALIDATE && flags & ~MAP_KNOWN_FLAGS)
        return -EOPNOTSUPP;
    if (vma->flags & VMA_SHARED && !file_writable(file))
        vma->flags |= VMA_READ_ONLY;
    if (!file_readable(file) || (vma->flags & VMA_READ_ONLY && vma->prot & LINUX_PROT_WRITE))
        return -EACCES;
    if (path_mount_flags(&file->path) & LINUX_MS_NOEXEC) {
        if (vma->prot & LINUX_PROT_EXEC)
            return -EPERM;
        vma->flags |= VMA_NO_EXEC;
    }
    return !file->ops->map ? -ENODEV : flags & LINUX_MAP_GROWSDOWN ? -EINVAL : 0;
}

/* Finds what backs the mapping. Shared anonymous memory gets a file of its own, in `*made`. */
static int open_backing(struct task *task, struct vma *vma, uint32_t flags, struct file **made,
                        struct host_fd **host)
{
    int err = vma->file ? check_file(vma, flags) : 0;
    if (err == 0 && vma->file)
        err = vma_open_host(task, vma, host);
    if (err < 0 || *host || !(vma->flags & VMA_SHARED))
        return err;
    if (flags & LINUX_MAP_GROWSDOWN)
        return -EINVAL;
    err = tmpfs_new_unlinked(task, "/dev/zero (deleted)", (int64_t)vma_length(vma), made);
    vma->file = *made;
    vma->offset = 0;
    return err < 0 ? err : vma_open_host(task, vma, host);
}

static bool suits_huge_pages(const struct mm *mm, const struct vma *vma, uint32_t flags)
{
    return !vma->file && !vma->flags && vma->prot == PROT_RW && !mm->image.no_huge_pages &&
           !(flags & (LINUX_MAP_FIXED | LINUX_MAP_STACK));
}

static int translate_flags(struct task *task, struct vma *vma, uint32_t flags)
{
    uint32_t type = flags & LINUX_MAP_TYPE;
    if (type == LINUX_MAP_SHARED || (type == LINUX_MAP_SHARED_VALIDATE && vma->file))
        vma->flags |= VMA_SHARED;
    else if (type != LINUX_MAP_PRIVATE)
        return -EINVAL;
    if (flags & LINUX_MAP_HUGETLB)
        return vma->file ? -EINVAL : -ENOMEM; /* as with an empty pool */
    if (flags & LINUX_MAP_LOCKED && task_rlimit(task, LINUX_RLIMIT_MEMLOCK) == 0 &&
        !cred_capable(task->cred, LINUX_CAP_IPC_LOCK))
        return -EPERM;
    if (flags & LINUX_MAP_LOCKED || task->mm->lock_future)
        vma->flags |= VMA_LOCKED;
    if (flags & LINUX_MAP_NORESERVE)
        vma->flags |= VMA_NO_RESERVE;
    if (flags & LINUX_MAP_GROWSDOWN)
        vma->flags |= VMA_GROWS_DOWN;
    if (vma_length(vma) >= HUGE_PAGE_BYTES && suits_huge_pages(task->mm, vma, flags))
        vma->flags |= VMA_HUGE;
    return 0;
}

static int64_t choose_start(struct mm *mm, const struct vma *vma, uint64_t addr, uint32_t flags)
{
    uint64_t length = vma_length(vma);
    if (flags & (LINUX_MAP_FIXED | LINUX_MAP_FIXED_NOREPLACE)) {
        if (!guest_range_valid(guest_at(addr), length))
            return -ENOMEM;
        if (addr % PAGE_BYTES)
            return -EINVAL;
        if (addr < MM_MIN_ADDR)
            return -EPERM;
        bool clashes = flags & LINUX_MAP_FIXED_NOREPLACE && vmas_overlap(mm, addr, addr + length);
        return clashes ? -EEXIST : (int64_t)addr;
    }
    uint64_t start =
        mm_choose_address(mm, addr, length, vma->flags & VMA_HUGE ? HUGE_PAGE_BYTES : PAGE_BYTES);
    if (flags & LINUX_MAP_32BIT && start + length > LOW_MAP_END)
        start = vmas_find_gap(mm, LOW_MAP_START, LOW_MAP_END, length);
    return start ? (int64_t)start : -ENOMEM;
}

static uint64_t unmapped_bytes(struct mm *mm, uint64_t start, uint64_t end)
{
    uint64_t bytes = end - start;
    vma_for_each (vma, mm, start, end)
        bytes -= MIN(end, vma->end) - MAX(start, vma->start);
    return bytes;
}

int64_t mm_map(struct task *task, guest_addr addr, uint64_t length, uint32_t prot, uint32_t flags,
               struct file *file, uint64_t offset)
{
    struct mm *mm = task->mm;
    struct vma vma = {.prot = prot & PROT_RWX, .file = file, .offset = file ? offset : 0};
    if (length == 0)
        return -EINVAL;
    if (!mm_page_range(0, length, &vma.end))
        return -ENOMEM;
    AUTO(file) struct file *made = NULL;
    AUTO(host_fd) struct host_fd *host = NULL;
    int err = translate_flags(task, &vma, flags);
    if (err == 0)
        err = open_backing(task, &vma, flags, &made, &host);
    if (err < 0) { /* On Linux, an error about the place wins. */
        int64_t place = choose_start(mm, &vma, addr.raw, flags);
        return place < 0 ? place : err;
    }

    MUTEX_GUARD(&mm->lock);
    if (!addr.raw && flags == (LINUX_MAP_PRIVATE | LINUX_MAP_ANONYMOUS) &&
        suits_huge_pages(mm, &vma, flags) && mm_may_grow(task, &vma, vma.end) == 0) {
        uint64_t taken = spare_take(mm, vma.end);
        if (taken)
            return (int64_t)taken;
    }
    if (flags & (LINUX_MAP_FIXED | LINUX_MAP_FIXED_NOREPLACE))
        mm_vacate(mm, addr.raw, addr.raw + vma.end);
    int64_t start = choose_start(mm, &vma, addr.raw, flags);
    if (start < 0)
        return start;
    vma.start = (uint64_t)start;
    vma.end += vma.start;
    err = mm_may_grow(task, &vma, unmapped_bytes(mm, vma.start, vma.end));
    if (err == 0)
        err = mm_place(mm, &vma, host);
    if (err < 0)
        return err;
    if ((flags & (LINUX_MAP_POPULATE | LINUX_MAP_NONBLOCK)) == LINUX_MAP_POPULATE ||
        (vma.flags & VMA_LOCKED && !(mm->lock_future & LINUX_MCL_ONFAULT)))
        mm_populate(mm, vma.start, vma.end);
    return start;
}

int mm_unmap_locked(struct mm *mm, uint64_t start, uint64_t end)
{
    mm_vacate(mm, start, end);
    if (!vmas_overlap(mm, start, end))
        return 0;
    if (vmas_have_flag(mm, start, end, VMA_RESERVED))
        return -EINVAL;
    struct platform_op op = {.kind = PLATFORM_UNMAP, .addr = start, .length = end - start};
    int err = vmas_split(mm, start, end);
    if (err == 0)
        err = mm_apply(mm, &op, 1);
    if (err == 0)
        vmas_remove(mm, start, end);
    return err;
}

int mm_unmap(struct task *task, guest_addr addr, uint64_t length)
{
    uint64_t end;
    if (addr.raw % PAGE_BYTES || length == 0 || !mm_page_range(addr.raw, length, &end))
        return -EINVAL;
    MUTEX_GUARD(&task->mm->lock);
    return mm_unmap_locked(task->mm, addr.raw, end);
}
