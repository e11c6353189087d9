// Commands about a function's place on the switch: its addresses, state and counters.
#include <algorithm>

#include "firmware/commands.hpp"

namespace simcard {
namespace {

using layout::ListedAddress;
using layout::ListType;
using layout::ModifyNicVport;
using layout::NicVport;

/// The card's MTU counts the Ethernet header, a tag and the FCS.
constexpr unsigned mtu_overhead = header_length + 4 + fcs_length;

Mac mac_from(Bytes bytes) {
    Mac mac;
    std::ranges::copy(bytes, mac.begin());
    return mac;
}

void read_list(const Command& command, Vport::Wish& wish) {
    const auto context = command.input<ModifyNicVport>().at(ModifyNicVport::context);
    const ListType type = context.get(NicVport::allowed_list_type);
    const unsigned count = context.get(NicVport::allowed_list_size);
    check_parameter(type <= ListType::vlan &&
                        count <= 1U << (type == ListType::vlan ? limits::log_vlan_list : limits::log_address_list),
                    "a list of type {} with {} entries is not possible", type, count);
    command.input<ModifyNicVport>(count * ListedAddress::size);
    std::vector<Mac>& addresses = type == ListType::unicast ? wish.unicast : wish.multicast;
    type == ListType::vlan ? wish.vlans.clear() : addresses.clear();
    for (unsigned index = 0; index < count; ++index) {
        const auto entry = context.at(NicVport::list, index);
        type == ListType::vlan ? wish.vlans.push_back(entry.get(ListedAddress::vlan))
                               : addresses.push_back(mac_from(entry.at(ListedAddress::mac)));
    }
}

// As much of it as the reply has room for.
void write_list(const Command& command, const Vport::Wish& wish) {
    using Query = layout::QueryNicVport;
    const auto context = command.output<layout::QueriedVport>().at(layout::QueriedVport::context);
    const ListType type = command.input<Query>().get(Query::allowed_list_type);
    const std::vector<Mac>& addresses = type == ListType::unicast ? wish.unicast : wish.multicast;
    const std::size_t count = std::min(type == ListType::vlan ? wish.vlans.size() : addresses.size(),
                                       (command.out.size() - layout::QueriedVport::size) / ListedAddress::size);
    context.set(NicVport::allowed_list_type, type);
    context.set(NicVport::allowed_list_size, count);
    for (std::size_t index = 0; index < count; ++index) {
        const auto entry = context.at(NicVport::list, index);
        if (type == ListType::vlan) entry.set(ListedAddress::vlan, wish.vlans[index]);
        if (type != ListType::vlan) std::ranges::copy(addresses[index], entry.at(ListedAddress::mac).begin());
    }
}

// Linux arms the event only after it has read the lists, so a change in between must wait for that.
void report_change(Function& function, bool changed) {
    Vport::Grant& grant = function.vport.grant;
    grant.has_unreported_change |= changed;
    if (!grant.has_unreported_change || !grant.reports_next_change) return;
    grant.has_unreported_change = grant.reports_next_change = false;
    function.port_switch.functions[0].raise(Event::of(Event::vport_change, function.vport_number));
}

}  // namespace

void query_nic_vport(const Command& command) {
    const Function& function = command.addressed();
    const Vport& vport = function.vport;
    const auto context = command.output<layout::QueriedVport>().at(layout::QueriedVport::context);
    context.set(NicVport::min_wqe_inline_mode, model().needs_l2_inline ? prm::InlineMode::l2 : prm::InlineMode::none);
    context.set(NicVport::disable_uc_local_lb, !vport.loops_unicast);
    context.set(NicVport::disable_mc_local_lb, !vport.loops_multicast);
    context.set(NicVport::mtu, vport.mtu + mtu_overhead);
    // Two ports make one adapter.
    context.set(NicVport::system_image_guid, guid_of(function.port.index & ~1U));
    context.set(NicVport::node_guid, function.vport_number == 0 ? guid_of(function.port.index) : vport.grant.node_guid);
    context.set(NicVport::promisc_mc, vport.wish.all_multicast);
    context.set(NicVport::promisc_all, vport.wish.promiscuous);
    std::ranges::copy(vport.grant.permanent_address, context.at(NicVport::permanent_address).begin());
    write_list(command, vport.wish);
}

void modify_nic_vport(const Command& command) {
    using In = ModifyNicVport;
    Function& function = command.addressed();
    Vport& vport = function.vport;
    const auto input = command.input<In>();
    const auto context = input.at(In::context);
    if (input.get(In::sets_permanent_address) || input.get(In::sets_node_guid) || input.get(In::sets_change_event))
        command.require_manager();
    if (input.get(In::sets_mtu)) {
        const unsigned mtu = context.get(NicVport::mtu) - mtu_overhead;
        check_parameter(mtu <= limits::max_mtu, "an MTU of {} is out of range", context.get(NicVport::mtu));
        function.port_switch.set_mtu(function, mtu);
    }
    if (input.get(In::sets_list)) read_list(command, vport.wish);
    if (input.get(In::sets_promisc)) {
        vport.wish.all_multicast = context.get(NicVport::promisc_mc);
        vport.wish.promiscuous = context.get(NicVport::promisc_all);
    }
    if (input.get(In::sets_uc_local_lb)) vport.loops_unicast = !context.get(NicVport::disable_uc_local_lb);
    if (input.get(In::sets_mc_local_lb)) vport.loops_multicast = !context.get(NicVport::disable_mc_local_lb);
    if (input.get(In::sets_permanent_address))
        vport.grant.permanent_address = mac_from(context.at(NicVport::permanent_address));
    if (input.get(In::sets_node_guid)) vport.grant.node_guid = context.get(NicVport::node_guid);
    if (input.get(In::sets_change_event)) vport.grant.reports_next_change = context.get(NicVport::arm_change_event);
    report_change(function, input.get(In::sets_list) || input.get(In::sets_promisc));
}

void modify_esw_vport(const Command& command) {
    using In = layout::ModifyEswVport;
    command.require_manager();
    Vport::Grant& grant = command.addressed().vport.grant;
    const auto input = command.input<In>();
    check_parameter(input.get(In::cvlan_insert) <= 1, "this card inserts a tag only where there is none");
    if (input.get(In::sets_cvlan_strip)) grant.strips_tag = input.get(In::cvlan_strip);
    if (!input.get(In::sets_cvlan_insert)) return;
    grant.inserted_tag.reset();
    if (input.get(In::cvlan_insert) != 0) grant.inserted_tag = input.get(In::cvlan_pcp) << 13 | input.get(In::cvlan_id);
}

void query_vport_state(const Command& command) {
    const Function& function = command.addressed();
    const auto reply = command.output<prm::QueriedVportState>();
    reply.set(prm::QueriedVportState::admin_state, static_cast<unsigned>(function.vport.grant.link));
    reply.set(prm::QueriedVportState::state, function.link_up() ? 1 : 0);
}

void modify_vport_state(const Command& command) {
    const auto link = static_cast<Vport::Grant::Link>(command.in[15] >> 4);
    command.require_manager();
    check_parameter(link <= Vport::Grant::Link::as_the_port, "admin_state {} is unknown", link);
    command.addressed().vport.grant.link = link;
}

void query_vport_counters(const Command& command) {
    constexpr std::size_t reply_size = 528, broadcast = 0x70, unicast = 0x90, multicast = 0xb0;
    const Function& function = command.addressed();
    const bool own = function.port_switch.has_virtual_functions();
    const std::span reply = command.output<prm::Reply>(reply_size).bytes();
    const auto fill = [&](std::size_t offset, const Traffic& traffic) {
        const prm::View<prm::TrafficCounter> counter{reply.subspan(offset)};
        counter.set(prm::TrafficCounter::packets, traffic.frames);
        counter.set(prm::TrafficCounter::octets, traffic.bytes_with_fcs());
    };
    std::size_t side = 0;
    for (const Direction* direction : {own ? &function.vport.received : &function.port.counters.received,
                                       own ? &function.vport.sent : &function.port.counters.sent}) {
        fill(broadcast + side, direction->broadcast);
        fill(unicast + side, direction->unicast);
        fill(multicast + side, direction->multicast);
        side += prm::TrafficCounter::size;
    }
}

// The function's number lies where a vport's does, and is the same.
void reset_function(const Command& command) {
    const unsigned number = command.input<layout::VportCommand>().get(layout::VportCommand::vport_number);
    if (number != 0) command.require_manager();
    check_parameter(number < command.function.port_switch.functions.size(), "there is no function {}", number);
    Function& function = number != 0 ? command.function.port_switch.functions[number] : command.function;
    function.reset();
    function.port_switch.set_mtu(function, function.vport.mtu);
}

void set_lag(const Command& command) {
    auto& context = command.function.port_switch.lag_context;
    const Op opcode = opcode_of(command.in);
    command.require_manager();
    firmware_requires(context.has_value() == (opcode != Op::create_lag), prm::Status::bad_resource_state,
                      "the ports {} a LAG", context ? "have" : "lack");
    if (opcode == Op::destroy_lag) return context.reset();
    const std::size_t start = opcode == Op::create_lag ? 8 : 16;
    std::ranges::copy(command.input<prm::Command>(start - 8).bytes().subspan(start, 8), context.emplace().begin());
}

void query_lag(const Command& command) {
    constexpr std::size_t context_at = 8, lag_state_at = context_at + 3;
    const auto& context = command.function.port_switch.lag_context;
    if (!context) return;
    std::ranges::copy(*context, &command.out[context_at]);
    command.out[lag_state_at] |= 1;  // the firmware's to set: Linux leaves it 0, and rdma-core takes that for no LAG
}

}  // namespace simcard
