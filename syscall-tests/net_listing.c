/* How programs find interfaces and sockets: ioctls, netlink and /proc/net. */
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

#include "channels.h"

static unsigned long inode_of(int fd)
{
    struct stat status;
    assert_ok(fstat(fd, &status));
    return status.st_ino;
}

TEST(ioctls_describe_loopback)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct ifreq request = {.ifr_name = "lo"}, all[64];
    struct ifconf list = {.ifc_len = sizeof(all), .ifc_req = all};
    char name[IF_NAMESIZE];
    assert_int_equal(if_nametoindex("lo"), 1);
    assert_string_equal(if_indextoname(1, name), "lo");
    assert_ok(ioctl(fd, SIOCGIFFLAGS, &request));
    assert_int_equal(request.ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
    assert_ok(ioctl(fd, SIOCGIFNETMASK, &request));
    assert_int_equal(((struct sockaddr_in *)&request.ifr_netmask)->sin_addr.s_addr,
                     htonl(0xff000000));
    assert_ok(ioctl(fd, SIOCGIFCONF, &list));
    assert_string_equal(all[0].ifr_name, "lo");
    assert_int_equal(((struct sockaddr_in *)&all[0].ifr_addr)->sin_addr.s_addr,
                     htonl(INADDR_LOOPBACK));
    assert_fails(ioctl(fd, SIOCGIFMTU, &(struct ifreq){.ifr_name = "no such"}), ENODEV);
    assert_fails(ioctl(fd, SIOCGIFMTU, BAD_POINTER), EFAULT);
    assert_fails(ioctl(fd, TIOCGWINSZ, &request), ENOTTY);
    close_all(fd);
}

TEST(getifaddrs_finds_the_link_and_both_addresses)
{
    struct ifaddrs *all;
    unsigned families = 0;
    assert_ok(getifaddrs(&all));
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        if (strcmp(entry->ifa_name, "lo") == 0)
            families |= 1U << entry->ifa_addr->sa_family;
    }
    assert_int_equal(families, 1U << AF_PACKET | 1U << AF_INET | 1U << AF_INET6);
    freeifaddrs(all);
}

TEST(netlink_error_answers_the_request)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
    } request = {{sizeof(request), RTM_GETLINK, NLM_F_REQUEST, 77, 0}, {.ifi_index = 0x7fffffff}};
    struct {
        struct nlmsghdr header;
        struct nlmsgerr error;
    } answer;
    int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    assert_int_equal(write(fd, &request, sizeof(request)), sizeof(request));
    assert_int_equal(read(fd, &answer, sizeof(answer)), sizeof(answer));
    assert_int_equal(answer.header.nlmsg_type, NLMSG_ERROR);
    assert_int_equal(answer.header.nlmsg_seq, 77);
    assert_int_equal(answer.error.error, -ENODEV);
    assert_nothing_to_receive(fd);
    assert_fails(socket(AF_NETLINK, SOCK_STREAM, NETLINK_ROUTE), ESOCKTNOSUPPORT);
    close_all(fd);
}

/* Whether some line of the file has both texts. */
static bool has_line(const char *path, const char *first, const char *second)
{
    char line[512];
    bool found = false;
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    while (!found && fgets(line, sizeof(line), file))
        found = strstr(line, first) && strstr(line, second);
    assert_ok(fclose(file));
    return found;
}

TEST(proc_lists_sockets_with_address_state_and_inode)
{
    int ends[2];
    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    const struct {
        int fd;
        const char *path, *before_port, *after_port;
    } rows[] = {
        {tcp_listener("127.0.0.1", 1), "/proc/net/tcp", "0100007F", "00000000:0000 0A"},
        {bound_socket("::1", SOCK_DGRAM), "/proc/net/udp6", "00000000000000000000000001000000",
         "00000000000000000000000000000000:0000 07"},
    };
    char text[128], inode[32], link[32] = "";
    for (size_t i = 0; i < 2; i++) {
        (void)snprintf(text, sizeof(text), "%s:%04X %s", rows[i].before_port,
                       local_port(rows[i].fd), rows[i].after_port);
        (void)snprintf(inode, sizeof(inode), " %lu ", inode_of(rows[i].fd));
        assert_true(has_line(rows[i].path, text, inode));
        close_all(rows[i].fd);
        assert_false(has_line(rows[i].path, text, inode));
    }
    (void)snprintf(inode, sizeof(inode), " %lu\n", inode_of(ends[0]));
    assert_true(has_line("/proc/net/unix", " 0005 03 ", inode));
    (void)snprintf(text, sizeof(text), "/proc/self/fd/%d", ends[0]);
    assert_ok(readlink(text, link, sizeof(link) - 1));
    (void)snprintf(text, sizeof(text), "socket:[%lu]", inode_of(ends[0]));
    assert_string_equal(link, text);
    close_all(ends[0], ends[1]);
}

TEST(socket_diagnosis_lists_a_listener)
{
    static _Alignas(struct nlmsghdr) char answer[32768];
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 wanted;
    } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 1, 0},
                 {AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN}};
    int listener = tcp_listener("127.0.0.1", 7), found = 0;
    int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
    assert_int_equal(write(fd, &request, sizeof(request)), sizeof(request));
    for (bool done = false; !done;) {
        ssize_t left = read(fd, answer, sizeof(answer));
        assert_true(left > 0);
        for (struct nlmsghdr *at = (struct nlmsghdr *)answer; NLMSG_OK(at, left);
             at = NLMSG_NEXT(at, left)) {
            const struct inet_diag_msg *entry = NLMSG_DATA(at);
            done = at->nlmsg_type != SOCK_DIAG_BY_FAMILY;
            found += !done && entry->idiag_inode == inode_of(listener) &&
                     entry->idiag_wqueue == 7 &&
                     ntohs(entry->id.idiag_sport) == local_port(listener);
        }
    }
    assert_int_equal(found, 1);
    close_all(listener, fd);
}

static bool enter_own_network(void)
{
    if (unshare(CLONE_NEWNET) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
        return false;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(fd, SIOCSIFFLAGS, &loopback) == 0 && close(fd) == 0;
}

/* Linux skips or repeats lines of a listing while other programs' sockets come and go. A child
 * tries first, as a host may give the namespace but not the right to set it up. */
static int keep_others_away(__attribute__((unused)) void **state)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(!enter_own_network());
    return wait_status(pid) == 0 && !enter_own_network();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ioctls_describe_loopback),
        cmocka_unit_test(getifaddrs_finds_the_link_and_both_addresses),
        cmocka_unit_test(netlink_error_answers_the_request),
        cmocka_unit_test(proc_lists_sockets_with_address_state_and_inode),
        cmocka_unit_test(socket_diagnosis_lists_a_listener),
    };
    return cmocka_run_group_tests(tests, keep_others_away, NULL);
}
