// DPDK's questions about one queue, for the thread that polls it.
#pragma once

#include "eth_port.hpp"

namespace millrace::dpdk {

inline int count_in_flight(TxQueue queue) noexcept {
    queue.cleanup({});
    return static_cast<int>(queue.in_flight());
}

inline int descriptor_status(RxQueue queue, unsigned offset) noexcept {
    if (offset >= queue.descriptors()) return -EINVAL;
    return offset < queue.waiting() ? RTE_ETH_RX_DESC_DONE : RTE_ETH_RX_DESC_AVAIL;
}

inline int descriptor_status(TxQueue queue, unsigned offset) noexcept {
    if (offset >= queue.descriptors()) return -EINVAL;
    return static_cast<int>(offset) < count_in_flight(queue) ? RTE_ETH_TX_DESC_FULL : RTE_ETH_TX_DESC_DONE;
}

/// A card reports the last packets of a run only when it is asked, so its answer has to be waited for.
inline int clean_up(TxQueue queue, unsigned wanted) noexcept {
    const unsigned at_once = queue.cleanup({});
    return static_cast<int>(wanted != 0 && at_once >= wanted ? at_once : at_once + queue.cleanup());
}

}  // namespace millrace::dpdk
