// Commands for flow tables, groups and entries.
#include <algorithm>

#include "firmware/commands.hpp"

namespace simcard {
namespace {

using layout::SetFlowTable;
using layout::SetFte;
using layout::TableCommand;

bool belongs_to_switch(TableType type) { return type >= TableType::egress_acl && type <= TableType::fdb; }

std::shared_ptr<FlowTable> table_of(const Command& command) {
    const auto input = command.input<TableCommand>();
    auto table = command.find<FlowTable>(input.get(TableCommand::table_id));
    check_parameter(input.get(TableCommand::table_type) == static_cast<unsigned>(table->type), "{} is of another type",
                    table->name());
    return table;
}

// Levels only rise, so no frame can go round for ever.
std::shared_ptr<FlowTable> table_behind(const Command& command, const FlowTable& from, std::uint32_t number) {
    auto table = command.find<FlowTable>(number);
    check_parameter(table->type == from.type && table->level > from.level,
                    "{} is not of the same type as {} and a higher level", table->name(), from.name());
    return table;
}

void set_miss(const Command& command, FlowTable& table) {
    const auto input = command.input<SetFlowTable>();
    table.miss = input.get(SetFlowTable::goes_on_at_miss)
                     ? table_behind(command, table, input.get(SetFlowTable::table_miss_id))
                     : nullptr;
}

MatchKey key_from(Bytes bytes) {
    MatchKey key;
    std::ranges::copy(bytes, key.begin());
    return key;
}

void add_destination(const Command& command, const FlowTable& table, prm::ConstView<layout::Destination> destination,
                     FlowEntry& entry) {
    using layout::Destination;
    const Destination::Type type = destination.get(Destination::type);
    const std::uint32_t id = destination.get(Destination::id);
    if (type == Destination::flow_table && !entry.next) {
        entry.next = table_behind(command, table, id);
    } else if (type == Destination::tir && !belongs_to_switch(table.type)) {
        entry.tirs.push_back(command.find<Tir>(id));
    } else {
        check_parameter(type == Destination::vport && table.type == TableType::fdb &&
                            (id == uplink_vport || id < command.function.port_switch.functions.size()),
                        "{} cannot send to destination {:#x} of type {}", table.name(), id, type);
        entry.vports.push_back(id);
    }
}

}  // namespace

Made create_flow_table(const Command& command) {
    const auto input = command.input<SetFlowTable>();
    const unsigned number = input.get(SetFlowTable::table_type), log_size = input.get(SetFlowTable::log_size);
    constexpr unsigned nic_send = 1;
    check_parameter(number < table_types && number != nic_send, "flow tables of type {} are not modelled", number);
    check_parameter(input.get(SetFlowTable::special_uses) == 0, "this card has only plain flow tables");
    check_parameter(log_size <= limits::log_flow_table_size, "a table of 2^{} entries is too large", log_size);
    const auto type = static_cast<TableType>(number);
    if (belongs_to_switch(type)) command.require_manager();
    const auto table = std::make_shared<FlowTable>(command.owner(), type, input.get(SetFlowTable::level), log_size);
    set_miss(command, *table);
    return table;
}

void modify_flow_table(const Command& command) { set_miss(command, *table_of(command)); }

void set_flow_table_root(const Command& command) {
    const bool disconnects = command.op_mod() == 1;
    const unsigned type = command.input<TableCommand>().get(TableCommand::table_type);
    check_parameter(type < table_types, "flow tables of type {} are not modelled", type);
    command.addressed().roots[type] = disconnects ? nullptr : table_of(command).get();
}

Made create_flow_group(const Command& command) {
    using Group = layout::CreateFlowGroup;
    const auto input = command.input<Group>();
    MatchKey mask = key_from(input.at(Group::match_criteria));
    for (unsigned offset = 0; offset < match::size; offset += match::section_size) {
        const std::span section = std::span{mask}.subspan(offset, match::section_size);
        if ((input.get(Group::match_criteria_enable) >> offset / match::section_size & 1) == 0)
            std::ranges::fill(section, 0);
        check_parameter(offset <= match::inner || (offset == match::misc3 && model().matches_icmp) ||
                            std::ranges::all_of(section, [](std::uint8_t byte) { return byte == 0; }),
                        "this card cannot match on section {}", offset / match::section_size);
    }
    return std::make_shared<FlowGroup>(command.owner(), table_of(command), input.get(Group::start_flow_index),
                                       input.get(Group::end_flow_index), mask);
}

void set_flow_table_entry(const Command& command) {
    const auto input = command.input<SetFte>();
    const unsigned action = input.get(SetFte::action), forwarding = action & ~SetFte::count;
    const unsigned destinations = forwarding == SetFte::forward ? input.get(SetFte::destination_list_size) : 0;
    const unsigned counters = (action & SetFte::count) != 0 ? input.get(SetFte::flow_counter_list_size) : 0;
    const auto table = table_of(command);
    const auto group = command.find<FlowGroup>(input.get(SetFte::group));
    FlowEntry entry{.index = input.get(SetFte::flow_index),
                    .tag = input.get(SetFte::flow_tag),
                    .drops = forwarding == SetFte::drop};
    check_parameter(table->group_at(entry.index) == group.get(), "{} does not have index {}", group->name(),
                    entry.index);
    firmware_requires(group->has(entry.index) == (command.op_mod() == 1), prm::Status::bad_resource_state,
                      "entry {} is {}", entry.index, group->has(entry.index) ? "there already" : "not there");
    check_parameter(forwarding == SetFte::allow || forwarding == SetFte::drop || forwarding == SetFte::forward,
                    "actions {:#x} are not one of allow, drop and forward, with or without a count", action);
    check_parameter(destinations <= 1U << limits::log_flow_destinations && counters <= 1,
                    "{} destinations and {} counters are too many", destinations, counters);
    command.input<SetFte>((destinations + counters) * layout::Destination::size);
    for (unsigned index = 0; index < destinations; ++index)
        add_destination(command, *table, input.at(SetFte::list, index), entry);
    for (unsigned index = destinations; index < destinations + counters; ++index) {
        entry.counters.push_back(
            command.find<FlowCounter>(input.at(SetFte::list, index).get(layout::Destination::flow_counter_id)));
    }
    group->set(std::move(entry), key_from(input.at(SetFte::match_value)));
}

void delete_flow_table_entry(const Command& command) {
    const std::uint32_t index = command.input<TableCommand>().get(TableCommand::flow_index);
    FlowGroup* const group = table_of(command)->group_at(index);
    firmware_requires(group != nullptr && group->has(index), prm::Status::bad_resource, "there is no entry {}", index);
    group->remove(index);
}

}  // namespace simcard
