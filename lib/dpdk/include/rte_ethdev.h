/* Ports. A call that fails also logs the cause and the cure. */
#pragma once

#include <rte_epoll.h>
#include <rte_eth_types.h>

MILLRACE_C_BEGIN

/* Other ports go on forwarding meanwhile. `devargs` is as for -a or --vdev, and the bus's name is not needed. */
int rte_dev_probe(const char* devargs);
int rte_eal_hotplug_add(const char* bus, const char* name, const char* arguments);
/* These stop and close the device's ports, if the program has not. */
int rte_dev_remove(struct rte_device* device);
int rte_eal_hotplug_remove(const char* bus, const char* name);
int rte_dev_is_probed(const struct rte_device* device);
const char* rte_dev_name(const struct rte_device* device);
/* These only check that the memory is known: rte_extmem_register() maps it for every device. */
int rte_dev_dma_map(struct rte_device* device, void* address, uint64_t iova, size_t length);
int rte_dev_dma_unmap(struct rte_device* device, void* address, uint64_t iova, size_t length);

int rte_eth_dev_is_valid_port(uint16_t port);
uint16_t rte_eth_dev_count_avail(void);
uint16_t rte_eth_dev_count_total(void);
uint16_t rte_eth_find_next(uint16_t port);
#define RTE_ETH_FOREACH_DEV(port)                                            \
    for ((port) = rte_eth_find_next(0); (unsigned)(port) < RTE_MAX_ETHPORTS; \
         (port) = rte_eth_find_next((uint16_t)((port) + 1)))
int rte_eth_dev_get_port_by_name(const char* name, uint16_t* port);
int rte_eth_dev_get_name_by_port(uint16_t port, char* name);
int rte_eth_dev_socket_id(uint16_t port);
int rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info* info);
int rte_eth_dev_fw_version_get(uint16_t port, char* text, size_t size);
int rte_eth_dev_is_removed(uint16_t port);

int rte_eth_dev_configure(uint16_t port, uint16_t rx_queues, uint16_t tx_queues, const struct rte_eth_conf* conf);
int rte_eth_dev_conf_get(uint16_t port, struct rte_eth_conf* conf);
int rte_eth_dev_adjust_nb_rx_tx_desc(uint16_t port, uint16_t* rx_descriptors, uint16_t* tx_descriptors);
int rte_eth_rx_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned socket,
                           const struct rte_eth_rxconf* conf, struct rte_mempool* pool);
int rte_eth_tx_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned socket,
                           const struct rte_eth_txconf* conf);
/* Hairpin queues take the last numbers. Each receive queue has one send queue, on its own port or another of the card.
 */
int rte_eth_dev_hairpin_capability_get(uint16_t port, struct rte_eth_hairpin_cap* limits);
int rte_eth_rx_hairpin_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors,
                                   const struct rte_eth_hairpin_conf* conf);
int rte_eth_tx_hairpin_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors,
                                   const struct rte_eth_hairpin_conf* conf);
int rte_eth_hairpin_bind(uint16_t tx_port, uint16_t rx_port);
int rte_eth_hairpin_unbind(uint16_t tx_port, uint16_t rx_port);
int rte_eth_hairpin_get_peer_ports(uint16_t port, uint16_t* peers, size_t room, uint32_t of_sending);
/* For VXLAN alone. */
int rte_eth_dev_udp_tunnel_port_add(uint16_t port, struct rte_eth_udp_tunnel* tunnel);
int rte_eth_dev_udp_tunnel_port_delete(uint16_t port, struct rte_eth_udp_tunnel* tunnel);
/* A hint, as in DPDK. `kept` gets RTE_PTYPE_UNKNOWN: nothing is promised. */
int rte_eth_dev_set_ptypes(uint16_t port, uint32_t mask, uint32_t* kept, unsigned count);
int rte_eth_dev_start(uint16_t port);
int rte_eth_dev_stop(uint16_t port);
int rte_eth_dev_close(uint16_t port);
int rte_eth_dev_rx_queue_start(uint16_t port, uint16_t queue);
int rte_eth_dev_rx_queue_stop(uint16_t port, uint16_t queue);
int rte_eth_dev_tx_queue_start(uint16_t port, uint16_t queue);
int rte_eth_dev_tx_queue_stop(uint16_t port, uint16_t queue);
int rte_eth_rx_burst_mode_get(uint16_t port, uint16_t queue, struct rte_eth_burst_mode* mode);
int rte_eth_tx_burst_mode_get(uint16_t port, uint16_t queue, struct rte_eth_burst_mode* mode);

