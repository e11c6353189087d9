// The pages in which a card says what it can do.
#pragma once

#include "prm/field.hpp"

namespace millrace::prm {

/// Not numbered as a queue's TimestampFormat is.
enum class TimestampSupport : std::uint8_t { free_running = 0, real_time = 1, both = 2 };
enum class InlineRequirement : std::uint8_t { l2 = 0, ask_vport = 1, none = 2 };

struct GeneralCaps {
    static constexpr std::size_t size = 4096;
    static constexpr unsigned type = 0;
    static constexpr Flag<GeneralCaps> hca_cap_2{0x20, 1};
    static constexpr Field<GeneralCaps> vhca_id{0x30, 16};
    static constexpr Field<GeneralCaps> log_max_qp_sz{0x88, 8};
    static constexpr Field<GeneralCaps> log_max_qp{0x9b, 5};
    static constexpr Field<GeneralCaps> log_max_cq_sz{0xc8, 8};
    static constexpr Field<GeneralCaps> log_max_cq{0xdb, 5};
    static constexpr Flag<GeneralCaps> relaxed_ordering_write{0xe8, 1};
    static constexpr Flag<GeneralCaps> relaxed_ordering_read{0xe9, 1};
    static constexpr Field<GeneralCaps> log_max_mkey{0xea, 6};
    static constexpr Field<GeneralCaps> max_indirection{0x100, 8};
    static constexpr Flag<GeneralCaps> null_mkey{0x119, 1};
    static constexpr Field<GeneralCaps> log_max_klm_list_size{0x11a, 6};
    static constexpr Flag<GeneralCaps> end_pad{0x160, 1};
    static constexpr Field<GeneralCaps> max_qp_cnt{0x186, 10};
    static constexpr Flag<GeneralCaps> vport_group_manager{0x1a0, 1};
    static constexpr Flag<GeneralCaps> nic_flow_table{0x1a6, 1};
    static constexpr Field<GeneralCaps> port_type{0x1b6, 2};  // 1 is Ethernet
    static constexpr Field<GeneralCaps> num_ports{0x1b8, 8};
    static constexpr Field<GeneralCaps> cqe_version{0x1fc, 4};
    static constexpr Flag<GeneralCaps> striding_rq{0x201, 1};
    static constexpr Flag<GeneralCaps> repeated_block_disabled{0x206, 1};
    static constexpr Flag<GeneralCaps> qos{0x21b, 1};
    static constexpr Flag<GeneralCaps> eth_net_offloads{0x21c, 1};
    static constexpr Flag<GeneralCaps> cq_oi{0x220, 1};
    static constexpr Field<GeneralCaps> log_pg_sz{0x258, 8};
    static constexpr Flag<GeneralCaps> bf{0x260, 1};
    static constexpr Flag<GeneralCaps> pad_tx_eth_packet{0x262, 1};
    static constexpr Field<GeneralCaps> log_bf_reg_size{0x26b, 5};
    static constexpr Flag<GeneralCaps> lag_master{0x27b, 1};
    static constexpr Flag<GeneralCaps> lag_tx_port_affinity{0x278, 1};
    static constexpr Field<GeneralCaps> num_lag_ports{0x27c, 4};
    static constexpr Field<GeneralCaps> max_wqe_sz_sq{0x290, 16};
    static constexpr Field<GeneralCaps> max_wqe_sz_rq{0x2b0, 16};
    static constexpr Field<GeneralCaps> max_flow_counter_31_16{0x2c0, 16};
    static constexpr Field<GeneralCaps> flow_counter_bulk_alloc{0x310, 8};  // bit N for 128 << N at once
    static constexpr Field<GeneralCaps> log_max_transport_domain{0x323, 5};
    static constexpr Flag<GeneralCaps> pci_relaxed_ordered_read{0x32a, 1};
    static constexpr Field<GeneralCaps> log_max_pd{0x32b, 5};
    static constexpr Field<GeneralCaps> log_max_rq{0x363, 5};
    static constexpr Field<GeneralCaps> log_max_sq{0x36b, 5};
    static constexpr Field<GeneralCaps> log_max_tir{0x373, 5};
    static constexpr Field<GeneralCaps> log_max_tis{0x37b, 5};
    static constexpr Flag<GeneralCaps> basic_cyclic_rcv_wqe{0x380, 1};
    static constexpr Flag<GeneralCaps> mem_rq_rmp{0x382, 1};
    static constexpr Field<GeneralCaps> log_max_rqt{0x38b, 5};
    static constexpr Field<GeneralCaps> log_max_rqt_size{0x393, 5};
    static constexpr Flag<GeneralCaps> ext_stride_num_range{0x3a0, 1};
    static constexpr Field<GeneralCaps> log_max_stride_sz_rq{0x3a3, 5};
    static constexpr Flag<GeneralCaps> mkc_order_read_after_write{0x3a8, 1};
    static constexpr Flag<GeneralCaps> mkc_order_write_after_write_ro_only{0x3a9, 1};
    static constexpr Field<GeneralCaps> log_min_stride_sz_rq{0x3ab, 5};
    static constexpr Flag<GeneralCaps> hairpin{0x3c0, 1};
    static constexpr Field<GeneralCaps> log_max_hairpin_queues{0x3c3, 5};
    static constexpr Field<GeneralCaps> log_max_hairpin_wq_data_sz{0x3cb, 5};
    static constexpr Field<GeneralCaps> log_max_hairpin_num_packets{0x3d3, 5};
    static constexpr Field<GeneralCaps> log_max_wq_sz{0x3db, 5};
    static constexpr Field<GeneralCaps> log_max_current_mc_list{0x3f3, 5};
    static constexpr Field<GeneralCaps> log_max_current_uc_list{0x3fb, 5};
    static constexpr Field<GeneralCaps, TimestampSupport> sq_ts_format{0x440, 2};
    static constexpr Field<GeneralCaps, TimestampSupport> rq_ts_format{0x442, 2};
    static constexpr Field<GeneralCaps> steering_format_version{0x444, 4};  // 0 is ConnectX-5's, 1 ConnectX-6 Dx's
    static constexpr Field<GeneralCaps> log_max_uctx{0x463, 5};
    static constexpr Field<GeneralCaps> log_max_umem{0x46b, 5};
    static constexpr Field<GeneralCaps> device_frequency_khz{0x4e0, 32};
    static constexpr Field<GeneralCaps> flex_parser_protocols{0x540, 32};
    static constexpr Flag<GeneralCaps> enhanced_cqe_compression{0x5b0, 1};
    static constexpr Flag<GeneralCaps> mini_cqe_resp_l3_l4_tag{0x5b9, 1};
    static constexpr Flag<GeneralCaps> mini_cqe_resp_flow_tag{0x5ba, 1};
    static constexpr Flag<GeneralCaps> mini_cqe_resp_stride_index{0x5bc, 1};
    static constexpr Flag<GeneralCaps> cqe_compression{0x5bf, 1};
    static constexpr Field<GeneralCaps> cqe_compression_max_num{0x5d0, 16};
    static constexpr Flag<GeneralCaps> wait_on_time{0x68c, 1};
};

struct EthernetCaps {
    static constexpr std::size_t size = 4096;
    static constexpr unsigned type = 1;
    static constexpr Flag<EthernetCaps> csum_cap{0x00, 1};
    static constexpr Flag<EthernetCaps> vlan_cap{0x01, 1};
    static constexpr Flag<EthernetCaps> lro_cap{0x02, 1};
    static constexpr Field<EthernetCaps> lro_max_msg_sz_mode{0x05, 2};  // 0 counts from the TCP header, 1 all
    static constexpr Flag<EthernetCaps> wqe_vlan_insert{0x07, 1};
    static constexpr Flag<EthernetCaps> self_lb_en_modifiable{0x08, 1};
    static constexpr Field<EthernetCaps> max_lso_cap{0x0b, 5};
    static constexpr Field<EthernetCaps> multi_pkt_send_wqe{0x10, 2};
    static constexpr Field<EthernetCaps, InlineRequirement> wqe_inline_mode{0x12, 2};
    static constexpr Field<EthernetCaps> rss_ind_tbl_cap{0x14, 4};
    static constexpr Flag<EthernetCaps> scatter_fcs{0x19, 1};
    static constexpr Flag<EthernetCaps> enhanced_multi_pkt_send_wqe{0x1a, 1};
    static constexpr Flag<EthernetCaps> tunnel_stateless_gre{0x1e, 1};
    static constexpr Flag<EthernetCaps> tunnel_stateless_vxlan{0x1f, 1};
    static constexpr Flag<EthernetCaps> tunnel_stateless_geneve_tx{0x24, 1};
    static constexpr Flag<EthernetCaps> tunnel_stateless_mpls_over_udp{0x25, 1};
    static constexpr Flag<EthernetCaps> tunnel_stateless_mpls_over_gre{0x26, 1};
    static constexpr Flag<EthernetCaps> tunnel_stateless_ip_over_ip{0x29, 1};
    static constexpr Flag<EthernetCaps> tunnel_stateless_gtp{0x2b, 1};
    static constexpr Flag<EthernetCaps> tunnel_stateless_ip_over_ip_rx{0x2c, 1};
    static constexpr Field<EthernetCaps> max_vxlan_udp_ports{0x30, 8};  // 0 means 4
    static constexpr Flag<EthernetCaps> tunnel_stateless_geneve_rx{0x3f, 1};
    static constexpr Field<EthernetCaps> shortest_lro_timer_period{0x180, 32};  // in microseconds
};

/// Present when GeneralCaps::qos is set. Rates are in kbit/s.
struct QosCaps {
    static constexpr std::size_t size = 4096;
    static constexpr unsigned type = 0xc;
    static constexpr Flag<QosCaps> packet_pacing{0x00, 1};
    static constexpr Flag<QosCaps> packet_pacing_burst_bound{0x05, 1};
    static constexpr Flag<QosCaps> packet_pacing_typical_size{0x06, 1};
    static constexpr Flag<QosCaps> packet_pacing_uid{0x0b, 1};  // without it, the kernel gives programs no rates
    static constexpr Field<QosCaps> packet_pacing_max_rate{0x40, 32};
    static constexpr Field<QosCaps> packet_pacing_min_rate{0x60, 32};
    static constexpr Field<QosCaps> packet_pacing_rate_table_size{0x90, 16};
};

/// What the flow tables of one type can do.
struct TableCaps {
    static constexpr std::size_t size = 64;
    static constexpr Flag<TableCaps> ft_support{0x00, 1};
    static constexpr Flag<TableCaps> flow_counter{0x02, 1};
    static constexpr Flag<TableCaps> reformat{0x07, 1};
    static constexpr Flag<TableCaps> decap{0x08, 1};
    static constexpr Flag<TableCaps> pop_vlan{0x0a, 1};
    static constexpr Flag<TableCaps> push_vlan{0x0b, 1};
    static constexpr Flag<TableCaps> reformat_and_vlan_action{0x0f, 1};
    static constexpr Flag<TableCaps> reformat_l3_tunnel_to_l2{0x12, 1};
    static constexpr Flag<TableCaps> reformat_l2_to_l3_tunnel{0x13, 1};
    static constexpr Flag<TableCaps> reformat_and_modify_action{0x14, 1};
    static constexpr Flag<TableCaps> ignore_flow_level{0x15, 1};
    static constexpr Field<TableCaps> log_max_ft_size{0x22, 6};
    static constexpr Field<TableCaps> max_modify_header_actions{0x30, 8};
    static constexpr Field<TableCaps> max_ft_level{0x38, 8};
    static constexpr Field<TableCaps> metadata_reg_b_width{0x50, 8};
    static constexpr Field<TableCaps> metadata_reg_a_width{0x58, 8};
    static constexpr Field<TableCaps> log_max_destination{0x98, 8};
    // The fields that can be matched.
    static constexpr Flag<TableCaps> outer_geneve_vni{0x11a, 1};
    static constexpr Field<TableCaps> outer_first_mpls_over_udp{0x145, 4};
    static constexpr Field<TableCaps> outer_first_mpls_over_gre{0x149, 4};
    static constexpr Field<TableCaps> outer_first_mpls{0x151, 4};
    static constexpr Flag<TableCaps> outer_esp_spi{0x157, 1};
    static constexpr Field<TableCaps> metadata_reg_c_7_to_1{0x178, 7};
};

struct SwitchTableCaps {
    static constexpr std::size_t size = 4096;
    static constexpr unsigned type = 8;
    static constexpr Nested<SwitchTableCaps, TableCaps> fdb{0x200};
};

struct FlowTableCaps {
    static constexpr std::size_t size = 4096;
    static constexpr unsigned type = 7;
    static constexpr Flag<FlowTableCaps> nic_rx_multi_path_tirs{0x00, 1};
    static constexpr Flag<FlowTableCaps> nic_rx_multi_path_tirs_fts{0x01, 1};
    static constexpr Flag<FlowTableCaps> encap_general_header{0x20, 1};
    static constexpr Field<FlowTableCaps> max_encap_header_size{0x36, 10};
    static constexpr Nested<FlowTableCaps, TableCaps> nic_receive{0x200};
    static constexpr Nested<FlowTableCaps, TableCaps> nic_transmit{0x800};
};

/// Present when GeneralCaps::hca_cap_2 is set.
struct GeneralCaps2 {
    static constexpr std::size_t size = 4096;
    static constexpr unsigned type = 0x20;
    static constexpr Field<GeneralCaps2> log_min_stride_wqe_sz{0xc3, 5};
};

}  // namespace millrace::prm
