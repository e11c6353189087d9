// A changing flow rule for each lane, and what it means for the frames that arrive.
#pragma once

#include "soak/card.hpp"

namespace soak {

class Rules {
public:
    explicit Rules(Port& port) : port_{port} {}

    /// `next_number` is that of the next frame to be offered.
    void change(Dice& dice, unsigned queues, bool can_count, std::uint64_t next_number) {
        const unsigned index = dice.below(lanes);
        Lane& lane = lanes_[index];
        remove(lane, next_number);
        if (dice.one_in(4)) return;
        flow::Rule rule{{flow::Udp{.destination_port = first_udp_port + index}}, {}, dice.below(4)};
        rule.actions.push_back(random_fate(dice, queues, lane));
        if (lane.queues != 0 && dice.one_in(2))
            rule.actions.emplace_back(flow::Mark{*(lane.mark = dice.below(1 << 23))});
        if (can_count && dice.one_in(3)) {
            rule.actions.emplace_back(flow::Count{});
            lane.counts_drops = std::holds_alternative<flow::Drop>(rule.actions[0]);
        }
        lane.id = Card::insist([&] { return port_.create_flow(rule); });
    }

    void clear(std::uint64_t next_number) {
        for (Lane& lane : lanes_) remove(lane, next_number);
    }

    /// `queues` has a bit for each that the packet may have come to.
    void check(const Label& label, const Mbuf& packet, unsigned queues) const {
        const Lane& lane = label.is_udp() && label.lane < lanes ? lanes_[label.lane] : no_lane_;
        if (label.number < lane.since) return;  // it may have met an earlier rule
        require((lane.queues & queues) != 0, "frame {} came to the queues {:#b}, against its rule", label.number,
                queues);
        const bool marked = (packet.ol_flags & rx_flag::mark) != 0;
        require(marked == lane.mark.has_value() && (!marked || packet.hash.fdir.hi == *lane.mark),
                "frame {} has the wrong mark", label.number);
    }

    /// By drop rules that count for themselves.
    std::uint64_t dropped() const {
        std::uint64_t frames = dropped_by_earlier_rules_;
        for (const Lane& lane : lanes_) frames += dropped_by(lane);
        return frames;
    }

private:
    struct Lane {
        std::uint64_t since = 0;
        std::optional<flow::Id> id;
        unsigned queues = ~0U;  // a bit for each that may get its frames
        std::optional<std::uint32_t> mark;
        bool counts_drops = false;
    };

    static flow::Action random_fate(Dice& dice, unsigned queues, Lane& lane) {
        lane.queues = 0;
        if (dice.one_in(64)) return flow::ToKernel{};  // seldom, as that way is slow
        if (dice.one_in(6)) return flow::Drop{};
        flow::Rss rss;
        for (unsigned count = dice.between(1, queues); count != 0; --count) {
            lane.queues |= 1U << rss.queues.emplace_back(dice.below(queues));
        }
        if (rss.queues.size() == 1) return flow::Queue{rss.queues[0]};
        return rss;
    }

    std::uint64_t dropped_by(const Lane& lane) const {
        return lane.counts_drops ? Card::insist([&] { return port_.query_flow(*lane.id).packets; }) : 0;
    }

    void remove(Lane& lane, std::uint64_t next_number) {
        if (lane.counts_drops) Card::empty_the_wire();
        dropped_by_earlier_rules_ += dropped_by(lane);
        if (lane.id) port_.destroy_flow(*lane.id);
        lane = {.since = next_number};
    }

    Port& port_;
    std::array<Lane, lanes> lanes_;
    const Lane no_lane_;
    std::uint64_t dropped_by_earlier_rules_ = 0;
};

}  // namespace soak
