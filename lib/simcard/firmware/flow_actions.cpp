// Commands for what flow table entries refer to: counters, reformat and modify-header contexts; and VXLAN's ports.
#include <algorithm>

#include "firmware/commands.hpp"

namespace simcard {
namespace {

void check_field(TableType type, unsigned field, unsigned offset, unsigned length) {
    check_parameter(width_of_field(field) != 0, "field {:#x} cannot be modified", field);
    check_parameter(offset + length <= width_of_field(field), "field {:#x} has no {} bits from bit {} on", field,
                    length, offset);
    check_parameter(
        (field != register_a || type == TableType::nic_send) && (field != register_b || type == TableType::nic_receive),
        "register A is for send tables, and B for receive tables");
    check_parameter(field < first_register_c || field >= first_register_c + 8 || model().processes_packets,
                    "this card has no C registers");
}

}  // namespace

Made create_flow_counter(const Command& command) {
    using In = prm::AllocFlowCounter;
    const unsigned units = command.input<In>().get(In::flow_counter_bulk);
    check_parameter(load16(&command.in[14]) == units, "flow_counter_bulk_log_size is not modelled");
    check_parameter(units == 0 || (std::has_single_bit(units) && (units & model().counter_bulks()) != 0),
                    "this card has no bulk of {} times 128 flow counters", units);
    return std::make_shared<FlowCounters>(command.owner(), std::max(1U, units * In::counters_in_a_unit));
}

std::pair<std::shared_ptr<FlowCounters>, unsigned> Command::find_counter(std::uint32_t id) const {
    const unsigned offset = id % FlowCounters::numbers_apart;
    auto bulk = find<FlowCounters>(id - offset);
    firmware_requires(offset < bulk->counts.size(), prm::Status::bad_resource, "there is no flow counter {:#x}", id);
    return {std::move(bulk), offset};
}

void query_flow_counter(const Command& command) {
    using In = prm::QueryFlowCounter;
    const auto input = command.input<In>();
    const auto [bulk, first] = command.find_counter(input.get(In::flow_counter_id));
    const unsigned asked = input.get(In::num_of_counters), count = std::max(asked, 1U);
    check_parameter(asked % 4 == 0 && (asked == 0 || first % 4 == 0), "counters are read singly or in aligned fours");
    const auto reply = command.output<prm::QueriedFlowCounter>(prm::Reply::size + count * prm::TrafficCounter::size);
    // Linux rounds up, and ignores what it gets for counters that it does not have.
    for (unsigned i = 0; i < count && first + i < bulk->counts.size(); ++i) {
        FlowCounters::Count& counted = bulk->counts[first + i];
        reply.at(prm::QueriedFlowCounter::counters, i).set(prm::TrafficCounter::packets, counted.packets);
        reply.at(prm::QueriedFlowCounter::counters, i).set(prm::TrafficCounter::octets, counted.octets);
        if (input.get(In::clear)) counted = {};
    }
}

Made create_packet_reformat(const Command& command) {
    using In = prm::AllocPacketReformat;
    const auto input = command.input<In>();
    const prm::ReformatType type = input.get(In::reformat_type);
    const std::size_t size = input.get(In::reformat_data_size);
    check_parameter(model().processes_packets && type >= prm::ReformatType::l2_to_l2_tunnel &&
                        type <= prm::ReformatType::l2_to_l3_tunnel,
                    "this card has no reformat of type {}", type);
    check_parameter(size >= header_length && size <= limits::encap_header_bytes, "a header of {} bytes is out of range",
                    size);
    check_parameter(type != prm::ReformatType::l3_tunnel_to_l2 || size == header_length || size == header_length + 4,
                    "what replaces a tunnel is an Ethernet header with one tag at most, not {} bytes", size);
    command.input<In>(In::data_at + size - In::size);
    const auto reformat = std::make_shared<PacketReformat>(command.owner());
    reformat->type = type;
    reformat->header.assign(&command.in[In::data_at], &command.in[In::data_at] + size);
    return reformat;
}

Made create_modify_header(const Command& command) {
    using In = prm::AllocModifyHeader;
    const unsigned count = command.input<In>().get(In::num_of_actions);
    const auto input = command.input<In>(count * prm::Modification::size);
    const auto made = std::make_shared<ModifyHeader>(command.owner());
    made->table_type = static_cast<TableType>(input.get(In::table_type));
    check_parameter(made->table_type <= TableType::nic_send || made->table_type == TableType::fdb,
                    "only the NIC's tables and the FDB modify headers");
    check_parameter(count != 0 && count <= limits::header_modifications, "{} modifications are out of range", count);
    for (unsigned index = 0; index < count; ++index) {
        const Modification& step = made->steps.emplace_back(input.at(In::actions, index).bytes().data());
        const bool adds = step.type == Modification::add, copies = step.type == Modification::copy;
        check_parameter(step.type == Modification::set || (adds && can_add_to_field(step.field)) ||
                            (copies && model().processes_packets),
                        "this card has no modification of type {} for field {:#x}", step.type, step.field);
        if (!adds) check_field(made->table_type, step.field, step.offset, step.length);
        if (copies) check_field(made->table_type, step.to_field, step.to_offset, step.length);
    }
    return made;
}

void add_vxlan_port(const Command& command) {
    std::vector<std::uint16_t>& ports = command.function.port_switch.parser.vxlan_ports;
    const std::uint16_t port = command.input<prm::AddVxlanPort>().get(prm::AddVxlanPort::vxlan_udp_port);
    if (port == Parser::usual_vxlan_port) return;
    firmware_requires(std::ranges::count(ports, port) == 0, prm::Status::bad_resource_state,
                      "port {} is VXLAN's already", port);
    firmware_requires(ports.size() + 1 < limits::vxlan_ports, prm::Status::limit_exceeded,
                      "the card has no room for another VXLAN port");
    ports.push_back(port);
}

void delete_vxlan_port(const Command& command) {
    const std::uint16_t port = command.input<prm::AddVxlanPort>().get(prm::AddVxlanPort::vxlan_udp_port);
    firmware_requires(
        port == Parser::usual_vxlan_port || std::erase(command.function.port_switch.parser.vxlan_ports, port) != 0,
        prm::Status::bad_resource, "port {} is not VXLAN's", port);
}

}  // namespace simcard
