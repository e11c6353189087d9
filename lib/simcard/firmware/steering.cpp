// Commands for flow tables, groups and entries.
#include <algorithm>

#include "firmware/commands.hpp"

namespace simcard {
namespace {

using layout::SetFlowTable;
using layout::SetFte;
using layout::TableCommand;

bool belongs_to_switch(TableType type) { return type >= TableType::egress_acl && type <= TableType::fdb; }

bool takes_headers_off(TableType type) {
    return model().processes_packets && (type == TableType::nic_receive || type == TableType::fdb);
}
bool puts_headers_on(TableType type) {
    return model().processes_packets && (type == TableType::nic_send || type == TableType::fdb);
}

std::shared_ptr<FlowTable> table_of(const Command& command) {
    const auto input = command.input<TableCommand>();
    auto table = command.find<FlowTable>(input.get(TableCommand::table_id));
    check_parameter(input.get(TableCommand::table_type) == static_cast<unsigned>(table->type), "{} is of another type",
                    table->name());
    return table;
}

// Levels only rise, so no frame can go round for ever. An entry may waive that, but never to reach level 0.
std::shared_ptr<FlowTable> table_behind(const Command& command, const FlowTable& from, std::uint32_t number,
                                        bool any_level = false) {
    auto table = command.find<FlowTable>(number);
    check_parameter(table->type == from.type && table->level > (any_level ? 0 : from.level),
                    "{} is not of the same type as {} and a higher level", table->name(), from.name());
    return table;
}

void set_miss(const Command& command, FlowTable& table) {
    const auto input = command.input<SetFlowTable>();
    if (&table == table.function.lag_demux) {
        const std::uint32_t next = input.get(SetFlowTable::lag_master_next_table_id);
        table.miss = next != 0 ? table_behind(command, table, next) : nullptr;
        return;
    }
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
    const bool receives = table.type == TableType::nic_receive;
    if (type == Destination::flow_table && (entry.tables.empty() || (receives && model().processes_packets))) {
        const bool any_level = command.input<SetFte>().get(SetFte::ignore_flow_level);
        check_parameter(!any_level || (receives && model().processes_packets), "{} cannot ignore levels", table.name());
        entry.tables.push_back(table_behind(command, table, id, any_level));
    } else if (type == Destination::tir && !belongs_to_switch(table.type) && table.type != TableType::nic_send) {
        entry.tirs.push_back(command.find<Tir>(id));
    } else {
        check_parameter(type == Destination::vport && table.type == TableType::fdb &&
                            (id == uplink_vport || id < command.function.port_switch.functions.size()),
                        "{} cannot send to destination {:#x} of type {}", table.name(), id, type);
        entry.vports.push_back(id);
    }
}

std::unique_ptr<Rewrites> rewrites_of(const Command& command, const FlowTable& table, unsigned action) {
    const auto input = command.input<SetFte>();
    const bool receives = takes_headers_off(table.type), sends = puts_headers_on(table.type);
    auto rewrites = std::make_unique<Rewrites>();
    rewrites->decapsulates = (action & SetFte::decap) != 0;
    rewrites->pops_tag = (action & SetFte::pop_vlan) != 0;
    if ((action & SetFte::push_vlan) != 0) rewrites->pushed_tag = input.get(SetFte::pushed_tag);
    check_parameter(!rewrites->decapsulates || table.may_decapsulate, "{} was made without decap_en", table.name());
    check_parameter((!rewrites->pops_tag || receives) && (!rewrites->pushed_tag || sends),
                    "{} cannot do that to a VLAN tag", table.name());
    if ((action & SetFte::reformat) != 0) {
        rewrites->reformat = command.find<PacketReformat>(input.get(SetFte::packet_reformat_id));
        check_parameter(table.may_reformat, "{} was made without reformat_en", table.name());
        check_parameter(rewrites->reformat->type == prm::ReformatType::l3_tunnel_to_l2
                            ? receives && !rewrites->decapsulates
                            : sends,
                        "this entry cannot have a reformat of type {}", rewrites->reformat->type);
    }
    if ((action & SetFte::modify_header) != 0) {
        rewrites->modification = command.find<ModifyHeader>(input.get(SetFte::modify_header_id));
        check_parameter(rewrites->modification->table_type == table.type, "{} is for another type of table",
                        rewrites->modification->name());
    }
    return rewrites;
}

bool can_match_section(unsigned offset) {
    return offset <= match::inner || (offset == match::misc2 && model().processes_packets) ||
           (offset == match::misc3 && model().matches_icmp);
}

}  // namespace

Made create_flow_table(const Command& command) {
    const auto input = command.input<SetFlowTable>();
    const unsigned number = input.get(SetFlowTable::table_type), log_size = input.get(SetFlowTable::log_size);
    check_parameter(number < table_types, "flow tables of type {} are not modelled", number);
    check_parameter(input.get(SetFlowTable::special_uses) == 0, "this card has only plain flow tables");
    check_parameter(log_size <= limits::log_flow_table_size, "a table of 2^{} entries is too large", log_size);
    const auto type = static_cast<TableType>(number);
    // A program may make tables in the FDB: Linux's get_dests() lets its rules there lead nowhere else.
    if (belongs_to_switch(type) && (type != TableType::fdb || !command.function.is_physical()))
        command.require_manager();
    const auto table = std::make_shared<FlowTable>(command.owner(), type, input.get(SetFlowTable::level), log_size);
    table->may_reformat = input.get(SetFlowTable::reformat_en);
    table->may_decapsulate = input.get(SetFlowTable::decap_en);
    check_parameter((!table->may_reformat || takes_headers_off(type) || puts_headers_on(type)) &&
                        (!table->may_decapsulate || takes_headers_off(type)),
                    "tables of type {} cannot do that to tunnels", number);
    if (command.op_mod() == 1) {
        check_parameter(type == TableType::nic_receive && command.function.port_switch.lag_context.has_value(),
                        "only a receive table of a LAG can tell its ports apart");
        command.function.lag_demux = table.get();
    }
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
        check_parameter(
            can_match_section(offset) || std::ranges::all_of(section, [](std::uint8_t byte) { return byte == 0; }),
            "this card cannot match on section {}", offset / match::section_size);
    }
    return std::make_shared<FlowGroup>(command.owner(), table_of(command), input.get(Group::start_flow_index),
                                       input.get(Group::end_flow_index), mask);
}

