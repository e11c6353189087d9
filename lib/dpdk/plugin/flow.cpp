// The operations that DPDK's rte_flow calls.
#include "flow.hpp"

#include <rte_flow_driver.h>

#include "plugin.hpp"

namespace millrace::dpdk {

namespace {

/// An operation that calls `Function` with the port and its own arguments, but for the last: the error.
template <auto Function, typename Result, typename... Arguments>
constexpr auto flow_op = [](rte_eth_dev* ethdev, Arguments... arguments, rte_flow_error* error) -> Result {
    const auto call = [&] { return std::invoke(Function, port_of(ethdev), arguments...); };
    if constexpr (std::is_void_v<decltype(call())>) {
        return or_flow_error(error, call);
    } else {
        Result result{};
        const int failure = or_flow_error(error, [&] { result = call(); });
        if constexpr (std::is_same_v<Result, int>) return failure != 0 ? failure : result;
        return result;
    }
};

void flush(EthPort& eth) { eth.port.flush_flows(); }
void isolate(EthPort& eth, int on) { eth.port.isolate(on != 0); }
rte_flow_action_handle* create_shared(EthPort& eth, const rte_flow_indir_action_conf* /*conf*/,
                                      const rte_flow_action* action) {
    return eth.create_shared_action(action);
}

std::string name_from_dpdk(rte_flow_conv_op operation, std::uintptr_t type) {
    const char* name = nullptr;
    const bool known =
        rte_flow_conv(operation, static_cast<void*>(&name), sizeof name, reinterpret_cast<void*>(type), nullptr) > 0;
    return known && name != nullptr ? name : format("of type {}", type);
}

}  // namespace

std::string name_of(rte_flow_item_type type) { return name_from_dpdk(RTE_FLOW_CONV_OP_ITEM_NAME_PTR, type); }
std::string name_of(rte_flow_action_type type) { return name_from_dpdk(RTE_FLOW_CONV_OP_ACTION_NAME_PTR, type); }

const rte_flow_ops& flow_ops() {
    static const rte_flow_ops ops = [] {
        using Attr = const rte_flow_attr*;
        using Items = const rte_flow_item*;
        using Actions = const rte_flow_action*;
        using Handle = rte_flow_action_handle;
        rte_flow_ops all{};
        all.validate = flow_op<&EthPort::validate_flow, int, Attr, Items, Actions>;
        all.create = flow_op<&EthPort::create_flow, rte_flow*, Attr, Items, Actions>;
        all.destroy = flow_op<&EthPort::destroy_flow, int, rte_flow*>;
        all.flush = flow_op<flush, int>;
        all.query = flow_op<&EthPort::query_flow, int, rte_flow*, Actions, void*>;
        all.isolate = flow_op<isolate, int, int>;
        all.dev_dump = flow_op<&EthPort::dump_flows, int, rte_flow*, FILE*>;
        all.pick_transfer_proxy = flow_op<&EthPort::pick_transfer_proxy, int, std::uint16_t*>;
        all.get_aged_flows = flow_op<&EthPort::list_aged_flows, int, void**, std::uint32_t>;
        all.action_handle_create = flow_op<create_shared, Handle*, const rte_flow_indir_action_conf*, Actions>;
        all.action_handle_destroy = flow_op<&EthPort::destroy_shared_action, int, Handle*>;
        all.action_handle_query = flow_op<&EthPort::query_shared_action, int, const Handle*, void*>;
        return all;
    }();
    return ops;
}

}  // namespace millrace::dpdk
