// Finding ports, and their life from configure to close.
#include <net/if.h>

#include <bit>

#include <millrace/millrace.hpp>

#include "packets.hpp"
#include "port.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

static_assert(RTE_MAX_ETHPORTS == Devices::max_ports);

constexpr std::uint16_t usual_descriptors = 512;
constexpr std::uint16_t most_descriptors = 32768;  // the greatest power of two that the interface can carry

EthPort* ports[RTE_MAX_ETHPORTS];

void close_port(unsigned id) noexcept {
    if (ports[id] == nullptr) return;
    disconnect_queues(id);
    ports[id]->port.stop();
    delete std::exchange(ports[id], nullptr);
}

void require_stopped(const EthPort& eth) {
    if (eth.port.started()) throw Error{EBUSY, format("{} is started", eth.name()), "call rte_eth_dev_stop() first"};
}

template <typename Set>
void check_offloads(const EthPort& eth, std::uint64_t asked, Set supported, const char* kind) {
    const std::uint64_t missing = asked & ~static_cast<std::uint64_t>(supported);
    if (missing == 0) return;
    throw Error{EINVAL, format("{} lacks the {} offloads {:#x}", eth.name(), kind, missing),
                format("it has: {}", to_string(supported))};
}

rte_eth_desc_lim descriptor_limits(const DeviceInfo& info, Direction direction) {
    const unsigned most = direction == Direction::rx ? info.max_rx_descriptors : info.max_tx_descriptors;
    const auto segments = static_cast<std::uint16_t>(std::min<unsigned>(info.max_segments, UINT16_MAX));
    return {static_cast<std::uint16_t>(std::min<unsigned>(most, most_descriptors)),
            static_cast<std::uint16_t>(info.min_descriptors), 1, segments, segments};
}

std::uint16_t adjusted(const DeviceInfo& info, Direction direction, std::uint16_t descriptors) {
    const rte_eth_desc_lim limits = descriptor_limits(info, direction);
    return std::bit_ceil(std::clamp(descriptors, limits.nb_min, limits.nb_max));
}

std::vector<Queue> make_queues(EthPort& eth, Direction direction, unsigned count) {
    std::vector<Queue> made(count);
    const std::vector<Queue>& earlier = eth.queues(direction);
    for (unsigned i = 0; i < count; ++i) {
        made[i].direction = direction;
        made[i].port = eth.port.id();
        made[i].index = i;
        if (i >= earlier.size()) continue;
        made[i].config = earlier[i].config;
        made[i].first_callback = earlier[i].first_callback.load();
    }
    return made;
}

void set_up_queue(EthPort& eth, Direction direction, unsigned index, std::uint16_t descriptors, std::uint64_t offloads,
                  QueueConfig config) {
    require_stopped(eth);
    Queue& queue = eth.queue(direction, index);
    if ((offloads & ~(direction == Direction::rx ? eth.conf.rxmode.offloads : eth.conf.txmode.offloads)) != 0) {
        throw Error{EINVAL, format("queue {} of {} asks for offloads of its own", index, eth.name()),
                    "ask for them in rte_eth_dev_configure()"};
    }
    if (const unsigned most = descriptor_limits(eth.port.info(), direction).nb_max; descriptors > most) {
        throw Error{EINVAL, format("{} cannot have {} descriptors", eth.name(), descriptors),
                    format("ask for {} at most", most)};
    }
    config.descriptors = descriptors != 0 ? descriptors : usual_descriptors;
    queue.config = config;
    eth.settled = false;
}

std::vector<QueueConfig> queue_configs(EthPort& eth, Direction direction) {
    std::vector<QueueConfig> configs;
    for (const Queue& queue : eth.queues(direction)) {
        if (!queue.config.descriptors && direction == Direction::rx) {
            throw Error{EINVAL, format("receive queue {} of {} is not set up", queue.index, eth.name()),
                        "call rte_eth_rx_queue_setup() for each"};
        }
        // Programs often configure more send queues than they set up.
        configs.push_back(queue.config.descriptors ? queue.config
                                                   : QueueConfig{eth.port.info().min_descriptors, nullptr, true});
    }
    return configs;
}

