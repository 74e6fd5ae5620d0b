/* Lookups through c-ares, on egress's loop. Lookups of one name share a query, and its addresses
 * are kept briefly. The policy is applied to each lookup, after that. */
#include "egress/resolve.h"

#include <sys/select.h> /* ares.h needs fd_set */

#include <ares.h>
#include <arpa/nameser.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/list.h"
#include "egress/loop.h"
#include "egress/refusal.h"

#define FIRST_TRY_MS 2000
#define TRIES 2
#define KEEP_SECONDS_MAX 10
#define NAMES_KEPT_MAX 1024
#define NAMES_MAX 2048 /* kept or being looked up */

struct host {
    struct hash_node node;
    struct list waiters;
    struct event_timer expiry; /* armed once the addresses are known */
    struct ip_address addresses[RESOLVE_MAX_ADDRESSES];
    size_t count;
    char name[NAME_BYTES];
};

struct lookup_state {
    struct lookup *lookup;
    struct list link; /* among a host's waiters */
    struct event_timer finish;
    int error;
    bool checked;
    uint16_t port;
};

struct server_socket {
    struct event_watch watch;
    struct list link;
};

struct records_request {
    void (*done)(void *context, const uint8_t *reply, size_t length);
    void *context;
};

static const struct rules *policy;
static ares_channel channel;
static struct hash_table hosts;
static struct list sockets = LIST_INITIALIZER(sockets);

static void retry_due(struct event_timer *timer);

static void schedule_retry(void)
{
    static struct event_timer retry = {.fire = retry_due};
    struct timeval wait;
    if (ares_timeout(channel, NULL, &wait))
        event_timer_arm(&retry, wait.tv_sec * NS_PER_SEC + wait.tv_usec * NS_PER_US);
    else
        event_timer_cancel(&retry);
}

static void retry_due(UNUSED struct event_timer *timer)
{
    ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    schedule_retry();
}

static void socket_ready(struct event_watch *watch, uint32_t events)
{
    ares_process_fd(channel, events & ~(uint32_t)EPOLLOUT ? watch->fd : ARES_SOCKET_BAD,
                    events & EPOLLOUT ? watch->fd : ARES_SOCKET_BAD);
    schedule_retry();
}

static struct server_socket *socket_for(int fd)
{
    list_for_each (known, &sockets, struct server_socket, link) {
        if (known->watch.fd == fd)
            return known;
    }
    struct server_socket *server = MEM_NEW(struct server_socket);
    if (server) {
        server->watch = (struct event_watch){.fd = fd, .ready = socket_ready};
        list_append(&sockets, &server->link);
    }
    return server;
}

/* The queries on a socket that cannot be watched time out. */
static void socket_changed(UNUSED void *data, ares_socket_t fd, int readable, int writable)
{
    struct server_socket *server = socket_for(fd);
    if (!server)
        return;
    if (readable || writable) {
        IGNORE(
            event_watch_set(&server->watch, (readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0)));
        return;
    }
    event_watch_stop(&server->watch);
    list_remove(&server->link);
    mem_free(server);
}

int resolve_init(const struct rules *rules, char *resolver_file)
{
    static char file_then_dns[] = "fb", dns_only[] = "b";
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = FIRST_TRY_MS,
        .tries = TRIES,
        .ndomains = 0, /* ares_getaddrinfo() searches in spite of the flag */
        .lookups = resolver_file ? dns_only : file_then_dns,
        .resolvconf_path = resolver_file,
        .sock_state_cb = socket_changed,
    };
    policy = rules;
    int status = ares_library_init(ARES_LIB_INIT_ALL);
    if (status == ARES_SUCCESS)
        status =
            ares_init_options(&channel, &options,
                              ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                  ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB |
                                  (resolver_file ? ARES_OPT_RESOLVCONF : 0));
    return status == ARES_SUCCESS ? 0 : -EIO;
}

/* Gives the waiter the addresses that it may have, and finishes it from the loop. */
static void hand_over(const struct host *host, int error, struct lookup_state *state)
{
    struct lookup *lookup = state->lookup;
    for (size_t i = 0; i < host->count; i++) {
        const struct ip_address *address = &host->addresses[i];
        if (!state->checked ||
            rules_check_resolved(policy, address, state->port) == VERDICT_ALLOWED)
            lookup->addresses[lookup->count++] = *address;
    }
    if (host->count > 0 && lookup->count == 0) {
        refusal_report(rules_check_resolved(policy, host->addresses, state->port), host->name,
                       host->addresses, state->port);
        error = -EACCES;
    }
    state->error = error;
    list_remove(&state->link);
    event_timer_arm(&state->finish, 0);
}

static void host_expire(struct event_timer *timer)
{
    struct host *host = container_of(timer, struct host, expiry);
    hash_remove(&hosts, &host->node);
    mem_free(host);
}

/* Adds those of one family, up to half of the room, so that neither crowds the other out. Returns
 * `keep_seconds`, lowered to their time to live. */
