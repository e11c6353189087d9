#include "queues/shared_rings.hpp"

namespace millrace::mlx5 {

class SharedRings::Ring {
public:
    Ring(const QueueParts& parts, const detail::QueueSetup& setup, const ReceiveShape& shape)
        : source{parts, setup, shape, sharers_.data()},
          likeness_{likeness_of(setup, shape)},
          burst_{source.ring().confirming_burst()} {
        own_slot_.state = &source.ring();
    }
    ~Ring() { source.ring().discard(own_slot_, DropReason::queue_stopped); }

    /// A queue keeps its user index for good, as its completions may outlast it.
    unsigned admit(const Context& context, const detail::QueueSetup& setup, const ReceiveShape& shape) {
        if (likeness_of(setup, shape) != likeness_) {
            throw Error{EINVAL,
                        format("{}: receive queue {} of port {} is unlike those that it is to share with",
                               context.name(), setup.index, setup.port),
                        "give them the same pools, descriptors, offloads, RSS and MTU"};
        }
        const auto found = std::ranges::find_if(
            sharers_, [&](const Sharer& each) { return each.slot == nullptr || each.slot == &setup.slot; });
        if (found == sharers_.end()) {
            throw Error{ENOSPC, format("{}: {} queues share this ring already", context.name(), Sharer::most),
                        "spread them over more rings"};
        }
        if (found->slot == nullptr) found->slot = &setup.slot;
        if (found->port != setup.port) found->port = setup.port;
        return found - sharers_.begin();
    }
    QueueHealth& health_of(unsigned user_index) noexcept { return sharers_[user_index].health; }

    void note_start(const Context& context) {
        const std::lock_guard lock{mutex_};
        if (running_ == 0 && source.ring().starved() && !source.post_buffers(own_slot_)) throw source.shortage(context);
        ++running_;
    }

    /// An RMP cannot be reset, so after the last stop it is read to its end.
    void note_stop() noexcept {
        const std::lock_guard lock{mutex_};
        if (--running_ != 0) return;
        source.ring().draining = true;
        Mbuf* packets[32];
        while (const unsigned count = burst_(own_slot_, packets, std::size(packets))) free_packets({packets, count});
        source.ring().draining = false;
    }

    /// Packets count for the queue that they came to, and a lack of buffers for the one that was polled.
    static unsigned receive(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
        auto& ring = *static_cast<Ring*>(slot.state);
        const std::uint64_t lacked = ring.own_slot_.no_buffers.get();
        count = ring.burst_(ring.own_slot_, packets, count);
        slot.no_buffers.add(ring.own_slot_.no_buffers.get() - lacked);
        return count;
    }

private:
    using Likeness = std::tuple<const PacketPool*, unsigned, unsigned, std::uint64_t, bool, Lro, std::vector<WqePart>>;
    static Likeness likeness_of(const detail::QueueSetup& setup, const ReceiveShape& shape) {
        return {setup.pool, shape.wqes, shape.segments, rx_flags_for(setup), shape.waitable, shape.lro, shape.split};
    }

    QueueSlot own_slot_;
    std::array<Sharer, Sharer::most> sharers_;

public:
    RxSource source;

private:
    const Likeness likeness_;
    const BurstFunction burst_;
    std::mutex mutex_;
    unsigned running_ = 0;
};

class SharedRings::Member final : public RxQueue {
public:
    Member(const PortParts& parts, const detail::QueueSetup& setup, const ReceiveShape& shape,
           const std::shared_ptr<Ring>& ring, unsigned user_index, AfterOutage after_outage)
        : RxQueue{parts, setup, {ring, &ring->source}, std::move(after_outage)},
          ring_{*ring},
          health_{ring->health_of(user_index)},
          rq_{parts.backend.create_sharing_queue(ring->source.queue(), shape, user_index)} {}

    BurstFunction start() override {
        ring_.note_start(context_);
        try {
            rq_->open = true;
            health_.recover();
            renew(DropReason::queue_stopped);
            renew_for_start();
        } catch (...) {
            rq_->open = false;
            ring_.note_stop();
            throw;
        }
        slot_.state = &ring_;
        return Ring::receive;
    }

    void stop() noexcept override {
        rq_->open = false;
        renew_for_stop();
        ring_.note_stop();
        after_outage_(nullptr);
    }

    std::string mode() const override { return "Shared " + RxQueue::mode(); }
    void abandon() noexcept override {}
    WorkQueue& work_queue() const noexcept override { return *rq_; }

private:
    QueueHealth& health() const noexcept override { return health_; }
    void clear(DropReason /*reason*/) noexcept override {}
    void restock() noexcept override { after_outage_(nullptr); }

    Ring& ring_;
    QueueHealth& health_;
    const std::unique_ptr<SharingQueue> rq_;
};

std::unique_ptr<RxQueue> SharedRings::create_queue(const QueueParts& parts, const detail::QueueSetup& setup,
                                                   const ReceiveShape& shape, RxQueue::AfterOutage after_outage) {
    const std::lock_guard lock{mutex_};
    std::shared_ptr<Ring> ring = rings_[*setup.shared].lock();
    if (!ring) {
        if (!backend_) backend_ = make_devx_backend(parts.environment, parts.context, parts.capabilities, false, {});
        const QueueParts lasting{{parts.environment, parts.context, parts.capabilities, parts.arguments, *backend_, -1},
                                 parts.keys};
        rings_[*setup.shared] = ring = std::make_shared<Ring>(lasting, setup, shape);
    }
    // The poller may outlast this port's alarm, so the port's thread finds a failure on its next round.
    PortParts unalarmed = parts;
    unalarmed.alarm_fd = -1;
    const unsigned user_index = ring->admit(parts.context, setup, shape);
    return std::make_unique<Member>(unalarmed, setup, shape, ring, user_index, std::move(after_outage));
}

}  // namespace millrace::mlx5
