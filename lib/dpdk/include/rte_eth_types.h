/* The constants and structures of rte_ethdev.h. */
#pragma once

#include <rte_ether.h>

#define RTE_ETH_NAME_MAX_LEN 64
#define RTE_ETH_ALL RTE_MAX_ETHPORTS
#define RTE_ETHDEV_QUEUE_STAT_CNTRS 16
#define RTE_ETH_XSTATS_NAME_SIZE 64

/* Offloads that no port has are named too, so that a program can test for them. */
#define RTE_ETH_RX_OFFLOAD_VLAN_STRIP RTE_BIT64(0)
#define RTE_ETH_RX_OFFLOAD_IPV4_CKSUM RTE_BIT64(1)
#define RTE_ETH_RX_OFFLOAD_UDP_CKSUM RTE_BIT64(2)
#define RTE_ETH_RX_OFFLOAD_TCP_CKSUM RTE_BIT64(3)
#define RTE_ETH_RX_OFFLOAD_TCP_LRO RTE_BIT64(4)
#define RTE_ETH_RX_OFFLOAD_QINQ_STRIP RTE_BIT64(5)
#define RTE_ETH_RX_OFFLOAD_OUTER_IPV4_CKSUM RTE_BIT64(6)
#define RTE_ETH_RX_OFFLOAD_VLAN_FILTER RTE_BIT64(9)
#define RTE_ETH_RX_OFFLOAD_VLAN_EXTEND RTE_BIT64(10)
#define RTE_ETH_RX_OFFLOAD_SCATTER RTE_BIT64(13)
#define RTE_ETH_RX_OFFLOAD_TIMESTAMP RTE_BIT64(14)
#define RTE_ETH_RX_OFFLOAD_KEEP_CRC RTE_BIT64(16)
#define RTE_ETH_RX_OFFLOAD_SCTP_CKSUM RTE_BIT64(17)
#define RTE_ETH_RX_OFFLOAD_OUTER_UDP_CKSUM RTE_BIT64(18)
#define RTE_ETH_RX_OFFLOAD_RSS_HASH RTE_BIT64(19)
#define RTE_ETH_RX_OFFLOAD_BUFFER_SPLIT RTE_BIT64(20)
#define RTE_ETH_RX_OFFLOAD_CHECKSUM \
    (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM | RTE_ETH_RX_OFFLOAD_TCP_CKSUM)

#define RTE_ETH_TX_OFFLOAD_VLAN_INSERT RTE_BIT64(0)
#define RTE_ETH_TX_OFFLOAD_IPV4_CKSUM RTE_BIT64(1)
#define RTE_ETH_TX_OFFLOAD_UDP_CKSUM RTE_BIT64(2)
#define RTE_ETH_TX_OFFLOAD_TCP_CKSUM RTE_BIT64(3)
#define RTE_ETH_TX_OFFLOAD_SCTP_CKSUM RTE_BIT64(4)
#define RTE_ETH_TX_OFFLOAD_TCP_TSO RTE_BIT64(5)
#define RTE_ETH_TX_OFFLOAD_UDP_TSO RTE_BIT64(6)
#define RTE_ETH_TX_OFFLOAD_OUTER_IPV4_CKSUM RTE_BIT64(7)
#define RTE_ETH_TX_OFFLOAD_QINQ_INSERT RTE_BIT64(8)
#define RTE_ETH_TX_OFFLOAD_VXLAN_TNL_TSO RTE_BIT64(9)
#define RTE_ETH_TX_OFFLOAD_GRE_TNL_TSO RTE_BIT64(10)
#define RTE_ETH_TX_OFFLOAD_GENEVE_TNL_TSO RTE_BIT64(12)
#define RTE_ETH_TX_OFFLOAD_MT_LOCKFREE RTE_BIT64(14)
#define RTE_ETH_TX_OFFLOAD_MULTI_SEGS RTE_BIT64(15)
#define RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE RTE_BIT64(16)
#define RTE_ETH_TX_OFFLOAD_OUTER_UDP_CKSUM RTE_BIT64(20)
#define RTE_ETH_TX_OFFLOAD_SEND_ON_TIMESTAMP RTE_BIT64(21)

