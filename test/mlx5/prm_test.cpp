// The driver and the simulated card share these layouts, so a wrong offset would cancel out wherever DPDK's driver
// does not use the field too. The expected bytes are worked out from Linux's include/linux/mlx5/mlx5_ifc.h.
#include "host/counters.hpp"
#include "prm/capabilities.hpp"
#include "prm/commands.hpp"
#include "prm/cqe.hpp"
#include "prm/match.hpp"
#include "prm/steering.hpp"
#include "support/unit.hpp"

using namespace millrace::prm;

namespace {

/// The bytes that are not zero, as "offset:value".
template <typename Layout>
std::string written(const View<Layout>& layout) {
    std::string text;
    for (std::size_t i = 0; i < layout.bytes().size(); ++i) {
        const unsigned byte = layout.bytes()[i];
        if (byte != 0) text += millrace::format("{}{}:{:02x}", text.empty() ? "" : " ", i, byte);
    }
    return text;
}

/// The same for a layout in which only this field has all its bits set.
template <typename Layout, typename T>
std::string ones(Field<Layout, T> field) {
    const Buffer<Layout> layout;
    layout.set(field, static_cast<T>(field.max()));
    return written(layout);
}

}  // namespace

TEST(a_field_keeps_its_neighbours_and_refuses_what_does_not_fit) {
    const Buffer<CqContext> cq;
    cq.set(CqContext::uar_page, 0xffffff);
    cq.set(CqContext::log_cq_size, 0x15);
    cq.set(CqContext::uar_page, 0x010203);
    CHECK_EQ(written(cq), "12:15 13:01 14:02 15:03");
    CHECK_EQ(cq.get(CqContext::log_cq_size), 0x15);
    CHECK_ERROR(cq.set(CqContext::log_cq_size, 32), "5-bit");
    CHECK_ERROR(Buffer<RqtContext>{4}.at(RqtContext::entries, 1), "outside");
}

TEST(changing_the_hash_of_a_tir) {
    using Change = Modify<TirContext>;
    const Buffer<Change> change;
    change.set(Change::opcode, Opcode::modify_tir);
    change.set(Change::number, 0xabcdef);
    change.set(Change::changes, TirContext::change_hash);
    const auto tir = change.at(Change::context);
    tir.set(TirContext::rx_hash_fn, HashFunction::toeplitz);
    tir.set(TirContext::self_lb_en, 3);
    tir.at(TirContext::rx_hash_toeplitz_key).front() = 0x11;
    tir.at(TirContext::rx_hash_toeplitz_key).back() = 0x22;
    tir.at(TirContext::outer).set(HashSelector::udp, true);
    tir.at(TirContext::outer).set(HashSelector::selected_fields, HashSelector::destination_port);
    CHECK_EQ(written(change), "0:09 1:01 9:ab 10:cd 11:ef 23:04 68:23 72:11 111:22 112:40 115:08");
    CHECK_EQ(change.bytes().size(), 272);
}

TEST(changing_the_entries_of_an_rss_table) {
    using Change = Modify<RqtContext>;
    const Buffer<Change> change{2 * RqtEntry::size};
    change.set(Change::opcode, Opcode::modify_rqt);
    change.set(Change::changes, RqtContext::change_entries);
    change.at(Change::context).set(RqtContext::rqt_actual_size, 0x102);
    change.at(Change::context).at(RqtContext::entries, 1).set(RqtEntry::rq_num, 0x123456);
    CHECK_EQ(written(change), "0:09 1:17 23:01 58:01 59:02 277:12 278:34 279:56");
}

TEST(resetting_a_failed_queue) {
    const Buffer<Modify<SqContext>> change;
    change.set(Command::opcode, Opcode::modify_sq);
    change.set(Modify<SqContext>::current_state, QueueState::error);
    change.at(Modify<SqContext>::context).set(SqContext::state, QueueState::ready);
    CHECK_EQ(written(change), "0:09 1:05 8:30 33:10");
    const Buffer<Queried<RqContext>> reply;
    reply.bytes()[33] = 0x30;
    CHECK_EQ(reply.at(Queried<RqContext>::context).get(RqContext::state), QueueState::error);
    CHECK_EQ(Opcode::query_sq, Opcode{0x907});
    CHECK_EQ(Opcode::query_rq, Opcode{0x90b});
}

TEST(queue_settings_that_dpdk_22_11_leaves_alone) {
    CHECK_EQ(ones(CqContext::cqe_comp_layout), "3:03");
    CHECK_EQ(ones(CqContext::mini_cqe_res_format_ext), "11:0c");
    CHECK_EQ(ones(RqContext::ts_format), "3:30");
    CHECK_EQ(ones(SqContext::ts_format), "3:30");
    CHECK_EQ(ones(SqContext::min_wqe_inline_mode), "0:07");
    CHECK_EQ(ones(WqContext::end_padding_mode), "0:06");
    CHECK_EQ(ones(GeneralCaps::enhanced_cqe_compression), "182:80");
    CHECK_EQ(ones(GeneralCaps::max_wqe_sz_sq), "82:ff 83:ff");
    CHECK_EQ(ones(GeneralCaps::max_wqe_sz_rq), "86:ff 87:ff");
    CHECK_EQ(ones(GeneralCaps::log_max_wq_sz), "123:1f");
}

