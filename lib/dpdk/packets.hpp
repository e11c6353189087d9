// The C names of packets and pools, seen as the objects that they are.
#pragma once

#include <rte_mbuf.h>

#include <millrace/packet_pool.hpp>

namespace millrace::dpdk {

inline Mbuf* native(rte_mbuf* packet) noexcept { return reinterpret_cast<Mbuf*>(packet); }
inline const Mbuf* native(const rte_mbuf* packet) noexcept { return reinterpret_cast<const Mbuf*>(packet); }
inline std::span<Mbuf*> native(rte_mbuf** packets, unsigned count) noexcept {
    return {reinterpret_cast<Mbuf**>(packets), count};
}

/// Throws for null, and for a pool of other objects.
PacketPool& checked_packet_pool(rte_mempool* pool);

}  // namespace millrace::dpdk