#define RTE_ETH_RSS_IPV4 RTE_BIT64(2)
#define RTE_ETH_RSS_FRAG_IPV4 RTE_BIT64(3)
#define RTE_ETH_RSS_NONFRAG_IPV4_TCP RTE_BIT64(4)
#define RTE_ETH_RSS_NONFRAG_IPV4_UDP RTE_BIT64(5)
#define RTE_ETH_RSS_NONFRAG_IPV4_SCTP RTE_BIT64(6)
#define RTE_ETH_RSS_NONFRAG_IPV4_OTHER RTE_BIT64(7)
#define RTE_ETH_RSS_IPV6 RTE_BIT64(8)
#define RTE_ETH_RSS_FRAG_IPV6 RTE_BIT64(9)
#define RTE_ETH_RSS_NONFRAG_IPV6_TCP RTE_BIT64(10)
#define RTE_ETH_RSS_NONFRAG_IPV6_UDP RTE_BIT64(11)
#define RTE_ETH_RSS_NONFRAG_IPV6_SCTP RTE_BIT64(12)
#define RTE_ETH_RSS_NONFRAG_IPV6_OTHER RTE_BIT64(13)
#define RTE_ETH_RSS_L2_PAYLOAD RTE_BIT64(14)
#define RTE_ETH_RSS_IPV6_EX RTE_BIT64(15)
#define RTE_ETH_RSS_IPV6_TCP_EX RTE_BIT64(16)
#define RTE_ETH_RSS_IPV6_UDP_EX RTE_BIT64(17)
#define RTE_ETH_RSS_PORT RTE_BIT64(18)
#define RTE_ETH_RSS_VXLAN RTE_BIT64(19)
#define RTE_ETH_RSS_GENEVE RTE_BIT64(20)
#define RTE_ETH_RSS_NVGRE RTE_BIT64(21)
#define RTE_ETH_RSS_GTPU RTE_BIT64(23)
#define RTE_ETH_RSS_ETH RTE_BIT64(24)
#define RTE_ETH_RSS_S_VLAN RTE_BIT64(25)
#define RTE_ETH_RSS_C_VLAN RTE_BIT64(26)
#define RTE_ETH_RSS_ESP RTE_BIT64(27)
#define RTE_ETH_RSS_AH RTE_BIT64(28)
#define RTE_ETH_RSS_L2TPV3 RTE_BIT64(29)
#define RTE_ETH_RSS_PFCP RTE_BIT64(30)
#define RTE_ETH_RSS_PPPOE RTE_BIT64(31)
#define RTE_ETH_RSS_ECPRI RTE_BIT64(32)
#define RTE_ETH_RSS_MPLS RTE_BIT64(33)
#define RTE_ETH_RSS_IPV4_CHKSUM RTE_BIT64(34)
#define RTE_ETH_RSS_L4_CHKSUM RTE_BIT64(35)
#define RTE_ETH_RSS_L2TPV2 RTE_BIT64(36)
#define RTE_ETH_RSS_L2_DST_ONLY RTE_BIT64(58)
#define RTE_ETH_RSS_L2_SRC_ONLY RTE_BIT64(59)
#define RTE_ETH_RSS_L4_DST_ONLY RTE_BIT64(60)
#define RTE_ETH_RSS_L4_SRC_ONLY RTE_BIT64(61)
#define RTE_ETH_RSS_L3_DST_ONLY RTE_BIT64(62)
#define RTE_ETH_RSS_L3_SRC_ONLY RTE_BIT64(63)
#define RTE_ETH_RSS_LEVEL_PMD_DEFAULT UINT64_C(0)
#define RTE_ETH_RSS_LEVEL_OUTERMOST RTE_BIT64(50)
#define RTE_ETH_RSS_LEVEL_INNERMOST RTE_BIT64(51)
#define RTE_ETH_RSS_LEVEL_MASK (RTE_ETH_RSS_LEVEL_OUTERMOST | RTE_ETH_RSS_LEVEL_INNERMOST)
#define RTE_ETH_RSS_LEVEL(types) (((types)&RTE_ETH_RSS_LEVEL_MASK) >> 50)
#define RTE_ETH_RSS_IP                                                                              \
    (RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_FRAG_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_OTHER | RTE_ETH_RSS_IPV6 | \
     RTE_ETH_RSS_FRAG_IPV6 | RTE_ETH_RSS_NONFRAG_IPV6_OTHER | RTE_ETH_RSS_IPV6_EX)
