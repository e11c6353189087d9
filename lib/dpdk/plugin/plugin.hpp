// What the parts of the plug-in share.
#pragma once

#include <bus_pci_driver.h>
#include <ethdev_driver.h>
#include <rte_flow_driver.h>
#include <rte_version.h>

#include <millrace/environment.hpp>

#include "eth_port.hpp"

namespace millrace::dpdk {

inline bool covers(std::span<const std::byte> whole, std::span<const std::byte> part) noexcept {
    return whole.data() <= part.data() && part.data() + part.size() <= whole.data() + whole.size();
}

/// DPDK's heap and control threads.
Environment& environment();

inline EthPort& port_of(rte_eth_dev* ethdev) {
    void* const port = __atomic_load_n(&ethdev->process_private, __ATOMIC_ACQUIRE);
    if (port == nullptr) throw Error{ENODEV, "the port is being closed"};
    return *static_cast<EthPort*>(port);
}

const rte_flow_ops& flow_ops();

/// Makes `ethdev` the way to that port.
void connect(rte_eth_dev& ethdev, Port port);
/// Closes the port, if it is open, but leaves `ethdev` allocated.
int disconnect(rte_eth_dev* ethdev) noexcept;

/// For rte_dev_dma_map() and rte_dev_dma_unmap(). What is mapped for one device is so for all.
void map_external(std::span<std::byte> range);
void unmap_external(std::span<std::byte> range);

}  // namespace millrace::dpdk