int rte_eth_promiscuous_enable(uint16_t port);
int rte_eth_promiscuous_disable(uint16_t port);
int rte_eth_promiscuous_get(uint16_t port);
int rte_eth_allmulticast_enable(uint16_t port);
int rte_eth_allmulticast_disable(uint16_t port);
int rte_eth_allmulticast_get(uint16_t port);
int rte_eth_macaddr_get(uint16_t port, struct rte_ether_addr* address);
int rte_eth_dev_default_mac_addr_set(uint16_t port, struct rte_ether_addr* address);
int rte_eth_dev_mac_addr_add(uint16_t port, struct rte_ether_addr* address, uint32_t pool);
int rte_eth_dev_mac_addr_remove(uint16_t port, struct rte_ether_addr* address);
int rte_eth_dev_set_mc_addr_list(uint16_t port, struct rte_ether_addr* addresses, uint32_t count);
int rte_eth_dev_vlan_filter(uint16_t port, uint16_t vlan, int on);
int rte_eth_dev_get_mtu(uint16_t port, uint16_t* mtu);
int rte_eth_dev_set_mtu(uint16_t port, uint16_t mtu);
int rte_eth_dev_flow_ctrl_get(uint16_t port, struct rte_eth_fc_conf* conf);
int rte_eth_dev_flow_ctrl_set(uint16_t port, struct rte_eth_fc_conf* conf);
int rte_eth_dev_rss_hash_update(uint16_t port, struct rte_eth_rss_conf* conf);
int rte_eth_dev_rss_hash_conf_get(uint16_t port, struct rte_eth_rss_conf* conf);
int rte_eth_dev_rss_reta_update(uint16_t port, struct rte_eth_rss_reta_entry64* groups, uint16_t size);
int rte_eth_dev_rss_reta_query(uint16_t port, struct rte_eth_rss_reta_entry64* groups, uint16_t size);

/* These take the kernel's interface down or up, for every program on the port. */
int rte_eth_dev_set_link_up(uint16_t port);
int rte_eth_dev_set_link_down(uint16_t port);
/* Neither of the two waits for the link. */
int rte_eth_link_get(uint16_t port, struct rte_eth_link* link);
int rte_eth_link_get_nowait(uint16_t port, struct rte_eth_link* link);
const char* rte_eth_link_speed_to_str(uint32_t speed);
int rte_eth_link_to_str(char* text, size_t size, const struct rte_eth_link* link);
int rte_eth_read_clock(uint16_t port, uint64_t* clock);
/* 0 lifts the limit. */
int rte_eth_set_queue_rate_limit(uint16_t port, uint16_t queue, uint32_t megabits);

/* For a configured port that is stopped. It then notes when packets with RTE_MBUF_F_TX_IEEE1588_TMST leave. */
int rte_eth_timesync_enable(uint16_t port);
int rte_eth_timesync_disable(uint16_t port);
/* The oldest such time of send queue 0, for the thread that sends on it. -EINVAL while there is none. */
int rte_eth_timesync_read_tx_timestamp(uint16_t port, struct timespec* time);
int rte_eth_timesync_read_time(uint16_t port, struct timespec* time);

/* With intr_conf.rxq, on a started port. One enable gives one event. */
int rte_eth_dev_rx_intr_enable(uint16_t port, uint16_t queue);
int rte_eth_dev_rx_intr_disable(uint16_t port, uint16_t queue);
int rte_eth_dev_rx_intr_ctl(uint16_t port, int epoll, int operation, void* data);
int rte_eth_dev_rx_intr_ctl_q(uint16_t port, uint16_t queue, int epoll, int operation, void* data);
int rte_eth_dev_rx_intr_ctl_q_get_fd(uint16_t port, uint16_t queue);

int rte_eth_stats_get(uint16_t port, struct rte_eth_stats* stats);
int rte_eth_stats_reset(uint16_t port);
int rte_eth_xstats_get(uint16_t port, struct rte_eth_xstat* values, unsigned count);
int rte_eth_xstats_get_names(uint16_t port, struct rte_eth_xstat_name* names, unsigned count);
int rte_eth_xstats_get_id_by_name(uint16_t port, const char* name, uint64_t* id);
int rte_eth_xstats_get_by_id(uint16_t port, const uint64_t* ids, uint64_t* values, unsigned count);
int rte_eth_xstats_reset(uint16_t port);

typedef int (*rte_eth_dev_cb_fn)(uint16_t port, enum rte_eth_event_type event, void* argument, void* result);
int rte_eth_dev_callback_register(uint16_t port, enum rte_eth_event_type event, rte_eth_dev_cb_fn function,
                                  void* argument);
int rte_eth_dev_callback_unregister(uint16_t port, enum rte_eth_event_type event, rte_eth_dev_cb_fn function,
                                    void* argument);

typedef uint16_t (*rte_rx_callback_fn)(uint16_t port, uint16_t queue, struct rte_mbuf* packets[], uint16_t count,
                                       uint16_t room, void* argument);
typedef uint16_t (*rte_tx_callback_fn)(uint16_t port, uint16_t queue, struct rte_mbuf* packets[], uint16_t count,
                                       void* argument);
struct rte_eth_rxtx_callback;
const struct rte_eth_rxtx_callback* rte_eth_add_rx_callback(uint16_t port, uint16_t queue, rte_rx_callback_fn function,
                                                            void* argument);
const struct rte_eth_rxtx_callback* rte_eth_add_first_rx_callback(uint16_t port, uint16_t queue,
                                                                  rte_rx_callback_fn function, void* argument);
