// What the card says of itself.
#include "firmware/commands.hpp"

namespace simcard {
namespace {

/// With those that only a kernel reads.
struct Caps : prm::GeneralCaps {
    template <typename T = std::uint32_t>
    using Field = prm::Field<Caps, T>;
    static constexpr Field<> log_max_srq_sz{0x80, 8}, log_max_eq_sz{0xe0, 8}, log_max_mrw_sz{0x109, 7},
        log_max_msg{0x1c3, 5}, log_max_rmp{0x383, 5}, log_max_vlan_list{0x3eb, 5}, max_num_eqs{0x470, 16},
        log_max_l2_table{0x483, 5}, native_port_num{0x608, 8}, log_max_flow_counter_bulk{0x348, 8},
        log_min_hairpin_wq_data_sz{0x3e3, 5};
    static constexpr Field<bool> dump_fill_mkey{0xf8, 1}, umr_extended_translation_offset{0x118, 1},
        out_of_seq_cnt{0x180, 1}, vport_counters{0x181, 1}, modify_rq_counter_set_id{0x184, 1},
        eswitch_manager{0x1a7, 1}, pcam_reg{0x1aa, 1}, umr_indirect_mkey_disabled{0x209, 1}, umr_ptr_rlky{0x230, 1},
        xrc{0x23c, 1}, nic_vport_change_event{0x3e0, 1}, disable_local_lb_uc{0x3e1, 1}, disable_local_lb_mc{0x3e2, 1},
        uctx_raw_tx{0x6bf, 1};
};

struct TableCaps : prm::TableCaps {
    static constexpr prm::Flag<TableCaps> flow_modify_en{0x03, 1}, modify_root{0x04, 1},
        identified_miss_table_mode{0x05, 1}, flow_table_modify{0x06, 1};
    static constexpr prm::Field<TableCaps> outer_fields{0x100, 32}, inner_fields{0x120, 32};
};

void fill_limits(prm::View<Caps> page) {
    page.set(Caps::log_max_qp_sz, limits::log_wq_size);
    page.set(Caps::log_max_wq_sz, limits::log_wq_size);
    page.set(Caps::log_max_cq_sz, limits::log_cq_size);
    page.set(Caps::log_max_rqt_size, limits::log_rqt_size);
    page.set(Caps::log_max_klm_list_size, limits::log_key_list);
    page.set(Caps::max_indirection, limits::key_indirection);
    page.set(Caps::max_wqe_sz_sq, limits::send_wqe_bytes);
    page.set(Caps::max_wqe_sz_rq, limits::receive_wqe_bytes);
    page.set(Caps::max_qp_cnt, limits::queue_counters);
    page.set(Caps::cqe_compression_max_num, limits::session_length);
    for (const auto field :
         {Caps::log_max_qp, Caps::log_max_cq, Caps::log_max_mkey, Caps::log_max_transport_domain, Caps::log_max_pd,
          Caps::log_max_rq, Caps::log_max_sq, Caps::log_max_tir, Caps::log_max_tis, Caps::log_max_rqt}) {
        page.set(field, limits::log_objects);
    }
    page.set(Caps::max_flow_counter_31_16, 1U << (limits::log_objects - 16));
    page.set(Caps::log_min_stride_sz_rq, 4);
    page.set(Caps::log_max_stride_sz_rq, 9);
    page.set(Caps::log_max_current_uc_list, limits::log_address_list);
    page.set(Caps::log_max_current_mc_list, limits::log_address_list);
    page.set(Caps::log_max_vlan_list, limits::log_vlan_list);
    page.set(Caps::log_max_srq_sz, limits::log_wq_size);
    page.set(Caps::log_max_rmp, limits::log_objects);
    page.set(Caps::log_max_eq_sz, limits::log_cq_size);
    page.set(Caps::max_num_eqs, limits::event_queues);
    page.set(Caps::log_max_mrw_sz, 64);
    page.set(Caps::log_max_msg, 30);
    page.set(Caps::log_pg_sz, 12);
    page.set(Caps::log_bf_reg_size, 9);
    if (settings().deny_devx) return;
    page.set(Caps::log_max_uctx, limits::log_contexts);
    page.set(Caps::uctx_raw_tx, true);
    page.set(Caps::log_max_umem, limits::log_objects);
}

void fill_manager(prm::View<Caps> page, const Port& port) {
    page.set(Caps::vport_group_manager, true);
    page.set(Caps::eswitch_manager, true);
    page.set(Caps::nic_vport_change_event, true);
    page.set(Caps::log_max_l2_table, 10);
    page.set(Caps::native_port_num, port.index % 2 + 1);
}

void fill_lag(prm::View<Caps> page, const Function& function) {
    if ((function.port.index | 1) >= settings().port_count) return;
    page.set(Caps::lag_master, function.is_physical());
    page.set(Caps::lag_tx_port_affinity, true);
    page.set(Caps::num_lag_ports, 2);
}

void fill_general(prm::View<Caps> page, const Function& function) {
    fill_limits(page);
    page.set(Caps::xrc, true);  // mlx5_ib of Linux 6.1 takes no card without it
    for (const auto flag : {Caps::null_mkey, Caps::end_pad, Caps::nic_flow_table, Caps::striding_rq, Caps::bf,
                            Caps::eth_net_offloads, Caps::cq_oi, Caps::pad_tx_eth_packet, Caps::cqe_compression}) {
        page.set(flag, true);
    }
    for (const auto flag : {Caps::dump_fill_mkey, Caps::umr_extended_translation_offset, Caps::umr_ptr_rlky,
                            Caps::umr_indirect_mkey_disabled, Caps::out_of_seq_cnt, Caps::vport_counters,
                            Caps::modify_rq_counter_set_id, Caps::disable_local_lb_uc, Caps::disable_local_lb_mc}) {
        page.set(flag, true);
    }
    if (function.is_physical()) fill_manager(page, function.port);
    fill_lag(page, function);
    page.set(Caps::vhca_id, function.id());
    page.set(Caps::pcam_reg, model().general_caps_2);
    page.set(Caps::port_type, 1);
    page.set(Caps::num_ports, 1);
    page.set(Caps::cqe_version, 1);
    page.set(Caps::hca_cap_2, model().general_caps_2);
    page.set(Caps::ext_stride_num_range, model().few_strides);
    page.set(Caps::device_frequency_khz, model().clock_khz);
    page.set(Caps::sq_ts_format, static_cast<prm::TimestampSupport>(settings().clock));
    page.set(Caps::rq_ts_format, static_cast<prm::TimestampSupport>(settings().clock));
    page.set(Caps::mini_cqe_resp_stride_index, model().mini_stride_index);
    page.set(Caps::mini_cqe_resp_flow_tag, model().mini_tag_and_headers);
    page.set(Caps::mini_cqe_resp_l3_l4_tag, model().mini_tag_and_headers);
    page.set(Caps::enhanced_cqe_compression, model().enhanced_compression);
    constexpr std::uint32_t icmp_and_icmpv6 = 3U << 8;
    page.set(Caps::flex_parser_protocols, model().matches_icmp && model().steering_format == 0 ? icmp_and_icmpv6 : 0);
    page.set(Caps::steering_format_version, model().steering_format);
    page.set(Caps::qos, model().paces);
    page.set(Caps::wait_on_time, model().waits_on_time);
    if (!model().processes_packets) return;
    page.set(Caps::mem_rq_rmp, true);
    page.set(Caps::basic_cyclic_rcv_wqe, true);
    page.set(Caps::flow_counter_bulk_alloc, model().counter_bulks());
    page.set(Caps::log_max_flow_counter_bulk, std::countr_zero(FlowCounters::numbers_apart));
    page.set(Caps::hairpin, true);
    page.set(Caps::log_max_hairpin_queues, limits::log_hairpin_queues);
    page.set(Caps::log_min_hairpin_wq_data_sz, limits::log_min_hairpin_bytes);
    page.set(Caps::log_max_hairpin_wq_data_sz, limits::log_max_hairpin_bytes);
    page.set(Caps::log_max_hairpin_num_packets, limits::log_hairpin_packets);
}

void fill_ethernet(prm::View<prm::EthernetCaps> page) {
    using Caps = prm::EthernetCaps;
    constexpr prm::Flag<Caps> reg_umr_sq{0x18, 1};
    constexpr prm::Flag<Caps> lro_psh_flag{0x03, 1}, lro_time_stamp{0x04, 1};
    constexpr prm::Field<Caps> lro_min_mss_size{0x50, 16};
    for (const auto flag : {reg_umr_sq, Caps::lro_cap, lro_psh_flag, lro_time_stamp}) page.set(flag, true);
    page.set(lro_min_mss_size, 1);
    std::uint8_t* period = &page.bytes()[Caps::shortest_lro_timer_period.byte()];
    for (const unsigned microseconds : {8, 16, 32, 1024}) store32(std::exchange(period, period + 4), microseconds);
    for (const auto flag : {Caps::csum_cap, Caps::vlan_cap, Caps::self_lb_en_modifiable, Caps::scatter_fcs,
                            Caps::tunnel_stateless_gre, Caps::tunnel_stateless_vxlan}) {
        page.set(flag, true);
    }
    for (const auto flag :
         {Caps::tunnel_stateless_geneve_rx, Caps::tunnel_stateless_geneve_tx, Caps::tunnel_stateless_ip_over_ip})
        page.set(flag, model().processes_packets);
    for (const auto flag :
         {Caps::tunnel_stateless_gtp, Caps::tunnel_stateless_mpls_over_udp, Caps::tunnel_stateless_mpls_over_gre})
        page.set(flag, model().parses_more_tunnels());
    page.set(Caps::max_vxlan_udp_ports, limits::vxlan_ports);
    page.set(Caps::max_lso_cap, limits::log_tso_bytes);
    page.set(Caps::rss_ind_tbl_cap, limits::log_rqt_size);
    page.set(Caps::wqe_vlan_insert, model().vlan_insert);
    page.set(Caps::multi_pkt_send_wqe, 1);
    page.set(Caps::enhanced_multi_pkt_send_wqe, model().enhanced_mpw);
    page.set(Caps::wqe_inline_mode,
             model().needs_l2_inline ? prm::InlineRequirement::ask_vport : prm::InlineRequirement::none);
}

void fill_qos(prm::View<prm::QosCaps> page) {
    using Caps = prm::QosCaps;
    for (const auto flag : {Caps::packet_pacing, Caps::packet_pacing_burst_bound, Caps::packet_pacing_typical_size,
                            Caps::packet_pacing_uid})
        page.set(flag, true);
    page.set(Caps::packet_pacing_min_rate, 1);
    page.set(Caps::packet_pacing_max_rate, model().speed_mbps * 1000);
    page.set(Caps::packet_pacing_rate_table_size, limits::rates);
}

// A page has 64 bytes for each type of table, at these places.
void fill_tables(std::span<std::uint8_t> page, std::initializer_list<unsigned> places) {
    for (const unsigned place : places) {
        const prm::View<TableCaps> table{page.subspan(64 * place)};
        table.set(TableCaps::ft_support, true);
        table.set(TableCaps::flow_counter, true);
        for (const auto flag : {TableCaps::flow_modify_en, TableCaps::modify_root,
                                TableCaps::identified_miss_table_mode, TableCaps::flow_table_modify}) {
            table.set(flag, true);
        }
        table.set(TableCaps::log_max_ft_size, limits::log_flow_table_size);
        table.set(TableCaps::max_ft_level, 255);
        table.set(TableCaps::log_max_destination, limits::log_flow_destinations);
        // Ethernet with two tags, IP, UDP and TCP; outside, also GRE, VXLAN and the source port.
        table.set(TableCaps::outer_fields, 0xffefffc1);
        table.set(TableCaps::inner_fields, 0xffeffe00);
    }
}

void fill_processing(prm::View<prm::TableCaps> table) {
    table.set(TableCaps::max_modify_header_actions, limits::header_modifications);
    if (!model().processes_packets) return;
    for (const auto flag :
         {TableCaps::reformat, TableCaps::reformat_and_vlan_action, TableCaps::reformat_and_modify_action,
          TableCaps::outer_geneve_vni, TableCaps::outer_esp_spi})
        table.set(flag, true);
    table.set(TableCaps::metadata_reg_c_7_to_1, 0x7f);
    for (const auto label :
         {TableCaps::outer_first_mpls, TableCaps::outer_first_mpls_over_gre, TableCaps::outer_first_mpls_over_udp})
        table.set(label, model().parses_more_tunnels() ? 0xf : 0);
}

void fill_fdb(prm::View<prm::TableCaps> table) {
    fill_processing(table);
    for (const auto flag : {TableCaps::decap, TableCaps::reformat_l3_tunnel_to_l2, TableCaps::pop_vlan,
                            TableCaps::reformat_l2_to_l3_tunnel, TableCaps::push_vlan})
        table.set(flag, model().processes_packets);
}

void fill_nic_tables(prm::View<prm::FlowTableCaps> page) {
    using Page = prm::FlowTableCaps;
    const auto receive = page.at(Page::nic_receive), send = page.at(Page::nic_transmit);
    constexpr prm::Flag<Page> allow_sniffer_and_nic_rx_shared_tir{0x02, 1};
    page.set(allow_sniffer_and_nic_rx_shared_tir, true);
    page.set(Page::nic_rx_multi_path_tirs, true);
    for (const auto& table : {receive, send}) fill_processing(table);
    if (!model().processes_packets) return;
    page.set(Page::nic_rx_multi_path_tirs_fts, true);
    constexpr prm::Field<Page> log_max_packet_reformat_context{0x2b, 5};
    page.set(log_max_packet_reformat_context, limits::log_objects);
    page.set(Page::encap_general_header, true);
    page.set(Page::max_encap_header_size, limits::encap_header_bytes);
    for (const auto flag :
         {TableCaps::decap, TableCaps::reformat_l3_tunnel_to_l2, TableCaps::pop_vlan, TableCaps::ignore_flow_level})
        receive.set(flag, true);
    for (const auto flag : {TableCaps::reformat_l2_to_l3_tunnel, TableCaps::push_vlan}) send.set(flag, true);
    receive.set(TableCaps::metadata_reg_b_width, 32);
    send.set(TableCaps::metadata_reg_a_width, 32);
}

}  // namespace

// Callers may offer less room than a whole page, and get its beginning.
void query_capabilities(const Command& command) {
    constexpr unsigned nic_tables = 7, switch_tables = 8, eswitch = 9, last_type = 0x25;
    constexpr unsigned receive = 1, receive_sniffer = 3, send = 4, send_sniffer = 6, fdb = 1, ingress_acl = 2,
                       egress_acl = 3;
    constexpr std::uint8_t strips_and_inserts_tags = 0x50;
    const unsigned type = command.op_mod() >> 1;
    std::vector<std::uint8_t> page(prm::GeneralCaps::size);
    check_parameter(type <= last_type && (type != prm::GeneralCaps2::type || model().general_caps_2),
                    "this card has no capability page {:#x}", type);
    if (type == prm::GeneralCaps::type) fill_general(prm::View<Caps>{page}, command.function);
    if (type == prm::EthernetCaps::type) fill_ethernet(prm::View<prm::EthernetCaps>{page});
    if (type == prm::QosCaps::type && model().paces) fill_qos(prm::View<prm::QosCaps>{page});
    if (type == nic_tables) {
        fill_tables(page, {receive, receive_sniffer, send, send_sniffer});
        fill_nic_tables(prm::View<prm::FlowTableCaps>{page});
    }
    if (type == switch_tables && command.function.is_physical()) {
        fill_tables(page, {fdb, ingress_acl, egress_acl});
        fill_fdb(prm::View<prm::SwitchTableCaps>{page}.at(prm::SwitchTableCaps::fdb));
    }
    if (type == eswitch && command.function.is_physical()) page[0] = strips_and_inserts_tags;
    if (type == prm::GeneralCaps2::type) {
        prm::View<prm::GeneralCaps2>{page}.set(prm::GeneralCaps2::log_min_stride_wqe_sz,
                                               limits::log_min_striding_wqe_bytes);
    }
    const auto room = command.out.subspan(prm::Reply::size);
    std::memcpy(room.data(), page.data(), std::min(room.size(), page.size()));
}

void query_adapter(const Command& command) {
    constexpr unsigned size = 272, vendor_at = 0x28, board_id_at = 0x100, mellanox = 0x2c9;
    const std::span reply = command.output<prm::Reply>(size).bytes();
    store32(&reply[vendor_at], mellanox);
    std::ranges::copy(model().board_id, &reply[board_id_at]);
}

// The version of the command interface is 1.
void query_issi(const Command& command) {
    constexpr unsigned size = 112, supported_at = 0x6c;
    store32(&command.output<prm::Reply>(size).bytes()[supported_at], 1 << 1);
}

}  // namespace simcard
