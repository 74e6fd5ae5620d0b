/* IPv4, IPv6, TCP, UDP and network interfaces. Ports in these structs are big-endian. */
#pragma once

#include <stdint.h>

#define LINUX_IPPROTO_IP 0
#define LINUX_IPPROTO_ICMP 1
#define LINUX_IPPROTO_TCP 6
#define LINUX_IPPROTO_UDP 17
#define LINUX_IPPROTO_IPV6 41
#define LINUX_IPPROTO_ICMPV6 58
#define LINUX_IPPROTO_UDPLITE 136
#define LINUX_IPPROTO_MAX 263

#define LINUX_IP_TOS 1
#define LINUX_IP_TTL 2
#define LINUX_IP_OPTIONS 4
#define LINUX_IP_RECVOPTS 6
#define LINUX_IP_RETOPTS 7
#define LINUX_IP_PKTINFO 8
#define LINUX_IP_MTU_DISCOVER 10
#define LINUX_IP_RECVERR 11
#define LINUX_IP_RECVTTL 12
#define LINUX_IP_RECVTOS 13
#define LINUX_IP_MTU 14
#define LINUX_IP_FREEBIND 15
#define LINUX_IP_RECVORIGDSTADDR 20
#define LINUX_IP_PASSSEC 18
#define LINUX_IP_MINTTL 21
#define LINUX_IP_RECVFRAGSIZE 25
#define LINUX_IP_RECVERR_RFC4884 26
#define LINUX_IP_BIND_ADDRESS_NO_PORT 24
#define LINUX_IP_MULTICAST_IF 32
#define LINUX_IP_MULTICAST_TTL 33
#define LINUX_IP_MULTICAST_LOOP 34
#define LINUX_IP_ADD_MEMBERSHIP 35
#define LINUX_IP_DROP_MEMBERSHIP 36
#define LINUX_IP_MULTICAST_ALL 49

#define LINUX_IPV6_MULTICAST_IF 17
#define LINUX_IPV6_UNICAST_HOPS 16
#define LINUX_IPV6_MULTICAST_HOPS 18
#define LINUX_IPV6_MULTICAST_LOOP 19
#define LINUX_IPV6_ADD_MEMBERSHIP 20
#define LINUX_IPV6_DROP_MEMBERSHIP 21
#define LINUX_IPV6_MTU_DISCOVER 23
#define LINUX_IPV6_MTU 24
#define LINUX_IPV6_RECVERR 25
#define LINUX_IPV6_V6ONLY 26
#define LINUX_IPV6_MULTICAST_ALL 29
#define LINUX_IPV6_RECVPKTINFO 49
#define LINUX_IPV6_PKTINFO 50
#define LINUX_IPV6_RECVHOPLIMIT 51
#define LINUX_IPV6_HOPLIMIT 52
#define LINUX_IPV6_RECVHOPOPTS 53
#define LINUX_IPV6_RECVRTHDR 56
#define LINUX_IPV6_RECVDSTOPTS 58
#define LINUX_IPV6_RECVPATHMTU 60
#define LINUX_IPV6_DONTFRAG 62
#define LINUX_IPV6_RECVTCLASS 66
#define LINUX_IPV6_TCLASS 67
#define LINUX_IPV6_FLOWINFO 11
#define LINUX_IPV6_RECVERR_RFC4884 31
#define LINUX_IPV6_FLOWINFO_SEND 33
#define LINUX_IPV6_AUTOFLOWLABEL 70
#define LINUX_IPV6_MINHOPCOUNT 73
#define LINUX_IPV6_RECVFRAGSIZE 77
#define LINUX_IPV6_RECVORIGDSTADDR 74
#define LINUX_IPV6_FREEBIND 78

#define LINUX_TCP_NODELAY 1
#define LINUX_TCP_MAXSEG 2
#define LINUX_TCP_CORK 3
#define LINUX_TCP_KEEPIDLE 4
#define LINUX_TCP_KEEPINTVL 5
#define LINUX_TCP_KEEPCNT 6
#define LINUX_TCP_SYNCNT 7
#define LINUX_TCP_LINGER2 8
#define LINUX_TCP_DEFER_ACCEPT 9
#define LINUX_TCP_WINDOW_CLAMP 10
#define LINUX_TCP_INFO 11
#define LINUX_TCP_QUICKACK 12
#define LINUX_TCP_CONGESTION 13
#define LINUX_TCP_MD5SIG 14
#define LINUX_TCP_THIN_LINEAR_TIMEOUTS 16
#define LINUX_TCP_THIN_DUPACK 17
#define LINUX_TCP_USER_TIMEOUT 18
#define LINUX_TCP_REPAIR 19
#define LINUX_TCP_REPAIR_QUEUE 20
#define LINUX_TCP_QUEUE_SEQ 21
#define LINUX_TCP_REPAIR_OPTIONS 22
#define LINUX_TCP_FASTOPEN 23
#define LINUX_TCP_TIMESTAMP 24
#define LINUX_TCP_NOTSENT_LOWAT 25
#define LINUX_TCP_CC_INFO 26
#define LINUX_TCP_SAVE_SYN 27
#define LINUX_TCP_SAVED_SYN 28
#define LINUX_TCP_REPAIR_WINDOW 29
#define LINUX_TCP_FASTOPEN_CONNECT 30
#define LINUX_TCP_ULP 31
#define LINUX_TCP_MD5SIG_EXT 32
#define LINUX_TCP_FASTOPEN_KEY 33
#define LINUX_TCP_FASTOPEN_NO_COOKIE 34
#define LINUX_TCP_ZEROCOPY_RECEIVE 35
#define LINUX_TCP_INQ 36
#define LINUX_TCP_TX_DELAY 37
#define LINUX_TCP_AO_REPAIR 42
#define LINUX_TCP_IS_MPTCP 43
#define LINUX_TCP_RTO_MAX_MS 44
#define LINUX_TCP_RTO_MIN_US 45
#define LINUX_TCP_DELACK_MAX_US 46
#define LINUX_TCP_CA_NAME_MAX 16
#define LINUX_TCP_FASTOPEN_KEY_BYTES 16
#define LINUX_TCP_MD5SIG_BYTES 216 /* of struct tcp_md5sig */

