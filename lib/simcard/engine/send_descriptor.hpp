// Turns one send descriptor into frames.
#pragma once

#include <functional>

#include "engine/completion_queue.hpp"

namespace simcard {

struct SqSpec {
    std::shared_ptr<Uar> uar;
    std::shared_ptr<Tis> tis;
    prm::InlineMode min_inline = prm::InlineMode::none;
    bool multi_packet = false;
};

/// Thrown for a descriptor that earns an error completion.
struct DescriptorError {
    std::uint8_t syndrome;
    std::string reason;
};

class DescriptorReader {
public:
    static constexpr unsigned segment_size = 16;

    DescriptorReader(const Object& queue, const SqSpec& spec, const ProtectionDomain& pd)
        : queue_{queue}, spec_{spec}, pd_{pd} {}
    /// `descriptor` is all of it, in one piece.
    void send(Bytes descriptor);

private:
    void send_one(bool segmented);
    void send_many();
    void send_equal_lengths();
    void append(Bytes data);
    /// Adds the data segment at the front of `rest_` to the frame. True if it was inline.
    bool append_segment();
    bool has_minimum_inline(std::size_t inlined);
    void finish_frame();
    void emit(Bytes frame);

    const Object& queue_;
    const SqSpec& spec_;
    const ProtectionDomain& pd_;
    mlx5_wqe_eth_seg ethernet_{};
    Bytes rest_;
    std::vector<std::uint8_t> frame_;
};

}  // namespace simcard
