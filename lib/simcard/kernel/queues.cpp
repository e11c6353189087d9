// Verbs queues: CQs, work queues, indirection tables and raw-packet queue pairs, built from firmware objects.
#include <bit>

#include "kernel/context.hpp"

namespace simcard {
namespace {

constexpr std::size_t record_size = 8;

Region pin_record(const Request& request, std::uint64_t address) {
    return Region::pin(request.context.function, address, record_size, true);
}

std::shared_ptr<Uar> uar_page(const Request& request, bool named, std::uint32_t page) {
    kernel_requires(named, EINVAL, "a context with dynamic UARs must name the queue's UAR page");
    return request.context.function.find<Uar>(request.context.uid, page);
}

void create_completion_channel(Request& request) {
    request.write(UVERBS_ATTR_CORE_OUT, request.context.add_event_file(EventFile::Type::completion));
}

MiniFormat mini_format(std::uint8_t format) {
    if (format == MLX5_IB_CQE_RES_FORMAT_HASH) return MiniFormat::hash;
    if (format == MLX5_IB_CQE_RES_FORMAT_CSUM) return MiniFormat::checksum;
    kernel_requires(format == MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX, EINVAL, "mini-CQE format {} is unknown", format);
    kernel_requires(model().mini_stride_index, EOPNOTSUPP, "this card's mini-CQEs have no stride index");
    return MiniFormat::checksum_and_stride;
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
    const auto cq = std::make_shared<CompletionQueue>(
        request.context.owner(),
        CqSpec{
            .ring = Region::pin(request.context.function, wish.buf_addr, entries * wish.cqe_size, true),
            .record = pin_record(request, wish.db_addr),
            .log_size = static_cast<unsigned>(std::countr_zero(entries)),
            .entry_size = wish.cqe_size,
            .uar = uar_page(request, (wish.flags & MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX) != 0, wish.uar_page_index),
            .ignore_overrun = (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0,
            .compress = wish.cqe_comp_en != 0,
            .mini_format = wish.cqe_comp_en != 0 ? mini_format(wish.cqe_comp_res_format) : MiniFormat::hash,
            .verbs_timestamps = timestamp_format(flags, wish.flags)});
    for (const auto id : {UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, UVERBS_ATTR_CREATE_CQ_EVENT_FD}) {
        if (!request.has(id)) continue;
        cq->subscribers.push_back({.file = request.context.event_file(request.slot(id)),
                                   .cookie = request.number(UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
                                   .errors = id == UVERBS_ATTR_CREATE_CQ_EVENT_FD});
    }
    request.slot(UVERBS_ATTR_CREATE_CQ_HANDLE) = request.give(cq);
    request.write(UVERBS_ATTR_CREATE_CQ_RESP_CQE, static_cast<std::uint32_t>(entries - 1));
    request.write(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_cq_resp{.cqn = cq->number});
}

// libibverbs waits until the program has acknowledged as many events as we say it read.
void destroy_cq(Request& request) {
    const CompletionQueue& cq = *request.object<CompletionQueue>(UVERBS_ATTR_DESTROY_CQ_HANDLE);
    const auto subscribers = cq.subscribers;
    const unsigned completions = cq.completion_events, errors = cq.broken ? cq.error_events : 0;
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
};

WqSpec work_queue_spec(Request& request, const Ring& ring, std::uint16_t pd_id, std::uint16_t cq_id) {
    kernel_requires(std::has_single_bit(ring.count) && ring.count <= 1U << limits::log_wq_size && ring.log_stride < 16,
                    EINVAL, "a work queue of {} entries is not possible", ring.count);
    const auto cq = request.object<CompletionQueue>(cq_id);
    const prm::TimestampFormat format = cq->spec.verbs_timestamps;
    kernel_requires(offers(format), EOPNOTSUPP, "the card lacks the CQ's timestamp format");
    return {
        .ring = Region::pin(request.context.function, ring.address, std::size_t{ring.count} << ring.log_stride, false),
        .record = pin_record(request, ring.record),
        .log_size = static_cast<unsigned>(std::countr_zero(ring.count)),
        .log_stride = ring.log_stride,
        .pd = request.object<ProtectionDomain>(pd_id),
        .cq = cq,
        .user_index = ring.user_index,
        .real_time = uses_real_time(format)};
}

void create_wq(Request& request) {
    const auto wish = request.read<mlx5_ib_create_wq>(UVERBS_ATTR_UHW_IN);
    const std::uint64_t flags = request.number(UVERBS_ATTR_CREATE_WQ_FLAGS);
    request.trace.field("entries", wish.rq_wqe_count);
    request.trace.field("log_stride", wish.rq_wqe_shift);
    request.trace.field("flags", flags);
    kernel_requires((flags & IB_UVERBS_WQ_FLAGS_DELAY_DROP) == 0, EOPNOTSUPP, "this card cannot delay drops");
    request.reach_firmware();
    const Ring ring{wish.buf_addr, wish.db_addr, wish.rq_wqe_count, wish.rq_wqe_shift, wish.user_index};
    const auto rq = std::make_shared<ReceiveQueue>(
        request.context.owner(),
        work_queue_spec(request, ring, UVERBS_ATTR_CREATE_WQ_PD_HANDLE, UVERBS_ATTR_CREATE_WQ_CQ_HANDLE),
        RqSpec{.strip_vlan = (flags & IB_UVERBS_WQ_FLAGS_CVLAN_STRIPPING) != 0,
               .keep_fcs = (flags & IB_UVERBS_WQ_FLAGS_SCATTER_FCS) != 0,
               .pad_end = (flags & IB_UVERBS_WQ_FLAGS_PCI_WRITE_END_PADDING) != 0,
               .striding = (wish.comp_mask & MLX5_IB_CREATE_WQ_STRIDING_RQ) != 0,
               .two_byte_shift = wish.two_byte_shift_en != 0,
               .log_strides = wish.single_wqe_log_num_of_strides,
               .log_stride_size = wish.single_stride_log_num_of_bytes,
               .kernel_counts_drops = true});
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
    const auto rq = request.context.get<ReceiveQueue>(wish.wq_handle);
    const QueueState from =
        (wish.attr_mask & IBV_WQ_ATTR_CURR_STATE) != 0 ? queue_state(wish.curr_wq_state) : rq->state();
    const QueueState to = (wish.attr_mask & IBV_WQ_ATTR_STATE) != 0 ? queue_state(wish.wq_state) : from;
    const std::uint32_t changed = (wish.attr_mask & IBV_WQ_ATTR_FLAGS) != 0 ? wish.flags_mask : 0;
    request.trace.field("state", static_cast<unsigned>(to));
    kernel_requires((changed & IBV_WQ_FLAGS_PCI_WRITE_END_PADDING) == 0, EOPNOTSUPP, "end padding cannot be changed");
    request.reach_firmware();
    rq->move(from, to);
    if ((changed & IBV_WQ_FLAGS_CVLAN_STRIPPING) != 0)
        rq->spec.strip_vlan = (wish.flags & IBV_WQ_FLAGS_CVLAN_STRIPPING) != 0;
}

void create_indirection_table(Request& request) {
    const Bytes wish = request.bytes(UVERBS_ATTR_CORE_IN);
    const std::uint32_t log_size = request.read<std::array<std::uint32_t, 2>>(UVERBS_ATTR_CORE_IN)[1];
    request.trace.field("log_size", log_size);
    kernel_requires(log_size <= limits::log_rqt_size && wish.size() >= 8 + (4U << log_size), EINVAL,
                    "an indirection table of 2^{} entries is not possible", log_size);
    request.reach_firmware();
    const auto table = std::make_shared<Rqt>(request.context.owner());
    table->max_size = 1U << log_size;
    for (unsigned index = 0; index < table->max_size; ++index) {
        table->queues.push_back(request.context.get<ReceiveQueue>(__builtin_bswap32(load32(&wish[8 + 4 * index]))));
    }
    request.write(UVERBS_ATTR_CORE_OUT, ib_uverbs_ex_create_rwq_ind_table_resp{
                                            .response_length = sizeof(ib_uverbs_ex_create_rwq_ind_table_resp),
                                            .ind_tbl_handle = request.give(table),
                                            .ind_tbl_num = table->number});
}

void add_tir(const Request& request, QueuePair& pair, std::uint32_t flags) {
    pair.tir = std::make_shared<Tir>(request.context.owner());
    pair.tir->domain = request.context.domain;
    pair.tir->tunnel_offload = (flags & MLX5_QP_FLAG_TUNNEL_OFFLOADS) != 0;
    if ((flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC) != 0) pair.tir->allowed_own_frames |= Tir::own_unicast;
    if ((flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC) != 0) pair.tir->allowed_own_frames |= Tir::own_multicast;
    pair.wants_loopback = pair.tir->allowed_own_frames != 0;
    pair.function.loopback_requests += pair.wants_loopback ? 1 : 0;
}

HashFields hash_fields(std::uint64_t mask) {
    const unsigned ipv4 = mask & 3, ipv6 = mask >> 2 & 3, tcp = mask >> 4 & 3, udp = mask >> 6 & 3;
    kernel_requires(ipv4 == 0 || ipv6 == 0, EINVAL, "one queue pair cannot hash both IPv4 and IPv6");
    kernel_requires(tcp == 0 || udp == 0, EINVAL, "one queue pair cannot hash both TCP and UDP");
    return {.ipv6 = ipv6 != 0, .udp = udp != 0, .selected = ipv4 | ipv6 | (tcp | udp) << 2};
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
    add_tir(request, pair, wish.flags);
    pair.tir->table = request.object<Rqt>(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE);
    kernel_requires(wish.rx_hash_fields_mask != 0 || pair.tir->table->queues.size() == 1, EINVAL,
                    "a queue pair that hashes nothing needs a table of one entry");
    pair.tir->hash_function = prm::HashFunction::toeplitz;
    pair.tir->toeplitz.set_key(wish.rx_hash_key);
    (inner ? pair.tir->inner : pair.tir->outer) = hash_fields(wish.rx_hash_fields_mask);
}

void build_plain_pair(Request& request, QueuePair& pair) {
    const auto wish = request.read<mlx5_ib_create_qp>(UVERBS_ATTR_UHW_IN);
    const std::uint64_t flags = request.number(UVERBS_ATTR_CREATE_QP_FLAGS);
    const Owner owner = request.context.owner();
    request.trace.field("send_blocks", wish.sq_wqe_count);
    request.trace.field("receive_entries", wish.rq_wqe_count);
    if (wish.sq_wqe_count != 0) {
        const auto tis = std::make_shared<Tis>(owner);
        tis->domain = request.context.domain;
        const Ring ring{wish.sq_buf_addr, wish.db_addr, wish.sq_wqe_count, MLX5_SEND_WQE_SHIFT, wish.uidx};
        pair.sq = std::make_shared<SendQueue>(
            owner,
            work_queue_spec(request, ring, UVERBS_ATTR_CREATE_QP_PD_HANDLE, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE),
            SqSpec{.uar = uar_page(request, (wish.flags & MLX5_QP_FLAG_UAR_PAGE_INDEX) != 0, wish.bfreg_index),
                   .tis = tis,
                   .multi_packet = true});
    }
    if (wish.rq_wqe_count == 0) return;
    const Ring ring{wish.buf_addr, wish.db_addr, wish.rq_wqe_count, wish.rq_wqe_shift, wish.uidx};
    pair.rq = std::make_shared<ReceiveQueue>(
        owner, work_queue_spec(request, ring, UVERBS_ATTR_CREATE_QP_PD_HANDLE, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE),
        RqSpec{.strip_vlan = (flags & IB_UVERBS_QP_CREATE_CVLAN_STRIPPING) != 0,
               .keep_fcs = (flags & IB_UVERBS_QP_CREATE_SCATTER_FCS) != 0,
               .pad_end = (flags & IB_UVERBS_QP_CREATE_PCI_WRITE_END_PADDING) != 0,
               .kernel_counts_drops = true});
    add_tir(request, pair, wish.flags);
    pair.tir->queue = pair.rq;
}

void create_qp(Request& request) {
    kernel_requires(request.number(UVERBS_ATTR_CREATE_QP_TYPE) == IB_UVERBS_QPT_RAW_PACKET, EOPNOTSUPP,
                    "only raw-packet queue pairs are modelled");
    require_net_raw();
    request.reach_firmware();
    const auto pair = std::make_shared<QueuePair>(request.context.owner());
    pair->pd = request.object<ProtectionDomain>(UVERBS_ATTR_CREATE_QP_PD_HANDLE);
    pair->sizes = request.read<ib_uverbs_qp_cap>(UVERBS_ATTR_CREATE_QP_CAP);
    request.has(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE) ? build_rss_pair(request, *pair)
                                                        : build_plain_pair(request, *pair);

    mlx5_ib_create_qp_resp numbers{};
    if (pair->tir) numbers.tirn = pair->tir->number;
    if (pair->rq) numbers.rqn = pair->rq->number;
    if (pair->sq) numbers.sqn = pair->sq->number;
    if (pair->sq) numbers.tisn = pair->sq->spec.tis->number;
    if (request.context.devx) {
        numbers.comp_mask = (pair->tir ? MLX5_IB_CREATE_QP_RESP_MASK_TIRN : 0) |
                            (pair->rq ? MLX5_IB_CREATE_QP_RESP_MASK_RQN : 0) |
                            (pair->sq ? MLX5_IB_CREATE_QP_RESP_MASK_TISN | MLX5_IB_CREATE_QP_RESP_MASK_SQN : 0);
    }
    request.slot(UVERBS_ATTR_CREATE_QP_HANDLE) = request.give(pair);
    request.write(UVERBS_ATTR_CREATE_QP_RESP_CAP, pair->sizes);
    request.write(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, pair->sq ? numbers.sqn : numbers.rqn);
    request.write(UVERBS_ATTR_UHW_OUT, numbers);
}

bool may_move(ibv_qp_state from, ibv_qp_state to) {
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) return to == IBV_QPS_RESET || from != IBV_QPS_RESET;
    return to <= IBV_QPS_RTS && (to == from + 1 || (to == from && to != IBV_QPS_RTR));
}

// The kernel names the state that it last set or read. That is wrong once the card has failed the queue by itself.
void bring(WorkQueue* queue, QueueState& known, QueueState to) {
    if (queue == nullptr || (known == QueueState::reset && to != QueueState::ready)) return;
    queue->move(known, to);
    known = to;
}

void modify_qp(Request& request) {
    const auto wish = request.read<ib_uverbs_modify_qp>(UVERBS_ATTR_CORE_IN);
    const auto pair = request.context.get<QueuePair>(wish.qp_handle);
    const auto to = (wish.attr_mask & IBV_QP_STATE) != 0 ? static_cast<ibv_qp_state>(wish.qp_state) : pair->state;
    const bool starts = pair->state == IBV_QPS_RESET && to == IBV_QPS_INIT,
               has_port = (wish.attr_mask & IBV_QP_PORT) != 0;
    request.trace.field("state", to);
    kernel_requires(!pair->tir || !pair->tir->table, ENOSYS, "an RSS queue pair has no state");
    kernel_requires(may_move(pair->state, to), EINVAL, "a queue pair cannot go from state {} to {}", pair->state, to);
    kernel_requires((wish.attr_mask & IBV_QP_RATE_LIMIT) == 0, EOPNOTSUPP, "packet pacing is not modelled");
    kernel_requires((wish.attr_mask & ~(IBV_QP_STATE | IBV_QP_PORT)) == 0 && has_port == starts &&
                        (!has_port || wish.port_num == 1),
                    EINVAL, "a raw-packet queue pair takes a state, and port 1 on the way to INIT only");
    request.reach_firmware();
    if (starts) bring(pair->rq.get(), pair->known_rq_state, QueueState::ready);
    if (to == IBV_QPS_RTS) bring(pair->sq.get(), pair->known_sq_state, QueueState::ready);
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) {
        const QueueState end = to == IBV_QPS_ERR ? QueueState::error : QueueState::reset;
        bring(pair->rq.get(), pair->known_rq_state, end);
        bring(pair->sq.get(), pair->known_sq_state, end);
    }
    pair->state = to;
    request.write(UVERBS_ATTR_CORE_OUT, ib_uverbs_ex_modify_qp_resp{.response_length = 8});
    request.output(UVERBS_ATTR_UHW_OUT);
}

void query_qp(Request& request) {
    const auto pair = request.context.get<QueuePair>(request.read<ib_uverbs_query_qp>(UVERBS_ATTR_CORE_IN).qp_handle);
    kernel_requires(!pair->tir || !pair->tir->table, ENOSYS, "an RSS queue pair has no state");
    ib_uverbs_query_qp_resp answer{.max_recv_wr = pair->sizes.max_recv_wr, .max_recv_sge = pair->sizes.max_recv_sge};
    if (pair->rq) pair->known_rq_state = pair->rq->state();
    if (pair->sq) pair->known_sq_state = pair->sq->state();
    // A pair that only sends is never reported as failed.
    if (pair->rq && pair->known_sq_state == QueueState::error) pair->state = IBV_QPS_SQE;
    if (pair->known_rq_state == QueueState::error) pair->state = IBV_QPS_ERR;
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

constexpr Method methods[]{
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

std::span<const Method> queue_methods() { return methods; }

}  // namespace simcard
