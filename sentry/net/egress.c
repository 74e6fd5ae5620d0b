/* The channel to egress. It never blocks: what finds no room waits in an outbox. */
#include "sentry/net/egress.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/log.h"
#include "sentry/kernel/waitq.h"
#include "sentry/net/interface.h"
#include "sentry/net/tcp.h"

/* With this many messages unsent, a new request gives ENOBUFS. */
#define OUTBOX_MAX EGRESS_STREAMS_MAX
/* So that a flood of inbound connections leaves guests time to run. */
#define MESSAGES_PER_ROUND 64

struct letter {
    struct list link;
    struct egress_message message;
    int fd_to_close;
};

static struct egress_hello *hello;
static bool shares_network;
static struct watch channel_watch;
static struct hash_table requests;
static struct list outbox = LIST_INITIALIZER(outbox);
static size_t outbox_length;

bool egress_is_present(void)
{
    return hello || shares_network;
}

bool egress_shares_network(void)
{
    return shares_network;
}

bool egress_has_host_port(uint16_t port)
{
    return hello && (hello->host_ports[port / 8] >> port % 8 & 1);
}

const char *egress_socket_path(uint32_t index)
{
    return hello && index < hello->socket_count ? hello->socket_paths[index] : NULL;
}

static bool has_gone;

static void await_channel(void)
{
    int err = has_gone ? 0 : watch_arm(&channel_watch, POLLIN | (outbox_length ? POLLOUT : 0));
    if (err < 0)
        log_fatal("cannot listen to egress: %s", error_text(err));
}

/* False if there is no room. If egress has gone, the reading side finds that out. */
static bool try_send(const struct egress_message *message, int fd_to_close)
{
    int64_t sent = host_send(channel_watch.fd, message, sizeof(*message), NULL, 0, false);
    if (sent == -EAGAIN || sent == -ENOMEM || sent == -ENOBUFS)
        return false;
    host_close(fd_to_close);
    return true;
}

static int post(const struct egress_message *message, int fd_to_close)
{
    if (outbox_length == 0 && try_send(message, fd_to_close))
        return 0;
    struct letter *letter = MEM_NEW(struct letter);
    if (!letter)
        return -ENOBUFS;
    letter->message = *message;
    letter->fd_to_close = fd_to_close;
    list_append(&outbox, &letter->link);
    if (outbox_length++ == 0)
        await_channel();
    return 0;
}

static void flush_outbox(void)
{
    list_for_each_safe (letter, &outbox, struct letter, link) {
        if (!try_send(&letter->message, letter->fd_to_close))
            break;
        list_remove(&letter->link);
        outbox_length--;
        mem_free(letter);
    }
}

int egress_ask(struct egress_request *request, struct egress_message message)
{
    static uint64_t last_id;
    if (!message.id)
        message.id = ++last_id;
    int err = outbox_length < OUTBOX_MAX ? post(&message, -1) : -ENOBUFS;
    if (err == 0)
        egress_adopt(request, message.id);
    return err;
}

void egress_adopt(struct egress_request *request, uint64_t id)
{
    request->id = id;
    hash_insert(&requests, &request->node, hash_u64(id));
}

void egress_drop(const struct egress_message *message, int fd)
{
    host_close(fd);
    if (message->flags & EGRESS_KEPT)
        IGNORE(post(&(struct egress_message){.id = message->id, .type = EGRESS_CLOSE}, -1));
}

int egress_tell(const struct egress_request *request, struct egress_message message, int fd)
{
    message.id = request->id;
    int err = request->id ? post(&message, fd) : -ENOTCONN;
    if (err < 0)
        host_close(fd);
    return err;
}

void egress_forget(struct egress_request *request)
{
    if (request->id)
        hash_remove(&requests, &request->node);
    request->id = 0;
}

void egress_reset(struct egress_request *request, int fd)
{
    IGNORE(egress_tell(request, (struct egress_message){.type = EGRESS_RESET}, fd));
    egress_forget(request);
}

struct call {
    struct egress_request request;
    struct waitq queue;
    struct egress_message answer;
    int fd;
};

static void hear_answer(struct egress_request *request, const struct egress_message *message,
                        int fd)
{
    struct call *call = container_of(request, struct call, request);
    call->answer = *message;
    call->fd = fd;
    egress_forget(request);
    waitq_wake_all(&call->queue, WAIT_ALL_EVENTS);
}

int egress_call(struct task *task, struct egress_message *message, int *fd)
{
    struct call call = {.request.hear = hear_answer, .fd = -1};
    waitq_init(&call.queue);
    int err = egress_ask(&call.request, *message);
    while (err == 0 && call.request.id)
        err = waitq_wait_killable(&call.queue, task);
    if (!message->id && (err < 0 || call.answer.error))
        egress_release(call.request.id ? call.request.id : call.answer.id);
    egress_forget(&call.request);
    *message = call.answer;
    if (fd)
        *fd = call.fd;
    return err < 0 ? err : -call.answer.error;
}

void egress_release(uint64_t id)
{
    if (id)
        IGNORE(post(&(struct egress_message){.id = id, .type = EGRESS_RESET}, -1));
}

static int read_hello(int fd)
{
    AUTO(mem) struct egress_hello *greeting = MEM_NEW(struct egress_hello);
    if (!greeting)
        return -ENOMEM;
    int64_t length = host_receive(fd, greeting, sizeof(*greeting), NULL, NULL, true);
    if (length != sizeof(*greeting) || greeting->socket_count > EGRESS_SOCKETS_MAX)
        return length < 0 ? (int)length : -EPROTO;
    mem_free(hello);
    hello = TAKE(greeting);
    return 0;
}

static void dispatch(const struct egress_message *message, int fd)
{
    if (message->type == EGRESS_INBOUND && fd >= 0) {
        tcp_take_inbound(message, fd);
        return;
    }
    if (message->type == EGRESS_NEWS)
        IGNORE(read_hello(fd));
    hash_for_each_match (request, &requests, hash_u64(message->id), struct egress_request, node) {
        if (request->id == message->id) {
            request->hear(request, message, fd);
            return;
        }
    }
    egress_drop(message, fd);
}

static bool hear_one(void)
{
    struct egress_message message;
    int fd = -1;
    size_t count = 1;
    int64_t length = host_receive(channel_watch.fd, &message, sizeof(message), &fd, &count, false);
    if (length == -EAGAIN)
        return false;
    if (length == -EMFILE)
        message.error = ENFILE; /* The sentry's own table is full, not the guest's. */
    else if (length != sizeof(message))
        has_gone = true; /* The supervisor ends the sandbox, and it knows why. */
    if (has_gone)
        return false;
    dispatch(&message, count ? fd : -1);
    return true;
}

void egress_catch_up(void)
{
    while (hear_one())
        continue;
}

static void channel_ready(UNUSED struct watch *watch, UNUSED uint32_t poll_events)
{
    for (int heard = 0; heard < MESSAGES_PER_ROUND && hear_one(); heard++)
        continue;
    flush_outbox();
    await_channel();
}

int egress_start(int channel, bool is_container)
{
    shares_network = is_container;
    int err = is_container ? 0 : read_hello(channel);
    if (err < 0)
        return err;
    if (!is_container)
        interfaces_add_outside();
    channel_watch = (struct watch){.fd = channel, .ready = channel_ready};
    await_channel();
    return 0;
}
