#include "packet/rewriting.hpp"

#include <algorithm>

#include "packet/offloads.hpp"

namespace simcard {
namespace {

enum class Header : std::uint8_t { ethernet, tag, type, ip, ipv4, ipv6, tcp, udp };

struct Place {
    unsigned field;
    Header header;
    unsigned bit, width;
    bool in_pseudo_header = false;
};

constexpr Place places[]{
    {0x01, Header::ethernet, 48, 32},    {0x02, Header::ethernet, 80, 16},    {0x03, Header::type, 0, 16},
    {0x04, Header::ethernet, 0, 32},     {0x05, Header::ethernet, 32, 16},    {0x06, Header::ip, 8, 6},
    {0x07, Header::tcp, 103, 9},         {0x08, Header::tcp, 0, 16},          {0x09, Header::tcp, 16, 16},
    {0x0a, Header::ipv4, 64, 8},         {0x0b, Header::udp, 0, 16},          {0x0c, Header::udp, 16, 16},
    {0x0d, Header::ipv6, 64, 32, true},  {0x0e, Header::ipv6, 96, 32, true},  {0x0f, Header::ipv6, 128, 32, true},
    {0x10, Header::ipv6, 160, 32, true}, {0x11, Header::ipv6, 192, 32, true}, {0x12, Header::ipv6, 224, 32, true},
    {0x13, Header::ipv6, 256, 32, true}, {0x14, Header::ipv6, 288, 32, true}, {0x15, Header::ipv4, 96, 32, true},
    {0x16, Header::ipv4, 128, 32, true}, {0x17, Header::tag, 4, 12},          {0x47, Header::ipv6, 56, 8},
    {0x59, Header::tcp, 32, 32},         {0x5b, Header::tcp, 64, 32},
};

const Place* place_of(unsigned field) {
    const Place* const found = std::ranges::find(places, field, &Place::field);
    return found != std::end(places) ? found : nullptr;
}

bool is_register(unsigned field) {
    return field == register_a || (field >= register_b && field < first_register_c + 8);
}

constexpr unsigned absent = ~0U;

/// In bits from the start of the frame.
unsigned position(const Place& place, const Layers& layers) {
    const auto at = [&](bool present, unsigned byte) { return present ? 8 * byte + place.bit : absent; };
    switch (place.header) {
        case Header::ethernet: return at(true, 0);
        case Header::tag: return at(layers.tags != 0, 14);
        case Header::type: return at(true, layers.l3 - 2);
        case Header::ip:
            return layers.ip_version == 6 ? at(true, layers.l3) - 4 : at(layers.ip_version == 4, layers.l3);
        case Header::ipv4: return at(layers.ip_version == 4, layers.l3);
        case Header::ipv6: return at(layers.ip_version == 6, layers.l3);
        case Header::tcp: return at(layers.tcp, layers.l4);
        case Header::udp: return at(layers.udp, layers.l4);
    }
    return absent;
}

// RFC 1624.
void adjust(std::uint8_t* checksum, std::uint16_t before, std::uint16_t after) {
    store16(checksum, ~fold_sum(std::uint64_t{load16(checksum) ^ 0xffffU} + (before ^ 0xffffU) + after));
}

}  // namespace

Modification::Modification(const std::uint8_t* bytes)
    : type{bytes[0] / 16U},
      field{load16(bytes) & 0xfffU},
      offset{bytes[2] & 31U},
      length{(bytes[3] + 31U) % 32 + 1},
      data{load32(bytes + 4)},
      to_field{load16(bytes + 4) & 0xfffU},
      to_offset{bytes[6] & 31U} {}

unsigned width_of_field(unsigned field) {
    const Place* const place = place_of(field);
    return place != nullptr ? place->width : is_register(field) ? 32 : 0;
}

bool can_add_to_field(unsigned field) { return field == 0x0a || field == 0x47 || field == 0x59 || field == 0x5b; }

void Rewriter::replace_front(std::size_t length, Bytes header) {
    bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(length));
    bytes.insert(bytes.begin(), header.begin(), header.end());
}

void Rewriter::decapsulate(Bytes ethernet) {
    const Layers inner = Headers{bytes, parser_}.inner;
    if (ethernet.empty() ? inner.has_l2 : inner.ip_version != 0)
        replace_front(ethernet.empty() ? inner.l2 : inner.l3, ethernet);
}

