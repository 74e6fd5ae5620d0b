/* Access to any address space, at once: plain, forced and atomic. */
#include "sentry/mm/internal.h"

static size_t copy(struct mm *mm, void *bytes, uint64_t addr, size_t length, bool writes)
{
    struct platform_thread *thread = mm_thread(mm);
    if (!thread || !guest_range_valid(guest_at(addr), length))
        return 0;
    platform_flush_range(thread, addr, length);
    return writes ? platform_write(thread, addr, bytes, length)
                  : platform_read(thread, bytes, addr, length);
}

size_t mm_read_some(struct mm *mm, void *dst, guest_addr src, size_t length)
{
    return copy(mm, dst, src.raw, length, false);
}

size_t mm_write_some(struct mm *mm, guest_addr dst, const void *src, size_t length)
{
    return copy(mm, (void *)src, dst.raw, length, true);
}

int mm_read(struct mm *mm, void *dst, guest_addr src, size_t length)
{
    return mm_read_some(mm, dst, src, length) == length ? 0 : -EFAULT;
}

int mm_write(struct mm *mm, guest_addr dst, const void *src, size_t length)
{
    return mm_write_some(mm, dst, src, length) == length ? 0 : -EFAULT;
}

/* Lifts the protection for the length of the copy. */
size_t mm_force_locked(struct mm *mm, void *bytes, uint64_t addr, size_t length, bool writes)
{
    const struct vma *vma = vma_at(mm, addr);
    uint32_t needed = writes ? LINUX_PROT_WRITE : LINUX_PROT_READ;
    if (vma->prot & needed)
        return copy(mm, bytes, addr, length, writes);
    if (writes && vma->flags & VMA_SHARED)
        return 0;
    struct platform_op op = {
        .kind = PLATFORM_PROTECT, .addr = ALIGN_DOWN(addr, PAGE_BYTES), .prot = vma->prot | needed};
    op.length = ALIGN_UP(addr + length, PAGE_BYTES) - op.addr;
    if (mm_apply(mm, &op, 1) < 0)
        return 0;
    size_t moved = copy(mm, bytes, addr, length, writes);
    op.prot = vma->prot;
    IGNORE(mm_apply(mm, &op, 1));
    return moved;
}

static int64_t force(struct mm *mm, char *bytes, uint64_t addr, size_t length, bool writes)
{
    patches_forbid(mm);
    MUTEX_GUARD(&mm->lock);
    size_t done = 0;
    for (const struct vma *vma; done < length && (vma = vma_at(mm, addr + done));) {
        size_t part = MIN(length - done, vma->end - addr - done);
        if (vma->flags & VMA_RESERVED && (writes || !vma->name))
            break;
        size_t moved = mm_force_locked(mm, bytes + done, addr + done, part, writes);
        done += moved;
        if (moved < part)
            break;
    }
    return done || !length ? (int64_t)done : -EFAULT;
}

int64_t mm_read_forced(struct mm *mm, void *dst, guest_addr src, size_t length)
{
    return force(mm, dst, src.raw, length, false);
}

int64_t mm_write_forced(struct mm *mm, guest_addr dst, const void *src, size_t length)
{
    return force(mm, (char *)src, dst.raw, length, true);
}

int mm_compare_swap(struct task *task, guest_addr addr, uint32_t *expected, uint32_t desired)
{
    struct mm *mm = task->mm;
    MUTEX_GUARD(&mm->lock);
    const struct vma *vma = vma_at(mm, addr.raw);
    struct platform_op op = {
        .kind = PLATFORM_COMPARE_SWAP, .addr = addr.raw, .expected = *expected, .desired = desired};
    if (!vma || !(vma->prot & LINUX_PROT_WRITE) || mm_apply(mm, &op, 1) < 0)
        return -EFAULT;
    *expected = op.expected;
    return 0;
}

int mm_key_at(struct mm *mm, guest_addr addr, struct mm_key *key)
{
    const struct vma *vma = vma_at(mm, addr.raw);
    if (!vma || !vma->prot)
        return -EFAULT;
    if (!(vma->flags & VMA_SHARED)) {
        *key = (struct mm_key){mm, addr.raw};
        return 0;
    }
    const struct inode *inode = vma->file->inode;
    *key = (struct mm_key){inode, vma->offset + addr.raw - vma->start};
    char byte; /* Past the end of the file, only the host knows whether there is a page. */
    return key->offset < (uint64_t)inode->attr.size ? 0 : mm_read(mm, &byte, addr, 1);
}
