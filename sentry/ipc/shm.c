/* System V shared memory. A segment is an unlinked tmpfs file; each shmat maps a file of its own
 * that stands for it, which is how attachments are counted and found. */
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "sentry/fs/tmp/tmpfs.h"
#include "sentry/ipc/registry.h"
#include "sentry/ipc/sysv.h"
#include "sentry/kernel/sysctl.h"
#include "sentry/mm/mm.h"
#include "sentry/vfs/vfs.h"

#define SIZE_LIMIT (INT64_MAX - (1 << 24))

struct segment {
    struct ipc_object object;
    struct file *memory;
    uint64_t size, attachments;
    int64_t atime, dtime;
    int32_t cpid, lpid;
};

struct attachment {
    struct file file;
    struct segment *segment;
};

static int64_t max_bytes = SIZE_LIMIT, max_pages = SIZE_LIMIT, max_segments = 4096;
SYSCTL(shmmax, .path = "kernel/shmmax", .values = &max_bytes, .count = 1, .max = SIZE_LIMIT);
SYSCTL(shmall, .path = "kernel/shmall", .values = &max_pages, .count = 1, .max = SIZE_LIMIT);
SYSCTL(shmmni, .path = "kernel/shmmni", .values = &max_segments, .count = 1, .max = LINUX_IPCMNI);

static struct segment *segment_of(const struct ipc_object *object)
{
    return container_of(object, struct segment, object);
}

static uint64_t pages_of(uint64_t size)
{
    return ALIGN_UP(size, PAGE_BYTES) / PAGE_BYTES;
}

static uint64_t resident_pages(const struct segment *segment)
{
    return pages_of((uint64_t)segment->memory->inode->attr.blocks * 512);
}

static void segment_stat(const struct ipc_object *object, union ipc_status *status)
{
    const struct segment *segment = segment_of(object);
    status->shm.size = segment->size;
    status->shm.atime = segment->atime;
    status->shm.dtime = segment->dtime;
    status->shm.ctime = object->ctime;
    status->shm.cpid = segment->cpid;
    status->shm.lpid = segment->lpid;
    status->shm.nattch = segment->attachments;
}

static void segment_retire(struct ipc_object *object)
{
    object->perm.mode |= LINUX_SHM_DEST;
    ipc_forget_key(object);
    if (segment_of(object)->attachments == 0 && !object->removed)
        ipc_remove(object);
}

static void segment_release(struct ipc_object *object)
{
    file_put(segment_of(object)->memory);
    mem_free(segment_of(object));
}

static void segment_show(const struct ipc_object *object, struct buffer *out)
{
    const struct segment *segment = segment_of(object);
    const struct linux_ipc_perm *perm = &object->perm;
    buffer_printf(out,
                  "%21" PRIu64 " %5d %5d  %5" PRIu64 " %5u %5u %5u %5u %10" PRId64 " %10" PRId64
                  " %10" PRId64 " %21" PRIu64 " %21d\n",
                  segment->size, segment->cpid, segment->lpid, segment->attachments, perm->uid,
                  perm->gid, perm->cuid, perm->cgid, segment->atime, segment->dtime, object->ctime,
                  resident_pages(segment) * PAGE_BYTES, 0);
}

static struct ipc_registry segments = {
    .max_count = &max_segments,
    .stat_command = LINUX_SHM_STAT,
    .stat_any_command = LINUX_SHM_STAT_ANY,
    .status_bytes = sizeof(struct linux_shmid_ds),
    .stat = segment_stat,
    .retire = segment_retire,
    .release = segment_release,
    .show = segment_show,
};

void sysv_show_shm(struct buffer *out)
{
    ipc_show(&segments,
             "       key      shmid perms                  size  cpid  lpid nattch   uid   gid"
             "  cuid  cgid      atime      dtime      ctime                   rss"
             "                  swap\n",
             out);
}

static struct linux_shm_usage total_usage(void)
{
    struct linux_shm_usage usage = {.used_ids = segments.count};
    for (size_t slot = 0; slot < segments.slot_count; slot++) {
        if (segments.slots[slot]) {
            usage.pages += pages_of(segment_of(segments.slots[slot])->size);
            usage.resident += resident_pages(segment_of(segments.slots[slot]));
        }
    }
    return usage;
}

static int make_memory(struct task *task, int32_t key, uint64_t size, int flags, struct file **out)
{
    if (size == 0 || size > (uint64_t)max_bytes)
        return -EINVAL;
    if (total_usage().pages + pages_of(size) > (uint64_t)max_pages)
        return -ENOSPC;
    if (flags & LINUX_SHM_HUGETLB)
        return -EINVAL;
    char name[32];
    snprintf(name, sizeof(name), "/SYSV%08x (deleted)", (uint32_t)key);
    int err = tmpfs_new_unlinked(task, name, (int64_t)ALIGN_UP(size, PAGE_BYTES), out);
    return err == -ENOSPC ? -ENOMEM : err;
}

int shm_get(struct task *task, int32_t key, uint64_t size, int flags)
{
    AUTO(file) struct file *memory = NULL;
    struct ipc_object *found = NULL;
    int err = ipc_find_key(&segments, key, flags, &found);
    if (err == 0 && !found) {
        err = make_memory(task, key, size, flags, &memory);
        if (err == 0) /* That blocked, so the key may be taken by now. */
            err = ipc_find_key(&segments, key, flags, &found);
    }
    if (err < 0)
        return err;
    if (found)
        return size > segment_of(found)->size ? -EINVAL : ipc_open(task, found, flags);

    struct segment *segment = MEM_NEW(struct segment);
    if (!segment)
        return -ENOMEM;
    segment->memory = TAKE(memory);
    segment->size = size;
    segment->cpid = task->process->pid;
    return ipc_add(task, &segments, &segment->object, key, flags);
}

