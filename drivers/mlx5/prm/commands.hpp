// Firmware commands and their replies.
#pragma once

#include "prm/capabilities.hpp"
#include "prm/contexts.hpp"

namespace millrace::prm {

enum class Opcode : std::uint16_t {
    query_hca_cap = 0x100,
    create_mkey = 0x200,
    create_cq = 0x400,
    query_cq = 0x402,
    query_vport_state = 0x750,
    query_nic_vport_context = 0x754,
    query_vport_counter = 0x770,
    alloc_q_counter = 0x771,
    query_q_counter = 0x773,
    alloc_transport_domain = 0x816,
    add_vxlan_udp_dport = 0x827,
    query_lag = 0x842,
    create_tir = 0x900,
    modify_tir = 0x901,
    query_tir = 0x903,
    create_sq = 0x904,
    modify_sq = 0x905,
    query_sq = 0x907,
    create_rq = 0x908,
    modify_rq = 0x909,
    query_rq = 0x90b,
    create_rmp = 0x90c,
    create_tis = 0x912,
    create_rqt = 0x916,
    modify_rqt = 0x917,
    query_rqt = 0x919,
    create_flow_table = 0x930,
    create_flow_group = 0x933,
    set_flow_table_entry = 0x936,
    alloc_flow_counter = 0x939,
    query_flow_counter = 0x93b,
    alloc_packet_reformat_context = 0x93d,
    alloc_modify_header_context = 0x940,
};

enum class Status : std::uint8_t {
    ok = 0x00,
    internal_error = 0x01,
    bad_opcode = 0x02,
    bad_parameter = 0x03,
    bad_system_state = 0x04,
    bad_resource = 0x05,
    resource_busy = 0x06,
    limit_exceeded = 0x08,
    bad_resource_state = 0x09,
    bad_index = 0x0a,
    no_resources = 0x0f,
    bad_input_length = 0x50,
    bad_output_length = 0x51,
};

/// The start of every command, and the whole of those that take no argument.
struct Command {
    static constexpr std::size_t size = 16;
    static constexpr Field<Command, Opcode> opcode{0x00, 16};
    static constexpr Field<Command> uid{0x10, 16};
    static constexpr Field<Command> op_mod{0x30, 16};
};

/// A physical function may address one of its virtual functions' vports.
struct VportCommand : Command {
    static constexpr Flag<VportCommand> other_vport{0x40, 1};
    static constexpr Field<VportCommand> vport_number{0x50, 16};
};

/// The start of every reply.
struct Reply {
    static constexpr std::size_t size = 16;
    static constexpr Field<Reply, Status> status{0x00, 8};
    static constexpr Field<Reply> syndrome{0x20, 32};
};

/// The reply to a create or alloc command. A queue counter's number takes the low 8 bits only.
struct Created : Reply {
    static constexpr Field<Created> number{0x48, 24};
    /// Of a flow counter, a reformat context or a modify-header context.
    static constexpr Field<Created> wide_number{0x40, 32};
};

/// A query or modify command for a CQ, RQ, SQ, TIS, TIR or RQT.
struct ObjectCommand : Command {
    static constexpr Field<ObjectCommand> number{0x48, 24};
};

/// Creates an RQ, RMP, SQ, TIS, TIR or RQT.
template <typename Context>
struct Create : Command {
    static constexpr std::size_t size = 32 + Context::size;
    static constexpr Nested<Create, Context> context{0x100};
};

/// Modifies an RQ, SQ, TIR or RQT. `changes` takes the context's `change_*` bits.
template <typename Context>
struct Modify : ObjectCommand {
    static constexpr std::size_t size = 32 + Context::size;
    static constexpr Field<Modify, QueueState> current_state{0x40, 4};  // RQ and SQ
    static constexpr Wide<Modify> changes{0x80};
    static constexpr Nested<Modify, Context> context{0x100};
};

/// The reply to a query of an RQ, SQ, TIR or RQT.
template <typename Context>
struct Queried : Reply {
    static constexpr std::size_t size = 32 + Context::size;
    static constexpr Nested<Queried, Context> context{0x100};
};

struct QueriedTis : Reply {
    static constexpr std::size_t size = 176;
    static constexpr Nested<QueriedTis, TisContext> context{0x80};
};

struct CreateCq : Command {
    static constexpr std::size_t size = 272;
    static constexpr Nested<CreateCq, CqContext> context{0x80};
    static constexpr Wide<CreateCq> cq_umem_offset{0x280};
    static constexpr Field<CreateCq> cq_umem_id{0x2c0, 32};
    static constexpr Flag<CreateCq> cq_umem_valid{0x2e0, 1};
};

struct CreateMkey : Command {
    static constexpr std::size_t size = 272;
    static constexpr Flag<CreateMkey> pg_access{0x60, 1};
    static constexpr Flag<CreateMkey> mkey_umem_valid{0x61, 1};
    static constexpr Nested<CreateMkey, MkeyContext> context{0x80};
    static constexpr Field<CreateMkey> translations_octword_actual_size{0x300, 32};
    static constexpr Field<CreateMkey> mkey_umem_id{0x320, 32};
    static constexpr Wide<CreateMkey> mkey_umem_offset{0x340};
};

/// The reply to query_hca_cap, whose op_mod is the page's type << 1, plus 1 for current rather than maximal values.
template <typename Page>
struct QueriedCaps : Reply {
    static constexpr std::size_t size = 16 + 4096;
    static constexpr Nested<QueriedCaps, Page> page{0x80};
};

struct QueriedNicVport : Reply {
    static constexpr std::size_t size = 272;
    static constexpr Nested<QueriedNicVport, NicVportContext> context{0x80};
};

struct QueriedLag : Reply {
    static constexpr Field<QueriedLag> port_select_mode{0x55, 3};  // 0 for by the TIS, or else the card hashes
    static constexpr Field<QueriedLag> lag_state{0x5d, 3};         // 0 without a bond
};

struct QueriedVportState : Reply {
    static constexpr Field<QueriedVportState> admin_state{0x78, 4};
    static constexpr Field<QueriedVportState> state{0x7c, 4};  // 1 is up
};

struct QueryQueueCounter : Command {
    static constexpr std::size_t size = 32;
    static constexpr Flag<QueryQueueCounter> clear{0xc0, 1};
    static constexpr Field<QueryQueueCounter> counter_set_id{0xf8, 8};
};

struct QueriedQueueCounter : Reply {
    static constexpr std::size_t size = 256;
    static constexpr Field<QueriedQueueCounter> out_of_buffer{0x180, 32};
};

struct TrafficCounter {
    static constexpr std::size_t size = 16;
    static constexpr Wide<TrafficCounter> packets{0x00};
    static constexpr Wide<TrafficCounter> octets{0x40};
};

struct QueryFlowCounter : Command {
    static constexpr std::size_t size = 32;
    static constexpr Flag<QueryFlowCounter> clear{0xc0, 1};
    static constexpr Field<QueryFlowCounter> num_of_counters{0xd0, 16};
    static constexpr Field<QueryFlowCounter> flow_counter_id{0xe0, 32};
};

struct QueriedFlowCounter : Reply {
    static constexpr List<QueriedFlowCounter, TrafficCounter> counters{0x80};
};

struct QueriedOneFlowCounter : QueriedFlowCounter {
    static constexpr std::size_t size = Reply::size + TrafficCounter::size;
};

}  // namespace millrace::prm
