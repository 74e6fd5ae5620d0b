/* Message queues, and the receiving of datagrams. */
#include "sentry/net/message.h"

#include "base/alloc.h"
#include "sentry/kernel/clock.h"

#define OVERFLOW_ID 65534

struct message *message_new(size_t length)
{
    struct message *message = mem_alloc(sizeof(*message) + length);
    if (message)
        *message = (struct message){.length = length};
    return message;
}

int message_copy_in(struct guest_io *data, struct message **out)
{
    *out = message_new(guest_io_left(data));
    return *out ? guest_io_copy_in(data, (*out)->data, (*out)->length) : -ENOBUFS;
}

void message_free(struct message *message)
{
    if (message->rights)
        rights_free(message->rights);
    mem_free(message);
}

static size_t charge_of(const struct socket *socket, const struct message *message)
{
    return MESSAGE_OVERHEAD_BYTES + (socket->type == LINUX_SOCK_STREAM ? 0 : message->length);
}

void message_enqueue(struct socket *socket, struct message *message)
{
    list_append(&socket->messages, &message->link);
    socket->message_count++;
    socket->message_bytes += charge_of(socket, message);
}

static bool wants_timestamp(const struct socket *socket)
{
    return socket_option(socket, OPTION_TIMESTAMP) || socket_option(socket, OPTION_TIMESTAMPNS);
}

void message_deliver(struct socket *socket, struct message *message)
{
    if (wants_timestamp(socket))
        message->arrival = clock_realtime();
    message_enqueue(socket, message);
    waitq_wake_all(&socket->queue, LINUX_POLL_READABLE);
}

void message_dequeue(struct socket *socket, struct message *message)
{
    list_remove(&message->link);
    socket->message_count--;
    socket->message_bytes -= charge_of(socket, message);
}

void messages_purge(struct socket *socket)
{
    while (!list_empty(&socket->messages)) {
        struct message *message = container_of(socket->messages.next, struct message, link);
        message_dequeue(socket, message);
        message_free(message);
    }
}

void message_put_sender(const struct socket *socket, struct socket_call *call,
                        const struct message *message)
{
    static const struct linux_ucred nobody = {0, OVERFLOW_ID, OVERFLOW_ID};
    if (socket->family == LINUX_AF_UNIX && socket_option(socket, OPTION_PASSCRED))
        control_put(call, LINUX_SOL_SOCKET, LINUX_SCM_CREDENTIALS,
                    message && message->sender.pid ? &message->sender : &nobody, sizeof(nobody));
}

static void put_timestamp(const struct socket *socket, struct socket_call *call,
                          const struct message *message)
{
    struct linux_timespec time = message->arrival.sec ? message->arrival : clock_realtime();
    bool precise = socket_option(socket, OPTION_TIMESTAMPNS);
    time.nsec /= precise ? 1 : NS_PER_US;
    control_put(call, LINUX_SOL_SOCKET, precise ? LINUX_SO_TIMESTAMPNS : LINUX_SO_TIMESTAMP, &time,
                sizeof(time));
}

int64_t message_copy_out(struct socket_call *call, const struct message *message, size_t offset)
{
    size_t length = message->length - offset;
    size_t count = MIN(length, guest_io_left(call->data));
    if (guest_io_copy_out(call->data, message->data + offset, count) < 0)
        return -EFAULT;
    if (call->address)
        *call->address = message->from;
    if (count < length)
        call->result_flags |= LINUX_MSG_TRUNC;
    return (int64_t)(call->flags & LINUX_MSG_TRUNC ? length : count);
}

size_t peek_offset(const struct socket *socket, const struct socket_call *call)
{
    return call->flags & LINUX_MSG_PEEK ? MAX(socket_option(socket, OPTION_PEEK_OFF), 0) : 0;
}

void peek_offset_move(struct socket *socket, const struct socket_call *call, size_t count)
{
    int32_t *offset = &socket->options.values[OPTION_PEEK_OFF];
    if (*offset < 0)
        return;
    if (call->flags & LINUX_MSG_PEEK)
        *offset += (int32_t)MIN(count, (size_t)(INT32_MAX - *offset));
    else
        *offset -= (int32_t)MIN(count, (size_t)*offset);
}

/* The datagram that holds `*offset`, which becomes an offset into it; or NULL. */
static struct message *datagram_at(const struct socket *socket, size_t *offset)
{
    list_for_each (message, &socket->messages, struct message, link) {
        if (*offset == 0 || *offset < message->length)
            return message;
        *offset -= message->length;
    }
    return NULL;
}

int64_t message_receive(struct socket *socket, struct socket_call *call,
                        void (*annotate)(struct socket *socket, struct socket_call *call,
                                         const struct message *message))
{
    struct message *message;
    size_t offset;
    for (;;) {
        if (socket->error)
            return socket_take_error(socket);
        offset = peek_offset(socket, call);
        message = datagram_at(socket, &offset);
        if (message)
            break;
        if (socket->read_shut &&
            (socket->type == LINUX_SOCK_SEQPACKET || !(call->flags & LINUX_MSG_DONTWAIT)))
            return 0;
        int err = socket_wait(socket, call, &socket->queue, LINUX_POLLIN);
        if (err < 0)
            return err;
    }

    size_t room = guest_io_left(call->data);
    int64_t count = message_copy_out(call, message, offset);
    if (count >= 0) {
        if (wants_timestamp(socket))
            put_timestamp(socket, call, message);
        message_put_sender(socket, call, message);
        if (message->rights)
            rights_deliver(call, message->rights);
        if (annotate)
            annotate(socket, call, message);
    }
    if (call->flags & LINUX_MSG_PEEK) {
        peek_offset_move(socket, call, MIN(room, message->length - offset));
        return count;
    }
    peek_offset_move(socket, call, message->length);
    message_dequeue(socket, message);
    message_free(message);
    return count;
}
