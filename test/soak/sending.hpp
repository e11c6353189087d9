// A send stream beside the port's own queues, which comes and goes.
#pragma once

#include "soak/card.hpp"
#include "soak/frames.hpp"

namespace soak {

class Sending {
public:
    static constexpr MacAddress destination{{2, 0, 0, 0, 0, 0x77}};

    void open(Dice& dice, const Port& port) {
        payload_bytes_ = dice.pick({16U, 200U, 1400U});
        Card::insist([&] {
            stream_.emplace(port, SendStreamConfig{.source = "198.18.0.1",
                                                   .destination = "198.18.0.2",
                                                   .port = 9,
                                                   .payload_bytes = payload_bytes_,
                                                   .sequence_bytes = 8,
                                                   .first_sequence = committed_,
                                                   .packets = dice.pick({32U, 256U}),
                                                   .destination_mac = destination});
        });
    }

    void close() {
        if (stream_) require(Card::step_until([&] { return stream_->flush({}); }), "a send stream stays full");
        stream_.reset();
    }

    void turn(Dice& dice) {
        if (!stream_) return;
        const std::span<std::byte> room = stream_->reserve(dice.below(40));
        for (std::size_t at = 0; at < room.size(); at += payload_bytes_)
            std::ranges::fill(room.subspan(at, payload_bytes_), static_cast<std::byte>(committed_++));
        require(stream_->commit(room), "a send stream refuses its own room");
    }

    /// False for a frame that is not the stream's.
    bool accept(Bytes frame) {
        constexpr unsigned sequence_at = 42, payload_at = 50;
        if (std::memcmp(frame.data(), &destination, sizeof destination) != 0) return false;
        std::uint64_t sequence = 0;
        for (unsigned i = sequence_at; i < payload_at; ++i) sequence = sequence << 8 | frame[i];
        require(sequence >= next_ && sequence < committed_, "datagram {} left out of order, or twice", sequence);
        require(std::ranges::count(frame.subspan(payload_at), static_cast<std::uint8_t>(sequence)) == payload_bytes_,
                "datagram {} is damaged", sequence);
        next_ = sequence + 1;
        return true;
    }

    std::uint64_t committed() const noexcept { return committed_; }

private:
    std::optional<SendStream> stream_;
    unsigned payload_bytes_ = 0;
    std::uint64_t committed_ = 0, next_ = 0;
};

}  // namespace soak
