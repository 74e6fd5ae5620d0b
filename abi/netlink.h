/* Netlink, with its routing and socket diagnosis messages. */
#pragma once

#include <stdint.h>

#define LINUX_NETLINK_ROUTE 0
#define LINUX_NETLINK_SOCK_DIAG 4
#define LINUX_NETLINK_KOBJECT_UEVENT 15

#define LINUX_SOL_NETLINK 270
#define LINUX_NETLINK_ADD_MEMBERSHIP 1
#define LINUX_NETLINK_DROP_MEMBERSHIP 2
#define LINUX_NETLINK_PKTINFO 3
#define LINUX_NETLINK_BROADCAST_ERROR 4
#define LINUX_NETLINK_NO_ENOBUFS 5
#define LINUX_NETLINK_LIST_MEMBERSHIPS 9
#define LINUX_NETLINK_CAP_ACK 10
#define LINUX_NETLINK_EXT_ACK 11

#define LINUX_NLMSG_ERROR 2
#define LINUX_NLMSG_DONE 3
#define LINUX_NLMSG_MIN_TYPE 16
#define LINUX_NLM_F_REQUEST 0x1
#define LINUX_NLM_F_MULTI 0x2
#define LINUX_NLM_F_ACK 0x4
#define LINUX_NLM_F_CAPPED 0x100
#define LINUX_NLM_F_EXCL 0x200
#define LINUX_NLM_F_DUMP 0x300

#define LINUX_RTM_NEWLINK 16
#define LINUX_RTM_GETLINK 18
#define LINUX_RTM_SETLINK 19
#define LINUX_RTM_NEWADDR 20
#define LINUX_RTM_GETADDR 22
#define LINUX_RTM_NEWROUTE 24
#define LINUX_RTM_GETROUTE 26
#define LINUX_RTM_GETNEIGH 30
#define LINUX_RTM_KIND_MASK 3
#define LINUX_RTM_KIND_GET 2

#define LINUX_IFLA_ADDRESS 1
#define LINUX_IFLA_BROADCAST 2
#define LINUX_IFLA_IFNAME 3
#define LINUX_IFLA_MTU 4
#define LINUX_IFLA_QDISC 6
#define LINUX_IFLA_STATS 7
#define LINUX_IFLA_TXQLEN 13
#define LINUX_IFLA_OPERSTATE 16
#define LINUX_IFLA_LINKMODE 17
#define LINUX_IFLA_STATS64 23
#define LINUX_IFLA_GROUP 27
#define LINUX_IFA_ADDRESS 1
#define LINUX_IFA_LOCAL 2
#define LINUX_IFA_LABEL 3
#define LINUX_IFA_CACHEINFO 6
#define LINUX_IFA_F_PERMANENT 0x80
#define LINUX_RTA_DST 1
#define LINUX_RTA_OIF 4
#define LINUX_RTA_GATEWAY 5
#define LINUX_RTA_PRIORITY 6
#define LINUX_RTA_PREFSRC 7
#define LINUX_RTA_TABLE 15
#define LINUX_RT_SCOPE_UNIVERSE 0
#define LINUX_RT_SCOPE_LINK 253
#define LINUX_RT_SCOPE_HOST 254
#define LINUX_RT_TABLE_MAIN 254
#define LINUX_RT_TABLE_LOCAL 255
#define LINUX_RTPROT_KERNEL 2
#define LINUX_RTN_UNICAST 1
#define LINUX_RTN_LOCAL 2

#define LINUX_SOCK_DIAG_BY_FAMILY 20
#define LINUX_INET_DIAG_INFO 2
#define LINUX_INET_DIAG_SHUTDOWN 8
#define LINUX_INET_DIAG_SKV6ONLY 11
#define LINUX_UDIAG_SHOW_NAME 0x1
#define LINUX_UDIAG_SHOW_PEER 0x4
#define LINUX_UDIAG_SHOW_RQLEN 0x10
#define LINUX_UDIAG_SHOW_UID 0x40
#define LINUX_UNIX_DIAG_NAME 0
#define LINUX_UNIX_DIAG_PEER 2
#define LINUX_UNIX_DIAG_RQLEN 4
#define LINUX_UNIX_DIAG_SHUTDOWN 6
#define LINUX_UNIX_DIAG_UID 7

struct linux_sockaddr_nl {
    uint16_t family, padding;
    uint32_t port, groups;
};

struct linux_nlmsghdr {
    uint32_t length;
    uint16_t type, flags;
    uint32_t sequence, port;
};

struct linux_nlattr {
    uint16_t length, type;
};

struct linux_ifinfomsg {
    uint8_t family, padding;
    uint16_t type;
    int32_t index;
    uint32_t flags, change;
};

struct linux_ifaddrmsg {
    uint8_t family, prefix_length, flags, scope;
    uint32_t index;
};

struct linux_rtmsg {
    uint8_t family, destination_length, source_length, tos, table, protocol, scope, type;
    uint32_t flags;
};

struct linux_inet_diag_id {
    uint16_t local_port, remote_port; /* big-endian */
    uint8_t local[16], remote[16];
    uint32_t ifindex, cookie[2];
};

struct linux_inet_diag_request {
    uint8_t family, protocol, extensions, padding;
    uint32_t states;
    struct linux_inet_diag_id id;
};

struct linux_inet_diag_msg {
    uint8_t family, state, timer, retransmits;
    struct linux_inet_diag_id id;
    uint32_t expires, receive_queue, send_queue, uid, inode;
};

struct linux_unix_diag_request {
    uint8_t family, protocol;
    uint16_t padding;
    uint32_t states, inode, show, cookie[2];
};

struct linux_unix_diag_msg {
    uint8_t family, type, state, padding;
    uint32_t inode, cookie[2];
};
