/* The messages between a supervisor and its clients, and the socket that carries them. */
#include "cli/named/wire.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define REASONS_MAX 64

static const char *const advice_keys[ADVICE_LINES] = {"advice", "more_advice"};

void wire_message_cleanup(struct wire_message *message)
{
    json_object_put(TAKE(message->body));
    while (message->fd_count)
        host_close(message->fds[--message->fd_count]);
}

struct json_object *wire_parse(const char *bytes, size_t length)
{
    struct json_tokener *tokener = length <= WIRE_BYTES_MAX ? json_tokener_new() : NULL;
    if (!tokener)
        return NULL;
    AUTO(object) struct json_object *body = json_tokener_parse_ex(tokener, bytes, (int)length);
    json_tokener_free(tokener);
    return json_object_is_type(body, json_type_object) ? TAKE(body) : NULL;
}

int wire_send(int socket, struct json_object *body, const int *fds, size_t fd_count, bool wait)
{
    AUTO(object) struct json_object *own = body ? body : json_object_new_object();
    size_t length = 0;
    const char *text = json_object_to_json_string_length(own, JSON_C_TO_STRING_PLAIN, &length);
    if (!own || !text || length > WIRE_BYTES_MAX)
        return own && text ? -EMSGSIZE : -ENOMEM;
    int64_t sent = host_send(socket, text, length, fds, fd_count, wait);
    return sent == -ECONNRESET ? -EPIPE : (int)MIN(sent, 0);
}

int wire_receive(int socket, struct wire_message *message)
{
    static char bytes[WIRE_BYTES_MAX];
    int64_t length = -ECONNRESET;
    /* A peer that left a message of ours unread puts an error ahead of its own last words. */
    for (int tries = 0; tries < 2 && length == -ECONNRESET; tries++) {
        message->fd_count = ARRAY_SIZE(message->fds);
        length =
            host_receive(socket, bytes, sizeof(bytes), message->fds, &message->fd_count, false);
    }
    if (length <= 0)
        return length ? (int)length : -EPIPE;
    message->body = wire_parse(bytes, (size_t)length);
    return message->body ? 0 : -EPROTO;
}

/* `call` is bind or connect. The address leads through a descriptor, and so is always short. */
static int socket_at(const char *directory, const char *name, int call)
{
    AUTO(fd) int place = (int)host_call(SYS_open, directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place < 0)
        return place;
    AUTO(fd)
    int fd = (int)host_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fd;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    IGNORE(
        snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", place, name));
    if (call == SYS_bind)
        unlinkat(place, name, 0);
    int err = (int)host_call(call, fd, &address, sizeof(address));
    return err < 0 ? err : fd_take(&fd);
}

int wire_listen(const char *directory, const char *name)
{
    AUTO(fd) int fd = socket_at(directory, name, SYS_bind);
    int err = fd < 0 ? fd : (int)host_call(SYS_listen, fd, SOMAXCONN);
    return err < 0 ? err : fd_take(&fd);
}

int wire_connect(const char *directory, const char *name)
{
    int fd = socket_at(directory, name, SYS_connect);
    if (fd >= 0)
        fcntl(fd, F_SETFL, 0);
    return fd;
}

bool wire_peer_is_us(int socket)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.uid == geteuid();
}

struct json_object *wire_get(const struct json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

const char *wire_text(const struct json_object *object, const char *key)
{
    struct json_object *value = wire_get(object, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

int64_t wire_number(const struct json_object *object, const char *key)
{
    const struct json_object *value = wire_get(object, key);
    return json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : 0;
}

struct json_object *wire_put_outcome(struct json_object *object, const struct outcome *outcome)
{
    object = json_put_text(object, "reason", outcome->reason);
    json_put_integer(object, "status", outcome->status);
    json_put_integer(object, "signal", outcome->signal);
    for (size_t i = 0; i < ADVICE_LINES && outcome->advice.lines[i][0]; i++)
        json_put_text(object, advice_keys[i], outcome->advice.lines[i]);
    return json_put_text(object, "message", outcome->message);
}

/* A reason outlives its message. */
static const char *keep_reason(const char *reason)
{
    static struct strings reasons;
    for (size_t i = 0; i < reasons.count; i++) {
        if (strcmp(reasons.items[i], reason) == 0)
            return reasons.items[i];
    }
    if (reasons.count == REASONS_MAX)
        return REASON_FAILED;
    strings_add(&reasons, text_format("%s", reason));
    return reasons.items[reasons.count - 1];
}

struct outcome wire_outcome(const struct json_object *object)
{
    struct outcome outcome = {0};
    const char *reason = wire_text(object, "reason");
    if (*reason)
        outcome_set(&outcome, keep_reason(reason), (uint8_t)wire_number(object, "status"), "%s",
                    wire_text(object, "message"));
    for (size_t i = 0; i < ADVICE_LINES; i++)
        IGNORE(snprintf(outcome.advice.lines[i], ADVICE_LINE_BYTES, "%s",
                        wire_text(object, advice_keys[i])));
    outcome.signal = (int)wire_number(object, "signal");
    return outcome;
}

const char *wire_layout(void)
{
    static const char *layout;
    if (!layout)
        layout = text_format(STOCKADE_VERSION "/%zu/%zu", sizeof(struct command_config),
                             sizeof(struct process_record));
    return layout;
}
