// Reads a receive queue's completions one packet at a time, however the card compressed them.
//
// Basic layout: a title at slot T stands for N packets and takes N slots. Their mini entries lie in eights at T+1,
// T+8, T+16 and so on. Enhanced layout: a compressed slot is itself an array of up to seven, which takes as many
// slots; its title is the last full completion. In both, the index moves on by one for each packet.
#pragma once

#include "datapath/completion_ring.hpp"

namespace millrace::mlx5 {

/// What the first word of a mini entry holds.
enum class MiniFormat : std::uint8_t { hash, checksum, tag, headers };

struct RxCompletions {
    CompletionRing ring;
    bool enhanced = false;
    MiniFormat format = MiniFormat::hash;
    std::uint32_t minis_left = 0;  // of the open session or block
    std::uint32_t next_mini = 0;
    std::uint32_t last_run = 0;  // of full completions
    // Copies, as their slots go back to the card first.
    prm::Cqe title{};
    alignas(64) prm::MiniCqe minis[prm::MiniCqe::per_slot]{};

    bool written(std::uint32_t position) const noexcept {
        return enhanced ? read_once(ring.at(position).lap) == ring.lap(position) : ring.written(position);
    }
    bool ready() const noexcept { return minis_left != 0 || written(ring.index); }

    /// The next completion, as a full one, or null. It stays the next until pop().
    const prm::Cqe* peek() noexcept {
        if (minis_left == 0) {
            if (!written(ring.index)) return nullptr;
            after_ownership();
            const prm::Cqe& cqe = ring.at(ring.index);
            if (!cqe.is_compressed()) return &cqe;
            open(cqe);
        }
        if (next_mini == prm::MiniCqe::per_slot) load_minis(ring.at(ring.index));
        expand(minis[next_mini]);
        return &title;
    }

    void pop() noexcept {
        prm::Cqe& slot = ring.at(ring.index);
        if (minis_left != 0) {
            --minis_left;
            ++next_mini;
            retire(slot);
        } else if (enhanced) {
            title = slot;
        }
        ++ring.index;
    }

    [[gnu::always_inline]] void open(const prm::Cqe& compressed) noexcept {
        minis_left = packets_in(compressed);
        if (!enhanced) copy_slot(&title, compressed);
        load_minis(enhanced ? compressed : ring.at(ring.index + 1));
    }

    /// A session's slots hold mini entries or old bytes, which could pass for a completion on a later lap. A lap
    /// number comes round again only after 256 laps, so the enhanced layout needs this on few of them.
    void retire(prm::Cqe& slot) const noexcept {
        if (!enhanced) {
            slot.op_own = prm::Cqe::invalid;
        } else if (const std::uint8_t lap = ring.lap(ring.index); lap % 128 == 0) {
            slot.lap = lap;
        }
    }

    [[gnu::always_inline]] void load_minis(const prm::Cqe& slot) noexcept {
        copy_slot(minis, slot);
        next_mini = 0;
    }

    unsigned waiting() const noexcept {
        unsigned count = minis_left;
        while (count <= ring.mask && written(ring.index + count)) {
            after_ownership();
            const prm::Cqe& cqe = ring.at(ring.index + count);
            count += cqe.is_compressed() ? packets_in(cqe) : 1;
        }
        return count;
    }

private:
    std::uint32_t packets_in(const prm::Cqe& compressed) const noexcept {
        return enhanced ? (compressed.op_own >> 4) + 1U : std::uint32_t{compressed.byte_count};
    }

    [[gnu::always_inline]] static void copy_slot(void* to, const prm::Cqe& slot) noexcept {
        std::memcpy(to, &slot, sizeof slot);
    }

    void expand(const prm::MiniCqe& mini) noexcept {
        title.byte_count = mini.byte_count;
        if (format == MiniFormat::hash) [[likely]] {
            title.hash = mini.detail;
            return;
        }
        title.hash = 0;  // the title's is another packet's
        title.hash_type = 0;
        if (format == MiniFormat::headers) title.headers = mini.detail >> 24;
        if (format == MiniFormat::tag) {
            title.flow_tag = (mini.byte_count >> 24) << 16 | mini.detail >> 16;
            title.byte_count = mini.byte_count & 0xffffff;
        }
    }
};

}  // namespace millrace::mlx5