#define RTE_ETH_RSS_TCP (RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV6_TCP | RTE_ETH_RSS_IPV6_TCP_EX)
#define RTE_ETH_RSS_UDP (RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP | RTE_ETH_RSS_IPV6_UDP_EX)
#define RTE_ETH_RSS_SCTP (RTE_ETH_RSS_NONFRAG_IPV4_SCTP | RTE_ETH_RSS_NONFRAG_IPV6_SCTP)
#define RTE_ETH_RSS_TUNNEL (RTE_ETH_RSS_VXLAN | RTE_ETH_RSS_GENEVE | RTE_ETH_RSS_NVGRE)
#define RTE_ETH_RSS_VLAN (RTE_ETH_RSS_S_VLAN | RTE_ETH_RSS_C_VLAN)
#define RTE_ETH_RSS_PROTO_MASK                                                                        \
    (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_SCTP | RTE_ETH_RSS_L2_PAYLOAD | \
     RTE_ETH_RSS_PORT | RTE_ETH_RSS_TUNNEL | RTE_ETH_RSS_MPLS)
#define RTE_ETH_RETA_GROUP_SIZE 64
#define RTE_ETH_RSS_RETA_SIZE_64 64
#define RTE_ETH_RSS_RETA_SIZE_128 128
#define RTE_ETH_RSS_RETA_SIZE_256 256
#define RTE_ETH_RSS_RETA_SIZE_512 512

#define RTE_ETH_LINK_DOWN 0
#define RTE_ETH_LINK_UP 1
#define RTE_ETH_LINK_HALF_DUPLEX 0
#define RTE_ETH_LINK_FULL_DUPLEX 1
#define RTE_ETH_LINK_FIXED 0
#define RTE_ETH_LINK_AUTONEG 1
#define RTE_ETH_LINK_SPEED_AUTONEG 0
#define RTE_ETH_LINK_MAX_STR_LEN 40
#define RTE_ETH_SPEED_NUM_NONE 0
#define RTE_ETH_SPEED_NUM_100M 100
#define RTE_ETH_SPEED_NUM_1G 1000
#define RTE_ETH_SPEED_NUM_10G 10000
#define RTE_ETH_SPEED_NUM_25G 25000
#define RTE_ETH_SPEED_NUM_40G 40000
#define RTE_ETH_SPEED_NUM_50G 50000
#define RTE_ETH_SPEED_NUM_100G 100000
#define RTE_ETH_SPEED_NUM_200G 200000
#define RTE_ETH_SPEED_NUM_UNKNOWN UINT32_MAX

#define RTE_ETH_RX_DESC_AVAIL 0
#define RTE_ETH_RX_DESC_DONE 1
#define RTE_ETH_RX_DESC_UNAVAIL 2
#define RTE_ETH_TX_DESC_FULL 0
#define RTE_ETH_TX_DESC_DONE 1
#define RTE_ETH_TX_DESC_UNAVAIL 2

