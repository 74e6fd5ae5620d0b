/* Moving bytes into and out of a pipe. */
#include "sentry/fs/pipe/buffer.h"

#include "base/alloc.h"
#include "sentry/kernel/signal.h"

struct packet {
    struct list link;
    uint64_t end; /* the ring position after it */
    size_t length;
};

size_t pipe_room(const struct pipe *pipe)
{
    size_t used = pipe->ring.length + pipe->unusable + pipe->packet_slack;
    return used < pipe->size ? pipe->size - used : 0;
}

int pipe_wait_for_data(struct task *task, struct pipe *pipe, bool nonblock)
{
    while (pipe->ring.length == 0 || pipe->lent) {
        if (pipe->writers == 0 && !pipe->lent)
            return 0;
        int err = nonblock ? -EAGAIN : waitq_wait(&pipe->read_queue, task, LINUX_POLLIN);
        if (err < 0)
            return err;
    }
    return 1;
}

int pipe_wait_for_room(struct task *task, struct pipe *pipe, size_t length, bool nonblock)
{
    while (pipe->readers) {
        pipe_catch_up(pipe);
        if (pipe_room(pipe) >= length)
            return 0;
        int err = nonblock ? -EAGAIN : waitq_wait(&pipe->write_queue, task, LINUX_POLLOUT);
        if (err < 0)
            return err;
    }
    signal_raise(task, LINUX_SIGPIPE);
    return -EPIPE;
}

int64_t pipe_fill(struct pipe *pipe, struct guest_io *src, size_t length)
{
    int64_t count = ring_fill(&pipe->ring, src, length);
    if (count > 0)
        waitq_wake_all(&pipe->read_queue, LINUX_POLL_READABLE);
    return count;
}

static int64_t fill_packet(struct pipe *pipe, struct guest_io *src, size_t length)
{
    AUTO(mem) struct packet *packet = MEM_NEW(struct packet);
    if (!packet)
        return -ENOMEM;
    int64_t count = pipe_fill(pipe, src, length);
    if (count > 0) {
        packet->end = ring_end(&pipe->ring);
        packet->length = count;
        pipe->packet_slack += PAGE_BYTES - count;
        list_append(&pipe->packets, &TAKE(packet)->link);
    }
    return count;
}

void pipe_consume(struct pipe *pipe, size_t length)
{
    size_t room_before = pipe_room(pipe);
    ring_consume(&pipe->ring, length);
    pipe->unusable = pipe->ring.length ? (pipe->unusable + length) % PAGE_BYTES : 0;
    list_for_each_safe (packet, &pipe->packets, struct packet, link) {
        if (packet->end > pipe->ring.position)
            break;
        pipe->packet_slack -= PAGE_BYTES - packet->length;
        pipe->unusable = 0;
        list_remove(&packet->link);
        mem_free(packet);
    }
    if (room_before < PAGE_BYTES && pipe_room(pipe) > room_before)
        waitq_wake_all(&pipe->write_queue, LINUX_POLL_WRITABLE);
}

int64_t pipe_read(struct task *task, struct pipe *pipe, struct guest_io *dst, bool nonblock)
{
    if (guest_io_left(dst) == 0)
        return 0;
    int ready = pipe_wait_for_data(task, pipe, nonblock);
    if (ready <= 0)
        return ready;

    const struct packet *packet = list_first(&pipe->packets, struct packet, link);
    size_t available = packet ? packet->end - pipe->ring.position : pipe->ring.length;
    int64_t count = ring_peek(&pipe->ring, 0, dst, MIN(available, guest_io_left(dst)));
    if (count <= 0)
        return count;
    /* A read that reaches into a packet drops the rest of it. */
    bool in_packet = packet && count + packet->length > available;
    pipe_consume(pipe, in_packet ? available : (size_t)count);
    return count;
}

int64_t pipe_write(struct task *task, struct pipe *pipe, struct guest_io *src, bool nonblock,
                   bool as_packets)
{
    int64_t total = 0;
    while (guest_io_left(src)) {
        size_t left = guest_io_left(src);
        size_t needed = as_packets ? PAGE_BYTES : MIN(left, LINUX_PIPE_BUF);
        int64_t count = pipe_wait_for_room(task, pipe, needed, nonblock);
        if (count == 0) {
            size_t room = as_packets ? PAGE_BYTES : pipe_room(pipe);
            count = (as_packets ? fill_packet : pipe_fill)(pipe, src, MIN(left, room));
        }
        if (count <= 0)
            return total ? total : count;
        total += count;
    }
    return total;
}
