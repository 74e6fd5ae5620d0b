/* The swap and the mask, on the HTTP inside an opened TLS connection. */
#include <string.h>

#include "egress/http_filter.h"
#include "egress/inspect.h"
#include "syscall-tests/testing.h"
#include "tests/unit/caps.h"

#define VALUE "real-value"
#define STARS "**********"
#define GET "GET / HTTP/1.1\r\nHost: api.test\r\n"
#define END "Accept-Encoding: identity\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define SWITCH "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

static struct http_filter filter;
static struct buffer reason, sent, received;

static int hang_up(UNUSED void **state)
{
    http_filter_cleanup(&filter);
    buffer_cleanup(&reason);
    buffer_cleanup(&sent);
    buffer_cleanup(&received);
    return 0;
}

static void ask(const char *name, const char *request)
{
    hang_up(NULL);
    http_filter_init(&filter, name, true, &reason);
    assert_int_equal(http_filter_requests(&filter, request, strlen(request), &sent),
                     strlen(request));
}

static bool answer(const char *response, size_t step)
{
    for (size_t at = 0, length = strlen(response); at < length; at += step)
        if (!http_filter_responses(&filter, response + at, MIN(step, length - at), &received))
            return false;
    return true;
}

static void expect_answer(const char *request, const char *response, const char *expected)
{
    for (size_t step = 1; step <= strlen(response); step++) {
        ask("api.test", request);
        assert_true(answer(response, step));
        assert_string_equal(received.data, expected ? expected : response);
    }
}

TEST(only_headers_for_the_right_host_are_swapped)
{
    ask("api.test", "POST /FIRST HTTP/1.1\r\nHost: api.test\r\nA: FIRST,SECOND,FIRST\r\n"
                    "Accept-Encoding: gzip\r\nContent-Length: 5\r\n\r\nFIRST");
    assert_string_equal(sent.data, "POST /FIRST HTTP/1.1\r\nHost: api.test\r\nA: " VALUE
                                   ",SECOND," VALUE "\r\nContent-Length: 5\r\n" END "FIRST");
    ask("x.wild.test", "GET / HTTP/1.0\r\nA: FIRST SECOND\r\n\r\n");
    assert_string_equal(sent.data, "GET / HTTP/1.0\r\nA: FIRST value-of-another\r\n" END);
    assert_false(secrets_exist_for("wild.test"));
    assert_false(secrets_exist_for("notwild.test"));
    assert_false(secrets_exist_for("x.api.test"));
}

TEST(basic_credentials_are_swapped_and_masked)
{
    /* "me:FIRST", then "me:real-value". */
    ask("api.test", GET "Authorization: Basic bWU6RklSU1Q=\r\n\r\n");
    assert_string_equal(sent.data, GET "Authorization: Basic bWU6cmVhbC12YWx1ZQ==\r\n" END);
    /* The users "me", "you" and "them" put the value at each place in a group. */
    expect_answer(GET "\r\n",
                  OK "\r\nbWU6cmVhbC12YWx1ZQ== eW91OnJlYWwtdmFsdWU= dGhlbTpyZWFsLXZhbHVl\n",
                  OK "\r\nbWU6**************== eW91O**************= dGhlbT**************\n");
}

TEST(echoes_are_masked_however_they_are_split)
{
    expect_answer(GET "\r\n",
                  "HTTP/1.1 401 " VALUE "\r\nA: " VALUE "\r\nContent-Length: 11\r\n\r\n<" VALUE,
                  "HTTP/1.1 401 " STARS "\r\nA: " STARS "\r\nContent-Length: 11\r\n\r\n<" STARS);
    expect_answer(GET "\r\n",
                  OK "Transfer-Encoding: chunked\r\n\r\n3;" VALUE "\r\nrea\r\n7\r\nl-value\r\n"
                     "0\r\nA: " VALUE "\r\n\r\n",
                  OK "Transfer-Encoding: chunked\r\n\r\na\r\n" STARS "\r\n0\r\nA: " STARS
                     "\r\n\r\n");
    expect_answer(GET "\r\n", OK "\r\nreal-value-of-another\n", OK "\r\n*********************\n");
    expect_answer(GET "Upgrade: websocket\r\n\r\n", SWITCH "\x81\x0a" VALUE "\x81\x03rea",
                  SWITCH "\x81\x0a" STARS "\x81\x03rea");
}

