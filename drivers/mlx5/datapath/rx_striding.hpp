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
    /// Frames of up to `copy_limit` bytes are copied.
    StridingRing(const RxRingSetup& setup, StrideShape shape, unsigned copy_limit, StrideBuffers& buffers);

    BurstFunction burst() const noexcept override { return receive; }
    const char* mode() const noexcept override { return "Striding"; }
    std::uint32_t frame_room() const noexcept override;
    bool post_buffers(QueueSlot& slot) noexcept override;

private:
    static constexpr unsigned header_batch = 32;

    static unsigned receive(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;
    Mbuf* take_frame(QueueSlot& slot, const prm::Cqe& cqe, std::uint32_t length, std::uint32_t end) noexcept;
    bool attach(Mbuf& packet, std::uint32_t length, std::uint32_t end) noexcept;
    StrideBuffers::Buffer*& current() noexcept { return posted_buffers_[consumed & wqe_mask]; }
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
    std::uint32_t headers_left_ = 0;
    std::uint16_t charge_;
    prm::StridingWqe* wqes_;
    StrideBuffers& buffers_;
    std::vector<StrideBuffers::Buffer*> posted_buffers_;
    Mbuf* headers_[header_batch]{};
};

}  // namespace millrace::mlx5
