// Puts frames into the buffers that a program has posted.
#pragma once

#include "engine/lro_session.hpp"
#include "engine/work_queue.hpp"

namespace simcard {

struct RqSpec {
    bool strip_vlan = false, keep_fcs = false, pad_end = false;
    bool striding = false, two_byte_shift = false;
    unsigned log_strides = 0, log_stride_size = 0;
    std::shared_ptr<QueueCounter> counter;
};

/// What a TIR delivers to: a ring, or a hairpin queue.
class Receiver {
public:
    Receiver(std::uint32_t own_number, bool of_program) : rq_number{own_number}, serves_program{of_program} {}
    virtual ~Receiver() = default;

    /// Whether a frame of this length would find room.
    virtual bool can_take(std::size_t length) = 0;
    virtual void deliver(const Arrival& arrival) = 0;

    const std::uint32_t rq_number;
    const bool serves_program;
};

/// An RQ; or an RMP, which has only a ring, for RQs that have none.
class ReceiveQueue final : public WorkQueue, public Receiver {
public:
    static constexpr Kind object_kind = Kind::rq;
    /// With an RMP, the specs describe its ring.
    ReceiveQueue(Owner owner, Kind queue_kind, WqSpec wq_spec, RqSpec rq_spec, std::shared_ptr<ReceiveQueue> rmp = {});

    bool can_take(std::size_t length) override;
    void deliver(const Arrival& arrival) override;
    bool work() override;
    void close_lro_session();

    RqSpec spec;

private:
    /// Descriptors that the program has posted and the card has not used up.
    unsigned available(unsigned wanted);
    unsigned strides_for(std::size_t length) const;
    bool needs_filler(std::size_t length) const;
    std::uint16_t current() const { return wq.linked ? ring_.linked_ : ring_.consumed; }
    void finish_descriptor();
    std::span<const mlx5_wqe_data_seg> segments() const;
    /// How many are in the packet that is being placed.
    unsigned frames() const { return session_ ? session_->segments : 1; }
    void count_delivery() { (is_programs ? counters_.delivered : port().counters.to_kernel).add_alone(frames()); }
    void drop(Drop reason) const { port().drop(is_programs ? reason : Drop::kernel_busy, frames()); }
    void place(const Arrival& arrival);
    bool watch_lro_session();
    bool flush_ring();
    /// Queues a completion, and returns it for the caller to add the length and place.
    mlx5_cqe64& complete_arrival(const Arrival& arrival);
    bool strips(Bytes frame) const;
    Bytes as_stored(Bytes frame);
    bool scatter(Bytes data, std::uint64_t offset);
    void fill_striding(Bytes data, const Arrival& arrival);
    void complete_strides(const Arrival& arrival, std::uint32_t byte_count, unsigned strides);
    void fail(std::uint8_t syndrome, std::string_view reason);
    void complete_in_error(std::uint8_t syndrome);
    void changed_state(QueueState from) override;

    const std::shared_ptr<ReceiveQueue> rmp_;
    /// This, or the RMP. It has the place in the ring.
    ReceiveQueue& ring_ = rmp_ ? *rmp_ : *this;
    std::uint16_t posted_ = 0, linked_ = 0;
    std::uint32_t next_stride_ = 0;
    std::optional<LroSession> session_;
    std::optional<std::int64_t> session_idle_since_;
    std::vector<std::uint8_t> edited_;
};

}  // namespace simcard
