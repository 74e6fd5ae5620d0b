/* UDP over loopback. */
#include <netinet/udp.h>
#include <sys/time.h>
#include <time.h>

#include <linux/errqueue.h>

#include "channels.h"

static ssize_t send_to(int fd, const char *text, int flags, struct address address)
{
    return sendto(fd, text, strlen(text), flags, &address.any, address.length);
}

/* A socket, and another that is connected to it. */
static void udp_pair(const char *host, int *receiver, int *sender)
{
    *receiver = bound_socket(host, SOCK_DGRAM);
    *sender = bound_socket(host, SOCK_DGRAM);
    assert_ok(connect_to(*sender, local_address(*receiver)));
}

TEST(datagrams_keep_their_bounds_and_source)
{
    static char huge[65508];
    int receiver, sender;
    struct address from = {.length = sizeof(from.v6)};
    udp_pair("127.0.0.1", &receiver, &sender);
    assert_writes(sender, "first");
    assert_writes(sender, "");
    await_event(receiver, POLLIN);
    assert_int_equal(ioctl_int(receiver, FIONREAD), 5);
    assert_int_equal(recvfrom(receiver, huge, 2, MSG_TRUNC, &from.any, &from.length), 5);
    assert_address(from, local_address(sender));
    assert_reads(receiver, "");
    assert_fails(write(sender, huge, sizeof(huge)), EMSGSIZE);
    assert_int_equal(write(sender, huge, sizeof(huge) - 1), sizeof(huge) - 1);
    assert_int_equal(read(receiver, huge, sizeof(huge)), sizeof(huge) - 1);
    assert_fails(write(receiver, "x", 1), EDESTADDRREQ);
    assert_fails(send(sender, "x", 1, MSG_OOB), EOPNOTSUPP);
    assert_fails(send_to(sender, "x", 0, address_of("127.0.0.1", 0)), EINVAL);
    close_all(receiver, sender);
}

TEST(rare_options_are_kept)
{
    static const int options[][2] = {
        {SOL_SOCKET, SO_LOCK_FILTER},      {SOL_SOCKET, SO_NOFCS},
        {IPPROTO_IP, IP_PASSSEC},          {IPPROTO_IP, IP_RECVFRAGSIZE},
        {IPPROTO_IPV6, IPV6_RECVFRAGSIZE}, {IPPROTO_IPV6, IPV6_AUTOFLOWLABEL},
        {IPPROTO_UDP, UDP_NO_CHECK6_RX},   {IPPROTO_UDP, UDP_GRO}};
    int fd = bound_socket("::1", SOCK_DGRAM);
    for (size_t i = 0; i < sizeof(options) / sizeof(options[0]); i++) {
        int value = 0;
        assert_ok(setsockopt(fd, options[i][0], options[i][1], &(int){1}, sizeof(int)));
        assert_ok(getsockopt(fd, options[i][0], options[i][1], &value, &(socklen_t){sizeof(int)}));
        assert_int_equal(value, 1);
    }
    close_all(fd);
}

TEST(more_joins_sends_into_one_datagram)
{
    int receiver, sender;
    udp_pair("::1", &receiver, &sender);
    assert_int_equal(send(sender, "one", 3, MSG_MORE), 3);
    assert_nothing_to_receive(receiver);
    assert_writes(sender, "two");
    assert_reads(receiver, "onetwo");
    close_all(receiver, sender);
}

TEST(connected_socket_refuses_strangers_who_may_hear_of_it)
{
    int peer, connected, stranger = socket(AF_INET, SOCK_DGRAM, 0);
    struct envelope in;
    udp_pair("127.0.0.1", &peer, &connected);
    assert_ok(connect_to(stranger, local_address(connected)));
    assert_writes(stranger, "x");
    assert_fails(read(stranger, in.data, 1), ECONNREFUSED);
    assert_nothing_to_receive(connected);

    assert_ok(
        connect(stranger, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)));
    assert_address(local_address(stranger), address_of("0.0.0.0", 0));
    set_option(stranger, IPPROTO_IP, IP_RECVERR, 1);
    assert_int_equal(send_to(stranger, "quoted", 0, local_address(connected)), 6);
    await_event(stranger, POLLERR);
    assert_int_equal(receive_envelope(stranger, &in, sizeof(in.control), MSG_ERRQUEUE), 6);
    const struct sock_extended_err *error = control_data(&in, IPPROTO_IP, IP_RECVERR);
    assert_int_equal(error->ee_errno, ECONNREFUSED);
    assert_int_equal(events_now(stranger), POLLOUT);
    close_all(peer, connected, stranger);
}

