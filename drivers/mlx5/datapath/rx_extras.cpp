// A further stage for the packets of a queue that has LRO or is shared. Its completions are never compressed.
#include <millrace/detail/sum.hpp>
#include <millrace/headers.hpp>

#include "datapath/rx_ring.hpp"

namespace millrace::mlx5 {

namespace {

using prm::Cqe;

constexpr std::uint16_t complement_of(std::uint64_t sum) noexcept {
    const auto half = static_cast<std::uint32_t>((sum + std::rotr(sum, 32)) >> 32);
    return ~((half + std::rotr(half, 16)) >> 16);
}

// The card merges no segment with IP options or extension headers, so TCP follows the addresses. Everything is summed
// before it is written, as a load of several fresh stores must wait for them.
template <unsigned AddressBytes>
[[gnu::always_inline]] inline void finish_tcp(Mbuf& packet, const Cqe& cqe, std::uint8_t* start,
                                              unsigned length) noexcept {
    constexpr unsigned ports_and_sequence = 8, offset_and_flags = 12, urgent_pointer = 18, ack = 0x10, push = 0x08;
    auto& tcp = *reinterpret_cast<TcpHeader*>(start);
    auto& flags = *reinterpret_cast<wire16*>(start + offset_and_flags);
    const unsigned header_bytes = (flags >> 12) * 4;
    const unsigned kind = cqe.headers & Cqe::l4_mask;
    const bool acknowledges = kind == Cqe::l4_ack || kind == Cqe::l4_empty_ack;
    const std::uint32_t acknowledgement =
        acknowledges ? std::uint32_t{cqe.lro_ack_seq_num} : std::uint32_t{tcp.acknowledgement};
    const std::uint16_t window = acknowledges ? std::uint16_t{cqe.lro_tcp_win} : std::uint16_t{tcp.window};
    const std::uint16_t new_flags =
        flags | (acknowledges ? ack : 0) | ((cqe.lro_flags & Cqe::lro_push) != 0 ? push : 0);
    std::uint64_t sum = std::uint64_t{acknowledgement} + window + new_flags + ip_protocol::tcp + length + cqe.checksum +
                        *reinterpret_cast<const wire16*>(start + urgent_pointer) +
                        detail::sum_portable({start - 2 * AddressBytes, 2 * AddressBytes + ports_and_sequence});
    for (unsigned option = sizeof tcp; option < header_bytes; option += 4)
        sum += *reinterpret_cast<const wire32*>(start + option);
    tcp.acknowledgement = acknowledgement;
    flags = new_flags;
    tcp.window = window;
    tcp.checksum = complement_of(sum);
    packet.tso_segsz = (length - header_bytes + cqe.lro_num_seg - 1) / cqe.lro_num_seg;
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
