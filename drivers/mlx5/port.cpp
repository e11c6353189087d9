#include "port.hpp"

#include "host/clock.hpp"
#include "queues/rx_shape.hpp"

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

void require_buffers(const std::string& device, const PortConfig& config, PacketPool& pool) {
    std::size_t queues = 0;
    std::size_t needed = 0;
    for (unsigned index = 0; index < *config.rx_queues; ++index) {
        const QueueConfig queue = config.of_queue(Direction::rx, index);
        if (queue.pool != &pool || queue.shared || !queue.split.empty()) continue;
        ++queues;
        needed += *queue.descriptors;
    }
    while (pool.available() < needed && pool.grow()) continue;
    const std::size_t available = pool.available();
    if (needed <= available) return;
    throw Error{
        ENOBUFS,
        format("{}: {} receive queues of {} descriptors need {} buffers, and {} has {} free", device, queues,
               needed / queues, needed, pool.name(), available),
        format("give it {} packets, and more for sending and for the caches", pool.size() + needed - available)};
}

void add_sent(QueueStats& total, const QueueStats& more) noexcept {
    total.packets += more.packets;
    total.bytes += more.bytes;
}

}  // namespace

Port::Port(Adapter& owner, const Vport& vport)
    : adapter_{owner},
      vport_{vport},
      backend_{context_.has_devx()
                   ? make_devx_backend(owner.environment, context_, capabilities_, arguments_.tx_db_nc == 1U,
                                       std::bind_front(&SendToVport::route, &send_to_vport_))
                   : make_verbs_backend(context_, capabilities_)} {}

DeviceInfo Port::describe() const {
    const Netdev::MtuRange mtus = kernel_.mtu_range();
    const std::optional<Eswitch>& eswitch = adapter_.eswitch;
    return {
        .name = vport_.number == SwitchPort::uplink ? context_.name()
                                                    : format("{}_representor_vf{}", context_.name(), vport_.number - 1),
        .driver = "mlx5_pci",
        .model = adapter_.model.name,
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
        .rx_queue_offloads = without(capabilities_.rx_offloads, RxOffload::vlan_filter | RxOffload::rss_hash),
        .tx_queue_offloads = capabilities_.tx_offloads,
        .hash_types = HashType::all | HashType::one_sided,
        .rss_key_bytes = std::size(usual_rss_key),
        .max_rss_table = capabilities_.max_rss_table,
        .max_hairpins = capabilities_.steering.hairpins,
        .has_metadata = capabilities_.steering.receive.has_registers,
        .switch_port = eswitch
                           ? std::optional{SwitchPort{eswitch->name, vport_.function, vport_.number, eswitch->manager}}
                           : std::nullopt,
        .max_lro_bytes =
            has(capabilities_.rx_offloads, RxOffload::tcp_lro) ? UINT8_MAX * prm::TirContext::lro_size_unit : 0,
        .max_split_parts = std::min(capabilities_.max_rx_segments, ScatteredRing::max_segments),
        .shares_queues = capabilities_.shares_receive_rings,
        .min_send_rate = capabilities_.min_kilobits * std::uint64_t{1000},
        .max_send_rate = capabilities_.max_kilobits * std::uint64_t{1000},
        .has_send_timestamps =
            context_.has_devx() && capabilities_.clock_hertz != 0 && capabilities_.tx_clock == capabilities_.rx_clock};
}

std::vector<std::uint8_t> Port::default_rss_key() const { return {std::begin(usual_rss_key), std::end(usual_rss_key)}; }

std::unique_ptr<detail::RxQueueDriver> Port::create_rx_queue(const detail::QueueSetup& setup) {
    const QueueParts parts = queue_parts();
    const auto [known, is_new] =
        rx_shapes_.try_emplace({setup.pool, setup.descriptors, setup.rx_offloads, setup.shared.has_value(),
                                setup.split.empty() ? 0 : setup.index + 1});
    ReceiveShape& shape = known->second;
    if (is_new) shape = choose_receive_shape(parts, setup, setup.config.mtu ? *setup.config.mtu : kernel_.mtu());
    if (is_new && !shape.striding && !shape.shared && shape.split.empty())
        require_buffers(context_.name(), setup.config, *setup.pool);
    const RxQueue::AfterOutage after_outage = std::bind_front(&Port::note_outage, this);
    auto queue = setup.shared ? adapter_.shared_rings.create_queue(parts, setup, shape, after_outage)
                              : std::make_unique<RxQueue>(parts, setup, std::make_shared<RxSource>(parts, setup, shape),
                                                          after_outage);
    rx_queues_.push_back(queue.get());
    return queue;
}

std::unique_ptr<detail::TxQueueDriver> Port::create_tx_queue(const detail::QueueSetup& setup) {
    auto queue = std::make_unique<TxQueue>(queue_parts(), setup, mistimed_);
    tx_queues_.push_back(queue.get());
    return queue;
}

void Port::bring_up(const PortConfig& config) {
    kernel_.set_mtu(config.mtu ? *config.mtu : kernel_.mtu());
    kernel_.bring_up();
    if (tx_queues_.empty()) return;
    send_streams_.empty() ? link_.begin() : link_.look();
    tell_senders();
}

