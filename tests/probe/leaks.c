/* A leak checker that works without ptrace or /proc. A block has leaked if no chain of words that
 * look like pointers leads to it from a module's data or a live stack.
 *
 * The command-line programs never free their strings and lists (see cli/text.h), so there only
 * blocks from malloc and calloc count. */
#include <link.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/host.h"
#include "tests/probe/probe.h"

#define FIRST_CAPACITY 1024
#define REPORTED_MAX 4
#define THREAD_DESCRIPTOR_BYTES 2048 /* libc keeps the values of its keys there */

struct block {
    uintptr_t start; /* 0 in a free slot */
    size_t size;
    struct block *next_pending;
    bool is_root, is_reached, must_be_freed;
};

/* An open hash table, or in a check a sorted copy of it. Neither is on the heap. */
struct blocks {
    struct block *slots;
    size_t count, capacity;
};

static struct blocks live, sorted;
static struct block *pending;
static atomic_flag is_locked;
static __thread bool is_checking;

static bool lock(void)
{
    while (!is_checking && atomic_flag_test_and_set(&is_locked))
        syscall_insn(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
    return !is_checking;
}

static struct blocks blocks_new(size_t capacity)
{
    int64_t mapped = syscall_insn(SYS_mmap, 0, (int64_t)(capacity * sizeof(struct block)),
                                  PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(mapped > 0);
    return (struct blocks){.slots = (struct block *)mapped, .capacity = capacity};
}

static struct block *slot_for(uintptr_t start)
{
    size_t i = start * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    while (live.slots[i %= live.capacity].start && live.slots[i].start != start)
        i++;
    return &live.slots[i];
}

static void grow(void)
{
    struct blocks old = live;
    live = blocks_new(MAX(2 * old.capacity, FIRST_CAPACITY));
    live.count = old.count;
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].start)
            *slot_for(old.slots[i].start) = old.slots[i];
    }
    host_call(SYS_munmap, old.slots, old.capacity * sizeof(struct block));
}

static void remember(const volatile void *start, size_t size, bool is_root)
{
    if (!lock())
        return;
    if (2 * ++live.count > live.capacity)
        grow();
    *slot_for((uintptr_t)start) = (struct block){(uintptr_t)start, size, .is_root = is_root};
    atomic_flag_clear(&is_locked);
}

static void forget(const volatile void *start)
{
    if (!lock())
        return;
    struct block *slot = live.count ? slot_for((uintptr_t)start) : NULL;
    if (slot && slot->start) {
        slot->start = 0;
        live.count--;
        /* Those behind it may belong in the gap. */
        for (size_t i = slot - live.slots + 1; live.slots[i %= live.capacity].start; i++) {
            struct block moved = live.slots[i];
            live.slots[i].start = 0;
            *slot_for(moved.start) = moved;
        }
    }
    atomic_flag_clear(&is_locked);
}

void __sanitizer_malloc_hook(const volatile void *start, size_t size)
{
    remember(start, size, false);
}

void __sanitizer_free_hook(const volatile void *start)
{
    forget(start);
}

void leaks_expect_freed(const void *block)
{
    if (!block || !lock())
        return;
    slot_for((uintptr_t)block)->must_be_freed = true;
    atomic_flag_clear(&is_locked);
}

/* Fibers announce their stacks with these two. */
WRAP(void, __lsan_register_root_region, const void *start, size_t size)
{
    remember(start, size, true);
}

WRAP(void, __lsan_unregister_root_region, const void *start, UNUSED size_t size)
{
    forget(start);
}

static int remember_thread_locals(struct dl_phdr_info *module, UNUSED size_t size,
                                  UNUSED void *unused)
{
    for (size_t i = 0; i < module->dlpi_phnum && module->dlpi_tls_data; i++) {
        if (module->dlpi_phdr[i].p_type == PT_TLS)
            remember(module->dlpi_tls_data, module->dlpi_phdr[i].p_memsz, true);
    }
    return 0;
}

/* Other threads have all this on their stacks. */
__attribute__((constructor)) static void remember_first_thread(void)
{
    remember((void *)pthread_self(), THREAD_DESCRIPTOR_BYTES, true);
    dl_iterate_phdr(remember_thread_locals, NULL);
}

struct thread_start {
    void *(*entry)(void *argument);
    void *argument;
};

