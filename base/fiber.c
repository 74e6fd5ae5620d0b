/* Fibers and their run queue. The kernel lock guards everything here, `current` included, which is
 * why it need not be thread-local. */
#include "base/fiber.h"

#include <sys/mman.h>

#include "base/host.h"
#include "base/runner.h"

#define SPARE_STACKS_MAX 32
#define USABLE_STACK_BYTES (FIBER_STACK_BYTES - PAGE_BYTES)

#if HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#define SANITIZER(call) call
#else
#define SANITIZER(call) (void)0
#endif

void context_switch(void **save, void *load);
void *context_new(void *stack_top, void (*entry)(void));

/* Lives at the top of its own stack mapping. */
struct fiber {
    _Alignas(64) struct list link;
    void *context;
    void **runner_context; /* where the thread that runs it waits */
    void (*entry)(void *owner);
    void *owner;
    struct fiber *next_waiter; /* for the same mutex */
    bool parked, finished;
    /* For AddressSanitizer, which must be told of each change of stack. */
    const void *runner_stack;
    size_t runner_stack_bytes;
    void *fake_stack;
};

static struct fiber *current;
static struct list runnable = LIST_INITIALIZER(runnable);
static struct list yielded = LIST_INITIALIZER(yielded);
static struct list spare = LIST_INITIALIZER(spare);
static size_t spare_count;
static void (*due)(void);

static struct fiber *stack_new(void)
{
    struct fiber *fiber = list_first(&spare, struct fiber, link);
    if (fiber) {
        list_remove(&fiber->link);
        spare_count--;
        return fiber;
    }
    int64_t base = host_call(SYS_mmap, 0, FIBER_STACK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base < 0)
        return NULL;
    if (host_call(SYS_mprotect, base, PAGE_BYTES, PROT_NONE) < 0) {
        host_call(SYS_munmap, base, FIBER_STACK_BYTES);
        return NULL;
    }
    return (struct fiber *)(base + FIBER_STACK_BYTES) - 1;
}

static char *stack_of(struct fiber *fiber)
{
    return (char *)(fiber + 1) - FIBER_STACK_BYTES;
}

static void stack_free(struct fiber *fiber)
{
    SANITIZER(__asan_unpoison_memory_region(stack_of(fiber), FIBER_STACK_BYTES));
    SANITIZER(__lsan_unregister_root_region(stack_of(fiber) + PAGE_BYTES, USABLE_STACK_BYTES));
    if (spare_count == SPARE_STACKS_MAX) {
        host_call(SYS_munmap, stack_of(fiber), FIBER_STACK_BYTES);
        return;
    }
    list_prepend(&spare, &fiber->link);
    spare_count++;
}

static void note_arrival(void)
{
    SANITIZER(__sanitizer_finish_switch_fiber(current->fake_stack, &current->runner_stack,
                                              &current->runner_stack_bytes));
}

static void switch_to_runner(void)
{
    SANITIZER(__sanitizer_start_switch_fiber(current->finished ? NULL : &current->fake_stack,
                                             current->runner_stack, current->runner_stack_bytes));
    context_switch(&current->context, *current->runner_context);
    note_arrival();
}

static void fiber_main(void)
{
    note_arrival();
    current->entry(current->owner);
    current->finished = true;
    switch_to_runner();
}

struct fiber *fiber_new(void (*entry)(void *owner), void *owner)
{
    struct fiber *fiber = stack_new();
    if (!fiber)
        return NULL;
    *fiber =
        (struct fiber){.context = context_new(fiber, fiber_main), .entry = entry, .owner = owner};
    SANITIZER(__lsan_register_root_region(stack_of(fiber) + PAGE_BYTES, USABLE_STACK_BYTES));
    list_append(&runnable, &fiber->link);
    return fiber;
}

struct fiber *fiber_current(void)
{
    return current;
}

void *fiber_owner(const struct fiber *fiber)
{
    return fiber->owner;
}

void fiber_park(void)
{
    assert(current && current->entry);
    current->parked = true;
    switch_to_runner();
}

void fiber_wake(struct fiber *fiber)
{
    if (!fiber->parked)
        return;
    fiber->parked = false;
    list_append(&runnable, &fiber->link);
}

void fiber_yield(void)
{
    list_append(&yielded, &current->link);
    switch_to_runner();
}

void fiber_before_next(void (*catch_up)(void))
{
    assert(!due);
    due = catch_up;
}

void fiber_catch_up(void)
{
    static struct fiber stand_in; /* owns the mutexes; it has no stack to park on */
    if (likely(!due))
        return;
    struct fiber *caller = current;
    current = &stand_in;
    TAKE(due)();
    current = caller;
}

bool runner_run_fibers(void)
{
    struct fiber *fiber;
    while ((fiber = list_first(&yielded, struct fiber, link))) {
        list_remove(&fiber->link);
        list_append(&runnable, &fiber->link);
    }
    while ((fiber = list_first(&runnable, struct fiber, link))) {
        void *context;
        fiber_catch_up();
        list_remove(&fiber->link);
        fiber->runner_context = &context;
        current = fiber;
        UNUSED void *fake_stack = NULL;
        SANITIZER(__sanitizer_start_switch_fiber(&fake_stack, stack_of(fiber), FIBER_STACK_BYTES));
        context_switch(&context, fiber->context);
        SANITIZER(__sanitizer_finish_switch_fiber(fake_stack, NULL, NULL));
        current = NULL;
        fiber->runner_context = NULL;
        if (fiber->finished)
            stack_free(fiber);
    }
    return !list_empty(&yielded);
}

struct fiber *kernel_unlock(void)
{
    struct fiber *fiber = TAKE(current);
    runner_unlock();
    return fiber;
}

void kernel_relock(struct fiber *fiber)
{
    runner_lock();
    current = fiber;
    fiber_catch_up();
}

void mutex_lock(struct mutex *mutex)
{
    assert(current && mutex->owner != current);
    if (likely(!mutex->owner)) {
        mutex->owner = current;
        return;
    }
    current->next_waiter = NULL;
    *(mutex->first ? &mutex->last->next_waiter : &mutex->first) = current;
    mutex->last = current;
    while (mutex->owner != current)
        fiber_park();
}

void mutex_unlock(struct mutex *mutex)
{
    mutex->owner = mutex->first;
    if (mutex->owner) {
        mutex->first = mutex->owner->next_waiter;
        fiber_wake(mutex->owner);
    }
}