#define LINUX_UDP_CORK 1
#define LINUX_UDP_NO_CHECK6_TX 101
#define LINUX_UDP_NO_CHECK6_RX 102
#define LINUX_UDP_GRO 104
#define LINUX_UDPLITE_SEND_CSCOV 10
#define LINUX_UDPLITE_RECV_CSCOV 11

#define LINUX_TCP_ESTABLISHED 1
#define LINUX_TCP_SYN_SENT 2
#define LINUX_TCP_FIN_WAIT2 5
#define LINUX_TCP_CLOSE 7
#define LINUX_TCP_CLOSE_WAIT 8
#define LINUX_TCP_LISTEN 10

#define LINUX_SO_EE_ORIGIN_ICMP 2
#define LINUX_SO_EE_ORIGIN_ICMP6 3
#define LINUX_ICMP_DEST_UNREACH 3
#define LINUX_ICMP_PORT_UNREACH 3
#define LINUX_ICMPV6_DEST_UNREACH 1
#define LINUX_ICMPV6_PORT_UNREACH 4

#define LINUX_SIOCGIFNAME 0x8910
#define LINUX_SIOCGIFCONF 0x8912
#define LINUX_SIOCGIFFLAGS 0x8913
#define LINUX_SIOCSIFFLAGS 0x8914
#define LINUX_SIOCGIFADDR 0x8915
#define LINUX_SIOCSIFADDR 0x8916
#define LINUX_SIOCGIFDSTADDR 0x8917
#define LINUX_SIOCGIFBRDADDR 0x8919
#define LINUX_SIOCGIFNETMASK 0x891b
#define LINUX_SIOCSIFNETMASK 0x891c
#define LINUX_SIOCGIFMETRIC 0x891d
#define LINUX_SIOCGIFMTU 0x8921
#define LINUX_SIOCSIFMTU 0x8922
#define LINUX_SIOCGIFHWADDR 0x8927
#define LINUX_SIOCGIFINDEX 0x8933
#define LINUX_SIOCGIFTXQLEN 0x8942
#define LINUX_SIOCETHTOOL 0x8946
#define LINUX_SIOCGIFMAP 0x8970

#define LINUX_IFF_UP 0x1
#define LINUX_IFF_BROADCAST 0x2
#define LINUX_IFF_LOOPBACK 0x8
#define LINUX_IFF_RUNNING 0x40
#define LINUX_IFF_LOWER_UP 0x10000
#define LINUX_IF_OPER_UP 6
#define LINUX_ARPHRD_ETHER 1
#define LINUX_ARPHRD_LOOPBACK 772
#define LINUX_IFNAMSIZ 16

struct linux_sockaddr_in {
    uint16_t family, port;
    uint8_t addr[4], zero[8];
};

struct linux_sockaddr_in6 {
    uint16_t family, port;
    uint32_t flow_info;
    uint8_t addr[16];
    uint32_t scope_id;
};

struct linux_in_pktinfo {
    int32_t ifindex;
    uint8_t local[4], destination[4];
};

struct linux_in6_pktinfo {
    uint8_t addr[16];
    int32_t ifindex;
};

struct linux_sock_extended_err {
    uint32_t error;
    uint8_t origin, type, code, padding;
    uint32_t info, data;
};

struct linux_tcp_info {
    uint8_t state, ca_state, retransmits, probes, backoff, options, window_scales, app_limited;
    uint32_t rto, ato, snd_mss, rcv_mss, unacked, sacked, lost, retrans, fackets;
    uint32_t last_data_sent, last_ack_sent, last_data_recv, last_ack_recv;
    uint32_t pmtu, rcv_ssthresh, rtt, rttvar, snd_ssthresh, snd_cwnd, advmss, reordering;
    uint32_t rcv_rtt, rcv_space, total_retrans;
    uint64_t pacing_rate, max_pacing_rate, bytes_acked, bytes_received;
    uint32_t segs_out, segs_in, notsent_bytes, min_rtt, data_segs_in, data_segs_out;
    uint64_t delivery_rate, busy_time, rwnd_limited, sndbuf_limited;
    uint32_t delivered, delivered_ce;
    uint64_t bytes_sent, bytes_retrans;
    uint32_t dsack_dups, reord_seen, rcv_ooopack, snd_wnd;
};

struct linux_ifreq {
    char name[LINUX_IFNAMSIZ];
    union {
        uint8_t bytes[24];
        struct linux_sockaddr_in address;
        uint16_t flags, hardware_type;
        int32_t value;
    };
};

struct linux_ifconf {
    int32_t length;
    uint64_t buffer;
};
