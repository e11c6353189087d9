// Sends packets of every build, and sees that each leaves or is counted.
#pragma once

#include "soak/sending.hpp"
#include "soak/wire.hpp"

namespace soak {

class Departures {
public:
    Departures(Eal& eal, PacketPool& pool, Card& card)
        : wire_{card},
          pool_{pool},
          other_pool_{eal, {.packets = 512, .buffer_bytes = 400, .cache_size = 0, .name = "other pool"}},
          outside_{eal.allocate(outside_slots * outside_slot_bytes, 4096)},
          registered_{{outside_.data(), outside_slots * outside_slot_bytes}} {
        for (ExternalBuffer& users : outside_users_) users = {[](void*, void*) {}, nullptr, 0};
        wire_.other_sender = [this](Bytes frame) { return stream.accept(frame); };
    }

    void start(const Port& port) {
        const PortConfig config = port.config();
        inserts_tags_ = has(config.tx_offloads, TxOffload::vlan_insert);
        heeds_times_ = config.send_timestamps || has(config.tx_offloads, TxOffload::send_on_timestamp);
        mtu_ = port.mtu();
        most_segments_ = port.info().max_segments;
    }

    /// Takes a received packet, which nothing else uses, to send it on.
    void forward(Packet packet, const Label& label, unsigned queue) {
        const bool with_tag = label.tagged != 0 && (packet->ol_flags & rx_flag::vlan_stripped) == 0;
        *packet->data(sender_byte) = queue;
        add(std::move(packet), {label, with_tag}, queue);
    }

    void make(Dice& dice, unsigned count, unsigned queue) {
        const unsigned odds_of_odd = dice.pick({2, 40, 4000});
        while (count-- != 0) make(dice, queue, random_length(dice, Shape::udp4, mtu_), dice.one_in(odds_of_odd));
    }

    void send(const Port& port, unsigned queue, unsigned most) {
        Line& line = lines_[queue];
        const std::span<Mbuf*> packets = line.waiting.packets().first(std::min(most, line.waiting.size()));
        if (heeds_times_) {
            for (const std::uint64_t now = port.clock().now; Mbuf * packet : packets) {
                if (packet->pkt_len % 7 != 0) packet->ol_flags |= tx_flag::at_time;
                if (packet->pkt_len % 11 == 0) packet->ol_flags |= tx_flag::report_time;
                packet->timestamp = now;
            }
        }
        const unsigned count = port.tx(queue).send(packets);
        line.waiting.release(count);
        accepted_ += count;
        for (unsigned i = 0; i < count; ++i, line.unsent.pop_front()) {
            const Expected& expected = line.unsent.front();
            accepted_own_ += expected.label.number >= own_numbers ? 1 : 0;
            if (expected.refusal) {
                ++refused_[static_cast<unsigned>(*expected.refusal)];
            } else {
                wire_.expect(queue, expected.label, expected.with_tag);
            }
        }
    }

    /// A card that is stepped cannot drain a queue during a stop. A last packet that is too long to inline has the
    /// queue ask for all its completions beforehand.
    void drain(Dice& dice, const Port& port, unsigned queue) {
        discard_unsent(queue);
        Card::step();
        port.tx(queue).cleanup({});
        make(dice, queue, 1400, false);
        for (unsigned round = 0; round < 4; ++round) {
            send(port, queue, 1);
            port.tx(queue).cleanup({});
            Card::step();
        }
        discard_unsent(queue);
    }

    void discard_unsent(unsigned queue) {
        lines_[queue].waiting.clear();
        lines_[queue].unsent.clear();
    }

    void collect() { wire_.collect(); }

    /// Once the port has stopped.
    void audit(const QueueStats& counted) {
        require(counted.packets + counted.errors() == accepted(), "send took {} packets, and counts {} and {} drops",
                accepted(), counted.packets, counted.errors());
        // While the link is down, that is the reason for every packet, whatever else is wrong with it.
        std::uint64_t for_the_link = counted.dropped(DropReason::link_down);
        for (const DropReason reason : refusals) {
            const std::uint64_t named = counted.dropped(reason), flawed = refused_[static_cast<unsigned>(reason)];
            require(named <= flawed && flawed - named <= for_the_link, "{} of {} count as {}", named, flawed,
                    to_string(reason));
            for_the_link -= flawed - named;
        }
        wire_.audit(counted.packets, counted.dropped(DropReason::queue_stopped));
        require(other_pool_.available() == other_pool_.size(), "{} buffers of the other pool are missing",
                other_pool_.size() - other_pool_.available());
        for (const ExternalBuffer& users : outside_users_)
            require(users.refcnt == 0, "an external buffer is still held");
    }