TEST(the_ports_own_address_mtu_and_drop_counter) {
    const Buffer<QueriedNicVport> reply;
    const auto vport = reply.at(QueriedNicVport::context);
    vport.set(NicVportContext::mtu, 0x5f2);
    vport.at(NicVportContext::permanent_address).front() = 0x11;
    vport.at(NicVportContext::permanent_address).back() = 0x66;
    CHECK_EQ(written(reply), "54:05 55:f2 262:11 267:66");
    CHECK_EQ(ones(QueryQueueCounter::counter_set_id), "31:ff");
    CHECK_EQ(ones(QueriedQueueCounter::out_of_buffer), "48:ff 49:ff 50:ff 51:ff");
}

TEST(the_fields_that_the_default_rules_match) {
    CHECK_EQ(ones(MatchHeaders::ethertype), "6:ff 7:ff");
    CHECK_EQ(ones(MatchHeaders::vlan_id), "14:0f 15:ff");
    CHECK_EQ(ones(MatchHeaders::ip_protocol), "16:ff");
    CHECK_EQ(ones(MatchHeaders::cvlan_tag), "18:80");
    CHECK_EQ(ones(MatchHeaders::frag), "18:20");
}

TEST(an_entry_that_pushes_a_tag_and_jumps_backwards) {
    const Buffer<SetFte> entry;
    entry.set(SetFte::ignore_flow_level, true);
    entry.set(SetFte::pushed_tag, 0x88a8a064);
    entry.set(SetFte::action, SetFte::push_vlan | SetFte::pop_vlan);
    CHECK_EQ(written(entry), "24:80 64:88 65:a8 66:a0 67:64 78:01 79:80");
    CHECK_EQ(ones(TableCaps::pop_vlan), "1:20");
    CHECK_EQ(ones(TableCaps::push_vlan), "1:10");
    CHECK_EQ(ones(TableCaps::ignore_flow_level), "2:04");
}

TEST(registers_and_copies_between_fields) {
    const Buffer<Modification> copy;
    copy.set(Modification::action_type, Modification::copy);
    copy.set(Modification::field, ModifyField::reg_c_0);
    copy.set(Modification::offset, 1);
    copy.set(Modification::length, 2);
    copy.set(Modification::dst_field, ModifyField::first_vid);
    copy.set(Modification::dst_offset, 3);
    CHECK_EQ(written(copy), "0:30 1:51 2:01 3:02 5:17 6:03");
    CHECK(ModifyField::reg_a == ModifyField{0x49} && ModifyField::reg_b == ModifyField{0x50});
    CHECK_EQ(ones(MatchMisc2::metadata_reg_c(1)), "40:ff 41:ff 42:ff 43:ff");
    CHECK_EQ(ones(MatchMisc2::metadata_reg_a), "48:ff 49:ff 50:ff 51:ff");
    CHECK_EQ(ones(TableCaps::metadata_reg_c_7_to_1), "47:fe");
    CHECK_EQ(offsetof(Cqe, metadata), 36);
}

TEST(a_second_tag_a_bulk_of_counters_and_another_vxlan_port) {
    CHECK_EQ(ones(MatchMisc::outer_second_tci), "8:ff 9:ff");
    CHECK_EQ(ones(MatchMisc::inner_second_tci), "10:ff 11:ff");
    CHECK_EQ(ones(MatchMisc::outer_second_cvlan_tag), "12:80");
    CHECK_EQ(ones(MatchMisc::inner_second_svlan_tag), "12:10");
    CHECK_EQ(ones(MatchMisc2::outer_first_mpls), "0:ff 1:ff 2:ff 3:ff");
    CHECK_EQ(ones(GeneralCaps::flow_counter_bulk_alloc), "98:ff");
    CHECK_EQ(ones(AllocFlowCounter::flow_counter_bulk), "15:ff");
    CHECK_EQ(ones(AddVxlanPort::vxlan_udp_port), "14:ff 15:ff");
    CHECK_EQ(Opcode::add_vxlan_udp_dport, Opcode{0x827});
}

TEST(the_switchs_tables_and_a_bond) {
    CHECK_EQ(ones(MatchMisc::source_port), "6:ff 7:ff");
    CHECK_EQ(ones(MatchMisc2::metadata_reg_c(0)), "44:ff 45:ff 46:ff 47:ff");
    const Buffer<SwitchTableCaps> page;
    page.at(SwitchTableCaps::fdb).set(TableCaps::ft_support, true);
    CHECK_EQ(written(page), "64:80");
    CHECK_EQ(ones(QueriedLag::port_select_mode), "10:07");
    CHECK_EQ(ones(GeneralCaps::lag_tx_port_affinity), "79:80");
    CHECK_EQ(ones(GeneralCaps::num_lag_ports), "79:0f");
}

TEST(the_shape_of_a_rate) {
    CHECK_EQ(ones(RateLimitContext::burst_upper_bound), "4:ff 5:ff 6:ff 7:ff");
    CHECK_EQ(ones(RateLimitContext::typical_packet_size), "10:ff 11:ff");
    CHECK_EQ(ones(QosCaps::packet_pacing_burst_bound), "0:04");
    CHECK_EQ(ones(QosCaps::packet_pacing_typical_size), "0:02");
    CHECK_EQ(ones(QosCaps::packet_pacing_uid), "1:10");
}

TEST(the_32_bit_drop_counter_is_followed_across_its_wraps) {
    millrace::mlx5::WideCounter counter;
    for (const std::uint32_t reading : {0xfffffff0U, 0xffffffffU, 5U, 0xf0000005U, 5U}) counter.update(reading);
    CHECK_EQ(counter.total(), 21 + (std::uint64_t{1} << 32));
}