void Rewriter::pop_tag() {
    if (Headers{bytes, parser_}.outer.tags != 0) bytes.erase(bytes.begin() + 12, bytes.begin() + 16);
}

void Rewriter::push_tag(std::uint32_t tag) {
    bytes.insert(bytes.begin() + 12, 4, 0);
    store32(&bytes[12], tag);
}

void Rewriter::encapsulate(Bytes header, bool in_place_of_ethernet) {
    constexpr unsigned first_dynamic_port = 0xc000;
    const Layers carried = Headers{bytes, parser_}.outer;
    const std::uint16_t entropy = internet_sum(
        carried.ip_version != 0 ? Bytes{bytes}.subspan(carried.source_address(), 2 * carried.address_length())
                                : Bytes{bytes}.first(12),
        carried.tcp || carried.udp ? load32(&bytes[carried.l4]) : 0);
    replace_front(in_place_of_ethernet ? carried.l3 : 0, header);
    const Layers outer = Headers{bytes, parser_}.outer;
    if (outer.ip_version == 0 || outer.l4 > header.size()) return;
    std::uint8_t* const ip = &bytes[outer.l3];
    if (outer.ip_version == 4) {
        store16(ip + 2, bytes.size() - outer.l3);
        store16(ip + 10, 0);
        store16(ip + 10, ~internet_sum({ip, outer.l4 - outer.l3}));
    } else {
        store16(ip + 4, bytes.size() - outer.l3 - 40);
    }
    if (!outer.udp || outer.payload > header.size()) return;
    if (load16(&bytes[outer.l4]) == 0) store16(&bytes[outer.l4], first_dynamic_port | entropy);
    store16(&bytes[outer.l4 + 4], bytes.size() - outer.l4);
}

std::uint32_t* Rewriter::register_at(unsigned field) {
    if (!is_register(field)) return nullptr;
    return field == register_a   ? &registers.a
           : field == register_b ? &registers.b
                                 : &registers.c[field - first_register_c];
}

std::uint32_t Rewriter::read(unsigned field, const Layers& layers) {
    if (const std::uint32_t* const held = register_at(field)) return *held;
    const Place& place = *place_of(field);
    const unsigned first = position(place, layers);
    std::uint32_t value = 0;
    for (unsigned bit = first; first != absent && bit < first + place.width; ++bit)
        value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

void Rewriter::write(unsigned field, const Layers& layers, std::uint32_t value) {
    if (std::uint32_t* const held = register_at(field)) {
        *held = value;
        return;
    }
    const Place& place = *place_of(field);
    const unsigned first = position(place, layers);
    if (first == absent) return;
    const Bytes words = Bytes{bytes}.subspan(first / 16 * 2, (first % 16 + place.width + 15) / 16 * 2);
    const std::uint16_t before = internet_sum(words);
    for (unsigned bit = first + place.width; bit-- > first; value >>= 1) {
        const unsigned mask = 0x80U >> bit % 8;
        bytes[bit / 8] = (bytes[bit / 8] & ~mask) | ((value & 1) != 0 ? mask : 0);
    }
    const std::uint16_t after = internet_sum(words);
    if (layers.ip_version == 4 && (place.header == Header::ipv4 || place.header == Header::ip))
        adjust(&bytes[layers.l3 + 10], before, after);
    if (!place.in_pseudo_header && place.header != Header::tcp && place.header != Header::udp) return;
    if (layers.tcp) adjust(&bytes[layers.l4 + 16], before, after);
    if (!layers.udp || load16(&bytes[layers.l4 + 6]) == 0) return;
    adjust(&bytes[layers.l4 + 6], before, after);
    if (load16(&bytes[layers.l4 + 6]) == 0) store16(&bytes[layers.l4 + 6], 0xffff);
}

void Rewriter::modify(const Modification& step) {
    const Layers layers = Headers{bytes, parser_}.outer;
    if (step.type == Modification::add) return write(step.field, layers, read(step.field, layers) + step.data);
    const bool copies = step.type == Modification::copy;
    const unsigned field = copies ? step.to_field : step.field, offset = copies ? step.to_offset : step.offset;
    const std::uint32_t value = copies ? read(step.field, layers) >> step.offset : step.data;
    const std::uint32_t mask = ~0U >> (32 - step.length) << offset;
    write(field, layers, (read(field, layers) & ~mask) | (value << offset & mask));
}

}  // namespace simcard
