#include "engine/send_queue.hpp"

#include "engine/switch.hpp"

namespace simcard {
namespace {

/// Long enough for a thread that lost its core between the record and the doorbell.
constexpr std::int64_t doorbell_patience = 5 * second;

unsigned segments_of(const mlx5_wqe_ctrl_seg& control) { return be32toh(control.qpn_ds) & 0xff; }
std::uint16_t index_of(const mlx5_wqe_ctrl_seg& control) { return be32toh(control.opmod_idx_opcode) >> 8; }
unsigned blocks_of(const mlx5_wqe_ctrl_seg& control) { return std::max(1U, (segments_of(control) + 3) / 4); }

}  // namespace

SendQueue::SendQueue(Owner owner, Kind queue_kind, WqSpec wq_spec, SqSpec sq_spec)
    : WorkQueue{owner, queue_kind, std::move(wq_spec)}, spec{std::move(sq_spec)}, reader_{*this, spec} {
    check_parameter(wq.log_stride == MLX5_SEND_WQE_SHIFT, "a send queue's log_wq_stride is 6, not {}", wq.log_stride);
    check_parameter(spec.min_inline <= prm::InlineMode::tcp_udp, "min_wqe_inline_mode {} is unknown", spec.min_inline);
}

SendQueue::~SendQueue() {
    if (state_ == QueueState::ready) check_rung("it was destroyed");
}

void SendQueue::set_rate(unsigned index) {
    check_parameter(index == 0 || (index < limits::rates && function.rates[index] != 0), "rate limit {} is not set",
                    index);
    reader_.pacer.set_rate(function.rates[index]);
}

void SendQueue::changed_state(QueueState from) {
    reader_.start_afresh();
    if (from == QueueState::ready) check_rung("it was stopped");
    if (from != QueueState::reset) return;
    posted_ = 0;
    unrung_since_ = 0;
    if (!halted_) stale_record_ = wq.record.word(MLX5_SND_DBR);
}

std::uint16_t SendQueue::read_record() {
    const auto record = static_cast<std::uint16_t>(wq.record.word(MLX5_SND_DBR));
    if (record == stale_record_) return posted_;
    stale_record_.reset();
    return record;
}

bool SendQueue::accept_record(std::uint16_t record) {
    const auto ahead = static_cast<std::uint16_t>(record - consumed);
    if (ahead > size() || ahead < static_cast<std::uint16_t>(posted_ - consumed)) {
        // A program that is recovering may zero the record before it resets the queue.
        if (state_ == QueueState::error) return false;
        halt(
            format("the doorbell record of {} says {} blocks were posted, but the card has finished {} and the ring "
                   "holds {}; wait for completions before reusing a slot, and restart from 0 after a reset",
                   name(), record, consumed, size()));
        return false;
    }
    if (posted_ == consumed) reader_.pacer.wake();
    remember_posted(posted_, record);
    posted_ = record;
    return true;
}

const mlx5_wqe_ctrl_seg& SendQueue::control(std::uint16_t index) const {
    return *reinterpret_cast<const mlx5_wqe_ctrl_seg*>(wq.ring.at(offset_of(index)));
}

void SendQueue::ring(std::uint32_t uar_page, const mlx5_wqe_ctrl_seg& first_words) {
    counters_.doorbells.add();
    if (halted_) return;
    if (uar_page != spec.uar->number) {
        return halt(
            format("the doorbell of {} was rung on UAR page {:#x}, where the card ignores it; use page {:#x}, "
                   "which the queue was created with",
                   name(), uar_page, spec.uar->number));
    }
    if (state_ == QueueState::reset) {
        return report_violation(port(),
                                format("the doorbell of {} was rung in state RST; move it to RDY first", name()));
    }
    stale_record_.reset();
    unrung_since_ = 0;
    const std::uint16_t record = read_record(), last = index_of(first_words);
    if (state_ == QueueState::ready && record != static_cast<std::uint16_t>(last + blocks_of(control(last)))) {
        return halt(
            format("the doorbell of {} names descriptor {}, but word 1 of its doorbell record says {}; store "
                   "the next free index there first, and ring with the last descriptor",
                   name(), last, record));
    }
    if (state_ == QueueState::ready && std::memcmp(&first_words, &control(last), 8) != 0) {
        return halt(format("the doorbell of {} does not hold the first 8 bytes of descriptor {}", name(), last));
    }
    last_rung_ = last;
    accept_record(record);
}

// The card may execute the copy in place of the ring's descriptor. Linux tests write combining by that, with NOPs of
// which only the copies ask for a completion.
void SendQueue::take_copy(Bytes second_words) {
    if (halted_ || state_ != QueueState::ready || settings().deny_uar_bf) return;
    const mlx5_wqe_ctrl_seg head = control(last_rung_);
    const std::uint8_t copied_flags = second_words[offsetof(mlx5_wqe_ctrl_seg, fm_ce_se) - 8];
    if ((copied_flags & ~head.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) == 0) return;
    while (posted_ != consumed && execute_next()) continue;
    complete_descriptor({.queue = number}, last_rung_, head);
}

void SendQueue::check_rung(std::string_view when) {
    if (!function.sees_doorbells() || halted_ || read_record() == posted_) return;
    halt(
        format("{} had descriptors posted but no doorbell rung when {}; after the record, store the last "
               "descriptor's first 8 bytes to the UAR",
               name(), when));
}

void SendQueue::watch_record() {
    const std::uint16_t record = read_record();
    if (record == posted_) return;
    if (!function.sees_doorbells()) {
        if (accept_record(record)) counters_.doorbells.add();
    } else if (state_ == QueueState::ready) {
        if (unrung_since_ == 0) unrung_since_ = function.round_start();
        if (function.round_start() - unrung_since_ > doorbell_patience * function.bus.traits.slowness)
            check_rung("several seconds had passed");
    }
}

Bytes SendQueue::fetch(unsigned segments) {
    const std::size_t length = segments * DescriptorReader::segment_size;
    for (std::size_t block = 0; block * MLX5_SEND_WQE_BB < length; ++block)
        std::memcpy(&unwrapped_[block * MLX5_SEND_WQE_BB], wq.ring.at(offset_of(consumed + block)), MLX5_SEND_WQE_BB);
    return {unwrapped_.data(), length};
}

void SendQueue::complete_descriptor(Completion completion, std::uint16_t index, const mlx5_wqe_ctrl_seg& head) {
    completion.cqe.sop_drop_qpn = htobe32(be32toh(head.opmod_idx_opcode) << 24 | number);
    completion.cqe.wqe_counter = htobe16(index);
    complete(completion, reader_.left_at);
    counters_.send_completions.add();
}

bool SendQueue::execute_next() {
    const mlx5_wqe_ctrl_seg head = control(consumed);
    const unsigned segments = segments_of(head), waiting = static_cast<std::uint16_t>(posted_ - consumed);
    const unsigned blocks = std::min(blocks_of(head), waiting), mode = head.fm_ce_se >> 2 & 3;
    constexpr unsigned first_error_only = 1, always = 2;
    const auto refuse = [](std::string reason) {
        throw DescriptorError{MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, std::move(reason)};
    };
    Completion completion{.queue = number};
    bool wanted = mode >= always;
    if (state_ == QueueState::error) {
        completion = Completion::error(Completion::Source::send, number, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
        wanted = mode != first_error_only;
    } else {
        try {
            check_unchanged(consumed, blocks);
            if (index_of(head) != consumed) refuse(format("it carries index {}", index_of(head)));
            if (be32toh(head.qpn_ds) >> 8 != number) refuse(format("it names queue {:#x}", be32toh(head.qpn_ds) >> 8));
            if (segments == 0 || segments > 63) refuse(format("its size is {} segments, not 1 to 63", segments));
            if (blocks_of(head) > waiting) refuse("it reaches past the index in the doorbell record");
            if (!due()) {
                counters_.send_descriptors.add();
                counters_.send_descriptor_bytes.add(segments * DescriptorReader::segment_size);
            }
            if (!reader_.send(fetch(segments))) return false;
        } catch (const DescriptorError& error) {
            note_refusal(port(), format("descriptor {} of {} failed with syndrome {:#04x}: {}", consumed, name(),
                                        error.syndrome, error.reason));
            port().drop(Drop::send_error);
            completion = Completion::error(Completion::Source::send, number, error.syndrome);
            wanted = true;
            state_ = QueueState::error;
        }
    }
    if (wanted) complete_descriptor(completion, consumed, head);
    consumed += blocks;
    return true;
}

bool SendQueue::work() {
    if (state_ == QueueState::reset || halted_) return false;
    watch_record();
    if (halted_ || posted_ == consumed || (due() && (due() > instant()))) return false;
    if (is_programs && function.delays_work()) return true;
    const Port& outlet = function.port_switch.port_for(spec.tis.get());
    if (reader_.pacer.has_rate()) reader_.pacer.end_of_turn = function.next_due(this);
    unsigned done = 0;
    for (; posted_ != consumed; ++done) {
        if (state_ == QueueState::error ? !wq.flush_in_error : spec.tis && !outlet.can_transmit()) {
            reader_.pacer.wake();
            break;
        }
        if (!execute_next()) return true;
    }
    return done != 0;
}

}  // namespace simcard