const struct rte_eth_rxtx_callback* rte_eth_add_tx_callback(uint16_t port, uint16_t queue, rte_tx_callback_fn function,
                                                            void* argument);
/* Pass a removed callback to rte_free() once no burst can be running it. */
int rte_eth_remove_rx_callback(uint16_t port, uint16_t queue, const struct rte_eth_rxtx_callback* callback);
int rte_eth_remove_tx_callback(uint16_t port, uint16_t queue, const struct rte_eth_rxtx_callback* callback);

/* The start of the queue object that the C++ interface calls through. */
struct millrace_dpdk_queue {
    unsigned (*burst)(struct millrace_dpdk_queue* queue, struct rte_mbuf** packets, unsigned count);
};
struct millrace_dpdk_port {
    struct millrace_dpdk_queue* rx[RTE_MAX_QUEUES_PER_PORT];
    struct millrace_dpdk_queue* tx[RTE_MAX_QUEUES_PER_PORT];
};
extern struct millrace_dpdk_port millrace_dpdk_ports[RTE_MAX_ETHPORTS];

static __rte_always_inline uint16_t millrace_dpdk_burst(struct millrace_dpdk_queue* queue, struct rte_mbuf** packets,
                                                        uint16_t count) {
    return (uint16_t)__atomic_load_n(&queue->burst, __ATOMIC_RELAXED)(queue, packets, count);
}
static __rte_always_inline uint16_t rte_eth_rx_burst(uint16_t port, uint16_t queue, struct rte_mbuf** packets,
                                                     uint16_t count) {
    return millrace_dpdk_burst(millrace_dpdk_ports[port].rx[queue], packets, count);
}
static __rte_always_inline uint16_t rte_eth_tx_burst(uint16_t port, uint16_t queue, struct rte_mbuf** packets,
                                                     uint16_t count) {
    return millrace_dpdk_burst(millrace_dpdk_ports[port].tx[queue], packets, count);
}

uint16_t rte_eth_tx_prepare(uint16_t port, uint16_t queue, struct rte_mbuf** packets, uint16_t count);
/* These are for the thread that polls the queue. Those for a send queue first free what has left. */
int rte_eth_rx_queue_count(uint16_t port, uint16_t queue);
int rte_eth_tx_queue_count(uint16_t port, uint16_t queue);
int rte_eth_rx_descriptor_status(uint16_t port, uint16_t queue, uint16_t offset);
int rte_eth_tx_descriptor_status(uint16_t port, uint16_t queue, uint16_t offset);
/* Frees all that have left, even if `wanted` is fewer. Short of `wanted`, or with 0, it waits up to 10 ms for the rest.
 */
int rte_eth_tx_done_cleanup(uint16_t port, uint16_t queue, uint32_t wanted);

typedef void (*buffer_tx_error_fn)(struct rte_mbuf** unsent, uint16_t count, void* argument);
struct rte_eth_dev_tx_buffer {
    buffer_tx_error_fn error_callback;
    void* error_userdata;
    uint16_t size;
    uint16_t length;
    __extension__ struct rte_mbuf* pkts[];
};
#define RTE_ETH_TX_BUFFER_SIZE(packets) (sizeof(struct rte_eth_dev_tx_buffer) + (packets) * sizeof(struct rte_mbuf*))

int rte_eth_tx_buffer_init(struct rte_eth_dev_tx_buffer* buffer, uint16_t size);
int rte_eth_tx_buffer_set_err_callback(struct rte_eth_dev_tx_buffer* buffer, buffer_tx_error_fn function,
                                       void* argument);
void rte_eth_tx_buffer_drop_callback(struct rte_mbuf** unsent, uint16_t count, void* unused);
void rte_eth_tx_buffer_count_callback(struct rte_mbuf** unsent, uint16_t count, void* counter);
/* Stands in for the drop callback, and counts the packets in the port's oerrors. */
void millrace_dpdk_drop_unsent(uint16_t port, uint16_t queue, struct rte_mbuf** unsent, uint16_t count);

static inline uint16_t rte_eth_tx_buffer_flush(uint16_t port, uint16_t queue, struct rte_eth_dev_tx_buffer* buffer) {
    const uint16_t held = buffer->length;
    const uint16_t sent = held == 0 ? 0 : rte_eth_tx_burst(port, queue, buffer->pkts, held);
    buffer->length = 0;
    if (likely(sent == held)) return sent;
    if (buffer->error_callback == rte_eth_tx_buffer_drop_callback) {
        millrace_dpdk_drop_unsent(port, queue, buffer->pkts + sent, (uint16_t)(held - sent));
    } else {
        buffer->error_callback(buffer->pkts + sent, (uint16_t)(held - sent), buffer->error_userdata);
    }
    return sent;
}
static __rte_always_inline uint16_t rte_eth_tx_buffer(uint16_t port, uint16_t queue,
                                                      struct rte_eth_dev_tx_buffer* buffer, struct rte_mbuf* packet) {
    buffer->pkts[buffer->length] = packet;
    return ++buffer->length < buffer->size ? 0 : rte_eth_tx_buffer_flush(port, queue, buffer);
}

MILLRACE_C_END
