/* The channels to the gofer. */
#include "sentry/fs/host/client.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "platform/platform.h"
#include "sentry/fs/host/host.h"

/* CPUs beyond this share channels, which is only slower. */
#define CPU_CHANNELS_MAX (GOFER_CHANNELS_MAX / 4)
#define SPARE_DESCRIPTORS_MAX 1024
#define DESCRIPTORS_PREPARED 4096

static int first_channel = -1;
/* The second socket serves while a reply is awaited on the first. */
static struct cpu_channel {
    int sockets[2]; /* each one more than its descriptor; 0 for none */
    char *message;  /* for a thread that waits without the kernel lock */
    bool is_busy;
} cpu_channels[CPU_CHANNELS_MAX];
static size_t spare_descriptors;
static _Alignas(8) char quick_message[GOFER_MESSAGE_MAX];

/* One round trip. The reply takes the request's place in `message`. */
struct exchange {
    int socket, sent_fd;
    char *message;
    size_t length;
    struct gofer_answer *answer;
};

int gofer_connect(int channel)
{
    struct rlimit files = {0};
    int err = (int)host_call(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &files);
    if (err < 0)
        return err;
    first_channel = channel;
    spare_descriptors = MIN(files.rlim_cur / 4, SPARE_DESCRIPTORS_MAX);
    /* Once there are threads, each growth of the descriptor table takes many milliseconds. */
    uint64_t highest = MIN(files.rlim_cur, DESCRIPTORS_PREPARED) - 1;
    host_close((int)host_call(SYS_fcntl, channel, F_DUPFD, highest));
    return 0;
}

size_t gofer_spare_descriptors(void)
{
    return spare_descriptors;
}

void gofer_answer_cleanup(struct gofer_answer *answer)
{
    while (answer->fd_count)
        host_close(answer->fds[--answer->fd_count]);
}

static int prepare(struct exchange *exchange, const struct gofer_query *query)
{
    static_assert(sizeof(query->request) + GOFER_TEXT_COUNT * GOFER_PATH_MAX + GOFER_DATA_MAX <=
                      GOFER_MESSAGE_MAX,
                  "the longest request must fit");
    char *at = mempcpy(exchange->message, &query->request, sizeof(query->request));
    for (size_t i = 0; i < GOFER_TEXT_COUNT; i++) {
        const char *text = query->texts[i] ? query->texts[i] : "";
        size_t size = strlen(text) + 1;
        if (size > GOFER_PATH_MAX)
            return -ENAMETOOLONG;
        at = mempcpy(at, text, size);
    }
    if (query->data_length > GOFER_DATA_MAX)
        return -E2BIG;
    if (query->data_length)
        at = mempcpy(at, query->data, query->data_length);
    exchange->length = (size_t)(at - exchange->message);
    exchange->sent_fd = query->sent ? query->sent->fd : -1;
    return 0;
}

static int send_request(const struct exchange *exchange)
{
    gofer_answer_cleanup(exchange->answer);
    exchange->answer->length = 0;
    int64_t sent = host_send(exchange->socket, exchange->message, exchange->length,
                             &exchange->sent_fd, exchange->sent_fd >= 0, true);
    return sent < 0 ? -EIO : 0;
}

static int64_t receive_reply(const struct exchange *exchange)
{
    struct gofer_answer *answer = exchange->answer;
    answer->fd_count = ARRAY_SIZE(answer->fds);
    int64_t length = host_receive(exchange->socket, exchange->message, GOFER_MESSAGE_MAX,
                                  answer->fds, &answer->fd_count, true);
    const struct gofer_reply *reply = (const struct gofer_reply *)exchange->message;
    if (length < (int64_t)sizeof(*reply))
        return length == -EMFILE ? -ENFILE : -EIO;
    answer->offset = reply->offset;
    answer->body = (const char *)(reply + 1);
    answer->length = (size_t)length - sizeof(*reply);
    return reply->result;
}

static int64_t run_exchange(void *argument)
{
    int err = send_request(argument);
    return err < 0 ? err : receive_reply(argument);
}

