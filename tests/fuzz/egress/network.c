/* The fake network. Functions named __wrap_ take the place of others by the linker's --wrap. */
#include "tests/fuzz/egress/network.h"

#include <ares.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "egress/synthetic.h"

#define LOOKUPS_MAX 16
#define ANSWERS_MAX 4

struct network network;

static struct lookup {
    ares_addrinfo_callback give_addresses;
    ares_callback give_reply;
    void *context;
} lookups[LOOKUPS_MAX];
static size_t lookup_count;

void ends_add(struct ends *ends, int fd)
{
    if (ends->count >= ENDS_MAX)
        host_close(ends->fds[ends->count % ENDS_MAX]);
    ends->fds[ends->count++ % ENDS_MAX] = fd;
}

int *ends_pick(struct ends *ends, struct input *input)
{
    size_t age = input_take(input, 1) % ENDS_MAX;
    int *fd = age < ends->count ? &ends->fds[(ends->count - 1 - age) % ENDS_MAX] : NULL;
    return fd && *fd >= 0 ? fd : NULL;
}

void ends_close(struct ends *ends)
{
    for (size_t i = 0; i < MIN(ends->count, ENDS_MAX); i++)
        host_close(ends->fds[i]);
    ends->count = 0;
}

struct ip_address network_pick_address(void)
{
    static const char *const texts[] = {"198.18.0.1", "a.test",    "b.w.test",    "no.w.test",
                                        "192.0.2.1",  "192.0.2.7", "1.2.3.4",     "127.0.0.1",
                                        "10.0.0.1",   "::1",       "2001:db8::1", "198.19.0.0"};
    struct ip_address address;
    size_t choice = input_take(network.input, 1) % (ARRAY_SIZE(texts) + 1);
    if (choice == ARRAY_SIZE(texts))
        input_fill(network.input, &address, sizeof(address));
    else if (!address_parse(texts[choice], &address))
        CHECK(synthetic_assign(texts[choice], &address, &(struct ip_address){0}) == 0);
    return address;
}

static int fake_socket(int type)
{
    int pair[2];
    CHECK(socketpair(AF_UNIX, type, 0, pair) == 0);
    ends_add(&network.servers, pair[1]);
    return pair[0];
}

static int fake_connect(const struct sockaddr *to)
{
    static const int results[] = {0, -EINPROGRESS, -EALREADY, -ECONNREFUSED};
    if (to->sa_family == AF_UNSPEC)
        return 0;
    struct ip_address address;
    struct ip_address proxy;
    uint16_t port = address_from_sockaddr(to, &address);
    CHECK(address_parse(PROXY_ADDRESS, &proxy));
    CHECK(address_equal(&address, &proxy) ||
          rules_check_address(network.rules, &address, port) == VERDICT_ALLOWED ||
          rules_check_resolved(network.rules, &address, port) == VERDICT_ALLOWED);
    CHECK(!synthetic_contains(&address));
    return INPUT_PICK(network.input, results);
}

int64_t fake_call(int64_t number, int64_t a, int64_t b, int64_t c, int64_t d, int64_t e, int64_t f)
{
    if (number == SYS_socket)
        return fake_socket((int)b);
    if (number == SYS_connect)
        return fake_connect((const struct sockaddr *)b);
    if (number != SYS_epoll_pwait)
        return host_call(number, a, b, c, d, e, f);
    int64_t count = d == 0 || d == 1 ? 0 : host_call(number, a, b, c, 0);
    if (d == 0 || d == 1) /* A timer is due. */
        network.now_ns += NS_PER_MS;
    else if (count == 0)
        network.idle();
    return count;
}

static void answer_addresses(const struct lookup *lookup)
{
    static const int failures[] = {ARES_ENOTFOUND, ARES_ENODATA, ARES_ETIMEOUT};
    struct ares_addrinfo_node nodes[ANSWERS_MAX];
    union ip_sockaddr addresses[ANSWERS_MAX];
    struct ares_addrinfo result = {0};
    size_t choice = input_take(network.input, 1);
    for (size_t i = 0; i < choice % ANSWERS_MAX; i++) {
        struct ip_address address = network_pick_address();
        address_to_sockaddr(&address, 0, &addresses[i]);
        nodes[i] = (struct ares_addrinfo_node){.ai_ttl = (int)choice / ANSWERS_MAX,
                                               .ai_family = addresses[i].any.sa_family,
                                               .ai_addr = &addresses[i].any,
                                               .ai_next = result.nodes};
        result.nodes = &nodes[i];
    }
    if (result.nodes)
        lookup->give_addresses(lookup->context, ARES_SUCCESS, 0, &result);
    else
        lookup->give_addresses(lookup->context, failures[choice % ARRAY_SIZE(failures)], 0, NULL);
}

static void answer(struct lookup lookup)
{
    if (lookup.give_addresses) {
        answer_addresses(&lookup);
        return;
    }
    struct input part = input_part(network.input);
    AUTO(mem) char *reply = part.left ? input_copy(part) : NULL;
    lookup.give_reply(lookup.context, ARES_SUCCESS, 0, (unsigned char *)reply, (int)part.left);
}

bool network_answer_lookup(void)
{
    if (!lookup_count)
        return false;
    struct lookup oldest = lookups[0];
    memmove(lookups, lookups + 1, --lookup_count * sizeof(oldest));
    answer(oldest);
    return true;
}

static void begin_lookup(const char *name, struct lookup lookup)
{
    CHECK(rules_check_lookup(network.rules, name) == VERDICT_ALLOWED);
    if (lookup_count == LOOKUPS_MAX)
        answer(lookup);
    else
        lookups[lookup_count++] = lookup;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wrap_socket(UNUSED int family, int type, UNUSED int protocol)
{
    return fake_socket(type);
}

int __wrap_connect(UNUSED int fd, const struct sockaddr *to, UNUSED socklen_t length)
{
    errno = -fake_connect(to);
    return errno ? -1 : 0;
}

void __wrap_ares_getaddrinfo(UNUSED ares_channel channel, const char *name,
                             UNUSED const char *service, UNUSED const void *hints,
                             ares_addrinfo_callback done, void *context)
{
    begin_lookup(name, (struct lookup){.give_addresses = done, .context = context});
}

void __wrap_ares_query(UNUSED ares_channel channel, const char *name, UNUSED int class,
                       UNUSED int type, ares_callback done, void *context)
{
    begin_lookup(name, (struct lookup){.give_reply = done, .context = context});
}

void __wrap_ares_freeaddrinfo(UNUSED struct ares_addrinfo *result)
{
}

int64_t __wrap_host_monotonic_ns(void)
{
    return network.now_ns;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
