/* The stream filters, in memory: the name check, and the TLS that --secret opens. */
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "egress/authority.h"
#include "egress/inspect.h"
#include "syscall-tests/testing.h"
#include "tests/unit/caps.h"

#define REQUEST(host) "GET / HTTP/1.1\r\nHost: " host "\r\n\r\n"
#define TEN "AAAAAAAAAA"
#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define UPGRADE "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\n"

static struct inspect *filter;
static struct inspect_output out;

static int hang_up(UNUSED void **state)
{
    inspect_free(TAKE(filter));
    buffer_cleanup(&out.to_server);
    buffer_cleanup(&out.to_guest);
    out = (struct inspect_output){0};
    return 0;
}

static void dial(const char *name)
{
    hang_up(NULL);
    filter = inspect_new(name);
    assert_non_null(filter);
    buffer_puts(&out.to_server, "");
}

/* Sends on a new connection, `step` bytes at a time, as the relay would. */
static enum inspect_verdict send_bytes(const char *bytes, size_t length, size_t step)
{
    enum inspect_verdict verdict = INSPECT_MORE;
    dial("a.test");
    for (size_t at = 0; at < length && verdict != INSPECT_REFUSED; at += step) {
        if (verdict == INSPECT_RAW)
            buffer_append(&out.to_server, bytes + at, MIN(step, length - at));
        else
            verdict = inspect_from_guest(filter, bytes + at, MIN(step, length - at), &out);
    }
    return verdict;
}

static void expect_passed(const char *text, enum inspect_verdict verdict, const char *received)
{
    for (size_t step = 1; step <= strlen(text); step++) {
        assert_int_equal(send_bytes(text, strlen(text), step), verdict);
        assert_string_equal(out.to_server.data, received ? received : text);
    }
}

static void expect_refused(const char *text, const char *reason)
{
    for (size_t step = 1; step <= strlen(text); step++) {
        assert_int_equal(send_bytes(text, strlen(text), step), INSPECT_REFUSED);
        if (!strstr(inspect_reason(filter), reason))
            fail_msg("%s: %s", text, inspect_reason(filter));
        assert_null(strstr(out.to_server.data, "b.test\r\n"));
    }
}

TEST(requests_for_the_dialled_host_pass)
{
    expect_passed(REQUEST("a.test") REQUEST("A.Test.:8080"), INSPECT_MORE, NULL);
    expect_passed("GET http://a.test:80/x HTTP/1.0\r\nEmpty: \r\n\r\n", INSPECT_MORE, NULL);
    expect_passed(POST "Content-Length: 32\r\n\r\n" REQUEST("b.test") REQUEST("a.test"),
                  INSPECT_MORE, NULL);
    expect_passed(POST "Transfer-Encoding: chunked\r\n\r\n1;x=y\r\nz\r\n0\r\nSum: 1\r\n\r\n",
                  INSPECT_MORE,
                  POST "Transfer-Encoding: chunked\r\n\r\n1\r\nz\r\n0\r\nSum: 1\r\n\r\n");
    assert_true(inspect_ignores_server(filter));
}

