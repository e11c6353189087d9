// Commands that create queues, tables and counters.
#include <bit>

#include "engine/clock.hpp"
#include "firmware/commands.hpp"

namespace simcard {
namespace {

constexpr std::size_t ring_alignment = 512, record_size = 8;

template <typename Context>
prm::ConstView<Context> context_of(const Command& command) {
    return command.input<prm::Create<Context>>().at(prm::Create<Context>::context);
}

template <typename Context>
Made keeping(prm::ConstView<Context> context, Made object) {
    object->context.assign(context.bytes().begin(), context.bytes().begin() + Context::size);
    return object;
}

// A program's ring and record lie in umems. The kernel gives addresses on the bus instead.
Region record_on_bus(const Command& command, std::uint64_t address) {
    constexpr std::uint64_t within_page = (1U << prm::log_adapter_page) - 1;
    return {command.function.bus,  "doorbell record", {.pages = {address & ~within_page}},
            address & within_page, record_size,       record_size};
}

template <typename Context>
Region record_of(const Command& command, prm::ConstView<Context> context) {
    const std::uint64_t address = context.get(Context::dbr_addr);
    if (!context.get(Context::dbr_umem_valid)) return record_on_bus(command, address);
    return command.find<Umem>(context.get(Context::dbr_umem_id))
        ->region("doorbell record", address, record_size, record_size);
}

/// The list follows the command's first 272 bytes. The ring starts `page_offset` 64ths into its first page.
Region ring_on_bus(const Command& command, const char* what, unsigned page_size_field, unsigned page_offset,
                   std::size_t size) {
    const unsigned log_page_size = prm::log_adapter_page + page_size_field;
    return {command.function.bus,
            what,
            command.pages(prm::CreateCq::size, log_page_size),
            std::uint64_t{page_offset} << (log_page_size - 6),
            size,
            ring_alignment};
}

bool uses_real_time(prm::TimestampFormat format) {
    check_parameter(clock::offers(format), "ts_format {} is not one that the capabilities offer", format);
    return format != prm::TimestampFormat::free_running && settings().clock != ClockMode::free_running;
}

std::shared_ptr<ProtectionDomain> pd_or_none(const Command& command, std::uint32_t number) {
    return number != 0 ? command.find<ProtectionDomain>(number) : nullptr;
}

MiniFormat mini_format(prm::ConstView<prm::CqContext> context) {
    const auto base = static_cast<unsigned>(context.get(prm::CqContext::mini_cqe_res_format));
    const unsigned number = context.get(prm::CqContext::mini_cqe_res_format_ext) << 2 | base;
    check_parameter(number <= static_cast<unsigned>(MiniFormat::headers_and_stride), "mini-CQE format {} is unknown",
                    number);
    return static_cast<MiniFormat>(number);
}

WqSpec ring_spec(const Command& command, prm::ConstView<prm::WqContext> wq) {
    using Wq = prm::WqContext;
    const unsigned log_size = wq.get(Wq::log_wq_sz), log_stride = wq.get(Wq::log_wq_stride);
    check_parameter(!wq.get(Wq::wq_signature), "descriptor signatures are not modelled");
    check_parameter(log_size <= limits::log_wq_size, "log_wq_sz {} is above {}", log_size, limits::log_wq_size);
    const std::size_t bytes = std::size_t{1} << (log_size + log_stride);
    return {
        .ring = wq.get(Wq::wq_umem_valid)
                    ? command.find<Umem>(wq.get(Wq::wq_umem_id))
                          ->region("work queue ring", wq.get(Wq::wq_umem_offset), bytes, ring_alignment)
                    : ring_on_bus(command, "work queue ring", wq.get(Wq::log_wq_pg_sz), wq.get(Wq::page_offset), bytes),
        .record = record_of(command, wq),
        .log_size = log_size,
        .log_stride = log_stride,
        .pd = pd_or_none(command, wq.get(Wq::pd)),
        .linked = wq.get(Wq::wq_type) == prm::WqType::linked_list_striding};
}

template <typename Context>
WqSpec work_queue_spec(const Command& command, prm::ConstView<Context> context, const WorkQueue* rmp = nullptr) {
    check_parameter(context.get(Context::state) == QueueState::reset, "a queue is created in state RST");
    WqSpec spec = rmp != nullptr ? rmp->wq : ring_spec(command, context.at(Context::wq));
    spec.cq = command.find<CompletionQueue>(context.get(Context::cqn));
    spec.user_index = context.get(Context::user_index);
    spec.flush_in_error = context.get(Context::flush_in_error_en);
    spec.real_time = uses_real_time(context.get(Context::ts_format));
    return spec;
}

RqSpec buffer_spec(prm::ConstView<prm::WqContext> wq) {
    using Wq = prm::WqContext;
    const prm::WqType type = wq.get(Wq::wq_type);
    check_parameter(type >= prm::WqType::cyclic && type <= prm::WqType::cyclic_striding,
                    "wq_type {} is not modelled; 1 is cyclic, 2 a list with strides and 3 cyclic with strides", type);
    check_parameter(wq.get(Wq::end_padding_mode) <= 1, "end_padding_mode is 0 or 1");
    const std::uint32_t strides = wq.get(Wq::log_wqe_num_of_strides);
    return {.pad_end = wq.get(Wq::end_padding_mode) == 1,
            .striding = type != prm::WqType::cyclic,
            .two_byte_shift = wq.get(Wq::two_byte_shift_en),
            .log_strides = strides < 8 ? strides + 9 : strides - 7,
            .log_stride_size = wq.get(Wq::log_wqe_stride_size) + 6};
}

std::shared_ptr<ReceiveQueue> rmp_of(const Command& command, prm::ConstView<prm::RqContext> context) {
    const unsigned type = context.get(prm::RqContext::mem_rq_type);
    if (type == 0) return nullptr;
    check_parameter(type == 1 && model().processes_packets, "this card has no mem_rq_type {}", type);
    Object& pool = command.function.find(Kind::rmp, command.uid(), context.get(prm::RqContext::rmpn));
    auto cyclic = std::dynamic_pointer_cast<ReceiveQueue>(pool.shared_from_this());
    check_parameter(cyclic != nullptr, "an RQ on an RMP that is a linked list is not modelled");
    return cyclic;
}

template <typename Context>
void check_hairpin(prm::ConstView<Context> context) {
    const unsigned log_bytes = context.at(Context::wq).get(prm::WqContext::log_hairpin_data_sz);
    check_parameter(model().processes_packets, "this card has no hairpin queues");
    check_parameter(context.get(Context::state) == QueueState::reset, "a queue is created in state RST");
    check_parameter(
        log_bytes >= limits::log_min_hairpin_bytes && log_bytes <= limits::log_max_hairpin_bytes &&
            context.at(Context::wq).get(prm::WqContext::log_hairpin_num_packets) <= limits::log_hairpin_packets,
        "the size of a hairpin queue is out of range");
}

HashFields hash_fields(prm::ConstView<prm::HashSelector> selector) {
    const unsigned selected = selector.get(prm::HashSelector::selected_fields);
    check_parameter(selected <= 0x1f, "hash fields {:#x} are unknown", selected);
    return {selector.get(prm::HashSelector::ipv6), selector.get(prm::HashSelector::udp), selected};
}

}  // namespace

Made create_eq(const Command& command) {
    using In = layout::CreateEq;
    const auto input = command.input<In>();
    const unsigned log_size = input.get(In::log_eq_size);
    check_parameter(log_size <= limits::log_cq_size && input.get(In::intr) < limits::event_queues,
                    "the EQ's size or interrupt vector is out of range");
    return std::make_shared<EventQueue>(
        command.owner(),
        EqSpec{.ring = ring_on_bus(command, "EQ ring", input.get(In::log_page_size), 0, sizeof(Event) << log_size),
               .log_size = log_size,
               .vector = input.get(In::intr),
               .uar = command.find<Uar>(input.get(In::uar_page)),
               .types = input.get(In::event_bitmask)});
}

Made create_cq(const Command& command) {
    using Context = prm::CqContext;
    const auto input = command.input<prm::CreateCq>();
    const auto context = input.at(prm::CreateCq::context);
    const unsigned log_size = context.get(Context::log_cq_size), size_code = context.get(Context::cqe_sz);
    check_parameter(log_size <= limits::log_cq_size, "log_cq_size {} is above {}", log_size, limits::log_cq_size);
    check_parameter(size_code <= 2, "cqe_sz {} is unknown", size_code);
    check_parameter(context.get(Context::cqe_comp_layout) <= prm::CompressionLayout::enhanced,
                    "the compression layout is unknown");
    const unsigned entry_size = size_code == 0 ? 64 : 128;
    const bool compress = context.get(Context::cqe_comp_en);
    const std::size_t bytes = entry_size << log_size;
    CqSpec spec{.ring = input.get(prm::CreateCq::cq_umem_valid)
                            ? command.find<Umem>(input.get(prm::CreateCq::cq_umem_id))
                                  ->region("CQ ring", input.get(prm::CreateCq::cq_umem_offset), bytes, ring_alignment)
                            : ring_on_bus(command, "CQ ring", context.get(Context::log_page_size),
                                          context.get(Context::page_offset), bytes),
                .record = record_of(command, context),
                .log_size = log_size,
                .entry_size = entry_size,
                .uar = command.find<Uar>(context.get(Context::uar_page)),
                .eq = command.find<EventQueue>(context.get(Context::c_eqn)),
                .ignore_overrun = context.get(Context::oi),
                .collapsed = context.get(Context::cc),
                .compress = compress,
                .enhanced = compress && context.get(Context::cqe_comp_layout) == prm::CompressionLayout::enhanced,
                .mini_format = mini_format(context)};
    return keeping(context, std::make_shared<CompletionQueue>(command.owner(), std::move(spec)));
}

Made create_rq(const Command& command) {
    using Context = prm::RqContext;
    using Wq = prm::WqContext;
    const auto context = context_of<Context>(command);
    const auto wq = context.at(Context::wq);
    const std::uint32_t counter_id = context.get(Context::counter_set_id);
    const auto counter = counter_id != 0 ? command.find<QueueCounter>(counter_id) : nullptr;
    if (context.get(Context::hairpin)) {
        check_hairpin(context);
        return keeping(context, std::make_shared<HairpinRq>(command.owner(), wq.get(Wq::log_hairpin_data_sz),
                                                            wq.get(Wq::log_hairpin_num_packets), counter));
    }
    const auto rmp = rmp_of(command, context);
    RqSpec spec = rmp ? rmp->spec : buffer_spec(wq);
    spec.strip_vlan = !context.get(Context::vsd);
    spec.keep_fcs = context.get(Context::scatter_fcs);
    spec.counter = counter;
    return keeping(context, std::make_shared<ReceiveQueue>(command.owner(), Kind::rq,
                                                           work_queue_spec(command, context, rmp.get()), spec, rmp));
}

Made create_rmp(const Command& command) {
    using Context = prm::RmpContext;
    const auto context = context_of<Context>(command);
    const auto wq = context.at(Context::wq);
    // Linux makes lists for its own use, and never posts to them.
    if (wq.get(prm::WqContext::wq_type) == prm::WqType::linked_list)
        return std::make_shared<ObjectOf<Kind::rmp>>(command.owner());
    const RqSpec spec = buffer_spec(wq);
    check_parameter(context.get(Context::state) == QueueState::ready, "an RMP is created in state RDY");
    check_parameter(context.get(Context::basic_cyclic_rcv_wqe) != spec.striding,
                    "an RMP is modelled with basic_cyclic_rcv_wqe, or else with strides");
    return keeping(context, std::make_shared<ReceiveQueue>(command.owner(), Kind::rmp, ring_spec(command, wq), spec));
}

Made create_sq(const Command& command) {
    using Context = prm::SqContext;
    const auto context = context_of<Context>(command);
    const auto wq = context.at(Context::wq);
    check_parameter(command.uid() == 0 ||
                        static_cast<UserContext&>(command.function.find(Kind::context, 0, command.uid())).may_send_raw,
                    "the context was opened without CAP_NET_RAW, so it may not send raw frames");
    const unsigned tis_count = context.get(Context::tis_lst_sz);
    check_parameter(tis_count <= 1, "a send queue has one TIS at most");
    const auto tis = tis_count != 0 ? command.find<Tis>(context.get(Context::tis_num_0)) : nullptr;
    if (context.get(Context::hairpin)) {
        check_hairpin(context);
        firmware_requires(command.function.hairpin_queues.size() < 1U << limits::log_hairpin_queues,
                          prm::Status::limit_exceeded, "the card has no more hairpin queues");
        return keeping(context, std::make_shared<HairpinSq>(command.owner(), tis));
    }
    check_parameter(wq.get(prm::WqContext::wq_type) == prm::WqType::cyclic, "a send queue's wq_type is 1, cyclic");
    check_parameter(!context.get(Context::allow_swp), "this card has no software parser");
    SqSpec spec{.uar = command.find<Uar>(wq.get(prm::WqContext::uar_page)),
                .tis = tis,
                .min_inline = context.get(Context::min_wqe_inline_mode),
                .multi_packet = context.get(Context::allow_multi_pkt_send_wqe),
                .takes_umr = context.get(Context::reg_umr)};
    const auto queue = std::make_shared<SendQueue>(command.owner(), Kind::sq, work_queue_spec(command, context), spec);
    queue->set_rate(context.get(Context::packet_pacing_rate_limit_index));
    return keeping(context, queue);
}

// Linux registers memory through one.
Made create_qp(const Command& command) {
    using In = layout::CreateQp;
    const auto input = command.input<In>();
    check_parameter(input.get(In::st) == In::registers_memory && command.uid() == 0,
                    "RDMA transports are not modelled");
    check_parameter(input.get(In::rq_type) == In::no_receive_queue, "a queue pair for UMR receives nothing");
    const unsigned log_size = input.get(In::log_sq_size);
    WqSpec wq{.ring = ring_on_bus(command, "send ring", input.get(In::log_page_size), 0, MLX5_SEND_WQE_BB << log_size),
              .record = record_on_bus(command, input.get(In::dbr_addr)),
              .log_size = log_size,
              .log_stride = MLX5_SEND_WQE_SHIFT,
              .cq = command.find<CompletionQueue>(input.get(In::cqn_snd)),
              .user_index = input.get(In::user_index)};
    return std::make_shared<SendQueue>(command.owner(), Kind::qp, std::move(wq),
                                       SqSpec{.uar = command.find<Uar>(input.get(In::uar_page)), .takes_umr = true});
}

Made create_tis(const Command& command) {
    const auto context = context_of<prm::TisContext>(command);
    const auto tis = std::make_shared<Tis>(command.owner());
    tis->domain = command.find<TransportDomain>(context.get(prm::TisContext::transport_domain));
    tis->affinity = context.get(prm::TisContext::lag_tx_port_affinity);
    tis->strict_affinity = context.get(prm::TisContext::strict_lag_tx_port_affinity);
    check_parameter(tis->affinity <= 2, "a LAG has no port {}", tis->affinity);
    return keeping(context, tis);
}

Made create_rqt(const Command& command) {
    const auto context = context_of<prm::RqtContext>(command);
    const auto table = std::make_shared<Rqt>(command.owner());
    table->max_size = context.get(prm::RqtContext::rqt_max_size);
    check_parameter(std::has_single_bit(table->max_size) && table->max_size <= 1U << limits::log_rqt_size,
                    "rqt_max_size {} is not a power of two up to {}", table->max_size, 1U << limits::log_rqt_size);
    set_queues(*table, command);
    return keeping(context, table);
}

Made create_tir(const Command& command) {
    using Context = prm::TirContext;
    const auto context = context_of<Context>(command);
    const auto tir = std::make_shared<Tir>(command.owner());
    const prm::Dispatch dispatch = context.get(Context::disp_type);
    check_parameter(dispatch <= prm::Dispatch::indirect, "disp_type {} is unknown", dispatch);
    set_lro(*tir, context);
    // DPDK leaves its drop queue's domain at 0, so real firmware must accept that. No sender shares that domain.
    if (const std::uint32_t domain = context.get(Context::transport_domain); domain != 0)
        tir->domain = command.find<TransportDomain>(domain);
    if (dispatch == prm::Dispatch::direct) {
        tir->queue = command.find_receiver(context.get(Context::inline_rqn));
    } else {
        tir->table = command.find<Rqt>(context.get(Context::indirect_table));
    }
    tir->is_programs = (tir->queue ? tir->queue : tir->table->queues[0])->serves_program;
    tir->tunnel_offload = context.get(Context::tunneled_offload_en);
    tir->allowed_own_frames = context.get(Context::self_lb_en);
    set_hash(*tir, context);
    return keeping(context, tir);
}

Made create_uctx(const Command& command) {
    const auto context = std::make_shared<UserContext>(command.owner());
    check_parameter(!settings().deny_devx, "the firmware has user contexts (UCTX_EN) turned off");
    context->may_send_raw = command.input<layout::CreateUctx>().get(layout::CreateUctx::raw_tx);
    return context;
}

void set_hash(Tir& tir, prm::ConstView<prm::TirContext> context) {
    using Context = prm::TirContext;
    const prm::HashFunction function = context.get(Context::rx_hash_fn);
    const HashFields outer = hash_fields(context.at(Context::outer)), inner = hash_fields(context.at(Context::inner));
    check_parameter(function <= prm::HashFunction::toeplitz, "rx_hash_fn {} is unknown", function);
    check_parameter(inner.selected == 0 || tir.tunnel_offload, "hashing inner headers needs tunneled_offload_en");
    tir.hash_function = function;
    tir.outer = outer;
    tir.inner = inner;
    tir.symmetric = context.get(Context::rx_hash_symmetric);
    tir.toeplitz.set_key(context.at(Context::rx_hash_toeplitz_key).data());
}

void set_lro(Tir& tir, prm::ConstView<prm::TirContext> context) {
    using Context = prm::TirContext;
    const unsigned mask = context.get(Context::lro_enable_mask);
    check_parameter(mask <= (Context::lro_ipv4 | Context::lro_ipv6), "this card merges only TCP over IPv4 and IPv6");
    tir.lro = {mask, context.get(Context::lro_timeout_period_usecs),
               context.get(Context::lro_max_msg_sz) * Context::lro_size_unit};
}

// The context lies at the same place in the create and the modify command.
void set_queues(Rqt& table, const Command& command) {
    using Context = prm::RqtContext;
    const auto context = context_of<Context>(command);
    const unsigned count = context.get(Context::rqt_actual_size);
    check_parameter(std::has_single_bit(count) && count <= table.max_size,
                    "rqt_actual_size {} is not a power of two up to rqt_max_size", count);
    command.input<prm::Create<Context>>(count * prm::RqtEntry::size);
    std::vector<std::shared_ptr<Receiver>> queues;
    queues.reserve(count);
    for (unsigned index = 0; index < count; ++index) {
        queues.push_back(command.find_receiver(context.at(Context::entries, index).get(prm::RqtEntry::rq_num)));
    }
    table.queues = std::move(queues);
}

}  // namespace simcard