void check_conf(const EthPort& eth, unsigned rx_queues, unsigned tx_queues, const rte_eth_conf& conf) {
    const DeviceInfo& info = eth.port.info();
    const unsigned most_rx = std::min<unsigned>(info.max_rx_queues, RTE_MAX_QUEUES_PER_PORT);
    const unsigned most_tx = std::min<unsigned>(info.max_tx_queues, RTE_MAX_QUEUES_PER_PORT);
    if (rx_queues > most_rx || tx_queues > most_tx) {
        throw Error{EINVAL, format("{} cannot have {} receive and {} send queues", eth.name(), rx_queues, tx_queues),
                    format("ask for {} and {} at most", most_rx, most_tx)};
    }
    if (conf.link_speeds != RTE_ETH_LINK_SPEED_AUTONEG || conf.lpbk_mode != 0) {
        throw Error{EINVAL, format("{} cannot be given a link speed or a loopback mode", eth.name()),
                    "set them with ethtool"};
    }
    if (conf.rxmode.mtu != 0 && (conf.rxmode.mtu < info.min_mtu || conf.rxmode.mtu > info.max_mtu)) {
        throw Error{EINVAL, format("{} cannot have an MTU of {}", eth.name(), conf.rxmode.mtu),
                    format("give {} to {}", info.min_mtu, info.max_mtu)};
    }
    check_offloads(eth, conf.rxmode.offloads, info.rx_offloads, "receive");
    check_offloads(eth, conf.txmode.offloads, info.tx_offloads, "send");
}

}  // namespace

EthPort::EthPort(Port opened) : device{opened.info().name}, port{std::move(opened)} {
    port.on_event([this](const PortEvent& event) { deliver(event); });
}

Queue& EthPort::queue(Direction direction, unsigned index) {
    if (index < queues(direction).size()) return queues(direction)[index];
    throw Error{EINVAL, format("{} has no {} queue {}", name(), direction == Direction::rx ? "receive" : "send", index),
                format("it is configured with {}, numbered from 0", queues(direction).size())};
}

void dpdk::settle(EthPort& eth) {
    if (eth.tx.empty() && eth.rx.empty())
        throw Error{EINVAL, format("{} is not configured", eth.name()), "call rte_eth_dev_configure() first"};
    const std::vector<QueueConfig> rx = queue_configs(eth, Direction::rx);
    const std::vector<QueueConfig> tx = queue_configs(eth, Direction::tx);
    if (rx.empty() && !eth.spare_pool) eth.spare_pool.emplace(eal(), PacketPoolConfig{.packets = 1});
    disconnect_queues(eth.port.id());
    eth.port.configure({.pool = rx.empty() ? *eth.spare_pool : *rx[0].pool,
                        .promiscuous = eth.port.filter().promiscuous,
                        .rx_queues = rx.size(),
                        .tx_queues = tx.size(),
                        .mtu = eth.conf.rxmode.mtu != 0 ? std::optional{eth.conf.rxmode.mtu} : std::nullopt,
                        .rx_offloads = static_cast<RxOffload>(eth.conf.rxmode.offloads),
                        .tx_offloads = static_cast<TxOffload>(eth.conf.txmode.offloads),
                        .rss = eth.rss,
                        .each_rx_queue = rx,
                        .each_tx_queue = tx});
    eth.settled = true;
}

void dpdk::open_ports() {
    Devices devices{eal(), builtin_drivers()};
    for (unsigned id = 0; id < devices.count(); ++id) {
        disconnect_queues(id);
        ports[id] = new EthPort{devices.open(id)};
    }
}

void dpdk::close_ports() noexcept {
    for (unsigned id = 0; id < RTE_MAX_ETHPORTS; ++id) close_port(id);
}

EthPort* dpdk::find_port(unsigned id) noexcept { return id < RTE_MAX_ETHPORTS ? ports[id] : nullptr; }

EthPort& dpdk::port_at(unsigned id) {
    if (EthPort* const found = find_port(id)) return *found;
    throw Error{ENODEV, format("there is no port {}", id),
                "name devices with -a or --vdev, or put millrace-sim -- before the command"};
}

