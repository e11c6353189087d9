// The commands that only a kernel sends. Those that a poll-mode driver sends too are in prm/.
#pragma once

#include "prm/steering.hpp"

namespace simcard {

enum class Op : std::uint16_t {
    query_hca_cap = 0x100,
    query_adapter,
    init_hca,
    teardown_hca,
    enable_hca,
    disable_hca,
    query_pages = 0x107,
    manage_pages = 0x108,
    set_hca_cap = 0x109,
    query_issi,
    set_issi,
    create_mkey = 0x200,
    query_mkey,
    destroy_mkey,
    query_special_contexts,
    create_eq = 0x301,
    destroy_eq,
    create_cq = 0x400,
    destroy_cq,
    query_cq,
    modify_cq,
    create_qp = 0x500,
    destroy_qp,
    rst2init_qp,
    init2rtr_qp,
    rtr2rts_qp,
    to_error_qp = 0x507,
    to_reset_qp = 0x50a,
    query_esw_functions = 0x740,
    query_vport_state = 0x750,
    modify_vport_state,
    query_esw_vport_context = 0x752,
    modify_esw_vport_context,
    query_nic_vport_context,
    modify_nic_vport_context,
    query_hca_vport_pkey = 0x765,
    query_vport_counter = 0x770,
    alloc_q_counter,
    dealloc_q_counter,
    query_q_counter,
    set_pp_rate_limit = 0x780,
    alloc_pd = 0x800,
    dealloc_pd,
    alloc_uar,
    dealloc_uar,
    access_reg = 0x805,
    nop = 0x80d,
    alloc_transport_domain = 0x816,
    dealloc_transport_domain,
    add_vxlan_udp_dport = 0x827,
    delete_vxlan_udp_dport,
    set_l2_table_entry,
    delete_l2_table_entry = 0x82b,
    create_lag = 0x840,
    modify_lag,
    query_lag,
    destroy_lag,
    create_vport_lag,
    destroy_vport_lag,
    create_tir = 0x900,
    modify_tir,
    destroy_tir,
    query_tir,
    create_sq,
    modify_sq,
    destroy_sq,
    query_sq,
    create_rq,
    modify_rq,
    destroy_rq,
    query_rq,
    create_rmp,
    destroy_rmp = 0x90e,
    create_xrc_srq = 0x705,
    destroy_xrc_srq = 0x706,
    alloc_xrcd = 0x80e,
    dealloc_xrcd = 0x80f,
    create_tis = 0x912,
    modify_tis,
    destroy_tis,
    query_tis,
    create_rqt,
    modify_rqt,
    destroy_rqt,
    query_rqt,
    create_flow_table = 0x930,
    destroy_flow_table,
    create_flow_group = 0x933,
    destroy_flow_group,
    set_flow_table_entry = 0x936,
    delete_flow_table_entry = 0x938,
    alloc_flow_counter,
    dealloc_flow_counter,
    query_flow_counter,
    modify_flow_table,
    alloc_packet_reformat_context,
    dealloc_packet_reformat_context,
    alloc_modify_header_context = 0x940,
    dealloc_modify_header_context,
    set_flow_table_root = 0x92f,
    create_uctx = 0xa04,
    destroy_uctx = 0xa06,
    create_umem = 0xa08,
    destroy_umem = 0xa0a,
};

}  // namespace simcard

