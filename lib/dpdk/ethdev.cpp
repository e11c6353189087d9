// Describing, configuring, starting and stopping a port.
#include <net/if.h>

#include <bit>

#include "packets.hpp"
#include "port.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

constexpr std::uint16_t usual_descriptors = 512;
constexpr std::uint16_t most_descriptors = 32768;  // the greatest power of two that the interface can carry

void require_stopped(const EthPort& eth) {
    if (eth.port.started()) throw Error{EBUSY, format("{} is started", eth.name()), "call rte_eth_dev_stop() first"};
}

// DPDK calls an offload that the port lacks a bad argument.
void as_bad_argument(const auto& action) try { action(); } catch (const Error& error) {
    if (error.code().value() != ENOTSUP) throw;
    throw Error{EINVAL, error.cause(), error.remedy()};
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

void set_up_queue(EthPort& eth, Direction direction, unsigned index, std::uint16_t descriptors, QueueConfig config) {
    require_stopped(eth);
    config.descriptors = descriptors != 0 ? descriptors : usual_descriptors;
    as_bad_argument([&] { eth.port.setup_queue(direction, index, config); });
}

// As in DPDK, the queues that remain keep their set-up.
PortConfig config_for(const EthPort& eth, unsigned rx_queues, unsigned tx_queues, const rte_eth_conf& conf) {
    if (conf.link_speeds != RTE_ETH_LINK_SPEED_AUTONEG || conf.lpbk_mode != 0) {
        throw Error{EINVAL, format("{} cannot be given a link speed or a loopback mode", eth.name()),
                    "set them with ethtool"};
    }
    if (std::max(rx_queues, tx_queues) > RTE_MAX_QUEUES_PER_PORT) {
        throw Error{EINVAL, format("{} cannot have {} receive and {} send queues", eth.name(), rx_queues, tx_queues),
                    format("ask for {} at most", RTE_MAX_QUEUES_PER_PORT)};
    }
    const PortConfig earlier = eth.config();
    PortConfig config{.promiscuous = eth.port.filter().promiscuous,
                      .rx_queues = rx_queues,
                      .tx_queues = tx_queues,
                      .rx_descriptors = eth.port.info().min_descriptors,
                      .tx_descriptors = eth.port.info().min_descriptors,
                      .mtu = conf.rxmode.mtu != 0 ? std::optional{conf.rxmode.mtu} : std::nullopt,
                      .rx_offloads = static_cast<RxOffload>(conf.rxmode.offloads),
                      .tx_offloads = static_cast<TxOffload>(conf.txmode.offloads),
                      .rss = eth.checked_rss(conf.rx_adv_conf.rss_conf),
                      .each_rx_queue = earlier.each_rx_queue,
                      .each_tx_queue = earlier.each_tx_queue};
    if (conf.rxmode.mq_mode != RTE_ETH_MQ_RX_RSS) config.rss.types = HashType::none;
    config.each_rx_queue.resize(rx_queues);
    config.each_tx_queue.resize(tx_queues, {.deferred = true});  // programs often set up fewer than they configure
    return config;
}

void register_timestamps(std::uint64_t offloads) {
    if ((offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0) rte_mbuf_dyn_rx_timestamp_register(nullptr, nullptr);
}

}  // namespace

int rte_eth_dev_get_name_by_port(uint16_t port, char* name) {
    return on_port(port, [&](EthPort& eth) {
        rte_strlcpy(&required(name, "the name"), eth.device.name.c_str(), RTE_ETH_NAME_MAX_LEN);
    });
}

int rte_eth_dev_socket_id(uint16_t port) {
    rte_errno = find_port(port) != nullptr ? 0 : EINVAL;
    return find_port(port) != nullptr ? find_port(port)->port.info().socket : SOCKET_ID_ANY;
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
        out.rx_queue_offload_capa = static_cast<std::uint64_t>(device.rx_queue_offloads);
        out.tx_queue_offload_capa = static_cast<std::uint64_t>(device.tx_queue_offloads);
        out.reta_size = eth.port.queue_count(Direction::rx) == 0 ? largest_reta(device) : eth.visible_reta().size();
        out.hash_key_size = device.rss_key_bytes;
        out.flow_type_rss_offloads = to_rss_bits(device.hash_types);
        out.rx_desc_lim = descriptor_limits(device, Direction::rx);
        out.tx_desc_lim = descriptor_limits(device, Direction::tx);
        out.nb_rx_queues = eth.port.queue_count(Direction::rx);
        out.nb_tx_queues = eth.port.queue_count(Direction::tx);
        out.default_rxportconf = out.default_txportconf = {32, usual_descriptors, 1};
    });
}

int rte_eth_dev_configure(uint16_t port, uint16_t rx_queues, uint16_t tx_queues, const rte_eth_conf* conf) {
    return on_port(port, [&](EthPort& eth) {
        require_stopped(eth);
        if (rx_queues == 0 && tx_queues == 0) rx_queues = tx_queues = 1;
        const PortConfig config = config_for(eth, rx_queues, tx_queues, required(conf, "the configuration"));
        as_bad_argument([&] { eth.port.configure(config); });
        connect_queues(port, &eth.port);
        eth.reta.clear();
        eth.conf = *conf;
        eth.interrupts = conf->intr_conf;
        eth.started_since_configure = false;
        eth.drop_flows_beyond(rx_queues);
        register_timestamps(conf->rxmode.offloads);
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
        set_up_queue(eth, Direction::rx, queue, descriptors,
                     {.pool = packets,
                      .deferred = asked.rx_deferred_start != 0,
                      .rx_offloads = RxOffload{asked.offloads & ~eth.conf.rxmode.offloads}});
        register_timestamps(asked.offloads);
    });
}

int rte_eth_tx_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned /*socket*/,
                           const rte_eth_txconf* conf) {
    return on_port(port, [&](EthPort& eth) {
        const rte_eth_txconf asked = conf != nullptr ? *conf : rte_eth_txconf{};
        set_up_queue(eth, Direction::tx, queue, descriptors,
                     {.deferred = asked.tx_deferred_start != 0,
                      .tx_offloads = TxOffload{asked.offloads & ~eth.conf.txmode.offloads}});
    });
}

int rte_eth_dev_set_ptypes(uint16_t port, uint32_t /*mask*/, uint32_t* kept, unsigned count) {
    return on_port(port, [&](EthPort&) {
        if (count != 0) required(kept, "the list of types") = RTE_PTYPE_UNKNOWN;
    });
}

int rte_eth_dev_start(uint16_t port) {
    return start_on_port(port, [](EthPort& eth) {
        eth.port.start();
        eth.started_since_configure = true;
    });
}

int rte_eth_dev_stop(uint16_t port) {
    return on_port(port, [](EthPort& eth) {
        if (eth.port.started()) eth.flows_predate_stop = true;
        eth.port.stop();
    });
}