int rte_eth_dev_is_valid_port(uint16_t port) { return find_port(port) != nullptr; }
uint16_t rte_eth_dev_count_avail() { return RTE_MAX_ETHPORTS - std::ranges::count(ports, nullptr); }
uint16_t rte_eth_dev_count_total() { return rte_eth_dev_count_avail(); }
int rte_eth_dev_is_removed(uint16_t port) { return find_port(port) != nullptr && ports[port]->port.removed(); }
const char* rte_dev_name(const rte_device* device) { return device->name.c_str(); }

uint16_t rte_eth_find_next(uint16_t port) {
    while (port < RTE_MAX_ETHPORTS && ports[port] == nullptr) ++port;
    return std::min<std::uint16_t>(port, RTE_MAX_ETHPORTS);
}

int rte_eth_dev_get_port_by_name(const char* name, uint16_t* port) {
    if (name == nullptr || port == nullptr) return -EINVAL;
    for (const EthPort* eth : ports) {
        if (eth == nullptr || eth->device.name != name) continue;
        *port = eth->port.id();
        return 0;
    }
    return -ENODEV;
}

int rte_eth_dev_get_name_by_port(uint16_t port, char* name) {
    return on_port(port, [&](EthPort& eth) {
        rte_strlcpy(&required(name, "the name"), eth.device.name.c_str(), RTE_ETH_NAME_MAX_LEN);
    });
}

int rte_eth_dev_socket_id(uint16_t port) {
    rte_errno = find_port(port) != nullptr ? 0 : EINVAL;
    return find_port(port) != nullptr ? ports[port]->port.info().socket : SOCKET_ID_ANY;
}

int rte_eth_dev_fw_version_get(uint16_t port, char* text, size_t size) {
    return on_port(port, [&](EthPort& eth) {
        const std::string& firmware = eth.port.info().firmware;
        if (firmware.empty()) return -ENOTSUP;
        if (text == nullptr && size != 0) return -EINVAL;
        return rte_strlcpy(text, firmware.c_str(), size) < size ? 0 : static_cast<int>(firmware.size() + 1);
    });
}

int rte_eth_dev_info_get(uint16_t port, rte_eth_dev_info* info) {
    return on_port(port, [&](EthPort& eth) {
        const DeviceInfo& device = eth.port.info();
        rte_eth_dev_info& out = required(info, "the info") = {};
        out.device = &eth.device;
        out.driver_name = device.driver.c_str();
        out.if_index = device.interface.empty() ? 0 : if_nametoindex(device.interface.c_str());
        out.min_mtu = device.min_mtu;
        out.max_mtu = std::min<unsigned>(device.max_mtu, UINT16_MAX);
        out.min_rx_bufsize = 1;
        out.max_rx_pktlen = device.max_mtu + frame_overhead;
        out.max_rx_queues = std::min<unsigned>(device.max_rx_queues, RTE_MAX_QUEUES_PER_PORT);
        out.max_tx_queues = std::min<unsigned>(device.max_tx_queues, RTE_MAX_QUEUES_PER_PORT);
        out.max_mac_addrs = device.max_addresses + 1;
        out.rx_offload_capa = static_cast<std::uint64_t>(device.rx_offloads);
        out.tx_offload_capa = static_cast<std::uint64_t>(device.tx_offloads);
        out.reta_size = eth.rx.empty() ? largest_reta(device) : eth.visible_reta().size();
        out.hash_key_size = device.rss_key_bytes;
        out.flow_type_rss_offloads = to_rss_bits(device.hash_types);
        out.rx_desc_lim = descriptor_limits(device, Direction::rx);
        out.tx_desc_lim = descriptor_limits(device, Direction::tx);
        out.nb_rx_queues = eth.rx.size();
        out.nb_tx_queues = eth.tx.size();
        out.default_rxportconf = out.default_txportconf = {32, usual_descriptors, 1};
    });
}

