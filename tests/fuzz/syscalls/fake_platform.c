/* A platform whose threads run no code. Where a real one waits for a stub, this one yields, so that
 * other tasks get in between. */
#include <string.h>

#include "abi/x86_64/cpu.h"
#include "base/alloc.h"
#include "base/fiber.h"
#include "tests/fuzz/syscalls/harness.h"

#define THREADS_MAX 12
#define STUB_ADDR UINT64_C(0x7f0000000000)
#define FPU_BYTES 576

struct platform_thread {
    struct linux_regs regs;
    struct fake_space *space;
    struct list link;
    struct fiber *waiter; /* in platform_run, with no event yet */
    struct platform_event event;
    unsigned users; /* fibers that are in one of its calls */
    bool is_running, is_dead;
    char fpu[FPU_BYTES];
    bool may_gather;
    struct loan_outcome outcome;
    uint32_t gathered_count, gathered_bytes;
    struct gathered_write gathered[GATHERED_COUNT_MAX];
};

static struct list threads = LIST_INITIALIZER(threads);
static unsigned thread_count;
static uint32_t paths_epoch;

const struct platform_info *platform_info(void)
{
    static const struct platform_info info = {.reserved = {{STUB_ADDR, STUB_ADDR + GIB, NULL, 0}},
                                              .reserved_count = 1,
                                              .fpu_bytes = FPU_BYTES,
                                              .fpu_features = 3,
                                              .cpus = {3},
                                              .cpu_count = 2};
    return &info;
}

struct platform_thread *thread_waiting(unsigned choice)
{
    struct platform_thread *waiting[THREADS_MAX];
    unsigned count = 0;
    list_for_each (thread, &threads, struct platform_thread, link) {
        if (thread->waiter)
            waiting[count++] = thread;
    }
    return count ? waiting[choice % count] : NULL;
}

void thread_raise(struct platform_thread *thread, const struct platform_event *event)
{
    if (!thread->waiter)
        return;
    thread->event = *event;
    fiber_wake(TAKE(thread->waiter));
}

void platform_run(struct platform_thread *thread, struct platform_event *event)
{
    thread->is_running = true;
    thread->waiter = thread->is_dead ? NULL : fiber_current();
    while (thread->waiter)
        fiber_park();
    thread->is_running = false;
    *event = thread->event;
    if (thread->is_dead)
        event->kind = PLATFORM_DIED;
    if (event->kind != PLATFORM_SYSCALL)
        thread->regs.orig_rax = UINT64_MAX;
}

void platform_interrupt(struct platform_thread *thread)
{
    thread_raise(thread, &(struct platform_event){.kind = PLATFORM_INTERRUPTED});
}

void platform_kill(struct platform_thread *thread)
{
    thread->is_dead = true;
    platform_interrupt(thread);
}

void platform_recall(struct platform_thread *thread)
{
    thread->users++;
    platform_interrupt(thread);
    fiber_yield();
    thread->users--;
}

static int command(struct platform_thread *thread)
{
    platform_recall(thread);
    return thread->is_dead ? -ESRCH : 0;
}

static int add_thread(struct fake_space *space, struct platform_thread **out)
{
    *out = space && thread_count < THREADS_MAX ? MEM_NEW(struct platform_thread) : NULL;
    if (!*out) {
        if (space)
            space_drop(space);
        return -ENOMEM;
    }
    (*out)->space = space;
    list_append(&threads, &(*out)->link);
    thread_count++;
    return 0;
}

int platform_spawn(struct platform_thread **out)
{
    fiber_yield();
    return add_thread(space_create(NULL), out);
}

int platform_clone(struct platform_thread *parent, bool share_space, struct platform_thread **out)
{
    int err = command(parent);
    if (err == 0)
        err =
            add_thread(share_space ? space_share(parent->space) : space_create(parent->space), out);
    if (err == 0)
        (*out)->regs = parent->regs;
    return err;
}

void platform_destroy(struct platform_thread *thread, struct platform_usage *usage)
{
    assert(!thread->is_running);
    while (thread->users)
        fiber_yield();
    if (usage)
        platform_usage(thread, usage);
    list_remove(&thread->link);
    thread_count--;
    space_drop(thread->space);
    mem_free(thread);
}

int platform_apply(struct platform_thread *thread, struct platform_op *ops, size_t count)
{
    assert(count <= PLATFORM_OPS_MAX);
    int err = command(thread);
    for (size_t i = 0; i < count && err == 0; i++)
        err = space_apply(thread->space, &ops[i]);
    return err;
}

