/* What the stub does for the sentry: copies, changes to its own address space, and clones. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "abi/syscall_table.h"
#include "platform/stub/stub.h"

#define STRING_MAX_BYTES 4096
/* Leaves room to stage small results. */
#define PREFETCH_MAX_BYTES (MAILBOX_DATA_BYTES - 2 * KIB)

static int64_t prefetch_argument(const struct syscall_arg_type *type, const uint64_t *args,
                                 uint64_t addr, uint8_t *dst, size_t room)
{
    if (type->kind == SYSCALL_ARG_STR)
        return stub_copy_string((char *)dst, (const char *)addr, MIN(room, STRING_MAX_BYTES));
    uint64_t length = type->size;
    if (type->kind == SYSCALL_ARG_VEC)
        length *= (uint32_t)args[type->count_arg];
    return length <= room ? stub_copy(dst, (const void *)addr, length) : -1;
}

static bool reads_usage(uint64_t number)
{
    return number == LINUX_SYS_exit_group || number == LINUX_SYS_exit ||
           number == LINUX_SYS_getrusage || number == LINUX_SYS_execve;
}

/* Sending a call's input along saves the sentry a host call for each argument. */
void stub_prefetch(struct mailbox *mailbox)
{
    const struct linux_regs *regs = &mailbox->regs;
    const uint64_t args[] = {regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9};
    uint64_t number = regs->orig_rax;
    size_t count = 0, used = 0;
    for (int i = 0; number < LINUX_SYSCALL_LIMIT && i < LINUX_SYSCALL_ARGS; i++) {
        const struct syscall_arg_type *type = &syscall_arg_types[number][i];
        if (type->kind < SYSCALL_ARG_STR || !args[i] || count == PREFETCH_MAX)
            continue;
        int64_t length =
            prefetch_argument(type, args, args[i], mailbox->data + used, PREFETCH_MAX_BYTES - used);
        if (length > 0) {
            mailbox->prefetched[count++] = (struct parcel){args[i], (uint64_t)length};
            used += (size_t)length;
        }
    }
    mailbox->prefetch_count = (uint8_t)count;
    mailbox->has_usage =
        reads_usage(number) && host_call(SYS_getrusage, RUSAGE_SELF, mailbox->usage) == 0;
}

/* A fault here means that another thread has just unmapped the buffer, and loses the bytes. */
static void land_staged(const struct mailbox *mailbox)
{
    const uint8_t *bytes = mailbox->data + mailbox->stage_offset;
    for (size_t i = 0; i < mailbox->stage_count; i++) {
        stub_copy((void *)mailbox->staged[i].addr, bytes, mailbox->staged[i].length);
        bytes += mailbox->staged[i].length;
    }
}

struct received {
    struct cmsghdr header;
    int fds[PLATFORM_OPS_MAX];
};

/* Returns how many descriptors came. */
static size_t receive_fds(struct received *control)
{
    char byte = 0;
    control->header.cmsg_len = CMSG_LEN(0);
    struct iovec vector = {.iov_base = &byte, .iov_len = 1};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(*control)};
    if (host_call(SYS_recvmsg, stub.channel, &message, MSG_DONTWAIT) < 0)
        return 0;
    return (control->header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
}

static void close_fds(const struct received *control, size_t count)
{
    for (size_t i = 0; i < count; i++)
        host_close(control->fds[i]);
}

static int64_t compare_swap(struct stub_op *op)
{
    int64_t found = stub_compare_swap((uint32_t *)op->addr, op->first, op->second);
    op->first = (uint64_t)found;
    return found < 0 ? -EFAULT : 0;
}

static int64_t apply_op(struct mailbox *mailbox, struct stub_op *op, int fd)
{
    switch ((enum platform_op_kind)op->kind) {
    case PLATFORM_MAP:
        return host_call(SYS_mmap, op->addr, op->length, op->prot,
                         op->flags | MAP_FIXED | (op->fd_index < 0 ? MAP_ANONYMOUS : 0), fd,
                         op->first);
    case PLATFORM_UNMAP:
        return host_call(SYS_munmap, op->addr, op->length);
    case PLATFORM_PROTECT:
        return host_call(SYS_mprotect, op->addr, op->length, op->prot);
    case PLATFORM_REMAP:
        return host_call(SYS_mremap, op->addr, op->length, op->second,
                         op->first == op->addr ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED, op->first);
    case PLATFORM_ADVISE:
        return host_call(SYS_madvise, op->addr, op->length, op->flags);
    case PLATFORM_CLEAR:
        return stub_clear((void *)op->addr, op->length) < 0 ? -EFAULT : 0;
    case PLATFORM_COMPARE_SWAP:
        return compare_swap(op);
    case PLATFORM_RESIDENT:
        return host_call(SYS_mincore, op->addr, op->length, mailbox->resident);
    }
    return -EINVAL;
}

static int64_t apply(struct mailbox *mailbox)
{
    struct received control;
    size_t fd_count = 0;
    for (size_t i = 0; i < mailbox->op_count && !fd_count; i++) {
        if (mailbox->ops[i].fd_index >= 0 && !(fd_count = receive_fds(&control)))
            return -ENOMEM;
    }
    int64_t result = 0;
    for (size_t i = 0; i < mailbox->op_count && result >= 0; i++) {
        struct stub_op *op = &mailbox->ops[i];
        result =
            apply_op(mailbox, op, (size_t)op->fd_index < fd_count ? control.fds[op->fd_index] : -1);
    }
    close_fds(&control, fd_count);
    return MIN(result, 0);
}

static int64_t clone_space(const struct mailbox *mailbox)
{
    struct received control;
    size_t count = receive_fds(&control);
    stub.birth_token = mailbox->birth.token;
    int64_t pid = count != 2 ? -ENOMEM
                             : stub_clone(STUB_CLONE_SPACE, (struct mailbox *)stub.arena,
                                          control.fds[0], control.fds[1], stub.arena);
    close_fds(&control, count);
    return pid;
}

static int64_t clone_thread(const struct mailbox *mailbox)
{
    stub.birth_token = mailbox->birth.token;
    char *slot = stub.arena + (size_t)mailbox->birth.slot * SLOT_BYTES;
    return stub_clone(STUB_CLONE_THREAD, (struct mailbox *)slot, -1, -1, NULL);
}

void stub_execute(struct mailbox *mailbox)
{
    land_staged(mailbox);
    if (mailbox->load_fpu)
        stub_load_fpu(mailbox->fpu);
    if (mailbox->command == COMMAND_APPLY)
        mailbox->result = apply(mailbox);
    else if (mailbox->command == COMMAND_SAVE_FPU)
        stub_save_fpu(mailbox->fpu);
    else if (mailbox->command == COMMAND_CLONE_SPACE)
        mailbox->result = clone_space(mailbox);
    else if (mailbox->command == COMMAND_CLONE_THREAD)
        mailbox->result = clone_thread(mailbox);
}
