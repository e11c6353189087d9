// Writes completions, full or compressed, and raises their events.
#pragma once

#include <infiniband/mlx5dv.h>

#include "engine/event_queue.hpp"

namespace simcard {

/// What a compressed entry holds beside the byte count.
enum class MiniFormat : std::uint8_t { hash, checksum, tag_and_stride, checksum_and_stride, headers_and_stride };

/// Bytes of a CQE that mlx5dv.h leaves unnamed.
namespace cqe_byte {
inline constexpr unsigned tunnel = 0, hash = 12, hash_type = 16, checksum = 20, lro_segments = 32, metadata = 36;
}
inline std::uint8_t* raw(mlx5_cqe64& cqe) { return reinterpret_cast<std::uint8_t*>(&cqe); }

struct CqSpec {
    Region ring, record;
    unsigned log_size = 0, entry_size = 64;
    std::shared_ptr<Uar> uar;
    std::shared_ptr<EventQueue> eq;
    bool ignore_overrun = false, collapsed = false;
    bool compress = false, enhanced = false;
    MiniFormat mini_format = MiniFormat::hash;
};

struct Completion {
    enum class Source : std::uint8_t { send, cyclic, striding };
    mlx5_cqe64 cqe{};  // op_own holds the opcode only
    Source source = Source::send;
    std::uint32_t queue = 0;

    static Completion error(Source source, std::uint32_t queue, std::uint8_t syndrome);
    unsigned opcode() const { return cqe.op_own >> 4; }
};

class CompletionQueue : public ObjectOf<Kind::cq> {
public:
    CompletionQueue(Owner owner, CqSpec cq_spec);
    ~CompletionQueue() override;

    Completion& add() { return pending_.emplace_back(); }
    Completion& add(const Completion& completion) { return pending_.emplace_back(completion); }
    bool has_room(unsigned count) const;
    bool has_pending() const { return !pending_.empty(); }
    /// Writes what has been added, and raises an event if the queue is armed.
    void flush();
    /// The program stored `word` at the UAR's CQ doorbell.
    void arm(std::uint32_t word);
    /// Whether the program has asked for an event that is yet to come.
    bool armed() const;
    std::uint32_t consumer_index() const { return broken ? 0 : spec.record.word(0) & index_mask; }
    std::uint32_t producer_index() const { return produced_ & index_mask; }

    const CqSpec spec;
    bool serves_program = false;
    bool record_is_watched = false;
    /// Overrun, or unmapped: it takes no more entries.
    bool broken = false;

private:
    static constexpr std::uint32_t index_mask = 0xffffff;

    std::uint32_t size() const { return 1U << spec.log_size; }
    std::uint8_t* slot(std::uint32_t index) const;
    void write_slot(std::uint32_t index, const void* entry, bool publishes);
    void write_full(Completion completion);
    void write_basic_session(std::span<const Completion> run);
    void write_enhanced_block(std::span<const Completion> run);
    void write_mini(const Completion& completion, std::uint8_t* mini) const;
    std::size_t write_next(std::span<const Completion> rest);
    bool may_follow(const Completion& previous, const Completion& next) const;
    std::size_t run_length(std::span<const Completion> rest, std::size_t limit);
    void check_slot_is_invalid();
    void overrun();
    void raise_completion_event();

    std::vector<Completion> pending_;
    std::uint32_t produced_ = 0;
    unsigned events_ = 0;
    std::optional<Completion> previous_;  // enhanced layout: the last entry, if a block may follow it
    std::optional<std::uint32_t> armed_;
    bool stale_slot_reported_ = false;
};

}  // namespace simcard
