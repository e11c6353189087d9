// The targets for frames from the wire. The sums here are RFC 1071's plain ones, and share nothing with the library's.
#include <optional>

#include <millrace/checksum.hpp>

#include "modes/frames.hpp"
#include "targets.hpp"

using namespace millrace;
using namespace millrace::testpmd;

namespace fuzz {

namespace {

using Bytes = std::vector<std::uint8_t>;

unsigned word_at(const Bytes& frame, std::size_t at) { return frame.at(at) << 8 | frame.at(at + 1); }

unsigned sum_of(const Bytes& frame, std::size_t start, std::size_t length, std::size_t sum = 0) {
    for (std::size_t i = 0; i < length; ++i) sum += frame.at(start + i) << (i % 2 == 0 ? 8 : 0);
    while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
    return sum;
}

struct Checksum {
    std::size_t start, length, field;
    std::size_t pseudo_header = 0;
    bool is_udp = false;

    bool absent(const Bytes& frame) const { return is_udp && word_at(frame, field) == 0; }
    bool good(const Bytes& frame) const { return sum_of(frame, start, length, pseudo_header) == 0xffff; }
};

std::optional<Checksum> ip_checksum(const Layers& layers) {
    if (layers.ip_version != 4) return std::nullopt;
    return Checksum{layers.l3_offset(), layers.l3_length, layers.l3_offset() + 10};
}

std::optional<Checksum> l4_checksum(const Bytes& frame, const Layers& layers) {
    if (layers.l4_length == 0 || layers.end > frame.size() || layers.protocol == ip_protocol::sctp) return std::nullopt;
    const bool udp = layers.protocol == ip_protocol::udp, tcp = layers.protocol == ip_protocol::tcp;
    const std::size_t start = layers.l4_offset(), length = udp ? word_at(frame, start + 4) : layers.end - start;
    if (length < 8 || start + length > layers.end) return std::nullopt;
    const std::size_t size = layers.ip_version == 4 ? 4 : 16, source = layers.l3_offset() + (size == 4 ? 12 : 8);
    const std::size_t pseudo_header =
        sum_of(frame, source, size) + sum_of(frame, layers.destination_offset, size) + layers.protocol + length;
    return Checksum{start, length, start + (tcp ? 16 : udp ? 6 : 2), udp || tcp || size == 16 ? pseudo_header : 0, udp};
}

std::optional<Checksum> gre_checksum(const Bytes& frame, const ParsedFrame& parsed) {
    const Layers& outer = parsed.outer;
    if (outer.protocol != ip_protocol::gre || parsed.tunnel_length == 0 || outer.end > frame.size() ||
        frame.at(outer.l4_offset()) < 0x80)
        return std::nullopt;
    return Checksum{outer.l4_offset(), outer.end - outer.l4_offset(), outer.l4_offset() + 4};
}

ChecksumStatus status_of(const Bytes& frame, const std::optional<Checksum>& checksum) {
    if (!checksum || checksum->absent(frame)) return ChecksumStatus::none;
    return checksum->good(frame) ? ChecksumStatus::good : ChecksumStatus::bad;
}

/// These checksums are right in `after`, and it differs from `before` nowhere else.
void require_mended(Bytes before, const Bytes& after, const std::vector<std::optional<Checksum>>& checksums) {
    for (const auto& checksum : checksums) {
        if (!checksum) continue;
        require(status_of(after, checksum) != ChecksumStatus::bad, "a checksum that is made anew is right");
        require(checksum->absent(before) || !checksum->absent(after), "UDP keeps its checksum");
        std::copy_n(&after.at(checksum->field), 2, &before.at(checksum->field));
    }
    require(before == after, "only checksums change");
}

void check_layers(const Bytes& frame, const Layers& layers) {
    require(layers.payload_offset() <= frame.size(), "headers lie within the frame");
    require((layers.ip_version == 0) == (layers.l3_length == 0), "an IP header has a version");
    require(layers.l4_length == 0 || (layers.l3_length != 0 && !layers.is_fragment), "L4 follows a whole IP packet");
    if (layers.ip_version == 0) return;
    require(frame.at(layers.l3_offset()) >> 4 == layers.ip_version, "the version is the header's");
    require(layers.payload_offset() <= layers.end, "headers lie within their IP packet");
    require(layers.destination_offset > layers.l3_offset() &&
                layers.destination_offset + (layers.ip_version == 4 ? 4 : 16) <= layers.l4_offset(),
            "the destination lies within the IP headers");
    require(check_ip_checksum(frame, layers) == status_of(frame, ip_checksum(layers)) &&
                check_l4_checksum(frame, layers) == status_of(frame, l4_checksum(frame, layers)),
            "checksums are judged rightly");
}

/// A packet of up to three segments, each a block of its own, so that a sanitizer sees any step outside.
class Chain {
public:
    Chain(const Bytes& frame, std::size_t segment_bytes, std::size_t tailroom) {
        std::size_t done = 0;
        do {
            const std::size_t i = segments_[0].nb_segs++;
            const std::size_t length = std::min(i == 2 ? frame.size() : segment_bytes, frame.size() - done);
            blocks_[i] = Bytes(length + tailroom);
            std::copy_n(frame.begin() + done, length, blocks_[i].begin());
            segments_[i].buf_addr = blocks_[i].data();
            segments_[i].buf_len = length + tailroom;
            segments_[i].data_len = length;
            if (i != 0) segments_[i - 1].next = &segments_[i];
            done += length;
        } while (done < frame.size());
        segments_[0].pkt_len = frame.size();
    }

