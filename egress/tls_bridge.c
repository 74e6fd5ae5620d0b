/* Ends the guest's TLS and starts our own to the server.
 *
 * The guest's handshake is answered only once the server is verified, so no request exists before
 * that. A side's close_notify is passed on, and so is the lack of one. */
#include "egress/tls_bridge.h"

#include <limits.h>
#include <openssl/err.h>

#include "base/alloc.h"
#include "egress/authority.h"
#include "egress/http_filter.h"

struct tls_end {
    SSL *ssl;
    const char *who;
    bool ready;   /* the handshake is over */
    bool at_eof;  /* no more bytes will arrive */
    bool drained; /* and all that did have been passed on */
};

struct tls_bridge {
    struct tls_end guest, server;
    struct http_filter http;
    struct buffer *reason;
};

struct tls_bridge *tls_bridge_new(const char *name, struct buffer *reason)
{
    struct tls_bridge *bridge = MEM_NEW(struct tls_bridge);
    if (!bridge)
        return NULL;
    bridge->guest = (struct tls_end){.ssl = authority_face_guest(name), .who = "the guest"};
    bridge->server = (struct tls_end){.ssl = authority_face_server(name), .who = "the server"};
    bridge->reason = reason;
    http_filter_init(&bridge->http, name, true, reason);
    if (bridge->guest.ssl && bridge->server.ssl)
        return bridge;
    tls_bridge_free(bridge);
    return NULL;
}

void tls_bridge_free(struct tls_bridge *bridge)
{
    if (!bridge)
        return;
    SSL_free(bridge->guest.ssl);
    SSL_free(bridge->server.ssl);
    http_filter_cleanup(&bridge->http);
    mem_free(bridge);
}

static bool fail(struct tls_bridge *bridge, const struct tls_end *end)
{
    long verdict = SSL_get_verify_result(end->ssl);
    const char *cause = ERR_reason_error_string(ERR_peek_error());
    if (verdict != X509_V_OK)
        buffer_printf(bridge->reason,
                      "the server's certificate is not trusted (%s); set SSL_CERT_FILE on the host "
                      "if it has a private CA",
                      X509_verify_cert_error_string(verdict));
    else
        buffer_printf(bridge->reason, "TLS with %s failed: %s", end->who,
                      cause ? cause : "it broke off the handshake");
    return false;
}

static bool shake_hands(struct tls_bridge *bridge, struct tls_end *end)
{
    if (end->ready)
        return true;
    int result = SSL_do_handshake(end->ssl);
    end->ready = result == 1;
    return end->ready || (SSL_get_error(end->ssl, result) == SSL_ERROR_WANT_READ && !end->at_eof) ||
           fail(bridge, end);
}

/* Passes on what `from` has received. */
static bool forward(struct tls_bridge *bridge, struct tls_end *from, struct tls_end *to)
{
    while (!from->drained) {
        UNZEROED char plain[SSL3_RT_MAX_PLAIN_LENGTH];
        int result = SSL_read(from->ssl, plain, sizeof(plain));
        int error = SSL_get_error(from->ssl, result);
        if (error == SSL_ERROR_WANT_READ && !from->at_eof)
            break;
        if (result <= 0 && error != SSL_ERROR_WANT_READ && error != SSL_ERROR_ZERO_RETURN)
            return fail(bridge, from);
        from->drained = result <= 0;

        size_t length = (size_t)MAX(result, 0);
        AUTO(buffer) struct buffer out = {0};
        bool passed = from == &bridge->guest
                          ? http_filter_requests(&bridge->http, plain, length, &out) >= 0
                          : http_filter_responses(&bridge->http, plain, length, &out);
        if (!passed || out.failed)
            return false;
        if (out.length && SSL_write(to->ssl, out.data, (int)out.length) <= 0)
            return fail(bridge, to);
        if (error == SSL_ERROR_ZERO_RETURN && SSL_shutdown(to->ssl) < 0)
            return fail(bridge, to);
    }
    return true;
}

static bool advance(struct tls_bridge *bridge)
{
    struct tls_end *guest = &bridge->guest, *server = &bridge->server;
    if (!shake_hands(bridge, server) || (server->ready && !shake_hands(bridge, guest)))
        return false;
    return !guest->ready || (forward(bridge, guest, server) && forward(bridge, server, guest));
}

static void collect(const struct tls_end *end, struct buffer *out, bool done)
{
    BIO *pending = SSL_get_wbio(end->ssl);
    char *bytes;
    long length = BIO_get_mem_data(pending, &bytes);
    if (length <= 0)
        return;
    if (!done)
        buffer_append(out, bytes, (size_t)length);
    (void)BIO_reset(pending);
}

bool tls_bridge_feed(struct tls_bridge *bridge, bool from_guest, const void *bytes, size_t length,
                     struct inspect_output *output)
{
    struct tls_end *from = from_guest ? &bridge->guest : &bridge->server;
    BIO *received = SSL_get_rbio(from->ssl);
    ERR_clear_error();
    if (from->drained)
        return true;
    if (!bridge->guest.ready && BIO_ctrl_pending(received) > TLS_EARLY_BYTES_MAX) {
        buffer_printf(bridge->reason, "%s sent too much during the TLS handshake", from->who);
        return false;
    }
    if (!length)
        from->at_eof = true;
    else if (length > INT_MAX || BIO_write(received, bytes, (int)length) <= 0)
        return false;

    /* A guest may give up before the handshakes are over, which is no refusal. */
    if (bridge->guest.at_eof && !bridge->guest.ready) {
        bridge->guest.drained = bridge->server.drained = true;
        output->server_done = output->guest_done = true;
        return true;
    }
    bool passed = advance(bridge);
    collect(&bridge->guest, &output->to_guest, output->guest_done);
    collect(&bridge->server, &output->to_server, output->server_done);
    output->server_done |= bridge->guest.drained;
    output->guest_done |= bridge->server.drained;
    return passed;
}
