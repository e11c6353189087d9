#include "packet/offloads.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace simcard {
namespace {

using Frame = std::span<std::uint8_t>;

bool has_checkable_transport(Bytes frame, const Layers& layers) {
    return (layers.tcp || layers.udp) && !layers.fragment && layers.end >= layers.payload && layers.end <= frame.size();
}

std::uint16_t transport_sum(Bytes frame, const Layers& layers) {
    const unsigned length = layers.end - layers.l4;
    const Bytes addresses = frame.subspan(layers.source_address(), 2 * layers.address_length());
    return internet_sum(frame.subspan(layers.l4, length), internet_sum(addresses, length + layers.protocol));
}

void fill_network_checksum(Frame frame, const Layers& layers) {
    if (layers.ip_version != 4) return;
    store16(&frame[layers.l3 + 10], 0);
    store16(&frame[layers.l3 + 10], ~internet_sum(frame.subspan(layers.l3, layers.l4 - layers.l3)));
}

void fill_transport_checksum(Frame frame, const Layers& layers) {
    if (!has_checkable_transport(frame, layers)) return;
    std::uint8_t* field = &frame[layers.l4 + (layers.tcp ? 16 : 6)];
    store16(field, 0);
    const std::uint16_t checksum = ~transport_sum(frame, layers);
    store16(field, checksum == 0 && layers.udp ? 0xffff : checksum);
}

bool works_inside_tunnel(const Headers& headers, std::uint8_t flags) {
    return headers.tunnel != Tunnel::none && (flags & (inner_l3 | inner_l4)) != 0;
}

void renumber(Frame frame, const Layers& layers, unsigned segment_number) {
    std::uint8_t* ip = &frame[layers.l3];
    if (layers.ip_version == 4) {
        store16(ip + 2, frame.size() - layers.l3);
        store16(ip + 4, load16(ip + 4) + segment_number);
    } else {
        store16(ip + 4, frame.size() - layers.l3 - 40);
    }
    if (layers.udp) store16(&frame[layers.l4 + 4], frame.size() - layers.l4);
}

}  // namespace

std::uint32_t frame_check_sequence(Bytes frame) {
    std::uint32_t remainder = ~0U;
    for (const std::uint8_t byte : frame) {
        remainder ^= byte;
        for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? 0xedb88320 : 0);
    }
    return ~remainder;
}

bool network_checksum_ok(Bytes frame, const Layers& layers) {
    if (layers.ip_version == 0 || layers.end > frame.size()) return false;
    return layers.ip_version == 6 || internet_sum(frame.subspan(layers.l3, layers.l4 - layers.l3)) == 0xffff;
}

bool transport_checksum_ok(Bytes frame, const Layers& layers) {
    if (!has_checkable_transport(frame, layers)) return false;
    if (layers.udp && load16(&frame[layers.l4 + 6]) == 0) return layers.ip_version == 4;
    return transport_sum(frame, layers) == 0xffff;
}

void insert_checksums(Frame frame, const Parser& parser, std::uint8_t flags) {
    const Headers headers{frame, parser};
    if ((flags & inner_l3) != 0) fill_network_checksum(frame, headers.inner);
    if ((flags & inner_l4) != 0) fill_transport_checksum(frame, headers.inner);
    if ((flags & outer_l3) != 0) fill_network_checksum(frame, headers.outer);
    if ((flags & outer_l4) != 0) fill_transport_checksum(frame, headers.outer);
}

unsigned tcp_headers_length(Bytes frame, const Parser& parser, std::uint8_t flags) {
    const Headers headers{frame, parser};
    const Layers& layers = works_inside_tunnel(headers, flags) ? headers.inner : headers.outer;
    return layers.tcp ? layers.payload : 0;
}

void segment(Bytes frame, const Parser& parser, unsigned mss, std::uint8_t flags,
             const std::function<void(Bytes)>& emit) {
    constexpr std::uint8_t fin = 0x01, psh = 0x08, cwr = 0x80;
    const Headers headers{frame, parser};
    const bool tunnelled = works_inside_tunnel(headers, flags);
    const Layers& layers = tunnelled ? headers.inner : headers.outer;
    const Bytes payload = frame.subspan(layers.payload);
    std::vector<std::uint8_t> piece;
    for (unsigned number = 0, done = 0; number == 0 || done < payload.size(); ++number, done += mss) {
        const Bytes part = payload.subspan(done, std::min<std::size_t>(mss, payload.size() - done));
        piece.assign(frame.begin(), frame.begin() + layers.payload);
        piece.insert(piece.end(), part.begin(), part.end());
        if (tunnelled) renumber(piece, headers.outer, number);
        renumber(piece, layers, number);
        std::uint8_t* tcp = &piece[layers.l4];
        store32(tcp + 4, load32(tcp + 4) + done);
        if (number != 0) tcp[13] &= ~cwr;
        if (done + part.size() != payload.size()) tcp[13] &= ~(fin | psh);
        insert_checksums(piece, parser, flags);
        emit(piece);
    }
}

// Input bit n contributes the 32 key bits that start at bit n.
void Toeplitz::set_key(const std::uint8_t* key) {
    by_nibble_ = {};
    for (unsigned bit = 0; bit < 8 * max_input; ++bit) {
        const std::uint64_t window = std::uint64_t{load32(key + bit / 8)} << 8 | key[bit / 8 + 4];
        for (unsigned nibble = 0; nibble < 16; ++nibble) {
            if ((nibble & (8 >> bit % 4)) != 0) by_nibble_[bit / 4][nibble] ^= window >> (8 - bit % 8);
        }
    }
}

std::uint32_t Toeplitz::operator()(Bytes input) const {
    std::uint32_t hash = 0;
    for (std::size_t i = 0; i < input.size(); ++i) {
        hash ^= by_nibble_[2 * i][input[i] >> 4] ^ by_nibble_[2 * i + 1][input[i] & 15];
    }
    return hash;
}

}  // namespace simcard
