/* Answers the guest's DNS queries. No byte of a query is passed on: for an allowed name egress
 * asks its own question, made of the name in lower case and the type. */
#include "egress/dns.h"

#include "base/alloc.h"
#include "base/list.h"
#include "egress/audit.h"
#include "egress/dns_message.h"
#include "egress/refusal.h"
#include "egress/resolve.h"
#include "egress/synthetic.h"

#define QUESTIONS_MAX 2048 /* waiting for a server; more fail at once */
#define TYPE_SVCB 64
#define TYPE_HTTPS 65
#define FIRST_META_TYPE 128 /* from here to ANY: zone transfers and the like */

struct question {
    struct list link;
    struct dns_client *client; /* NULL once it has gone */
    struct dns_query query;
    struct lookup lookup;
};

static const struct rules *policy;
static bool (*is_proxied)(const char *name);
static struct list questions = LIST_INITIALIZER(questions);
static size_t question_count;
static bool serves_all;

void dns_init(const struct rules *rules, bool (*proxied)(const char *name))
{
    policy = rules;
    is_proxied = proxied;
}

void dns_serve_all(void)
{
    serves_all = true;
}

bool dns_serves(const struct ip_address *address, uint16_t port)
{
    return port == DNS_PORT && (serves_all || synthetic_is_resolver(address));
}

static void send_reply(struct dns_client *client, const struct buffer *reply)
{
    if (client && reply->length > 0 && !reply->failed)
        client->reply(client, (const uint8_t *)reply->data, reply->length);
}

static void question_finish(struct question *question, const struct buffer *reply)
{
    struct dns_client *client = question->client;
    if (client)
        client->waiting--;
    question_count--;
    list_remove(&question->link);
    mem_free(question);
    send_reply(client, reply);
}

/* Every name gets both families, whichever its server has: egress dials what there is. */
static void reply_synthetic(struct buffer *reply, const struct dns_query *query)
{
    struct ip_address ipv4;
    struct ip_address ipv6;
    if (synthetic_assign(query->name, &ipv4, &ipv6) < 0)
        dns_reply_empty(reply, query, ns_r_servfail);
    else
        dns_reply_address(reply, query, query->type == ns_t_a ? &ipv4 : &ipv6);
}

static void addresses_found(struct lookup *lookup, int error)
{
    struct question *question = container_of(lookup, struct question, lookup);
    AUTO(buffer) struct buffer reply = {0};
    if (error == 0)
        reply_synthetic(&reply, &question->query);
    else if (error == -ENODATA)
        dns_reply_empty(&reply, &question->query, ns_r_noerror);
    else
        dns_reply_empty(&reply, &question->query, error == -ENOENT ? ns_r_nxdomain : ns_r_servfail);
    question_finish(question, &reply);
}

static void records_found(void *context, const uint8_t *answer, size_t length)
{
    struct question *question = context;
    AUTO(buffer) struct buffer reply = {0};
    dns_reply_relayed(&reply, &question->query, answer, length);
    question_finish(question, &reply);
}

static bool wants_address(const struct dns_query *query)
{
    return query->type == ns_t_a || query->type == ns_t_aaaa;
}

static bool ask_server(struct dns_client *client, const struct dns_query *query)
{
    struct question *question = question_count < QUESTIONS_MAX ? MEM_NEW(struct question) : NULL;
    if (!question)
        return false;
    question->client = client;
    question->query = *query;
    question->lookup.done = addresses_found;
    list_append(&questions, &question->link);
    question_count++;
    client->waiting++;
    if (!wants_address(query))
        resolve_records(query->name, query->type, records_found, question);
    else if (resolve_start(&question->lookup, query->name) < 0)
        addresses_found(&question->lookup, -EAGAIN);
    return true;
}

/* Service bindings carry real addresses, and keys that would hide the TLS server name. */
static bool is_withheld(uint16_t type)
{
    return type == TYPE_SVCB || type == TYPE_HTTPS || (type >= FIRST_META_TYPE && type <= ns_t_any);
}

/* Leaves `reply` empty if the answer comes from a server. */
static void answer(struct dns_client *client, const struct dns_query *query, struct buffer *reply)
{
    struct ip_address address;
    bool reverse = dns_reverse_address(query->name, &address);
    if (reverse && synthetic_contains(&address)) {
        const char *name = synthetic_name(&address);
        if (name && query->type == ns_t_ptr)
            dns_reply_name(reply, query, name);
        else
            dns_reply_empty(reply, query, name ? ns_r_noerror : ns_r_nxdomain);
        return;
    }

    enum verdict verdict = rules_check_lookup(policy, query->name);
    /* The names of private addresses would map the host's own network. */
    if (reverse && verdict == VERDICT_ALLOWED && address_classify(&address) != ADDRESS_PUBLIC)
        verdict = rules_check_address(policy, &address, 0);
    if (verdict == VERDICT_ALLOWED)
        audit_lookup(query->name, query->type);
    if (verdict != VERDICT_ALLOWED) {
        if (reverse) /* Programs try these unasked, and do well without. */
            audit_refusal("unlisted", query->name, NULL, 0);
        else
            refusal_report(verdict, query->name, NULL, 0);
        /* The one failure that no resolver retries, and that lets a search list go on. */
        dns_reply_empty(reply, query, ns_r_nxdomain);
    } else if (is_withheld(query->type)) {
        dns_reply_empty(reply, query, ns_r_noerror);
    } else if (wants_address(query) && is_proxied && is_proxied(query->name)) {
        reply_synthetic(reply, query);
    } else if (!ask_server(client, query)) {
        dns_reply_empty(reply, query, ns_r_servfail);
    }
}

void dns_ask(struct dns_client *client, const uint8_t *message, size_t length)
{
    struct dns_query query;
    AUTO(buffer) struct buffer reply = {0};
    int code = dns_query_parse(message, length, client->stream, &query);
    if (code == ns_r_noerror)
        answer(client, &query, &reply);
    else if (code > 0)
        dns_reply_empty(&reply, &query, code);
    send_reply(client, &reply);
}

void dns_forget(struct dns_client *client)
{
    if (client->waiting == 0)
        return;
    list_for_each (question, &questions, struct question, link) {
        if (question->client == client)
            question->client = NULL;
    }
    client->waiting = 0;
}