void Port::steer(const detail::PortSetup& setup) {
    std::vector<NumberedQueue*> queues(rx_queues_.size());
    for (std::size_t i = 0; i < queues.size(); ++i) queues[i] = &rx_queues_[i]->work_queue();
    // With neither DevX nor an interface in this namespace the address cannot be read, so ask only if a rule has it.
    const bool needs_address = !queues.empty() && !setup.filter.promiscuous && !setup.config.isolated.value_or(false);
    steering_.apply(setup, needs_address ? kernel_.address() : MacAddress{}, std::move(queues));
    if (rx_queues_.empty()) return;
    const ReceiveFilter wanted = setup.config.isolated == true ? ReceiveFilter{} : setup.filter;
    adapter_.model.virtual_function ? kernel_.ask_host_for(wanted) : kernel_.ask_switch_for(wanted);
}

void Port::stop_steering() noexcept {
    kernel_.stop_asking();
    steering_.stop();
}

std::uint64_t Port::frames_taken() const noexcept {
    std::uint64_t frames = taken_by_earlier_queues_;
    for (auto* queue : rx_queues_) frames += queue->taken();
    return frames;
}

std::uint64_t Port::most_unread(const RxQueue* emptied) const noexcept {
    std::uint64_t unread = 0;
    for (auto* queue : rx_queues_) unread += queue != emptied ? queue->most_unread() : 0;
    return unread;
}

void Port::note_outage(const RxQueue* emptied) noexcept {
    if (!steering_.started()) return;
    had_outage_ = true;
    counters_.settle_outages(most_unread(emptied));
}

void Port::release_queues() noexcept {
    // A queue that the card would not reset could still write to its buffers, so it loses its keys before they go.
    const bool stuck = std::ranges::any_of(rx_queues_, &Queue::may_hold_buffers) ||
                       std::ranges::any_of(tx_queues_, &Queue::may_hold_buffers);
    if (stuck && adapter_.revoke_keys()) {
        for (auto* queue : rx_queues_) queue->abandon();
        for (auto* queue : tx_queues_) queue->abandon();
    } else if (stuck) {
        driver_log.error("{}: the card would not stop a queue, so its buffers stay out of their pool", info_.name);
    }
    // Only after an outage, since the rules also count the port's own frames, which the card loops back and blocks.
    for (auto* queue : rx_queues_) had_outage_ |= queue->has_failed_before();
    if (had_outage_) counters_.settle_outages_in_full();
    taken_by_earlier_queues_ = frames_taken();
    discarded_sends();
    for (auto* queue : tx_queues_) queue->add_sent_to(sent_by_earlier_queues_);
    rx_queues_.clear();
    tx_queues_.clear();
    rx_shapes_.clear();
}

void Port::set_mtu(unsigned mtu) {
    for (auto* queue : rx_queues_) {
        if (mtu + frame_overhead <= queue->frame_room()) continue;
        throw Error{EINVAL,
                    format("{}: the running queues take frames of {} bytes, too few for an MTU of {}", context_.name(),
                           queue->frame_room(), mtu),
                    "stop the port, and configure that MTU with the scatter offload or larger buffers"};
    }
    kernel_.set_mtu(mtu);
    follow_link();
}

QueueStats Port::sent() const noexcept {
    QueueStats total = sent_by_earlier_queues_;
    for (auto* queue : tx_queues_) queue->add_sent_to(total);
    for (auto* stream : send_streams_) add_sent(total, stream->stats());
    return total;
}

std::shared_ptr<void> Port::enlist_sender(StreamWriter& stream) {
    has_senders() ? link_.look() : link_.begin();
    send_streams_.push_back(&stream);
    tell_senders();
    return {&stream, [this](StreamWriter* ending) {
                discarded_sends();
                add_sent(sent_by_earlier_queues_, ending->stats());
                std::erase(send_streams_, ending);
            }};
}

void Port::tell_senders() noexcept {
    for (auto* stream : send_streams_) stream->longest_frame = link_.longest_frame();
    for (auto* queue : tx_queues_) queue->set_longest_frame(link_.longest_frame());
}

void Port::follow_link() noexcept {
    if (has_senders() && try_to([this] { link_.look(); })) tell_senders();
}

// Whoever is told that the link is up may send at once.
Link Port::link() {
    const Link link = kernel_.link();
    if (link.up != (link_.longest_frame() != 0)) follow_link();
    return link;
}

bool Port::set_link(bool up) {
    kernel_.set_link(up);
    follow_link();
    return true;
}

void Port::recheck_link() noexcept {
    if (link_.longest_frame() == 0) follow_link();
}

QueueStats Port::discarded_sends() {
    if (kernel_.take_changes()) follow_link();
    try_to([this] { link_.count_discards(sent()); });
    return link_.discards();
}

// Under DPDK's names.
std::vector<NamedCounter> Port::counters() {
    std::vector<NamedCounter> all = counters_.all();
    if (has(info_.tx_offloads, TxOffload::send_on_timestamp)) {
        all.push_back({"tx_pp_timestamp_past_errors", mistimed_.late});
        all.push_back({"tx_pp_timestamp_future_errors", mistimed_.early});
    }
    return all;
}

PortClock Port::clock() { return read_clock(context_, capabilities_); }

std::vector<PortEvent> Port::service(bool readable) {
    if (readable) events_.silence_alarm();
    std::vector<PortEvent> events;
    for (auto* queue : rx_queues_) queue->repair(events);
    for (auto* queue : tx_queues_) queue->repair(events);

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
