// A further stage for the packets of a queue that has LRO or is shared. Its completions are never compressed.
#include <millrace/headers.hpp>

#include "datapath/rx_ring.hpp"

namespace millrace::mlx5 {

namespace {

using prm::Cqe;

static_assert(std::endian::native == std::endian::little);

constexpr std::uint16_t complement_of(std::uint64_t sum) noexcept {
    const auto half = static_cast<std::uint32_t>((sum + std::rotr(sum, 32)) >> 32);
    return ~((half + std::rotr(half, 16)) >> 16);
}

// A ones' complement sum does not depend on the order of bytes, so these are added as they lie.
template <typename Word>
Word raw(const void* bytes) noexcept {
    Word word;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}
std::uint16_t raw(be16 value) noexcept { return std::bit_cast<std::uint16_t>(value); }

// The card merges no segment with IP options or extension headers, so TCP follows the addresses. Everything is summed
// before it is written, as a load of several fresh stores must wait for them.
template <unsigned AddressBytes>
[[gnu::always_inline]] inline void finish_tcp(Mbuf& packet, const Cqe& cqe, std::uint8_t* tcp,
                                              unsigned length) noexcept {
    constexpr unsigned acknowledgement_at = 8, offset_at = 12, flags_at = 13, window_at = 14, checksum_at = 16,
                       urgent_at = 18;
    constexpr unsigned ack = 0x10, push = 0x08;
    const unsigned header_bytes = (tcp[offset_at] >> 4) * 4, segments = cqe.lro_num_seg,
                   kind = cqe.headers & Cqe::l4_mask;
    const bool acknowledges = kind == Cqe::l4_ack || kind == Cqe::l4_empty_ack;
    auto acknowledgement = raw<std::uint32_t>(&cqe.lro_ack_seq_num);
    auto window = raw<std::uint16_t>(&cqe.lro_tcp_win);
    unsigned flags = tcp[flags_at] | ((cqe.lro_flags & Cqe::lro_push) != 0 ? push : 0);
    if (acknowledges) [[likely]] {
        flags |= ack;
    } else {
        acknowledgement = raw<std::uint32_t>(tcp + acknowledgement_at);
        window = raw<std::uint16_t>(tcp + window_at);
    }
    std::uint64_t sum = std::uint64_t{acknowledgement} + window + tcp[offset_at] + (flags << 8) +
                        raw(ip_protocol::tcp) + raw(length) + raw(cqe.checksum) + raw<std::uint16_t>(tcp + urgent_at);
#pragma GCC unroll 10
    for (const std::uint8_t* word = tcp - 2 * AddressBytes; word != tcp + acknowledgement_at; word += 4)
        sum += raw<std::uint32_t>(word);
    for (unsigned option = sizeof(TcpHeader); option < header_bytes; option += 4) {
        sum += raw<std::uint32_t>(tcp + option);
        asm("");  // too short to be worth a vector loop
    }
    const std::uint16_t checksum = complement_of(sum);
    std::memcpy(tcp + acknowledgement_at, &acknowledgement, sizeof acknowledgement);
    tcp[flags_at] = flags;
    std::memcpy(tcp + window_at, &window, sizeof window);
    std::memcpy(tcp + checksum_at, &checksum, sizeof checksum);
    packet.tso_segsz = (length - header_bytes + segments - 1) / segments;
    packet.ol_flags |= rx_flag::lro;
}

[[gnu::always_inline]] inline void finish_merged(Mbuf& packet, const Cqe& cqe) noexcept {
    std::uint8_t* network = packet.data(sizeof(EthernetHeader));
    const auto type = [&]() -> std::uint16_t { return *reinterpret_cast<const wire16*>(network - 2); };
    for (unsigned tags = 0; tags < 2 && type() != ether_type::ipv4 && type() != ether_type::ipv6; ++tags)
        network += sizeof(VlanHeader);
    const unsigned length = packet.pkt_len - (network - packet.data());
    if (type() == ether_type::ipv6) {
        auto& ip = *reinterpret_cast<Ipv6Header*>(network);
        ip.payload_length = length - sizeof ip;
        ip.hop_limit = cqe.lro_min_ttl;
        return finish_tcp<sizeof ip.source>(packet, cqe, network + sizeof ip, length - sizeof ip);
    }
    auto& ip = *reinterpret_cast<Ipv4Header*>(network);
    const std::uint64_t taken_out = ip.checksum + ip.total_length + (ip.time_to_live << 8);
    ip.checksum = complement_of(3 * std::uint64_t{UINT16_MAX} - taken_out + length + (cqe.lro_min_ttl << 8));
    ip.total_length = length;
    ip.time_to_live = cqe.lro_min_ttl;
    finish_tcp<sizeof ip.source>(packet, cqe, network + sizeof ip, length - sizeof ip);
}

}  // namespace

void RxRing::add_extras(const Cqe* cqes, Mbuf* const* packets, std::size_t count) const noexcept {
    for (std::size_t i = 0; i < count; ++i) {
        const Cqe& cqe = cqes[i];
        Mbuf& packet = *packets[i];
        QueueSlot* slot = own_slot_;
        if (sharers_ != nullptr) {
            const Sharer& sharer = sharer_of(cqe);
            slot = sharer.slot;
            if (draining) [[unlikely]] {
                slot->count_drop(DropReason::queue_stopped, cqe.frames());
                continue;
            }
            packet.port = sharer.port;
            slot->packets.add(1);
            slot->bytes.add(packet.pkt_len);
        }
        if (cqe.lro_num_seg <= 1) continue;
        slot->merged.add(cqe.lro_num_seg - 1);
        finish_merged(packet, cqe);
    }
}

}  // namespace millrace::mlx5
