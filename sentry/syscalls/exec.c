/* execve and execveat. */
#include "sentry/kernel/exec.h"

#include <string.h>

#include "abi/fs.h"
#include "sentry/syscalls/paths.h"
#include "sentry/syscalls/syscalls.h"

#define STRING_MAX_BYTES (128 * KIB)

/* The guest page last read. Pointers and strings mostly lie together, so this saves most copies. */
struct window {
    uint64_t page;
    bool valid;
    char bytes[PAGE_BYTES];
};

/* The bytes from `addr` to the end of its page, or NULL. */
static const char *peek(struct task *task, struct window *window, uint64_t addr)
{
    uint64_t page = ALIGN_DOWN(addr, PAGE_BYTES);
    if (!window->valid || window->page != page)
        window->valid = guest_read(task, window->bytes, guest_at(page), PAGE_BYTES) == 0;
    window->page = page;
    return window->valid ? window->bytes + (addr - page) : NULL;
}

static int read_pointer(struct task *task, struct window *window, guest_addr addr,
                        uint64_t *pointer)
{
    const char *bytes = addr.raw % sizeof(*pointer) ? NULL : peek(task, window, addr.raw);
    if (!bytes)
        return guest_read(task, pointer, addr, sizeof(*pointer));
    memcpy(pointer, bytes, sizeof(*pointer));
    return 0;
}

static int append_string(struct task *task, struct window *window, uint64_t addr,
                         struct buffer *text)
{
    for (size_t done = 0; done < STRING_MAX_BYTES;) {
        const char *bytes = peek(task, window, addr + done);
        if (!bytes)
            return -EFAULT;
        size_t room = MIN(PAGE_BYTES - (addr + done) % PAGE_BYTES, STRING_MAX_BYTES - done);
        size_t length = strnlen(bytes, room);
        buffer_append(text, bytes, MIN(length + 1, room));
        if (length < room)
            return text->failed ? -ENOMEM : 0;
        done += room;
    }
    return -E2BIG;
}

/* Appends the strings of a null-terminated array, and counts them in `*count`. */
static int read_vector(struct task *task, guest_addr vector, struct exec_strings *strings,
                       size_t *count)
{
    struct window pointers, text;
    pointers.valid = text.valid = false;
    for (; vector.raw; vector = guest_plus(vector, sizeof(uint64_t))) {
        uint64_t pointer;
        int err = read_pointer(task, &pointers, vector, &pointer);
        if (err < 0 || !pointer)
            return err;
        err = append_string(task, &text, pointer, &strings->text);
        if (err < 0)
            return err;
        ++*count;
        if (!exec_strings_fit(task, strings))
            return -E2BIG;
    }
    return 0;
}

static int execute(struct task *task, int dirfd, guest_addr path_addr, guest_addr argv,
                   guest_addr envp, int flags)
{
    char path[LINUX_PATH_MAX];
    int err = guest_read_path(task, path, path_addr);
    if (err < 0)
        return err;
    if (flags & ~(LINUX_AT_EMPTY_PATH | LINUX_AT_SYMLINK_NOFOLLOW))
        return -EINVAL;

    struct exec_strings strings = {0};
    err = read_vector(task, argv, &strings, &strings.argc);
    if (err == 0 && strings.argc == 0) { /* Linux supplies an empty first argument. */
        buffer_append(&strings.text, "", 1);
        strings.argc = 1;
    }
    if (err == 0)
        err = read_vector(task, envp, &strings, &strings.envc);
    if (err == 0)
        err = strings.text.failed ? -ENOMEM : exec_program(task, dirfd, path, flags, &strings);
    buffer_cleanup(&strings.text);
    return err;
}

SYSCALL(execve)
{
    return execute(task, LINUX_AT_FDCWD, arg_addr(args, 0), arg_addr(args, 1), arg_addr(args, 2),
                   0);
}

SYSCALL(execveat)
{
    return execute(task, arg_i32(args, 0), arg_addr(args, 1), arg_addr(args, 2), arg_addr(args, 3),
                   arg_i32(args, 4));
}
