/* Channels: each has a thread that reads a request, checks its shape, resolves the file that it
 * names, and calls the handler. The sentry is assumed to be hostile. */
#include "gofer/serve.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "gofer/audit.h"
#include "gofer/volumes.h"

#define THREAD_STACK_BYTES (256 * KIB)

/* What must hold before a handler runs. */
enum need {
    NEED_NOTHING,
    NEED_DESCRIPTOR, /* one was sent */
    NEED_TREE,       /* `tree` is one */
    NEED_VOLUME,     /* or a volume */
    NEED_FILE,       /* `node` is a file that the policy shows */
    NEED_WRITABLE,   /* and lets the guest change */
};

static const struct {
    int64_t (*serve)(struct call *call);
    enum need need;
} operations[GOFER_OP_COUNT] = {
    [GOFER_SOCKET_PAIR] = {serve_socket_pair, NEED_NOTHING},
    [GOFER_MEMORY] = {serve_memory, NEED_NOTHING},
    [GOFER_MEMORY_READ_ONLY] = {serve_memory_read_only, NEED_DESCRIPTOR},
    [GOFER_STAT] = {serve_stat, NEED_FILE},
    [GOFER_WALK] = {serve_walk, NEED_FILE},
    [GOFER_LIST] = {serve_list, NEED_FILE},
    [GOFER_OPEN] = {serve_open, NEED_FILE},
    [GOFER_OPEN_MANY] = {serve_open_many, NEED_FILE},
    [GOFER_STAT_MANY] = {serve_stat_many, NEED_FILE},
    [GOFER_GET_XATTR] = {serve_get_xattr, NEED_FILE},
    [GOFER_LIST_XATTR] = {serve_list_xattr, NEED_FILE},
    [GOFER_USAGE] = {serve_usage, NEED_FILE},
    [GOFER_MAY_CHANGE] = {serve_may_change, NEED_FILE},
    [GOFER_CREATE] = {serve_create, NEED_WRITABLE},
    [GOFER_LINK] = {serve_link, NEED_WRITABLE},
    [GOFER_REMOVE] = {serve_remove, NEED_WRITABLE},
    [GOFER_RENAME] = {serve_rename, NEED_WRITABLE},
    [GOFER_SETATTR] = {serve_setattr, NEED_WRITABLE},
    [GOFER_SET_XATTR] = {serve_set_xattr, NEED_WRITABLE},
    [GOFER_SYNC] = {serve_sync, NEED_WRITABLE},
    [GOFER_LOCK] = {serve_lock, NEED_WRITABLE},
    [GOFER_TEST_LOCK] = {serve_test_lock, NEED_WRITABLE},
    [GOFER_WATCH] = {serve_watch, NEED_FILE},
    [GOFER_UNWATCH] = {serve_unwatch, NEED_TREE},
    [GOFER_EVENTS] = {serve_events, NEED_TREE},
    [GOFER_JOURNAL_OPEN] = {serve_journal_open, NEED_VOLUME},
    [GOFER_JOURNAL_WRITE] = {serve_journal_write, NEED_VOLUME},
    [GOFER_JOURNAL_REPLACE] = {serve_journal_replace, NEED_VOLUME},
    [GOFER_VOLUME_SYNC] = {serve_volume_sync, NEED_VOLUME},
    [GOFER_VOLUME_SEAL] = {serve_volume_seal, NEED_VOLUME},
    [GOFER_BLOB_OPEN] = {serve_blob_open, NEED_VOLUME},
    [GOFER_BLOB_REMOVE] = {serve_blob_remove, NEED_VOLUME},
};

struct channel {
    int socket;
    int64_t cpu;
    _Alignas(8) char request[GOFER_MESSAGE_MAX];
    _Alignas(8) char reply[GOFER_MESSAGE_MAX];
};

void *reply_space(struct call *call, size_t *room)
{
    *room = GOFER_MESSAGE_MAX - sizeof(*call->reply) - call->reply_length;
    return (char *)(call->reply + 1) + call->reply_length;
}