    std::uint64_t accepted() const noexcept { return accepted_ + stream.committed(); }
    std::uint64_t accepted_own() const noexcept { return accepted_own_; }

    Sending stream;

private:
    static constexpr unsigned outside_slots = 32, outside_slot_bytes = longest_frame + tag_bytes;
    static constexpr DropReason refusals[] = {DropReason::too_long, DropReason::too_short, DropReason::bad_chain,
                                              DropReason::too_many_segments, DropReason::unregistered_memory};

    struct Expected {
        Label label;
        bool with_tag = false;
        std::optional<DropReason> refusal;
    };
    struct Line {
        Burst<192> waiting;
        std::deque<Expected> unsent;  // one for each that waits
    };

    void add(Packet packet, Expected expected, unsigned queue) {
        if (!packet) return;
        const unsigned length = expected.label.length + (expected.with_tag ? tag_bytes : 0);
        if (length > mtu_ + frame_overhead) {
            if (expected.refusal) return;  // either reason would be right
            expected.refusal = DropReason::too_long;
        }
        if (packet->nb_segs <= most_segments_ && lines_[queue].waiting.push(std::move(packet))) {
            lines_[queue].unsent.push_back(expected);
        }
    }

    void make(Dice& dice, unsigned queue, unsigned length, bool odd) {
        Expected expected{{.number = own_numbers + made_++, .length = static_cast<std::uint16_t>(length)}};
        const Bytes frame = maker_.make(expected.label, false, queue);
        Packet packet = odd ? make_odd(dice, frame, expected) : pool_.copy(frame);
        add(std::move(packet), expected, queue);
    }

    Packet make_odd(Dice& dice, Bytes frame, Expected& expected) {
        switch (dice.below(8)) {
            case 0: return other_pool_.copy(frame);
            case 1: return in_pieces(dice, frame);
            case 2: return attached(dice.below(outside_slots), frame);
            case 3: expected.refusal = DropReason::too_short; return pool_.copy(frame.first(dice.between(1, 13)));
            case 4: expected.refusal = DropReason::unregistered_memory; return unregistered();
            default: break;
        }
        Packet packet = pool_.copy(frame);
        if (!packet) return packet;
        if (dice.one_in(2)) return dice.one_in(2) ? other_pool_.clone(*packet) : share(*packet);
        if (inserts_tags_) {
            packet->ol_flags |= tx_flag::vlan;
            packet->vlan_tci = vlan_id;
            expected.with_tag = true;
        }
        return packet;
    }

    Packet in_pieces(Dice& dice, Bytes frame) {
        Packet head;
        for (unsigned pieces = dice.between(2, 6); !frame.empty(); --pieces) {
            const std::size_t size = pieces == 1 ? frame.size() : dice.between(1, frame.size());
            Packet piece = (dice.one_in(3) ? other_pool_ : pool_).copy(frame.first(size));
            if (!piece) return nullptr;
            frame = frame.subspan(size);
            if (head) {
                std::ignore = chain(*head, std::move(piece));
            } else {
                head = std::move(piece);
            }
        }
        return head;
    }

    Packet attached(unsigned slot, Bytes frame) {
        Packet packet = outside_users_[slot].refcnt == 0 ? pool_.allocate() : nullptr;
        if (!packet) return packet;
        std::ignore = packet->attach(registered_.range().subspan(slot * outside_slot_bytes, outside_slot_bytes),
                                     outside_users_[slot]);
        std::ranges::copy(frame, packet->append(frame.size()));
        return packet;
    }

    // Too long to be inlined, which needs no registration.
    Packet unregistered() {
        static std::byte memory[1400];
        Packet packet = pool_.allocate();
        if (packet && packet->attach(memory, outside_users_.back())) std::ignore = packet->append(sizeof memory);
        return packet;
    }

    Wire wire_;
    PacketPool& pool_;
    PacketPool other_pool_;
    const Memory outside_;
    const DmaMemory registered_;
    std::array<ExternalBuffer, outside_slots + 1> outside_users_{};  // the last is for unregistered memory
    FrameMaker maker_;
    std::array<Line, most_queues> lines_;

    bool inserts_tags_ = false;
    bool heeds_times_ = false;
    unsigned mtu_ = 0;
    unsigned most_segments_ = 0;
    std::uint64_t made_ = 0;
    std::uint64_t accepted_ = 0;
    std::uint64_t accepted_own_ = 0;
    std::array<std::uint64_t, drop_reasons> refused_{};
};

}  // namespace soak
