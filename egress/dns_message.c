/* DNS messages (RFC 1035), with EDNS (RFC 6891). A reply repeats the question byte for byte, since
 * resolvers that mix the case of a name expect it back. */
#include "egress/dns_message.h"

#include <sys/select.h> /* ares.h needs fd_set */

#include <ares.h>
#include <string.h>

/* Offsets in the header. */
enum {
    FLAGS = 2,
    QUESTIONS = 4,
    ANSWERS = 6,
    AUTHORITIES = 8,
    ADDITIONALS = 10
};
/* Offsets in an OPT record, and its size without options. */
enum {
    OPT_TYPE = 1,
    OPT_PAYLOAD = 3,
    OPT_VERSION = 6,
    OPT_DATA_LENGTH = 9,
    OPT_BYTES = 11
};

#define FLAG_REPLY 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define CODE_BITS 4 /* in the header; the rest is in the OPT record */
#define CODE_MASK 0xf
#define POINTER_TO_QUESTION (0xc000 | NS_HFIXEDSZ)
#define DATAGRAM_BYTES_MAX 4096
#define TIME_TO_LIVE_SECONDS 60

static uint16_t get16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

static void put16(struct buffer *buffer, size_t value)
{
    const uint8_t bytes[] = {(uint8_t)(value >> 8), (uint8_t)value};
    buffer_append(buffer, bytes, sizeof(bytes));
}

static int parse_extension(const uint8_t *record, size_t length, struct dns_query *query)
{
    if (length < OPT_BYTES || record[0] != 0 || get16(record + OPT_TYPE) != ns_t_opt ||
        get16(record + OPT_DATA_LENGTH) > length - OPT_BYTES)
        return ns_r_formerr;
    query->extended = true;
    size_t payload = MIN(get16(record + OPT_PAYLOAD), DATAGRAM_BYTES_MAX);
    query->reply_bytes_max = MAX(query->reply_bytes_max, payload);
    return record[OPT_VERSION] == 0 ? ns_r_noerror : ns_r_badvers;
}

int dns_query_parse(const uint8_t *message, size_t length, bool stream, struct dns_query *query)
{
    if (length < NS_HFIXEDSZ || length > NS_MAXMSG || get16(message + FLAGS) & FLAG_REPLY)
        return -1;
    *query = (struct dns_query){.head_length = NS_HFIXEDSZ,
                                .reply_bytes_max = stream ? NS_MAXMSG : NS_PACKETSZ};
    memcpy(query->head, message, NS_HFIXEDSZ);
    if (get16(message + FLAGS) & FLAG_OPCODE)
        return ns_r_notimpl;
    if (get16(message + QUESTIONS) != 1 || get16(message + ANSWERS) ||
        get16(message + AUTHORITIES) || get16(message + ADDITIONALS) > 1)
        return ns_r_formerr;

    /* c-ares escapes dots within labels and odd bytes, which makes the text no host name. */
    char *text;
    long encoded;
    if (ares_expand_name(message + NS_HFIXEDSZ, message, (int)length, &text, &encoded) !=
        ARES_SUCCESS)
        return ns_r_formerr;
    bool is_host_name = name_normalize(text, strlen(text), query->name);
    ares_free_string(text);
    size_t end = NS_HFIXEDSZ + (size_t)encoded + NS_QFIXEDSZ;
    bool compressed = is_host_name && (size_t)encoded != strlen(query->name) + 2;
    if (end > length || end > sizeof(query->head) || compressed)
        return ns_r_formerr;
    memcpy(query->head, message, end);
    query->head_length = end;
    query->type = get16(message + end - NS_QFIXEDSZ);

    int code = ns_r_noerror;
    if (get16(message + ADDITIONALS))
        code = parse_extension(message + end, length - end, query);
    if (code != ns_r_noerror)
        return code;
    if (get16(message + end - NS_INT16SZ) != ns_c_in)
        return ns_r_refused;
    return is_host_name ? ns_r_noerror : ns_r_nxdomain;
}

