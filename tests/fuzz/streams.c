/* What egress reads inside a connection: TLS hellos, HTTP and WebSocket, and a proxy's reply.
 *
 * The first byte chooses the filter, and each part is one read. A server must never be asked for
 * another host than the one that was dialled, and the guest must never see a secret. */
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/alloc.h"
#include "egress/http_filter.h"
#include "egress/inspect.h"
#include "egress/proxy.h"
#include "tests/fuzz/support.h"

#define HOST "a.test"
#define SECRET_HOST "s.test"
#define SECRET "sesame-open"

static bool is_dialled_host(const char *name, size_t length)
{
    return length >= strlen(HOST) && strncasecmp(name, HOST, strlen(HOST)) == 0 &&
           strspn(name + strlen(HOST), ".:0123456789 \t") >= length - strlen(HOST);
}

/* A web server, as far as it chooses a site. */
struct server {
    bool in_host, has_other_host;
};

static int on_field(http_parser *parser, const char *name, size_t length)
{
    struct server *server = parser->data;
    server->in_host = length == strlen("Host") && strncasecmp(name, "Host", length) == 0;
    return 0;
}

static int on_value(http_parser *parser, const char *value, size_t length)
{
    struct server *server = parser->data;
    server->has_other_host |= server->in_host && !is_dialled_host(value, length);
    return 0;
}

static int on_head(http_parser *parser)
{
    const struct server *server = parser->data;
    CHECK(parser->http_major != 1 || !server->has_other_host);
    return parser->http_major == 1 ? 0 : -1;
}

static void serve_http(const struct buffer *stream)
{
    static const http_parser_settings settings = {
        .on_header_field = on_field, .on_header_value = on_value, .on_headers_complete = on_head};
    struct server server = {0};
    http_parser parser = {.data = &server};
    http_parser_init(&parser, HTTP_REQUEST);
    http_parser_execute(&parser, &settings, stream->data, stream->length);
}

static int on_hello(SSL *ssl, UNUSED int *alert, UNUSED void *unused)
{
    const size_t lengths_and_type = 5;
    const unsigned char *list;
    size_t length;
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &list, &length))
        CHECK(length >= lengths_and_type + strlen(HOST) &&
              strncasecmp((const char *)list + lengths_and_type, HOST, strlen(HOST)) == 0 &&
              length <= lengths_and_type + strlen(HOST "."));
    return SSL_CLIENT_HELLO_ERROR;
}

static void serve_tls(const struct buffer *stream)
{
    static SSL_CTX *context;
    if (!context) {
        context = SSL_CTX_new(TLS_server_method());
        SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
    }
    SSL *ssl = SSL_new(context);
    SSL_set_bio(ssl, BIO_new_mem_buf(stream->data, (int)stream->length), BIO_new(BIO_s_null()));
    SSL_accept(ssl);
    SSL_free(ssl);
    ERR_clear_error();
}

static void check_printable(const char *reason)
{
    for (; *reason; reason++)
        CHECK(*reason >= ' ' && *reason <= '~');
}

static void fuzz_name_check(struct input *input)
{
    struct inspect *inspect = inspect_new(HOST);
    struct inspect_output output = {0};
    enum inspect_verdict verdict = INSPECT_MORE;
    while (input->left && verdict != INSPECT_REFUSED && !output.server_done) {
        struct input part = input_part(input);
        AUTO(mem) char *bytes = input_copy(part);
        if (verdict == INSPECT_RAW)
            buffer_append(&output.to_server, bytes, part.left);
        else
            verdict = inspect_from_guest(inspect, bytes, part.left, &output);
    }
    if (verdict == INSPECT_REFUSED)
        check_printable(inspect_reason(inspect));
    else
        IGNORE(inspect_from_server(inspect, "", 0, &output));
    if (output.to_server.length && output.to_server.data[0] == SSL3_RT_HANDSHAKE)
        serve_tls(&output.to_server);
    else if (output.to_server.length)
        serve_http(&output.to_server);
    inspect_free(inspect);
    buffer_cleanup(&output.to_server);
    buffer_cleanup(&output.to_guest);
}

/* Inside TLS that egress has opened. A part that starts with '<' comes from the server. */
static void fuzz_secrets(struct input *input)
{
    AUTO(buffer) struct buffer reason = {0};
    AUTO(buffer) struct buffer to_server = {0};
    AUTO(buffer) struct buffer to_guest = {0};
    struct http_filter filter;
    http_filter_init(&filter, SECRET_HOST, true, &reason);
    for (bool goes_on = true; goes_on && input->left;) {
        struct input part = input_part(input);
        bool from_server = input_take(&part, 1) == '<';
        AUTO(mem) char *bytes = input_copy(part);
        goes_on = from_server
                      ? http_filter_responses(&filter, bytes, part.left, &to_guest) && part.left
                      : http_filter_requests(&filter, bytes, part.left, &to_server) >= 0;
    }
    http_filter_cleanup(&filter);
    /* Frames are masked one by one, and a server can spell anything across their heads. */
    CHECK(filter.websocket || !to_guest.length ||
          !memmem(to_guest.data, to_guest.length, SECRET, strlen(SECRET)));
    if (reason.length)
        check_printable(reason.data);
}

static void fuzz_proxy_reply(struct input *input)
{
    AUTO(mem) char *reply = input_text(*input);
    CHECK(proxy_reply(reply, input->left) <= (int64_t)input->left);
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
    CHECK(!inspect_add_secret("KEY", SECRET, SECRET_HOST));
    CHECK(!inspect_add_secret("OTHER", "another-secret", "*.other.test"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static void (*const parts[])(struct input *) = {fuzz_name_check, fuzz_secrets,
                                                    fuzz_proxy_reply};
    struct input input = {bytes, size};
    size_t before = mem_in_use();
    INPUT_PICK(&input, parts)(&input);
    CHECK(mem_in_use() == before);
    return 0;
}
