#include <millrace/checksum.hpp>

#include <optional>

#include <millrace/mbuf.hpp>

namespace millrace {

namespace {

using Bytes = std::span<const std::uint8_t>;

/// One checksum of a frame: what it covers and where it is kept.
struct Coverage {
    std::uint32_t start;
    std::uint32_t length;
    std::uint32_t field;
    std::uint16_t pseudo_header = 0;
    bool is_udp = false;

    std::uint16_t stored(Bytes frame) const { return *header_at<wire16>(frame, start + field); }
    std::uint16_t remainder(Bytes frame) const {
        return ~ones_complement_add(pseudo_header, ones_complement_sum(frame.subspan(start, length)));
    }
};

std::optional<Coverage> ip_coverage(const Layers& layers) {
    if (layers.ip_version != 4) return std::nullopt;
    return Coverage{layers.l3_offset(), layers.l3_length, offsetof(Ipv4Header, checksum)};
}

std::optional<Coverage> l4_coverage(Bytes frame, const Layers& layers) {
    if (layers.l4_length == 0 || layers.end > frame.size()) return std::nullopt;
    const std::uint32_t start = layers.l4_offset();
    const std::uint32_t length = layers.end - start;
    const auto with_pseudo_header = [&](std::uint32_t covered, std::uint32_t field) {
        return Coverage{start, covered, field, pseudo_header_sum(frame, layers, covered),
                        layers.protocol == ip_protocol::udp};
    };
    switch (layers.protocol) {
        case ip_protocol::tcp: return with_pseudo_header(length, offsetof(TcpHeader, checksum));
        case ip_protocol::icmpv6: return with_pseudo_header(length, offsetof(IcmpHeader, checksum));
        case ip_protocol::icmp:
        case ip_protocol::igmp: return Coverage{start, length, offsetof(IcmpHeader, checksum)};
        case ip_protocol::udp: {
            const std::uint32_t own_length = header_at<UdpHeader>(frame, start)->length;
            if (own_length < sizeof(UdpHeader) || own_length > length) return std::nullopt;
            return with_pseudo_header(own_length, offsetof(UdpHeader, checksum));
        }
        default: return std::nullopt;
    }
}

std::optional<Coverage> gre_coverage(Bytes frame, const ParsedFrame& parsed) {
    const Layers& outer = parsed.outer;
    if (outer.protocol != ip_protocol::gre || parsed.tunnel_length == 0 || outer.end > frame.size())
        return std::nullopt;
    if ((header_at<GreHeader>(frame, outer.l4_offset())->flags_and_version & GreHeader::has_checksum) == 0) {
        return std::nullopt;
    }
    return Coverage{outer.l4_offset(), outer.end - outer.l4_offset(), sizeof(GreHeader)};
}

ChecksumStatus check(Bytes frame, const std::optional<Coverage>& coverage) {
    if (!coverage) return ChecksumStatus::none;
    return coverage->remainder(frame) == 0 ? ChecksumStatus::good : ChecksumStatus::bad;
}

void fill(std::span<std::uint8_t> frame, const std::optional<Coverage>& coverage) {
    if (!coverage) return;
    wire16& field = *writable_header_at<wire16>(frame, coverage->start + coverage->field);
    field = 0;
    const std::uint16_t checksum = coverage->remainder(frame);
    field = checksum == 0 && coverage->is_udp ? 0xffff : checksum;
}

bool is_udp_without_checksum(Bytes frame, const std::optional<Coverage>& coverage) {
    return coverage && coverage->is_udp && coverage->stored(frame) == 0;
}

}  // namespace

std::uint16_t ones_complement_sum(const Mbuf& packet, std::size_t offset, std::size_t length) noexcept {
    std::uint16_t sum = 0;
    std::size_t done = 0;
    for (const Mbuf* segment = &packet; segment != nullptr && done < length; segment = segment->next) {
        const std::size_t skipped = std::min<std::size_t>(offset, segment->data_len);
        const Bytes part = segment->bytes().subspan(skipped, std::min(segment->data_len - skipped, length - done));
        const std::uint16_t part_sum = ones_complement_sum(part);
        // After an odd number of bytes, every byte falls in the other half of its word.
        sum = ones_complement_add(sum, done % 2 == 0 ? part_sum : __builtin_bswap16(part_sum));
        offset -= skipped;
        done += part.size();
    }
    return sum;
}

std::uint16_t pseudo_header_sum(Bytes frame, const Layers& layers, std::uint32_t length) noexcept {
    const bool is_v4 = layers.ip_version == 4;
    const std::size_t size = is_v4 ? sizeof(Ipv4Address) : sizeof(Ipv6Address);
    const std::size_t source =
        layers.l3_offset() + (is_v4 ? offsetof(Ipv4Header, source) : offsetof(Ipv6Header, source));
    const std::uint16_t addresses =
        ones_complement_add(ones_complement_sum(frame.subspan(source, size)),
                            ones_complement_sum(frame.subspan(layers.destination_offset, size)));
    return ones_complement_add(ones_complement_add(addresses, layers.protocol),
                               ones_complement_add(length >> 16, length));
}

ChecksumStatus check_ip_checksum(Bytes frame, const Layers& layers) noexcept {
    return check(frame, ip_coverage(layers));
}

ChecksumStatus check_l4_checksum(Bytes frame, const Layers& layers) noexcept {
    const auto coverage = l4_coverage(frame, layers);
    return is_udp_without_checksum(frame, coverage) ? ChecksumStatus::none : check(frame, coverage);
}

void fill_checksums(std::span<std::uint8_t> frame, const ParsedFrame& parsed) noexcept {
    // From the inside out, since the outer ones cover the inner ones.
    fill(frame, ip_coverage(parsed.inner));
    fill(frame, l4_coverage(frame, parsed.inner));
    fill(frame, gre_coverage(frame, parsed));
    fill(frame, ip_coverage(parsed.outer));
    const auto outer = l4_coverage(frame, parsed.outer);
    if (parsed.tunnel_length == 0 || !is_udp_without_checksum(frame, outer)) fill(frame, outer);
}

}  // namespace millrace
