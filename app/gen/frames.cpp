#include "frames.hpp"

#include <numeric>

#include <millrace/checksum.hpp>
#include <millrace/detail/cpu.hpp>

#include "wire.hpp"

namespace millrace::gen {

namespace {

using Piece [[gnu::vector_size(16), gnu::may_alias, gnu::aligned(1)]] = std::uint64_t;

constexpr std::uint8_t hop_limit = 64;
constexpr unsigned longest_pitch = 80;

// Ends at `end`. Where there are fewer flows than pairs of addresses, both addresses still change from each to the
// next.
void write_headers(const Addresses& all, std::uint64_t flow, unsigned size, std::uint8_t* end) noexcept {
    const std::uint64_t pair = flow % all.address_pairs(), from = pair % all.source.count,
                        to = (pair / all.source.count + from) % all.destination.count;
    std::uint8_t* next = end - all.header_bytes();
    const auto append = [&]<typename Header>(const Header& header) -> Header& {
        return *new (std::exchange(next, next + sizeof header)) Header{header};
    };
    const auto sum_of = [](const auto& part) {
        return ones_complement_sum({reinterpret_cast<const std::uint8_t*>(&part), sizeof part});
    };
    const std::uint16_t type = all.destination.ipv6 ? ether_type::ipv6 : ether_type::ipv4;
    const std::uint16_t length = size - fcs_bytes - all.header_bytes() + sizeof(UdpHeader);
    append(all.destination_mac_at(to));
    append(all.source_mac);
    if (all.vlan) append(VlanHeader{ether_type::vlan, *all.vlan});
    append(wire16{type});
    std::uint16_t sum = ones_complement_add(ip_protocol::udp, length);
    if (all.destination.ipv6) {
        const auto& ip = append(Ipv6Header{6U << 28, length, ip_protocol::udp, hop_limit, all.source.ipv6_at(from),
                                           all.destination.ipv6_at(to)});
        sum = ones_complement_add(sum, ones_complement_add(sum_of(ip.source), sum_of(ip.destination)));
    } else {
        auto& ip = append(Ipv4Header{0x45, 0, static_cast<std::uint16_t>(length + sizeof(Ipv4Header)), 0,
                                     Ipv4Header::dont_fragment, hop_limit, ip_protocol::udp, 0,
                                     all.source.ipv4_at(from), all.destination.ipv4_at(to)});
        ip.checksum = ~sum_of(ip);
        sum = ones_complement_add(sum, ones_complement_add(sum_of(ip.source), sum_of(ip.destination)));
    }
    auto& udp = append(UdpHeader{static_cast<std::uint16_t>(all.source_port + flow / all.address_pairs()),
                                 all.destination_port, length, 0});
    sum = ones_complement_add(sum, sum_of(udp));
    udp.checksum = sum == UINT16_MAX ? sum : ~sum;
}

unsigned pitch_for(const Addresses& all) noexcept {
    const bool mac_varies = !all.destination_mac && all.destination.count > 1;
    const unsigned ip_and_udp = (all.destination.ipv6 ? sizeof(Ipv6Header) : sizeof(Ipv4Header)) + sizeof(UdpHeader);
    return detail::align_up(mac_varies ? all.header_bytes() : ip_and_udp, sizeof(Piece));
}

}  // namespace

unsigned Addresses::header_bytes() const noexcept {
    return sizeof(EthernetHeader) + (vlan ? sizeof(VlanHeader) : 0) +
           (destination.ipv6 ? sizeof(Ipv6Header) : sizeof(Ipv4Header)) + sizeof(UdpHeader);
}

std::uint64_t Addresses::address_pairs() const noexcept {
    return std::min<__uint128_t>(__uint128_t{source.count} * destination.count, UINT64_MAX);
}

MacAddress Addresses::destination_mac_at(std::uint64_t index) const noexcept {
    if (destination_mac) return *destination_mac;
    return destination.ipv6 ? multicast_mac(destination.ipv6_at(index)) : multicast_mac(destination.ipv4_at(index));
}

Frames::Frames(const Addresses& addresses, std::vector<unsigned> sizes, std::uint64_t tx_flags)
    : sizes_{std::move(sizes)},
      flows_{addresses.flows},
      tx_flags_{tx_flags},
      header_bytes_{addresses.header_bytes()},
      pitch_{pitch_for(addresses)},
      first_headers_(header_bytes_) {
    write_headers(addresses, 0, sizes_[0], first_headers_.data() + header_bytes_);
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
        const std::size_t first = std::ranges::find(sizes_, sizes_[i]) - sizes_.begin();
        table_of_size_.push_back(first < i ? table_of_size_[first] : tables_.size());
        if (first < i) continue;
        tables_.reserve(tables_.size() + (flows_ + most_at_once) * pitch_);
        for (std::uint64_t flow = 0; flow < flows_ + most_at_once; ++flow) {
            std::array<std::uint8_t, longest_pitch> headers{};
            write_headers(addresses, flow % flows_, sizes_[i], headers.data() + headers.size());
            tables_.insert(tables_.end(), headers.end() - pitch_, headers.end());
        }
    }
}

