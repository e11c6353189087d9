/* Flow rules: ingress, in group 0, with priorities 0 to 3. */
#pragma once

#include <rte_ethdev.h>
#include <rte_ip.h>

MILLRACE_C_BEGIN

struct rte_flow_attr {
    uint32_t group;
    uint32_t priority;
    uint32_t ingress : 1, egress : 1, transfer : 1, reserved : 29;
};

enum rte_flow_item_type {
    RTE_FLOW_ITEM_TYPE_END,
    RTE_FLOW_ITEM_TYPE_VOID,
    RTE_FLOW_ITEM_TYPE_ETH,
    RTE_FLOW_ITEM_TYPE_VLAN,
    RTE_FLOW_ITEM_TYPE_IPV4,
    RTE_FLOW_ITEM_TYPE_IPV6,
    RTE_FLOW_ITEM_TYPE_ICMP,
    RTE_FLOW_ITEM_TYPE_ICMP6,
    RTE_FLOW_ITEM_TYPE_UDP,
    RTE_FLOW_ITEM_TYPE_TCP,
    RTE_FLOW_ITEM_TYPE_VXLAN,
    RTE_FLOW_ITEM_TYPE_GRE,
    RTE_FLOW_ITEM_TYPE_GRE_KEY,
};

struct rte_flow_item {
    enum rte_flow_item_type type;
    const void* spec;
    const void* last; /* the one range taken is IPv4's fragment_offset from 1 to 0x3fff: all fragments */
    const void* mask;
};

struct rte_flow_item_eth {
    __extension__ union {
        __extension__ struct {
            struct rte_ether_addr dst, src;
            rte_be16_t type;
        };
        struct rte_ether_hdr hdr;
    };
    uint32_t has_vlan : 1, reserved : 31;
};

__extension__ struct rte_flow_item_vlan {
    __extension__ union {
        __extension__ struct { rte_be16_t tci, inner_type; };
        struct rte_vlan_hdr hdr;
    };
    uint32_t has_more_vlan : 1, reserved : 31; /* cannot be matched */
};

struct rte_flow_item_ipv4 {
    struct rte_ipv4_hdr hdr;
};

struct rte_flow_item_ipv6 {
    struct rte_ipv6_hdr hdr;
    /* Of these, only has_frag_ext can be matched. */
    uint32_t has_hop_ext : 1, has_route_ext : 1, has_frag_ext : 1, has_auth_ext : 1, has_esp_ext : 1, has_dest_ext : 1,
        has_mobil_ext : 1, has_hip_ext : 1, has_shim6_ext : 1, reserved : 23;
};

struct rte_flow_item_icmp {
    struct rte_icmp_hdr hdr;
};

struct rte_flow_item_udp {
    struct rte_udp_hdr hdr;
};

struct rte_flow_item_tcp {
    struct rte_tcp_hdr hdr;
};

struct rte_flow_item_icmp6 {
    uint8_t type, code;
    uint16_t checksum;
};

__extension__ struct rte_flow_item_vxlan {
    __extension__ union {
        __extension__ struct { uint8_t flags, rsvd0[3], vni[3], rsvd1; };
        struct rte_vxlan_hdr hdr;
    };
};

struct rte_flow_item_gre {
    rte_be16_t c_rsvd0_ver, protocol;
};

/* What an item without a mask is given. */
extern const struct rte_flow_item_eth rte_flow_item_eth_mask;
extern const struct rte_flow_item_vlan rte_flow_item_vlan_mask;
extern const struct rte_flow_item_ipv4 rte_flow_item_ipv4_mask;
extern const struct rte_flow_item_ipv6 rte_flow_item_ipv6_mask;
extern const struct rte_flow_item_icmp rte_flow_item_icmp_mask;
extern const struct rte_flow_item_icmp6 rte_flow_item_icmp6_mask;
extern const struct rte_flow_item_udp rte_flow_item_udp_mask;
extern const struct rte_flow_item_tcp rte_flow_item_tcp_mask;
extern const struct rte_flow_item_vxlan rte_flow_item_vxlan_mask;
extern const struct rte_flow_item_gre rte_flow_item_gre_mask;

