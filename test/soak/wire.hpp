// Sees that each frame leaves whole, in its queue's order, and at most once.
#pragma once

#include <deque>

#include "soak/card.hpp"
#include "soak/choices.hpp"

namespace soak {

/// Of a frame: where its send queue's number is.
inline constexpr unsigned sender_byte = 11;
/// Those of frames that did not arrive first.
inline constexpr std::uint64_t own_numbers = std::uint64_t{1} << 60;

class Wire {
public:
    explicit Wire(Card& card) : card_{card} {}

    void expect(unsigned queue, const Label& label, bool with_tag) { sent_[queue].emplace_back(label, with_tag); }

    /// Is shown each frame first, and says whether it was its own.
    std::function<bool(Bytes)> other_sender;

    void collect() {
        for (Bytes frame; !(frame = card_.collect()).empty(); ++collected_) {
            if (other_sender && other_sender(frame)) continue;
            const Label label = label_of(frame);
            const unsigned queue = frame[sender_byte];
            require(queue < most_queues, "frame {} left with a damaged address", label.number);
            auto& sent = sent_[queue];
            while (!sent.empty() && sent.front().first != label) sent.pop_front();  // audit() counts those
            require(!sent.empty(), "frame {} left queue {} out of order, or twice", label.number, queue);
            maker_.check(frame, label, sent.front().second, queue);
            sent.pop_front();
        }
    }

    /// Once the port has stopped, with what it counts as sent and as lost to stops.
    void audit(std::uint64_t sent, std::uint64_t stopped) {
        // What the card had sent of a descriptor that failed, or had not reported when a stop gave up.
        constexpr unsigned most_in_descriptor = 58;
        collect();
        const std::uint64_t left = collected_ + Card::dropped(Drop::wire_full) - lost_at_first_;
        const std::uint64_t in_doubt = (most_in_descriptor - 1) * (Card::struck(Fault::tx_error) - errors_at_first_);
        require(left >= sent && left <= sent + in_doubt + stopped, "{} frames left, and {} count as sent", left, sent);
        sent_ = {};
    }

private:
    Card& card_;
    FrameMaker maker_;
    std::array<std::deque<std::pair<Label, bool>>, most_queues> sent_;
    std::uint64_t collected_ = 0;
    const std::uint64_t lost_at_first_ = Card::dropped(Drop::wire_full);
    const std::uint64_t errors_at_first_ = Card::struck(Fault::tx_error);
};

}  // namespace soak
