/* What the stub does for the sentry: copies, changes to its own address space, and clones. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>

#include "abi/fs.h"
#include "abi/locks.h"
#include "abi/syscall_table.h"
#include "platform/stub/stub.h"

#define STRING_MAX_BYTES 4096
/* Leaves room to stage small results. */
#define PREFETCH_MAX_BYTES (MAILBOX_DATA_BYTES - 2 * KIB)

struct prefetch {
    struct mailbox *mailbox;
    size_t count, used;
};

/* Returns the copy, or NULL. A string may be shorter than `length`. */
static const void *prefetch_range(struct prefetch *done, uint64_t addr, uint64_t length,
                                  bool is_string)
{
    uint8_t *copy = done->mailbox->data + done->used;
    size_t room = PREFETCH_MAX_BYTES - done->mailbox->loan.gathered - done->used;
    if (!addr || done->count == PREFETCH_MAX || (!is_string && length > room))
        return NULL;
    int64_t copied = is_string
                         ? stub_copy_string((char *)copy, (const char *)addr, MIN(length, room))
                         : stub_copy(copy, (const void *)addr, length);
    if (copied <= 0)
        return NULL;
    done->mailbox->prefetched[done->count++] = (struct parcel){addr, (uint64_t)copied};
    done->used += (size_t)copied;
    return copy;
}

static void prefetch_buffers(struct prefetch *done, const struct iovec *vector, uint64_t count)
{
    for (size_t i = 0; vector && i < MIN(count, PREFETCH_MAX); i++)
        prefetch_range(done, (uint64_t)vector[i].iov_base, vector[i].iov_len, false);
}

static void prefetch_argument(struct prefetch *done, const struct syscall_arg_type *type,
                              const uint64_t *args, uint64_t addr)
{
    bool is_string = type->kind == SYSCALL_ARG_STR;
    uint64_t count = type->kind == SYSCALL_ARG_VEC ? (uint32_t)args[type->count_arg] : 1;
    const void *copy =
        prefetch_range(done, addr, is_string ? STRING_MAX_BYTES : count * type->size, is_string);
    uint64_t number = done->mailbox->regs.orig_rax;
    if (number == LINUX_SYS_writev || number == LINUX_SYS_pwritev || number == LINUX_SYS_pwritev2)
        prefetch_buffers(done, copy, count);
    if (number == LINUX_SYS_sendmsg && copy) {
        const struct msghdr *message = copy;
        count = MIN(message->msg_iovlen, PREFETCH_MAX);
        prefetch_buffers(
            done,
            prefetch_range(done, (uint64_t)message->msg_iov, count * sizeof(struct iovec), false),
            count);
    }
}

static bool is_lock_command(uint32_t command)
{
    return (command >= LINUX_F_GETLK && command <= LINUX_F_SETLKW) ||
           (command >= LINUX_F_OFD_GETLK && command <= LINUX_F_OFD_SETLKW);
}

/* Input whose shape the table cannot give. */
static void prefetch_varying(struct prefetch *done, uint64_t number, const uint64_t *args)
{
    if (number == LINUX_SYS_fcntl && is_lock_command((uint32_t)args[1]))
        prefetch_range(done, args[2], sizeof(struct linux_flock), false);
    if ((number == LINUX_SYS_select || number == LINUX_SYS_pselect6) &&
        (uint32_t)args[0] <= FD_SETSIZE) {
        for (int set = 1; set <= 3; set++)
            prefetch_range(done, args[set], ALIGN_UP((uint32_t)args[0], NFDBITS) / 8, false);
    }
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
    struct prefetch done = {.mailbox = mailbox};
    for (int i = 0; number < LINUX_SYSCALL_LIMIT && i < LINUX_SYSCALL_ARGS; i++) {
        if (syscall_arg_types[number][i].kind >= SYSCALL_ARG_STR)
            prefetch_argument(&done, &syscall_arg_types[number][i], args, args[i]);
    }
    prefetch_varying(&done, number, args);
    mailbox->prefetch_count = (uint8_t)done.count;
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

static int64_t map(const struct stub_op *op, int fd)
{
    uint32_t flags = op->flags | MAP_FIXED | (op->fd_index < 0 ? MAP_ANONYMOUS : 0);
    int64_t result = host_call(SYS_mmap, op->addr, op->length, op->prot, flags, fd, op->first);
    if (result >= 0 && op->wants_huge_pages)
        host_call(SYS_madvise, op->addr, op->length, MADV_HUGEPAGE);
    return result;
}

static int64_t apply_op(struct mailbox *mailbox, struct stub_op *op, int fd)
{
    switch ((enum platform_op_kind)op->kind) {
    case PLATFORM_MAP:
        return map(op, fd);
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
    control.fds[0] = stub.kept_fd - 1;
    stub.kept_fd = 0;
    size_t fd_count = mailbox->fd_use == FDS_USE_KEPT;
    if (!fd_count)
        host_close(control.fds[0]);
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
    if (result >= 0 && mailbox->fd_use != FDS_CLOSE)
        stub.kept_fd = control.fds[0] + 1;
    else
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
