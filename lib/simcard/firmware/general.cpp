// Commands that concern the function as a whole: capabilities, the vport and its counters.
#include "firmware/commands.hpp"

namespace simcard {
namespace {

void fill_limits(prm::View<prm::GeneralCaps> page) {
    using Caps = prm::GeneralCaps;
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
    page.set(Caps::log_max_current_uc_list, 7);
    page.set(Caps::log_max_current_mc_list, 7);
    page.set(Caps::log_pg_sz, 12);
    page.set(Caps::log_bf_reg_size, 9);
    if (settings().deny_devx) return;
    page.set(Caps::log_max_uctx, 15);
    page.set(Caps::log_max_umem, limits::log_objects);
}

void fill_general(prm::View<prm::GeneralCaps> page, const Port& port) {
    using Caps = prm::GeneralCaps;
    fill_limits(page);
    for (const auto flag : {Caps::null_mkey, Caps::end_pad, Caps::nic_flow_table, Caps::striding_rq, Caps::bf,
                            Caps::eth_net_offloads, Caps::cq_oi, Caps::pad_tx_eth_packet, Caps::cqe_compression}) {
        page.set(flag, true);
    }
    page.set(Caps::vhca_id, port.index);
    page.set(Caps::vport_group_manager, settings().role == Role::physical);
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
    page.set(Caps::flex_parser_protocols, model().matches_icmp ? icmp_and_icmpv6 : 0);
}

void fill_ethernet(prm::View<prm::EthernetCaps> page) {
    using Caps = prm::EthernetCaps;
    for (const auto flag : {Caps::csum_cap, Caps::vlan_cap, Caps::self_lb_en_modifiable, Caps::scatter_fcs,
                            Caps::tunnel_stateless_gre, Caps::tunnel_stateless_vxlan}) {
        page.set(flag, true);
    }
    page.set(Caps::max_lso_cap, limits::log_tso_bytes);
    page.set(Caps::rss_ind_tbl_cap, limits::log_rqt_size);
    page.set(Caps::wqe_vlan_insert, model().vlan_insert);
    page.set(Caps::multi_pkt_send_wqe, 1);
    page.set(Caps::enhanced_multi_pkt_send_wqe, model().enhanced_mpw);
    page.set(Caps::wqe_inline_mode,
             model().needs_l2_inline ? prm::InlineRequirement::ask_vport : prm::InlineRequirement::none);
}

// Of the NIC receive table: that it exists and counts, its size, and that it matches the outer and inner IP version.
void fill_flow_tables(std::span<std::uint8_t> page) {
    constexpr unsigned receive = 0x40, fields = receive + 0x20;
    page[receive] = 0xa0;
    page[receive + 4] = 16;
    page[fields] = page[fields + 4] = 0xff;
}

// Callers may offer less room than a whole page, and get its beginning.
void query_capabilities(const Command& command) {
    constexpr unsigned flow_table_type = 7, last_type = 0x25;
    const unsigned type = command.input<prm::Command>().get(prm::Command::op_mod) >> 1;
    std::vector<std::uint8_t> page(prm::GeneralCaps::size);
    check_parameter(type <= last_type && (type != prm::GeneralCaps2::type || model().general_caps_2),
                    "this card has no capability page {:#x}", type);
    if (type == prm::GeneralCaps::type) fill_general(prm::View<prm::GeneralCaps>{page}, command.owner.function.port);
    if (type == prm::EthernetCaps::type) fill_ethernet(prm::View<prm::EthernetCaps>{page});
    if (type == flow_table_type) fill_flow_tables(page);
    if (type == prm::GeneralCaps2::type) {
        prm::View<prm::GeneralCaps2>{page}.set(prm::GeneralCaps2::log_min_stride_wqe_sz,
                                               limits::log_min_striding_wqe_bytes);
    }
    const auto room = command.out.subspan(prm::Reply::size);
    std::memcpy(room.data(), page.data(), std::min(room.size(), page.size()));
}

void query_nic_vport(const Command& command) {
    using Context = prm::NicVportContext;
    const InterfaceState& interface = command.owner.function.port.interface;
    const auto context = command.output<prm::QueriedNicVport>().at(prm::QueriedNicVport::context);
    context.set(Context::min_wqe_inline_mode, model().needs_l2_inline ? prm::InlineMode::l2 : prm::InlineMode::none);
    context.set(Context::mtu, command.owner.function.port.longest_frame() + fcs_length);
    // These are what the function asked for. An untrusted VF's switch may not grant them.
    context.set(Context::promisc_mc, interface.all_multicast);
    context.set(Context::promisc_all, interface.promiscuous);
    std::ranges::copy(interface.mac, context.at(Context::permanent_address).begin());
}

void query_vport_counters(const Command& command) {
    constexpr std::size_t reply_size = 528, broadcast = 0x70, unicast = 0x90, multicast = 0xb0;
    const PortCounters& counters = command.owner.function.port.counters;
    const std::span reply = command.output<prm::Reply>(reply_size).bytes();
    const auto fill = [&](std::size_t offset, const Traffic& traffic) {
        const prm::View<prm::TrafficCounter> counter{reply.subspan(offset)};
        counter.set(prm::TrafficCounter::packets, traffic.frames);
        counter.set(prm::TrafficCounter::octets, traffic.bytes_with_fcs());
    };
    std::size_t side = 0;
    for (const Direction* direction : {&counters.received, &counters.sent}) {
        fill(broadcast + side, direction->broadcast);
        fill(unicast + side, direction->unicast);
        fill(multicast + side, direction->multicast);
        side += prm::TrafficCounter::size;
    }
}

}  // namespace

void refuse_opcode(const Command& command) {
    throw Refusal{EREMOTEIO, format("opcode {:#x} is not modelled", command.opcode()), prm::Status::bad_opcode,
                  syndrome_for("opcode")};
}

void run_general_command(const Command& command) {
    switch (command.opcode()) {
        case prm::Opcode::query_hca_cap: return query_capabilities(command);
        case prm::Opcode::query_nic_vport_context: return query_nic_vport(command);
        case prm::Opcode::query_vport_counter: return query_vport_counters(command);
        case prm::Opcode::query_vport_state: {
            const auto reply = command.output<prm::QueriedVportState>();
            reply.set(prm::QueriedVportState::admin_state, 1);
            return reply.set(prm::QueriedVportState::state, command.owner.function.port.link_up() ? 1 : 0);
        }
        default:
            if (command.opcode() != opcode_nop) refuse_opcode(command);
    }
}

}  // namespace simcard
