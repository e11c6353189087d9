// What the kinds of receive ring share: plain, scattered, split and striding.
#pragma once

#include <millrace/detail/queue_slot.hpp>
#include <millrace/packet_pool.hpp>

#include "datapath/region_table.hpp"
#include "datapath/rx_completions.hpp"
#include "datapath/rx_fields.hpp"
#include "datapath/simd.hpp"
#include "prm/wqe.hpp"

namespace millrace::mlx5 {

using detail::BurstFunction;
using detail::QueueSlot;

/// One of the queues that draw on a shared ring. The user index of its completions is its place among them.
struct Sharer {
    static constexpr unsigned most = 1024;

    QueueSlot* slot = nullptr;
    std::uint16_t port = 0;
    QueueHealth health;
};

struct RxRingSetup {
    RxCompletions completions;
    RxFields fields;
    void* wqes;
    be32* doorbell_record;
    std::uint32_t wqe_count;
    PacketPool* pool;
    be32 key;                              // of the memory that frames land in
    const RegionTable* regions = nullptr;  // in its place, for a pool without a regular_range()
    QueueSlot* slot = nullptr;             // where LRO counts
    Sharer* sharers = nullptr;
};

class RxRing {
public:
    /// `may_vectorise` allows the vector path, where the CPU and the queue's settings do too.
    RxRing(const RxRingSetup& setup, bool may_vectorise) noexcept;
    virtual ~RxRing() = default;

    virtual BurstFunction burst() const noexcept = 0;
    /// The same, and then a check in software of the checksums that the card found fault with.
    BurstFunction confirming_burst() noexcept;
    virtual const char* mode() const noexcept = 0;
    /// The longest frame that it can deliver.
    virtual std::uint32_t frame_room() const noexcept = 0;
    /// Gives buffers to a queue that has none. False if the pool had too few; receive then goes on trying.
    virtual bool post_buffers(QueueSlot& slot) noexcept = 0;

    /// Once the card can reach no buffer: counts unread packets under `reason`, and frees the buffers.
    void discard(QueueSlot& slot, DropReason reason) noexcept;
    /// The same once the card has reset the queue, which then starts from its first WQE.
    void clear(QueueSlot& slot, DropReason reason) noexcept;

    /// Whether the card is without a buffer, so that no completion can come until a burst finds some.
    bool starved() const noexcept { return posted == consumed; }

    /// Deals with the error completion in front. False if it has failed the queue.
    bool skip_error(QueueSlot& slot, const prm::Cqe& cqe) noexcept;

    /// Finishes packets that LRO has merged, and gives those of a shared ring to their queues.
    void add_extras(const prm::Cqe* cqes, Mbuf* const* packets, std::size_t count) const noexcept;

    /// Ends a burst. The card may fill a new buffer at once, so there must be room for its completion first.
    unsigned finish(QueueSlot& slot, unsigned packets, std::uint64_t bytes) const noexcept {
        completions.ring.give_back();
        slot.packets.add(packets);
        slot.bytes.add(bytes);
        return packets;
    }

    void finish_scalar(QueueSlot& slot, unsigned packets, std::uint64_t bytes) const noexcept {
        slot.slow_path.add(finish(slot, packets, bytes));
    }

    /// Receive has no doorbell: the card reads this doorbell record when a frame arrives. A buffer's last owner may
    /// only just have read it, so loads too must be done by then.
    void publish() const noexcept {
        before_giving_back();
        write_doorbell_record(doorbell_record, posted & 0xffff);
    }

    /// For WQEs that have just been pointed at buffers, as if those were regular.
    void look_up(prm::DataSegment* wqes, Mbuf* const* buffers, std::size_t count) const noexcept {
        if (regions != nullptr) [[unlikely]] {
            write_keys(*pool, wqes, buffers, count);
        }
    }

    template <typename Ring>
    static Ring& of(QueueSlot& slot) noexcept {
        return static_cast<Ring&>(*static_cast<RxRing*>(slot.state));
    }

    QueueHealth health;
    std::uint32_t posted = 0;  // these count WQEs
    std::uint32_t consumed = 0;
    std::uint32_t wqe_mask;
    be32 key;
    be32* doorbell_record;
    PacketPool* pool;
    RxFields fields;
    RxCompletions completions;
    const RegionTable* regions;
    const bool vector;
    /// Of a shared ring: what is received now is thrown away, and counts as lost to a stop.
    bool draining = false;

protected:
    void write_keys(const PacketPool& from, prm::DataSegment* wqes, Mbuf* const* buffers,
                    std::size_t count) const noexcept;

private:
    virtual void free_buffers() noexcept = 0;
    Sharer& sharer_of(const prm::Cqe& cqe) const noexcept { return sharers_[cqe.user_index % Sharer::most]; }
    static unsigned receive_and_confirm(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept;

    BurstFunction unconfirmed_burst_ = nullptr;
    QueueSlot* const own_slot_;
    Sharer* const sharers_;
};

}  // namespace millrace::mlx5
