// The commands of flow steering: tables, their groups and entries (FTEs), and what an entry does to a frame.
#pragma once

#include "prm/commands.hpp"

namespace millrace::prm {

/// The FDB is the switch's.
enum class TableType : std::uint8_t { nic_rx = 0, nic_tx = 1, fdb = 4 };

/// The start of every command about a flow table, a group or an entry.
struct TableCommand : VportCommand {
    static constexpr std::size_t size = 64;
    static constexpr Field<TableCommand> table_type{0x80, 8};
    static constexpr Field<TableCommand> table_id{0xa8, 24};
    static constexpr Field<TableCommand> group_id{0xc0, 32};     // to destroy
    static constexpr Field<TableCommand> flow_index{0x100, 32};  // to set or delete
};

/// Creates or modifies one.
struct SetFlowTable : TableCommand {
    static constexpr Flag<SetFlowTable> reformat_en{0xc0, 1};
    static constexpr Flag<SetFlowTable> decap_en{0xc1, 1};
    static constexpr Field<SetFlowTable> special_uses{0xc2, 2};  // software's own, termination
    static constexpr Flag<SetFlowTable> goes_on_at_miss{0xc7, 1};
    static constexpr Field<SetFlowTable> level{0xc8, 8};
    static constexpr Field<SetFlowTable> log_size{0xd8, 8};
    static constexpr Field<SetFlowTable> table_miss_id{0xe8, 24};
    static constexpr Field<SetFlowTable> lag_master_next_table_id{0x108, 24};
};

struct CreateFlowGroup : TableCommand {
    static constexpr std::size_t size = 1024;
    static constexpr Field<CreateFlowGroup> start_flow_index{0xe0, 32};
    static constexpr Field<CreateFlowGroup> end_flow_index{0x120, 32};
    static constexpr Field<CreateFlowGroup> match_criteria_enable{0x1f8, 8};
    static constexpr Bytes<CreateFlowGroup> match_criteria{0x200, 512};
};

struct Destination {
    static constexpr std::size_t size = 8;
    enum Type : std::uint8_t { vport, flow_table, tir };
    static constexpr Field<Destination, Type> type{0x00, 8};
    static constexpr Field<Destination> id{0x08, 24};
    static constexpr Field<Destination> flow_counter_id{0x00, 32};
};

/// With op_mod 1, it changes an entry. The card decapsulates, pops, modifies, pushes and encapsulates, in that order.
struct SetFte : TableCommand {
    static constexpr std::size_t size = 832;
    static constexpr unsigned allow = 1, drop = 2, forward = 4, count = 8, reformat = 0x10, decap = 0x20,
                              modify_header = 0x40, pop_vlan = 0x80, push_vlan = 0x100;
    static constexpr Flag<SetFte> ignore_flow_level{0xc0, 1};
    static constexpr Field<SetFte> pushed_tag{0x200, 32};  // as on the wire: the type, then the TCI
    static constexpr Field<SetFte> group{0x220, 32};
    static constexpr Field<SetFte> flow_tag{0x248, 24};
    static constexpr Field<SetFte> action{0x270, 16};
    static constexpr Field<SetFte> destination_list_size{0x288, 24};
    static constexpr Field<SetFte> flow_counter_list_size{0x2a8, 24};
    static constexpr Field<SetFte> packet_reformat_id{0x2c0, 32};
    static constexpr Field<SetFte> modify_header_id{0x2e0, 32};
    static constexpr Bytes<SetFte> match_value{0x400, 512};
    /// The destinations, then the counters.
    static constexpr List<SetFte, Destination> list{0x1a00};
};

/// Taking a tunnel off an Ethernet frame needs no context: that is SetFte::decap.
enum class ReformatType : std::uint8_t { l2_to_l2_tunnel = 2, l3_tunnel_to_l2 = 3, l2_to_l3_tunnel = 4 };

/// The header starts at `data_at`, and the command is padded to whole words.
struct AllocPacketReformat : Command {
    static constexpr std::size_t size = 36, data_at = 34;
    static constexpr Field<AllocPacketReformat, ReformatType> reformat_type{0xe0, 8};
    static constexpr Field<AllocPacketReformat> reformat_data_size{0xf6, 10};
};

/// A header field or a register, of 32 bits at most. A wider one comes in parts, from its high end down.
enum class ModifyField : std::uint16_t {
    smac_47_16 = 0x01,
    smac_15_0,
    ethertype,
    dmac_47_16,
    dmac_15_0,
    ip_dscp,
    tcp_flags,
    tcp_sport,
    tcp_dport,
    ipv4_ttl,
    udp_sport,
    udp_dport,
    sipv6_127_96,
    dipv6_127_96 = 0x11,
    sipv4 = 0x15,
    dipv4,
    first_vid,
    ipv6_hoplimit = 0x47,
    reg_a = 0x49,
    reg_b = 0x50,
    reg_c_0,
    tcp_seq_num = 0x59,
    tcp_ack_num = 0x5b,
};

/// Offsets count from a field's lowest bit. A length of 0 means 32, and an addition has neither.
struct Modification {
    static constexpr std::size_t size = 8;
    enum Type : std::uint8_t { set = 1, add, copy };
    static constexpr Field<Modification, Type> action_type{0x00, 4};
    static constexpr Field<Modification, ModifyField> field{0x04, 12};  // the source of a copy
    static constexpr Field<Modification> offset{0x13, 5};
    static constexpr Field<Modification> length{0x1b, 5};
    static constexpr Field<Modification> data{0x20, 32};
    static constexpr Field<Modification, ModifyField> dst_field{0x24, 12};
    static constexpr Field<Modification> dst_offset{0x33, 5};
};

struct AllocModifyHeader : Command {
    static constexpr Field<AllocModifyHeader> table_type{0x60, 8};
    static constexpr Field<AllocModifyHeader> num_of_actions{0x78, 8};
    static constexpr List<AllocModifyHeader, Modification> actions{0x80};
};

struct AllocFlowCounter : Command {
    static constexpr unsigned counters_in_a_unit = 128;
    static constexpr Field<AllocFlowCounter> flow_counter_bulk{0x78, 8};  // in units; 0 for one counter
};

struct AddVxlanPort : Command {
    static constexpr Field<AddVxlanPort> vxlan_udp_port{0x70, 16};
};

}  // namespace millrace::prm
