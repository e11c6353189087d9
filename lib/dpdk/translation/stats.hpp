// A port's counts, in DPDK's structures.
#pragma once

#include "eth_port.hpp"

namespace millrace::dpdk {

/// Before DPDK 25.11, `queues` is the same structure as `totals`.
inline void fill_stats(const PortStats& now, rte_eth_stats& totals, auto* queues) noexcept {
    totals = {now.rx.packets, now.tx.packets,  now.rx.bytes,    now.tx.bytes,
              now.rx_missed,  now.rx.errors(), now.tx.errors(), now.rx.no_buffers};
    for (std::size_t i = 0; queues != nullptr && i < std::size(queues->q_ipackets); ++i) {
        const QueueStats rx = i < now.rx_queues.size() ? now.rx_queues[i] : QueueStats{};
        const QueueStats tx = i < now.tx_queues.size() ? now.tx_queues[i] : QueueStats{};
        queues->q_ipackets[i] = rx.packets;
        queues->q_ibytes[i] = rx.bytes;
        queues->q_errors[i] = rx.errors();
        queues->q_opackets[i] = tx.packets;
        queues->q_obytes[i] = tx.bytes;
    }
}

/// DPDK's way with lists: the length is returned, and the list is written only if it has the room.
template <typename Entry>
std::size_t list_xstats(std::span<const NamedCounter> counters, Entry* list, unsigned room) noexcept {
    for (std::size_t id = 0; list != nullptr && room >= counters.size() && id < counters.size(); ++id) {
        if constexpr (std::is_same_v<Entry, rte_eth_xstat_name>) {
            rte_strlcpy(list[id].name, counters[id].name.c_str(), sizeof list[id].name);
        } else if constexpr (std::is_same_v<Entry, rte_eth_xstat>) {
            list[id] = {id, counters[id].value};
        } else {
            list[id] = counters[id].value;
        }
    }
    return counters.size();
}

}  // namespace millrace::dpdk