static struct segment *attached_segment(struct file *file)
{
    return container_of(file, struct attachment, file)->segment;
}

static int attachment_map(struct task *task, struct file *file, struct file_mapping *mapping)
{
    struct file *memory = attached_segment(file)->memory;
    return memory->ops->map(task, memory, mapping);
}

static void attachment_mapped(struct file *file, int change, bool may_write)
{
    struct segment *segment = attached_segment(file);
    if (segment->memory->ops->mapped)
        segment->memory->ops->mapped(segment->memory, change, may_write);
    segment->attachments += change;
    *(change > 0 ? &segment->atime : &segment->dtime) = ipc_now();
    const struct task *task = task_current();
    if (task)
        segment->lpid = task->process->pid;
    if (segment->object.perm.mode & LINUX_SHM_DEST)
        segment_retire(&segment->object);
}

static void attachment_release(struct file *file)
{
    ipc_put(&attached_segment(file)->object);
    mem_free(container_of(file, struct attachment, file));
}

static const struct file_ops attachment_ops = {
    .map = attachment_map,
    .mapped = attachment_mapped,
    .release = attachment_release,
};

int64_t shm_attach(struct task *task, int32_t id, guest_addr addr, int flags)
{
    if (addr.raw % PAGE_BYTES != 0 && !(flags & LINUX_SHM_RND))
        return -EINVAL;
    uint32_t map_flags = LINUX_MAP_SHARED;
    if (addr.raw != 0)
        map_flags |= flags & LINUX_SHM_REMAP ? LINUX_MAP_FIXED : LINUX_MAP_FIXED_NOREPLACE;
    addr.raw = ALIGN_DOWN(addr.raw, PAGE_BYTES);
    if (addr.raw == 0 && (flags & LINUX_SHM_REMAP))
        return -EINVAL;

    bool writes = !(flags & LINUX_SHM_RDONLY);
    bool runs = flags & LINUX_SHM_EXEC;
    AUTO(ipc) struct ipc_object *object = NULL;
    int err = ipc_get(task, &segments, id,
                      MAY_READ | (writes ? MAY_WRITE : 0) | (runs ? MAY_EXEC : 0), &object);
    if (err < 0)
        return err;
    struct attachment *attachment = MEM_NEW(struct attachment);
    if (!attachment)
        return -ENOMEM;
    struct segment *segment = segment_of(TAKE(object));
    attachment->segment = segment;
    AUTO(file) struct file *file = &attachment->file;
    file_init(file, &attachment_ops, segment->memory->inode,
              writes ? LINUX_O_RDWR : LINUX_O_RDONLY);
    file->path = path_get(&segment->memory->path);

    uint32_t prot =
        LINUX_PROT_READ | (writes ? LINUX_PROT_WRITE : 0) | (runs ? LINUX_PROT_EXEC : 0);
    int64_t result = mm_map(task, addr, segment->size, prot, map_flags, file, 0);
    return result == -EEXIST ? -EINVAL : result;
}

/* Whether `region` is a piece of an attachment that was made at `addr`. */
static bool is_piece(const struct mm_region *region, guest_addr addr)
{
    return region->file && region->file->ops == &attachment_ops &&
           region->start - region->offset == addr.raw;
}

int shm_detach(struct task *task, guest_addr addr)
{
    AUTO(file) struct file *file = NULL;
    uint64_t end = UINT64_MAX;
    struct mm_region region = {.end = addr.raw};
    while (region.end < end && mm_region_from(task->mm, region.end, &region)) {
        if (!is_piece(&region, addr) || (file && region.file != file))
            continue;
        if (!file) {
            file = file_get(region.file);
            end = addr.raw + attached_segment(file)->size;
        }
        int err = mm_unmap(task, guest_at(region.start), region.end - region.start);
        if (err < 0)
            return err;
    }
    return file ? 0 : -EINVAL;
}

/* The flag is kept for IPC_STAT; as with mlock, paging stays the host's business. */
static int set_locked(struct task *task, int32_t id, bool locked)
{
    AUTO(ipc) struct ipc_object *object = NULL;
    int err = ipc_get(task, &segments, id, 0, &object);
    if (err < 0)
        return err;
    if (!cred_capable(task->cred, LINUX_CAP_IPC_LOCK)) {
        uint64_t limit = task_rlimit(task, LINUX_RLIMIT_MEMLOCK);
        if (!ipc_is_owner(task, object) || (locked && limit == 0))
            return -EPERM;
        if (locked && segment_of(object)->size > limit)
            return -ENOMEM;
    }
    object->perm.mode = (object->perm.mode & ~LINUX_SHM_LOCKED) | (locked ? LINUX_SHM_LOCKED : 0);
    return 0;
}

int shm_control(struct task *task, int32_t id, int command, guest_addr addr)
{
    if (id < 0)
        return -EINVAL;
    if (command == LINUX_IPC_INFO) {
        struct linux_shm_limits limits = {.shmmax = max_bytes,
                                          .shmmin = 1,
                                          .shmmni = max_segments,
                                          .shmseg = max_segments,
                                          .shmall = max_pages};
        return ipc_write_info(task, &segments, addr, &limits, sizeof(limits));
    }
    if (command == LINUX_SHM_INFO) {
        struct linux_shm_usage usage = total_usage();
        return ipc_write_info(task, &segments, addr, &usage, sizeof(usage));
    }
    if (command == LINUX_SHM_LOCK || command == LINUX_SHM_UNLOCK)
        return set_locked(task, id, command == LINUX_SHM_LOCK);
    return ipc_control(task, &segments, id, command, addr);
}