    Mbuf& head() { return segments_[0]; }
    Bytes bytes() {
        Bytes all;
        for (const Mbuf* segment = segments_; segment != nullptr; segment = segment->next)
            all.insert(all.end(), segment->data(), segment->data(segment->data_len));
        require(all.size() == head().pkt_len, "the segments add up");
        return all;
    }

private:
    Bytes blocks_[3];
    Mbuf segments_[3]{};
};

/// The card goes by the lengths alone, and cuts all that follows the headers into segments.
void check_request_to_card(const Mbuf& packet, const ParsedFrame& parsed, bool in_tunnel) {
    const Layers& layers = in_tunnel ? parsed.inner : parsed.outer;
    const std::size_t before = in_tunnel ? packet.outer_l2_len + packet.outer_l3_len : 0;
    require(in_tunnel == ((packet.ol_flags & tx_flag::tunnel_mask) != 0) &&
                before + packet.l2_len == layers.l3_offset() && packet.l3_len == layers.l3_length &&
                packet.l4_len == layers.l4_length,
            "the card is told where the headers are");
    if ((packet.ol_flags & tx_flag::tcp_segmentation) != 0)
        require(packet.pkt_len == layers.end && packet.tso_segsz != 0, "only payload is cut into segments");
}

void check_csum(Bytes frame, std::size_t segment_bytes, const ChecksumSettings& settings) {
    Chain chain{frame, segment_bytes, 0};
    const ParsedFrame parsed = parse_frame(frame), seen = parse_frame(chain.head().bytes());
    const BadChecksums bad = redo_checksums(chain.head(), settings);
    const Bytes after = chain.bytes();
    if (seen.packet_type != parsed.packet_type || seen.inner.payload_offset() != parsed.inner.payload_offset() ||
        seen.outer.payload_offset() != parsed.outer.payload_offset())
        return;  // the first segment lacks some of the headers

    const bool in_tunnel = settings.parse_tunnel && parsed.inner.ip_version != 0;
    const Layers& layers = in_tunnel ? parsed.inner : parsed.outer;
    const std::uint64_t flags = chain.head().ol_flags;
    if (flags != 0) check_request_to_card(chain.head(), parsed, in_tunnel);
    const auto ip = (flags & tx_flag::ip_checksum) == 0 ? ip_checksum(layers) : std::nullopt;
    const auto l4 = (flags & tx_flag::l4_checksum_mask) == 0 ? l4_checksum(frame, layers) : std::nullopt;
    require(bad.ip == (status_of(frame, ip) == ChecksumStatus::bad), "a bad IP checksum is counted, and no other");
    if (!l4 || !l4->absent(frame))
        require(bad.l4 == (status_of(frame, l4) == ChecksumStatus::bad), "a bad L4 checksum is counted, and no other");

    std::vector checksums{ip, l4};
    const auto outer = in_tunnel ? l4_checksum(frame, parsed.outer) : std::nullopt;
    if (in_tunnel) checksums.insert(checksums.end(), {ip_checksum(parsed.outer), gre_checksum(frame, parsed)});
    if ((flags & tx_flag::tcp_segmentation) != 0) {
        if (outer) frame.at(outer->field) = frame.at(outer->field + 1) = 0;
        frame.resize(layers.end);
    } else if (outer) {
        require(flags == 0 || outer->absent(after), "the card changes nothing under an outer checksum");
        checksums.push_back(outer);
    }
    require_mended(frame, after, checksums);
}

bool check_icmpecho(const Bytes& frame, std::size_t segment_bytes, std::size_t tailroom) {
    constexpr MacAddress own{{2, 0, 0, 0, 0, 9}};
    Chain chain{frame, segment_bytes, tailroom};
    const bool answered = answer(chain.head(), own);
    const Bytes reply = chain.bytes();
    if (!answered) {
        require(reply == frame, "a frame without an answer is left alone");
        return false;
    }
    require(std::equal(&frame[6], &frame[12], reply.begin()) && chain.head().ethernet().source == own,
            "an answer goes back to the asker");
    require(!answer(chain.head(), own), "two of these cannot answer each other for ever");
    const Layers asked = parse_frame(frame).outer, given = parse_frame(reply).outer;
    if (asked.ip_version == 0) return true;
    require(status_of(frame, ip_checksum(asked)) == status_of(reply, ip_checksum(given)),
            "the IP checksum carries over");
    const bool is_echo = frame[asked.l4_offset()] != 135;
    const ChecksumStatus status = status_of(reply, l4_checksum(reply, given));
    require(status == ChecksumStatus::good || status_of(frame, l4_checksum(frame, asked)) == ChecksumStatus::bad,
            "a sound question gets a sound answer");
    const std::size_t echoed = asked.l4_offset() + 4;
    require(!is_echo || std::equal(frame.begin() + echoed, frame.end(), reply.begin() + echoed, reply.end()),
            "an echo is exact");
    return true;
}

}  // namespace

bool packet_type(std::string_view input) {
    const Bytes frame{input.begin(), input.end()};
    require(ones_complement_sum(frame) == sum_of(frame, 0, frame.size()), "the sum is RFC 1071's");
    const ParsedFrame parsed = parse_frame(frame);
    check_layers(frame, parsed.outer);
    check_layers(frame, parsed.inner);
    const auto has_type = [&](std::uint32_t mask) { return (parsed.packet_type & mask) != 0; };
    require(has_type(ptype::l2_mask) == (parsed.outer.l2_length != 0) &&
                has_type(ptype::l3_mask) == (parsed.outer.l3_length != 0) &&
                has_type(ptype::l4_mask) == (parsed.outer.l4_length != 0 || parsed.outer.is_fragment) &&
                has_type(ptype::tunnel_mask) == (parsed.inner.offset != 0) &&
                has_type(ptype::inner_l2_mask) == (parsed.inner.l2_length != 0) &&
                has_type(ptype::inner_l3_mask) == (parsed.inner.l3_length != 0),
            "the type names the headers that were found");
    const std::size_t headers = std::max(parsed.outer.payload_offset(), parsed.inner.payload_offset());
    require(parse_frame(Bytes{frame.begin(), frame.begin() + headers}).packet_type == parsed.packet_type,
            "the payload has no say in the type");

    Bytes changed = frame;
    swap_five_tuple(changed);
    swap_five_tuple(changed);
    require(changed == frame, "swapping twice changes nothing");
    fill_checksums(changed, parsed);
    require_mended(frame, changed,
                   {ip_checksum(parsed.outer), ip_checksum(parsed.inner), l4_checksum(frame, parsed.outer),
                    l4_checksum(frame, parsed.inner), gre_checksum(frame, parsed)});
    return has_type(ptype::l3_mask);
}

// Before the frame come a byte of settings, and a quarter of the length of a segment, with 0 for no chain.
bool modes(std::string_view input) {
    if (input.size() < 2 || input.size() > 16384) return false;
    const auto bit = [&](unsigned index) { return (input[0] >> index & 1) != 0; };
    const std::size_t segment_bytes = input[1] == 0 ? input.size() : 4 * static_cast<std::uint8_t>(input[1]) + bit(0);
    const Bytes frame{input.begin() + 2, input.end()};
    check_csum(frame, segment_bytes,
               {.offloads = TxOffload{static_cast<std::uint64_t>(input[0] & 0xe)},
                .parse_tunnel = bit(4),
                .segment_size = static_cast<std::uint16_t>(bit(5) ? 16 : 0),
                .tunnel_segment_size = static_cast<std::uint16_t>(bit(6) ? 16 : 0)});
    return check_icmpecho(frame, segment_bytes, bit(7) ? 8 : 0);
}

}  // namespace fuzz
