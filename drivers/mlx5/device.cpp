#include "device.hpp"

#include "clock.hpp"
#include "rx_shape.hpp"

namespace millrace::mlx5 {

namespace {

constexpr unsigned max_queues = 1024;
constexpr unsigned min_descriptors = 32;
constexpr unsigned max_addresses = 1024;
constexpr unsigned max_vlans = 4096;

// The key that DPDK's driver uses, so that each flow stays on its queue when an application moves over.
constexpr std::uint8_t usual_rss_key[] = {0x2c, 0xc6, 0x81, 0xd1, 0x5b, 0xdb, 0xf4, 0xf7, 0xfc, 0xa2,
                                          0x83, 0x19, 0xdb, 0x1a, 0x3e, 0x94, 0x6b, 0x9e, 0x38, 0xd9,
                                          0x2c, 0x9c, 0x03, 0xd1, 0xad, 0x99, 0x44, 0xa7, 0xd9, 0x56,
                                          0x3d, 0x59, 0x06, 0x3c, 0x25, 0xf3, 0xfc, 0x1f, 0xdc, 0x2a};

void require_buffers(const std::string& device, const PortConfig& config, const PacketPool& pool) {
    std::size_t queues = 0;
    std::size_t needed = 0;
    for (const QueueConfig& queue : config.each_rx_queue) {
        if ((queue.pool != nullptr ? queue.pool : &config.pool) != &pool) continue;
        ++queues;
        needed += queue.descriptors.value_or(config.rx_descriptors);
    }
    const std::size_t available = pool.available();
    if (needed <= available) return;
    throw Error{
        ENOBUFS,
        format("{}: {} receive queues of {} descriptors need {} buffers, and {} has {} free", device, queues,
               needed / queues, needed, pool.name(), available),
        format("give it {} packets, and more for sending and for the caches", pool.size() + needed - available)};
}

// Queues of one kind share a shape, so that its warnings are given once.
bool same_buffers(const PortConfig& one, const PortConfig& other) {
    return &one.pool == &other.pool && one.rx_descriptors == other.rx_descriptors;
}

}  // namespace

Device::Device(Eal& eal, const PciDevice& pci, const Model& model, const DeviceRequest& request)
    : eal_{eal},
      model_{model},
      arguments_{request},
      context_{pci, arguments_.dv_flow_en != 0U},
      capabilities_{context_, model},
      kernel_{context_, capabilities_, pci},
      info_{describe()},
      backend_{context_.has_devx() ? make_devx_backend(eal, context_, capabilities_, arguments_.tx_db_nc == 1U)
                                   : make_verbs_backend(context_, capabilities_)} {
    if (!context_.has_devx() && arguments_.dv_flow_en != 0U) {
        driver_log.notice(
            "{0}: DevX is not allowed, so the queues are made through Verbs; to allow it, run: mstconfig -d {0} set "
            "UCTX_EN=1",
            context_.name());
    }
}

DeviceInfo Device::describe() const {
    const Netdev::MtuRange mtus = kernel_.mtu_range();
    return {.name = context_.name(),
            .driver = "mlx5_pci",
            .model = model_.name,
            .firmware = capabilities_.firmware,
            .interface = kernel_.interface(),
            .arguments = arguments_.text,
            .socket = context_.socket(),
            .max_rx_queues = std::min(max_queues, capabilities_.max_rss_table),
            .max_tx_queues = max_queues,
            .min_descriptors = min_descriptors,
            .max_rx_descriptors = std::min(capabilities_.max_rx_wqes, capabilities_.max_completions),
            .max_tx_descriptors = capabilities_.max_tx_blocks,
            .min_mtu = mtus.least,
            .max_mtu = mtus.most,
            .max_segments = longest_chain(capabilities_, arguments_),
            .max_addresses = max_addresses,
            .max_vlans = max_vlans,
            .rx_offloads = capabilities_.rx_offloads,
            .tx_offloads = capabilities_.tx_offloads,
            .hash_types = HashType::all,
            .rss_key_bytes = std::size(usual_rss_key),
            .max_rss_table = capabilities_.max_rss_table};
}

std::vector<std::uint8_t> Device::default_rss_key() const {
    return {std::begin(usual_rss_key), std::end(usual_rss_key)};
}

void Device::create_queues(const PortConfig& config, unsigned port, std::span<QueueSlot> rx, std::span<QueueSlot> tx) {
    const QueueParts parts{eal_, context_, capabilities_, arguments_, *backend_, keys_.emplace(context_)};
    const unsigned mtu = config.mtu ? *config.mtu : kernel_.mtu();
    ReceiveShape shape;
    for (unsigned i = 0; i < rx.size(); ++i) {
        const PortConfig own = detail::config_of_queue(config, Direction::rx, i);
        if (i == 0 || !same_buffers(own, detail::config_of_queue(config, Direction::rx, i - 1))) {
            shape = choose_receive_shape(parts, own, mtu);
            if (!shape.striding) require_buffers(context_.name(), config, own.pool);
        }
        rx_queues_.push_back(
            std::make_unique<RxQueue>(parts, own, shape, port, i, rx[i], std::bind_front(&Device::note_outage, this)));
        rx[i].rx = rx_queues_.back().get();
    }
    const TxRules rules = choose_send_rules(parts, config);
    for (unsigned i = 0; i < tx.size(); ++i) {
        const PortConfig own = detail::config_of_queue(config, Direction::tx, i);
        tx[i].tx = tx_queues_.emplace_back(std::make_unique<TxQueue>(parts, own, rules, i, tx[i])).get();
    }
    kernel_.set_mtu(mtu);
    kernel_.bring_up();
    if (tx.empty()) return;
    link_.begin();
    tell_senders();
}

void Device::steer(const detail::PortSetup& setup) {
    std::vector<ReceiveQueue*> queues(rx_queues_.size());
    for (std::size_t i = 0; i < queues.size(); ++i) queues[i] = &rx_queues_[i]->work_queue();
    // With neither DevX nor an interface in this namespace the address cannot be read, so ask only if a rule has it.
    const bool needs_address = !queues.empty() && !setup.filter.promiscuous && !setup.config.isolated.value_or(false);
    steering_.apply(setup, needs_address ? kernel_.address() : MacAddress{}, std::move(queues));
    if (rx_queues_.empty()) return;
    const ReceiveFilter wanted = setup.config.isolated == true ? ReceiveFilter{} : setup.filter;
    model_.virtual_function ? kernel_.ask_host_for(wanted) : kernel_.ask_switch_for(wanted);
}

void Device::stop_steering() noexcept {
    kernel_.stop_asking();
    steering_.stop();
}

std::uint64_t Device::frames_taken() const noexcept {
    std::uint64_t frames = taken_by_earlier_queues_;
    for (const auto& queue : rx_queues_) frames += queue->taken();
    return frames;
}

std::uint64_t Device::most_unread(const RxQueue* emptied) const noexcept {
    std::uint64_t unread = 0;
    for (const auto& queue : rx_queues_) unread += queue.get() != emptied ? queue->most_unread() : 0;
    return unread;
}

void Device::note_outage(const RxQueue* emptied) noexcept {
    if (!steering_.started()) return;
    had_outage_ = true;
    counters_.settle_outages(most_unread(emptied));
}

void Device::destroy_queues() noexcept {
    keys_.reset();  // first, so that even a queue which the card would not reset can reach no buffer
    for (const auto& queue : rx_queues_) queue->abandon();
    for (const auto& queue : tx_queues_) queue->abandon();
    // Only after an outage, since the rules also count the port's own frames, which the card loops back and blocks.
    for (const auto& queue : rx_queues_) had_outage_ |= queue->has_failed_before();
    if (had_outage_) counters_.settle_outages_in_full();
    taken_by_earlier_queues_ = frames_taken();
    discarded_sends();
    sent_by_earlier_queues_ = sent();
    rx_queues_.clear();
    tx_queues_.clear();
}

void Device::set_mtu(unsigned mtu) {
    for (const auto& queue : rx_queues_) {
        if (mtu + frame_overhead <= queue->frame_room()) continue;
        throw Error{EINVAL,
                    format("{}: the running queues take frames of {} bytes, too few for an MTU of {}", context_.name(),
                           queue->frame_room(), mtu),
                    "stop the port, and configure that MTU with the scatter offload or larger buffers"};
    }
    kernel_.set_mtu(mtu);
    follow_link();
}

QueueStats Device::sent() const noexcept {
    QueueStats total = sent_by_earlier_queues_;
    for (const auto& queue : tx_queues_) queue->add_sent_to(total);
    return total;
}

void Device::tell_senders() noexcept {
    for (const auto& queue : tx_queues_) queue->set_longest_frame(link_.longest_frame());
}

void Device::follow_link() noexcept {
    if (!tx_queues_.empty() && try_to([this] { link_.look(); })) tell_senders();
}

// Whoever is told that the link is up may send at once.
Link Device::link() {
    const Link link = kernel_.link();
    if (link.up != (link_.longest_frame() != 0)) follow_link();
    return link;
}

void Device::recheck_link() noexcept {
    if (link_.longest_frame() == 0) follow_link();
}

QueueStats Device::discarded_sends() {
    if (kernel_.take_changes()) follow_link();
    try_to([this] { link_.count_discards(sent()); });
    return link_.discards();
}

PortClock Device::clock() { return read_clock(context_, capabilities_); }

std::vector<PortEvent> Device::service(bool readable) {
    if (readable) events_.silence_alarm();
    std::vector<PortEvent> events;
    for (const auto& queue : rx_queues_) queue->repair(events);
    for (const auto& queue : tx_queues_) queue->repair(events);

    bool changed = readable && kernel_.take_changes();
    for (const PortEvent& event : readable ? events_.take_async_events() : std::vector<PortEvent>{}) {
        events.push_back(event);
        changed = true;
        if (event.kind == PortEvent::Kind::link_down) link_.expect_discards();  // it may be up again by now
    }
    if (changed || link_.is_overdue()) follow_link();
    if (link_.has_last_discards_to_count()) discarded_sends();
    counters_.outrun_wrap();
    if (counters_.is_settling()) counters_.go_on_settling(most_unread(nullptr));
    return events;
}

}  // namespace millrace::mlx5