TEST(what_is_held_back_tells_nothing)
{
    expect_answer(GET "\r\n", OK "\r\ndata: 1\n\nreal-", OK "\r\ndata: 1\n\n");
    expect_answer(GET "\r\n", OK "\r\ndata: 1\n\nfake-", OK "\r\ndata: 1\n\n");
    assert_true(http_filter_responses(&filter, "", 0, &received));
    assert_string_equal(received.data, OK "\r\ndata: 1\n\nfake-");
}

TEST(responses_without_bodies_keep_the_connection_in_step)
{
    expect_answer("HEAD / HTTP/1.0\r\n\r\n" GET "\r\n" GET "\r\n",
                  OK "Transfer-Encoding: chunked\r\n\r\n"
                     "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n"
                     "HTTP/1.1 100 Continue\r\n\r\n" OK "Content-Length: 2\r\n\r\nhi",
                  NULL);
    assert_int_equal(filter.unanswered.length, 0);
}

TEST(responses_that_cannot_be_masked_are_refused)
{
    static const char *const responses[] = {
        OK "Content-Encoding: gzip\r\n\r\n" VALUE,
        OK "Transfer-Encoding: gzip\r\n\r\n" VALUE,
        OK "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n" VALUE,
        SWITCH VALUE,
        VALUE,
    };
    for (size_t i = 0; i < ARRAY_SIZE(responses); i++) {
        ask("api.test", GET "Upgrade: h2c\r\n\r\n");
        assert_false(answer(responses[i], 100));
        assert_int_equal(received.length, 0);
        assert_null(strstr(reason.data, VALUE));
    }
}

TEST(values_that_would_break_a_header_are_refused)
{
    assert_non_null(inspect_add_secret("THIRD", "two\r\nlines", "api.test"));
    assert_non_null(inspect_add_secret("THIRD", "short", "api.test"));
}

static void assert_request_is_refused(const char *request, const char *why)
{
    size_t before = sent.length;
    IGNORE(http_filter_requests(&filter, request, strlen(request), &sent));
    assert_non_null(strstr(reason.data, why));
    assert_int_equal(sent.length, before);
}

TEST(a_head_grows_to_at_most_256_kib)
{
    static char value[8 * KIB + 1];
    assert_null(inspect_add_secret("LONG", memset(value, 'v', 8 * KIB), "long.test"));
    AUTO(buffer) struct buffer request = {0};
    buffer_puts(&request, "GET / HTTP/1.0\r\nA: ");
    for (int i = 0; i < 31; i++)
        buffer_puts(&request, "LONG");
    buffer_puts(&request, "\r\n\r\n");
    ask("long.test", request.data);
    assert_true(sent.length > 248 * KIB);
    request.length -= 4;
    buffer_puts(&request, "LONG\r\n\r\n");
    assert_request_is_refused(request.data, "too long");
}

TEST(at_most_1024_requests_await_their_responses)
{
    static const char request[] = GET "\r\n";
    ask("api.test", request);
    for (int i = 1; i < 1024; i++)
        assert_int_equal(http_filter_requests(&filter, request, strlen(request), &sent),
                         strlen(request));
    assert_request_is_refused(request, "too many");
}

static int add_secrets(UNUSED void **state)
{
    return inspect_add_secret("FIRST", VALUE, "api.test") ||
           inspect_add_secret("SECOND", "value-of-another", "*.wild.test");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_headers_for_the_right_host_are_swapped),
        cmocka_unit_test(basic_credentials_are_swapped_and_masked),
        cmocka_unit_test(echoes_are_masked_however_they_are_split),
        cmocka_unit_test(what_is_held_back_tells_nothing),
        cmocka_unit_test(responses_without_bodies_keep_the_connection_in_step),
        cmocka_unit_test(responses_that_cannot_be_masked_are_refused),
        cmocka_unit_test(values_that_would_break_a_header_are_refused),
        cmocka_unit_test(a_head_grows_to_at_most_256_kib),
        cmocka_unit_test(at_most_1024_requests_await_their_responses),
    };
    cap_memory_and_cpu_time();
    return cmocka_run_group_tests(tests, add_secrets, hang_up);
}
