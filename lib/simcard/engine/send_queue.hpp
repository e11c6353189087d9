// Follows a program's doorbells through its send ring.
#pragma once

#include "engine/send_descriptor.hpp"
#include "engine/work_queue.hpp"

namespace simcard {

class SendQueue : public WorkQueue {
public:
    static constexpr Kind object_kind = Kind::sq;
    /// The send side of a queue pair is the same, under another kind.
    SendQueue(Owner owner, Kind queue_kind, WqSpec wq_spec, SqSpec sq_spec);
    ~SendQueue() override;

    /// The program stored `first_words` of a descriptor at the doorbell register of `uar_page`.
    void ring(std::uint32_t uar_page, const mlx5_wqe_ctrl_seg& first_words);
    /// The next bytes of BlueFlame's copy of that descriptor.
    void take_copy(Bytes second_words);
    bool work() override;
    bool has_backlog() const {
        return state_ == QueueState::ready && ((posted_ != consumed && !due()) || wq.cq->has_pending());
    }
    std::optional<std::int64_t> due() const override { return halted_ ? std::nullopt : reader_.pacer.due; }
    /// By its place in the function's table.
    void set_rate(unsigned index);
    /// With exact doorbells, a violation if descriptors wait for a doorbell.
    void check_rung(std::string_view when);

    const SqSpec spec;

private:
    std::uint16_t read_record();
    bool accept_record(std::uint16_t record);
    void watch_record();
    const mlx5_wqe_ctrl_seg& control(std::uint16_t index) const;
    Bytes fetch(unsigned segments);
    /// False if it must wait.
    bool execute_next();
    void complete_descriptor(Completion completion, std::uint16_t index, const mlx5_wqe_ctrl_seg& head);
    void changed_state(QueueState from) override;

    DescriptorReader reader_;
    std::uint16_t posted_ = 0, last_rung_ = 0;
    /// What the record held when the queue became ready. The card reads it only after a doorbell.
    std::optional<std::uint16_t> stale_record_;
    std::int64_t unrung_since_ = 0;
    std::array<std::uint8_t, limits::send_wqe_bytes> unwrapped_{};
};

}  // namespace simcard
