// The card's "ok" bits are clear for a bad checksum, and also for one that it did not or could not check, as behind an
// IPv6 routing header. Applications drop what is called bad, so that verdict stands only if software agrees.
#include <millrace/checksum.hpp>

#include "datapath/rx_ring.hpp"

namespace millrace::mlx5 {

namespace {

constexpr std::uint64_t bad_flags = rx_flag::ip_checksum_bad | rx_flag::l4_checksum_bad;
constexpr std::size_t longest_chain = 10240;  // above any card's MTU

// An option or an extension header can put other addresses in the pseudo-header, and the parser knows only some.
bool knows_pseudo_header(const Layers& layers) noexcept {
    if (layers.ip_version == 4) return layers.l3_length == sizeof(Ipv4Header);
    return layers.l3_length == sizeof(Ipv6Header) ||
           layers.destination_offset >= layers.l3_offset() + sizeof(Ipv6Header);
}

// Where the card has looked into a tunnel, it has checked both IP headers and the inner transport.
std::uint64_t certainly_bad(std::span<const std::uint8_t> frame, bool tunnelled) noexcept {
    const ParsedFrame parsed = parse_frame(frame);
    const Layers& layers = tunnelled ? parsed.inner : parsed.outer;
    const bool ip = check_ip_checksum(frame, layers) == ChecksumStatus::bad ||
                    (tunnelled && check_ip_checksum(frame, parsed.outer) == ChecksumStatus::bad);
    const bool l4 = knows_pseudo_header(layers) && check_l4_checksum(frame, layers) == ChecksumStatus::bad;
    return (ip ? rx_flag::ip_checksum_bad : 0) | (l4 ? rx_flag::l4_checksum_bad : 0);
}

// Returns how many it checked.
[[gnu::noinline]] unsigned confirm_bad_checksums(std::span<Mbuf*> packets) noexcept {
    unsigned checked = 0;
    std::uint8_t joined[longest_chain];
    for (Mbuf* packet : packets) {
        if ((packet->ol_flags & bad_flags) == 0) continue;
        const auto frame = packet->next == nullptr ? packet->bytes() : std::span{joined, packet->copy_to(joined)};
        packet->ol_flags &= ~bad_flags | certainly_bad(frame, (packet->packet_type & ptype::inner_l3_mask) != 0);
        ++checked;
    }
    return checked;
}

}  // namespace

unsigned RxRing::receive_and_confirm(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    RxRing& ring = of<RxRing>(slot);
    const unsigned received = ring.unconfirmed_burst_(slot, packets, count);
    if ((ring.fields.flags_seen & bad_flags) != 0) [[unlikely]] {
        ring.fields.flags_seen = 0;
        const unsigned checked = confirm_bad_checksums({packets, received});
        if (ring.vector) slot.slow_path.add(checked);
    }
    return received;
}

BurstFunction RxRing::confirming_burst() noexcept {
    unconfirmed_burst_ = burst();
    return (fields.flag_mask & bad_flags) != 0 ? receive_and_confirm : unconfirmed_burst_;
}

}  // namespace millrace::mlx5
