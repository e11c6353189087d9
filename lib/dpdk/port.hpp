// The ports of the process, by number.
#pragma once

#include "runtime.hpp"
#include "translation/eth_port.hpp"

/// Never destroyed: a program may remove a device after it has closed its ports.
struct rte_device {
    std::string name;
    bool probed = false;
};

namespace millrace::dpdk {

/// Null if there is no such port, or it is closed.
EthPort* find_port(unsigned id) noexcept;
/// Throws instead.
EthPort& port_at(unsigned id);
/// Points the burst calls at the port's queues. Any other number, and all with no port, move nothing.
void connect_queues(unsigned id, const Port* port) noexcept;

template <typename Action>
int on_port(unsigned id, const Action& action) noexcept {
    return or_errno([&] { return action(port_at(id)); });
}

/// Calls a member of the port.
template <auto Member>
int call(unsigned id, auto... arguments) noexcept {
    return on_port(id, [&](EthPort& eth) { return (eth.*Member)(arguments...); });
}

}  // namespace millrace::dpdk
