#include <random>
#include <set>

#include <millrace/checksum.hpp>
#include <millrace/mbuf.hpp>
#include <millrace/toeplitz.hpp>

#include "hex.hpp"
#include "support/unit.hpp"

using namespace millrace;
using unit::from_hex;
using Buffer = std::vector<std::uint8_t>;

namespace {

Buffer random_bytes(std::size_t count, std::mt19937& random) {
    Buffer bytes(count);
    std::ranges::generate(bytes, std::ref(random));
    return bytes;
}

std::uint16_t sum_by_the_book(std::span<const std::uint8_t> bytes) {
    std::uint32_t sum = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        sum += i % 2 == 0 ? bytes[i] * 256 : bytes[i];
        if (sum > 0xffff) sum -= 0xffff;
    }
    return sum;
}

std::uint32_t toeplitz_by_the_book(const Buffer& key, const Buffer& input) {
    const auto bit = [](const Buffer& bytes, std::size_t at) {
        return at / 8 < bytes.size() && (bytes[at / 8] << at % 8 & 0x80) != 0;
    };
    std::uint32_t hash = 0;
    for (std::size_t i = 0; i < input.size() * 8; ++i) {
        for (unsigned j = 0; j < 32; ++j) hash ^= bit(input, i) && bit(key, i + j) ? 0x80000000 >> j : 0;
    }
    return hash;
}

/// Whether all that is reported lies within the frame, and filling in the checksums leaves none bad.
bool is_handled_soundly(Buffer frame, const Toeplitz& toeplitz) {
    const ParsedFrame parsed = parse_frame(frame);
    fill_checksums(frame, parsed);
    return std::ranges::all_of(std::array{parsed.outer, parsed.inner}, [&](const Layers& layers) {
        const bool has_ip = layers.ip_version != 0;
        return layers.payload_offset() <= frame.size() && (!has_ip || layers.payload_offset() <= layers.end) &&
               has_ip == (toeplitz.hash_frame(frame, layers) != 0) &&
               check_ip_checksum(frame, layers) != ChecksumStatus::bad &&
               check_l4_checksum(frame, layers) != ChecksumStatus::bad;
    });
}

}  // namespace

TEST(the_examples_of_rfc_1071_and_rfc_1624_hold) {
    CHECK_EQ(ones_complement_sum(from_hex("0001f203f4f5f6f7")), 0xddf2);
    CHECK_EQ(internet_checksum(from_hex("0001f203f4f5f6f7")), 0x220d);
    CHECK_EQ(updated_checksum(0xdd2f, 0x5555, 0x3285), 0x0000);
}

TEST(every_length_and_alignment_sums_as_by_the_book) {
    std::mt19937 random{1};
    for (std::size_t length = 0; length <= 600; ++length) {
        const std::size_t lead = random() % 33;
        const Buffer buffer = random_bytes(lead + length, random);
        const auto bytes = std::span{buffer}.subspan(lead);
        CHECK_EQ(ones_complement_sum(bytes), sum_by_the_book(bytes));
        CHECK_EQ(detail::sum_portable(bytes), sum_by_the_book(bytes));
    }
}

TEST(no_carry_is_lost_in_a_long_run) {
    std::mt19937 random{2};
    for (const std::size_t length : {65535, 65536, 65537, 5'000'001}) {
        for (const Buffer& bytes : {Buffer(length, 0xff), Buffer(length, 0), random_bytes(length, random)}) {
            CHECK_EQ(ones_complement_sum(bytes), sum_by_the_book(bytes));
            CHECK_EQ(detail::sum_portable(bytes), sum_by_the_book(bytes));
        }
    }
}

TEST(a_chain_sums_as_its_bytes_do) {
    std::mt19937 random{3};
    for (int round = 0; round < 200; ++round) {
        std::array<Mbuf, 4> segments{};
        Buffer bytes = random_bytes(200, random);
        std::size_t total = 0;
        for (Mbuf& segment : segments) {
            segment.buf_addr = bytes.data() + total;
            total += segment.data_len = random() % 50;
            segment.next = &segment == &segments.back() ? nullptr : &segment + 1;
        }
        const std::size_t offset = random() % (total + 1);
        const std::size_t length = random() % 200;
        CHECK_EQ(ones_complement_sum(segments[0], offset, length),
                 sum_by_the_book(std::span{bytes}.subspan(offset, std::min(length, total - offset))));
    }
}

TEST(toeplitz_gives_the_hashes_of_microsofts_verification_suite) {
    const Toeplitz toeplitz{from_hex(unit::microsoft_key)};
    const auto check = [&](const auto& source, const auto& destination, std::uint16_t from, std::uint16_t to,
                           std::uint32_t of_addresses, std::uint32_t with_ports) {
        CHECK_EQ(toeplitz.hash(source, destination), of_addresses);
        CHECK_EQ(toeplitz.hash(source, destination, from, to), with_ports);
    };
    const auto v4 = Ipv4Address::parse;
    const auto v6 = Ipv6Address::parse;
    check(v4("66.9.149.187"), v4("161.142.100.80"), 2794, 1766, 0x323e8fc2, 0x51ccc178);
    check(v4("199.92.111.2"), v4("65.69.140.83"), 14230, 4739, 0xd718262a, 0xc626b0ea);
    check(v4("24.19.198.95"), v4("12.22.207.184"), 12898, 38024, 0xd2d0a5de, 0x5c2b394a);
    check(v6("3ffe:2501:200:1fff::7"), v6("3ffe:2501:200:3::1"), 2794, 1766, 0x2cc18cd5, 0x40207d3d);
    check(v6("3ffe:501:8::260:97ff:fe40:efab"), v6("ff02::1"), 14230, 4739, 0x0f0c461c, 0xdde51bbf);
}

