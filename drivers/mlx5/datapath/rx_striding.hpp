// A receive ring whose every WQE is one large buffer, which the card fills with frames stride after stride. That
// saves it a descriptor fetch for each. Short frames are copied out; longer ones are attached to a header.
#pragma once

#include "datapath/rx_ring.hpp"
#include "datapath/stride_buffers.hpp"

namespace millrace::mlx5 {

struct StrideShape {
    unsigned log_stride_bytes;
    unsigned log_strides;  // in a WQE

    std::size_t wqe_bytes() const noexcept { return std::size_t{1} << (log_stride_bytes + log_strides); }
};

class StridingRing final : public RxRing {
public:
    /// Frames of up to `copy_limit` bytes are copied. The vector path is for when every frame fits a pool buffer.
    StridingRing(const RxRingSetup& setup, StrideShape shape, unsigned copy_limit, StrideBuffers& buffers,
                 bool may_vectorise);

    BurstFunction burst() const noexcept override;
    const char* mode() const noexcept override { return vector ? "Striding " MILLRACE_VECTOR_MODE : "Striding"; }
    std::uint32_t frame_room() const noexcept override;
    bool post_buffers(QueueSlot& slot) noexcept override;
    /// Lets a frame that can be neither attached nor copied into one buffer be copied into several.
    void allow_chains() noexcept { may_chain_ = true; }

private:
    static unsigned receive(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;
    static unsigned receive_vector(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;
    unsigned receive_ready(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;
    std::size_t place_frames(QueueSlot& slot, std::span<Mbuf*> headers, std::uint64_t& bytes) noexcept;

    bool has_work(QueueSlot& slot) noexcept {
        return !health.failed() && (!starved() || post_buffers(slot)) && completions.ready();
    }
    void fail() noexcept;
    enum class Outcome : std::uint8_t { delivered, dropped, waits };
    Outcome take_frame(QueueSlot& slot, const prm::Cqe& cqe, std::uint32_t end, Mbuf*& packet) noexcept;
    bool copy_to_chain(Mbuf& head, std::uint32_t length) noexcept;
    bool place(Mbuf& packet, std::uint32_t length, std::uint32_t end) noexcept;
    bool attach(Mbuf& packet, std::uint32_t length, std::uint32_t end) noexcept;
    StrideBuffers::Buffer*& current() noexcept { return posted_buffers_[consumed & wqe_mask]; }
    void next_wqe() noexcept;
    void leave_current() noexcept;
    void post(std::uint32_t place) noexcept;
    void free_buffers() noexcept override;

    // In the WQE being read:
    std::uint32_t offset_ = 0;                // of the next stride
    std::int32_t unclaimed_from_ = 0;         // where the last attached packet's room ends
    std::uint32_t attached_ = 0;              // packets
    StrideBuffers::Buffer* spare_ = nullptr;  // its replacement, secured before any is attached

    std::uint32_t wqe_bytes_;
    std::uint32_t log_stride_bytes_;
    std::uint32_t copy_room_;
    std::uint32_t copy_limit_;
    std::uint16_t charge_;
    bool may_chain_ = false;
    prm::StridingWqe* wqes_;
    StrideBuffers& buffers_;
    std::vector<StrideBuffers::Buffer*> posted_buffers_;
};

}  // namespace millrace::mlx5