void set_flow_table_entry(const Command& command) {
    const auto input = command.input<SetFte>();
    constexpr unsigned rewriting =
        SetFte::reformat | SetFte::decap | SetFte::modify_header | SetFte::pop_vlan | SetFte::push_vlan;
    const unsigned action = input.get(SetFte::action), forwarding = action & ~(SetFte::count | rewriting);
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
                    "actions {:#x} are not one of allow, drop and forward, with counting and rewriting", action);
    check_parameter(destinations <= 1U << limits::log_flow_destinations && counters <= 1,
                    "{} destinations and {} counters are too many", destinations, counters);
    command.input<SetFte>((destinations + counters) * layout::Destination::size);
    for (unsigned index = 0; index < destinations; ++index)
        add_destination(command, *table, input.at(SetFte::list, index), entry);
    if (counters != 0) {
        const auto [bulk, place] =
            command.find_counter(input.at(SetFte::list, destinations).get(layout::Destination::flow_counter_id));
        entry.counter = {bulk, &bulk->counts[place]};
    }
    check_parameter(entry.tag == 0 || table->type != TableType::nic_send, "a send table sets no flow tag");
    if ((action & rewriting) != 0) entry.rewrites = rewrites_of(command, *table, action);
    group->set(std::move(entry), key_from(input.at(SetFte::match_value)));
}

void delete_flow_table_entry(const Command& command) {
    const std::uint32_t index = command.input<TableCommand>().get(TableCommand::flow_index);
    FlowGroup* const group = table_of(command)->group_at(index);
    firmware_requires(group != nullptr && group->has(index), prm::Status::bad_resource, "there is no entry {}", index);
    group->remove(index);
}

}  // namespace simcard
