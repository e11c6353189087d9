#include "engine/receive_queue.hpp"

#include <algorithm>

#include "engine/function.hpp"
#include "packet/offloads.hpp"

namespace simcard {
namespace {

constexpr std::uint32_t filler_flag = 1U << 31;

std::uint8_t header_types(Bytes frame, const Layers& layers) {
    constexpr std::uint8_t options = 0x02, fragment = 0x80, tcp_ack_flag = 0x10;
    enum : std::uint8_t { none, tcp_without_ack, udp, tcp_bare_ack, tcp_ack_with_data } transport = none;
    // Cards may name a first fragment's transport too.
    if (!layers.fragment || settings().awkward) {
        if (layers.udp) transport = udp;
        if (layers.tcp) {
            const bool ack = (frame[layers.l4 + 13] & tcp_ack_flag) != 0;
            transport = !ack ? tcp_without_ack : layers.end > layers.payload ? tcp_ack_with_data : tcp_bare_ack;
        }
    }
    const unsigned network = layers.ip_version == 4   ? MLX5_CQE_L3_HDR_TYPE_IPV4
                             : layers.ip_version == 6 ? MLX5_CQE_L3_HDR_TYPE_IPV6
                                                      : MLX5_CQE_L3_HDR_TYPE_NONE;
    return network << 2 | transport << 4 | (layers.ip_options ? options : 0) | (layers.fragment ? fragment : 0);
}

}  // namespace

ReceiveQueue::ReceiveQueue(Owner owner, Kind queue_kind, WqSpec wq_spec, RqSpec rq_spec,
                           std::shared_ptr<ReceiveQueue> rmp)
    : WorkQueue{owner, queue_kind, std::move(wq_spec)},
      Receiver{number, is_programs},
      spec{std::move(rq_spec)},
      rmp_{std::move(rmp)} {
    if (kind == Kind::rmp) state_ = QueueState::ready;
    check_parameter(wq.log_stride >= (spec.striding ? 5 : 4) && 1U << wq.log_stride <= limits::receive_wqe_bytes,
                    "a receive descriptor of 2^{} bytes is out of range", wq.log_stride);
    if (!spec.striding) return;
    check_parameter(spec.log_strides >= model().min_log_strides() && spec.log_strides <= 16,
                    "2^{} strides in a descriptor is out of this card's range", spec.log_strides);
    check_parameter(spec.log_stride_size >= 6 && spec.log_stride_size <= 13, "a stride of 2^{} bytes is out of range",
                    spec.log_stride_size);
    check_parameter(spec.log_strides + spec.log_stride_size >= limits::log_min_striding_wqe_bytes,
                    "a striding descriptor must span at least 2^{} bytes", limits::log_min_striding_wqe_bytes);
}

void ReceiveQueue::changed_state(QueueState) {
    if (state_ != QueueState::reset) return;
    posted_ = linked_ = 0;
    next_stride_ = 0;
}

unsigned ReceiveQueue::available(unsigned wanted) {
    if (halted_) return 0;
    if (static_cast<std::uint16_t>(posted_ - consumed) < wanted) {
        const auto record = static_cast<std::uint16_t>(wq.record.word(MLX5_RCV_DBR));
        const auto ahead = static_cast<std::uint16_t>(record - consumed);
        if (ahead > size() || ahead < static_cast<std::uint16_t>(posted_ - consumed)) {
            // A program that is recovering may zero the record before it resets the queue.
            if (state_ == QueueState::error) return 0;
            halt(
                format("the doorbell record of {} says {} descriptors were posted, but the card has used {} and the "
                       "ring holds {}; count descriptors, not segments, and restart from 0 after a reset",
                       name(), record, consumed, size()));
            return 0;
        }
        remember_posted(posted_, record);
        posted_ = record;
    }
    return static_cast<std::uint16_t>(posted_ - consumed);
}

unsigned ReceiveQueue::strides_for(std::size_t length) const {
    return (length + (spec.two_byte_shift ? 2 : 0) + (1U << spec.log_stride_size) - 1) >> spec.log_stride_size;
}

bool ReceiveQueue::needs_filler(std::size_t length) const {
    return spec.striding && ring_.next_stride_ != 0 &&
           ring_.next_stride_ + strides_for(length) > 1U << spec.log_strides;
}

bool ReceiveQueue::can_take(std::size_t length) {
    const unsigned for_session = !session_ ? 0 : spec.striding ? 2 : 1;
    const unsigned wanted = for_session + (needs_filler(length + (spec.keep_fcs ? fcs_length : 0)) ? 2 : 1);
    return state_ == QueueState::ready && ring_.available(wanted) >= std::min(wanted, size()) &&
           wq.cq->has_room(std::min(wanted, 2U));
}

void ReceiveQueue::finish_descriptor() {
    if (wq.linked)
        ring_.linked_ = load16(wq.ring.at(offset_of(ring_.linked_)) + offsetof(mlx5_wqe_srq_next_seg, next_wqe_index));
    ring_.next_stride_ = 0;
    ++ring_.consumed;
}

std::span<const mlx5_wqe_data_seg> ReceiveQueue::segments() const {
    const std::span all{reinterpret_cast<const mlx5_wqe_data_seg*>(wq.ring.at(offset_of(current()))),
                        (std::size_t{1} << wq.log_stride) / sizeof(mlx5_wqe_data_seg)};
    return all.subspan(spec.striding ? sizeof(mlx5_wqe_srq_next_seg) / sizeof(mlx5_wqe_data_seg) : 0);
}

mlx5_cqe64& ReceiveQueue::complete_arrival(const Arrival& arrival) {
    const Bytes frame = arrival.frame;
    const Layers& outer = arrival.headers.outer;
    const bool tunnelled = arrival.look_inside_tunnel && arrival.headers.tunnel != Tunnel::none;
    const Layers& layers = tunnelled ? arrival.headers.inner : outer;
    const bool network_ok = network_checksum_ok(frame, layers) && (!tunnelled || network_checksum_ok(frame, outer));

    Completion& completion = wq.cq->add();
    completion.source = spec.striding ? Completion::Source::striding : Completion::Source::cyclic;
    completion.queue = number;
    mlx5_cqe64& cqe = completion.cqe;
    raw(cqe)[cqe_byte::tunnel] = tunnelled ? (outer.ip_version == 6 ? 3 : 1) : 0;
    store32(raw(cqe) + cqe_byte::hash, arrival.hash);
    store32(raw(cqe) + cqe_byte::metadata, arrival.metadata);
    raw(cqe)[cqe_byte::hash_type] = arrival.hash_type;
    // Linux adds in whatever lies behind the IP packet.
    const std::size_t end =
        outer.ip_version != 0 ? std::clamp<std::size_t>(outer.end, outer.l3, frame.size()) : frame.size();
    store16(raw(cqe) + cqe_byte::checksum, internet_sum(frame.first(end).subspan(outer.l3)));
    cqe.hds_ip_ext = MLX5_CQE_L2_OK | (network_ok ? MLX5_CQE_L3_OK : 0) |
                     (transport_checksum_ok(frame, layers) ? MLX5_CQE_L4_OK : 0);
    cqe.l4_hdr_type_etc = header_types(frame, layers);
    // The top byte counts drops. An awkward card makes sure that it is not zero.
    cqe.sop_drop_qpn = htobe32(arrival.tag | (settings().awkward && arrival.tag != 0 ? 0x5aU << 24 : 0));
    if (strips(frame)) {
        cqe.l4_hdr_type_etc |= 1;
        cqe.vlan_info = htobe16(load16(&frame[14]));
    }
    cqe.op_own = MLX5_CQE_RESP_SEND << 4;
    stamp(completion, arrival.time);
    if (session_) session_->describe(cqe);
    return cqe;
}

bool ReceiveQueue::strips(Bytes frame) const { return spec.strip_vlan && load16(&frame[12]) == customer_tag; }

Bytes ReceiveQueue::as_stored(Bytes frame) {
    if (!strips(frame) && !spec.keep_fcs) return frame;
    edited_.assign(frame.begin(), frame.end());
    if (strips(frame)) edited_.erase(edited_.begin() + 12, edited_.begin() + 16);
    if (spec.keep_fcs) {
        const std::uint32_t sequence = frame_check_sequence(frame);
        for (unsigned shift = 0; shift < 32; shift += 8) edited_.push_back(sequence >> shift);
    }
    return edited_;
}

// Writes `data` at `offset` into the buffers of the current descriptor. On failure, completes it in error.
bool ReceiveQueue::scatter(Bytes data, std::uint64_t offset) {
    const std::size_t length = data.size();
    for (const mlx5_wqe_data_seg& segment : segments()) {
        const std::uint32_t key = be32toh(segment.lkey);
        if (key == MLX5_INVALID_LKEY) break;
        const std::uint32_t stated = be32toh(segment.byte_count) & ~MLX5_INLINE_SEG;
        const std::uint64_t room = stated == 0 ? 1U << 31 : stated;
        if (offset >= room) {
            offset -= room;
            continue;
        }
        const Bytes part = data.first(std::min<std::uint64_t>(data.size(), room - offset));
        Access access{function, wq.pd.get(), key, be64toh(segment.addr) + offset};
        if (const auto problem = dma_write(access, part)) {
            fail(MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, *problem);
            return false;
        }
        data = data.subspan(part.size());
        if (!data.empty()) {
            offset = 0;
            continue;
        }
        if (spec.pad_end && settings().awkward && !spec.striding) {
            static const std::vector<std::uint8_t> rubbish(64, 0xa5);
            access.address += part.size();
            dma_write(access, Bytes{rubbish}.first(std::min<std::uint64_t>(-access.address % 64, room - part.size())));
        }
        return true;
    }
    fail(MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, format("a frame of {} bytes does not fit its buffers", length));
    return false;
}

void ReceiveQueue::complete_strides(const Arrival& arrival, std::uint32_t byte_count, unsigned strides) {
    mlx5_cqe64& cqe = complete_arrival(arrival);
    cqe.byte_cnt = htobe32(byte_count | (strides & 0x7fff) << 16);
    cqe.wqe_id = htobe16(current());
    cqe.wqe_counter = htobe16(ring_.next_stride_);
    ring_.next_stride_ += strides;
    if (ring_.next_stride_ >= 1U << spec.log_strides) finish_descriptor();
}

void ReceiveQueue::fill_striding(Bytes data, const Arrival& arrival) {
    const unsigned shift = spec.two_byte_shift ? 2 : 0;
    if (!scatter(data, (std::uint64_t{ring_.next_stride_} << spec.log_stride_size) + shift)) return;
    complete_strides(arrival, data.size() + shift, strides_for(data.size()));
    count_delivery();
}

// A queue has one session at a time, which any other frame ends.
void ReceiveQueue::deliver(const Arrival& arrival) {
    if (!session_ || !session_->add(arrival)) {
        close_lro_session();
        if (spec.keep_fcs || state_ != QueueState::ready || !LroSession::may_merge(arrival)) return place(arrival);
        session_.emplace(arrival);
    }
    session_idle_since_.reset();
    if (session_->is_finished()) close_lro_session();
}

void ReceiveQueue::close_lro_session() {
    if (!session_) return;
    place(session_->whole());
    session_.reset();
}

// By hand it ends after a round with no segment. It is patient with a wire that is, so that a file always merges alike.
bool ReceiveQueue::watch_lro_session() {
    const bool more_follow = port().patient && !port().inbound.empty();
    const std::int64_t timeout = more_follow ? 50 * millisecond : session_->spec.timeout_microseconds * microsecond;
    if (!session_idle_since_) {
        session_idle_since_ = function.round_start();
    } else if (settings().manual || function.round_start() - *session_idle_since_ >= timeout) {
        close_lro_session();
    }
    return true;
}

void ReceiveQueue::place(const Arrival& arrival) {
    if (state_ != QueueState::ready) return drop(Drop::queue_not_ready);
    const Bytes data = as_stored(arrival.frame);
    const unsigned strides_left = (1U << spec.log_strides) - ring_.next_stride_;
    const bool early_filler = spec.striding && strikes(Fault::filler) && ring_.next_stride_ != 0 &&
                              strides_left <= 0x3fff && ring_.available(2) >= 2;
    if (early_filler || needs_filler(data.size())) {
        // A filler's length means nothing, so an awkward card gives it one.
        complete_strides(arrival, filler_flag | (settings().awkward ? data.size() : 0), strides_left);
        counters_.fillers.add();
    }
    if (ring_.available(1) == 0) {
        if (spec.counter) spec.counter->out_of_buffer += frames();
        return drop(Drop::out_of_buffer);
    }
    ring_.check_unchanged(ring_.consumed, 1);
    counters_.receive_completions.add_alone();
    if (strikes(Fault::rx_error)) {
        return fail(MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, "an rx-error fault struck");
    }
    if (spec.striding) return fill_striding(data, arrival);
    if (!scatter(data, 0)) return;
    // Only a hint to this CPU, so it does no harm if that descriptor is stale or its address is not a virtual one.
    const auto* later = reinterpret_cast<const mlx5_wqe_data_seg*>(wq.ring.at(offset_of(ring_.consumed + 8)));
#if defined(__x86_64__)
    asm("prefetchw (%0)" ::"r"(be64toh(later->addr)));
#else
    __builtin_prefetch(reinterpret_cast<const void*>(be64toh(later->addr)), 1);
#endif
    mlx5_cqe64& cqe = complete_arrival(arrival);
    cqe.byte_cnt = htobe32(data.size());
    cqe.wqe_counter = htobe16(ring_.consumed++);
    count_delivery();
}

// A length error costs one descriptor. Any other stops the queue.
void ReceiveQueue::fail(std::uint8_t syndrome, std::string_view reason) {
    note_refusal(port(), format("descriptor {} of {} failed with syndrome {:#04x}: {}", ring_.consumed, name(),
                                syndrome, reason));
    port().drop(Drop::receive_error, frames());
    complete_in_error(syndrome);
    if (syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR) return;
    state_ = QueueState::error;
    flush_ring();
}

void ReceiveQueue::complete_in_error(std::uint8_t syndrome) {
    Completion completion =
        Completion::error(spec.striding ? Completion::Source::striding : Completion::Source::cyclic, number, syndrome);
    completion.cqe.wqe_counter = htobe16(ring_.consumed);
    if (wq.linked) completion.cqe.wqe_id = htobe16(ring_.linked_);
    finish_descriptor();
    complete(completion);
}

bool ReceiveQueue::work() { return session_ ? watch_lro_session() : flush_ring(); }

bool ReceiveQueue::flush_ring() {
    if (state_ != QueueState::error || !wq.flush_in_error || rmp_) return false;
    const unsigned count = ring_.available(size());
    for (unsigned i = 0; i < count; ++i) complete_in_error(MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
    return count != 0;
}

}  // namespace simcard
