/* Mapping again what is mapped already: mremap, and following a file whose host file has changed.
 */
#include "base/alloc.h"
#include "sentry/mm/calls.h"
#include "sentry/mm/internal.h"

#define MREMAP_FLAGS (LINUX_MREMAP_MAYMOVE | LINUX_MREMAP_FIXED | LINUX_MREMAP_DONTUNMAP)

struct remap {
    uint64_t addr, old_length, new_length, flags, target;
};

/* What the remapped range will be, once it lies at `start`. */
static struct vma moved_vma(const struct vma *vma, const struct remap *remap, uint64_t start)
{
    struct vma moved = *vma;
    moved.offset += vma->file ? remap->addr - vma->start : 0;
    moved.start = start;
    moved.end = start + remap->new_length;
    return moved;
}

static int64_t choose_target(struct mm *mm, const struct vma *vma, const struct remap *remap)
{
    if (remap->flags & LINUX_MREMAP_FIXED)
        return (int64_t)remap->target;
    bool is_huge = vma->flags & VMA_HUGE && remap->new_length >= HUGE_PAGE_BYTES;
    uint64_t target =
        mm_choose_address(mm, remap->flags & LINUX_MREMAP_DONTUNMAP ? remap->target : 0,
                          remap->new_length, is_huge ? HUGE_PAGE_BYTES : PAGE_BYTES);
    return target ? (int64_t)target : -ENOMEM;
}

static int64_t move(struct mm *mm, const struct vma *vma, const struct remap *remap,
                    uint64_t target)
{
    struct vma model = moved_vma(vma, remap, target);
    struct vma left_behind = moved_vma(vma, remap, remap->addr);
    struct platform_op ops[] = {{.kind = PLATFORM_REMAP,
                                 .addr = remap->addr,
                                 .length = remap->old_length,
                                 .target = target,
                                 .new_length = remap->new_length},
                                vma_map_op(&left_behind, NULL)};
    bool keeps_range = remap->flags & LINUX_MREMAP_DONTUNMAP;
    uint64_t old_end = remap->addr + remap->old_length;
    AUTO(mem) struct vma *moved = vma_copy(mm, &model);
    int err = moved ? vmas_split(mm, remap->addr, old_end) : -ENOMEM;
    if (err == 0)
        err = mm_apply(mm, ops, keeps_range ? 2 : 1);
    if (err == 0) {
        AUTO(file) UNUSED struct file *kept = model.file ? file_get(model.file) : NULL;
        if (target == remap->addr)
            vmas_remove(mm, remap->addr, old_end);
        vma_insert(mm, TAKE(moved));
        if (target != remap->addr && !keeps_range)
            vmas_remove(mm, remap->addr, old_end);
        vmas_merge(mm, model.start, model.end);
    }
    vmas_merge(mm, remap->addr, old_end);
    return err < 0 ? err : (int64_t)target;
}

/* From a length of 0, a shared mapping is mapped a second time. */
static int64_t duplicate(struct task *task, const struct vma *vma, const struct remap *remap,
                         uint64_t target)
{
    struct vma model = moved_vma(vma, remap, target);
    AUTO(host_fd) struct host_fd *host = NULL;
    int err = vma_open_host(task, &model, &host);
    if (err == 0)
        err = mm_place(task->mm, &model, host);
    return err < 0 ? err : (int64_t)target;
}

static int check_source(struct task *task, const struct vma *vma, const struct remap *remap)
{
    if (!vma || vma->flags & VMA_RESERVED || remap->old_length > vma->end - remap->addr)
        return -EFAULT;
    if (remap->old_length == 0 && !(vma->flags & VMA_SHARED))
        return -EINVAL;
    if (remap->flags & LINUX_MREMAP_DONTUNMAP)
        return vma->file ? -EINVAL : mm_may_grow(task, vma, remap->new_length);
    return mm_may_grow(task, vma, remap->new_length - remap->old_length);
}

