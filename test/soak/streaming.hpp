// A stream ring beside the port's own queues, which comes and goes.
#pragma once

#include <deque>

#include "soak/arrivals.hpp"

namespace soak {

class Streaming {
public:
    Streaming(const Port& port, Arrivals& arrivals) : port_{port}, arrivals_{arrivals} {}

    bool is_open() const noexcept { return ring_.has_value(); }

    void open(Dice& dice) {
        const StreamConfig config{
            .mode = dice.pick({StreamMode::raw, StreamMode::strip, StreamMode::separate, StreamMode::padded}),
            .payload_bytes = dice.pick({22U, 64U, 200U, 1024U, 1400U}),
            .packets = dice.pick({64U, 512U, 4096U}),
            .checksums = false};
        Card::insist([&] { ring_.emplace(port_, config); });
        Card::insist([&] { ring_->take({flow::Udp{.destination_port = first_udp_port + stream_lane}}); });
        const bool whole = config.mode == StreamMode::raw || config.mode == StreamMode::padded;
        kept_bytes_ = whole ? ring_->layout().frame_bytes : config.payload_bytes;
    }

    void close() {
        read_to_the_end();
        counted();  // a refused reading leaves the last one standing, and faults come one at a time
        earlier_ = counted();
        held_.clear();
        ring_.reset();
    }

    void turn(Dice& dice) {
        if (!ring_) return;
        const Label label = usual_label();
        if (dice.one_in(8)) {
            Label stray = label;
            stray.length = dice.one_in(2) ? label.length - 1 : dice.between(label.length + 1, 1514);
            arrivals_.offer(stray, 1);
        }
        arrivals_.offer(label, dice.below(48));
        Card::empty_the_wire();
        for (unsigned reads = dice.below(5); reads != 0; --reads) read(dice.between(1, 8), dice.between(8, 64));
        if (dice.one_in(2)) release(dice.between(0, held_.size()));
    }

    void read_all() {
        if (!ring_) return;
        Card::empty_the_wire();
        while (read(1, 256)) continue;
        release(held_.size());
    }

    /// By all rings so far.
    StreamStats counted() const {
        if (!ring_) return earlier_;
        StreamStats all = ring_->stats();
        all.packets += earlier_.packets;
        all.bytes += earlier_.bytes;
        all.missed += earlier_.missed;
        std::ranges::transform(all.faults, earlier_.faults, all.faults.begin(), std::plus{});
        require(all.packets == delivered_ && all.bytes == delivered_bytes_,
                "streams gave {} packets of {} bytes, and count {} of {}", delivered_, delivered_bytes_, all.packets,
                all.bytes);
        return all;
    }

private:
    Bytes kept(const StreamBatch& batch, std::size_t index) const {
        return {reinterpret_cast<const std::uint8_t*>(batch.payloads.data()) + index * ring_->layout().payload_pitch,
                kept_bytes_};
    }

    // A card with its own thread may yet write completions for frames that have left the wire. None follows the last's.
    void read_to_the_end() {
        std::uint64_t last = 0;
        unsigned rounds = 0;
        const bool ended = Card::step_until([&] {
            if (rounds++ % 64 == 0) {
                read_all();
                last = arrivals_.offered();
                arrivals_.offer(usual_label(), 1);
            }
            read_all();
            return arrivals_.next_in_stream() > last;
        });
        require(ended, "a stream takes no more frames");
    }

    Label usual_label() const {
        return {.length = static_cast<std::uint16_t>(ring_->layout().frame_bytes), .lane = stream_lane};
    }

    bool read(unsigned least, unsigned most) {
        const StreamBatch batch = ring_->read(least, most);
        if (!batch) return false;
        for (unsigned i = 0; i < batch.count; ++i) arrivals_.accept_from_stream(kept(batch, i));
        delivered_ += batch.count;
        delivered_bytes_ += std::uint64_t{batch.count} * ring_->layout().frame_bytes;
        held_.emplace_back(batch, batch.count != 0 ? label_of(kept(batch, 0)) : Label{});
        // With the wire quiet meanwhile, the count of what the failure cost is exact.
        if (batch.fault == StreamFault::queue_error) {
            require(Card::step_until([&] { return !ring_->read(1, 1) && ring_->arm(); }), "a stream stays down");
        }
        return true;
    }

    void release(std::size_t batches) {
        for (; batches != 0; --batches, held_.pop_front()) {
            const auto& [batch, first] = held_.front();
            for (unsigned i = 0; i < batch.count; ++i) {
                const Label label = arrivals_.check_tail(kept(batch, i));
                require(i != 0 || label == first, "frame {} was overwritten while held", first.number);
            }
            ring_->release(batch);
        }
    }

    const Port& port_;
    Arrivals& arrivals_;
    std::optional<StreamRing> ring_;
    std::size_t kept_bytes_ = 0;
    std::deque<std::pair<StreamBatch, Label>> held_;
    std::uint64_t delivered_ = 0;
    std::uint64_t delivered_bytes_ = 0;
    StreamStats earlier_;
};

}  // namespace soak