static void *run_thread(void *pointer)
{
    pthread_attr_t attributes;
    void *stack = NULL;
    size_t size = 0;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &stack, &size);
    pthread_attr_destroy(&attributes);
    remember(stack, size, true);
    volatile struct thread_start start = *(struct thread_start *)pointer;
    forget(pointer);
    host_call(SYS_munmap, pointer, PAGE_BYTES);
    void *result = start.entry(start.argument);
    forget(stack);
    return result;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*entry)(void *), void *argument)
{
    /* Fault injection fails this, in place of libc's mapping of the stack. */
    int64_t page = host_call(SYS_mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page <= 0)
        return EAGAIN;
    *(struct thread_start *)page = (struct thread_start){entry, argument};
    remember((void *)page, sizeof(struct thread_start), true);
    return __real_pthread_create(thread, attributes, run_thread, (void *)page);
}

static int compare_starts(const void *left, const void *right)
{
    return ((const struct block *)left)->start < ((const struct block *)right)->start ? -1 : 1;
}

static int compare_address(const void *address, const void *element)
{
    const struct block *block = element;
    if ((uintptr_t)address < block->start)
        return -1;
    return (uintptr_t)address - block->start >= MAX(block->size, 1);
}

static void reach(struct block *block)
{
    if (!block || block->is_reached)
        return;
    block->is_reached = true;
    block->next_pending = pending;
    pending = block;
}

static void reach_from(uintptr_t start, size_t size)
{
    uintptr_t lowest = sorted.slots[0].start;
    for (uintptr_t at = ALIGN_UP(start, sizeof(at)); at + sizeof(at) <= start + size;
         at += sizeof(at)) {
        const void *word = *(const void **)at;
        if ((uintptr_t)word >= lowest)
            reach(bsearch(word, sorted.slots, sorted.count, sizeof(struct block), compare_address));
    }
}

static int reach_from_module(struct dl_phdr_info *module, UNUSED size_t size, UNUSED void *unused)
{
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD && (part->p_flags & PF_W))
            reach_from(module->dlpi_addr + part->p_vaddr, part->p_memsz);
    }
    return 0;
}

/* Not inlined, so that its frame is below the registers that its caller saved. */
__attribute__((noinline)) static void reach_all(void)
{
    extern char *__libc_stack_end;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    /* On a fiber, that stack is a root already, and the event loop's holds nothing of its own. */
    if (!bsearch((void *)here, sorted.slots, sorted.count, sizeof(struct block), compare_address))
        reach_from(here, (uintptr_t)__libc_stack_end - here);
    dl_iterate_phdr(reach_from_module, NULL);
    for (size_t i = 0; i < sorted.count; i++) {
        if (sorted.slots[i].is_root)
            reach(&sorted.slots[i]);
    }
    while (pending) {
        const struct block *block = pending;
        pending = block->next_pending;
        reach_from(block->start, block->size);
    }
}

/* libc keeps a thread's table of modules with its stack, which it may hold for the next thread. */
static bool is_from_the_loader(const struct block *block)
{
    void *callers[2] = {0};
    int thread = 0;
    __asan_get_alloc_stack((void *)block->start, callers, ARRAY_SIZE(callers), &thread);
    return (uintptr_t)callers[1] - _r_debug.r_ldbase < MIB;
}

void leaks_check(void)
{
    __builtin_unwind_init(); /* puts the registers on the stack */
    IGNORE(lock());
    is_checking = true;
    sorted = blocks_new(live.count + 1);
    for (size_t i = 0; i < live.capacity; i++) {
        if (live.slots[i].start)
            sorted.slots[sorted.count++] = live.slots[i];
    }
    qsort(sorted.slots, sorted.count, sizeof(struct block), compare_starts);
    reach_all();

    size_t leaked = 0;
    for (const struct block *block = sorted.slots; block < sorted.slots + sorted.count; block++) {
        if (!block->is_reached && (block->must_be_freed || probe_is_confined_part()) &&
            !is_from_the_loader(block) && leaked++ < REPORTED_MAX)
            __asan_describe_address((void *)block->start);
    }
    if (leaked)
        probe_report("leaked %zu blocks, such as those above", leaked);
    is_checking = false;
    atomic_flag_clear(&is_locked);
}
