/* The arguments of socket calls. */
#include "sentry/syscalls/socket_args.h"

#include "sentry/vfs/fdtable.h"

int socket_from_args(struct task *task, const struct syscall_args *args, struct socket **out)
{
    struct file *file = fdtable_get(task->fds, arg_i32(args, 0));
    if (!file)
        return -EBADF;
    *out = socket_of(file);
    if (*out)
        return 0;
    file_put(file);
    return -ENOTSOCK;
}

struct socket_call socket_call_for(struct task *task, const struct socket *socket, uint32_t flags)
{
    if (socket->file.flags & LINUX_O_NONBLOCK)
        flags |= LINUX_MSG_DONTWAIT;
    return (struct socket_call){.task = task, .flags = flags};
}

int address_read(struct task *task, guest_addr addr, int32_t length, struct socket_address *out)
{
    if (length < 0 || length > LINUX_SOCKADDR_MAX)
        return -EINVAL;
    *out = (struct socket_address){.length = length};
    return guest_read(task, out->bytes, addr, length);
}

int address_write_within(struct task *task, const struct socket_address *address, guest_addr addr,
                         int32_t room, guest_addr length_addr)
{
    if (room < 0)
        return -EINVAL;
    int err = guest_write(task, addr, address->bytes, MIN((uint32_t)room, address->length));
    return err < 0 ? err : guest_write(task, length_addr, &address->length, sizeof(uint32_t));
}

int address_write(struct task *task, const struct socket_address *address, guest_addr addr,
                  guest_addr length_addr)
{
    int32_t room;
    int err = guest_read(task, &room, length_addr, sizeof(room));
    return err < 0 ? err : address_write_within(task, address, addr, room, length_addr);
}
