// Commands that create queues, tables and counters.
#include <bit>

#include "firmware/commands.hpp"

namespace simcard {
namespace {

constexpr std::size_t ring_alignment = 512, record_size = 8;

template <typename Context>
prm::ConstView<Context> context_of(const Command& command) {
    return command.input<prm::Create<Context>>().at(prm::Create<Context>::context);
}

template <typename Context>
std::shared_ptr<Object> keeping(prm::ConstView<Context> context, std::shared_ptr<Object> object) {
    object->context.assign(context.bytes().begin(), context.bytes().begin() + Context::size);
    return object;
}

Region record_at(const Command& command, std::uint32_t umem, std::uint64_t offset) {
    return command.find<Umem>(umem)->region("doorbell record", offset, record_size, record_size);
}

MiniFormat mini_format(prm::ConstView<prm::CqContext> context) {
    const auto base = static_cast<unsigned>(context.get(prm::CqContext::mini_cqe_res_format));
    const unsigned number = context.get(prm::CqContext::mini_cqe_res_format_ext) << 2 | base;
    check_parameter(number <= static_cast<unsigned>(MiniFormat::headers_and_stride), "mini-CQE format {} is unknown",
                    number);
    return static_cast<MiniFormat>(number);
}

std::shared_ptr<Object> create_cq(const Command& command) {
    using Context = prm::CqContext;
    const auto input = command.input<prm::CreateCq>();
    const auto context = input.at(prm::CreateCq::context);
    const unsigned log_size = context.get(Context::log_cq_size), size_code = context.get(Context::cqe_sz);
    const std::uint32_t event_queue = context.get(Context::c_eqn);
    check_parameter(log_size <= limits::log_cq_size, "log_cq_size {} is above {}", log_size, limits::log_cq_size);
    check_parameter(size_code <= 2, "cqe_sz {} is unknown", size_code);
    check_parameter(context.get(Context::cqe_comp_layout) <= prm::CompressionLayout::enhanced,
                    "the compression layout is unknown");
    firmware_requires(event_queue - first_event_queue < limits::completion_vectors, prm::Status::bad_resource,
                      "there is no event queue {}; even a polled CQ needs one", event_queue);
    const unsigned entry_size = size_code == 0 ? 64 : 128;
    const bool compress = context.get(Context::cqe_comp_en);
    CqSpec spec{.ring = command.find<Umem>(input.get(prm::CreateCq::cq_umem_id))
                            ->region("CQ ring", input.get(prm::CreateCq::cq_umem_offset), entry_size << log_size,
                                     ring_alignment),
                .record = record_at(command, context.get(Context::dbr_umem_id), context.get(Context::dbr_addr)),
                .log_size = log_size,
                .entry_size = entry_size,
                .uar = command.find<Uar>(context.get(Context::uar_page)),
                .ignore_overrun = context.get(Context::oi),
                .collapsed = context.get(Context::cc),
                .compress = compress,
                .enhanced = compress && context.get(Context::cqe_comp_layout) == prm::CompressionLayout::enhanced,
                .mini_format = mini_format(context)};
    return keeping(context, std::make_shared<CompletionQueue>(command.owner, std::move(spec)));
}

template <typename Context>
WqSpec work_queue_spec(const Command& command, prm::ConstView<Context> context) {
    using Wq = prm::WqContext;
    const auto wq = context.at(Context::wq);
    const unsigned log_size = wq.get(Wq::log_wq_sz), log_stride = wq.get(Wq::log_wq_stride);
    check_parameter(context.get(Context::state) == QueueState::reset, "a queue is created in state RST");
    check_parameter(!context.get(Context::hairpin), "hairpin queues are not modelled");
    check_parameter(!wq.get(Wq::wq_signature), "descriptor signatures are not modelled");
    check_parameter(log_size <= limits::log_wq_size, "log_wq_sz {} is above {}", log_size, limits::log_wq_size);
    return {.ring = command.find<Umem>(wq.get(Wq::wq_umem_id))
                        ->region("work queue ring", wq.get(Wq::wq_umem_offset), 1U << (log_size + log_stride),
                                 ring_alignment),
            .record = record_at(command, wq.get(Wq::dbr_umem_id), wq.get(Wq::dbr_addr)),
            .log_size = log_size,
            .log_stride = log_stride,
            .pd = command.find<ProtectionDomain>(wq.get(Wq::pd)),
            .cq = command.find<CompletionQueue>(context.get(Context::cqn)),
            .user_index = context.get(Context::user_index),
            .flush_in_error = context.get(Context::flush_in_error_en),
            .real_time = uses_real_time(context.get(Context::ts_format))};
}

std::shared_ptr<Object> create_rq(const Command& command) {
    using Context = prm::RqContext;
    using Wq = prm::WqContext;
    const auto context = context_of<Context>(command);
    const auto wq = context.at(Context::wq);
    const prm::WqType type = wq.get(Wq::wq_type);
    check_parameter(context.get(Context::mem_rq_type) == 0, "shared receive pools are not modelled");
    check_parameter(type == prm::WqType::cyclic || type == prm::WqType::cyclic_striding,
                    "wq_type {} is not modelled; 1 is cyclic and 3 cyclic with strides", type);
    check_parameter(wq.get(Wq::end_padding_mode) <= 1, "end_padding_mode is 0 or 1");
    const std::uint32_t counter = context.get(Context::counter_set_id), strides = wq.get(Wq::log_wqe_num_of_strides);
    RqSpec spec{.strip_vlan = !context.get(Context::vsd),
                .keep_fcs = context.get(Context::scatter_fcs),
                .pad_end = wq.get(Wq::end_padding_mode) == 1,
                .striding = type == prm::WqType::cyclic_striding,
                .two_byte_shift = wq.get(Wq::two_byte_shift_en),
                .log_strides = strides < 8 ? strides + 9 : strides - 7,
                .log_stride_size = wq.get(Wq::log_wqe_stride_size) + 6,
                .counter = counter != 0 ? command.find<QueueCounter>(counter) : nullptr};
    return keeping(context, std::make_shared<ReceiveQueue>(command.owner, work_queue_spec(command, context), spec));
}

std::shared_ptr<Object> create_sq(const Command& command) {
    using Context = prm::SqContext;
    const auto context = context_of<Context>(command);
    const auto wq = context.at(Context::wq);
    check_parameter(command.may_send_raw, "the context was opened without CAP_NET_RAW, so it may not send raw frames");
    check_parameter(wq.get(prm::WqContext::wq_type) == prm::WqType::cyclic, "a send queue's wq_type is 1, cyclic");
    check_parameter(context.get(Context::tis_lst_sz) == 1, "a send queue needs tis_lst_sz 1");
    check_parameter(!context.get(Context::allow_swp), "this card has no software parser");
    SqSpec spec{.uar = command.find<Uar>(wq.get(prm::WqContext::uar_page)),
                .tis = command.find<Tis>(context.get(Context::tis_num_0)),
                .min_inline = context.get(Context::min_wqe_inline_mode),
                .multi_packet = context.get(Context::allow_multi_pkt_send_wqe)};
    return keeping(context, std::make_shared<SendQueue>(command.owner, work_queue_spec(command, context), spec));
}

std::shared_ptr<Object> create_tis(const Command& command) {
    const auto context = context_of<prm::TisContext>(command);
    const auto tis = std::make_shared<Tis>(command.owner);
    tis->domain = command.find<TransportDomain>(context.get(prm::TisContext::transport_domain));
    return keeping(context, tis);
}

std::shared_ptr<Object> create_rqt(const Command& command) {
    const auto context = context_of<prm::RqtContext>(command);
    const auto table = std::make_shared<Rqt>(command.owner);
    table->max_size = context.get(prm::RqtContext::rqt_max_size);
    check_parameter(std::has_single_bit(table->max_size) && table->max_size <= 1U << limits::log_rqt_size,
                    "rqt_max_size {} is not a power of two up to {}", table->max_size, 1U << limits::log_rqt_size);
    set_queues(*table, command);
    return keeping(context, table);
}

std::shared_ptr<Object> create_tir(const Command& command) {
    using Context = prm::TirContext;
    const auto context = context_of<Context>(command);
    const auto tir = std::make_shared<Tir>(command.owner);
    const prm::Dispatch dispatch = context.get(Context::disp_type);
    check_parameter(dispatch <= prm::Dispatch::indirect, "disp_type {} is unknown", dispatch);
    check_parameter(context.get(Context::lro_enable_mask) == 0, "this card has no LRO");
    // DPDK leaves its drop queue's domain at 0, so real firmware must accept that. No sender shares that domain.
    if (const std::uint32_t domain = context.get(Context::transport_domain); domain != 0)
        tir->domain = command.find<TransportDomain>(domain);
    if (dispatch == prm::Dispatch::direct) {
        tir->queue = command.find<ReceiveQueue>(context.get(Context::inline_rqn));
    } else {
        tir->table = command.find<Rqt>(context.get(Context::indirect_table));
    }
    tir->tunnel_offload = context.get(Context::tunneled_offload_en);
    tir->allowed_own_frames = context.get(Context::self_lb_en);
    set_hash(*tir, context);
    return keeping(context, tir);
}

std::shared_ptr<Object> create_flow_counter(const Command& command) {
    check_parameter(load16(&command.in[14]) == 0, "this card has no bulk flow counters");
    return std::make_shared<FlowCounter>(command.owner);
}

std::shared_ptr<Object> create(const Command& command) {
    switch (command.opcode()) {
        case prm::Opcode::create_cq: return create_cq(command);
        case prm::Opcode::create_rq: return create_rq(command);
        case prm::Opcode::create_sq: return create_sq(command);
        case prm::Opcode::create_tis: return create_tis(command);
        case prm::Opcode::create_rqt: return create_rqt(command);
        case prm::Opcode::create_tir: return create_tir(command);
        case prm::Opcode::create_mkey: return create_mkey(command);
        case prm::Opcode::alloc_flow_counter: return create_flow_counter(command);
        case prm::Opcode::alloc_q_counter: return std::make_shared<QueueCounter>(command.owner);
        case prm::Opcode::alloc_transport_domain: return std::make_shared<TransportDomain>(command.owner);
        default:
            if (command.opcode() != opcode_alloc_pd) refuse_opcode(command);
            return std::make_shared<ProtectionDomain>(command.owner);
    }
}

HashFields hash_fields(prm::ConstView<prm::HashSelector> selector) {
    const unsigned selected = selector.get(prm::HashSelector::selected_fields);
    check_parameter(selected <= 0x1f, "hash fields {:#x} are unknown", selected);
    return {selector.get(prm::HashSelector::ipv6), selector.get(prm::HashSelector::udp), selected};
}

}  // namespace

bool offers(prm::TimestampFormat format) {
    using enum prm::TimestampFormat;
    return format == device_default || (format == free_running && settings().clock != ClockMode::real_time) ||
           (format == real_time && settings().clock != ClockMode::free_running);
}

bool uses_real_time(prm::TimestampFormat format) {
    check_parameter(offers(format), "ts_format {} is not one that the capabilities offer", format);
    return format != prm::TimestampFormat::free_running && settings().clock != ClockMode::free_running;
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

// The context lies at the same place in the create and the modify command.
void set_queues(Rqt& table, const Command& command) {
    using Context = prm::RqtContext;
    const auto context = context_of<Context>(command);
    const unsigned count = context.get(Context::rqt_actual_size);
    check_parameter(std::has_single_bit(count) && count <= table.max_size,
                    "rqt_actual_size {} is not a power of two up to rqt_max_size", count);
    command.input<prm::Create<Context>>(count * prm::RqtEntry::size);
    std::vector<std::shared_ptr<ReceiveQueue>> queues;
    queues.reserve(count);
    for (unsigned index = 0; index < count; ++index) {
        queues.push_back(command.find<ReceiveQueue>(context.at(Context::entries, index).get(prm::RqtEntry::rq_num)));
    }
    table.queues = std::move(queues);
}

std::shared_ptr<Object> create_object(const Command& command) {
    auto object = create(command);
    if (object->kind == Kind::flow_counter) {
        command.output<prm::CreatedFlowCounter>().set(prm::CreatedFlowCounter::flow_counter_id, object->number);
    } else {
        command.output<prm::Created>().set(prm::Created::number, object->number);
    }
    return object;
}

}  // namespace simcard
