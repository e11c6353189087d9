// Values that options and commands write alike. `what` names the option or command in the Error.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

namespace millrace::testpmd {

/// As in DPDK, the longest frame counts the Ethernet header and the frame check sequence.
inline constexpr unsigned header_and_crc = 18;
/// The Ethernet, IPv4 and UDP headers of a generated frame.
inline constexpr unsigned shortest_frame = 42;

/// Hexadecimal, with or without the 0x.
std::uint64_t parse_mask(std::string_view what, std::string_view text);
/// The numbers of the bits that are set, of which there must be one.
std::vector<unsigned> parse_mask_as_list(std::string_view what, std::string_view text);
/// "0,2-4", in the order written, and none twice.
std::vector<unsigned> parse_list(std::string_view what, std::string_view text, unsigned most);
/// "(0,1),(1,3)": groups of `size` numbers. The commas between groups may be left out.
std::vector<std::vector<unsigned>> parse_tuples(std::string_view what, std::string_view text, std::size_t size);
/// "64" or "128,1024": the segments of a generated frame.
std::vector<unsigned> parse_segments(std::string_view what, std::string_view text);
/// "128,2048": a length or an offset for each part of a received frame.
std::vector<unsigned> parse_parts(std::string_view what, std::string_view text, unsigned least);
/// "1000" or "1000,50": the time from one burst to the next, and from one packet to the next.
std::array<std::uint32_t, 2> parse_gaps(std::string_view what, std::string_view text);
std::chrono::duration<double> parse_seconds(std::string_view what, std::string_view text);

}  // namespace millrace::testpmd
