/* The life of an address space, and of the threads that run in it. */
#include "base/alloc.h"
#include "sentry/mm/internal.h"

static struct mm *mm_alloc(void)
{
    struct mm *mm = MEM_NEW(struct mm);
    if (mm) {
        mm->refs = 1;
        list_init(&mm->tasks);
        vmas_init(mm);
    }
    return mm;
}

static int add_copy(struct mm *mm, const struct vma *model)
{
    struct vma *vma = vma_copy(mm, model);
    if (!vma)
        return -ENOMEM;
    vma_insert(mm, vma);
    return 0;
}

struct mm *mm_new(void)
{
    AUTO(mm) struct mm *mm = mm_alloc();
    const struct platform_info *info = platform_info();
    for (size_t i = 0; mm && i < info->reserved_count; i++) {
        const struct platform_range *range = &info->reserved[i];
        struct vma model = {.start = range->start,
                            .end = range->end,
                            .prot = range->prot,
                            .flags = VMA_RESERVED,
                            .name = range->name};
        if (add_copy(mm, &model) < 0)
            return NULL;
    }
    return TAKE(mm);
}

struct mm_image *mm_image(struct mm *mm)
{
    return &mm->image;
}

struct mm *mm_get(struct mm *mm)
{
    mm->refs++;
    return mm;
}

static void mm_empty(struct mm *mm)
{
    mem_free(TAKE(mm->patches));
    vmas_remove(mm, 0, UINT64_MAX);
    AUTO(file) struct file *exe = TAKE(mm->image.exe);
    if (exe)
        inode_allow_write(exe->inode);
}

void mm_put(struct mm *mm)
{
    if (--mm->refs)
        return;
    /* Emptying blocks, and mm_remap_shared may find the space meanwhile. */
    if (mm->vma_count || mm->image.exe) {
        mm->refs = 1;
        mutex_lock(&mm->lock);
        mm_empty(mm);
        mutex_unlock(&mm->lock);
        if (--mm->refs)
            return;
    }
    mem_free(mm);
}

void mm_enter(struct mm *mm, struct task *task)
{
    task->mm = mm_get(mm);
    list_append(&mm->tasks, &task->mm_link);
}

static struct mm *mm_copy(struct mm *parent)
{
    AUTO(mm) struct mm *mm = mm_alloc();
    if (!mm)
        return NULL;
    mm->map_top = parent->map_top;
    mm->heap_end = parent->heap_end;
    mm->spare = parent->spare;
    mm->spare_demand = parent->spare_demand;
    mm->image = parent->image;
    if (mm->image.exe)
        IGNORE(inode_deny_write(file_get(mm->image.exe)->inode));
    vma_for_each (vma, parent, 0, UINT64_MAX) {
        struct vma model = *vma;
        model.flags &= ~VMA_LOCKED;
        if (!(vma->flags & VMA_DONT_FORK) && add_copy(mm, &model) < 0)
            return NULL;
    }
    return patches_copy(mm, parent) < 0 ? NULL : TAKE(mm);
}

int mm_clone(struct task *task, struct task *child, bool share)
{
    MUTEX_GUARD(&task->mm->lock);
    AUTO(mm) struct mm *mm = share ? mm_get(task->mm) : mm_copy(task->mm);
    if (!mm)
        return -ENOMEM;
    AUTO(mutex) UNUSED struct mutex *until_it_has_a_thread = share ? NULL : mutex_locked(&mm->lock);
    int err = platform_clone(task->thread, share, &child->thread);
    if (err < 0)
        return err == -ESRCH ? -EAGAIN : err;
    mm_enter(mm, child);
    return 0;
}

void mm_leave(struct task *task)
{
    if (!task->mm)
        return;
    AUTO(mm) struct mm *mm = task->mm;
    MUTEX_GUARD(&mm->lock);
    list_remove(&task->mm_link);
    task->mm = NULL;
    struct platform_usage usage;
    platform_destroy(TAKE(task->thread), &usage);
    usage_add(&task->past_usage, &usage);
    if (list_empty(&mm->tasks))
        mm_empty(mm);
}

struct platform_thread *mm_thread(struct mm *mm)
{
    const struct task *current = task_current();
    if (current && current->mm == mm && platform_alive(current->thread))
        return current->thread;
    struct platform_thread *running = NULL;
    list_for_each (task, &mm->tasks, struct task, mm_link) {
        if (!platform_alive(task->thread))
            continue;
        if (!task->in_guest)
            return task->thread;
        running = task->thread;
    }
    return running;
}

int mm_apply(struct mm *mm, struct platform_op *ops, size_t count)
{
    struct platform_thread *thread = mm_thread(mm);
    return thread ? platform_apply(thread, ops, count) : -ESRCH;
}

void mm_vacate(struct mm *mm, uint64_t start, uint64_t end)
{
    patches_revert(mm, start, end);
    spare_release(mm, start, end);
}

bool mm_page_range(uint64_t start, uint64_t length, uint64_t *end)
{
    if (!guest_range_valid(guest_at(start), length))
        return false;
    *end = ALIGN_UP(start + length, PAGE_BYTES);
    return true;
}
