/* Making, naming, connecting and configuring sockets. */
#include "sentry/syscalls/socket_args.h"
#include "sentry/vfs/fd_pair.h"
#include "sentry/vfs/fdtable.h"

#define DESCRIPTOR_FLAGS (LINUX_O_CLOEXEC | LINUX_O_NONBLOCK)

static int open_from_args(struct task *task, const struct syscall_args *args, struct file **out)
{
    uint32_t type = arg_u32(args, 1);
    if (type & ~(LINUX_SOCK_TYPE_MASK | DESCRIPTOR_FLAGS))
        return -EINVAL;
    return socket_open(task, arg_i32(args, 0), (int)(type & LINUX_SOCK_TYPE_MASK), arg_i32(args, 2),
                       type & LINUX_O_NONBLOCK, out);
}

SYSCALL(socket)
{
    AUTO(file) struct file *file = NULL;
    int err = open_from_args(task, args, &file);
    return err < 0 ? err : fd_install(task, file, arg_u32(args, 1) & LINUX_O_CLOEXEC);
}

SYSCALL(socketpair)
{
    AUTO(file) struct file *first = NULL;
    AUTO(file) struct file *second = NULL;
    int err = open_from_args(task, args, &first);
    if (err < 0 || (err = open_from_args(task, args, &second)) < 0)
        return err;
    const struct socket_ops *ops = socket_of(first)->ops;
    if (!ops->pair)
        return -EOPNOTSUPP;
    ops->pair(task, socket_of(first), socket_of(second));
    struct file *files[2] = {TAKE(first), TAKE(second)};
    return fd_install_pair(task, files, arg_u32(args, 1) & LINUX_O_CLOEXEC, arg_addr(args, 3));
}

/* The first three arguments of bind and connect. */
static int socket_and_address(struct task *task, const struct syscall_args *args,
                              struct socket **socket, struct socket_address *address)
{
    int err = socket_from_args(task, args, socket);
    return err < 0 ? err : address_read(task, arg_addr(args, 1), arg_i32(args, 2), address);
}

SYSCALL(bind)
{
    AUTO(socket) struct socket *socket = NULL;
    struct socket_address address;
    int err = socket_and_address(task, args, &socket, &address);
    return err < 0 ? err : socket->ops->bind(task, socket, &address);
}

SYSCALL(connect)
{
    AUTO(socket) struct socket *socket = NULL;
    struct socket_address address;
    int err = socket_and_address(task, args, &socket, &address);
    if (err < 0)
        return err;
    struct socket_call call = socket_call_for(task, socket, 0);
    call.address = &address;
    return socket->ops->connect(socket, &call);
}

SYSCALL(listen)
{
    AUTO(socket) struct socket *socket = NULL;
    int err = socket_from_args(task, args, &socket);
    return err < 0 ? err : socket_listen(task, socket, arg_u32(args, 1));
}

static int accept_with(struct task *task, const struct syscall_args *args, uint32_t flags)
{
    AUTO(socket) struct socket *listener = NULL;
    int err = socket_from_args(task, args, &listener);
    if (err != -EBADF && (flags & ~DESCRIPTOR_FLAGS))
        return -EINVAL;
    if (err < 0)
        return err;
    struct socket_address peer = {0};
    struct socket_call call = socket_call_for(task, listener, 0);
    call.address = &peer;
    AUTO(file) struct file *file = NULL;
    err = socket_accept(listener, &call, flags & LINUX_O_NONBLOCK, &file);
    if (err == 0 && arg_u64(args, 1))
        err = address_write(task, &peer, arg_addr(args, 1), arg_addr(args, 2));
    return err < 0 ? err : fd_install(task, file, flags & LINUX_O_CLOEXEC);
}

SYSCALL(accept)
{
    return accept_with(task, args, 0);
}

SYSCALL(accept4)
{
    return accept_with(task, args, arg_u32(args, 3));
}

SYSCALL(shutdown)
{
    AUTO(socket) struct socket *socket = NULL;
    int err = socket_from_args(task, args, &socket);
    if (err < 0)
        return err;
    uint32_t how = arg_u32(args, 1);
    if (!socket->ops->shutdown)
        return -EOPNOTSUPP;
    if (how > LINUX_SHUT_RDWR)
        return -EINVAL;
    return socket->ops->shutdown(socket, how != LINUX_SHUT_WR, how != LINUX_SHUT_RD);
}

static int get_name(struct task *task, const struct syscall_args *args, bool remote)
{
    AUTO(socket) struct socket *socket = NULL;
    int err = socket_from_args(task, args, &socket);
    if (err < 0)
        return err;
    if (remote && !socket->ops->has_remote(socket))
        return -ENOTCONN;
    struct socket_address address = {0};
    (remote ? socket->ops->remote_name : socket->ops->local_name)(socket, &address);
    return address_write(task, &address, arg_addr(args, 1), arg_addr(args, 2));
}

SYSCALL(getsockname)
{
    return get_name(task, args, false);
}

SYSCALL(getpeername)
{
    return get_name(task, args, true);
}

static struct option_call option_call_for(struct task *task, const struct syscall_args *args,
                                          int32_t length)
{
    return (struct option_call){task, arg_i32(args, 1), arg_i32(args, 2), arg_addr(args, 3),
                                length};
}

SYSCALL(setsockopt)
{
    AUTO(socket) struct socket *socket = NULL;
    int err = socket_from_args(task, args, &socket);
    if (err < 0)
        return err;
    struct option_call call = option_call_for(task, args, arg_i32(args, 4));
    return arg_i32(args, 4) < 0 ? -EINVAL : socket_set_option(socket, &call);
}

SYSCALL(getsockopt)
{
    AUTO(socket) struct socket *socket = NULL;
    int32_t length;
    int err = socket_from_args(task, args, &socket);
    if (err < 0 || (err = guest_read(task, &length, arg_addr(args, 4), sizeof(length))) < 0)
        return err;
    if (length < 0)
        return -EINVAL;
    struct option_call call = option_call_for(task, args, length);
    AUTO(buffer) struct buffer value = {0};
    err = socket_get_option(socket, &call, &value);
    if (value.failed)
        return -ENOMEM;
    if (err < 0 && err != -ERANGE)
        return err;
    length = (int32_t)(err < 0 ? value.length : MIN(value.length, call.length));
    if (err == 0)
        err = guest_write(task, call.value, value.data, length);
    return guest_write(task, arg_addr(args, 4), &length, sizeof(length)) < 0 ? -EFAULT : err;
}
