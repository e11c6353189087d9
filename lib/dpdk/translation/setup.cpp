// Describing, configuring, starting and stopping a port.
#include <net/if.h>
#include <rte_mbuf_dyn.h>

#include <mutex>

#include "eth_port.hpp"

namespace millrace::dpdk {

namespace {

constexpr std::uint16_t usual_descriptors = 512;
constexpr std::uint16_t most_descriptors = 32768;  // the greatest power of two that the interface can carry

void require_stopped(const EthPort& eth) {
    if (eth.port.started()) throw Error{EBUSY, format("{} is started", eth.name()), "call rte_eth_dev_stop() first"};
}

// DPDK calls an offload that the port lacks a bad argument, and a lack of buffers a lack of memory.
void renumbering(int ours, int theirs, const auto& action) try { action(); } catch (const Error& error) {
    if (error.code().value() != ours) throw;
    throw Error{theirs, error.cause(), error.remedy()};
}

rte_eth_desc_lim descriptor_limits(const DeviceInfo& info, Direction direction) {
    const unsigned most = direction == Direction::rx ? info.max_rx_descriptors : info.max_tx_descriptors;
    const auto segments = static_cast<std::uint16_t>(std::min<unsigned>(info.max_segments, UINT16_MAX));
    return {static_cast<std::uint16_t>(std::min<unsigned>(most, most_descriptors)),
            static_cast<std::uint16_t>(info.min_descriptors), 1, segments, segments};
}

void set_up_queue(EthPort& eth, Direction direction, unsigned index, unsigned descriptors, QueueConfig config) {
    require_stopped(eth);
    config.descriptors = descriptors != 0 ? descriptors : usual_descriptors;
    renumbering(ENOTSUP, EINVAL, [&] { eth.port.setup_queue(direction, index, config); });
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
                      .each_tx_queue = earlier.each_tx_queue,
                      .send_timestamps = earlier.send_timestamps};
    config.waitable = conf.intr_conf.rxq != 0;
    if (has(config.rx_offloads, RxOffload::tcp_lro)) {
        const unsigned one_frame = config.mtu.value_or(eth.port.mtu()) + frame_overhead;
        config.max_lro_bytes = conf.rxmode.max_lro_pkt_size != 0 ? conf.rxmode.max_lro_pkt_size : one_frame;
    }
    if ((conf.rxmode.mq_mode & RTE_ETH_MQ_RX_RSS_FLAG) == 0) config.rss.types = HashType::none;
    // DPDK's mlx5 then gives the hash on a single queue too, and Open vSwitch counts on it for its speed.
    if (config.rss.types != HashType::none && has(eth.port.info().rx_offloads, RxOffload::rss_hash))
        config.rx_offloads = config.rx_offloads | RxOffload::rss_hash;
    config.each_rx_queue.resize(rx_queues);
    config.each_tx_queue.resize(tx_queues, {.deferred = true});  // programs often set up fewer than they configure
    return config;
}

void register_timestamps(std::uint64_t rx_offloads, std::uint64_t tx_offloads) {
    if (((rx_offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0 &&
         rte_mbuf_dyn_rx_timestamp_register(nullptr, nullptr) != 0) ||
        ((tx_offloads & RTE_ETH_TX_OFFLOAD_SEND_ON_TIMESTAMP) != 0 &&
         rte_mbuf_dyn_tx_timestamp_register(nullptr, nullptr) != 0)) {
        throw Error{rte_errno, "packets have no room for a timestamp", "register fewer dynamic fields"};
    }
}

// As in DPDK's mlx5, a port carries it if the program has registered its field before the start.
void carry_metadata(EthPort& eth) {
    const int saved = rte_errno;
    const int offset = rte_mbuf_dynfield_lookup(RTE_MBUF_DYNFIELD_METADATA_NAME, nullptr);
    const int bit = rte_mbuf_dynflag_lookup(RTE_MBUF_DYNFLAG_METADATA_NAME, nullptr);
    rte_errno = saved;
    if (offset < 0 || bit < 0 || !eth.port.info().has_metadata || eth.port.started()) return;
    PortConfig config = eth.port.config();
    if (config.metadata) return;
    config.metadata = {RTE_BIT64(bit), static_cast<unsigned>(offset)};
    eth.port.configure(config);
}

std::atomic<std::uint16_t> openings{0};

}  // namespace

EthPort::EthPort(Port opened, rte_device& of, std::function<void(rte_eth_event_type)> deliver)
    : device{of}, id{opened.id()}, serial{++openings}, port{std::move(opened)} {
    port.on_event([this, deliver = std::move(deliver)](const PortEvent& event) {
        using Kind = PortEvent::Kind;
        const rte_eth_intr_conf wanted = interrupts;
        if ((event.kind == Kind::link_up || event.kind == Kind::link_down) && wanted.lsc != 0)
            deliver(RTE_ETH_EVENT_INTR_LSC);
        if (event.kind == Kind::removed && wanted.rmv != 0) deliver(RTE_ETH_EVENT_INTR_RMV);
        if (event.kind == Kind::flows_aged) deliver(RTE_ETH_EVENT_FLOW_AGED);
    });
    offer_to_hairpins(true);
}

static std::uint16_t number_of_domain(const std::string& name) {
    static std::mutex mutex;
    static std::map<std::string, std::uint16_t> numbers;
    const std::lock_guard lock{mutex};
    return numbers.try_emplace(name, numbers.size()).first->second;
}

void EthPort::describe(rte_eth_dev_info* info) const {
    const DeviceInfo& own = port.info();
    rte_eth_dev_info& out = *info;
    out.if_index = own.interface.empty() ? 0 : if_nametoindex(own.interface.c_str());
    out.min_mtu = own.min_mtu;
    out.max_mtu = std::min<unsigned>(own.max_mtu, UINT16_MAX);
    out.min_rx_bufsize = 1;
    out.max_rx_pktlen = own.max_mtu + frame_overhead;
    out.max_lro_pkt_size = own.max_lro_bytes;
    out.rx_seg_capa.multi_pools = out.rx_seg_capa.offset_allowed = own.max_split_parts != 0;
    out.rx_seg_capa.max_nseg = own.max_split_parts;
    out.dev_capa = own.shares_queues ? RTE_ETH_DEV_CAPA_RXQ_SHARE : 0;
    out.max_rx_queues = std::min<unsigned>(own.max_rx_queues, RTE_MAX_QUEUES_PER_PORT);
    out.max_tx_queues = std::min<unsigned>(own.max_tx_queues, RTE_MAX_QUEUES_PER_PORT);
    out.max_mac_addrs = own.max_addresses + 1;
    out.rx_offload_capa = static_cast<std::uint64_t>(own.rx_offloads);
    out.tx_offload_capa = static_cast<std::uint64_t>(own.tx_offloads);
    out.rx_queue_offload_capa = static_cast<std::uint64_t>(own.rx_queue_offloads);
    out.tx_queue_offload_capa = static_cast<std::uint64_t>(own.tx_queue_offloads);
    out.reta_size = port.queue_count(Direction::rx) == 0 ? largest_reta() : visible_reta().size();
    out.hash_key_size = own.rss_key_bytes;
    out.flow_type_rss_offloads = to_rss_bits(own.hash_types);
    out.rx_desc_lim = descriptor_limits(own, Direction::rx);
    out.tx_desc_lim = descriptor_limits(own, Direction::tx);
    out.default_rxportconf = out.default_txportconf = {32, usual_descriptors, 1};
    out.switch_info.domain_id = RTE_ETH_DEV_SWITCH_DOMAIN_ID_INVALID;
    if (const auto& place = own.switch_port) {
        out.switch_info.name = place->domain.c_str();
        out.switch_info.domain_id = number_of_domain(place->domain);
        out.switch_info.port_id = is_representor() ? place->vport - 1 : UINT16_MAX;
    }
}

int EthPort::get_firmware(char* text, std::size_t size) const {
    const std::string& firmware = port.info().firmware;
    if (firmware.empty()) return -ENOTSUP;
    if (text == nullptr && size != 0) return -EINVAL;
    return rte_strlcpy(text, firmware.c_str(), size) < size ? 0 : static_cast<int>(firmware.size() + 1);
}

void EthPort::configure(unsigned rx_queues, unsigned tx_queues, const rte_eth_conf& asked) {
    require_stopped(*this);
    const PortConfig wanted = config_for(*this, rx_queues, tx_queues, asked);
    register_timestamps(asked.rxmode.offloads, asked.txmode.offloads);
    renumbering(ENOTSUP, EINVAL, [&] { port.configure(wanted); });
    reta.clear();
    conf = asked;
    interrupts = asked.intr_conf;
    started_since_configure = false;
    configured_rx_queues = rx_queues;
    configured_tx_queues = tx_queues;
    offer_to_hairpins(true);
    drop_flows_beyond(rx_queues);
}

void EthPort::setup_rx_queue(unsigned queue, unsigned descriptors, const rte_eth_rxconf* asked, rte_mempool* pool,
                             PacketPool& (*native)(rte_mempool*)) {
    const rte_eth_rxconf own = asked != nullptr ? *asked : rte_eth_rxconf{};
    QueueConfig wanted{.deferred = own.rx_deferred_start != 0,
                       .rx_offloads = RxOffload{own.offloads & ~conf.rxmode.offloads}};
    if (pool != nullptr && own.rx_nseg != 0)
        throw Error{EINVAL, format("queue {} of {} is given both a pool and segments", queue, name()), "give one"};
    for (unsigned i = 0; i < own.rx_nseg; ++i) {
        const rte_eth_rxseg_split& part = (&required(own.rx_seg, "the list of segments"))[i].split;
        if (part.proto_hdr != 0)
            throw Error{ENOTSUP, format("{} cannot split frames by protocol", name()), "give lengths"};
        wanted.split.push_back({native(part.mp), part.length, part.offset});
    }
    if (own.rx_nseg == 0) wanted.pool = native(pool);
    if (const PacketPool* const first = own.rx_nseg == 0 ? wanted.pool : wanted.split[0].pool;
        first->buffer_bytes() <= first->headroom())
        throw Error{EINVAL, format("the buffers of {} are all headroom", first->name()), "give it a larger data room"};
    if (own.share_group != 0) wanted.shared = std::uint32_t{own.share_group} << 16 | own.share_qid;
    register_timestamps(own.offloads, 0);
    set_up_queue(*this, Direction::rx, queue, descriptors, wanted);
}

void EthPort::setup_tx_queue(unsigned queue, unsigned descriptors, const rte_eth_txconf* asked) {
    const rte_eth_txconf own = asked != nullptr ? *asked : rte_eth_txconf{};
    register_timestamps(0, own.offloads);
    set_up_queue(
        *this, Direction::tx, queue, descriptors,
        {.deferred = own.tx_deferred_start != 0, .tx_offloads = TxOffload{own.offloads & ~conf.txmode.offloads}});
}

void EthPort::start() {
    carry_metadata(*this);
    renumbering(ENOBUFS, ENOMEM, [&] { port.start(); });
    started_since_configure = true;
}

void EthPort::stop() {
    if (port.started()) flows_predate_stop = true;
    port.stop();
}

void EthPort::switch_queue(Direction direction, bool on, unsigned queue) {
    if (!port.started()) throw Error{EINVAL, format("{} is stopped", name()), "start it first"};
    renumbering(ENOBUFS, ENOMEM, [&] { on ? port.start_queue(direction, queue) : port.stop_queue(direction, queue); });
}

void EthPort::get_burst_mode(Direction direction, unsigned queue, rte_eth_burst_mode* mode) const {
    required(mode, "the mode") = {};
    rte_strlcpy(mode->info, port.burst_mode(direction, queue).c_str(), sizeof mode->info);
}

int EthPort::interrupt_fd(unsigned queue) const {
    const int fd = port.rx(queue).fd();
    if (fd < 0) throw Error{EINVAL, format("{} has no receive interrupts", name()), "set intr_conf.rxq, and start it"};
    return fd;
}

// If frames are waiting already, the card reports them at once.
void EthPort::arm_interrupt(unsigned queue) const {
    interrupt_fd(queue);
    std::ignore = port.rx(queue).arm();
}

void EthPort::note_send_times(bool on) {
    PortConfig wanted = port.config();
    if (std::exchange(wanted.send_timestamps, on) == on) return;
    require_stopped(*this);
    port.configure(wanted);
}

}  // namespace millrace::dpdk