void Frames::prepare(PacketPool& pool) const noexcept {
    for (std::size_t i = 0; i < pool.size(); ++i) {
        Mbuf& packet = *static_cast<Mbuf*>(pool.element(i));
        packet.data_off = pool.headroom();
        std::ranges::copy(first_headers_, packet.data());
    }
}

template <unsigned Pitch>
void Frames::fill_with(std::span<Mbuf* const> packets, std::uint64_t number) const noexcept {
    static_assert(offsetof(Mbuf, pkt_len) == offsetof(Mbuf, ol_flags) + 8 &&
                  offsetof(Mbuf, data_len) == offsetof(Mbuf, pkt_len) + 4);
    const std::ptrdiff_t distance =
        packets[0]->data(header_bytes_) - Pitch - reinterpret_cast<std::uint8_t*>(packets[0]);
    const auto flags_and_lengths = [this](std::uint64_t size) {
        return Piece{tx_flags_, (size - fcs_bytes) * 0x100000001};
    };
    const auto write = [distance](Mbuf* packet, Piece fields, const std::uint8_t* headers) {
        *reinterpret_cast<Piece*>(&packet->ol_flags) = fields;
        std::memcpy(reinterpret_cast<std::uint8_t*>(packet) + distance, headers, Pitch);
    };
    const std::uint8_t* entry = &tables_[number % flows_ * Pitch];
    if (sizes_.size() == 1) {
        const Piece fields = flags_and_lengths(sizes_[0]);
#pragma GCC unroll 8
        for (Mbuf* packet : packets) write(packet, fields, std::exchange(entry, entry + Pitch));
        return;
    }
    for (std::size_t turn = number % sizes_.size(); Mbuf * packet : packets) {
        write(packet, flags_and_lengths(sizes_[turn]), std::exchange(entry, entry + Pitch) + table_of_size_[turn]);
        if (++turn == sizes_.size()) turn = 0;
    }
}

void Frames::fill(std::span<Mbuf* const> packets, std::uint64_t number) const noexcept {
    switch (pitch_) {
        case 32: return fill_with<32>(packets, number);
        case 48: return fill_with<48>(packets, number);
        case 64: return fill_with<64>(packets, number);
        default: return fill_with<longest_pitch>(packets, number);
    }
}

std::uint64_t Frames::bytes_before(std::uint64_t number) const noexcept {
    const auto sum_of_first = [this](std::size_t count) {
        return std::accumulate(sizes_.begin(), sizes_.begin() + count, std::uint64_t{0});
    };
    return number / sizes_.size() * sum_of_first(sizes_.size()) + sum_of_first(number % sizes_.size());
}

}  // namespace millrace::gen
