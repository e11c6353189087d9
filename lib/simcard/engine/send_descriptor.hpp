// Turns one send descriptor into frames.
#pragma once

#include <functional>

#include "engine/pacer.hpp"
#include "engine/work_queue.hpp"
#include "packet/headers.hpp"

namespace simcard {

struct SqSpec {
    std::shared_ptr<Uar> uar;
    std::shared_ptr<Tis> tis;  // null for a queue that sends no frames
    prm::InlineMode min_inline = prm::InlineMode::none;
    bool multi_packet = false, takes_umr = false;
};

/// Thrown for a descriptor that earns an error completion.
struct DescriptorError {
    std::uint8_t syndrome;
    std::string reason;
};

inline constexpr std::uint8_t malformed = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;

template <typename Pattern, typename... Arguments>
void expect(bool condition, std::uint8_t syndrome, const Pattern& reason, const Arguments&... arguments) {
    if (!condition) throw DescriptorError{syndrome, format(reason, arguments...)};
}

class DescriptorReader {
public:
    static constexpr unsigned segment_size = 16;

    DescriptorReader(const WorkQueue& queue, const SqSpec& spec) : queue_{queue}, spec_{spec} {}
    /// `descriptor` is all of it, in one piece. False if the pacer has held it up; the next call then goes on with it.
    bool send(Bytes descriptor);
    /// Forgets a descriptor that was held up.
    void start_afresh();

    Pacer pacer;
    /// When the last descriptor's last frame left; 0 if it had none.
    std::int64_t left_at = 0;

private:
    void execute(Bytes descriptor);
    void wait_on_time(Bytes descriptor);
    void send_one(bool segmented);
    void send_many();
    void send_equal_lengths();
    void append(Bytes data);
    /// Adds the data segment at the front of `rest_` to the frame. True if it was inline.
    bool append_segment();
    bool has_minimum_inline(std::size_t inlined);
    void finish_frame();
    const Parser& parser() const;
    void emit(Bytes frame);

    const WorkQueue& queue_;
    const SqSpec& spec_;
    mlx5_wqe_eth_seg ethernet_{};
    Bytes rest_;
    std::vector<std::uint8_t> frame_;
    unsigned frames_seen_ = 0, frames_sent_ = 0;  // of this descriptor
};

}  // namespace simcard