/* For a channel whose thread in the gofer shares our core. */
static int64_t run_exchange_here(struct exchange *exchange)
{
    platform_lend_cpu(true);
    int64_t result = run_exchange(exchange);
    platform_lend_cpu(false);
    return result;
}

static int64_t ask_on(int socket, const struct gofer_query *query, struct gofer_answer *answer)
{
    struct exchange exchange = {.socket = socket, .message = quick_message, .answer = answer};
    int err = prepare(&exchange, query);
    answer->as_of_ns = cache_now_ns();
    if (err < 0)
        return err;
    return query->goes_aside ? send_request(&exchange) : run_exchange_here(&exchange);
}

static int open_channel(int cpu)
{
    GOFER_ANSWER(answer);
    struct gofer_query query = {.request = {.op = GOFER_CHANNEL, .offset = cpu}};
    int err = (int)ask_on(first_channel, &query, &answer);
    return err < 0 ? err : fd_take(&answer.fds[0]);
}

static int64_t ask_unlocked(struct cpu_channel *channel, const struct gofer_query *query,
                            struct gofer_answer *answer)
{
    struct exchange exchange = {
        .socket = channel->sockets[0] - 1, .message = channel->message, .answer = answer};
    int64_t result = prepare(&exchange, query);
    if (result < 0)
        return result;
    answer->as_of_ns = cache_now_ns();
    channel->is_busy = true;
    struct fiber *fiber = kernel_unlock();
    result = run_exchange_here(&exchange);
    kernel_relock(fiber);
    channel->is_busy = false;
    return result;
}

static struct cpu_channel *channel_of(unsigned cpu)
{
    return &cpu_channels[cpu % CPU_CHANNELS_MAX];
}

bool gofer_is_free_aside(unsigned cpu)
{
    return !channel_of(cpu)->is_busy && channel_of(cpu) != channel_of((unsigned)sched_getcpu());
}

int64_t gofer_collect_aside(unsigned cpu, struct gofer_answer *answer)
{
    channel_of(cpu)->is_busy = false;
    return receive_reply(&(struct exchange){
        .socket = channel_of(cpu)->sockets[0] - 1, .message = quick_message, .answer = answer});
}

int64_t gofer_ask(const struct gofer_query *query, struct gofer_answer *answer)
{
    static const struct cpu_channel *oldest;
    loop_keep_cpu(); /* or the reply would wake it on an idle core */
    int cpu = query->goes_aside ? (int)query->aside_cpu : sched_getcpu();
    struct cpu_channel *channel = channel_of((unsigned)cpu);
    int *slot = &channel->sockets[channel->is_busy];
    int socket = *slot ? *slot - 1 : open_channel(cpu);
    if (socket < 0 && oldest && !oldest->is_busy && !query->goes_aside)
        return ask_on(oldest->sockets[0] - 1, query, answer);
    if (socket < 0)
        return socket;
    *slot = socket + 1;
    oldest = oldest ? oldest : channel;
    if (query->lets_others_run && !channel->message)
        channel->message = mem_alloc(GOFER_MESSAGE_MAX);
    if (query->lets_others_run && channel->message && !channel->is_busy)
        return ask_unlocked(channel, query, answer);
    int64_t result = ask_on(socket, query, answer);
    channel->is_busy |= query->goes_aside && result == 0;
    return result;
}

int64_t gofer_ask_slowly(struct gofer_lane *lane, const struct gofer_query *query,
                         struct gofer_answer *answer)
{
    if (!lane->message) {
        AUTO(mem) char *message = mem_alloc(GOFER_MESSAGE_MAX);
        lane->socket = message ? open_channel(-1) : -ENOMEM;
        if (lane->socket < 0)
            return lane->socket;
        lane->message = TAKE(message);
    }
    struct exchange exchange = {.socket = lane->socket, .message = lane->message, .answer = answer};
    int64_t result = prepare(&exchange, query);
    if (result == 0)
        result = fiber_offload(run_exchange, &exchange);
    answer->as_of_ns = cache_now_ns();
    return result;
}
