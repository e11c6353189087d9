/* Ethernet addresses and headers, VLAN tags and ARP. */
#pragma once

#include <rte_mbuf.h>

#define RTE_ETHER_ADDR_LEN 6
#define RTE_ETHER_TYPE_LEN 2
#define RTE_ETHER_CRC_LEN 4
#define RTE_ETHER_HDR_LEN 14
#define RTE_ETHER_MIN_LEN 64
#define RTE_ETHER_MAX_LEN 1518
#define RTE_ETHER_MTU 1500
#define RTE_ETHER_MIN_MTU 68
#define RTE_VLAN_HLEN 4
#define RTE_ETHER_MAX_VLAN_FRAME_LEN (RTE_ETHER_MAX_LEN + RTE_VLAN_HLEN)
#define RTE_ETHER_MAX_JUMBO_FRAME_LEN 0x3f00
#define RTE_ETHER_MAX_VLAN_ID 4095
#define RTE_ETHER_GROUP_ADDR 0x01
#define RTE_ETHER_LOCAL_ADMIN_ADDR 0x02

#define RTE_ETHER_TYPE_IPV4 0x0800
#define RTE_ETHER_TYPE_ARP 0x0806
#define RTE_ETHER_TYPE_TEB 0x6558
#define RTE_ETHER_TYPE_RARP 0x8035
#define RTE_ETHER_TYPE_VLAN 0x8100
#define RTE_ETHER_TYPE_IPV6 0x86dd
#define RTE_ETHER_TYPE_SLOW 0x8809
#define RTE_ETHER_TYPE_MPLS 0x8847
#define RTE_ETHER_TYPE_QINQ 0x88a8
#define RTE_ETHER_TYPE_LLDP 0x88cc
#define RTE_ETHER_TYPE_1588 0x88f7

#define RTE_ETHER_ADDR_FMT_SIZE 18
#define RTE_ETHER_ADDR_PRT_FMT "%02X:%02X:%02X:%02X:%02X:%02X"
#define RTE_ETHER_ADDR_BYTES(address)                                                                       \
    (address)->addr_bytes[0], (address)->addr_bytes[1], (address)->addr_bytes[2], (address)->addr_bytes[3], \
        (address)->addr_bytes[4], (address)->addr_bytes[5]

#define RTE_ARP_HRD_ETHER 1
#define RTE_ARP_OP_REQUEST 1
#define RTE_ARP_OP_REPLY 2

MILLRACE_C_BEGIN

struct rte_ether_addr {
    uint8_t addr_bytes[RTE_ETHER_ADDR_LEN];
} __rte_aligned(2);

struct rte_ether_hdr {
    struct rte_ether_addr dst_addr;
    struct rte_ether_addr src_addr;
    rte_be16_t ether_type;
};

struct rte_vlan_hdr {
    rte_be16_t vlan_tci;
    rte_be16_t eth_proto;
} __rte_packed;

struct rte_arp_ipv4 {
    struct rte_ether_addr arp_sha;
    rte_be32_t arp_sip;
    struct rte_ether_addr arp_tha;
    rte_be32_t arp_tip;
} __rte_packed __rte_aligned(2);

struct rte_arp_hdr {
    rte_be16_t arp_hardware;
    rte_be16_t arp_protocol;
    uint8_t arp_hlen;
    uint8_t arp_plen;
    rte_be16_t arp_opcode;
    struct rte_arp_ipv4 arp_data;
};

static inline int rte_is_same_ether_addr(const struct rte_ether_addr* one, const struct rte_ether_addr* other) {
    return memcmp(one, other, sizeof *one) == 0;
}
static inline int rte_is_zero_ether_addr(const struct rte_ether_addr* address) {
    return memcmp(address, "\0\0\0\0\0\0", sizeof *address) == 0;
}
static inline int rte_is_broadcast_ether_addr(const struct rte_ether_addr* address) {
    return memcmp(address, "\xff\xff\xff\xff\xff\xff", sizeof *address) == 0;
}
static inline int rte_is_multicast_ether_addr(const struct rte_ether_addr* address) {
    return address->addr_bytes[0] & RTE_ETHER_GROUP_ADDR;
}
static inline int rte_is_unicast_ether_addr(const struct rte_ether_addr* address) {
    return !rte_is_multicast_ether_addr(address);
}
static inline int rte_is_local_admin_ether_addr(const struct rte_ether_addr* address) {
    return (address->addr_bytes[0] & RTE_ETHER_LOCAL_ADMIN_ADDR) != 0;
}
static inline int rte_is_universal_ether_addr(const struct rte_ether_addr* address) {
    return !rte_is_local_admin_ether_addr(address);
}
static inline int rte_is_valid_assigned_ether_addr(const struct rte_ether_addr* address) {
    return rte_is_unicast_ether_addr(address) && !rte_is_zero_ether_addr(address);
}
static inline void rte_ether_addr_copy(const struct rte_ether_addr* from, struct rte_ether_addr* to) { *to = *from; }

void rte_eth_random_addr(uint8_t* address);
void rte_ether_format_addr(char* text, uint16_t size, const struct rte_ether_addr* address);
int rte_ether_unformat_addr(const char* text, struct rte_ether_addr* address);
int rte_vlan_strip(struct rte_mbuf* packet);
int rte_vlan_insert(struct rte_mbuf** packet);

MILLRACE_C_END
