/* The binary views of an address space: PROCMAP_QUERY on /proc/PID/maps, and /proc/PID/pagemap. */
#include <string.h>

#include "abi/procfs.h"
#include "sentry/fs/proc/files.h"
#include "sentry/fs/synthetic.h"
#include "sentry/kernel/extensible.h"
#include "sentry/mm/mm.h"

#define PROT_BITS                                                                                  \
    (LINUX_PROCMAP_QUERY_VMA_READABLE | LINUX_PROCMAP_QUERY_VMA_WRITABLE |                         \
     LINUX_PROCMAP_QUERY_VMA_EXECUTABLE)
#define FILTER_BITS                                                                                \
    (PROT_BITS | LINUX_PROCMAP_QUERY_VMA_SHARED | LINUX_PROCMAP_QUERY_FILE_BACKED_VMA)
#define PAGEMAP_STEP_ENTRIES 512

static int read_query(struct task *task, guest_addr src, struct linux_procmap_query *query)
{
    uint64_t size;
    if (guest_read(task, &size, src, sizeof(size)) < 0)
        return -EFAULT;
    if (size < offsetof(struct linux_procmap_query, vma_start))
        return -EINVAL;
    int err = guest_read_extensible(task, query, sizeof(*query), src, size);
    if (err < 0)
        return err;
    query->size = size;
    if (query->query_flags & ~(uint64_t)(FILTER_BITS | LINUX_PROCMAP_QUERY_COVERING_OR_NEXT_VMA) ||
        !query->vma_name_size != !query->vma_name_addr ||
        !query->build_id_size != !query->build_id_addr)
        return -EINVAL;
    return 0;
}

static uint64_t region_flags(const struct mm_region *region)
{
    return (region->prot & PROT_BITS) | (region->shared ? LINUX_PROCMAP_QUERY_VMA_SHARED : 0) |
           (region->file ? LINUX_PROCMAP_QUERY_FILE_BACKED_VMA : 0);
}

static bool find_region(struct mm *mm, const struct linux_procmap_query *query,
                        struct mm_region *region)
{
    bool or_next = query->query_flags & LINUX_PROCMAP_QUERY_COVERING_OR_NEXT_VMA;
    for (uint64_t at = query->query_addr; mm_region_from(mm, at, region); at = region->end) {
        if (!or_next && region->start > query->query_addr)
            return false;
        if (!(query->query_flags & FILTER_BITS & ~region_flags(region)))
            return true;
    }
    return false;
}

static int write_name(struct task *task, const struct mm_region *region,
                      struct linux_procmap_query *query)
{
    AUTO(buffer) struct buffer name = {0};
    size_t room = query->vma_name_size;
    if (room)
        proc_region_name(task, region, &name);
    query->vma_name_size = name.length ? (uint32_t)name.length + 1 : 0;
    if (name.failed)
        return -ENOMEM;
    if (query->vma_name_size > room)
        return -ENAMETOOLONG;
    return name.length
               ? guest_write(task, guest_at(query->vma_name_addr), name.data, name.length + 1)
               : 0;
}

int proc_maps_ioctl(const struct proc_request *request, uint32_t command, guest_addr argument)
{
    struct linux_procmap_query query;
    struct mm_region region;
    int err =
        command == LINUX_PROCMAP_QUERY ? read_query(request->caller, argument, &query) : -ENOTTY;
    if (err < 0)
        return err;
    if (!request->mm)
        return -ESRCH;
    if (!find_region(request->mm, &query, &region))
        return -ENOENT;

    const struct inode *inode = region.file ? region.file->inode : NULL;
    query.vma_start = region.start;
    query.vma_end = region.end;
    query.vma_flags = region_flags(&region) & ~(uint64_t)LINUX_PROCMAP_QUERY_FILE_BACKED_VMA;
    query.vma_page_size = PAGE_BYTES;
    query.vma_offset = inode ? region.offset : 0;
    query.inode = inode ? inode->attr.ino : 0;
    query.dev_major = inode ? LINUX_MAJOR(inode->fs->dev) : 0;
    query.dev_minor = inode ? LINUX_MINOR(inode->fs->dev) : 0;
    query.build_id_size = 0; /* as when Linux cannot read one */
    err = write_name(request->caller, &region, &query);
    return err < 0 ? err
                   : guest_write(request->caller, argument, &query, MIN(query.size, sizeof(query)));
}

/* Fills zeroed entries for `count` pages, halving the range until each part is all in or all out.
 * Frame numbers are left 0, as Linux leaves them for an ordinary user. Blocks. */
static void fill_entries(struct mm *mm, uint64_t start, uint64_t *entries, size_t count)
{
    for (size_t span = count; count;) {
        span = MIN(span, count);
        uint64_t resident = mm_resident(mm, start, start + span * PAGE_BYTES, NULL);
        if (resident && resident < span * PAGE_BYTES) {
            span /= 2;
            continue;
        }
        struct mm_region region;
        for (size_t i = 0; resident && i < span; i++)
            if (mm_region_from(mm, start + i * PAGE_BYTES, &region))
                entries[i] = LINUX_PM_PRESENT | (region.file ? LINUX_PM_FILE : 0);
        start += span * PAGE_BYTES;
        entries += span;
        count -= span;
        span *= 2;
    }
}

static int64_t pagemap_read(struct task *task, struct file *file, struct file_io *io)
{
    uint64_t entries[PAGEMAP_STEP_ENTRIES];
    AUTO(proc_request) struct proc_request request = {0};
    int err = proc_request_checked(&request, task, proc_node_of(file->inode));
    if (err < 0 || !request.mm)
        return err == -ESRCH ? 0 : err;
    if ((io->offset | guest_io_left(io->data)) % sizeof(*entries))
        return -EINVAL;

    int64_t total = 0;
    while (guest_io_left(io->data) && !(total && signal_fatal_pending(task))) {
        uint64_t start;
        if (__builtin_mul_overflow(io->offset, PAGE_BYTES / sizeof(*entries), &start) ||
            !guest_range_valid(guest_at(start), PAGE_BYTES))
            break;
        size_t length = MIN(guest_io_left(io->data), sizeof(entries));
        memset(entries, 0, length);
        fill_entries(request.mm, start, entries, length / sizeof(*entries));
        if (guest_io_copy_out(io->data, entries, length) < 0)
            return total ? total : -EFAULT;
        io->offset += (int64_t)length;
        total += (int64_t)length;
    }
    return total;
}

int proc_open_pagemap(UNUSED const struct proc_request *request, struct inode *inode,
                      uint32_t flags, struct file **out)
{
    static const struct file_ops ops = {
        .read = pagemap_read,
        .seek = proc_seek,
        .release = file_free,
    };
    return synthetic_file_new(&ops, inode, flags, out);
}
