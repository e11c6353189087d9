/* IP, the protocols above it, and their checksums, which are given and returned as they lie in a header. */
#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <sys/socket.h>

#include <rte_ether.h>

#define RTE_IPV4(a, b, c, d) \
    (((uint32_t)(a)&255) << 24 | ((uint32_t)(b)&255) << 16 | ((uint32_t)(c)&255) << 8 | ((uint32_t)(d)&255))
#define RTE_IPV4_ANY RTE_IPV4(0, 0, 0, 0)
#define RTE_IPV4_LOOPBACK RTE_IPV4(127, 0, 0, 1)
#define RTE_IPV4_BROADCAST RTE_IPV4(255, 255, 255, 255)
#define RTE_IS_IPV4_MCAST(address) ((uint32_t)(address) >> 28 == 14)
#define RTE_IPV4_MAX_PKT_LEN 65535
#define RTE_IPV4_MIN_IHL 5
#define RTE_IPV4_VHL_DEF 0x45
#define RTE_IPV4_HDR_IHL_MASK 0x0f
#define RTE_IPV4_IHL_MULTIPLIER 4
#define RTE_IPV4_HDR_DSCP_MASK 0xfc
#define RTE_IPV4_HDR_ECN_MASK 0x03
#define RTE_IPV4_HDR_DF_FLAG 0x4000
#define RTE_IPV4_HDR_MF_FLAG 0x2000
#define RTE_IPV4_HDR_OFFSET_MASK 0x1fff
#define RTE_IPV4_HDR_OFFSET_UNITS 8
#define RTE_IPV6_HDR_TC_SHIFT 20
#define RTE_IPV6_HDR_TC_MASK 0x0ff00000
#define RTE_IPV6_HDR_FL_MASK 0x000fffff
#define RTE_IPV6_MIN_MTU 1280
#define RTE_TCP_FIN_FLAG 0x01
#define RTE_TCP_SYN_FLAG 0x02
#define RTE_TCP_RST_FLAG 0x04
#define RTE_TCP_PSH_FLAG 0x08
#define RTE_TCP_ACK_FLAG 0x10
#define RTE_TCP_URG_FLAG 0x20
#define RTE_TCP_ECE_FLAG 0x40
#define RTE_TCP_CWR_FLAG 0x80
#define RTE_IP_ICMP_ECHO_REPLY 0
#define RTE_IP_ICMP_ECHO_REQUEST 8
#define RTE_VXLAN_DEFAULT_PORT 4789

MILLRACE_C_BEGIN

struct rte_ipv4_hdr {
    __extension__ union {
        uint8_t version_ihl;
        __extension__ struct {
            uint8_t ihl : 4;
            uint8_t version : 4;
        };
    };
    uint8_t type_of_service;
    rte_be16_t total_length;
    rte_be16_t packet_id;
    rte_be16_t fragment_offset;
    uint8_t time_to_live;
    uint8_t next_proto_id;
    rte_be16_t hdr_checksum;
    rte_be32_t src_addr;
    rte_be32_t dst_addr;
} __rte_packed;

/* As in DPDK 24.11. The header below keeps 22.11's arrays. */
#define RTE_IPV6_ADDR_SIZE 16
struct rte_ipv6_addr {
    uint8_t a[RTE_IPV6_ADDR_SIZE];
};
static inline int rte_ipv6_addr_eq(const struct rte_ipv6_addr* left, const struct rte_ipv6_addr* right) {
    return memcmp(left, right, sizeof *left) == 0;
}

struct rte_ipv6_hdr {
    rte_be32_t vtc_flow;
    rte_be16_t payload_len;
    uint8_t proto;
    uint8_t hop_limits;
    uint8_t src_addr[16];
    uint8_t dst_addr[16];
} __rte_packed;

struct rte_udp_hdr {
    rte_be16_t src_port;
    rte_be16_t dst_port;
    rte_be16_t dgram_len;
    rte_be16_t dgram_cksum;
} __rte_packed;

struct rte_tcp_hdr {
    rte_be16_t src_port;
    rte_be16_t dst_port;
    rte_be32_t sent_seq;
    rte_be32_t recv_ack;
    uint8_t data_off;
    uint8_t tcp_flags;
    rte_be16_t rx_win;
    rte_be16_t cksum;
    rte_be16_t tcp_urp;
} __rte_packed;

struct rte_sctp_hdr {
    rte_be16_t src_port;
    rte_be16_t dst_port;
    rte_be32_t tag;
    rte_be32_t cksum;
} __rte_packed;

struct rte_icmp_hdr {
    uint8_t icmp_type;
    uint8_t icmp_code;
    rte_be16_t icmp_cksum;
    rte_be16_t icmp_ident;
    rte_be16_t icmp_seq_nb;
} __rte_packed;

struct rte_vxlan_hdr {
    rte_be32_t vx_flags;
    rte_be32_t vx_vni;
} __rte_packed;

static inline uint8_t rte_ipv4_hdr_len(const struct rte_ipv4_hdr* header) {
    return (uint8_t)(header->ihl * RTE_IPV4_IHL_MULTIPLIER);
}

uint16_t rte_raw_cksum(const void* bytes, size_t length);
int rte_raw_cksum_mbuf(const struct rte_mbuf* packet, uint32_t offset, uint32_t length, uint16_t* sum);
uint16_t rte_ipv4_cksum(const struct rte_ipv4_hdr* header);
uint16_t rte_ipv4_phdr_cksum(const struct rte_ipv4_hdr* header, uint64_t ol_flags);
uint16_t rte_ipv6_phdr_cksum(const struct rte_ipv6_hdr* header, uint64_t ol_flags);
uint16_t rte_ipv4_udptcp_cksum(const struct rte_ipv4_hdr* header, const void* l4);
uint16_t rte_ipv6_udptcp_cksum(const struct rte_ipv6_hdr* header, const void* l4);
uint16_t rte_ipv4_udptcp_cksum_mbuf(const struct rte_mbuf* packet, const struct rte_ipv4_hdr* header,
                                    uint16_t l4_offset);
uint16_t rte_ipv6_udptcp_cksum_mbuf(const struct rte_mbuf* packet, const struct rte_ipv6_hdr* header,
                                    uint16_t l4_offset);
int rte_ipv4_udptcp_cksum_verify(const struct rte_ipv4_hdr* header, const void* l4);
int rte_ipv6_udptcp_cksum_verify(const struct rte_ipv6_hdr* header, const void* l4);

struct rte_net_hdr_lens {
    uint8_t l2_len;
    uint8_t inner_l2_len;
    uint16_t l3_len;
    uint16_t inner_l3_len;
    uint16_t tunnel_len;
    uint8_t l4_len;
    uint8_t inner_l4_len;
};
/* Unlike DPDK 22.11, it also looks inside VXLAN and Geneve when `layers` asks for tunnels. */
uint32_t rte_net_get_ptype(const struct rte_mbuf* packet, struct rte_net_hdr_lens* lengths, uint32_t layers);

MILLRACE_C_END
