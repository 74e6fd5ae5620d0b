/* Writes one line for each system call as it returns, with arguments as they were when it began. */
#include "sentry/syscalls/strace.h"

#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "base/log.h"

#define STRING_SHOWN_BYTES 128
#define BUFFER_SHOWN_BYTES 32
#define ERRNO_LIMIT 4096

static void show_text(struct buffer *line, const char *text, size_t length, bool more)
{
    buffer_puts(line, "\"");
    buffer_append_escaped(line, text, length);
    buffer_puts(line, more ? "\"..." : "\"");
}

/* Returns false if the argument is not text that can be read. */
static bool show_memory(struct task *task, struct buffer *line, const struct syscall_arg_type *type,
                        const struct syscall_args *args, guest_addr addr)
{
    char text[STRING_SHOWN_BYTES];
    if (type->kind == SYSCALL_ARG_STR) {
        int64_t length = guest_read_string(task, text, addr, sizeof(text));
        if (length != -EFAULT)
            show_text(line, text, length < 0 ? sizeof(text) : (size_t)length, length < 0);
        return length != -EFAULT;
    }
    if (type->kind != SYSCALL_ARG_VEC || type->size != 1)
        return false;
    size_t length = arg_u32(args, type->count_arg), shown = MIN(length, BUFFER_SHOWN_BYTES);
    if (guest_read(task, text, addr, shown) < 0)
        return false;
    show_text(line, text, shown, shown < length);
    return true;
}

static void show_argument(struct task *task, struct buffer *line,
                          const struct syscall_arg_type *type, const struct syscall_args *args,
                          int n)
{
    const char *signal = type->kind == SYSCALL_ARG_SIG ? sigabbrev_np(arg_i32(args, n)) : NULL;
    if (signal)
        buffer_printf(line, "SIG%s", signal);
    else if (type->kind == SYSCALL_ARG_INT || type->kind == SYSCALL_ARG_FD ||
             type->kind == SYSCALL_ARG_SIG)
        buffer_printf(line, "%d", arg_i32(args, n));
    else if (type->kind == SYSCALL_ARG_LONG)
        buffer_printf(line, "%" PRId64, arg_i64(args, n));
    else if (type->kind == SYSCALL_ARG_SIZE)
        buffer_printf(line, "%" PRIu64, arg_u64(args, n));
    else if (type->kind == SYSCALL_ARG_MODE)
        buffer_printf(line, "%#o", arg_u32(args, n));
    else if (!arg_u64(args, n) || !show_memory(task, line, type, args, arg_addr(args, n)))
        buffer_printf(line, "%#" PRIx64, arg_u64(args, n));
}

static void show_call(struct task *task, struct buffer *line, uint32_t number,
                      const struct syscall_args *args)
{
    if (number >= LINUX_SYSCALL_LIMIT || !syscall_table[number].name) {
        buffer_printf(line, "[%d] syscall_%u()", task->tid, number);
        return;
    }
    buffer_printf(line, "[%d] %s(", task->tid, syscall_table[number].name);
    const struct syscall_arg_type *types = syscall_arg_types[number];
    for (int n = 0; n < LINUX_SYSCALL_ARGS && types[n].kind != SYSCALL_ARG_NONE; n++) {
        buffer_puts(line, n ? ", " : "");
        show_argument(task, line, &types[n], args, n);
    }
    buffer_puts(line, ")");
}

static void show_result(struct buffer *line, int64_t result)
{
    if (result >= 0 || result <= -ERRNO_LIMIT)
        buffer_printf(line, (uint64_t)result > UINT32_MAX ? " = %#" PRIx64 : " = %" PRId64, result);
    else if (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK)
        buffer_puts(line, " = ? (interrupted)");
    else
        buffer_printf(line, " = -1 %s (%s)", strerrorname_np((int)-result) ?: "?",
                      error_text(result));
}

int64_t strace_call(struct task *task, uint32_t number, const struct syscall_args *args,
                    int64_t (*handler)(struct task *, const struct syscall_args *))
{
    AUTO(buffer) struct buffer line = {0};
    show_call(task, &line, number, args);
    /* The sandbox may end inside these. */
    if ((number == LINUX_SYS_exit || number == LINUX_SYS_exit_group) && !line.failed) {
        log_error("%s = ?", line.data);
        return handler(task, args);
    }
    int64_t result = handler ? handler(task, args) : -ENOSYS;
    show_result(&line, result);
    if (!line.failed)
        log_error("%s%s", line.data, handler ? "" : " [absent from Stockade]");
    return result;
}
