/* Makes a call's arguments from the input: numbers that the ABI has a name for, descriptors,
 * earlier results, paths that exist, and structs that are made of all these in turn. */
#include <string.h>

#include "abi/fs.h"
#include "abi/syscall_table.h"
#include "base/buffer.h"
#include "tests/fuzz/syscalls/harness.h"

#define DEPTH_MAX 3
#define BLOB_BYTES 256
/* Arguments go round in the first part of the scratch area. */
#define ARGUMENT_BYTES (16 * KIB)

/* The value of each constant in abi/, which the build collects. */
extern const uint64_t abi_constants[];
extern const size_t abi_constant_count;

static unsigned take_byte(struct caller *caller)
{
    return (unsigned)input_take(caller->input, 1);
}

uint64_t caller_place(struct caller *caller, const void *bytes, size_t length)
{
    if (caller->next_addr + length > ARGUMENT_BYTES)
        caller->next_addr = 0;
    uint64_t addr = SCRATCH_ADDR + PAGE_BYTES + caller->next_addr;
    caller->next_addr += ALIGN_UP(length, sizeof(uint64_t));
    if (caller->thread)
        platform_write(caller->thread, addr, bytes, length);
    return addr;
}

static uint64_t make_path(struct caller *caller)
{
    static const char *const words[] = {
        "a",     "b",    "d",      "l",      ".",       "..",         "",           "/",
        "/a",    "/tmp", "/cow",   "/cow/d", "d/a",     "/dev",       "/dev/pts/0", "/dev/shm",
        "0",     "1",    "2",      "3",      "fd",      "task",       "/proc/2",    "/proc/3",
        "tmpfs", "proc", "user.a", "size=1", "/script", PROGRAM_PATH, "trusted.a",  "/dev/mqueue"};
    AUTO(buffer) struct buffer path = {0};
    for (unsigned choice = 128, count = 0; choice >= 128 && count < 4; count++) {
        choice = take_byte(caller);
        const char *word = words[choice % ARRAY_SIZE(words)];
        if (choice % 128 >= 96 && caller->known->count)
            word = caller->known->paths[input_take(caller->input, 2) % caller->known->count];
        buffer_printf(&path, "%s%s", count ? "/" : "", word);
    }
    return path.failed || !path.data ? 0 : caller_place(caller, path.data, path.length + 1);
}

static void make_socket_address(unsigned choice, uint8_t *bytes)
{
    static const uint8_t addresses[][24] = {
        {1, 0, 'a'},
        {1, 0, 0, 'a'},
        {2, 0, 0x10, 0, 127, 0, 0, 1},
        {2, 0, 0x10, 1},
        {2, 0, 0, 0, 127, 0, 0, 1},
        {10, 0, 0x10, 0, [23] = 1},
        {10, 0, 0x10, 0, [18] = 0xff, 0xff, 127, 0, 0, 1},
        {16},
    };
    memcpy(bytes, addresses[choice % ARRAY_SIZE(addresses)], sizeof(addresses[0]));
}

static uint64_t make_value(struct caller *caller, unsigned depth);

static uint64_t make_blob(struct caller *caller, unsigned depth) /* NOLINT(misc-no-recursion) */
{
    _Alignas(8) uint8_t bytes[BLOB_BYTES] = {0};
    unsigned choice = take_byte(caller);
    unsigned count = choice / 8;
    if (choice % 8 == 0)
        return count < 24 ? 0 : SCRATCH_ADDR + SCRATCH_BYTES - (count - 24) * 4;
    if (choice % 8 == 1)
        make_socket_address(count, bytes);
    for (size_t i = 0; choice % 8 == 2 && i < 4 * (size_t)count; i++)
        bytes[i] = (uint8_t)take_byte(caller);
    size_t width = choice % 8 < 5 ? sizeof(uint32_t) : sizeof(uint64_t);
    for (size_t i = 0; choice % 8 > 2 && i < count % 16; i++) {
        uint64_t value = make_value(caller, depth + 1);
        memcpy(bytes + i * width, &value, width);
    }
    return caller_place(caller, bytes, sizeof(bytes));
}