static int64_t remap_locked(struct task *task, struct remap *remap)
{
    struct mm *mm = task->mm;
    mm_vacate(mm, remap->addr, remap->addr + remap->old_length);
    if (!vma_at(mm, remap->addr))
        return -EFAULT;
    bool must_move = remap->flags & (LINUX_MREMAP_FIXED | LINUX_MREMAP_DONTUNMAP);
    int err = 0;
    if (remap->flags & LINUX_MREMAP_FIXED)
        err = mm_unmap_locked(mm, remap->target, remap->target + remap->new_length);
    if (err == 0 && remap->old_length > remap->new_length) {
        err = mm_unmap_locked(mm, remap->addr + remap->new_length, remap->addr + remap->old_length);
        remap->old_length = remap->new_length;
    }
    if (err < 0 || (remap->old_length == remap->new_length && !must_move))
        return err < 0 ? err : (int64_t)remap->addr;

    const struct vma *vma = vma_at(mm, remap->addr);
    err = check_source(task, vma, remap);
    if (err < 0)
        return err;
    if (!must_move && guest_range_valid(guest_at(remap->addr), remap->new_length) &&
        !vmas_overlap(mm, remap->addr + remap->old_length, remap->addr + remap->new_length))
        return move(mm, vma, remap, remap->addr);
    int64_t target = remap->flags & LINUX_MREMAP_MAYMOVE ? choose_target(mm, vma, remap) : -ENOMEM;
    if (target < 0)
        return target;
    return remap->old_length ? move(mm, vma, remap, (uint64_t)target)
                             : duplicate(task, vma, remap, (uint64_t)target);
}

int64_t mm_remap(struct task *task, guest_addr addr, uint64_t old_length, uint64_t new_length,
                 uint64_t flags, guest_addr target)
{
    struct remap remap = {.addr = addr.raw, .flags = flags, .target = target.raw};
    if (flags & ~(uint64_t)MREMAP_FLAGS || addr.raw % PAGE_BYTES || new_length == 0 ||
        !mm_page_range(0, old_length, &remap.old_length) ||
        !mm_page_range(0, new_length, &remap.new_length))
        return -EINVAL;
    if (flags & (LINUX_MREMAP_FIXED | LINUX_MREMAP_DONTUNMAP)) {
        if (!(flags & LINUX_MREMAP_MAYMOVE) || target.raw % PAGE_BYTES ||
            !guest_range_valid(target, remap.new_length) ||
            (flags & LINUX_MREMAP_DONTUNMAP && remap.old_length != remap.new_length) ||
            (addr.raw + remap.old_length > target.raw && target.raw + remap.new_length > addr.raw))
            return -EINVAL;
        if (flags & LINUX_MREMAP_FIXED && target.raw < MM_MIN_ADDR)
            return -EPERM;
    }
    MUTEX_GUARD(&task->mm->lock);
    return remap_locked(task, &remap);
}

static struct vma *first_stale(struct inode *inode)
{
    list_for_each (vma, &inode->shared_maps, struct vma, shared_link) {
        if (vma->flags & VMA_STALE)
            return vma;
    }
    return NULL;
}

/* The file is asked first, since it may need to remap too; so the VMA must be found again. */
static void refresh(const struct vma *stale)
{
    struct vma model = *stale;
    AUTO(mm) struct mm *mm = mm_get(model.mm);
    AUTO(file) struct file *file = file_get(model.file);
    AUTO(host_fd) struct host_fd *host = NULL;
    int err = vma_open_host(task_current(), &model, &host);

    MUTEX_GUARD(&mm->lock);
    vma_for_each (vma, mm, model.start, model.end) {
        if (vma->file != file || !(vma->flags & VMA_STALE))
            continue;
        vma->flags &= ~VMA_STALE;
        struct platform_op ops[] = {vma_map_op(vma, host), vma_map_op(vma, host)};
        ops[1].kind = PLATFORM_ADVISE;
        ops[1].flags = LINUX_MADV_DONTFORK;
        if (err == 0)
            IGNORE(mm_apply(mm, ops, vma->flags & VMA_DONT_FORK ? 2 : 1));
    }
}

void mm_remap_shared(struct inode *inode)
{
    list_for_each (vma, &inode->shared_maps, struct vma, shared_link)
        vma->flags |= VMA_STALE;
    for (const struct vma *vma; (vma = first_stale(inode));)
        refresh(vma);
}
