#include "engine/hairpin.hpp"

#include "engine/switch.hpp"

namespace simcard {

HairpinQueue* HairpinQueue::find(Peer named) const {
    const Function* const other = function.port_switch.on_this_card(named.vhca);
    const Kind wanted = kind == Kind::rq ? Kind::sq : Kind::rq;
    return other != nullptr ? dynamic_cast<HairpinQueue*>(other->lookup(wanted, named.number)) : nullptr;
}

void HairpinQueue::move(QueueState from, QueueState to, Peer named) {
    check_move(*this, state, from, to);
    if (from == QueueState::reset && to == QueueState::ready) {
        firmware_requires(find(named) != nullptr, prm::Status::bad_resource,
                          "function {} of this card has no hairpin queue {:#x}", named.vhca, named.number);
        peer_ = named;
    }
    state = to;
}

HairpinQueue* HairpinQueue::partner() const {
    HairpinQueue* const other = state == QueueState::ready ? find(peer_) : nullptr;
    return other != nullptr && other->state == QueueState::ready && other->find(other->peer_) == this ? other : nullptr;
}

HairpinSq::HairpinSq(Owner owner, std::shared_ptr<Tis> tis) : HairpinQueue{owner, Kind::sq}, tis_{std::move(tis)} {
    function.hairpin_queues.push_back(this);
}

HairpinSq::~HairpinSq() {
    for (; !waiting_.empty(); waiting_.pop_front()) port().drop(Drop::queue_not_ready);
    std::erase(function.hairpin_queues, this);
}

// A frame that comes back to this queue waits for the next round.
bool HairpinSq::work() {
    std::size_t sent = 0;
    for (const std::size_t most = waiting_.size();
         sent < most && function.port_switch.port_for(tis_.get()).can_transmit(); ++sent) {
        const Waiting next = std::move(waiting_.front());
        waiting_.pop_front();
        bytes_ -= next.frame.size();
        function.port_switch.send(function, next.frame, {tis_.get(), number, next.metadata});
    }
    return sent != 0;
}

bool HairpinRq::can_take(std::size_t length) {
    const auto* const sender = static_cast<const HairpinSq*>(partner());
    return sender != nullptr && sender->waiting_.size() < most_frames_ && sender->bytes_ + length <= most_bytes_;
}

// Register B of the receive side becomes register A of the send side.
void HairpinRq::deliver(const Arrival& arrival) {
    auto* const sender = static_cast<HairpinSq*>(partner());
    if (sender == nullptr) return port().drop(Drop::queue_not_ready);
    if (!can_take(arrival.frame.size())) {
        if (counter_) ++counter_->out_of_buffer;
        return port().drop(Drop::out_of_buffer);
    }
    sender->waiting_.push_back({{arrival.frame.begin(), arrival.frame.end()}, arrival.metadata});
    sender->bytes_ += arrival.frame.size();
    function.port_switch.intake.note_hairpin(*sender);
}

}  // namespace simcard