enum rte_eth_rx_mq_mode { RTE_ETH_MQ_RX_NONE, RTE_ETH_MQ_RX_RSS };
#define RTE_ETH_MQ_RX_RSS_FLAG 1
enum rte_eth_tx_mq_mode { RTE_ETH_MQ_TX_NONE };
struct rte_eth_hairpin_peer {
    uint16_t port, queue;
};

/* Rules for the send side are always allowed, so tx_explicit makes no difference. */
struct rte_eth_hairpin_conf {
    uint32_t peer_count : 16, tx_explicit : 1, manual_bind : 1, use_locked_device_memory : 1, use_rte_memory : 1,
        force_memory : 1, reserved : 11;
    struct rte_eth_hairpin_peer peers[32];
};

struct rte_eth_hairpin_cap {
    uint16_t max_nb_queues, max_rx_2_tx, max_tx_2_rx, max_nb_desc;
};

enum rte_eth_tunnel_type { RTE_ETH_TUNNEL_TYPE_NONE, RTE_ETH_TUNNEL_TYPE_VXLAN, RTE_ETH_TUNNEL_TYPE_GENEVE };

struct rte_eth_udp_tunnel {
    uint16_t udp_port;
    uint8_t prot_type;
};

enum rte_eth_event_type {
    RTE_ETH_EVENT_UNKNOWN,
    RTE_ETH_EVENT_INTR_LSC,
    RTE_ETH_EVENT_INTR_RMV = 6,
    RTE_ETH_EVENT_NEW,
    RTE_ETH_EVENT_DESTROY,
    RTE_ETH_EVENT_FLOW_AGED = 10
};
enum rte_eth_fc_mode { RTE_ETH_FC_NONE, RTE_ETH_FC_RX_PAUSE, RTE_ETH_FC_TX_PAUSE, RTE_ETH_FC_FULL };

struct rte_eth_link {
    uint32_t link_speed;
    __extension__ uint16_t link_duplex : 1, link_autoneg : 1, link_status : 1;
} __rte_aligned(8);

struct rte_eth_rxmode {
    enum rte_eth_rx_mq_mode mq_mode;
    uint32_t mtu;              /* 0 keeps the MTU that the port has */
    uint32_t max_lro_pkt_size; /* 0 for the longest frame of that MTU */
    uint64_t offloads;
};

struct rte_eth_txmode {
    enum rte_eth_tx_mq_mode mq_mode;
    uint64_t offloads;
};

struct rte_eth_rss_conf {
    uint8_t* rss_key;
    uint8_t rss_key_len;
    uint64_t rss_hf;
};

struct rte_eth_rss_reta_entry64 {
    uint64_t mask;
    uint16_t reta[RTE_ETH_RETA_GROUP_SIZE];
};

struct rte_eth_intr_conf {
    uint32_t lsc : 1, rxq : 1, rmv : 1;
};

struct rte_eth_conf {
    uint32_t link_speeds; /* RTE_ETH_LINK_SPEED_AUTONEG only */
    struct rte_eth_rxmode rxmode;
    struct rte_eth_txmode txmode;
    uint32_t lpbk_mode; /* 0 only */
    struct {
        struct rte_eth_rss_conf rss_conf;
    } rx_adv_conf;
    struct rte_eth_intr_conf intr_conf;
};

/* Thresholds and rx_drop_en are hints, which no driver here needs. */
struct rte_eth_thresh {
    uint8_t pthresh, hthresh, wthresh;
};

struct rte_eth_rxseg_split {
    struct rte_mempool* mp;
    uint16_t length; /* 0 for as much as a buffer holds */
    uint16_t offset;
    uint32_t proto_hdr; /* 0 only */
};

union rte_eth_rxseg {
    struct rte_eth_rxseg_split split;
};

struct rte_eth_rxseg_capa {
    uint32_t multi_pools : 1, offset_allowed : 1, offset_align_log2 : 4;
    uint16_t max_nseg;
};