int rte_eth_dev_configure(uint16_t port, uint16_t rx_queues, uint16_t tx_queues, const rte_eth_conf* conf) {
    return on_port(port, [&](EthPort& eth) {
        require_stopped(eth);
        if (rx_queues == 0 && tx_queues == 0) rx_queues = tx_queues = 1;
        check_conf(eth, rx_queues, tx_queues, required(conf, "the configuration"));
        RssConfig rss = eth.checked_rss(conf->rx_adv_conf.rss_conf);
        if (conf->rxmode.mq_mode != RTE_ETH_MQ_RX_RSS) rss.types = HashType::none;
        if ((conf->rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0)
            rte_mbuf_dyn_rx_timestamp_register(nullptr, nullptr);
        std::vector<Queue> rx = make_queues(eth, Direction::rx, rx_queues);
        std::vector<Queue> tx = make_queues(eth, Direction::tx, tx_queues);
        eth.drop_flows_beyond(rx_queues);
        disconnect_queues(port);
        eth.rx = std::move(rx);
        eth.tx = std::move(tx);
        const std::lock_guard lock{eth.mutex};
        eth.rss = std::move(rss);
        eth.reta.clear();
        eth.conf = *conf;
        eth.settled = false;
    });
}

int rte_eth_dev_conf_get(uint16_t port, rte_eth_conf* conf) {
    return on_port(port, [&](EthPort& eth) { required(conf, "the configuration") = eth.conf; });
}

int rte_eth_dev_adjust_nb_rx_tx_desc(uint16_t port, uint16_t* rx_descriptors, uint16_t* tx_descriptors) {
    return on_port(port, [&](EthPort& eth) {
        if (rx_descriptors != nullptr) *rx_descriptors = adjusted(eth.port.info(), Direction::rx, *rx_descriptors);
        if (tx_descriptors != nullptr) *tx_descriptors = adjusted(eth.port.info(), Direction::tx, *tx_descriptors);
    });
}

int rte_eth_rx_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned /*socket*/,
                           const rte_eth_rxconf* conf, rte_mempool* pool) {
    return on_port(port, [&](EthPort& eth) {
        const rte_eth_rxconf asked = conf != nullptr ? *conf : rte_eth_rxconf{};
        PacketPool& packets = checked_packet_pool(pool);
        if (packets.buffer_bytes() <= packets.headroom()) {
            throw Error{EINVAL, format("the buffers of {} are all headroom", pool->name), "give it a larger data room"};
        }
        set_up_queue(eth, Direction::rx, queue, descriptors, asked.offloads,
                     {.pool = &packets, .deferred = asked.rx_deferred_start != 0});
    });
}

int rte_eth_tx_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned /*socket*/,
                           const rte_eth_txconf* conf) {
    return on_port(port, [&](EthPort& eth) {
        const rte_eth_txconf asked = conf != nullptr ? *conf : rte_eth_txconf{};
        set_up_queue(eth, Direction::tx, queue, descriptors, asked.offloads,
                     {.deferred = asked.tx_deferred_start != 0});
    });
}

int rte_eth_dev_set_ptypes(uint16_t port, uint32_t /*mask*/, uint32_t* kept, unsigned count) {
    return on_port(port, [&](EthPort&) {
        if (count != 0) required(kept, "the list of types") = RTE_PTYPE_UNKNOWN;
    });
}

int rte_eth_dev_start(uint16_t port) {
    return start_on_port(port, [](EthPort& eth) {
        if (eth.port.started()) return;
        if (!eth.settled) settle(eth);
        eth.port.start();
        const std::lock_guard lock{eth.mutex};
        for (Queue& queue : eth.rx) queue.target = std::bit_cast<detail::QueueSlot*>(eth.port.rx(queue.index));
        for (Queue& queue : eth.tx) queue.target = std::bit_cast<detail::QueueSlot*>(eth.port.tx(queue.index));
        for (Queue& queue : eth.rx) queue.publish();
        for (Queue& queue : eth.tx) queue.publish();
    });
}

int rte_eth_dev_stop(uint16_t port) {
    return on_port(port, [](EthPort& eth) {
        const std::lock_guard lock{eth.flow_mutex};
        if (eth.port.started()) eth.flows_predate_stop = true;
        eth.port.stop();
    });
}

int rte_eth_dev_close(uint16_t port) {
    return on_port(port, [&](EthPort& eth) {
        if (eth.port.started())
            throw Error{EINVAL, format("{} is started", eth.name()), "call rte_eth_dev_stop() first"};
        if (EthPort::delivering)
            throw Error{EDEADLK, "an event callback cannot close a port", "tell another thread to"};
        // Closing is the program's last chance to hear that a capture file failed. A removal has had its own event.
        const int outcome = eth.port.removed() ? 0 : or_errno([&] { eth.port.check(); });
        close_port(port);
        return outcome;
    });
}
