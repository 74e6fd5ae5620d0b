/* Sending and receiving on sockets. */
#include "base/alloc.h"
#include "sentry/net/control.h"
#include "sentry/syscalls/socket_args.h"

#define FIELD(addr, type, member) guest_plus(addr, offsetof(type, member))

/* The buffer and the flags of sendto and recvfrom. */
static int start_plain(struct task *task, const struct syscall_args *args, struct socket **socket,
                       struct socket_call *call, struct guest_io *data)
{
    *data = guest_io_range(task, arg_addr(args, 1), arg_u64(args, 2));
    if (!guest_range_valid(arg_addr(args, 1), guest_io_left(data)))
        return -EFAULT;
    int err = socket_from_args(task, args, socket);
    if (err < 0)
        return err;
    *call = socket_call_for(task, *socket, arg_u32(args, 3));
    call->data = data;
    return 0;
}

SYSCALL(sendto)
{
    AUTO(socket) struct socket *socket = NULL;
    struct socket_call call;
    struct guest_io data;
    struct socket_address address;
    int err = start_plain(task, args, &socket, &call, &data);
    if (err == 0 && arg_u64(args, 4)) {
        err = address_read(task, arg_addr(args, 4), arg_i32(args, 5), &address);
        call.address = &address;
    }
    return err < 0 ? err : socket_send(socket, &call);
}

SYSCALL(recvfrom)
{
    AUTO(socket) struct socket *socket = NULL;
    struct socket_call call;
    struct guest_io data;
    struct socket_address address = {0};
    int err = start_plain(task, args, &socket, &call, &data);
    if (err < 0)
        return err;
    call.address = arg_u64(args, 4) ? &address : NULL;
    int64_t count = socket->ops->receive(socket, &call);
    if (count >= 0 && call.address)
        err = address_write(task, &address, arg_addr(args, 4), arg_addr(args, 5));
    return err < 0 ? err : count;
}

static int read_header(struct task *task, guest_addr addr, struct linux_msghdr *header,
                       struct guest_io *data, struct guest_iovec **storage)
{
    if (guest_read(task, header, addr, sizeof(*header)) < 0)
        return -EFAULT;
    if (!header->name)
        header->name_length = 0;
    if (header->name_length < 0)
        return -EINVAL;
    if (header->iov_count > LINUX_IOV_MAX)
        return -EMSGSIZE;
    return guest_io_vector(task, guest_at(header->iov), header->iov_count, data, storage);
}

/* `*complete` says whether all of the data went. */
static int64_t send_message(struct task *task, struct socket *socket, guest_addr addr,
                            uint32_t flags, bool *complete)
{
    AUTO(mem) struct guest_iovec *storage = NULL;
    AUTO(mem) char *control = NULL;
    struct linux_msghdr header;
    struct guest_io data;
    struct socket_address address;
    struct socket_call call = socket_call_for(task, socket, flags);
    int err = read_header(task, addr, &header, &data, &storage);
    if (err == 0 && header.name_length) {
        err = address_read(task, guest_at(header.name), MIN(header.name_length, LINUX_SOCKADDR_MAX),
                           &address);
        call.address = &address;
    }
    if (err == 0)
        err = control_copy_in(task, guest_at(header.control), header.control_length, &control);
    if (err < 0)
        return err;
    call.data = &data;
    call.control = control;
    call.control_length = header.control_length;
    int64_t count = socket_send(socket, &call);
    *complete = guest_io_left(&data) == 0;
    return count;
}

