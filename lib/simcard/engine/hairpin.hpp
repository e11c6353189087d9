// Hairpin queues: a receive queue that hands its frames to a send queue, through the card's own memory.
#pragma once

#include <deque>

#include "engine/receive_queue.hpp"

namespace simcard {

class HairpinQueue : public Object {
public:
    struct Peer {
        unsigned vhca = 0;
        std::uint32_t number = 0;
    };

    using Object::Object;
    /// A modify command. The one that makes it ready names the peer.
    void move(QueueState from, QueueState to, Peer named);

    QueueState state = QueueState::reset;

protected:
    /// Null unless both are ready, and each names the other.
    HairpinQueue* partner() const;

private:
    HairpinQueue* find(Peer named) const;

    Peer peer_;
};

class HairpinSq : public HairpinQueue {
public:
    HairpinSq(Owner owner, std::shared_ptr<Tis> tis);
    ~HairpinSq() override;

    /// Sends what waits. True if there was work.
    bool work();

private:
    friend class HairpinRq;
    struct Waiting {
        std::vector<std::uint8_t> frame;
        std::uint32_t metadata;
    };

    const std::shared_ptr<Tis> tis_;  // Linux gives none
    std::deque<Waiting> waiting_;
    std::size_t bytes_ = 0;
};

class HairpinRq : public HairpinQueue, public Receiver {
public:
    HairpinRq(Owner owner, unsigned log_bytes, unsigned log_packets, std::shared_ptr<QueueCounter> counter)
        : HairpinQueue{owner, Kind::rq},
          Receiver{number, uid != 0},
          most_bytes_{std::size_t{1} << log_bytes},
          most_frames_{std::size_t{1} << log_packets},
          counter_{std::move(counter)} {}

    bool can_take(std::size_t length) override;
    void deliver(const Arrival& arrival) override;

private:
    const std::size_t most_bytes_, most_frames_;
    const std::shared_ptr<QueueCounter> counter_;
};

}  // namespace simcard
