// QEMU's side of the bus: the protocol of its x-pci-proxy-dev, and of its qtest socket.
#pragma once

#include "pci/bridge.hpp"

namespace simcard {

/// Answers the guest's accesses until QEMU has gone.
void serve_proxy(Bridge& bridge, int proxy, int qtest);
/// The proxy has no MSI-X, so the message is written to the guest's interrupt controller through qtest.
void send_interrupt(int qtest, std::uint64_t address, std::uint32_t data);

}  // namespace simcard
