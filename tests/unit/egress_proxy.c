/* The upstream proxy's settings and handshake. */
#include <string.h>

#include "egress/proxy.h"
#include "syscall-tests/testing.h"
#include "tests/unit/caps.h"

TEST(the_address_and_credentials_are_read)
{
    AUTO(buffer) struct buffer request = {0};
    assert_null(proxy_configure("http://me:p%40ss@[2001:db8::1]:3128/", NULL));
    assert_string_equal(proxy_host(), "2001:db8::1");
    assert_int_equal(proxy_port(), 3128);
    proxy_request("a.test", 443, &request);
    assert_string_equal(request.data, "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n"
                                      "Proxy-Authorization: Basic bWU6cEBzcw==\r\n\r\n");
    assert_null(proxy_configure("proxy.test", NULL));
    assert_int_equal(proxy_port(), 80);
    assert_non_null(proxy_configure("socks5://proxy.test", NULL));
    assert_non_null(proxy_configure("http://proxy.test:99999", NULL));
    assert_null(proxy_configure("", NULL));
    assert_false(proxy_applies("a.test", 443));
}

TEST(exceptions_go_direct)
{
    assert_null(
        proxy_configure("proxy.test", "A.test, .b.test,c.test:80,192.0.2.0/25,[2001:db8::2]"));
    const char *direct[] = {"a.test",      "x.a.test",  "b.test",   "192.0.2.127",
                            "2001:db8::2", "localhost", "127.0.0.9"};
    const char *proxied[] = {"xa.test", "c.test", "192.0.2.128", "2001:db8::3", "test"};
    for (size_t i = 0; i < ARRAY_SIZE(direct); i++)
        assert_false(proxy_applies(direct[i], 443));
    for (size_t i = 0; i < ARRAY_SIZE(proxied); i++)
        assert_true(proxy_applies(proxied[i], 443));
    assert_false(proxy_applies("c.test", 80));
    assert_null(proxy_configure("proxy.test", "*"));
    assert_false(proxy_applies("xa.test", 443));
}

static int64_t judge(const char *reply)
{
    return proxy_reply(reply, strlen(reply));
}

TEST(the_reply_ends_where_the_tunnel_starts)
{
    assert_int_equal(judge("HTTP/1.1 200 OK\r\n"), 0);
    assert_int_equal(judge("HTTP/1.1 200 OK\r\n\r\nSSH-2.0"), 19);
    assert_int_equal(judge("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nSSH-2.0"), 38);
    assert_int_equal(judge("HTTP/1.1 407 Who\r\n\r\n"), -EACCES);
    assert_int_equal(judge("HTTP/1.1 502 No\r\n\r\n"), -ECONNREFUSED);
    assert_int_equal(judge("SSH-2.0\r\n"), -EPROTO);
}

TEST(a_reply_has_at_most_16_kib)
{
    for (int extra = 0; extra <= 1; extra++) {
        AUTO(buffer) struct buffer reply = {0};
        int padding = 16 * 1024 + extra - (int)strlen("HTTP/1.1 200 OK\r\nA: \r\n\r\n");
        buffer_printf(&reply, "HTTP/1.1 200 OK\r\nA: %0*d\r\n\r\n", padding, 0);
        assert_int_equal(judge(reply.data), extra ? -EPROTO : 16 * 1024);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_address_and_credentials_are_read),
        cmocka_unit_test(exceptions_go_direct),
        cmocka_unit_test(the_reply_ends_where_the_tunnel_starts),
        cmocka_unit_test(a_reply_has_at_most_16_kib),
    };
    cap_memory_and_cpu_time();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