bool reply_add_data(struct call *call, const void *data, size_t length)
{
    size_t room;
    void *space = reply_space(call, &room);
    if (length > room)
        return false;
    memcpy(space, data, length);
    call->reply_length += length;
    return true;
}

static bool add_record(struct call *call, struct gofer_record record, const struct gofer_attr *attr,
                       const char *text, const void *bytes)
{
    size_t room;
    char *space = reply_space(call, &room);
    size_t text_at = sizeof(record) + (attr ? sizeof(*attr) : 0);
    size_t text_length = strlen(text);
    size_t byte_count = attr && bytes ? (size_t)attr->size : 0;
    record.length = (uint32_t)ALIGN_UP(text_at + text_length + 1 + byte_count, sizeof(uint64_t));
    record.has_bytes = bytes != NULL;
    record.has_attr = attr != NULL;
    if (record.length > room)
        return false;
    memset(space + record.length - sizeof(uint64_t), 0, sizeof(uint64_t));
    memcpy(space, &record, sizeof(record));
    if (attr)
        memcpy(space + sizeof(record), attr, sizeof(*attr));
    memcpy(space + text_at, text, text_length + 1);
    if (bytes)
        memcpy(space + text_at + text_length + 1, bytes, byte_count);
    call->reply_length += record.length;
    return true;
}

bool reply_add_entry(struct call *call, uint64_t ino, uint32_t type, const char *name)
{
    return add_record(call, (struct gofer_record){.ino = ino, .type = (uint16_t)type}, NULL, name,
                      NULL);
}

bool reply_add_file(struct call *call, const struct node *node, const char *text, const void *bytes)
{
    struct gofer_attr attr = node_describe(node);
    struct gofer_record record = {.ino = attr.id.ino, .type = attr.mode & S_IFMT};
    return add_record(call, record, &attr, text, bytes);
}

bool reply_add_node(struct call *call, const struct node *node, const char *text)
{
    return reply_add_file(call, node, text, NULL);
}

int reply_add_fd(struct call *call, int fd)
{
    if (fd < 0)
        return fd;
    assert(call->fd_count < ARRAY_SIZE(call->fds));
    call->fds[call->fd_count++] = fd;
    return 0;
}

static int split_request(struct call *call, size_t length)
{
    if (length < sizeof(*call->request))
        return -EPROTO;
    const char *at = (const char *)(call->request + 1);
    const char *end = (const char *)call->request + length;
    const char **texts[GOFER_TEXT_COUNT] = {&call->path, &call->name, &call->other_path,
                                            &call->other_name};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        const char *nul = memchr(at, '\0', MIN((size_t)(end - at), GOFER_PATH_MAX));
        if (!nul)
            return -EPROTO;
        *texts[i] = at;
        at = nul + 1;
    }
    call->data = at;
    call->data_length = (size_t)(end - at);
    return call->data_length <= GOFER_DATA_MAX ? 0 : -EPROTO;
}

static int find_file(struct call *call)
{
    const struct host_tree *tree = tree_at(call->request->tree);
    if (!tree)
        return -EPROTO;
    if (call->sent_fd >= 0)
        return node_from_descriptor(tree, call->sent_fd, &call->node);
    int err = node_resolve(tree, call->path, &call->node);
    if (err < 0)
        return err == -ENOENT || err == -ENOTDIR ? -ESTALE : err;
    struct gofer_id expected = call->request->expected;
    struct gofer_id found = call->node.attr.id;
    return !expected.ino || (expected.ino == found.ino && expected.dev == found.dev) ? 0 : -ESTALE;
}

