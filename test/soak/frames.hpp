// Frames that end in a label, from which every other byte follows.
#pragma once

#include <netinet/in.h>

#include <millrace/millrace.hpp>

#include "soak/dice.hpp"
#include "soak/require.hpp"

namespace soak {

using Bytes = std::span<const std::uint8_t>;

enum class Shape : std::uint8_t { udp4, udp6, tcp4, not_ip };
enum class Addressee : std::uint8_t { port, everyone, stranger };

/// A lane is a UDP port, which may have a rule. One more is the stream's.
inline constexpr unsigned lanes = 6, stream_lane = lanes, first_udp_port = 5000;
inline constexpr unsigned tag_bytes = 4, longest_frame = 9200;
inline constexpr std::uint16_t vlan_id = 77;

struct Label {
    std::uint64_t number;
    std::uint16_t length;  // without a tag
    Shape shape;
    Addressee addressee;
    std::uint8_t lane;
    std::uint8_t tagged;
    std::uint16_t spare;

    bool operator==(const Label&) const = default;
    bool is_udp() const noexcept { return shape == Shape::udp4 || shape == Shape::udp6; }
};

inline unsigned shortest_frame(Shape shape) noexcept { return (shape == Shape::udp6 ? 62 : 44) + sizeof(Label); }

inline Label label_of(Bytes frame) {
    Label label{};
    require(frame.size() >= sizeof label, "a frame has only {} bytes", frame.size());
    std::memcpy(&label, frame.last(sizeof label).data(), sizeof label);
    return label;
}

class FrameMaker {
public:
    FrameMaker() {
        Dice dice{1};
        for (std::uint8_t& byte : noise_) byte = dice.below(256);
    }

    /// It lasts until the next call. `sender` is the last byte of the source address.
    Bytes make(const Label& label, bool with_tag, std::uint8_t sender = 0) {
        require(label.length >= shortest_frame(label.shape) && label.length <= longest_frame,
                "a frame ends in a label that was never made, with number {}", label.number);
        const std::uint64_t hash = scrambled(label.number);
        const std::size_t length = label.length + (with_tag ? tag_bytes : 0);
        std::memcpy(frame_ + length - label.length, &noise_[hash % longest_frame], label.length);
        next_ = frame_;
        put_ethernet(label.addressee, sender, with_tag);
        put_network(label, hash >> 48);
        std::memcpy(frame_ + length - sizeof label, &label, sizeof label);
        return {frame_, length};
    }

    void check(Bytes frame, const Label& label, bool with_tag, std::uint8_t sender = 0) {
        const Bytes expected = make(label, with_tag, sender);
        if (std::ranges::equal(frame, expected)) return;
        fail(format("frame {} has {} bytes of {}, and is wrong from byte {}", label.number, frame.size(),
                    expected.size(), std::ranges::mismatch(frame, expected).in1 - frame.begin()));
    }

private:
    template <typename... Words>
    void put(Words... words) noexcept {
        ((*next_++ = static_cast<std::uint16_t>(words) >> 8, *next_++ = static_cast<std::uint8_t>(words)), ...);
    }

    void put_ethernet(Addressee addressee, std::uint8_t sender, bool with_tag) noexcept {
        if (addressee == Addressee::everyone) {
            put(0xffff, 0xffff, 0xffff);
        } else {
            put(0x0200, 0, addressee == Addressee::port ? 1 : 0x99);
        }
        put(0x0200, 0, 0x0100 | sender);
        if (with_tag) put(0x8100, vlan_id);
    }

    // Checksums are left wrong or out: whatever the card makes of them, it must deliver the frame.
    void put_network(const Label& label, std::uint16_t flow) noexcept {
        const unsigned after_ethernet = label.length - 14;
        if (label.shape == Shape::not_ip) return put(0x88b5);
        if (label.shape == Shape::udp6) {
            put(0x86dd, 0x6000, 0, after_ethernet - 40, IPPROTO_UDP << 8 | 64);
            put(0x2001, 0xdb8, 0, 0, 0, 0, 0, flow, 0x2001, 0xdb8, 0, 0, 0, 0, 0, 1);
            return put(flow, first_udp_port + label.lane, after_ethernet - 40, 0);
        }
        const unsigned protocol = label.is_udp() ? IPPROTO_UDP : IPPROTO_TCP;
        put(0x0800, 0x4500, after_ethernet, 0, 0x4000, 64 << 8 | protocol, 0, 0xc612, flow, 0xc613, 1);
        if (label.is_udp()) put(flow, first_udp_port + label.lane, after_ethernet - 20, 0);
    }

    std::uint8_t noise_[2 * longest_frame]{};
    std::uint8_t frame_[longest_frame + tag_bytes]{};
    std::uint8_t* next_ = frame_;
};

/// A packet's bytes in one piece, until the next call.
Bytes bytes_of(const auto& packet) {
    static std::uint8_t joined[2 * longest_frame];
    Bytes piece;
    unsigned segments = 0;
    std::size_t length = 0;
    for (const auto* segment = &packet; segment != nullptr; segment = segment->next, ++segments) {
        piece = {static_cast<const std::uint8_t*>(segment->buf_addr) + segment->data_off, segment->data_len};
        length += piece.size();
        if (packet.next != nullptr && length <= sizeof joined) std::ranges::copy_backward(piece, joined + length);
    }
    require(segments == packet.nb_segs && length == packet.pkt_len && length <= sizeof joined,
            "a packet of {} segments and {} bytes says {} and {}", segments, length, packet.nb_segs, packet.pkt_len);
    return segments == 1 ? piece : Bytes{joined, length};
}

/// Mostly short, which makes for more packets in a run; now and then too long for the port.
inline unsigned random_length(Dice& dice, Shape shape, unsigned mtu) {
    const unsigned most = dice.one_in(64) ? mtu + 60 : dice.one_in(8) ? 1514 : 140;
    return dice.between(shortest_frame(shape), most);
}

}  // namespace soak