static int host_add(struct host *host, const struct ares_addrinfo *result, int family,
                    int keep_seconds)
{
    size_t limit = host->count + RESOLVE_MAX_ADDRESSES / 2;
    for (const struct ares_addrinfo_node *node = result->nodes; node; node = node->ai_next) {
        if (node->ai_family != family || host->count == limit)
            continue;
        address_from_sockaddr(node->ai_addr, &host->addresses[host->count++]);
        keep_seconds = MIN(keep_seconds, node->ai_ttl);
    }
    return keep_seconds;
}

static void host_found(void *context, int status, UNUSED int timeouts, struct ares_addrinfo *result)
{
    struct host *host = context;
    int keep_seconds = KEEP_SECONDS_MAX;
    if (result) {
        keep_seconds = host_add(host, result, AF_INET, keep_seconds);
        keep_seconds = host_add(host, result, AF_INET6, keep_seconds);
        for (const struct ares_addrinfo_cname *alias = result->cnames; alias; alias = alias->next)
            keep_seconds = MIN(keep_seconds, alias->ttl);
        ares_freeaddrinfo(result);
    }
    int error = -EAGAIN;
    if (host->count > 0)
        error = 0;
    else if (status == ARES_ENOTFOUND)
        error = -ENOENT;
    else if (status == ARES_ENODATA || status == ARES_SUCCESS)
        error = -ENODATA;

    list_for_each_safe (state, &host->waiters, struct lookup_state, link)
        hand_over(host, error, state);
    if (error == 0 && keep_seconds > 0 && hosts.count <= NAMES_KEPT_MAX)
        event_timer_arm(&host->expiry, keep_seconds * NS_PER_SEC);
    else
        host_expire(&host->expiry);
}

static int wait_for_host(struct lookup_state *state, const char *name)
{
    size_t bytes = strlen(name) + 1;
    uint64_t hash = hash_bytes(name, bytes, 0);
    hash_for_each_match (known, &hosts, hash, struct host, node) {
        if (strcmp(known->name, name) != 0)
            continue;
        list_append(&known->waiters, &state->link);
        if (known->expiry.armed)
            hand_over(known, 0, state);
        return 0;
    }
    if (bytes > NAME_BYTES)
        return -ENAMETOOLONG;
    struct host *host = hosts.count < NAMES_MAX ? MEM_NEW(struct host) : NULL;
    if (!host)
        return -ENOBUFS;
    memcpy(host->name, name, bytes);
    host->expiry.fire = host_expire;
    list_init(&host->waiters);
    list_append(&host->waiters, &state->link);
    hash_insert(&hosts, &host->node, hash);

    /* Sorting would connect a socket to each address before the policy has seen it. */
    const struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    ares_getaddrinfo(channel, name, NULL, &hints, host_found, host);
    schedule_retry();
    return 0;
}

static void lookup_finish(struct event_timer *timer)
{
    const struct lookup_state *state = container_of(timer, struct lookup_state, finish);
    struct lookup *lookup = state->lookup;
    int error = state->error;
    resolve_cancel(lookup);
    lookup->done(lookup, error);
}

static int lookup_start(struct lookup *lookup, const char *name, bool checked, uint16_t port)
{
    struct lookup_state *state = mem_alloc(sizeof(*state));
    if (!state)
        return -ENOMEM;
    *state = (struct lookup_state){
        .lookup = lookup, .finish.fire = lookup_finish, .checked = checked, .port = port};
    list_init(&state->link);
    lookup->state = state;
    lookup->count = 0;
    int error = wait_for_host(state, name);
    if (error < 0)
        resolve_cancel(lookup);
    return error;
}

int resolve_start(struct lookup *lookup, const char *name)
{
    return lookup_start(lookup, name, false, 0);
}

int resolve_checked(struct lookup *lookup, const char *name, uint16_t port)
{
    enum verdict verdict = rules_check_name(policy, name, port);
    if (verdict == VERDICT_ALLOWED)
        return lookup_start(lookup, name, true, port);
    refusal_report(verdict, name, NULL, port);
    return -EACCES;
}

void resolve_cancel(struct lookup *lookup)
{
    struct lookup_state *state = TAKE(lookup->state);
    if (!state)
        return;
    list_remove(&state->link);
    event_timer_cancel(&state->finish);
    mem_free(state);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): c-ares sets the type */
static void records_found(void *context, UNUSED int status, UNUSED int timeouts,
                          unsigned char *reply, int length)
{
    AUTO(mem) struct records_request *request = context;
    request->done(request->context, reply, reply ? (size_t)length : 0);
}

void resolve_records(const char *name, uint16_t type,
                     void (*done)(void *context, const uint8_t *reply, size_t length),
                     void *context)
{
    struct records_request *request = mem_alloc(sizeof(*request));
    if (!request) {
        done(context, NULL, 0);
        return;
    }
    *request = (struct records_request){.done = done, .context = context};
    ares_query(channel, name, ns_c_in, type, records_found, request);
    schedule_retry();
}
