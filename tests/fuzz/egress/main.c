/* Egress's loop, with the input as its sentry, its servers, its name server and its clock. The
 * sentry sends requests, stream bytes, datagrams and DNS queries. */
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

#include "egress/channel.c" /* NOLINT(bugprone-suspicious-include): to undo a hang-up */
#include "egress/config.h"
#include "egress/dns.h"
#include "egress/donation.h"
#include "egress/pipes.h"
#include "egress/proxy.h"
#include "egress/relay.h"
#include "egress/resolve.h"
#include "egress/udp.h"
#include "tests/fuzz/egress/network.h"

#define STEPS_MAX 48
#define IDS 4
#define FLOOD_BYTES (256 * KIB)
#define LAST_ROUNDS 3 /* of a long wait, in which every stream must end */
#define HTTPS_PORT 443

static struct rules policies[3], rules;
static struct input input;
static struct ends guests;
static int sentry, supervisor;
static unsigned step_count, last_round;
static jmp_buf end_of_input;

static struct egress_address pick_peer(void)
{
    static const uint16_t ports[] = {DNS_PORT, 80, HTTPS_PORT, 8080, 0};
    struct ip_address address = network_pick_address();
    return channel_address(&address, INPUT_PICK(&input, ports));
}

static void send_request(void)
{
    struct egress_message request = {.type = (uint32_t)input_take(&input, 1) % (EGRESS_NEWS + 1)};
    size_t choice = input_take(&input, 1);
    request.id = choice % IDS;
    request.flags = choice & 4 ? EGRESS_MAY_DETACH : 0;
    request.error = choice & 8 ? EBUSY : 0;
    request.index = (uint32_t)choice >> 4;
    if (request.type == EGRESS_CONNECT)
        request.peer = pick_peer();
    IGNORE(host_send(sentry, &request, sizeof(request), NULL, 0, false));
}

static void send_part(const int *fd, const void *head, size_t head_length)
{
    struct input part = input_part(&input);
    struct iovec pieces[] = {{(void *)head, head_length}, {(void *)part.bytes, part.left}};
    if (fd)
        sendmsg(*fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, MSG_DONTWAIT);
}

static void send_raw_request(void)
{
    send_part(&sentry, NULL, 0);
}

static void send_datagram(void)
{
    const int *fd = ends_pick(&guests, &input);
    struct egress_datagram head = {.peer = pick_peer()};
    send_part(fd, &head, sizeof(head));
}

static void use_end(struct ends *ends)
{
    static char flood[FLOOD_BYTES];
    int *fd = ends_pick(ends, &input);
    uint64_t use = input_take(&input, 1) % 8;
    if (use < 4)
        send_part(fd, NULL, 0);
    else if (fd && use == 4)
        host_call(SYS_recvfrom, *fd, flood, sizeof(flood), MSG_DONTWAIT);
    else if (fd && use == 5)
        shutdown(*fd, SHUT_WR);
    else if (fd && use == 6)
        host_close(fd_take(fd));
    else if (fd) /* Zeros would be 128K empty DNS queries, which take a second. */
        host_call(SYS_sendto, *fd, memset(flood, 1, sizeof(flood)), sizeof(flood), MSG_DONTWAIT);
}

static void act_as_guest(void)
{
    use_end(&guests);
}

static void act_as_server(void)
{
    use_end(&network.servers);
}

static void answer_lookup(void)
{
    network_answer_lookup();
}

static void pass_time(void)
{
    network.now_ns += (int64_t)input_take(&input, 1) * NS_PER_SEC / 4;
}

static void change_rules(void)
{
    rules = INPUT_PICK(&input, policies);
    streams_review(&rules);
    udp_review();
}

static void hear_egress(void)
{
    struct egress_message message;
    int fd;
    for (size_t count = 1; host_receive(sentry, &message, sizeof(message), &fd, &count, false) > 0;
         count = 1) {
        CHECK(message.error >= 0 && message.type >= EGRESS_RESET && message.type <= EGRESS_NEWS);
        if (count)
            ends_add(&guests, fd);
    }
}