struct rte_eth_rxconf {
    struct rte_eth_thresh rx_thresh;
    uint16_t rx_free_thresh;
    uint8_t rx_drop_en;
    uint8_t rx_deferred_start;
    uint16_t rx_nseg;
    uint16_t share_group; /* 0 for a queue that shares nothing */
    uint16_t share_qid;
    uint64_t offloads;
    union rte_eth_rxseg* rx_seg; /* in place of a pool */
};

struct rte_eth_txconf {
    struct rte_eth_thresh tx_thresh;
    uint16_t tx_rs_thresh;
    uint16_t tx_free_thresh;
    uint8_t tx_deferred_start;
    uint64_t offloads;
};

struct rte_eth_desc_lim {
    uint16_t nb_max, nb_min, nb_align, nb_seg_max, nb_mtu_seg_max;
};

struct rte_eth_dev_portconf {
    uint16_t burst_size, ring_size, nb_queues;
};

struct rte_device;

#define RTE_ETH_DEV_FLOW_OPS_THREAD_SAFE (1U << 0)
#define RTE_ETH_DEV_INTR_LSC (1U << 1)
#define RTE_ETH_DEV_BONDED_SLAVE (1U << 2)
#define RTE_ETH_DEV_INTR_RMV (1U << 3)
#define RTE_ETH_DEV_REPRESENTOR (1U << 4)
#define RTE_ETH_DEV_NOLIVE_MAC_ADDR (1U << 5)

#define RTE_ETH_DEV_CAPA_RXQ_SHARE RTE_BIT64(2)

#define RTE_ETH_DEV_SWITCH_DOMAIN_ID_INVALID UINT16_MAX

struct rte_eth_switch_info {
    const char* name;
    uint16_t domain_id;
    uint16_t port_id; /* the virtual function's number, or UINT16_MAX for the uplink */
    uint16_t rx_domain;
};

struct rte_eth_dev_info {
    struct rte_device* device;
    const char* driver_name;
    const uint32_t* dev_flags;
    unsigned if_index;
    uint16_t min_mtu, max_mtu;
    uint32_t min_rx_bufsize, max_rx_pktlen, max_lro_pkt_size;
    uint16_t max_rx_queues, max_tx_queues;
    uint32_t max_mac_addrs;
    uint64_t rx_offload_capa, tx_offload_capa;
    uint64_t rx_queue_offload_capa, tx_queue_offload_capa;
    uint16_t reta_size;
    uint8_t hash_key_size;
    uint64_t flow_type_rss_offloads;
    struct rte_eth_rxconf default_rxconf;
    struct rte_eth_txconf default_txconf;
    struct rte_eth_desc_lim rx_desc_lim, tx_desc_lim;
    uint16_t nb_rx_queues, nb_tx_queues;
    struct rte_eth_dev_portconf default_rxportconf, default_txportconf;
    struct rte_eth_switch_info switch_info;
    struct rte_eth_rxseg_capa rx_seg_capa;
    uint64_t dev_capa;
};

struct rte_eth_stats {
    uint64_t ipackets, opackets, ibytes, obytes, imissed, ierrors, oerrors, rx_nombuf;
    uint64_t q_ipackets[RTE_ETHDEV_QUEUE_STAT_CNTRS];
    uint64_t q_opackets[RTE_ETHDEV_QUEUE_STAT_CNTRS];
    uint64_t q_ibytes[RTE_ETHDEV_QUEUE_STAT_CNTRS];
    uint64_t q_obytes[RTE_ETHDEV_QUEUE_STAT_CNTRS];
    uint64_t q_errors[RTE_ETHDEV_QUEUE_STAT_CNTRS];
};

struct rte_eth_xstat {
    uint64_t id, value;
};

struct rte_eth_xstat_name {
    char name[RTE_ETH_XSTATS_NAME_SIZE];
};

struct rte_eth_fc_conf {
    enum rte_eth_fc_mode mode;
    uint8_t autoneg;
};

struct rte_eth_burst_mode {
    uint64_t flags;
    char info[1024];
};
