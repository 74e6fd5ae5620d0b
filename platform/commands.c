/* Commands to a parked thread's stub: changing its space, and cloning it. */
#include <string.h>
#include <sys/mman.h>

#include "base/host.h"
#include "platform/internal.h"

#define ERRNO_MAX 133

void mailbox_prepare(struct platform_thread *thread, enum stub_command command)
{
    struct mailbox *mailbox = thread->mailbox;
    mailbox->command = command;
    mailbox->load_fpu = thread->load_fpu;
    mailbox->stage_count = (uint8_t)thread->stage_count;
    mailbox->stage_offset = thread->stage_offset;
    for (size_t i = 0; i < thread->stage_count; i++)
        mailbox->staged[i] = thread->staged[i];
    thread->load_fpu = false;
    thread->prefetch_count = thread->stage_count = thread->stage_offset = thread->stage_end = 0;
}

int64_t mailbox_result(const struct platform_thread *thread)
{
    int64_t result = READ_ONCE(thread->mailbox->result);
    return thread->dead ? -ESRCH : result < -ERRNO_MAX || result > INT32_MAX ? -EIO : result;
}

int64_t thread_command(struct platform_thread *thread, enum stub_command command)
{
    assert(!thread->busy);
    if (thread->dead)
        return -ESRCH;
    mailbox_prepare(thread, command);
    thread->mailbox->result = 0;
    platform.backend->command(thread);
    return mailbox_result(thread);
}

static int send_fds(const struct space *space, const int *fds, size_t count)
{
    return count && host_send(space->channel, "", 1, fds, count, false) < 0 ? -ENOMEM : 0;
}

static struct stub_op encode(const struct platform_op *op, int *fds, size_t *fd_count)
{
    struct stub_op encoded = {.kind = op->kind,
                              .prot = (uint8_t)op->prot,
                              .wants_huge_pages = op->wants_huge_pages,
                              .fd_index = -1,
                              .flags = op->flags,
                              .addr = op->addr,
                              .length = op->length};
    if (op->kind == PLATFORM_MAP && op->fd >= 0) {
        if (*fd_count == 0 || fds[*fd_count - 1] != op->fd)
            fds[(*fd_count)++] = op->fd;
        encoded.fd_index = (int8_t)(*fd_count - 1);
        encoded.first = op->offset;
    } else if (op->kind == PLATFORM_REMAP) {
        encoded.first = op->target;
        encoded.second = op->new_length;
    } else if (op->kind == PLATFORM_COMPARE_SWAP) {
        encoded.first = op->expected;
        encoded.second = op->desired;
    }
    return encoded;
}

static enum fd_use choose_fd_use(const struct space *space, const struct platform_op *ops,
                                 size_t count)
{
    if (count != 1 || ops->kind != PLATFORM_MAP || !ops->fd_serial || !(ops->flags & MAP_PRIVATE))
        return FDS_CLOSE;
    return ops->fd_serial == space->kept_serial ? FDS_USE_KEPT : FDS_KEEP;
}

int platform_apply(struct platform_thread *thread, struct platform_op *ops, size_t count)
{
    assert(count <= PLATFORM_OPS_MAX);
    THREAD_GUARD(thread);
    struct mailbox *mailbox = thread->mailbox;
    int fds[PLATFORM_OPS_MAX];
    size_t fd_count = 0;
    for (size_t i = 0; i < count; i++)
        mailbox->ops[i] = encode(&ops[i], fds, &fd_count);
    mailbox->op_count = (uint8_t)count;
    enum fd_use use = choose_fd_use(thread->space, ops, count);
    mailbox->fd_use = use;
    thread->space->kept_serial = 0;
    if (use == FDS_USE_KEPT)
        fd_count = 0;

    int64_t result = thread->dead ? -ESRCH : send_fds(thread->space, fds, fd_count);
    if (result == 0)
        result = thread_command(thread, COMMAND_APPLY);
    if (result < 0) {
        if (fd_count)
            space_spoil(thread->space);
        return (int)result;
    }
    if (use != FDS_CLOSE)
        thread->space->kept_serial = ops->fd_serial;
    for (size_t i = 0; i < count; i++) {
        if (ops[i].kind == PLATFORM_COMPARE_SWAP)
            ops[i].expected = (uint32_t)READ_ONCE(mailbox->ops[i].first);
        else if (ops[i].kind == PLATFORM_RESIDENT)
            memcpy(ops[i].vector, mailbox->resident, ops[i].length / PAGE_BYTES);
    }
    return 0;
}

static int start_child(struct platform_thread *parent, struct platform_thread *child)
{
    bool shares = child->space == parent->space;
    int err = shares ? 0 : send_fds(parent->space, child->space->stub_fds, 2);
    if (err < 0)
        return err;
    child->mailbox->host_fs_base = READ_ONCE(parent->mailbox->host_fs_base);
    child->mailbox->host_gs_base = READ_ONCE(parent->mailbox->host_gs_base);
    parent->mailbox->birth.slot = space_slot_index(child->space, child->mailbox);
    mailbox_prepare(parent, shares ? COMMAND_CLONE_THREAD : COMMAND_CLONE_SPACE);
    int pid = platform.backend->clone(parent, shares ? STUB_CLONE_THREAD : STUB_CLONE_SPACE);
    if (pid < 0) {
        space_spoil(parent->space);
        space_spoil(child->space);
        return pid;
    }
    if (!shares)
        space_delivered(child->space);
    child->regs = parent->regs;
    child->cpu = parent->cpu;
    thread_adopt(child, pid, false);
    return 0;
}

int platform_clone(struct platform_thread *parent, bool share_space, struct platform_thread **out)
{
    THREAD_GUARD(parent);
    if (parent->dead)
        return -ESRCH;
    struct platform_thread *child;
    int err =
        thread_strays_exceeded() ? -EAGAIN : thread_new(share_space ? parent->space : NULL, &child);
    if (err < 0)
        return err == -ENOMEM ? err : -EAGAIN;
    err = start_child(parent, child);
    if (err < 0) {
        platform_destroy(child, NULL);
        return err;
    }
    *out = child;
    return 0;
}
