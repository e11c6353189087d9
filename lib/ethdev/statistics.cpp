#include "statistics.hpp"

#include "port_state.hpp"

namespace millrace {

namespace {

QueueStats counts_in(const detail::QueueSlot& slot) {
    QueueStats stats{slot.packets.get(), slot.bytes.get(), slot.no_buffers.get()};
    for (std::size_t i = 0; i < drop_reasons; ++i) stats.drops[i] = slot.drops[i].get() + slot.refused[i];
    stats.slow_path = slot.slow_path.get();
    stats.merged = slot.merged.get();
    return stats;
}

template <typename Operation>
void combine(QueueStats& into, const QueueStats& other, Operation operation) {
    into.packets = operation(into.packets, other.packets);
    into.bytes = operation(into.bytes, other.bytes);
    into.no_buffers = operation(into.no_buffers, other.no_buffers);
    into.slow_path = operation(into.slow_path, other.slow_path);
    into.merged = operation(into.merged, other.merged);
    for (std::size_t i = 0; i < drop_reasons; ++i) into.drops[i] = operation(into.drops[i], other.drops[i]);
}

// Sent packets that turn out to be lost are taken off again, which may be after a reset.
std::uint64_t since(std::uint64_t now, std::uint64_t zero) { return now > zero ? now - zero : 0; }

// One reading of each slot serves for the total and for its queue, so that they agree.
void gather(std::span<const detail::QueueSlot* const> slots, std::size_t count, QueueStats& total,
            std::vector<QueueStats>& queues) {
    for (const detail::QueueSlot* slot : slots) combine(total, queues.emplace_back(counts_in(*slot)), std::plus{});
    queues.resize(count);
}

void rebase(std::vector<QueueStats>& queues, std::span<const QueueStats> zero) {
    for (std::size_t i = 0; i < zero.size(); ++i) combine(queues[i], zero[i], since);
}

void list_queues(std::vector<NamedCounter>& list, const char* direction, std::span<const QueueStats> queues) {
    for (std::size_t i = 0; i < queues.size(); ++i) {
        list.push_back({format("{}_q{}_packets", direction, i), queues[i].packets});
        list.push_back({format("{}_q{}_bytes", direction, i), queues[i].bytes});
        list.push_back({format("{}_q{}_errors", direction, i), queues[i].errors()});
        list.push_back({format("{}_q{}_slow_path_packets", direction, i), queues[i].slow_path});
    }
}

void list_drops(std::vector<NamedCounter>& list, const char* direction, const QueueStats& stats,
                std::initializer_list<DropReason> reasons) {
    for (const DropReason reason : reasons) {
        list.push_back({format("{}_dropped_{}", direction, to_string(reason)), stats.dropped(reason)});
    }
}

std::uint64_t scale(std::uint64_t ticks, std::uint64_t ticks_per_second) {
    return static_cast<__uint128_t>(ticks) * std::nano::den / ticks_per_second;
}

}  // namespace

Statistics::Statistics(Port::State& port) : port_{port} {
    follow_queues();
    reset();
}

void Statistics::ask_device() {
    PortStats counts = closed_;
    counts.rx_missed += port_.device->missed();
    for (const auto& [queue, attachment] : port_.attachments) attachment->add_counts_to(counts);
    const QueueStats discarded = port_.device->discarded_sends();
    const std::lock_guard lock{mutex_};
    from_device_ = counts;
    discarded_ = discarded;
}

PortStats Statistics::totals() const {
    PortStats stats = from_device_;
    gather(rx_.slots, rx_.zero.size(), stats.rx, stats.rx_queues);
    gather(tx_.slots, tx_.zero.size(), stats.tx, stats.tx_queues);
    stats.tx.packets = since(stats.tx.packets, discarded_.errors());
    stats.tx.bytes = since(stats.tx.bytes, discarded_.bytes);
    combine(stats.tx, {.drops = discarded_.drops}, std::plus{});
    return stats;
}

PortStats Statistics::read() {
    if (const auto control = port_.mutex.lock_unless_long()) ask_device();
    const std::lock_guard lock{mutex_};
    PortStats stats = totals();
    combine(stats.rx, zero_.rx, since);
    combine(stats.tx, zero_.tx, since);
    stats.rx_missed -= zero_.rx_missed;
    rebase(stats.rx_queues, rx_.zero);
    rebase(stats.tx_queues, tx_.zero);
    return stats;
}

std::vector<NamedCounter> Statistics::device_counters() {
    if (const auto control = port_.mutex.lock_unless_long()) {
        std::vector<NamedCounter> fresh = port_.device->counters();
        const std::lock_guard lock{mutex_};
        counters_ = std::move(fresh);
    }
    const std::lock_guard lock{mutex_};
    std::vector<NamedCounter> counters = counters_;
    for (NamedCounter& counter : counters) {
        const auto zero = std::ranges::find(counters_zero_, counter.name, &NamedCounter::name);
        if (zero != counters_zero_.end()) counter.value = since(counter.value, zero->value);
    }
    return counters;
}

void Statistics::reset() {
    ask_device();
    std::vector<NamedCounter> counters = port_.device->counters();
    const std::lock_guard lock{mutex_};
    zero_ = totals();
    rx_.zero = zero_.rx_queues;
    tx_.zero = zero_.tx_queues;
    counters_ = counters_zero_ = std::move(counters);
}

void Statistics::follow_queues() {
    const auto counted_from_now = [](const QueueSet& set) {
        Queues queues{{set.slots().begin(), set.slots().end()}};
        for (const detail::QueueSlot* slot : set.slots().first(set.size())) queues.zero.push_back(counts_in(*slot));
        return queues;
    };
    const std::lock_guard lock{mutex_};
    rx_ = counted_from_now(port_.rx);
    tx_ = counted_from_now(port_.tx);
}

PortStats Port::stats() const { return state().statistics.read(); }

std::vector<NamedCounter> Port::xstats() const {
    const PortStats now = stats();
    std::vector<NamedCounter> list{
        {"rx_good_packets", now.rx.packets}, {"tx_good_packets", now.tx.packets},
        {"rx_good_bytes", now.rx.bytes},     {"tx_good_bytes", now.tx.bytes},
        {"rx_missed_errors", now.rx_missed}, {"rx_errors", now.rx.errors()},
        {"tx_errors", now.tx.errors()},      {"rx_mbuf_allocation_errors", now.rx.no_buffers},
    };
    list_queues(list, "rx", now.rx_queues);
    list_queues(list, "tx", now.tx_queues);
    using enum DropReason;
    list_drops(list, "rx", now.rx, {too_long, queue_error, queue_stopped, too_short, bad_checksum, wrong_headers});
    list_drops(list, "tx", now.tx,
               {too_long, queue_error, queue_stopped, too_short, too_many_segments, bad_chain, bad_segmentation,
                unregistered_memory, queue_full, link_down, device_memory});
    if (has(info().rx_offloads, RxOffload::tcp_lro)) list.push_back({"rx_lro_merged_frames", now.rx.merged});
    std::ranges::move(state_->statistics.device_counters(), std::back_inserter(list));
    return list;
}

std::string Port::summary() const {
    std::uint64_t received = 0, sent = 0;
    std::string losses;
    for (const auto& [name, value] : xstats()) {
        if (name == "rx_good_packets") received = value;
        if (name == "tx_good_packets") sent = value;
        const bool is_loss = name == "rx_missed_errors" || name.find("_dropped_") != std::string::npos ||
                             name.ends_with("_phy_discard_packets") || name == "rx_phy_oversize_packets" ||
                             name == "rx_phy_crc_errors" || name == "rx_group_misses";
        if (is_loss && value != 0) losses += format("{} {} {}", losses.empty() ? "" : ",", value, name);
    }
    return format("{}: received {}, sent {}, lost{}", state_->name, received, sent, losses.empty() ? " none" : losses);
}

void Port::reset_stats() {
    const std::lock_guard lock{state().mutex};
    state_->statistics.reset();
}

std::uint64_t PortClock::to_nanoseconds(std::uint64_t timestamp) const noexcept {
    return scale(timestamp, ticks_per_second);
}

std::chrono::system_clock::time_point PortClock::to_system_time(std::uint64_t timestamp) const noexcept {
    const bool later = timestamp > now;
    const std::chrono::nanoseconds distance(scale(later ? timestamp - now : now - timestamp, ticks_per_second));
    return later ? system_now + distance : system_now - distance;
}

}  // namespace millrace