static void wind_down(void)
{
    if (last_round++ == LAST_ROUNDS)
        longjmp(end_of_input, 1);
    while (network_answer_lookup())
        continue;
    host_close(fd_take(&sentry));
    ends_close(&guests);
    ends_close(&network.servers);
    network.now_ns += 3600 * NS_PER_SEC;
}

/* With a step's high bit, the next one comes before egress has seen it. */
static void take_steps(void)
{
    static void (*const steps[])(void) = {send_request,  act_as_guest,    act_as_server,
                                          send_datagram, answer_lookup,   pass_time,
                                          change_rules,  send_raw_request};
    if (!input.left || step_count >= STEPS_MAX) {
        input.left = 0;
        wind_down();
        return;
    }
    hear_egress();
    size_t choice;
    do {
        choice = input_take(&input, 1);
        steps[choice % ARRAY_SIZE(steps)]();
    } while (++step_count < STEPS_MAX && choice >> 7);
}

static bool is_proxied(const char *name)
{
    return proxy_applies(name, HTTPS_PORT);
}

static void parse_policies(void)
{
    static const char *const texts[] = {"no.w.test",       "192.0.2.7",    "a.test",
                                        "*.w.test:443",    "192.0.2.0/24", "localhost:8080",
                                        "[2001:db8::1]:80"};
    static struct rule parsed[ARRAY_SIZE(texts)];
    const size_t denied = 2;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        CHECK(!rule_parse(texts[i], &parsed[i]));
    policies[0] =
        (struct rules){NETWORK_NONE, parsed + denied, parsed, ARRAY_SIZE(texts) - denied, denied};
    policies[1] = (struct rules){NETWORK_PUBLIC, NULL, parsed, 0, denied};
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    int pair[2];
    IGNORE(signal(SIGPIPE, SIG_IGN));
    CHECK(dup2(STDERR_FILENO, EGRESS_CONTROL_FD) >= 0 &&
          socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
    CHECK(dup2(pair[0], EGRESS_CONTROL_FD) >= 0);
    supervisor = pair[1];
    parse_policies();
    network = (struct network){.input = &input, .rules = &rules, .idle = take_steps};
    policy = &rules;
    CHECK(event_loop_init() == 0 && resolve_init(&rules, NULL) == 0);
    dns_init(&rules, is_proxied);
    donations_keep();
    return 0;
}

/* Pipes are kept for later streams, unless they hold bytes. */
static void close_pipes(void)
{
    struct pipe *pipe = pipe_borrow();
    if (pipe) {
        close_pipes();
        pipe->length = 1;
        pipe_return(pipe);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int pair[2];
    const unsigned descriptors = descriptors_open().count;
    input = (struct input){bytes, size};
    size_t choice = input_take(&input, 1);
    rules = policies[choice % 2];
    CHECK(!proxy_configure(choice & 2 ? "user:word@" PROXY_ADDRESS ":3128" : NULL, ".w.test"));
    relay_set_descriptor_limit(choice & 4 ? 0 : UINT32_MAX);
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
    channel.fd = pair[0];
    sentry = pair[1];
    CHECK(event_watch_set(&channel, EPOLLIN) == 0);
    step_count = last_round = 0;
    if (!setjmp(end_of_input))
        event_loop_run();

    ends_close(&network.servers);
    for (char notice[EGRESS_CONTROL_BYTES_MAX];
         recv(supervisor, notice, sizeof(notice), MSG_DONTWAIT) > 0;)
        continue;
    CHECK(stream_count() == 0 && relay_count() == 0 && datagrams_count() == 0);
    if (descriptors_open().count > descriptors)
        close_pipes();
    CHECK(descriptors_open().count <= descriptors);
    return 0;
}