TEST(requests_for_another_host_are_refused)
{
    expect_refused(REQUEST("b.test"), "another host, \"b.test\"");
    expect_refused("\r\n" REQUEST("b.test"), "another host");
    expect_refused(REQUEST("a.test") REQUEST("b.test"), "another host");
    expect_refused(REQUEST("a.test.b.test"), "another host");
    expect_refused(REQUEST("a.test\r\n b.test"), "another host");
    expect_refused("GET / HTTP/1.1\nhOST:b.test\n\n", "another host");
    expect_refused("GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "another host");
    expect_refused("GET http://a.test@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "another host");
    expect_refused("CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n", "another host");
    expect_refused("GET http://b.test/\r\n\r\n", "another version");
    expect_refused(UPGRADE "Upgrade: websocket\r\n\r\n" REQUEST("b.test"), "another host");
    expect_refused(REQUEST("a.test\r\nHost: a.test"), "one Host");
    expect_refused("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "HTTP/2");
    expect_refused("GET\v/ HTTP/1.1\r\nHost: b.test\r\n\r\n", "HTTP request");
    expect_refused("GET\r/\fHTTP/1.1\r\nHost: b.test\r\n\r\n", "HTTP request");
    expect_refused("\f" REQUEST("b.test"), "HTTP request");
    expect_refused(TEN TEN TEN TEN TEN TEN TEN REQUEST("b.test"), "HTTP request");
}

TEST(ambiguous_requests_are_refused)
{
    expect_refused(POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "ambiguous");
    expect_refused(POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "ambiguous");
    expect_refused(POST "Transfer-Encoding: gzip, chunked\r\n\r\n", "ambiguous");
    expect_refused(POST "Content-Length: +1\r\n\r\n", "HTTP request");
    expect_refused(POST "Host : b.test\r\n\r\n", "HTTP request");
    expect_refused("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "ambiguous");
    expect_refused(POST "Transfer-Encoding: chunked\r\n\r\n0\r\nHost: b.test\r\n\r\n", "trailer");
}

TEST(other_protocols_pass_without_delay)
{
    expect_passed("SSH-2.0-OpenSSH_9.2 Debian\r\n", INSPECT_RAW, NULL);
    expect_passed("GET key\r\n", INSPECT_RAW, NULL);
    expect_passed("ping", INSPECT_MORE, NULL);
    expect_passed(UPGRADE "Upgrade: websocket\r\n\r\n\x81\x02hi", INSPECT_RAW, NULL);
    expect_passed(UPGRADE "Upgrade: h2c\r\n\r\n", INSPECT_MORE, UPGRADE "\r\n");
    assert_int_equal(send_bytes("\0\0\0\x08\x04\xd2\x16\x2f", 8, 8), INSPECT_RAW);
    assert_int_equal(out.to_server.length, 8);
}

TEST(a_greeting_does_not_end_the_check)
{
    dial("a.test");
    assert_int_equal(inspect_from_server(filter, "220 hi\r\n", 8, &out), INSPECT_MORE);
    assert_string_equal(out.to_guest.data, "220 hi\r\n");
    assert_int_equal(inspect_from_guest(filter, REQUEST("b.test"), 32, &out), INSPECT_REFUSED);
}

TEST(secrets_stay_out_of_plain_http)
{
    static const char request[] = REQUEST("api.test\r\nKey: PLACEHOLDER");
    dial("api.test");
    assert_int_equal(inspect_from_guest(filter, request, strlen(request), &out), INSPECT_MORE);
    assert_string_equal(out.to_server.data, request);
}

/* The hello of a real client, in records of at most `record_bytes`. */
static void make_hello(const char *name, size_t record_bytes, struct buffer *hello)
{
    char whole[4096];
    SSL *client = authority_face_server(name);
    assert_int_equal(SSL_do_handshake(client), -1);
    size_t length = (size_t)BIO_read(SSL_get_wbio(client), whole, sizeof(whole));
    for (size_t at = SSL3_RT_HEADER_LENGTH; at < length; at += record_bytes) {
        size_t part = MIN(record_bytes, length - at);
        buffer_append(hello, (char[]){whole[0], 3, 1, (char)(part >> 8), (char)part}, 5);
        buffer_append(hello, whole + at, part);
    }
    SSL_free(client);
}

TEST(the_tls_name_is_checked_however_it_is_split)
{
    for (size_t record_bytes = 1; record_bytes < 1000; record_bytes *= 3) {
        AUTO(buffer) struct buffer good = {0};
        AUTO(buffer) struct buffer bad = {0};
        make_hello("A.test", record_bytes, &good);
        make_hello("b.test", record_bytes, &bad);
        for (size_t step = 1; step < 5000; step *= 7) {
            assert_int_equal(send_bytes(good.data, good.length, step), INSPECT_RAW);
            assert_int_equal(out.to_server.length, good.length);
            assert_memory_equal(out.to_server.data, good.data, good.length);
            assert_int_equal(send_bytes(bad.data, bad.length, step), INSPECT_REFUSED);
            assert_int_equal(out.to_server.length, 0);
            assert_string_equal(inspect_reason(filter),
                                "its TLS hello names another host, \"b.test\"");
        }
    }
    assert_int_equal(send_bytes("\x16\3\1\0\5\1\0\0\1x", 10, 10), INSPECT_REFUSED);
    assert_int_equal(send_bytes("\x15\3\1\0\2\1\x5a", 7, 7), INSPECT_REFUSED);
}

static void deliver(struct buffer *bytes, SSL *to)
{
    BIO_write(SSL_get_rbio(to), bytes->data, (int)bytes->length);
    bytes->length = 0;
}

/* Moves bytes between two TLS ends and the filter, for more rounds than a handshake takes. */
static enum inspect_verdict exchange(SSL *guest, SSL *server)
{
    for (int round = 0; round < 16; round++) {
        char bytes[8192];
        SSL *end = round % 2 ? server : guest;
        deliver(end == guest ? &out.to_guest : &out.to_server, end);
        SSL_do_handshake(end);
        int length = BIO_read(SSL_get_wbio(end), bytes, sizeof(bytes));
        if (length > 0 && (end == guest ? inspect_from_guest : inspect_from_server)(
                              filter, bytes, (size_t)length, &out) != INSPECT_MORE)
            return INSPECT_REFUSED;
    }
    return INSPECT_MORE;
}

static void say(SSL *end, const char *text)
{
    assert_int_equal(SSL_write(end, text, (int)strlen(text)), strlen(text));
}

static void expect_heard(SSL *end, const char *text)
{
    char heard[1024] = {0};
    assert_true(SSL_read(end, heard, sizeof(heard) - 1) > 0);
    assert_string_equal(heard, text);
}

static SSL *trusted_server, *misnamed_server, *unknown_server;
static X509 *sandbox_ca;

static SSL *strict_guest(void)
{
    SSL *guest = authority_face_server("api.test");
    X509_STORE *store = X509_STORE_new();
    X509_STORE_add_cert(store, sandbox_ca);
    SSL_set0_verify_cert_store(guest, store);
    X509_VERIFY_PARAM_set_flags(SSL_get0_param(guest), X509_V_FLAG_X509_STRICT);
    return guest;
}

TEST(a_verified_server_gets_the_secret)
{
    SSL *guest = strict_guest();
    dial("api.test");
    assert_false(inspect_ignores_server(filter));
    assert_int_equal(exchange(guest, trusted_server), INSPECT_MORE);
    say(guest, REQUEST("api.test\r\nKey: PLACEHOLDER"));
    assert_int_equal(exchange(guest, trusted_server), INSPECT_MORE);
    expect_heard(trusted_server,
                 REQUEST("api.test\r\nKey: real-value\r\nAccept-Encoding: identity"));

    /* The guest closes its half, and still hears the answer. */
    assert_int_equal(SSL_shutdown(guest), 0);
    assert_int_equal(exchange(guest, trusted_server), INSPECT_MORE);
    assert_true(out.server_done && !out.guest_done);
    say(trusted_server, "HTTP/1.0 200 OK\r\n\r\nreal-value\n");
    SSL_shutdown(trusted_server);
    assert_int_equal(exchange(guest, trusted_server), INSPECT_MORE);
    expect_heard(guest, "HTTP/1.0 200 OK\r\n\r\n**********\n");
    assert_true(out.guest_done);
    SSL_free(guest);
}

TEST(an_unverified_server_gets_nothing)
{
    SSL *servers[] = {misnamed_server, unknown_server};
    for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
        SSL *guest = strict_guest();
        dial("api.test");
        assert_int_equal(exchange(guest, servers[i]), INSPECT_REFUSED);
        assert_non_null(strstr(inspect_reason(filter), "certificate is not trusted"));
        assert_int_equal(out.to_guest.length, 0);
        SSL_free(guest);
    }
}

TEST(an_http_head_has_at_most_80_kib)
{
    for (int extra = 0; extra <= 1; extra++) {
        AUTO(buffer) struct buffer head = {0};
        int padding = 80 * 1024 + extra - (int)strlen(POST "A: \r\n\r\n");
        buffer_printf(&head, POST "A: %0*d\r\n\r\n", padding, 0);
        assert_int_equal(send_bytes(head.data, head.length, 4 * KIB),
                         extra ? INSPECT_REFUSED : INSPECT_MORE);
    }
}

TEST(a_tls_hello_has_at_most_64_kib)
{
    /* Records of 1 KiB, with a hello that claims 16 MiB. */
    static const char record[KIB] = "\x16\3\1\3\xfb\1\xff\xff\xff";
    dial("a.test");
    for (int i = 0; i < 64; i++)
        assert_int_equal(inspect_from_guest(filter, record, KIB, &out), INSPECT_MORE);
    assert_int_equal(inspect_from_guest(filter, record, 1, &out), INSPECT_REFUSED);
    assert_int_equal(out.to_server.length, 0);
}

TEST(at_most_1_mib_waits_for_a_handshake)
{
    static const char early[4 * KIB];
    AUTO(buffer) struct buffer hello = {0};
    make_hello("api.test", 4 * KIB, &hello);
    dial("api.test");
    assert_int_equal(inspect_from_guest(filter, hello.data, hello.length, &out), INSPECT_MORE);
    size_t sent = 0;
    while (sent < 2 * MIB && inspect_from_guest(filter, early, sizeof(early), &out) == INSPECT_MORE)
        sent += sizeof(early);
    assert_in_range(sent, MIB, MIB + sizeof(early));
    assert_non_null(strstr(inspect_reason(filter), "too much"));
}

/* Three authorities in turn: one that the host does not know, one that it trusts, the sandbox's. */
static int make_authorities(UNUSED void **state)
{
    struct buffer pems[3] = {0};
    char path[64];
    int bundle = memfd_create("bundle", MFD_CLOEXEC);
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", bundle);
    assert_non_null(inspect_start(path, &pems[0]));
    unknown_server = authority_face_guest("api.test");
    assert_non_null(inspect_start(path, &pems[1]));
    trusted_server = authority_face_guest("api.test");
    misnamed_server = authority_face_guest("b.test");
    assert_int_equal(write(bundle, pems[1].data, pems[1].length), pems[1].length);
    assert_null(inspect_start(path, &pems[2]));
    assert_null(inspect_add_secret("PLACEHOLDER", "real-value", "api.test"));

    BIO *text = BIO_new_mem_buf(pems[2].data, -1);
    sandbox_ca = PEM_read_bio_X509(text, NULL, NULL, NULL);
    BIO_free(text);
    for (size_t i = 0; i < ARRAY_SIZE(pems); i++)
        buffer_cleanup(&pems[i]);
    return close(bundle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_for_the_dialled_host_pass),
        cmocka_unit_test(requests_for_another_host_are_refused),
        cmocka_unit_test(ambiguous_requests_are_refused),
        cmocka_unit_test(other_protocols_pass_without_delay),
        cmocka_unit_test(a_greeting_does_not_end_the_check),
        cmocka_unit_test(secrets_stay_out_of_plain_http),
        cmocka_unit_test(the_tls_name_is_checked_however_it_is_split),
        cmocka_unit_test(a_verified_server_gets_the_secret),
        cmocka_unit_test(an_unverified_server_gets_nothing),
        cmocka_unit_test(an_http_head_has_at_most_80_kib),
        cmocka_unit_test(a_tls_hello_has_at_most_64_kib),
        cmocka_unit_test(at_most_1_mib_waits_for_a_handshake),
    };
    cap_memory_and_cpu_time();
    return cmocka_run_group_tests(tests, make_authorities, hang_up);
}