size_t platform_read(struct platform_thread *thread, void *dst, uint64_t src, size_t length)
{
    return thread->is_dead ? 0 : space_copy(thread->space, dst, src, length, false);
}

size_t platform_write(struct platform_thread *thread, uint64_t dst, const void *src, size_t length)
{
    return thread->is_dead ? 0 : space_copy(thread->space, (void *)src, dst, length, true);
}

int platform_get_fpu(struct platform_thread *thread, void *image)
{
    memcpy(image, thread->fpu, FPU_BYTES);
    return command(thread);
}

int platform_set_fpu(struct platform_thread *thread, const void *image)
{
    if (image)
        memcpy(thread->fpu, image, FPU_BYTES);
    return 0;
}

void platform_usage(UNUSED struct platform_thread *thread, struct platform_usage *usage)
{
    *usage = (struct platform_usage){.user_ns = NS_PER_MS};
}

struct linux_regs *platform_regs(struct platform_thread *thread)
{
    return &thread->regs;
}

bool platform_alive(const struct platform_thread *thread)
{
    return !thread->is_dead;
}

uint32_t platform_paths_epoch(void)
{
    return paths_epoch;
}

void platform_paths_changed(void)
{
    paths_epoch++;
}

void *platform_loan_room(UNUSED struct platform_thread *thread, size_t bytes)
{
    /* The sentry never reads it back, so one serves all. Its end is the room's, for ASan. */
    static _Alignas(CACHE_LINE_BYTES) char room[LOAN_BYTES];
    assert(bytes <= sizeof(room));
    return room + ALIGN_DOWN(sizeof(room) - bytes, CACHE_LINE_BYTES);
}

void platform_lend(struct platform_thread *thread, enum loan_kind kind, uint32_t progress,
                   UNUSED uint32_t epoch, UNUSED int64_t valid_ns)
{
    thread->gathered_count = thread->gathered_bytes = 0;
    thread->may_gather = kind == LOAN_WRITES || kind == LOAN_ACTIONS;
    thread->outcome = (struct loan_outcome){.progress = progress};
}

bool platform_lend_writes(struct platform_thread *thread,
                          UNUSED const struct write_targets *targets, int64_t valid_ns)
{
    platform_lend(thread, LOAN_WRITES, 0, paths_epoch, valid_ns);
    return true;
}

void thread_gather(struct platform_thread *thread, struct gathered_write write)
{
    size_t bytes = thread->gathered_bytes + gathered_size(write.length);
    if (!thread->may_gather || !gathered_is_sound(&write) || bytes > LOAN_BYTES)
        return;
    thread->gathered[thread->gathered_count++] = write;
    thread->gathered_bytes = (uint32_t)bytes;
    thread->outcome.progress = thread->gathered_count;
}

void thread_claim(struct platform_thread *thread, struct loan_outcome outcome)
{
    thread->outcome = outcome;
}

uint32_t platform_loan_progress(const struct platform_thread *thread)
{
    return thread->outcome.progress;
}

struct loan_outcome platform_end_loan(struct platform_thread *thread)
{
    thread->may_gather = false;
    return thread->outcome;
}

const void *platform_gathered(struct platform_thread *thread, uint32_t progress, uint32_t *done,
                              struct gathered_write *write)
{
    static const char bytes[GATHERED_BYTES_MAX] = "gathered";
    if (*done == MIN(progress, thread->gathered_count))
        return NULL;
    *write = thread->gathered[(*done)++];
    return bytes;
}

/* It takes no hints and has no other shortcuts. */
/* clang-format off */
#define THREAD UNUSED struct platform_thread *thread
unsigned platform_cpu(UNUSED const struct platform_thread *thread) { return 0; }
void platform_await_start(void) {}
void platform_expect_spawn(void) {}
void platform_separate_users(void) {}
void platform_save_cpu(UNUSED bool saves) {}
void platform_lend_cpu(UNUSED bool lends) {}
void platform_set_shortcuts(THREAD, UNUSED const struct platform_shortcuts *shortcuts) {}
void platform_offer_path(THREAD, UNUSED enum path_fact fact, UNUSED uint32_t epoch,
                         UNUSED int64_t valid_ns) {}
const void *platform_prefetched(THREAD, UNUSED uint64_t addr, UNUSED size_t *length) { return NULL; }
void *platform_stage(THREAD, UNUSED uint64_t addr, UNUSED size_t length) { return NULL; }
void platform_stage_commit(THREAD, UNUSED size_t length) {}
void platform_flush(THREAD) {}
void platform_flush_range(THREAD, UNUSED uint64_t addr, UNUSED size_t length) {}
/* clang-format on */
