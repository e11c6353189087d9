#include "devx/steering.hpp"

#include <algorithm>

namespace millrace::mlx5::devx {

namespace {

template <typename Layout>
prm::Buffer<Layout> table_command(prm::Opcode opcode, Place place, std::size_t list_bytes = 0) {
    auto made = command<Layout>(opcode, list_bytes);
    made.set(Layout::table_type, static_cast<unsigned>(place.type));
    made.set(Layout::table_id, place.table);
    return made;
}

}  // namespace

Object create_flow_table(const Context& context, const TableShape& shape) {
    using In = prm::SetFlowTable;
    const auto create = table_command<In>(prm::Opcode::create_flow_table, {shape.type});
    create.set(In::level, shape.level);
    create.set(In::log_size, shape.log_size);
    create.set(In::reformat_en, shape.reformats);
    create.set(In::decap_en, shape.decapsulates);
    return {context, "a flow table", create.bytes()};
}

Object create_flow_group(const Context& context, Place first, std::uint32_t size, unsigned criteria,
                         std::span<const std::uint8_t> mask) {
    using In = prm::CreateFlowGroup;
    const auto create = table_command<In>(prm::Opcode::create_flow_group, first);
    create.set(In::start_flow_index, first.index);
    create.set(In::end_flow_index, first.index + size - 1);
    create.set(In::match_criteria_enable, criteria);
    std::ranges::copy(mask, create.at(In::match_criteria).begin());
    return {context, "a flow group", create.bytes()};
}

Object set_flow_table_entry(const Context& context, Place place, const Object& group,
                            std::span<const std::uint8_t> value, const Fte& fte) {
    using In = prm::SetFte;
    using prm::Destination;
    const std::pair<Destination::Type, Fte::Number> candidates[] = {{Destination::tir, fte.mirror_tir},
                                                                    {Destination::tir, fte.tir},
                                                                    {Destination::flow_table, fte.table},
                                                                    {Destination::vport, fte.vport}};
    const unsigned destinations =
        std::ranges::count_if(candidates, [](const auto& each) { return each.second.has_value(); });
    const auto set = table_command<In>(prm::Opcode::set_flow_table_entry, place,
                                       (destinations + (fte.counter ? 1 : 0)) * Destination::size);
    unsigned listed = 0;
    for (const auto& [type, number] : candidates) {
        if (!number) continue;
        set.at(In::list, listed).set(Destination::type, type);
        set.at(In::list, listed++).set(Destination::id, *number);
    }
    if (fte.counter) set.at(In::list, listed).set(Destination::flow_counter_id, *fte.counter);
    set.set(In::destination_list_size, destinations);
    set.set(In::flow_counter_list_size, fte.counter ? 1 : 0);
    set.set(In::action, fte.action | (destinations != 0 ? In::forward : 0) | (fte.counter ? In::count : 0) |
                            (fte.pushed_tag ? In::push_vlan : 0) | (fte.reformat ? In::reformat : 0) |
                            (fte.modify_header ? In::modify_header : 0));
    set.set(In::flow_index, place.index);
    set.set(In::group, group.number());
    set.set(In::ignore_flow_level, fte.ignores_level);
    set.set(In::flow_tag, fte.tag);
    set.set(In::pushed_tag, fte.pushed_tag.value_or(0));
    set.set(In::packet_reformat_id, fte.reformat.value_or(0));
    set.set(In::modify_header_id, fte.modify_header.value_or(0));
    std::ranges::copy(value, set.at(In::match_value).begin());
    return {context, "a flow table entry", set.bytes()};
}

Object alloc_modify_header(const Context& context, prm::TableType type, std::span<const std::uint8_t> modifications) {
    using In = prm::AllocModifyHeader;
    const auto alloc = command<In>(prm::Opcode::alloc_modify_header_context, modifications.size());
    alloc.set(In::table_type, static_cast<unsigned>(type));
    alloc.set(In::num_of_actions, modifications.size() / prm::Modification::size);
    std::ranges::copy(modifications, alloc.bytes().begin() + In::size);
    return {context, "a modify-header context", alloc.bytes()};
}

Object alloc_packet_reformat(const Context& context, prm::ReformatType type, std::span<const std::uint8_t> header) {
    using In = prm::AllocPacketReformat;
    const auto alloc =
        command<In>(prm::Opcode::alloc_packet_reformat_context, (In::data_at + header.size() + 3) / 4 * 4 - In::size);
    alloc.set(In::reformat_type, type);
    alloc.set(In::reformat_data_size, header.size());
    std::ranges::copy(header, alloc.bytes().begin() + In::data_at);
    return {context, "a packet reformat context", alloc.bytes()};
}

Object alloc_flow_counters(const Context& context, unsigned count) {
    using In = prm::AllocFlowCounter;
    const auto alloc = command<In>(prm::Opcode::alloc_flow_counter);
    alloc.set(In::flow_counter_bulk, count / In::counters_in_a_unit);
    return {context, "a flow counter", alloc.bytes()};
}

Object add_vxlan_port(const Context& context, std::uint16_t port) {
    const auto add = command<prm::AddVxlanPort>(prm::Opcode::add_vxlan_udp_dport);
    add.set(prm::AddVxlanPort::vxlan_udp_port, port);
    return {context, "a UDP port for VXLAN", add.bytes()};
}

}  // namespace millrace::mlx5::devx