TEST(full_receiver_drops_what_follows)
{
    int receiver, sender, received = 0;
    char byte;
    udp_pair("127.0.0.1", &receiver, &sender);
    set_option(receiver, SOL_SOCKET, SO_RCVBUF, 4096);
    for (int i = 0; i < 100; i++)
        assert_writes(sender, "x");
    await_event(receiver, POLLIN);
    while (recv(receiver, &byte, 1, MSG_DONTWAIT) == 1)
        received++;
    assert_in_range(received, 1, 50);
    close_all(receiver, sender);
}

TEST(ipv4_control_messages_describe_the_datagram)
{
    int receiver, sender;
    struct envelope in;
    udp_pair("127.0.0.2", &receiver, &sender);
    set_option(receiver, IPPROTO_IP, IP_PKTINFO, 1);
    set_option(receiver, IPPROTO_IP, IP_RECVTTL, 1);
    set_option(receiver, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(receiver, SOL_SOCKET, SO_TIMESTAMP, 1);
    set_option(sender, IPPROTO_IP, IP_TOS, 0x10);
    assert_int_equal(send_with_control(sender, "x", IPPROTO_IP, IP_TTL, &(int){9}, sizeof(int)), 1);
    assert_int_equal(receive_envelope(receiver, &in, sizeof(in.control), 0), 1);
    const struct in_pktinfo *info = control_data(&in, IPPROTO_IP, IP_PKTINFO);
    assert_int_equal(ntohl(info->ipi_addr.s_addr), INADDR_LOOPBACK + 1);
    assert_int_equal(*(int *)control_data(&in, IPPROTO_IP, IP_TTL), 9);
    assert_int_equal(*(char *)control_data(&in, IPPROTO_IP, IP_TOS), 0x10);
    assert_true(((struct timeval *)control_data(&in, SOL_SOCKET, SCM_TIMESTAMP))->tv_sec > 0);
    close_all(receiver, sender);
}

TEST(ipv6_control_messages_are_cut_to_fit)
{
    int receiver, sender;
    struct envelope in;
    udp_pair("::1", &receiver, &sender);
    set_option(receiver, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1);
    set_option(receiver, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    set_option(sender, IPPROTO_IPV6, IPV6_UNICAST_HOPS, 7);
    assert_fails(send_with_control(sender, "x", IPPROTO_IPV6, IPV6_TCLASS, &(int){256}, 4), EINVAL);
    assert_int_equal(send_with_control(sender, "x", IPPROTO_IPV6, IPV6_TCLASS, &(int){32}, 4), 1);
    assert_int_equal(receive_envelope(receiver, &in, sizeof(in.control), MSG_PEEK), 1);
    assert_int_equal(*(int *)control_data(&in, IPPROTO_IPV6, IPV6_TCLASS), 32);
    assert_int_equal(receive_envelope(receiver, &in, CMSG_SPACE(sizeof(int)), 0), 1);
    assert_int_equal(*(int *)control_data(&in, IPPROTO_IPV6, IPV6_HOPLIMIT), 7);
    assert_int_equal(in.header.msg_flags, MSG_CTRUNC);
    close_all(receiver, sender);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(datagrams_keep_their_bounds_and_source),
        cmocka_unit_test(more_joins_sends_into_one_datagram),
        cmocka_unit_test(connected_socket_refuses_strangers_who_may_hear_of_it),
        cmocka_unit_test(rare_options_are_kept),
        cmocka_unit_test(full_receiver_drops_what_follows),
        cmocka_unit_test(ipv4_control_messages_describe_the_datagram),
        cmocka_unit_test(ipv6_control_messages_are_cut_to_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