static int64_t receive_message(struct task *task, struct socket *socket, guest_addr addr,
                               uint32_t flags)
{
    AUTO(mem) struct guest_iovec *storage = NULL;
    struct linux_msghdr header;
    struct guest_io data;
    int err = read_header(task, addr, &header, &data, &storage);
    if (err < 0)
        return err;
    struct socket_address address = {0};
    struct socket_call call = socket_call_for(task, socket, flags);
    call.data = &data;
    call.address = header.name ? &address : NULL;
    call.control_out = guest_at(header.control);
    call.control_length = header.control ? header.control_length : 0;
    call.result_flags = flags & LINUX_MSG_CMSG_CLOEXEC;
    int64_t count = socket->ops->receive(socket, &call);
    if (count < 0)
        return count;

    if (header.name)
        err = address_write_within(task, &address, guest_at(header.name), header.name_length,
                                   FIELD(addr, struct linux_msghdr, name_length));
    /* These two are neighbours, so one copy serves. */
    header.control_length = call.control_out.raw - header.control;
    header.flags = call.result_flags;
    if (err == 0)
        err = guest_write(task, FIELD(addr, struct linux_msghdr, control_length),
                          (char *)&header + offsetof(struct linux_msghdr, control_length),
                          sizeof(header.control_length) + sizeof(header.flags));
    return err < 0 ? err : count;
}

SYSCALL(sendmsg)
{
    AUTO(socket) struct socket *socket = NULL;
    bool complete;
    int err = socket_from_args(task, args, &socket);
    return err < 0 ? err
                   : send_message(task, socket, arg_addr(args, 1), arg_u32(args, 2), &complete);
}

SYSCALL(recvmsg)
{
    AUTO(socket) struct socket *socket = NULL;
    int err = socket_from_args(task, args, &socket);
    return err < 0 ? err : receive_message(task, socket, arg_addr(args, 1), arg_u32(args, 2));
}

static guest_addr entry_at(const struct syscall_args *args, uint32_t index)
{
    return guest_plus(arg_addr(args, 1), index * sizeof(struct linux_mmsghdr));
}

/* Records one message's result in its entry, or passes its error on. */
static int finish_entry(struct task *task, guest_addr entry, int64_t result)
{
    uint32_t length = (uint32_t)result;
    if (result < 0)
        return (int)result;
    return guest_write(task, FIELD(entry, struct linux_mmsghdr, length), &length, sizeof(length));
}

SYSCALL(sendmmsg)
{
    AUTO(socket) struct socket *socket = NULL;
    int err = socket_from_args(task, args, &socket);
    uint32_t sent = 0;
    for (bool complete = true;
         err == 0 && complete && sent < MIN(arg_u32(args, 2), LINUX_IOV_MAX);) {
        guest_addr entry = entry_at(args, sent);
        err = finish_entry(task, entry,
                           send_message(task, socket, entry, arg_u32(args, 3), &complete));
        sent += err == 0;
    }
    return sent ? (int64_t)sent : err;
}

/* As on Linux, the timeout is looked at only after each message. */
SYSCALL(recvmmsg)
{
    guest_addr timeout = arg_addr(args, 4);
    int64_t left_ns = 0;
    int err = timeout.raw ? guest_read_timespec(task, timeout, &left_ns) : 0;
    AUTO(socket) struct socket *socket = NULL;
    if (err < 0 || (err = socket_from_args(task, args, &socket)) < 0)
        return err;
    int64_t deadline_ns = timeout.raw ? deadline_after(left_ns) : DEADLINE_NEVER;

    uint32_t received = 0, flags = arg_u32(args, 3);
    while (received < MIN(arg_u32(args, 2), LINUX_IOV_MAX)) {
        guest_addr entry = entry_at(args, received);
        err = finish_entry(task, entry, receive_message(task, socket, entry, flags));
        if (err < 0)
            break;
        received++;
        if (flags & LINUX_MSG_WAITFORONE)
            flags |= LINUX_MSG_DONTWAIT;
        if (timeout.raw && (left_ns = deadline_ns - host_monotonic_ns()) <= 0)
            break;
    }
    if (received == 0)
        return err;
    if (err < 0 && err != -EAGAIN && err != -ERESTARTSYS && err != -EINTR)
        socket->error = err; /* for the next call */
    struct linux_timespec left = timespec_from_ns(MAX(left_ns, 0));
    if (timeout.raw && guest_write(task, timeout, &left, sizeof(left)) < 0)
        return -EFAULT;
    return received;
}