enum rte_flow_action_type {
    RTE_FLOW_ACTION_TYPE_END,
    RTE_FLOW_ACTION_TYPE_VOID,
    RTE_FLOW_ACTION_TYPE_MARK,
    RTE_FLOW_ACTION_TYPE_FLAG,
    RTE_FLOW_ACTION_TYPE_QUEUE,
    RTE_FLOW_ACTION_TYPE_DROP,
    RTE_FLOW_ACTION_TYPE_COUNT,
    RTE_FLOW_ACTION_TYPE_RSS,
    RTE_FLOW_ACTION_TYPE_SEND_TO_KERNEL,
};

struct rte_flow_action {
    enum rte_flow_action_type type;
    const void* conf;
};

struct rte_flow_action_mark {
    uint32_t id;
};

struct rte_flow_action_queue {
    uint16_t index;
};

struct rte_flow_action_count {
    uint32_t id;
};

enum rte_eth_hash_function {
    RTE_ETH_HASH_FUNCTION_DEFAULT,
    RTE_ETH_HASH_FUNCTION_TOEPLITZ,
    RTE_ETH_HASH_FUNCTION_SIMPLE_XOR, /* refused */
    RTE_ETH_HASH_FUNCTION_SYMMETRIC_TOEPLITZ,
};

struct rte_flow_action_rss {
    enum rte_eth_hash_function func;
    uint32_t level;
    uint64_t types;
    uint32_t key_len;
    uint32_t queue_num;
    const uint8_t* key;
    const uint16_t* queue;
};

struct rte_flow_query_count {
    uint32_t reset : 1, hits_set : 1, bytes_set : 1, reserved : 29;
    uint64_t hits;
    uint64_t bytes;
};

enum rte_flow_error_type {
    RTE_FLOW_ERROR_TYPE_NONE,
    RTE_FLOW_ERROR_TYPE_UNSPECIFIED,
    RTE_FLOW_ERROR_TYPE_HANDLE,
    RTE_FLOW_ERROR_TYPE_ATTR_GROUP,
    RTE_FLOW_ERROR_TYPE_ATTR_PRIORITY,
    RTE_FLOW_ERROR_TYPE_ATTR_INGRESS,
    RTE_FLOW_ERROR_TYPE_ATTR_EGRESS,
    RTE_FLOW_ERROR_TYPE_ATTR_TRANSFER,
    RTE_FLOW_ERROR_TYPE_ATTR,
    RTE_FLOW_ERROR_TYPE_ITEM_NUM,
    RTE_FLOW_ERROR_TYPE_ITEM_SPEC,
    RTE_FLOW_ERROR_TYPE_ITEM_LAST,
    RTE_FLOW_ERROR_TYPE_ITEM_MASK,
    RTE_FLOW_ERROR_TYPE_ITEM,
    RTE_FLOW_ERROR_TYPE_ACTION_NUM,
    RTE_FLOW_ERROR_TYPE_ACTION_CONF,
    RTE_FLOW_ERROR_TYPE_ACTION,
};

struct rte_flow_error {
    enum rte_flow_error_type type;
    const void* cause;
    const char* message; /* lasts until the thread's next flow error */
};

struct rte_flow;

int rte_flow_validate(uint16_t port, const struct rte_flow_attr* attr, const struct rte_flow_item pattern[],
                      const struct rte_flow_action actions[], struct rte_flow_error* error);
struct rte_flow* rte_flow_create(uint16_t port, const struct rte_flow_attr* attr, const struct rte_flow_item pattern[],
                                 const struct rte_flow_action actions[], struct rte_flow_error* error);
int rte_flow_destroy(uint16_t port, struct rte_flow* flow, struct rte_flow_error* error);
int rte_flow_flush(uint16_t port, struct rte_flow_error* error);
int rte_flow_query(uint16_t port, struct rte_flow* flow, const struct rte_flow_action* action, void* result,
                   struct rte_flow_error* error);
int rte_flow_isolate(uint16_t port, int on, struct rte_flow_error* error);

MILLRACE_C_END