namespace simcard::layout {

using namespace millrace::prm;

struct CreateUctx : millrace::prm::Command {
    static constexpr std::size_t size = 64;
    static constexpr Flag<CreateUctx> raw_tx{0x9f, 1};
};

/// The pages follow.
struct CreateUmem : millrace::prm::Command {
    static constexpr std::size_t size = 48;
    static constexpr Field<CreateUmem> log_page_size{0x11b, 5};
    static constexpr Field<CreateUmem> page_offset{0x120, 32};
    static constexpr Wide<CreateUmem> num_of_mtt{0x140};
};

/// The pages follow.
struct SetRateLimit : prm::Command {
    static constexpr std::size_t size = 64;
    static constexpr prm::Field<SetRateLimit> rate_limit_index{0x50, 16};
    static constexpr prm::Nested<SetRateLimit, prm::RateLimitContext> context{0x80};
};

struct CreateEq : millrace::prm::Command {
    static constexpr std::size_t size = 272;
    static constexpr Field<CreateEq> log_eq_size{0xe3, 5};
    static constexpr Field<CreateEq> uar_page{0xe8, 24};
    static constexpr Field<CreateEq> intr{0x134, 12};
    static constexpr Field<CreateEq> log_page_size{0x143, 5};
    /// Of types 0 to 63. Three more words follow.
    static constexpr Wide<CreateEq> event_bitmask{0x2c0};
};

/// The pages follow. The commands that change its state have the same layout.
struct CreateQp : millrace::prm::Command {
    static constexpr std::size_t size = 272;
    static constexpr unsigned registers_memory = 0xc, no_receive_queue = 3;
    static constexpr Field<CreateQp> st{0xc8, 8};
    static constexpr Field<CreateQp> pd{0xe8, 24};
    static constexpr Field<CreateQp> log_sq_size{0x111, 4};
    static constexpr Field<CreateQp> uar_page{0x128, 24};
    static constexpr Field<CreateQp> user_index{0x148, 24};
    static constexpr Field<CreateQp> log_page_size{0x163, 5};
    static constexpr Field<CreateQp> cqn_snd{0x4a8, 24};
    static constexpr Wide<CreateQp> dbr_addr{0x5c0};
    static constexpr Field<CreateQp> rq_type{0x625, 3};
};

struct ListedAddress {
    static constexpr std::size_t size = 8;
    static constexpr millrace::prm::Bytes<ListedAddress> mac{0x10, 6};
    static constexpr Field<ListedAddress> vlan{0x14, 12};
};

enum class ListType : std::uint8_t { unicast, multicast, vlan };

struct NicVport : NicVportContext {
    static constexpr Flag<NicVport> disable_mc_local_lb{0x1d, 1};
    static constexpr Flag<NicVport> disable_uc_local_lb{0x1e, 1};
    static constexpr Flag<NicVport> arm_change_event{0x20, 1};
    static constexpr Wide<NicVport> system_image_guid{0x140};
    static constexpr Wide<NicVport> node_guid{0x1c0};
    static constexpr Field<NicVport, ListType> allowed_list_type{0x785, 3};
    static constexpr List<NicVport, ListedAddress> list{0x800};
};

struct QueryNicVport : VportCommand {
    static constexpr Field<QueryNicVport, ListType> allowed_list_type{0x65, 3};
};

struct QueriedVport : Reply {
    static constexpr std::size_t size = 272;
    static constexpr Nested<QueriedVport, NicVport> context{0x80};
};

struct ModifyNicVport : VportCommand {
    static constexpr std::size_t size = 512;
    static constexpr Flag<ModifyNicVport> sets_uc_local_lb{0x74, 1}, sets_mc_local_lb{0x75, 1}, sets_node_guid{0x76, 1},
        sets_mtu{0x79, 1}, sets_change_event{0x7a, 1}, sets_promisc{0x7b, 1}, sets_permanent_address{0x7c, 1},
        sets_list{0x7d, 1};
    static constexpr Nested<ModifyNicVport, NicVport> context{0x800};
};

struct ModifyEswVport : VportCommand {
    static constexpr std::size_t size = 272;
    static constexpr Flag<ModifyEswVport> sets_cvlan_insert{0x7c, 1}, sets_cvlan_strip{0x7e, 1};
    static constexpr Flag<ModifyEswVport> cvlan_strip{0x84, 1};
    static constexpr Field<ModifyEswVport> cvlan_insert{0x86, 2};
    static constexpr Field<ModifyEswVport> cvlan_pcp{0xd1, 3};
    static constexpr Field<ModifyEswVport> cvlan_id{0xd4, 12};
};

}  // namespace simcard::layout
