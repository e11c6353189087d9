#include "port_state.hpp"

namespace millrace {

namespace {

QueueStats read(const detail::QueueSlot& slot) {
    QueueStats stats{slot.packets.get(), slot.bytes.get(), slot.no_buffers.get()};
    for (std::size_t i = 0; i < drop_reasons; ++i) stats.drops[i] = slot.drops[i].get();
    return stats;
}

template <typename Operation>
void combine(QueueStats& into, const QueueStats& other, Operation operation) {
    into.packets = operation(into.packets, other.packets);
    into.bytes = operation(into.bytes, other.bytes);
    into.no_buffers = operation(into.no_buffers, other.no_buffers);
    for (std::size_t i = 0; i < drop_reasons; ++i) into.drops[i] = operation(into.drops[i], other.drops[i]);
}

// Sent packets that turn out to be lost are taken off again, which may be after a reset.
std::uint64_t since(std::uint64_t now, std::uint64_t zero) { return now > zero ? now - zero : 0; }

void gather(std::span<const detail::QueueSlot> slots, QueueStats& total, std::vector<QueueStats>& queues) {
    for (const detail::QueueSlot& slot : slots) combine(total, queues.emplace_back(read(slot)), std::plus{});
}

void rebase(std::vector<QueueStats>& queues, std::span<const QueueStats> zero) {
    for (std::size_t i = 0; i < zero.size(); ++i) combine(queues[i], zero[i], since);
}

void list_queues(std::vector<NamedCounter>& list, const char* direction, std::span<const QueueStats> queues) {
    for (std::size_t i = 0; i < queues.size(); ++i) {
        list.push_back({format("{}_q{}_packets", direction, i), queues[i].packets});
        list.push_back({format("{}_q{}_bytes", direction, i), queues[i].bytes});
        list.push_back({format("{}_q{}_errors", direction, i), queues[i].errors()});
    }
}

void list_drops(std::vector<NamedCounter>& list, const char* direction, const QueueStats& stats, DropReason last) {
    for (std::size_t i = 0; i <= static_cast<std::size_t>(last); ++i) {
        list.push_back({format("{}_dropped_{}", direction, to_string(static_cast<DropReason>(i))), stats.drops[i]});
    }
}

std::uint64_t scale(std::uint64_t ticks, std::uint64_t ticks_per_second) {
    return static_cast<__uint128_t>(ticks) * std::nano::den / ticks_per_second;
}

}  // namespace

PortStats Port::State::raw_stats() const {
    PortStats stats{earlier_queues.rx, earlier_queues.tx, device->missed()};
    gather(rx_slots, stats.rx, stats.rx_queues);
    gather(tx_slots, stats.tx, stats.tx_queues);
    return stats;
}

PortStats Port::stats() const {
    const std::lock_guard lock{state_->mutex};
    PortStats stats = state_->raw_stats();
    const PortStats& zero = state_->stats_zero;
    combine(stats.rx, zero.rx, since);
    combine(stats.tx, zero.tx, since);
    stats.rx_missed -= zero.rx_missed;
    rebase(stats.rx_queues, zero.rx_queues);
    rebase(stats.tx_queues, zero.tx_queues);
    return stats;
}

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
    list_drops(list, "rx", now.rx, DropReason::queue_stopped);
    list_drops(list, "tx", now.tx, DropReason::unregistered_memory);

    const std::lock_guard lock{state_->mutex};
    for (NamedCounter& counter : state_->device->counters()) {
        for (const NamedCounter& zero : state_->counters_zero) {
            if (zero.name == counter.name) counter.value = since(counter.value, zero.value);
        }
        list.push_back(std::move(counter));
    }
    return list;
}

void Port::reset_stats() {
    const std::lock_guard lock{state_->mutex};
    state_->stats_zero = state_->raw_stats();
    state_->counters_zero = state_->device->counters();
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
