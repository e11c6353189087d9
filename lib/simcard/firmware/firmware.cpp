#include "firmware/commands.hpp"

#include <algorithm>

namespace simcard {
namespace {

/// How the objects of a kind come and go. The destroy command has the number in the word at `number_at`.
struct Life {
    Op create, destroy;
    Kind kind;
    std::string_view create_name, destroy_name;
    Made (*make)(const Command&);
    unsigned number_at = 8;
};

template <typename T>
Made plain(const Command& command) {
    return std::make_shared<T>(command.owner());
}

// Linux makes these for its own use, and never posts to them.
using XrcDomain = ObjectOf<Kind::xrcd>;
using XrcSrq = ObjectOf<Kind::xrc_srq>;

constexpr Life lives[]{
    {Op::create_mkey, Op::destroy_mkey, Kind::mkey, "CREATE_MKEY", "DESTROY_MKEY", create_mkey},
    {Op::create_eq, Op::destroy_eq, Kind::eq, "CREATE_EQ", "DESTROY_EQ", create_eq},
    {Op::create_cq, Op::destroy_cq, Kind::cq, "CREATE_CQ", "DESTROY_CQ", create_cq},
    {Op::create_qp, Op::destroy_qp, Kind::qp, "CREATE_QP", "DESTROY_QP", create_qp},
    {Op::alloc_q_counter, Op::dealloc_q_counter, Kind::queue_counter, "ALLOC_Q_COUNTER", "DEALLOC_Q_COUNTER",
     plain<QueueCounter>},
    {Op::alloc_pd, Op::dealloc_pd, Kind::pd, "ALLOC_PD", "DEALLOC_PD", plain<ProtectionDomain>},
    {Op::alloc_uar, Op::dealloc_uar, Kind::uar, "ALLOC_UAR", "DEALLOC_UAR", plain<Uar>},
    {Op::alloc_transport_domain, Op::dealloc_transport_domain, Kind::transport_domain, "ALLOC_TRANSPORT_DOMAIN",
     "DEALLOC_TRANSPORT_DOMAIN", plain<TransportDomain>},
    {Op::create_tir, Op::destroy_tir, Kind::tir, "CREATE_TIR", "DESTROY_TIR", create_tir},
    {Op::create_sq, Op::destroy_sq, Kind::sq, "CREATE_SQ", "DESTROY_SQ", create_sq},
    {Op::create_rq, Op::destroy_rq, Kind::rq, "CREATE_RQ", "DESTROY_RQ", create_rq},
    {Op::create_rmp, Op::destroy_rmp, Kind::rmp, "CREATE_RMP", "DESTROY_RMP", create_rmp},
    {Op::alloc_xrcd, Op::dealloc_xrcd, Kind::xrcd, "ALLOC_XRCD", "DEALLOC_XRCD", plain<XrcDomain>},
    {Op::create_xrc_srq, Op::destroy_xrc_srq, Kind::xrc_srq, "CREATE_XRC_SRQ", "DESTROY_XRC_SRQ", plain<XrcSrq>},
    {Op::create_tis, Op::destroy_tis, Kind::tis, "CREATE_TIS", "DESTROY_TIS", create_tis},
    {Op::create_rqt, Op::destroy_rqt, Kind::rqt, "CREATE_RQT", "DESTROY_RQT", create_rqt},
    {Op::create_flow_table, Op::destroy_flow_table, Kind::flow_table, "CREATE_FLOW_TABLE", "DESTROY_FLOW_TABLE",
     create_flow_table, layout::TableCommand::table_id.byte()},
    {Op::create_flow_group, Op::destroy_flow_group, Kind::flow_group, "CREATE_FLOW_GROUP", "DESTROY_FLOW_GROUP",
     create_flow_group, layout::TableCommand::group_id.byte()},
    {Op::alloc_flow_counter, Op::dealloc_flow_counter, Kind::flow_counter, "ALLOC_FLOW_COUNTER", "DEALLOC_FLOW_COUNTER",
     create_flow_counter},
    {Op::alloc_packet_reformat_context, Op::dealloc_packet_reformat_context, Kind::packet_reformat,
     "ALLOC_PACKET_REFORMAT_CONTEXT", "DEALLOC_PACKET_REFORMAT_CONTEXT", create_packet_reformat},
    {Op::alloc_modify_header_context, Op::dealloc_modify_header_context, Kind::modify_header,
     "ALLOC_MODIFY_HEADER_CONTEXT", "DEALLOC_MODIFY_HEADER_CONTEXT", create_modify_header},
    {Op::create_uctx, Op::destroy_uctx, Kind::context, "CREATE_UCTX", "DESTROY_UCTX", create_uctx},
    {Op::create_umem, Op::destroy_umem, Kind::umem, "CREATE_UMEM", "DESTROY_UMEM", create_umem},
};

struct Handler {
    Op opcode;
    std::string_view name;
    void (*run)(const Command&);
};

// For a command whose subject the model has no use for, or whose true answer is all zeros.
void succeed(const Command& /*command*/) {}

constexpr Handler handlers[]{
    {Op::query_hca_cap, "QUERY_HCA_CAP", query_capabilities},
    {Op::query_adapter, "QUERY_ADAPTER", query_adapter},
    {Op::init_hca, "INIT_HCA", succeed},
    {Op::teardown_hca, "TEARDOWN_HCA", succeed},
    {Op::enable_hca, "ENABLE_HCA", reset_function},
    {Op::disable_hca, "DISABLE_HCA", reset_function},
    {Op::query_pages, "QUERY_PAGES", succeed},
    {Op::manage_pages, "MANAGE_PAGES", succeed},  // Linux 6.1 gives the pages asked for, even if they are none
    {Op::set_hca_cap, "SET_HCA_CAP", succeed},
    {Op::query_issi, "QUERY_ISSI", query_issi},
    {Op::set_issi, "SET_ISSI", succeed},
    {Op::query_special_contexts, "QUERY_SPECIAL_CONTEXTS", query_special_contexts},
    {Op::query_cq, "QUERY_CQ", query_cq},
    {Op::rst2init_qp, "RST2INIT_QP", modify_qp},
    {Op::init2rtr_qp, "INIT2RTR_QP", modify_qp},
    {Op::rtr2rts_qp, "RTR2RTS_QP", modify_qp},
    {Op::to_error_qp, "2ERR_QP", modify_qp},
    {Op::to_reset_qp, "2RST_QP", modify_qp},
    {Op::query_esw_functions, "QUERY_ESW_FUNCTIONS", succeed},
    {Op::query_vport_state, "QUERY_VPORT_STATE", query_vport_state},
    {Op::modify_vport_state, "MODIFY_VPORT_STATE", modify_vport_state},
    {Op::query_esw_vport_context, "QUERY_ESW_VPORT_CONTEXT", succeed},
    {Op::modify_esw_vport_context, "MODIFY_ESW_VPORT_CONTEXT", modify_esw_vport},
    {Op::query_nic_vport_context, "QUERY_NIC_VPORT_CONTEXT", query_nic_vport},
    {Op::modify_nic_vport_context, "MODIFY_NIC_VPORT_CONTEXT", modify_nic_vport},
    {Op::query_hca_vport_pkey, "QUERY_HCA_VPORT_PKEY", succeed},
    {Op::query_vport_counter, "QUERY_VPORT_COUNTER", query_vport_counters},
    {Op::query_q_counter, "QUERY_Q_COUNTER", query_queue_counter},
    {Op::set_pp_rate_limit, "SET_PP_RATE_LIMIT", set_rate_limit},
    {Op::access_reg, "ACCESS_REG", access_register},
    {Op::nop, "NOP", succeed},
    {Op::add_vxlan_udp_dport, "ADD_VXLAN_UDP_DPORT", add_vxlan_port},
    {Op::delete_vxlan_udp_dport, "DELETE_VXLAN_UDP_DPORT", delete_vxlan_port},
    // The L2 table chooses among the physical functions of a port, of which there is one.
    {Op::set_l2_table_entry, "SET_L2_TABLE_ENTRY", succeed},
    {Op::delete_l2_table_entry, "DELETE_L2_TABLE_ENTRY", succeed},
    {Op::create_lag, "CREATE_LAG", set_lag},
    {Op::modify_lag, "MODIFY_LAG", set_lag},
    {Op::query_lag, "QUERY_LAG", query_lag},
    {Op::destroy_lag, "DESTROY_LAG", set_lag},
    {Op::create_vport_lag, "CREATE_VPORT_LAG", succeed},
    {Op::destroy_vport_lag, "DESTROY_VPORT_LAG", succeed},
    {Op::modify_tir, "MODIFY_TIR", modify_tir},
    {Op::query_tir, "QUERY_TIR", query_tir},
    {Op::modify_sq, "MODIFY_SQ", modify_sq},
    {Op::query_sq, "QUERY_SQ", query_sq},
    {Op::modify_rq, "MODIFY_RQ", modify_rq},
    {Op::query_rq, "QUERY_RQ", query_rq},
    {Op::modify_tis, "MODIFY_TIS", modify_tis},
    {Op::query_tis, "QUERY_TIS", query_tis},
    {Op::modify_rqt, "MODIFY_RQT", modify_rqt},
    {Op::query_rqt, "QUERY_RQT", query_rqt},
    {Op::set_flow_table_root, "SET_FLOW_TABLE_ROOT", set_flow_table_root},
    {Op::set_flow_table_entry, "SET_FLOW_TABLE_ENTRY", set_flow_table_entry},
    {Op::delete_flow_table_entry, "DELETE_FLOW_TABLE_ENTRY", delete_flow_table_entry},
    {Op::query_flow_counter, "QUERY_FLOW_COUNTER", query_flow_counter},
    {Op::modify_flow_table, "MODIFY_FLOW_TABLE", modify_flow_table},
};

template <typename Row, std::size_t Count>
const Row* row_for(const Row (&rows)[Count], Op Row::*column, Op opcode) {
    const Row* const found = std::ranges::find(rows, opcode, column);
    return found != std::end(rows) ? found : nullptr;
}

void destroy(const Command& command, const Life& life) {
    command.input<prm::Command>(life.number_at + 4 - std::min<std::size_t>(life.number_at + 4, prm::Command::size));
    const bool wide =
        life.kind == Kind::flow_counter || life.kind == Kind::packet_reformat || life.kind == Kind::modify_header;
    const std::uint32_t mask = wide ? ~0U : 0xffffff;
    Object& doomed = command.function.find(life.kind, command.uid(), load32(&command.in[life.number_at]) & mask);
    firmware_requires(doomed.self.use_count() == 1 && !doomed.holds_anything(), prm::Status::bad_resource_state,
                      "{} is still in use by another object", doomed.name());
    const Made last = std::move(doomed.self);
}

void dispatch(const Command& command) {
    const Op opcode = opcode_of(command.in);
    const Handler* const handler = row_for(handlers, &Handler::opcode, opcode);
    if (handler == nullptr || !(handler->name.starts_with("QUERY") || opcode == Op::access_reg))
        command.function.port_switch.intake.note_command();
    if (handler != nullptr) return handler->run(command);
    if (const Life* life = row_for(lives, &Life::destroy, opcode)) return destroy(command, *life);
    const Life* const life = row_for(lives, &Life::create, opcode);
    firmware_requires(life != nullptr, prm::Status::bad_opcode, "opcode {:#x} is not modelled", opcode);
    const Made made = life->make(command);
    made->self = made;
    store32(&command.out[8], made->number);
}

void answering(std::span<std::uint8_t> out, const auto& work) try { work(); } catch (const Refusal& refusal) {
    std::ranges::fill(out, 0);
    const prm::View<prm::Reply> reply{out};
    reply.set(prm::Reply::status, refusal.status);
    reply.set(prm::Reply::syndrome, refusal.syndrome);
    throw;
}

}  // namespace

Function& Command::addressed() const {
    const auto header = input<layout::VportCommand>();
    if (!header.get(layout::VportCommand::other_vport)) return function;
    const unsigned number = header.get(layout::VportCommand::vport_number);
    if (number == 0) return function;
    require_manager();
    check_parameter(number < function.port_switch.functions.size(), "there is no vport {}", number);
    return function.port_switch.functions[number];
}

void Command::require_manager() const {
    firmware_requires(function.is_physical() && uid() == 0, prm::Status::bad_opcode,
                      "only the kernel of a physical function manages the switch and the port");
}

PageList Command::pages(std::size_t start, unsigned log_page_size) const {
    PageList list{.log_page_size = log_page_size};
    list.set(0, in.subspan(start));
    return list;
}

void execute(Function& function, Bytes in, std::span<std::uint8_t> out) {
    answering(out, [&] { dispatch({function, in, out}); });
}

void suffer(Fault fault, const Port& port, std::span<std::uint8_t> out) {
    answering(out, [&] {
        firmware_requires(!board().faults.strikes(fault, port.index),
                          fault == Fault::command ? prm::Status::no_resources : prm::Status::limit_exceeded,
                          "a {} fault struck", fault_names[static_cast<unsigned>(fault)]);
    });
}

std::string name_of(Op opcode) {
    if (const Handler* handler = row_for(handlers, &Handler::opcode, opcode)) return std::string{handler->name};
    if (const Life* life = row_for(lives, &Life::create, opcode)) return std::string{life->create_name};
    if (const Life* life = row_for(lives, &Life::destroy, opcode)) return std::string{life->destroy_name};
    return format("OPCODE_{:#x}", opcode);
}

bool destroys(Op opcode) {
    return opcode == Op::delete_flow_table_entry || row_for(lives, &Life::destroy, opcode) != nullptr;
}

std::optional<Undoing> undoing_of(Bytes in, Bytes out) {
    using Table = layout::TableCommand;
    if (opcode_of(in) == Op::add_vxlan_udp_dport) {
        Undoing undoing{Kind::vxlan_port, load16(&in[14]), {in.begin(), in.begin() + prm::Command::size}};
        store16(undoing.command.data(), static_cast<unsigned>(Op::delete_vxlan_udp_dport));
        return undoing;
    }
    const Life* const life = row_for(lives, &Life::create, opcode_of(in));
    const bool sets_entry = opcode_of(in) == Op::set_flow_table_entry;
    if (life == nullptr && !sets_entry) return std::nullopt;
    const bool of_table = sets_entry || life->number_at != 8;
    const unsigned number_at = sets_entry ? Table::flow_index.byte() : life->number_at;
    Undoing undoing{sets_entry ? Kind::flow : life->kind, load32(sets_entry ? &in[number_at] : &out[8]),
                    std::vector<std::uint8_t>(of_table ? Table::size : prm::Command::size)};
    // The uid, and what names the table.
    std::memcpy(undoing.command.data(), in.data(), of_table ? Table::group_id.byte() : 4);
    store16(undoing.command.data(), static_cast<unsigned>(sets_entry ? Op::delete_flow_table_entry : life->destroy));
    store32(&undoing.command[4], 0);
    store32(&undoing.command[number_at], undoing.number);
    return undoing;
}

}  // namespace simcard
