// DPDK's items and actions as ours. A refusal names the caller's own.
#pragma once

#include <millrace/detail/flow_rewriting.hpp>

#include "eth_port.hpp"

namespace millrace::dpdk {

struct Refusal : Error {
    Refusal(rte_flow_error_type part, const void* at, int number, const std::string& cause,
            const std::string& remedy = {})
        : Error{number, cause, remedy}, type{part}, object{at} {}

    rte_flow_error_type type;
    const void* object;
};

/// The place of port `number`, which must be on the same switch.
const SwitchPort& on_switch_of(const EthPort& eth, unsigned number);

void add_item(flow::Pattern& pattern, const rte_flow_item& item, const EthPort& eth);
/// The bytes of the headers that the items' specs give.
std::vector<std::uint8_t> headers_of(const rte_flow_item* item);
void add_action(detail::ActionList& actions, const rte_flow_action& action, EthPort& eth);

/// For one that is not supported. Each of the two interfaces has its own: ours declares only those that it has.
std::string name_of(rte_flow_item_type type);
std::string name_of(rte_flow_action_type type);

// A handle points at nothing. It is an id, and the serial of its port.
inline constexpr unsigned serial_bits = 16;

template <typename Handle>
Handle* handle_of(const EthPort& eth, std::uint64_t id) noexcept {
    return reinterpret_cast<Handle*>((id + 1) << serial_bits | eth.serial);
}

/// One that does not exist, for another port's handle.
inline std::uint64_t id_of(const EthPort& eth, const void* handle) noexcept {
    const auto bits = reinterpret_cast<std::uintptr_t>(handle);
    return static_cast<std::uint16_t>(bits) == eth.serial ? (bits >> serial_bits) - 1 : UINT64_MAX;
}

}  // namespace millrace::dpdk
