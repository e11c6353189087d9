// Offers numbered frames, and sees that each arrives whole, in its queue's order, and at most once.
#pragma once

#include "soak/card.hpp"
#include "soak/choices.hpp"

namespace soak {

class Arrivals {
public:
    std::uint64_t offered() const noexcept { return offered_; }
    std::uint64_t delivered() const noexcept { return delivered_; }
    std::uint64_t delivered_bytes() const noexcept { return delivered_bytes_; }
    std::uint64_t next_in_stream() const noexcept { return next_in_stream_; }

    void offer(Label label, unsigned count) {
        while (count-- != 0) {
            label.number = offered_++;
            seen_[label.number % remembered] = false;
            Card::offer(maker_.make(label, label.tagged != 0));
        }
    }

    /// In runs of like frames, which the card may compress.
    void offer_random(Dice& dice, unsigned count, unsigned mtu) {
        while (count != 0) {
            const Shape shape = dice.pick({Shape::udp4, Shape::udp4, Shape::udp6, Shape::tcp4, Shape::not_ip});
            const Label label{
                .length = static_cast<std::uint16_t>(random_length(dice, shape, mtu)),
                .shape = shape,
                .addressee = dice.one_in(16) ? dice.pick({Addressee::everyone, Addressee::stranger}) : Addressee::port,
                .lane = static_cast<std::uint8_t>(dice.below(lanes)),
                .tagged = dice.one_in(6)};
            const unsigned run = std::min(count, dice.between(1, dice.pick({1, 6, 80})));
            offer(label, run);
            count -= run;
        }
    }

    Label accept(const auto& packet, unsigned queue, bool strips_tags) {
        const Label label = check_bytes(packet);
        const bool stripped = (packet.ol_flags & rx_flag::vlan_stripped) != 0;
        require(stripped == (strips_tags && label.tagged != 0) && (!stripped || packet.vlan_tci == vlan_id),
                "frame {} is wrong about its tag", label.number);
        note(label, next_in_queue_[queue]);
        ++delivered_;
        delivered_bytes_ += packet.pkt_len;
        return label;
    }

    /// The end of a frame, as a stream ring has it.
    Label check_tail(Bytes tail) {
        const Label label = label_of(tail);
        const Bytes whole = maker_.make(label, false);
        require(whole.size() >= tail.size() && std::ranges::equal(tail, whole.last(tail.size())),
                "frame {} of the stream is damaged", label.number);
        return label;
    }
    void accept_from_stream(Bytes tail) { note(check_tail(tail), next_in_stream_); }

    Label check_bytes(const auto& packet) {
        const Bytes frame = bytes_of(packet);
        const Label label = label_of(frame);
        maker_.check(frame, label, label.tagged != 0 && (packet.ol_flags & rx_flag::vlan_stripped) == 0);
        return label;
    }

private:
    static constexpr std::size_t remembered = 1 << 22;

    void note(const Label& label, std::uint64_t& next) {
        require(label.number >= next && label.number < offered_, "frame {} came after frame {}", label.number,
                next - 1);
        require(offered_ - label.number < remembered, "frame {} has lain in a queue for too long", label.number);
        require(!seen_[label.number % remembered], "frame {} came twice", label.number);
        seen_[label.number % remembered] = true;
        next = label.number + 1;
    }

    FrameMaker maker_;
    std::uint64_t offered_ = 0;
    std::uint64_t delivered_ = 0;
    std::uint64_t delivered_bytes_ = 0;
    std::array<std::uint64_t, most_queues> next_in_queue_{};
    std::uint64_t next_in_stream_ = 0;
    std::vector<bool> seen_ = std::vector<bool>(remembered);
};

}  // namespace soak