TEST(toeplitz_agrees_with_the_definition_for_any_key_and_length) {
    std::mt19937 random{4};
    for (std::size_t length = 0; length < 64; ++length) {
        const Buffer key = random_bytes(length % 2 == 0 ? 40 : 52, random);
        const Buffer input = random_bytes(length, random);
        CHECK_EQ(Toeplitz{key}.hash(input), toeplitz_by_the_book(key, input));
    }
    CHECK_ERROR(Toeplitz{Buffer(39)}, "39 bytes", "40");
}

TEST(addresses_are_read_and_written_in_the_usual_notation) {
    CHECK_EQ(Ipv4Address::parse("192.0.2.1").to_string(), "192.0.2.1");
    CHECK_EQ(Ipv6Address::parse("2001:DB8:0::1").to_string(), "2001:db8::1");
    for (const char* bad : {"", "1.2.3", "1.2.3.256", "::1"}) CHECK_ERROR(Ipv4Address::parse(bad), "not an IPv4");
    CHECK_ERROR(Ipv6Address::parse("1.2.3.4"), "not an IPv6");
}

TEST(a_header_is_found_only_within_the_bytes_and_at_any_address) {
    Buffer bytes(9);
    writable_header_at<VxlanHeader>(bytes, 1)->vni_and_reserved = 0x01020300;
    CHECK(bytes == from_hex("000000000001020300"));
    CHECK(header_at<VxlanHeader>(bytes, 2) == nullptr && header_at<VxlanHeader>(bytes, SIZE_MAX) == nullptr);
}

TEST(damaged_frames_are_handled_within_their_bounds) {
    const std::string macs(24, '2');
    const std::string v6_addresses(64, '3');
    const std::string v4_with_options = "4600003000000000400600000a0000010a00000201010100";
    const std::string inner = v4_with_options + "000100020000000000000000600200000000000001010101";
    const std::array seeds{
        macs + "88a8000181000002" + "0800" + inner,
        macs + "0800" + "4500006200000000401100000a0000010a000002" + "000112b5004e0001" + "0800000000000100" + macs +
            "0800" + inner,
        macs + "0800" + "4500005800000000401100000a0000010a000002" + "000117c100440001" + "010008000000010000000000" +
            inner,
        macs + "86dd" + "60000000005c0040" + v6_addresses + "2b00000000000000" + "2f02040100000000" +
            std::string(32, '4') + "a00008000000000000000001" + inner,
    };
    std::mt19937 random{5};
    const Toeplitz toeplitz{random_bytes(40, random)};
    for (const std::string& seed : seeds) {
        const Buffer whole = from_hex(seed);
        const std::uint32_t type = parse_frame(whole).packet_type;
        CHECK((type & ptype::l4_mask) == ptype::l4_tcp || (type & ptype::inner_l4_mask) == ptype::inner_l4_tcp);
        unsigned unsound = 0;
        for (int round = 0; round < 30'000; ++round) {
            Buffer frame{whole.begin(), whole.end() - (round % 2 == 0 ? 0 : random() % whole.size())};
            for (unsigned count = random() % 4; count > 0; --count)
                frame[random() % frame.size()] = random() >> random() % 32;
            unsound += is_handled_soundly(frame, toeplitz) ? 0 : 1;
        }
        CHECK_EQ(unsound, 0U);
    }
}

TEST(a_five_tuple_tells_flows_apart_and_keeps_fragments_together) {
    const auto of = [](const std::string& fragment, const std::string& ports) {
        const Buffer frame = from_hex(
            "0200000000010200000000020800"
            "4500001c0000" +
            fragment + "401100000a0000010a000002" + ports + "00080000");
        return parse_frame(frame).five_tuple().value_or(FiveTuple{});
    };
    const FiveTuple flow = of("4000", "00350400");
    CHECK_EQ(flow.to_string(), "udp 10.0.0.1:53 > 10.0.0.2:1024");
    CHECK_EQ(flow.reversed().to_string(), "udp 10.0.0.2:1024 > 10.0.0.1:53");
    CHECK(flow == of("0000", "00350400") && flow < of("0000", "00350401"));
    CHECK(of("2000", "00350400") == of("00b9", "12345678") && of("2000", "00350400").ip_version == 4);
    std::set<std::size_t> hashes;
    for (unsigned port = 0; port < 1000; ++port)
        hashes.insert(std::hash<FiveTuple>{}(of("0000", format("{:08x}", port * 0x10001))));
    CHECK_EQ(hashes.size(), 1000);
    CHECK(!parse_frame(from_hex("0200000000010200000000020806")).five_tuple());
}