static uint64_t make_constant(struct caller *caller)
{
    return abi_constants[input_take(caller->input, 2) % abi_constant_count];
}

static uint64_t make_value(struct caller *caller, unsigned depth) /* NOLINT(misc-no-recursion) */
{
    unsigned choice = take_byte(caller);
    uint64_t small = choice / 16;
    switch (choice % 16) {
    case 4:
        return ~small;
    case 5:
        return take_byte(caller);
    case 6:
        return make_constant(caller);
    case 7:
        small = make_constant(caller);
        return small | make_constant(caller);
    case 8:
        return (UINT64_C(1) << take_byte(caller) % 64) + small % 3 - 1;
    case 9:
        return (uint64_t)caller->results[small];
    case 10:
        return depth < DEPTH_MAX ? make_blob(caller, depth) : 0;
    case 11:
        return make_path(caller);
    case 12:
        return SCRATCH_ADDR + SCRATCH_BYTES - small * PAGE_BYTES;
    case 13:
        return small * PAGE_BYTES;
    case 14:
        return input_take(caller->input, small % 2 ? sizeof(uint64_t) : sizeof(uint32_t));
    case 15:
        return 0;
    default:
        return small;
    }
}

uint64_t caller_value(struct caller *caller)
{
    return make_value(caller, 0);
}

static uint64_t make_argument(struct caller *caller, enum syscall_arg_kind kind)
{
    if (kind == SYSCALL_ARG_NONE)
        return 0;
    if (kind < SYSCALL_ARG_FD || (caller->input->left && *caller->input->bytes >= 240)) {
        input_take(caller->input, kind >= SYSCALL_ARG_FD);
        return caller_value(caller);
    }
    if (kind == SYSCALL_ARG_STR)
        return make_path(caller);
    if (kind > SYSCALL_ARG_SIG)
        return make_blob(caller, 0);
    unsigned choice = take_byte(caller);
    if (kind == SYSCALL_ARG_SIG)
        return choice % 66;
    return choice >= 192 ? (uint64_t)LINUX_AT_FDCWD : choice % (choice < 128 ? 4 : 16);
}

void caller_start(struct caller *caller, int number, const uint64_t args[6])
{
    struct linux_regs *regs = platform_regs(caller->thread);
    regs->orig_rax = (uint64_t)number;
    regs->rdi = args[0];
    regs->rsi = args[1];
    regs->rdx = args[2];
    regs->r10 = args[3];
    regs->r8 = args[4];
    regs->r9 = args[5];
    if (number == LINUX_SYS_rt_sigreturn)
        regs->rsp += sizeof(uint64_t); /* The handler has returned. */
    thread_raise(caller->thread, &(struct platform_event){.kind = PLATFORM_SYSCALL});
}

static bool is_waiting(const struct platform_thread *thread)
{
    for (unsigned i = 0; i < 16; i++) {
        if (thread_waiting(i) == thread)
            return true;
    }
    return false;
}

uint64_t caller_call(struct caller *caller, int number, const uint64_t args[6])
{
    if (caller->thread) {
        caller_start(caller, number, args);
        fibers_settle();
    }
    if (caller->thread && !is_waiting(caller->thread))
        caller->thread = thread_waiting(0);
    uint64_t result = caller->thread ? platform_regs(caller->thread)->rax : 0;
    caller->results[caller->result_count++ % ARRAY_SIZE(caller->results)] = (int64_t)result;
    return result;
}

void caller_start_any(struct caller *caller)
{
    int number = (int)(input_take(caller->input, 2) % LINUX_SYSCALL_LIMIT);
    while (syscall_table[number].support == SYSCALL_ABSENT)
        number = number * 5 / 7;
    uint64_t args[LINUX_SYSCALL_ARGS];
    for (size_t i = 0; i < LINUX_SYSCALL_ARGS; i++)
        args[i] = make_argument(caller, syscall_arg_types[number][i].kind);
    caller_start(caller, number, args);
}
