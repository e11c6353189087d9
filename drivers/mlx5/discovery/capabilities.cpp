#include "discovery/capabilities.hpp"

#include "devx/command.hpp"
#include "prm/wqe.hpp"

namespace millrace::mlx5 {

using prm::EthernetCaps;
using prm::GeneralCaps;
using prm::TimestampFormat;

namespace {

constexpr std::uint16_t last_connectx4_id = 0x1016, first_id_with_real_time = 0x101d;
// Ring indices have 16 bits. A WQE's segment count has 6, and 60 is the most that fills whole blocks.
constexpr unsigned largest_ring = 1U << 15;
constexpr unsigned largest_wqe = 60;
constexpr unsigned flex_parser_icmp = 1U << 8, flex_parser_icmp6 = 1U << 9;

// PTP steers the real-time clock, so that is the better one where there is a choice.
TimestampFormat clock_for(prm::TimestampSupport support) {
    return support == prm::TimestampSupport::free_running ? TimestampFormat::free_running : TimestampFormat::real_time;
}

// The kernel tells of the real-time clock only where RoCE is on. A card that has no other clock then still stamps with
// it, and shows that by refusing a queue which asks for the free-running one.
bool refuses_free_running_clock(const Context& context) {
    ibv_cq_init_attr_ex stamped{.cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    const Handle<ibv_cq, ibv_destroy_cq> cq{
        ibv_cq_ex_to_cq(context.require(ibv_create_cq_ex(context.get(), &stamped), "creating a completion queue"))};
    ibv_wq_init_attr least{.wq_type = IBV_WQT_RQ, .max_wr = 1, .max_sge = 1, .pd = context.pd(), .cq = cq.get()};
    const Handle<ibv_wq, ibv_destroy_wq> wq{ibv_create_wq(context.get(), &least)};
    if (!wq && errno != EOPNOTSUPP) throw context.failure(errno, "creating a receive queue");
    return !wq;
}

prm::InlineMode inline_mode_for(const Context& context, prm::InlineRequirement requirement) {
    if (requirement == prm::InlineRequirement::none) return prm::InlineMode::none;
    if (requirement == prm::InlineRequirement::l2) return prm::InlineMode::l2;
    return devx::query_vport(context).at(prm::QueriedNicVport::context).get(prm::NicVportContext::min_wqe_inline_mode);
}

TableAbilities table_abilities(prm::View<prm::TableCaps> caps, bool may_add_headers, bool may_remove_headers) {
    using Caps = prm::TableCaps;
    constexpr unsigned fewest_levels = 128, all_registers = 0x7f, whole_label = 0xf;
    if (!caps.get(Caps::ft_support) || caps.get(Caps::max_ft_level) < fewest_levels) return {};
    const bool adds_headers = may_add_headers && caps.get(Caps::reformat);
    return {.exist = true,
            .log_max_size = caps.get(Caps::log_max_ft_size),
            .max_level = caps.get(Caps::max_ft_level),
            .ignores_levels = caps.get(Caps::ignore_flow_level),
            .max_modifications = caps.get(Caps::max_modify_header_actions),
            .has_registers = caps.get(Caps::metadata_reg_c_7_to_1) == all_registers,
            .pops_vlan = caps.get(Caps::pop_vlan),
            .pushes_vlan = caps.get(Caps::push_vlan),
            .decapsulates = may_remove_headers && caps.get(Caps::decap),
            .encapsulates = adds_headers,
            .unwraps_ip = may_remove_headers && caps.get(Caps::reformat_l3_tunnel_to_l2),
            .wraps_ip = adds_headers && caps.get(Caps::reformat_l2_to_l3_tunnel),
            .matches_geneve = caps.get(Caps::outer_geneve_vni),
            .matches_esp = caps.get(Caps::outer_esp_spi),
            .matches_mpls = caps.get(Caps::outer_first_mpls) == whole_label,
            .matches_mpls_over_gre = caps.get(Caps::outer_first_mpls_over_gre) == whole_label,
            .matches_mpls_over_udp = caps.get(Caps::outer_first_mpls_over_udp) == whole_label};
}

void ask_about_steering(const Context& context, prm::View<GeneralCaps> general, prm::View<EthernetCaps> offloads,
                        SteeringAbilities& card) {
    constexpr unsigned usual_vxlan_ports = 4, bulk_of_128 = 1, bulk_of_512 = 4;
    const bool parses_icmp = general.get(GeneralCaps::steering_format_version) != 0;  // from ConnectX-6 Dx on
    card.matches_icmp = parses_icmp || (general.get(GeneralCaps::flex_parser_protocols) & flex_parser_icmp) != 0;
    card.matches_icmp6 = parses_icmp || (general.get(GeneralCaps::flex_parser_protocols) & flex_parser_icmp6) != 0;
    card.matches_gtp = offloads.get(EthernetCaps::tunnel_stateless_gtp);
    card.matches_ip_in_ip = offloads.get(EthernetCaps::tunnel_stateless_ip_over_ip) ||
                            offloads.get(EthernetCaps::tunnel_stateless_ip_over_ip_rx);
    card.vxlan_ports = offloads.get(EthernetCaps::max_vxlan_udp_ports);
    if (card.vxlan_ports == 0) card.vxlan_ports = usual_vxlan_ports;
    const unsigned bulks = general.get(GeneralCaps::flow_counter_bulk_alloc);
    card.counter_bulk = (bulks & bulk_of_512) != 0 ? 512 : (bulks & bulk_of_128) != 0 ? 128 : 1;
    if (general.get(GeneralCaps::hairpin)) card.hairpins = 1U << general.get(GeneralCaps::log_max_hairpin_queues);
    card.log_hairpin_bytes = general.get(GeneralCaps::log_max_hairpin_wq_data_sz);
    card.log_hairpin_packets = general.get(GeneralCaps::log_max_hairpin_num_packets);

    const auto reply = devx::query_caps<prm::FlowTableCaps>(context);
    const auto page = reply.at(prm::QueriedCaps<prm::FlowTableCaps>::page);
    // Cards say that they reformat in both directions, but Linux adds headers only on send and removes them on receive.
    // In switchdev mode it leaves both to the switch.
    const bool any_header = page.get(prm::FlowTableCaps::encap_general_header), legacy = card.eswitch == nullptr;
    card.receive = table_abilities(page.at(prm::FlowTableCaps::nic_receive), false, legacy);
    card.send = table_abilities(page.at(prm::FlowTableCaps::nic_transmit), any_header && legacy, false);
    if (!legacy) {
        using Page = prm::SwitchTableCaps;
        const auto of_switch = devx::query_caps<Page>(context);
        card.transfer = table_abilities(of_switch.at(prm::QueriedCaps<Page>::page).at(Page::fdb), any_header, true);
        // The card has few large tables, and each representor needs one.
        constexpr unsigned log_common_size = 16;
        card.receive.log_max_size = std::min(card.receive.log_max_size, log_common_size);
    }
    card.max_encap_bytes = page.get(prm::FlowTableCaps::max_encap_header_size);
}

}  // namespace

Capabilities::Capabilities(const Context& context, const Model& model, const Eswitch* eswitch)
    : inline_mode{model.pci_id <= last_connectx4_id ? prm::InlineMode::l2 : prm::InlineMode::none} {
    ask_verbs(context);
    is_bond = context.looks_bonded();
    steering.eswitch = eswitch;
    if (context.has_devx()) {
        ask_firmware(context);
    } else if (!verbs_offers_real_time && clock_hertz != 0 && model.pci_id >= first_id_with_real_time &&
               refuses_free_running_clock(context)) {
        rx_clock = TimestampFormat::real_time;
    }
    multi_packet_send = multi_packet_send && inline_mode == prm::InlineMode::none;
}

void Capabilities::ask_verbs(const Context& context) {
    ibv_device_attr_ex device{};
    context.require_zero(ibv_query_device_ex(context.get(), nullptr, &device), "querying the device");
    mlx5dv_context direct{.comp_mask = MLX5DV_CONTEXT_MASK_CQE_COMPRESION | MLX5DV_CONTEXT_MASK_STRIDING_RQ |
                                       MLX5DV_CONTEXT_MASK_TUNNEL_OFFLOADS};
    context.require_zero(mlx5dv_query_device(context.get(), &direct), "querying the device");

    firmware = device.orig_attr.fw_ver;
    card_guid = device.orig_attr.sys_image_guid;
    max_rx_wqes = max_tx_blocks = std::bit_floor(std::min<unsigned>(device.orig_attr.max_qp_wr, largest_ring));
    max_rx_segments = std::bit_floor<unsigned>(device.orig_attr.max_sge + 2);  // which leaves room for RDMA's two
    max_tx_segments = largest_wqe;
    max_completions = device.orig_attr.max_cqe + 1;
    max_rss_table = device.rss_caps.max_rwq_indirection_table_size;
    end_padding = (device.device_cap_flags_ex & IBV_DEVICE_PCI_WRITE_END_PADDING) != 0;

    compression = (direct.cqe_comp_caps.supported_format & MLX5DV_CQE_RES_FORMAT_HASH) != 0;
    minis_with_checksum = (direct.cqe_comp_caps.supported_format & MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX) != 0;
    const mlx5dv_striding_rq_caps& strides = direct.striding_rq_caps;
    striding = ibv_is_qpt_supported(strides.supported_qpts, IBV_QPT_RAW_PACKET) != 0;
    min_log_stride_bytes = strides.min_single_stride_log_num_of_bytes;
    max_log_stride_bytes = strides.max_single_stride_log_num_of_bytes;
    min_log_strides = strides.min_single_wqe_log_num_of_strides;
    max_log_strides = strides.max_single_wqe_log_num_of_strides;

    multi_packet_send = (direct.flags & MLX5DV_CONTEXT_FLAGS_ENHANCED_MPW) != 0;
    longest_tso =
        ibv_is_qpt_supported(device.tso_caps.supported_qpts, IBV_QPT_RAW_PACKET) != 0 ? device.tso_caps.max_tso : 0;
    clock_hertz = device.hca_core_clock * 1000;
    verbs_offers_real_time = (direct.flags & MLX5DV_CONTEXT_FLAGS_REAL_TIME_TS) != 0;
    rx_clock = verbs_offers_real_time ? TimestampFormat::real_time : TimestampFormat::free_running;

    const auto offer = [](auto& set, bool present, auto offload) { set = present ? set | offload : set; };
    const bool checksums = (device.device_cap_flags_ex & IBV_DEVICE_RAW_IP_CSUM) != 0;
    const bool vxlan = (direct.tunnel_offloads_caps & MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_VXLAN) != 0;
    const bool gre = (direct.tunnel_offloads_caps & MLX5DV_RAW_PACKET_CAP_TUNNELED_OFFLOAD_GRE) != 0;
    steering.looks_into_tunnels = vxlan || gre;
    offer(rx_offloads, checksums, RxOffload::checksums);
    offer(rx_offloads, (device.raw_packet_caps & IBV_RAW_PACKET_CAP_CVLAN_STRIPPING) != 0, RxOffload::vlan_strip);
    offer(rx_offloads, clock_hertz != 0, RxOffload::timestamp);
    offer(tx_offloads, checksums, TxOffload::checksums);
    offer(tx_offloads, checksums && (vxlan || gre), TxOffload::outer_ipv4_checksum);
    offer(tx_offloads, longest_tso != 0, TxOffload::tcp_segmentation);
    offer(tx_offloads, longest_tso != 0 && vxlan, TxOffload::vxlan_segmentation);
    offer(tx_offloads, longest_tso != 0 && gre, TxOffload::gre_segmentation);
}

void Capabilities::ask_firmware(const Context& context) {
    const auto general_reply = devx::query_caps<GeneralCaps>(context);
    const auto general = general_reply.at(prm::QueriedCaps<GeneralCaps>::page);
    max_rx_wqes = max_tx_blocks = std::min(1U << general.get(GeneralCaps::log_max_wq_sz), largest_ring);
    max_rx_segments = general.get(GeneralCaps::max_wqe_sz_rq) / prm::segment_bytes;
    max_tx_segments = std::min(general.get(GeneralCaps::max_wqe_sz_sq) / prm::segment_bytes, largest_wqe);
    if (general.get(GeneralCaps::bf)) blueflame_bytes = (1U << general.get(GeneralCaps::log_bf_reg_size)) / 2;
    enhanced_compression = general.get(GeneralCaps::enhanced_cqe_compression);
    minis_with_tag = general.get(GeneralCaps::mini_cqe_resp_flow_tag);
    minis_with_headers = general.get(GeneralCaps::mini_cqe_resp_l3_l4_tag);
    vhca_id = general.get(GeneralCaps::vhca_id);
    address_lists = {1U << general.get(GeneralCaps::log_max_current_uc_list),
                     1U << general.get(GeneralCaps::log_max_current_mc_list)};
    if (general.get(GeneralCaps::vport_group_manager) && general.get(GeneralCaps::lag_master)) {
        const prm::Buffer<prm::QueriedLag> lag;
        devx::ask(context, "the bond", devx::command<prm::Command>(prm::Opcode::query_lag).bytes(), lag.bytes());
        is_bond = lag.get(prm::QueriedLag::lag_state) != 0;
        if (is_bond && lag.get(prm::QueriedLag::port_select_mode) == 0)
            affinities = general.get(GeneralCaps::num_lag_ports);
    } else if (general.get(GeneralCaps::lag_tx_port_affinity) && general.get(GeneralCaps::num_lag_ports) > 1) {
        // A virtual function is not told of a bond. Without one, an affinity has no effect.
        affinities = general.get(GeneralCaps::num_lag_ports);
    }
    rx_clock = clock_for(general.get(GeneralCaps::rq_ts_format));
    tx_clock = clock_for(general.get(GeneralCaps::sq_ts_format));

    if (general.get(GeneralCaps::hca_cap_2)) {
        using Page = prm::GeneralCaps2;
        const unsigned least =
            devx::query_caps<Page>(context).at(prm::QueriedCaps<Page>::page).get(Page::log_min_stride_wqe_sz);
        min_log_striding_wqe = std::max(min_log_striding_wqe, least);
    }
    const auto ethernet = devx::query_caps<EthernetCaps>(context);
    const auto offloads = ethernet.at(prm::QueriedCaps<EthernetCaps>::page);
    const auto requirement = offloads.get(EthernetCaps::wqe_inline_mode);
    inserts_vlan = offloads.get(EthernetCaps::wqe_vlan_insert) && requirement == prm::InlineRequirement::none;
    if (has(tx_offloads, TxOffload::vxlan_segmentation) && offloads.get(EthernetCaps::tunnel_stateless_geneve_tx))
        tx_offloads = tx_offloads | TxOffload::geneve_segmentation;
    if (offloads.get(EthernetCaps::lro_cap)) rx_offloads = rx_offloads | RxOffload::tcp_lro;
    lro_size_counts_all = offloads.get(EthernetCaps::lro_max_msg_sz_mode) != 0;
    lro_timeout = offloads.get(EthernetCaps::shortest_lro_timer_period);
    shares_receive_rings = general.get(GeneralCaps::mem_rq_rmp) && general.get(GeneralCaps::basic_cyclic_rcv_wqe);
    if (general.get(GeneralCaps::wait_on_time) && tx_clock == rx_clock)
        tx_offloads = tx_offloads | TxOffload::send_on_timestamp;
    if (general.get(GeneralCaps::qos)) ask_about_pacing(context);
    ask_about_steering(context, general, offloads, steering);
    inline_mode = inline_mode_for(context, requirement);
    inline_mode_from_vport = requirement == prm::InlineRequirement::ask_vport;
}

void Capabilities::ask_about_pacing(const Context& context) {
    using Page = prm::QosCaps;
    const auto reply = devx::query_caps<Page>(context);
    const auto page = reply.at(prm::QueriedCaps<Page>::page);
    if (!page.get(Page::packet_pacing) || !page.get(Page::packet_pacing_uid)) return;
    min_kilobits = std::max(page.get(Page::packet_pacing_min_rate), 1U);
    max_kilobits = page.get(Page::packet_pacing_max_rate);
    bounds_bursts = page.get(Page::packet_pacing_burst_bound);
    knows_typical_size = page.get(Page::packet_pacing_typical_size);
}

}  // namespace millrace::mlx5
