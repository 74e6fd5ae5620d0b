/* Building an address space, and its layout. From the top: the platform's ranges, the stack and the
 * room for it to grow, mappings, then far below, the program and its heap. */
#include "sentry/mm/builder.h"

#include "base/alloc.h"
#include "sentry/mm/internal.h"

#define PROGRAM_BASE UINT64_C(0x555555554000)
#define STACK_ROOM_MIN_BYTES (64 * GIB)
#define STACK_ROOM_MAX_BYTES (16384 * GIB)
/* A heap up to about this size takes no huge page. */
#define SMALL_HEAP_BYTES (448 * KIB)

enum {
    RANDOM_STACK,
    RANDOM_MAPS,
    RANDOM_PROGRAM,
    RANDOM_HEAP
};

static uint64_t random_offset(const struct mm_builder *builder, int which, uint64_t range)
{
    return ALIGN_DOWN(builder->random[which] % range, PAGE_BYTES);
}

int mm_builder_start(struct mm_builder *builder, struct task *task, bool randomise)
{
    builder->task = task;
    int err = platform_spawn(&builder->thread);
    if (err < 0)
        return err;
    builder->mm = mm_new();
    if (!builder->mm)
        return -ENOMEM;
    if (randomise)
        host_random(builder->random, sizeof(builder->random));

    uint64_t limit = task_rlimit(task, LINUX_RLIMIT_STACK);
    uint64_t room = limit > STACK_ROOM_MAX_BYTES ? 0 : ALIGN_UP(limit, GIB);
    builder->stack_top =
        vma_from(builder->mm, 0)->start - MIB - random_offset(builder, RANDOM_STACK, 16 * GIB);
    builder->mm->map_top = builder->stack_top - room - STACK_ROOM_MIN_BYTES -
                           random_offset(builder, RANDOM_MAPS, 256 * GIB);
    return 0;
}

static void drop_batch(struct mm_builder *builder)
{
    while (builder->op_count) {
        struct host_fd *host = builder->hosts[--builder->op_count];
        if (host)
            host_fd_put(host);
    }
}

static int flush(struct mm_builder *builder)
{
    int err = platform_apply(builder->thread, builder->ops, builder->op_count);
    drop_batch(builder);
    return err == -ESRCH ? -ENOMEM : err;
}

/* Takes `host`. */
static int add_op(struct mm_builder *builder, struct platform_op op, struct host_fd *host)
{
    builder->ops[builder->op_count] = op;
    builder->hosts[builder->op_count++] = host;
    return builder->op_count == PLATFORM_OPS_MAX ? flush(builder) : 0;
}

void mm_builder_cleanup(struct mm_builder *builder)
{
    drop_batch(builder);
    if (builder->thread)
        platform_destroy(TAKE(builder->thread), NULL);
    if (builder->mm)
        mm_put(TAKE(builder->mm));
}

uint64_t mm_builder_program_base(const struct mm_builder *builder)
{
    return PROGRAM_BASE + random_offset(builder, RANDOM_PROGRAM, 1024 * GIB);
}

uint64_t mm_builder_choose(struct mm_builder *builder, uint64_t hint, uint64_t length,
                           uint64_t alignment)
{
    return mm_choose_address(builder->mm, hint, length, alignment);
}

static int add_vma(struct mm_builder *builder, struct vma *model)
{
    struct mm *mm = builder->mm;
    if (model->start < MM_MIN_ADDR || vmas_have_flag(mm, model->start, model->end, VMA_RESERVED))
        return -ENOMEM;
    AUTO(host_fd) struct host_fd *host = NULL;
    AUTO(mem) struct vma *vma = vma_copy(mm, model);
    int err = vma ? vmas_split(mm, model->start, model->end) : -ENOMEM;
    if (err == 0 && model->file)
        err = vma_open_host(builder->task, model, &host);
    if (err < 0)
        return err == -ENODEV ? -ENOEXEC : err;
    vmas_remove(mm, model->start, model->end);
    vma_insert(mm, TAKE(vma));
    struct platform_op op = vma_map_op(model, host);
    return add_op(builder, op, TAKE(host));
}

int mm_builder_map(struct mm_builder *builder, uint64_t start, uint64_t end, uint32_t prot,
                   struct file *file, uint64_t offset)
{
    struct vma model = {.start = start, .end = end, .prot = prot, .file = file, .offset = offset};
    return add_vma(builder, &model);
}

int mm_builder_clear(struct mm_builder *builder, uint64_t start, uint64_t end)
{
    struct platform_op op = {.kind = PLATFORM_CLEAR, .addr = start, .length = end - start};
    return add_op(builder, op, NULL);
}

void mm_builder_place_heap(struct mm_builder *builder, uint64_t program_end)
{
    struct mm_image *image = &builder->mm->image;
    uint64_t lowest = (program_end ? program_end : PROGRAM_BASE) + 2 * SMALL_HEAP_BYTES;
    uint64_t boundary =
        ALIGN_UP(lowest + random_offset(builder, RANDOM_HEAP, GIB), HUGE_PAGE_BYTES);
    builder->mm->heap_end = image->start_brk = image->brk =
        boundary - SMALL_HEAP_BYTES - random_offset(builder, RANDOM_HEAP, SMALL_HEAP_BYTES / 4);
}

int mm_builder_finish(struct mm_builder *builder, const void *bytes, size_t length,
                      bool executable_stack)
{
    uint64_t size = stack_mapped_bytes(task_rlimit(builder->task, LINUX_RLIMIT_STACK));
    size = MAX(size, ALIGN_UP(length, PAGE_BYTES) + STACK_INITIAL_BYTES);
    struct vma stack = {.start = builder->stack_top - size,
                        .end = builder->stack_top,
                        .prot = executable_stack ? PROT_RWX : PROT_RW,
                        .flags = VMA_STACK | VMA_GROWS_DOWN | VMA_NO_RESERVE,
                        .name = "[stack]"};
    int err = add_vma(builder, &stack);
    if (err == 0)
        err = flush(builder);
    if (err == 0 && platform_write(builder->thread, stack.end - length, bytes, length) < length)
        err = -ENOMEM;
    return err;
}

void mm_builder_install(struct mm_builder *builder)
{
    struct task *task = builder->task;
    mm_leave(task);
    task->thread = TAKE(builder->thread);
    mm_enter(builder->mm, task);
}