bool dns_reverse_address(const char *name, struct ip_address *address)
{
    char text[ADDRESS_TEXT_BYTES] = "";
    const char *suffix = strstr(name, ".i");
    size_t length = suffix ? (size_t)(suffix - name) : 0;
    if (suffix && strcmp(suffix, ".in-addr.arpa") == 0 && length < sizeof(text)) {
        memcpy(text, name, length);
        if (!address_parse(text, address))
            return false;
        const uint8_t *backwards = address->bytes + ADDRESS_IPV4_OFFSET;
        const uint8_t bytes[] = {backwards[3], backwards[2], backwards[1], backwards[0]};
        *address = address_from_ipv4(bytes);
        return true;
    }
    const size_t digits = ADDRESS_BITS / 4;
    if (length != 2 * digits - 1 || strcmp(name + length, ".ip6.arpa") != 0)
        return false;
    for (size_t i = 0, used = 0; i < digits; i++) {
        if (name[length - 2 * i] != '.')
            return false;
        if (i > 0 && i % 4 == 0)
            text[used++] = ':';
        text[used++] = name[length - 2 * i - 1];
    }
    return address_parse(text, address);
}

struct header {
    int code;
    bool truncated;
    uint16_t answers, authorities, additionals;
};

static void begin(struct buffer *reply, const struct dns_query *query, struct header header)
{
    size_t kept = get16(query->head + FLAGS) & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);
    put16(reply, get16(query->head));
    put16(reply, kept | FLAG_REPLY | FLAG_RECURSION_AVAILABLE |
                     (header.truncated ? FLAG_TRUNCATED : 0) | (header.code & CODE_MASK));
    put16(reply, query->head_length > NS_HFIXEDSZ);
    put16(reply, header.answers);
    put16(reply, header.authorities);
    put16(reply, header.additionals + (size_t)query->extended);
    buffer_append(reply, query->head + NS_HFIXEDSZ, query->head_length - NS_HFIXEDSZ);
}

/* Writes a reply around `records`, or a truncated one if they do not fit. */
static void compose(struct buffer *reply, const struct dns_query *query, struct header header,
                    const void *records, size_t length)
{
    if (query->head_length + length + (query->extended ? OPT_BYTES : 0) > query->reply_bytes_max)
        header = (struct header){.code = header.code, .truncated = true};
    begin(reply, query, header);
    if (length > 0 && !header.truncated)
        buffer_append(reply, records, length);
    if (!query->extended)
        return;
    buffer_append(reply, "", 1);
    put16(reply, ns_t_opt);
    put16(reply, DATAGRAM_BYTES_MAX);
    put16(reply, (size_t)header.code >> CODE_BITS << 8); /* and version 0 */
    put16(reply, 0);                                     /* flags */
    put16(reply, 0);                                     /* bytes of options */
}

void dns_reply_empty(struct buffer *reply, const struct dns_query *query, int code)
{
    compose(reply, query, (struct header){.code = code}, NULL, 0);
}

static void reply_record(struct buffer *reply, const struct dns_query *query, const void *data,
                         size_t length)
{
    AUTO(buffer) struct buffer record = {0};
    put16(&record, POINTER_TO_QUESTION);
    put16(&record, query->type);
    put16(&record, ns_c_in);
    put16(&record, 0);
    put16(&record, TIME_TO_LIVE_SECONDS);
    put16(&record, length);
    buffer_append(&record, data, length);
    if (record.failed)
        reply->failed = true;
    else
        compose(reply, query, (struct header){.answers = 1}, record.data, record.length);
}

void dns_reply_address(struct buffer *reply, const struct dns_query *query,
                       const struct ip_address *address)
{
    size_t offset = address_is_ipv4(address) ? ADDRESS_IPV4_OFFSET : 0;
    reply_record(reply, query, address->bytes + offset, sizeof(address->bytes) - offset);
}

void dns_reply_name(struct buffer *reply, const struct dns_query *query, const char *name)
{
    uint8_t labels[NS_MAXCDNAME];
    size_t length = strlen(name);
    memcpy(labels + 1, name, length + 1);
    for (size_t at = 0; at < length; at += labels[at] + 1U)
        labels[at] = (uint8_t)strcspn(name + at, ".");
    reply_record(reply, query, labels, length + 2);
}

void dns_reply_relayed(struct buffer *reply, const struct dns_query *query, const uint8_t *answer,
                       size_t length)
{
    /* c-ares has matched the question, so the records start where ours would, and the pointers in
     * them stay right. */
    size_t start = query->head_length;
    if (length < start || get16(answer + QUESTIONS) != 1 ||
        get16(answer + start - NS_QFIXEDSZ) != query->type) {
        dns_reply_empty(reply, query, ns_r_servfail);
        return;
    }
    struct header header = {.code = get16(answer + FLAGS) & CODE_MASK,
                            .answers = get16(answer + ANSWERS),
                            .authorities = get16(answer + AUTHORITIES),
                            .additionals = get16(answer + ADDITIONALS)};
    compose(reply, query, header, answer + start, length - start);
}
