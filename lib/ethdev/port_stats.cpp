#include "port_state.hpp"

namespace millrace {

namespace {

void add_refusals(QueueStats& stats, const detail::RefusalCount* refused) {
    for (std::size_t i = 0; i < drop_reasons; ++i) stats.drops[i] += refused[i];
}

QueueStats drivers_counts(const detail::QueueSlot& slot) {
    QueueStats stats{slot.packets.get(), slot.bytes.get(), slot.no_buffers.get()};
    for (std::size_t i = 0; i < drop_reasons; ++i) stats.drops[i] = slot.drops[i].get();
    return stats;
}

QueueStats read(const detail::QueueSlot& slot) {
    QueueStats stats = drivers_counts(slot);
    add_refusals(stats, slot.refused.get());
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

void Port::State::retire_queues() {
    open_refusals.reserve(open_refusals.size() + tx_slots.size());
    std::erase_if(open_refusals, [this](const auto& refused) {
        const bool closed = refused.use_count() == 1;
        if (closed) add_refusals(gone.tx, refused.get());
        return closed;
    });
    for (const detail::QueueSlot& slot : rx_slots) combine(gone.rx, drivers_counts(slot), std::plus{});
    for (const detail::QueueSlot& slot : tx_slots) {
        combine(gone.tx, drivers_counts(slot), std::plus{});
        open_refusals.push_back(slot.refused);
    }
}

PortStats Port::State::raw_stats() const {
    PortStats stats{gone.rx, gone.tx, gone.rx_missed + device->missed()};
    for (const auto& refused : open_refusals) add_refusals(stats.tx, refused.get());
    gather(rx_slots, stats.rx, stats.rx_queues);
    gather(tx_slots, stats.tx, stats.tx_queues);
    const QueueStats discarded = device->discarded_sends();
    stats.tx.packets = since(stats.tx.packets, discarded.errors());
    stats.tx.bytes = since(stats.tx.bytes, discarded.bytes);
    combine(stats.tx, {.drops = discarded.drops}, std::plus{});
    for (detail::AttachmentDriver* attachment : attachments) attachment->add_counts_to(stats);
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
    using enum DropReason;
    list_drops(list, "rx", now.rx, {too_long, queue_error, queue_stopped, too_short, bad_checksum, wrong_headers});
    list_drops(list, "tx", now.tx,
               {too_long, queue_error, queue_stopped, too_short, too_many_segments, bad_chain, bad_segmentation,
                unregistered_memory, queue_full, link_down});

    const std::lock_guard lock{state_->mutex};
    for (NamedCounter& counter : state_->device->counters()) {
        for (const NamedCounter& zero : state_->counters_zero) {
            if (zero.name == counter.name) counter.value = since(counter.value, zero.value);
        }
        list.push_back(std::move(counter));
    }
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
                             name == "rx_phy_crc_errors";
        if (is_loss && value != 0) losses += format("{} {} {}", losses.empty() ? "" : ",", value, name);
    }
    return format("{}: received {}, sent {}, lost{}", state_->name(), received, sent,
                  losses.empty() ? " none" : losses);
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
