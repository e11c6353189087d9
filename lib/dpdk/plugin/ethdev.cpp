// The operations that DPDK's ethdev calls. It has checked their arguments against the port's info.
#include <rte_alarm.h>
#include <rte_malloc.h>
#include <rte_mbuf_dyn.h>

#include <bit>
#include <mutex>
#include <tuple>

#include "plugin.hpp"
#include "queues.hpp"
#include "stats.hpp"

namespace millrace::dpdk {

namespace {

using enum Direction;

// ethdev lists these itself: rx_good_packets to rx_mbuf_allocation_errors.
constexpr std::size_t basic_xstats = 8;

/// An operation that calls `Function` with the port, then any `Leading` values, and then its own arguments.
template <auto Function, auto... Leading>
constexpr auto op = [](rte_eth_dev* ethdev, auto... arguments) -> int {
    return or_errno([&] { return std::invoke(Function, port_of(ethdev), Leading..., arguments...); });
};

rte_eth_dev& ethdev_of(const EthPort& eth) { return rte_eth_devices[eth.id]; }

// In ethdev's arrays, a queue is its slot.
template <typename Queue>
Queue handle(void* slot) noexcept {
    return Queue{*static_cast<detail::QueueSlot*>(slot)};
}

std::uint16_t burst(void* slot, rte_mbuf** packets, std::uint16_t count) {
    auto& queue = *static_cast<detail::QueueSlot*>(slot);
    return queue.burst.load(std::memory_order_relaxed)(queue, reinterpret_cast<Mbuf**>(packets), count);
}

// With link events on, ethdev gives the program the link as it was last stored.
void store_link(EthPort& eth, int /*wait*/ = 0) {
    static std::mutex in_order;
    const std::lock_guard lock{in_order};
    rte_eth_link link{};
    eth.get_link(&link);
    rte_eth_linkstatus_set(&ethdev_of(eth), &link);
}

// Programs expect events on DPDK's interrupt thread, where they may also close the port.
template <rte_eth_event_type Event>
void announce(void* argument) {
    auto* const ethdev = static_cast<rte_eth_dev*>(argument);
    if (__atomic_load_n(&ethdev->process_private, __ATOMIC_ACQUIRE) == nullptr) return;
    if (Event != RTE_ETH_EVENT_FLOW_AGED) op<store_link>(ethdev, 0);
    rte_eth_dev_callback_process(ethdev, Event, nullptr);
}
constexpr rte_eal_alarm_callback announce_link = announce<RTE_ETH_EVENT_INTR_LSC>;
constexpr rte_eal_alarm_callback announce_removal = announce<RTE_ETH_EVENT_INTR_RMV>;
constexpr rte_eal_alarm_callback announce_ageing = announce<RTE_ETH_EVENT_FLOW_AGED>;

void describe(EthPort& eth, rte_eth_dev_info* info) {
    eth.describe(info);
    info->max_mac_addrs = std::min<unsigned>(info->max_mac_addrs, RTE_ETH_NUM_RECEIVE_MAC_ADDR);
    info->speed_capa = rte_eth_speed_bitflag(ethdev_of(eth).data->dev_link.link_speed, RTE_ETH_LINK_FULL_DUPLEX);
    info->default_rxportconf.ring_size = info->default_txportconf.ring_size = 256;  // pools are sized for DPDK's own
    info->dev_capa |= RTE_ETH_DEV_CAPA_FLOW_RULE_KEEP;
}

void configure(EthPort& eth) {
    const rte_eth_dev_data& data = *ethdev_of(eth).data;
    rte_eth_conf conf = data.dev_conf;
    // ethdev puts this in for a program that gives none, which is no reason to change the kernel's interface.
    if (conf.rxmode.mtu == RTE_ETHER_MTU && !eth.config().mtu) conf.rxmode.mtu = 0;
    eth.configure(data.nb_rx_queues, data.nb_tx_queues, conf);
}

void set_vlan_offloads(EthPort& eth, int /*changed*/) {
    constexpr std::uint64_t bits = RTE_ETH_RX_OFFLOAD_VLAN_STRIP | RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
    const std::uint64_t wanted = ethdev_of(eth).data->dev_conf.rxmode.offloads;
    if (eth.port.started())
        throw Error{EBUSY, format("{} cannot change its VLAN offloads while started", eth.name()), "stop it first"};
    PortConfig config = eth.port.config();
    config.rx_offloads = without(config.rx_offloads, RxOffload{bits}) | RxOffload{wanted & bits};
    eth.port.configure(config);
    eth.conf.rxmode.offloads = wanted;
}

void setup_rx_queue(EthPort& eth, unsigned queue, unsigned descriptors, unsigned /*socket*/, const rte_eth_rxconf* conf,
                    rte_mempool* pool) {
    eth.setup_rx_queue(queue, descriptors, conf, pool,
                       [](rte_mempool* each) -> PacketPool& { return PacketPool::adopt(required(each, "the pool")); });
    ethdev_of(eth).data->rx_queues[queue] = std::bit_cast<void*>(eth.port.rx(queue));
}

void setup_tx_queue(EthPort& eth, unsigned queue, unsigned descriptors, unsigned /*socket*/,
                    const rte_eth_txconf* conf) {
    eth.setup_tx_queue(queue, descriptors, conf);
    ethdev_of(eth).data->tx_queues[queue] = std::bit_cast<void*>(eth.port.tx(queue));
}

// ethdev takes a queue with no pointer for one that is not set up.
void setup_hairpin_queue(EthPort& eth, Direction direction, unsigned queue, unsigned descriptors,
                         const rte_eth_hairpin_conf* conf) {
    static detail::QueueSlot idle;
    eth.setup_hairpin_queue(direction, queue, descriptors, conf);
    (direction == rx ? ethdev_of(eth).data->rx_queues : ethdev_of(eth).data->tx_queues)[queue] = &idle;
}

// ethdev has no way to tell of a failure here.
template <Direction Way, typename Info>
void describe_queue(rte_eth_dev* ethdev, std::uint16_t queue, Info* info) {
    or_errno([&] {
        const QueueConfig own = port_of(ethdev).config().of_queue(Way, queue);
        info->nb_desc = *own.descriptors;
        if constexpr (Way == rx) {
            info->mp = static_cast<PacketPool*>(own.pool);
            info->scattered_rx = has(own.rx_offloads, RxOffload::scatter);
            info->conf.rx_deferred_start = own.deferred;
            info->conf.offloads = static_cast<std::uint64_t>(own.rx_offloads);
        } else {
            info->conf.tx_deferred_start = own.deferred;
            info->conf.offloads = static_cast<std::uint64_t>(own.tx_offloads);
        }
    });
}

void store_queue_states(EthPort& eth) {
    rte_eth_dev_data& data = *ethdev_of(eth).data;
    const auto state = [](void* slot) {
        const bool runs = slot != nullptr && static_cast<detail::QueueSlot*>(slot)->running();
        return runs ? RTE_ETH_QUEUE_STATE_STARTED : RTE_ETH_QUEUE_STATE_STOPPED;
    };
    std::transform(data.rx_queues, data.rx_queues + eth.port.queue_count(rx), data.rx_queue_state, state);
    std::transform(data.tx_queues, data.tx_queues + eth.port.queue_count(tx), data.tx_queue_state, state);
}

void switch_queue(EthPort& eth, Direction direction, bool on, unsigned queue) {
    eth.switch_queue(direction, on, queue);
    store_queue_states(eth);
}

// For rte_eth_dev_rx_intr_ctl_q(). Of the type EXT, DPDK leaves the descriptors for the driver to read.
void offer_interrupts(EthPort& eth) {
    rte_intr_handle* const interrupts = ethdev_of(eth).intr_handle;
    const int queues = static_cast<int>(eth.port.queue_count(rx));
    if (queues > RTE_MAX_RXTX_INTR_VEC_ID) {
        throw Error{EINVAL, format("DPDK cannot have interrupts from the {} queues of {}", queues, eth.name()),
                    format("ask for {} at most", RTE_MAX_RXTX_INTR_VEC_ID)};
    }
    if (rte_intr_vec_list_alloc(interrupts, nullptr, queues) != 0) throw std::bad_alloc{};
    rte_intr_type_set(interrupts, RTE_INTR_HANDLE_EXT);
    rte_intr_nb_efd_set(interrupts, queues);
    for (int queue = 0; queue < queues; ++queue) {
        rte_intr_vec_list_index_set(interrupts, queue, RTE_INTR_VEC_RXTX_OFFSET + queue);
        rte_intr_efds_index_set(interrupts, queue, eth.port.rx(queue).fd());
    }
}

void stop(EthPort& eth) {
    rte_intr_handle* const interrupts = ethdev_of(eth).intr_handle;
    rte_intr_free_epoll_fd(interrupts);
    rte_intr_nb_efd_set(interrupts, 0);
    rte_intr_vec_list_free(interrupts);
    eth.stop();
    store_queue_states(eth);
}

void start(EthPort& eth) try {
    // Once the program or any driver has made the field, it stays where it is.
    const int offset = rte_mbuf_dynfield_lookup(RTE_MBUF_DYNFIELD_TIMESTAMP_NAME, nullptr);
    auto& field = detail::timestamp_field;
    if (offset > 0 && field.offset == 0) field.offset = offset;
    for (const auto& [name, flag] : {std::pair{RTE_MBUF_DYNFLAG_RX_TIMESTAMP_NAME, &field.flag},
                                     {RTE_MBUF_DYNFLAG_TX_TIMESTAMP_NAME, &field.send_flag}}) {
        if (const int bit = rte_mbuf_dynflag_lookup(name, nullptr); offset > 0 && bit >= 0 && *flag == 0)
            *flag = RTE_BIT64(bit);
    }
    eth.start();
    if (eth.conf.intr_conf.rxq != 0 && eth.port.queue_count(rx) != 0) offer_interrupts(eth);
    store_queue_states(eth);
    store_link(eth);
} catch (...) {
    stop(eth);
    throw;
}

void set_link(EthPort& eth, bool up) {
    eth.set_link(up);
    store_link(eth);
}

template <typename... Queues>
int get_stats(rte_eth_dev* ethdev, rte_eth_stats* stats, Queues*... queues) {
    return or_errno([&] {
        fill_stats(port_of(ethdev).port.stats(), *stats, std::get<sizeof...(queues)>(std::tuple{stats, queues...}));
    });
}

template <typename Entry>
int get_xstats(rte_eth_dev* ethdev, Entry* list, unsigned room) {
    return or_errno([&] {
        const std::vector<NamedCounter> all = port_of(ethdev).port.xstats();
        return list_xstats(std::span{all}.subspan(basic_xstats), list, room);
    });
}

template <typename... Count>
const std::uint32_t* packet_types(rte_eth_dev* /*ethdev*/, Count*... count) {
    using namespace ptype;
    static constexpr std::uint32_t types[] = {l2_ether,
                                              l3_ipv4_ext_unknown,
                                              l3_ipv6_ext_unknown,
                                              l4_tcp,
                                              l4_udp,
                                              l4_frag,
                                              l4_nonfrag,
                                              inner_l3_ipv4_ext_unknown,
                                              inner_l3_ipv6_ext_unknown,
                                              inner_l4_tcp,
                                              inner_l4_udp,
                                              inner_l4_frag,
                                              inner_l4_nonfrag,
                                              RTE_PTYPE_UNKNOWN};
    ((*count = std::size(types) - 1), ...);  // from DPDK 24.03, in place of the last
    return types;
}

eth_dev_ops make_ops() {
    eth_dev_ops ops{};
    ops.dev_infos_get = op<describe>;
    ops.fw_version_get = op<&EthPort::get_firmware>;
    ops.dev_supported_ptypes_get = packet_types;
    ops.dev_configure = op<configure>;
    ops.dev_start = op<start>;
    ops.dev_stop = op<stop>;
    ops.dev_close = disconnect;
    ops.is_removed = [](rte_eth_dev* ethdev) {
        return int{or_errno([&] { return port_of(ethdev).port.removed(); }) != 0};
    };

    ops.rx_queue_setup = op<setup_rx_queue>;
    ops.tx_queue_setup = op<setup_tx_queue>;
    ops.rx_queue_start = op<switch_queue, rx, true>;
    ops.rx_queue_stop = op<switch_queue, rx, false>;
    ops.tx_queue_start = op<switch_queue, tx, true>;
    ops.tx_queue_stop = op<switch_queue, tx, false>;
    ops.rxq_info_get = describe_queue<rx>;
    ops.txq_info_get = describe_queue<tx>;
    ops.rx_burst_mode_get = op<&EthPort::get_burst_mode, rx>;
    ops.tx_burst_mode_get = op<&EthPort::get_burst_mode, tx>;
    ops.rx_queue_intr_enable = op<&EthPort::arm_interrupt>;
    ops.rx_queue_intr_disable = [](rte_eth_dev*, std::uint16_t) { return 0; };  // one arming gives one event
    ops.tx_done_cleanup = [](void* slot, std::uint32_t wanted) { return clean_up(handle<TxQueue>(slot), wanted); };

    ops.hairpin_cap_get = op<&EthPort::get_hairpin_limits>;
    ops.rx_hairpin_queue_setup = op<setup_hairpin_queue, rx>;
    ops.tx_hairpin_queue_setup = op<setup_hairpin_queue, tx>;
    ops.hairpin_bind = op<&EthPort::bind_hairpins, true>;
    ops.hairpin_unbind = op<&EthPort::bind_hairpins, false>;
    ops.hairpin_get_peer_ports = op<&EthPort::list_hairpin_peers>;

    ops.link_update = op<store_link>;
    ops.dev_set_link_up = op<set_link, true>;
    ops.dev_set_link_down = op<set_link, false>;
    ops.mtu_set = op<&EthPort::set_mtu>;
    ops.flow_ctrl_get = op<&EthPort::get_pause>;
    ops.flow_ctrl_set = op<&EthPort::set_pause>;
    ops.read_clock = op<&EthPort::read_clock>;
    ops.set_queue_rate_limit = op<&EthPort::set_rate>;
    ops.timesync_enable = op<&EthPort::note_send_times, true>;
    ops.timesync_disable = op<&EthPort::note_send_times, false>;
    ops.timesync_read_tx_timestamp = op<&EthPort::take_send_time>;
    ops.timesync_read_time = op<&EthPort::read_time>;

    ops.promiscuous_enable = op<&EthPort::set_mode, &ReceiveFilter::promiscuous, true>;
    ops.promiscuous_disable = op<&EthPort::set_mode, &ReceiveFilter::promiscuous, false>;
    ops.allmulticast_enable = op<&EthPort::set_mode, &ReceiveFilter::all_multicast, true>;
    ops.allmulticast_disable = op<&EthPort::set_mode, &ReceiveFilter::all_multicast, false>;
    ops.mac_addr_set = op<&EthPort::set_address>;
    ops.mac_addr_add = [](rte_eth_dev* ethdev, rte_ether_addr* address, std::uint32_t, std::uint32_t) {
        return op<&EthPort::add_address>(ethdev, address);
    };
    ops.mac_addr_remove = [](rte_eth_dev* ethdev, std::uint32_t index) {
        op<&EthPort::remove_address>(ethdev, &ethdev->data->mac_addrs[index]);
    };
    ops.set_mc_addr_list = op<&EthPort::set_groups>;
    ops.vlan_filter_set = op<&EthPort::filter_vlan>;
    ops.vlan_offload_set = op<set_vlan_offloads>;
    ops.rss_hash_update = op<&EthPort::set_hash>;
    ops.rss_hash_conf_get = op<&EthPort::get_hash>;
    ops.reta_update = op<&EthPort::set_reta>;
    ops.reta_query = op<&EthPort::get_reta>;
    ops.udp_tunnel_port_add = op<&EthPort::change_tunnel_port, true>;
    ops.udp_tunnel_port_del = op<&EthPort::change_tunnel_port, false>;
    ops.flow_ops_get = [](rte_eth_dev*, const rte_flow_ops** found) { return *found = &flow_ops(), 0; };

    ops.stats_get = get_stats;
    ops.xstats_get = get_xstats;
    ops.xstats_get_names = get_xstats;
    ops.stats_reset = ops.xstats_reset = op<&EthPort::reset_stats>;
    return ops;
}

template <typename Count>
Count count_waiting(void* slot) {
    return static_cast<Count>(handle<RxQueue>(slot).waiting());
}

}  // namespace

// There is no tx_pkt_prepare: a send needs none, and counts what it cannot do.
void connect(rte_eth_dev& ethdev, Port port) {
    static const eth_dev_ops ops = make_ops();
    auto eth = std::make_unique<EthPort>(std::move(port), *ethdev.device, [&ethdev](rte_eth_event_type event) {
        rte_eal_alarm_set(1,
                          event == RTE_ETH_EVENT_INTR_LSC   ? announce_link
                          : event == RTE_ETH_EVENT_INTR_RMV ? announce_removal
                                                            : announce_ageing,
                          &ethdev);
    });
    rte_eth_dev_data& data = *ethdev.data;
    data.mac_addrs =
        static_cast<rte_ether_addr*>(rte_calloc("millrace", RTE_ETH_NUM_RECEIVE_MAC_ADDR, sizeof(rte_ether_addr), 0));
    if (data.mac_addrs == nullptr) throw std::bad_alloc{};
    data.mac_addrs[0] = std::bit_cast<rte_ether_addr>(eth->port.mac_address());
    data.mtu = eth->port.mtu();
    data.dev_flags = RTE_ETH_DEV_INTR_LSC | RTE_ETH_DEV_INTR_RMV;
    if (const auto& place = eth->port.info().switch_port; place && eth->is_representor()) {
        data.dev_flags |= RTE_ETH_DEV_REPRESENTOR;
        data.representor_id = place->vport - 1;
        data.backer_port_id = rte_eth_dev_allocated(ethdev.device->name)->data->port_id;
    }
    store_link(*eth);

    ethdev.dev_ops = &ops;
    ethdev.rx_pkt_burst = ethdev.tx_pkt_burst = burst;
    ethdev.rx_queue_count = count_waiting;
#if RTE_VERSION >= RTE_VERSION_NUM(24, 3, 0, 0)
    ethdev.tx_queue_count = [](void* slot) { return count_in_flight(handle<TxQueue>(slot)); };
#endif
    ethdev.rx_descriptor_status = [](void* slot, std::uint16_t at) {
        return descriptor_status(handle<RxQueue>(slot), at);
    };
    ethdev.tx_descriptor_status = [](void* slot, std::uint16_t at) {
        return descriptor_status(handle<TxQueue>(slot), at);
    };
    ethdev.process_private = eth.release();
}

int disconnect(rte_eth_dev* ethdev) noexcept {
    const auto withdraw_events = [ethdev] {  // and waits for one that another thread is delivering
        for (const auto callback : {announce_link, announce_removal, announce_ageing})
            rte_eal_alarm_cancel(callback, ethdev);
    };
    std::unique_ptr<EthPort> eth{
        static_cast<EthPort*>(__atomic_exchange_n(&ethdev->process_private, nullptr, __ATOMIC_ACQ_REL))};
    if (!eth) return 0;
    withdraw_events();
    or_errno([&] { stop(*eth); });
    eth.reset();
    withdraw_events();
    return 0;
}

}  // namespace millrace::dpdk
