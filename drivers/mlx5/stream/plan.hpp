// From an application's sizes to strides, descriptors and the places where the card puts each part of a frame.
#pragma once

#include <millrace/stream.hpp>

#include "queues/backend.hpp"

namespace millrace::mlx5 {

enum class StreamMethod : std::uint8_t {
    strides,        // a striding queue over plain memory
    split_strides,  // a striding queue over a key that deals each stride out to the arrays
    // One descriptor for each packet, with a segment for each part. It serves where there is no such key, and for
    // frames longer than a stride, where one short packet would put all that follow out of step with the key.
    scatter,
};

/// Consecutive bytes of each frame. Those of slot n go to `offset + n * pitch` in one of the ring's memories.
struct FramePiece {
    unsigned bytes;
    std::size_t offset;
    unsigned pitch;
    bool is_payload;

    bool discarded() const noexcept { return pitch == 0; }
};

struct PinnedMemory {
    std::byte* start;
    be32 key;
};

/// They are the same unless the payloads have a place of their own.
struct StreamMemories {
    const PinnedMemory& of(const FramePiece& piece) const noexcept { return piece.is_payload ? payloads : rest; }
    std::uint64_t address_of(const FramePiece& piece) const noexcept {
        return reinterpret_cast<std::uintptr_t>(of(piece).start) + piece.offset;
    }

    PinnedMemory payloads, rest;
};

/// The card fills "slots" in order: strides, or with StreamMethod::scatter whole descriptors.
struct StreamPlan {
    /// What a scatter list discards lands at the end of the memory.
    static constexpr unsigned scratch_bytes = 128;

    /// Throws for what the card cannot do. `can_split` says whether it offers keys with repeated blocks.
    StreamPlan(const StreamConfig& config, const Capabilities& card, bool can_split, bool compress);

    /// How many slots a frame takes.
    unsigned slots_for(unsigned frame_bytes) const noexcept {
        return shape.striding ? ((frame_bytes - 1) >> shape.striding->log_stride_bytes) + 1 : 1;
    }

    StreamLayout layout{};
    StreamMethod method;
    ReceiveShape shape{};
    unsigned longest_frame;  // more than layout.frame_bytes where Ethernet pads
    unsigned slots_in_wqe = 1;
    std::uint64_t slots = 0;
    unsigned payload_slot_bytes;
    std::size_t headers_offset;
    std::vector<FramePiece> pieces;

private:
    void choose_strides(const StreamConfig& config, const Capabilities& card);
    void choose_descriptors(const StreamConfig& config, const Capabilities& card);
    void lay_out(const StreamConfig& config);
};

}  // namespace millrace::mlx5
