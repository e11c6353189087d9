// Verbs queues: CQs, work queues, indirection tables and raw-packet queue pairs, built from firmware objects.
#include <bit>

#include "engine/clock.hpp"
#include "kernel/context.hpp"

namespace simcard {
namespace {

constexpr std::size_t record_size = 8;

constexpr unsigned log_page = DmaMapping::log_largest_page;

struct WorkQueueResource : Resource {
    WorkQueueResource() : Resource{Kind::rq} {}
    QueueState state = QueueState::reset;
};

/// A raw-packet queue pair, whose parts are a TIS and an SQ, and an RQ and a TIR.
struct QueuePair : Resource {
    explicit QueuePair(Driver& own_driver) : Resource{Kind::qp}, driver{own_driver} {}
    ~QueuePair() override {  // NOLINT(bugprone-exception-escape)
        if (wants_loopback) driver.count_loopback_request(-1);
    }
    bool is_rss() const { return part(Kind::tir) != 0 && part(Kind::rq) == 0; }

    Driver& driver;
    ibv_qp_state state = IBV_QPS_RESET;
    /// As the kernel last set or read them. That is wrong once the card has failed a queue by itself.
    QueueState rq_state = QueueState::reset, sq_state = QueueState::reset;
    ib_uverbs_qp_cap sizes{};
    bool wants_loopback = false;
};

/// Puts the ring's one page behind the command.
void pin_ring(const Request& request, Resource& owner, std::uint64_t address, std::size_t size, bool writable,
              std::span<std::uint8_t> command) {
    kernel_requires(address % (1U << prm::log_adapter_page) == 0, EINVAL, "a ring starts at a page boundary");
    owner.memory.emplace_back(request.context.port, address, size, writable, 0).list_pages(command.last(8), log_page);
}

std::uint64_t pin_record(const Request& request, Resource& owner, std::uint64_t address) {
    return owner.memory.emplace_back(request.context.port, address, record_size, true, address % page_size())
        .bus_address();
}

std::uint32_t uar_page(bool named, std::uint32_t page) {
    kernel_requires(named, EINVAL, "a context with dynamic UARs must name the queue's UAR page");
    return page;
}

void create_completion_channel(Request& request) {
    request.write(UVERBS_ATTR_CORE_OUT, request.context.add_event_file(EventFile::Type::completion));
}

prm::MiniCqeFormat mini_format(std::uint8_t format) {
    if (format == MLX5_IB_CQE_RES_FORMAT_HASH) return prm::MiniCqeFormat::hash;
    if (format == MLX5_IB_CQE_RES_FORMAT_CSUM) return prm::MiniCqeFormat::checksum;
    kernel_requires(format == MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX, EINVAL, "mini-CQE format {} is unknown", format);
    kernel_requires(model().mini_stride_index, EOPNOTSUPP, "this card's mini-CQEs have no stride index");
    return prm::MiniCqeFormat::checksum_and_stride;
}

prm::TimestampFormat timestamp_format(std::uint64_t core_flags, std::uint16_t driver_flags) {
    if ((driver_flags & MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS) != 0) return prm::TimestampFormat::real_time;
    const bool stamped = (core_flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION) != 0;
    return stamped || settings().clock != ClockMode::real_time ? prm::TimestampFormat::free_running
                                                               : prm::TimestampFormat::device_default;
}

void create_cq(Request& request) {
    const auto wish = request.read<mlx5_ib_create_cq>(UVERBS_ATTR_UHW_IN);
    const std::uint64_t entries = std::bit_ceil(request.number(UVERBS_ATTR_CREATE_CQ_CQE) + 1);
    const std::uint64_t flags = request.number(UVERBS_ATTR_CREATE_CQ_FLAGS);
    request.trace.field("entries", entries);
    request.trace.field("cqe_size", wish.cqe_size);
    request.trace.field("mini_cqe_format", wish.cqe_comp_en != 0 ? wish.cqe_comp_res_format : 0);
    kernel_requires(entries <= 1U << limits::log_cq_size, EINVAL, "a CQ of {} entries is too large", entries);
    kernel_requires(wish.cqe_size == 64 || wish.cqe_size == 128, EINVAL, "a CQE has 64 or 128 bytes");
    kernel_requires(wish.cqe_comp_en == 0 || wish.cqe_size == 64, EOPNOTSUPP, "128-byte CQEs cannot be compressed");
    kernel_requires(request.number(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR) < limits::completion_vectors, EINVAL,
                    "there is no such completion vector");
    request.reach_firmware();
    using Cq = prm::CqContext;
    Driver& driver = request.context.driver;
    const auto cq = std::make_shared<CqResource>(driver);
    auto create = request.context.command<prm::CreateCq>(Op::create_cq, 8);
    const auto context = create.at(prm::CreateCq::context);
    pin_ring(request, *cq, wish.buf_addr, entries * wish.cqe_size, true, create.bytes());
    context.set(Cq::log_page_size, log_page - prm::log_adapter_page);
    context.set(Cq::dbr_addr, pin_record(request, *cq, wish.db_addr));
    context.set(Cq::log_cq_size, std::countr_zero(entries));
    context.set(Cq::cqe_sz, wish.cqe_size == 64 ? 0 : 1);
    context.set(Cq::uar_page,
                uar_page((wish.flags & MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX) != 0, wish.uar_page_index));
    context.set(Cq::c_eqn, driver.completion_eq(request.number(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR)));
    context.set(Cq::oi, (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0);
    context.set(Cq::cqe_comp_en, wish.cqe_comp_en != 0);
    if (wish.cqe_comp_en != 0) context.set(Cq::mini_cqe_res_format, mini_format(wish.cqe_comp_res_format));
    cq->timestamps = timestamp_format(flags, wish.flags);
    cq->add(driver.make(create));
    for (const auto id : {UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, UVERBS_ATTR_CREATE_CQ_EVENT_FD}) {
        if (!request.has(id)) continue;
        cq->subscribe({.file = request.context.event_file(request.slot(id)),
                       .cookie = request.number(UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
                       .errors = id == UVERBS_ATTR_CREATE_CQ_EVENT_FD});
    }
    request.slot(UVERBS_ATTR_CREATE_CQ_HANDLE) = request.give(cq);
    request.write(UVERBS_ATTR_CREATE_CQ_RESP_CQE, static_cast<std::uint32_t>(entries - 1));
    request.write(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_cq_resp{.cqn = cq->number});
}

// libibverbs waits until the program has acknowledged as many events as we say it read.
void destroy_cq(Request& request) {
    const CqResource& cq = *request.resource<CqResource>(Kind::cq, UVERBS_ATTR_DESTROY_CQ_HANDLE);
    const auto subscribers = cq.subscribers;
    const unsigned completions = cq.completion_events, errors = cq.error_events;
    destroy_method<UVERBS_ATTR_DESTROY_CQ_HANDLE>(request);
    ib_uverbs_destroy_cq_resp read{};
    for (const auto& subscriber : subscribers) {
        const EventFile& file = *subscriber.file;
        if (file.type == EventFile::Type::completion)
            read.comp_events_reported = completions - file.withdraw(subscriber.cookie);
        if (file.type == EventFile::Type::async && errors != 0)
            read.async_events_reported = errors - file.withdraw(subscriber.cookie);
    }
    request.write(UVERBS_ATTR_DESTROY_CQ_RESP, read);
}

struct Ring {
    std::uint64_t address, record;
    std::uint32_t count, log_stride, user_index;
    /// The attributes that hold the handles.
    std::uint16_t pd_id, cq_id;
};

/// What the commands for an RQ and an SQ have in common.
template <typename Queue>
prm::Buffer<prm::Create<Queue>> queue_command(const Request& request, Op opcode, Resource& owner, const Ring& ring) {
    using Wq = prm::WqContext;
    kernel_requires(std::has_single_bit(ring.count) && ring.count <= 1U << limits::log_wq_size && ring.log_stride < 16,
                    EINVAL, "a work queue of {} entries is not possible", ring.count);
    const auto cq = request.resource<CqResource>(Kind::cq, ring.cq_id);
    kernel_requires(clock::offers(cq->timestamps), EOPNOTSUPP, "the card lacks the CQ's timestamp format");
    auto create = request.context.command<prm::Create<Queue>>(opcode, 8);
    const auto context = create.at(prm::Create<Queue>::context);
    const auto wq = context.at(Queue::wq);
    pin_ring(request, owner, ring.address, std::size_t{ring.count} << ring.log_stride, false, create.bytes());
    context.set(Queue::cqn, owner.uses.emplace_back(cq)->number);
    context.set(Queue::user_index, ring.user_index);
    context.set(Queue::ts_format, cq->timestamps);
    context.set(Queue::flush_in_error_en, true);
    wq.set(Wq::wq_type, prm::WqType::cyclic);
    wq.set(Wq::pd, owner.uses.emplace_back(request.resource(Kind::pd, ring.pd_id))->number);
    wq.set(Wq::log_wq_pg_sz, log_page - prm::log_adapter_page);
    wq.set(Wq::dbr_addr, pin_record(request, owner, ring.record));
    wq.set(Wq::log_wq_sz, std::countr_zero(ring.count));
    wq.set(Wq::log_wq_stride, ring.log_stride);
    return create;
}

using CreateRq = prm::Create<prm::RqContext>;

prm::Buffer<CreateRq> rq_command(const Request& request, Resource& owner, const Ring& ring, bool strip_vlan,
                                 bool keep_fcs, bool pad_end) {
    auto create = queue_command<prm::RqContext>(request, Op::create_rq, owner, ring);
    const auto context = create.at(CreateRq::context);
    context.set(prm::RqContext::vsd, !strip_vlan);
    context.set(prm::RqContext::scatter_fcs, keep_fcs);
    context.set(prm::RqContext::counter_set_id, request.context.driver.queue_counter());
    context.at(prm::RqContext::wq).set(prm::WqContext::end_padding_mode, pad_end ? 1 : 0);
    return create;
}

template <typename Queue>
prm::Buffer<prm::Modify<Queue>> move_command(const Context& context, Op opcode, std::uint32_t number, QueueState from,
                                             QueueState to) {
    using Modify = prm::Modify<Queue>;
    auto change = context.command<Modify>(opcode);
    change.set(Modify::number, number);
    change.set(Modify::current_state, from);
    change.at(Modify::context).set(Queue::state, to);
    return change;
}

template <typename Queue>
QueueState ask_state(const Context& context, Op opcode, std::uint32_t number) {
    auto query = context.command<prm::ObjectCommand>(opcode);
    query.set(prm::ObjectCommand::number, number);
    return context.driver.ask<prm::Queried<Queue>>(query).at(prm::Queried<Queue>::context).get(Queue::state);
}

void set_strides(prm::View<prm::WqContext> wq, const mlx5_ib_create_wq& wish) {
    const unsigned log_strides = wish.single_wqe_log_num_of_strides, log_size = wish.single_stride_log_num_of_bytes;
    kernel_requires(log_strides >= model().min_log_strides() && log_strides <= 16 && log_size >= 6 && log_size <= 13,
                    EINVAL, "2^{} strides of 2^{} bytes are out of this card's range", log_strides, log_size);
    wq.set(prm::WqContext::wq_type, prm::WqType::cyclic_striding);
    wq.set(prm::WqContext::two_byte_shift_en, wish.two_byte_shift_en != 0);
    wq.set(prm::WqContext::log_wqe_num_of_strides, (log_strides - 9) % 16);
    wq.set(prm::WqContext::log_wqe_stride_size, log_size - 6);
}

void create_wq(Request& request) {
    const auto wish = request.read<mlx5_ib_create_wq>(UVERBS_ATTR_UHW_IN);
    const std::uint64_t flags = request.number(UVERBS_ATTR_CREATE_WQ_FLAGS);
    request.trace.field("entries", wish.rq_wqe_count);
    request.trace.field("log_stride", wish.rq_wqe_shift);
    request.trace.field("flags", flags);
    kernel_requires((flags & IB_UVERBS_WQ_FLAGS_DELAY_DROP) == 0, EOPNOTSUPP, "this card cannot delay drops");
    request.reach_firmware();
    const auto rq = std::make_shared<WorkQueueResource>();
    const auto create =
        rq_command(request, *rq,
                   {wish.buf_addr, wish.db_addr, wish.rq_wqe_count, wish.rq_wqe_shift, wish.user_index,
                    UVERBS_ATTR_CREATE_WQ_PD_HANDLE, UVERBS_ATTR_CREATE_WQ_CQ_HANDLE},
                   (flags & IB_UVERBS_WQ_FLAGS_CVLAN_STRIPPING) != 0, (flags & IB_UVERBS_WQ_FLAGS_SCATTER_FCS) != 0,
                   (flags & IB_UVERBS_WQ_FLAGS_PCI_WRITE_END_PADDING) != 0);
    if ((wish.comp_mask & MLX5_IB_CREATE_WQ_STRIDING_RQ) != 0)
        set_strides(create.at(CreateRq::context).at(prm::RqContext::wq), wish);
    rq->add(request.context.driver.make(create));
    request.slot(UVERBS_ATTR_CREATE_WQ_HANDLE) = request.give(rq);
    request.write(UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR, request.read<std::uint32_t>(UVERBS_ATTR_CREATE_WQ_MAX_WR));
    request.write(UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE, request.read<std::uint32_t>(UVERBS_ATTR_CREATE_WQ_MAX_SGE));
    request.write(UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, rq->number);
    request.write(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_wq_resp{.response_length = sizeof(mlx5_ib_create_wq_resp)});
}

QueueState queue_state(std::uint32_t state) {
    kernel_requires(state <= IBV_WQS_ERR, EINVAL, "work queue state {} is unknown", state);
    return state == IBV_WQS_ERR ? QueueState::error : static_cast<QueueState>(state);
}

void modify_wq(Request& request) {
    const auto wish = request.read<ib_uverbs_ex_modify_wq>(UVERBS_ATTR_CORE_IN);
    const auto rq = request.context.get<WorkQueueResource>(Kind::rq, wish.wq_handle);
    const QueueState from =
        (wish.attr_mask & IBV_WQ_ATTR_CURR_STATE) != 0 ? queue_state(wish.curr_wq_state) : rq->state;
    const QueueState to = (wish.attr_mask & IBV_WQ_ATTR_STATE) != 0 ? queue_state(wish.wq_state) : from;
    const std::uint32_t changed = (wish.attr_mask & IBV_WQ_ATTR_FLAGS) != 0 ? wish.flags_mask : 0;
    request.trace.field("state", static_cast<unsigned>(to));
    kernel_requires((changed & IBV_WQ_FLAGS_PCI_WRITE_END_PADDING) == 0, EOPNOTSUPP, "end padding cannot be changed");
    request.reach_firmware();
    using Modify = prm::Modify<prm::RqContext>;
    const auto change = move_command<prm::RqContext>(request.context, Op::modify_rq, rq->number, from, to);
    if ((changed & IBV_WQ_FLAGS_CVLAN_STRIPPING) != 0) {
        change.set(Modify::changes, prm::RqContext::change_vsd);
        change.at(Modify::context).set(prm::RqContext::vsd, (wish.flags & IBV_WQ_FLAGS_CVLAN_STRIPPING) == 0);
    }
    request.context.driver.ask(change);
    rq->state = to;
}

void create_indirection_table(Request& request) {
    const Bytes wish = request.bytes(UVERBS_ATTR_CORE_IN);
    const std::uint32_t log_size = request.read<std::array<std::uint32_t, 2>>(UVERBS_ATTR_CORE_IN)[1];
    request.trace.field("log_size", log_size);
    kernel_requires(log_size <= limits::log_rqt_size && wish.size() >= 8 + (4U << log_size), EINVAL,
                    "an indirection table of 2^{} entries is not possible", log_size);
    request.reach_firmware();
    using Table = prm::RqtContext;
    const auto table = std::make_shared<Resource>(Kind::rqt);
    auto create = request.context.command<prm::Create<Table>>(Op::create_rqt, prm::RqtEntry::size << log_size);
    const auto context = create.at(prm::Create<Table>::context);
    context.set(Table::rqt_max_size, 1U << log_size);
    context.set(Table::rqt_actual_size, 1U << log_size);
    for (unsigned index = 0; index < 1U << log_size; ++index) {
        table->uses.push_back(request.context.get(Kind::rq, __builtin_bswap32(load32(&wish[8 + 4 * index]))));
        context.at(Table::entries, index).set(prm::RqtEntry::rq_num, table->uses.back()->number);
    }
    table->add(request.context.driver.make(create));
    request.write(UVERBS_ATTR_CORE_OUT, ib_uverbs_ex_create_rwq_ind_table_resp{
                                            .response_length = sizeof(ib_uverbs_ex_create_rwq_ind_table_resp),
                                            .ind_tbl_handle = request.give(table),
                                            .ind_tbl_num = table->number});
}

using CreateTir = prm::Create<prm::TirContext>;

prm::Buffer<CreateTir> tir_command(const Request& request, QueuePair& pair, std::uint32_t flags) {
    const unsigned own_frames = ((flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC) != 0 ? Tir::own_unicast : 0) |
                                ((flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC) != 0 ? Tir::own_multicast : 0);
    auto create = request.context.command<CreateTir>(Op::create_tir);
    const auto context = create.at(CreateTir::context);
    context.set(prm::TirContext::transport_domain, request.context.transport_domain());
    context.set(prm::TirContext::tunneled_offload_en, (flags & MLX5_QP_FLAG_TUNNEL_OFFLOADS) != 0);
    context.set(prm::TirContext::self_lb_en, own_frames);
    pair.wants_loopback = own_frames != 0;
    if (pair.wants_loopback) pair.driver.count_loopback_request(1);
    return create;
}

void select_fields(prm::View<prm::HashSelector> selector, std::uint64_t mask) {
    const unsigned ipv4 = mask & 3, ipv6 = mask >> 2 & 3, tcp = mask >> 4 & 3, udp = mask >> 6 & 3;
    kernel_requires(ipv4 == 0 || ipv6 == 0, EINVAL, "one queue pair cannot hash both IPv4 and IPv6");
    kernel_requires(tcp == 0 || udp == 0, EINVAL, "one queue pair cannot hash both TCP and UDP");
    selector.set(prm::HashSelector::ipv6, ipv6 != 0);
    selector.set(prm::HashSelector::udp, udp != 0);
    selector.set(prm::HashSelector::selected_fields, ipv4 | ipv6 | (tcp | udp) << 2);
}

void build_rss_pair(Request& request, QueuePair& pair) {
    const auto wish = request.read<mlx5_ib_create_qp_rss>(UVERBS_ATTR_UHW_IN);
    const bool inner = (wish.rx_hash_fields_mask & MLX5_RX_HASH_INNER) != 0;
    request.trace.field("hash_fields", wish.rx_hash_fields_mask);
    kernel_requires(pair.sizes.max_send_wr == 0, EOPNOTSUPP, "an RSS queue pair cannot send");
    kernel_requires(wish.rx_hash_function == MLX5_RX_HASH_FUNC_TOEPLITZ, EOPNOTSUPP, "the only hash is Toeplitz");
    kernel_requires(wish.rx_key_len == Toeplitz::key_length, EINVAL, "the hash key has 40 bytes");
    kernel_requires(!inner || (wish.flags & MLX5_QP_FLAG_TUNNEL_OFFLOADS) != 0, EOPNOTSUPP,
                    "hashing inner headers needs tunnel offloads");
    using Tir = prm::TirContext;
    const auto table = pair.uses.emplace_back(request.resource(Kind::rqt, UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE));
    kernel_requires(wish.rx_hash_fields_mask != 0 || table->uses.size() == 1, EINVAL,
                    "a queue pair that hashes nothing needs a table of one entry");
    const auto create = tir_command(request, pair, wish.flags);
    const auto context = create.at(CreateTir::context);
    context.set(Tir::disp_type, prm::Dispatch::indirect);
    context.set(Tir::indirect_table, table->number);
    context.set(Tir::rx_hash_fn, prm::HashFunction::toeplitz);
    std::copy_n(wish.rx_hash_key, Toeplitz::key_length, context.at(Tir::rx_hash_toeplitz_key).begin());
    select_fields(context.at(inner ? Tir::inner : Tir::outer), wish.rx_hash_fields_mask);
    pair.add(pair.driver.make(create));
}

void add_send_side(const Request& request, QueuePair& pair, const mlx5_ib_create_qp& wish) {
    using Sq = prm::SqContext;
    using CreateTis = prm::Create<prm::TisContext>;
    const auto tis = request.context.command<CreateTis>(Op::create_tis);
    tis.at(CreateTis::context).set(prm::TisContext::transport_domain, request.context.transport_domain());
    const auto create =
        queue_command<Sq>(request, Op::create_sq, pair,
                          {wish.sq_buf_addr, wish.db_addr, wish.sq_wqe_count, MLX5_SEND_WQE_SHIFT, wish.uidx,
                           UVERBS_ATTR_CREATE_QP_PD_HANDLE, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE});
    const auto context = create.at(prm::Create<Sq>::context);
    context.set(Sq::allow_multi_pkt_send_wqe, true);
    context.set(Sq::tis_lst_sz, 1);
    context.set(Sq::tis_num_0, pair.add(pair.driver.make(tis)));
    context.at(Sq::wq).set(prm::WqContext::uar_page,
                           uar_page((wish.flags & MLX5_QP_FLAG_UAR_PAGE_INDEX) != 0, wish.bfreg_index));
    pair.number = pair.add(pair.driver.make(create));
}

void build_plain_pair(Request& request, QueuePair& pair) {
    const auto wish = request.read<mlx5_ib_create_qp>(UVERBS_ATTR_UHW_IN);
    const std::uint64_t flags = request.number(UVERBS_ATTR_CREATE_QP_FLAGS);
    request.trace.field("send_blocks", wish.sq_wqe_count);
    request.trace.field("receive_entries", wish.rq_wqe_count);
    if (wish.sq_wqe_count != 0) add_send_side(request, pair, wish);
    if (wish.rq_wqe_count == 0) return;
    const auto rq =
        rq_command(request, pair,
                   {wish.buf_addr, wish.db_addr, wish.rq_wqe_count, wish.rq_wqe_shift, wish.uidx,
                    UVERBS_ATTR_CREATE_QP_PD_HANDLE, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE},
                   (flags & IB_UVERBS_QP_CREATE_CVLAN_STRIPPING) != 0, (flags & IB_UVERBS_QP_CREATE_SCATTER_FCS) != 0,
                   (flags & IB_UVERBS_QP_CREATE_PCI_WRITE_END_PADDING) != 0);
    const auto tir = tir_command(request, pair, wish.flags);
    tir.at(CreateTir::context).set(prm::TirContext::inline_rqn, pair.add(pair.driver.make(rq)));
    pair.add(pair.driver.make(tir));
}

void create_qp(Request& request) {
    kernel_requires(request.number(UVERBS_ATTR_CREATE_QP_TYPE) == IB_UVERBS_QPT_RAW_PACKET, EOPNOTSUPP,
                    "only raw-packet queue pairs are modelled");
    require_net_raw();
    request.reach_firmware();
    const auto pair = std::make_shared<QueuePair>(request.context.driver);
    pair->uses.push_back(request.resource(Kind::pd, UVERBS_ATTR_CREATE_QP_PD_HANDLE));
    pair->sizes = request.read<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP);
    request.has(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE) ? build_rss_pair(request, *pair)
                                                        : build_plain_pair(request, *pair);

    mlx5_ib_create_qp_resp numbers{.tirn = pair->part(Kind::tir),
                                   .tisn = pair->part(Kind::tis),
                                   .rqn = pair->part(Kind::rq),
                                   .sqn = pair->part(Kind::sq)};
    if (request.context.uid() != 0) {
        numbers.comp_mask = (numbers.tirn != 0 ? MLX5_IB_CREATE_QP_RESP_MASK_TIRN : 0) |
                            (numbers.rqn != 0 ? MLX5_IB_CREATE_QP_RESP_MASK_RQN : 0) |
                            (numbers.sqn != 0 ? MLX5_IB_CREATE_QP_RESP_MASK_TISN | MLX5_IB_CREATE_QP_RESP_MASK_SQN : 0);
    }
    request.slot(UVERBS_ATTR_CREATE_QP_HANDLE) = request.give(pair);
    request.write(UVERBS_ATTR_CREATE_QP_RESP_CAP, pair->sizes);
    request.write(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, numbers.sqn != 0 ? numbers.sqn : numbers.rqn);
    request.write(UVERBS_ATTR_UHW_OUT, numbers);
}

bool may_move(ibv_qp_state from, ibv_qp_state to) {
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) return to == IBV_QPS_RESET || from != IBV_QPS_RESET;
    return to <= IBV_QPS_RTS && (to == from + 1 || (to == from && to != IBV_QPS_RTR));
}

template <typename Queue>
void bring(const Context& context, Op opcode, std::uint32_t number, QueueState& known, QueueState to) {
    if (number == 0) return;
    context.driver.ask(move_command<Queue>(context, opcode, number, known, to));
    known = to;
}

void modify_qp(Request& request) {
    const auto wish = request.read<ib_uverbs_modify_qp>(UVERBS_ATTR_CORE_IN);
    const auto pair = request.context.get<QueuePair>(Kind::qp, wish.qp_handle);
    const auto to = (wish.attr_mask & IBV_QP_STATE) != 0 ? static_cast<ibv_qp_state>(wish.qp_state) : pair->state;
    const bool starts = pair->state == IBV_QPS_RESET && to == IBV_QPS_INIT,
               has_port = (wish.attr_mask & IBV_QP_PORT) != 0;
    request.trace.field("state", to);
    kernel_requires(!pair->is_rss(), ENOSYS, "an RSS queue pair has no state");
    kernel_requires(may_move(pair->state, to), EINVAL, "a queue pair cannot go from state {} to {}", pair->state, to);
    kernel_requires((wish.attr_mask & IBV_QP_RATE_LIMIT) == 0, EOPNOTSUPP, "packet pacing is modelled only for DevX");
    kernel_requires((wish.attr_mask & ~(IBV_QP_STATE | IBV_QP_PORT)) == 0 && has_port == starts &&
                        (!has_port || wish.port_num == 1),
                    EINVAL, "a raw-packet queue pair takes a state, and port 1 on the way to INIT only");
    request.reach_firmware();
    const bool ends = to == IBV_QPS_RESET || to == IBV_QPS_ERR;
    const QueueState otherwise = to == IBV_QPS_ERR ? QueueState::error : QueueState::reset;
    if (starts || ends) {
        bring<prm::RqContext>(request.context, Op::modify_rq, pair->part(Kind::rq), pair->rq_state,
                              starts ? QueueState::ready : otherwise);
    }
    if (starts || ends || to == IBV_QPS_RTS) {
        bring<prm::SqContext>(request.context, Op::modify_sq, pair->part(Kind::sq), pair->sq_state,
                              to == IBV_QPS_RTS ? QueueState::ready : otherwise);
    }
    pair->state = to;
    request.write(UVERBS_ATTR_CORE_OUT, ib_uverbs_ex_modify_qp_resp{.response_length = 8});
    request.output(UVERBS_ATTR_UHW_OUT);
}

void query_qp(Request& request) {
    const auto pair =
        request.context.get<QueuePair>(Kind::qp, request.read<ib_uverbs_query_qp>(UVERBS_ATTR_CORE_IN).qp_handle);
    kernel_requires(!pair->is_rss(), ENOSYS, "an RSS queue pair has no state");
    ib_uverbs_query_qp_resp answer{.max_recv_wr = pair->sizes.max_recv_wr, .max_recv_sge = pair->sizes.max_recv_sge};
    const std::uint32_t rq = pair->part(Kind::rq), sq = pair->part(Kind::sq);
    if (rq != 0) pair->rq_state = ask_state<prm::RqContext>(request.context, Op::query_rq, rq);
    if (sq != 0) pair->sq_state = ask_state<prm::SqContext>(request.context, Op::query_sq, sq);
    // A pair that only sends is never reported as failed.
    if (rq != 0 && pair->sq_state == QueueState::error) pair->state = IBV_QPS_SQE;
    if (pair->rq_state == QueueState::error) pair->state = IBV_QPS_ERR;
    answer.qp_state = pair->state;
    answer.cur_qp_state = answer.qp_state;
    answer.port_num = 1;
    request.write(UVERBS_ATTR_CORE_OUT, answer);
}

// Work queues and queue pairs raise no events here, so the count of those read is 0.
void destroy_quiet_queue(Request& request) {
    destroy_method<UVERBS_ATTR_DESTROY_QP_HANDLE>(request);
    request.output(UVERBS_ATTR_DESTROY_QP_RESP);
}

constexpr Method queue_method_table[]{
    {write_command, IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, "create_comp_channel", create_completion_channel},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, "create_cq", create_cq},
    {UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, "destroy", destroy_cq},
    {UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE, "create_wq", create_wq},
    {write_command, extended | IB_USER_VERBS_EX_CMD_MODIFY_WQ, "modify_wq", modify_wq},
    {UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY, "destroy", destroy_quiet_queue},
    {write_command, extended | IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL, "create_rwq_ind_table",
     create_indirection_table},
    {UVERBS_OBJECT_RWQ_IND_TBL, UVERBS_METHOD_RWQ_IND_TBL_DESTROY, "destroy",
     destroy_method<UVERBS_ATTR_DESTROY_RWQ_IND_TBL_HANDLE>},
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, "create_qp", create_qp},
    {write_command, IB_USER_VERBS_CMD_MODIFY_QP, "modify_qp", modify_qp},
    {write_command, extended | IB_USER_VERBS_EX_CMD_MODIFY_QP, "modify_qp", modify_qp},
    {write_command, IB_USER_VERBS_CMD_QUERY_QP, "query_qp", query_qp},
    {UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, "destroy", destroy_quiet_queue},
};

}  // namespace

std::span<const Method> queue_methods() { return queue_method_table; }

}  // namespace simcard