static int meet_need(struct call *call, enum need need)
{
    switch (need) {
    case NEED_NOTHING:
        return 0;
    case NEED_DESCRIPTOR:
        return call->sent_fd >= 0 ? 0 : -EPROTO;
    case NEED_TREE:
        return tree_at(call->request->tree) ? 0 : -EPROTO;
    case NEED_VOLUME:
        return volume_at(call->request->tree) ? 0 : -EPROTO;
    default:
        break;
    }
    int err = find_file(call);
    return err == 0 && need == NEED_WRITABLE ? node_may_write(&call->node) : err;
}

static int64_t operate(struct call *call)
{
    uint32_t op = call->request->op;
    if (op >= GOFER_OP_COUNT || !operations[op].serve)
        return -EPROTO;
    int err = meet_need(call, operations[op].need);
    return err < 0 ? err : operations[op].serve(call);
}

static int64_t dispatch(struct call *call)
{
    return audit_serve(call, operate);
}

/* Never waits to send: a sentry that reads no replies only loses its channel. */
static bool send_reply(int socket, struct call *call)
{
    size_t length = sizeof(*call->reply) + call->reply_length;
    int64_t sent = host_send(socket, call->reply, length, call->fds, call->fd_count, false);
    if (sent < 0 && sent != -EAGAIN && sent != -EPIPE) {
        call->reply->result = sent == -ETOOMANYREFS ? -EMFILE : -ENOMEM;
        sent = host_send(socket, call->reply, sizeof(*call->reply), NULL, 0, false);
    }
    return sent > 0;
}

static bool serve_one(struct channel *channel, int64_t (*serve)(struct call *call))
{
    struct call call = {.request = (const struct gofer_request *)channel->request,
                        .reply = (struct gofer_reply *)channel->reply};
    size_t fd_count = 1;
    int64_t length = host_receive(channel->socket, channel->request, sizeof(channel->request),
                                  &call.sent_fd, &fd_count, true);
    if (length <= 0 && length != -EMSGSIZE && length != -EMFILE)
        return false;
    if (fd_count == 0)
        call.sent_fd = -1;

    *call.reply = (struct gofer_reply){0};
    int err = length < 0 ? -EPROTO : split_request(&call, (size_t)length);
    call.reply->result = err < 0 ? err : serve(&call);
    /* Before the reply, so that an unlinked file is gone by the time the guest goes on. */
    node_cleanup(&call.node);
    host_close(call.sent_fd);

    bool alive = send_reply(channel->socket, &call);
    while (call.fd_count)
        host_close(call.fds[--call.fd_count]);
    return alive;
}

static void *run_channel(void *argument)
{
    AUTO(mem) struct channel *channel = argument;
    if (channel->cpu >= 0 && channel->cpu < CPU_SETSIZE) {
        /* Sharing the caller's CPU only saves time, so a refusal is no error. */
        cpu_set_t cpus;
        CPU_ZERO(&cpus);
        CPU_SET((size_t)channel->cpu, &cpus);
        host_call(SYS_sched_setaffinity, 0, sizeof(cpus), &cpus);
    }
    while (serve_one(channel, dispatch))
        continue;
    host_close(channel->socket);
    return NULL;
}

static int start_thread(struct channel *channel)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int err = pthread_create(&thread, &attributes, run_channel, channel);
    pthread_attr_destroy(&attributes);
    return -err;
}

static int64_t serve_channel(struct call *call)
{
    static unsigned made;
    if (call->request->op != GOFER_CHANNEL)
        return -EPROTO;
    if (made == GOFER_CHANNELS_MAX)
        return -EMFILE;
    AUTO(mem) struct channel *channel = mem_alloc(sizeof(*channel));
    int64_t err = channel ? serve_socket_pair(call) : -ENOMEM;
    if (err < 0)
        return err;
    channel->socket = call->fds[1];
    channel->cpu = call->request->offset;
    err = start_thread(channel);
    if (err < 0)
        return err;
    IGNORE(TAKE(channel));
    call->fd_count = 1;
    made++;
    return 0;
}

bool serve_first_channel(void)
{
    static struct channel first;
    first.socket = GOFER_CHANNEL_FD;
    return serve_one(&first, serve_channel);
}
