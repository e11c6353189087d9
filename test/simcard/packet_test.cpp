#include <vector>

#include "packet/match_key.hpp"
#include "packet/offloads.hpp"
#include "support/unit.hpp"

using namespace simcard;

namespace {

std::vector<std::uint8_t> from_hex(std::string_view text) {
    std::vector<std::uint8_t> bytes;
    for (std::size_t at = 0; at < text.size(); at += 2)
        bytes.push_back(std::stoi(std::string{text.substr(at, 2)}, nullptr, 16));
    return bytes;
}

/// TCP in IPv4 in Ethernet in VXLAN, in IPv6 with a hop-by-hop header, behind two VLAN tags.
std::vector<std::uint8_t> deep_frame() {
    return from_hex(
        "020000000001020000000002"
        "88a8000181000002"
        "86dd"
        "6000000000520040"
        "20010db8000000000000000000000001"
        "20010db8000000000000000000000002"
        "1100010400000000"
        "000912b5004a0000"
        "0800000000000500"
        "020000000003020000000004"
        "0800"
        "4500002c0001000040060000c0000201c0000202"
        "0001000200000000000000005010200000000000"
        "64617461");
}

}  // namespace

TEST(the_sum_is_that_of_rfc_1071) {
    CHECK_EQ(internet_sum(from_hex("0001f203f4f5f6f7")), 0xddf2);
    CHECK_EQ(internet_sum(from_hex("0001f2")), 0xf201);
}

TEST(the_frame_check_sequence_has_the_standard_check_value) {
    CHECK_EQ(frame_check_sequence(from_hex("313233343536373839")), 0xcbf43926);
}

const Parser parser{true, true};

TEST(the_parser_finds_every_layer) {
    auto frame = deep_frame();
    const Headers headers{frame, parser};
    CHECK_EQ(headers.outer.l3, 22);
    CHECK_EQ(headers.outer.l4, 70);
    CHECK(headers.outer.ip_options && headers.tunnel == Tunnel::vxlan && headers.inner.tcp);
    CHECK_EQ(headers.inner.payload, frame.size() - 4);
    CHECK(!transport_checksum_ok(frame, headers.inner));
    insert_checksums(frame, parser, inner_l3 | inner_l4 | outer_l3 | outer_l4);
    CHECK(network_checksum_ok(frame, headers.inner) && transport_checksum_ok(frame, headers.inner) &&
          transport_checksum_ok(frame, headers.outer));
}

// Each frame has an allocation of its own size, so that a sanitizer sees any read past its end.
TEST(cut_and_damaged_frames_keep_their_layers_within_bounds) {
    const auto whole = deep_frame();
    for (std::size_t length = 14; length <= whole.size(); ++length) {
        for (std::size_t damaged = 12; damaged < length; ++damaged) {
            for (const std::uint8_t value : {0x00, 0x2c, 0x2f, 0x4f, 0xff}) {
                std::vector<std::uint8_t> frame{whole.begin(), whole.begin() + static_cast<long>(length)};
                frame[damaged] = value;
                const Headers headers{frame, parser};
                make_match_key(frame, headers);
                insert_checksums(frame, parser, 0xf0);
                for (const Layers& layers : {headers.outer, headers.inner}) {
                    const bool within =
                        layers.l3 <= length && layers.l4 <= length && (!layers.has_l4 || layers.payload <= length);
                    if (!within)
                        CHECK_EQ(millrace::format("byte {} of {} as {}", damaged, length, value), "within bounds");
                }
            }
        }
    }
    CHECK(!Headers{Bytes{whole}.first(whole.size() - 5), parser}.inner.tcp);
}
