/* Flow rules: ingress and egress, in any group. */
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
    RTE_FLOW_ITEM_TYPE_GENEVE,
    RTE_FLOW_ITEM_TYPE_GTP,
    RTE_FLOW_ITEM_TYPE_GTPU,
    RTE_FLOW_ITEM_TYPE_MPLS,
    RTE_FLOW_ITEM_TYPE_ESP,
    RTE_FLOW_ITEM_TYPE_TAG,
    RTE_FLOW_ITEM_TYPE_META,
    RTE_FLOW_ITEM_TYPE_MARK,
    RTE_FLOW_ITEM_TYPE_PORT_ID,
    RTE_FLOW_ITEM_TYPE_PORT_REPRESENTOR,
    RTE_FLOW_ITEM_TYPE_REPRESENTED_PORT,
};

struct rte_flow_item_port_id {
    uint32_t id;
};

struct rte_flow_item_ethdev {
    uint16_t port_id;
};

struct rte_flow_item {
    enum rte_flow_item_type type;
    const void* spec;
    const void* last; /* for TCP's and UDP's ports; and IPv4's fragment_offset from 1 to 0x3fff: all fragments */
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
    uint32_t has_more_vlan : 1, reserved : 31;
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

struct rte_flow_item_geneve {
    rte_be16_t ver_opt_len_o_c_rsvd0, protocol;
    uint8_t vni[3], rsvd1;
};

struct rte_gtp_hdr {
    uint8_t gtp_hdr_info, msg_type;
    rte_be16_t plen;
    rte_be32_t teid;
};

__extension__ struct rte_flow_item_gtp {
    __extension__ union {
        __extension__ struct {
            uint8_t v_pt_rsv_flags, msg_type;
            rte_be16_t msg_len;
            rte_be32_t teid;
        };
        struct rte_gtp_hdr hdr;
    };
};

struct rte_flow_item_mpls {
    uint8_t label_tc_s[3], ttl;
};

struct rte_esp_hdr {
    rte_be32_t spi, seq;
};

struct rte_flow_item_esp {
    struct rte_esp_hdr hdr;
};

struct rte_flow_item_tag {
    uint32_t data;
    uint8_t index;
};

struct rte_flow_item_meta {
    uint32_t data;
};

struct rte_flow_item_mark {
    uint32_t id;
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
extern const struct rte_flow_item_geneve rte_flow_item_geneve_mask;
extern const struct rte_flow_item_gtp rte_flow_item_gtp_mask;
extern const struct rte_flow_item_mpls rte_flow_item_mpls_mask;
extern const struct rte_flow_item_esp rte_flow_item_esp_mask;
extern const struct rte_flow_item_tag rte_flow_item_tag_mask;
extern const struct rte_flow_item_meta rte_flow_item_meta_mask;
extern const struct rte_flow_item_mark rte_flow_item_mark_mask;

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
    RTE_FLOW_ACTION_TYPE_JUMP,
    RTE_FLOW_ACTION_TYPE_PORT_ID,
    RTE_FLOW_ACTION_TYPE_PORT_REPRESENTOR,
    RTE_FLOW_ACTION_TYPE_REPRESENTED_PORT,
    RTE_FLOW_ACTION_TYPE_AGE,
    RTE_FLOW_ACTION_TYPE_SAMPLE,
    RTE_FLOW_ACTION_TYPE_INDIRECT,
    RTE_FLOW_ACTION_TYPE_MODIFY_FIELD,
    RTE_FLOW_ACTION_TYPE_SET_MAC_SRC,
    RTE_FLOW_ACTION_TYPE_SET_MAC_DST,
    RTE_FLOW_ACTION_TYPE_SET_IPV4_SRC,
    RTE_FLOW_ACTION_TYPE_SET_IPV4_DST,
    RTE_FLOW_ACTION_TYPE_SET_IPV6_SRC,
    RTE_FLOW_ACTION_TYPE_SET_IPV6_DST,
    RTE_FLOW_ACTION_TYPE_SET_IPV4_DSCP,
    RTE_FLOW_ACTION_TYPE_SET_IPV6_DSCP,
    RTE_FLOW_ACTION_TYPE_SET_TP_SRC,
    RTE_FLOW_ACTION_TYPE_SET_TP_DST,
    RTE_FLOW_ACTION_TYPE_SET_TTL,
    RTE_FLOW_ACTION_TYPE_DEC_TTL,
    RTE_FLOW_ACTION_TYPE_INC_TCP_SEQ,
    RTE_FLOW_ACTION_TYPE_DEC_TCP_SEQ,
    RTE_FLOW_ACTION_TYPE_INC_TCP_ACK,
    RTE_FLOW_ACTION_TYPE_DEC_TCP_ACK,
    RTE_FLOW_ACTION_TYPE_SET_TAG,
    RTE_FLOW_ACTION_TYPE_SET_META,
    RTE_FLOW_ACTION_TYPE_OF_POP_VLAN,
    RTE_FLOW_ACTION_TYPE_OF_PUSH_VLAN,
    RTE_FLOW_ACTION_TYPE_OF_SET_VLAN_VID,
    RTE_FLOW_ACTION_TYPE_OF_SET_VLAN_PCP,
    RTE_FLOW_ACTION_TYPE_VXLAN_ENCAP,
    RTE_FLOW_ACTION_TYPE_VXLAN_DECAP,
    RTE_FLOW_ACTION_TYPE_NVGRE_DECAP,
    RTE_FLOW_ACTION_TYPE_RAW_ENCAP,
    RTE_FLOW_ACTION_TYPE_RAW_DECAP,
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

struct rte_flow_action_port_id {
    uint32_t original : 1, reserved : 31;
    uint32_t id;
};

struct rte_flow_action_ethdev {
    uint16_t port_id;
};

struct rte_flow_action_jump {
    uint32_t group;
};

/* The timeout is in seconds. Without a context, rte_flow_get_aged_flows() gives the rule. */
struct rte_flow_action_age {
    uint32_t timeout : 24, reserved : 8;
    void* context;
};

/* The ratio must be 1, and the one action a queue. */
struct rte_flow_action_sample {
    uint32_t ratio;
    const struct rte_flow_action* actions;
};

struct rte_flow_action_set_mac {
    uint8_t mac_addr[RTE_ETHER_ADDR_LEN];
};

struct rte_flow_action_set_ipv4 {
    rte_be32_t ipv4_addr;
};

struct rte_flow_action_set_ipv6 {
    uint8_t ipv6_addr[16];
};

struct rte_flow_action_set_dscp {
    uint8_t dscp;
};

struct rte_flow_action_set_tp {
    rte_be16_t port;
};

struct rte_flow_action_set_ttl {
    uint8_t ttl_value;
};

struct rte_flow_action_set_tag {
    uint32_t data, mask;
    uint8_t index;
};

struct rte_flow_action_set_meta {
    uint32_t data, mask;
};

struct rte_flow_action_of_push_vlan {
    rte_be16_t ethertype;
};

struct rte_flow_action_of_set_vlan_vid {
    rte_be16_t vlan_vid;
};

struct rte_flow_action_of_set_vlan_pcp {
    uint8_t vlan_pcp;
};

struct rte_flow_action_vxlan_encap {
    struct rte_flow_item* definition;
};

struct rte_flow_action_raw_encap {
    uint8_t* data;
    uint8_t* preserve;
    size_t size;
};

/* Only the size matters. */
struct rte_flow_action_raw_decap {
    uint8_t* data;
    size_t size;
};

enum rte_flow_field_id {
    RTE_FLOW_FIELD_START,
    RTE_FLOW_FIELD_MAC_DST,
    RTE_FLOW_FIELD_MAC_SRC,
    RTE_FLOW_FIELD_VLAN_ID,
    RTE_FLOW_FIELD_MAC_TYPE,
    RTE_FLOW_FIELD_IPV4_DSCP,
    RTE_FLOW_FIELD_IPV4_TTL,
    RTE_FLOW_FIELD_IPV4_SRC,
    RTE_FLOW_FIELD_IPV4_DST,
    RTE_FLOW_FIELD_IPV6_DSCP,
    RTE_FLOW_FIELD_IPV6_HOPLIMIT,
    RTE_FLOW_FIELD_IPV6_SRC,
    RTE_FLOW_FIELD_IPV6_DST,
    RTE_FLOW_FIELD_TCP_PORT_SRC,
    RTE_FLOW_FIELD_TCP_PORT_DST,
    RTE_FLOW_FIELD_TCP_SEQ_NUM,
    RTE_FLOW_FIELD_TCP_ACK_NUM,
    RTE_FLOW_FIELD_TCP_FLAGS,
    RTE_FLOW_FIELD_UDP_PORT_SRC,
    RTE_FLOW_FIELD_UDP_PORT_DST,
    RTE_FLOW_FIELD_TAG,
    RTE_FLOW_FIELD_META,
    RTE_FLOW_FIELD_POINTER,
    RTE_FLOW_FIELD_VALUE,
};

__extension__ struct rte_flow_field_data {
    enum rte_flow_field_id field;
    __extension__ union {
        __extension__ struct {
            uint8_t level, tag_index;
            uint32_t offset; /* from the field's lowest bit */
        };
        uint8_t value[16]; /* all of the destination, as its item has it */
        void* pvalue;
    };
};

enum rte_flow_modify_op { RTE_FLOW_MODIFY_SET, RTE_FLOW_MODIFY_ADD, RTE_FLOW_MODIFY_SUB };

struct rte_flow_action_modify_field {
    enum rte_flow_modify_op operation;
    struct rte_flow_field_data dst, src;
    uint32_t width;
};

struct rte_flow_indir_action_conf {
    uint32_t ingress : 1, egress : 1, transfer : 1;
};

struct rte_flow_query_age {
    uint32_t reserved : 6, aged : 1, sec_since_last_hit_valid : 1, sec_since_last_hit : 24;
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
struct rte_flow_action_handle;

int rte_flow_validate(uint16_t port, const struct rte_flow_attr* attr, const struct rte_flow_item pattern[],
                      const struct rte_flow_action actions[], struct rte_flow_error* error);
struct rte_flow* rte_flow_create(uint16_t port, const struct rte_flow_attr* attr, const struct rte_flow_item pattern[],
                                 const struct rte_flow_action actions[], struct rte_flow_error* error);
int rte_flow_destroy(uint16_t port, struct rte_flow* flow, struct rte_flow_error* error);
int rte_flow_flush(uint16_t port, struct rte_flow_error* error);
int rte_flow_query(uint16_t port, struct rte_flow* flow, const struct rte_flow_action* action, void* result,
                   struct rte_flow_error* error);
int rte_flow_isolate(uint16_t port, int on, struct rte_flow_error* error);
/* With no room, it returns how many there are. */
int rte_flow_get_aged_flows(uint16_t port, void** contexts, uint32_t room, struct rte_flow_error* error);
/* The port on which to make transfer rules: the first configured one of the same switch. */
int rte_flow_pick_transfer_proxy(uint16_t port, uint16_t* proxy, struct rte_flow_error* error);
/* For people to read. All rules, if `flow` is NULL. */
int rte_flow_dev_dump(uint16_t port, struct rte_flow* flow, FILE* file, struct rte_flow_error* error);

/* A count that rules share: give the handle as the conf of an INDIRECT action. */
struct rte_flow_action_handle* rte_flow_action_handle_create(uint16_t port,
                                                             const struct rte_flow_indir_action_conf* conf,
                                                             const struct rte_flow_action* action,
                                                             struct rte_flow_error* error);
int rte_flow_action_handle_destroy(uint16_t port, struct rte_flow_action_handle* handle, struct rte_flow_error* error);
int rte_flow_action_handle_query(uint16_t port, const struct rte_flow_action_handle* handle, void* result,
                                 struct rte_flow_error* error);

/* Ports that start after this carry meta between rules and packets. */
int rte_flow_dynf_metadata_register(void);
extern int32_t rte_flow_dynf_metadata_offs;
extern uint64_t rte_flow_dynf_metadata_mask;
#define RTE_FLOW_DYNF_METADATA(m) RTE_MBUF_DYNFIELD((m), rte_flow_dynf_metadata_offs, uint32_t*)
#define RTE_MBUF_DYNFLAG_RX_METADATA (rte_flow_dynf_metadata_mask)
#define RTE_MBUF_DYNFLAG_TX_METADATA (rte_flow_dynf_metadata_mask)
static inline int rte_flow_dynf_metadata_avail(void) { return rte_flow_dynf_metadata_mask != 0; }
static inline uint32_t rte_flow_dynf_metadata_get(struct rte_mbuf* m) { return *RTE_FLOW_DYNF_METADATA(m); }
static inline void rte_flow_dynf_metadata_set(struct rte_mbuf* m, uint32_t value) {
    *RTE_FLOW_DYNF_METADATA(m) = value;
}

MILLRACE_C_END
