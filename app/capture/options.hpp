#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>

namespace millrace::capture {

/// The first four are in the order of StreamMode.
enum class Mode : std::uint8_t { raw, strip, separate, padded, pcap };

/// Where each datagram carries its number.
struct SequenceField {
    unsigned offset = 0;
    unsigned bytes = 4;
    bool little_endian = false;
};

struct Options {
    bool help = false;
    unsigned port = 0;
    std::uint16_t udp_port = 0;
    std::string address;
    std::string source;
    std::optional<std::uint16_t> vlan;
    bool ipv6 = false;
    bool multicast = false;

    std::optional<unsigned> payload_bytes;
    unsigned header_bytes = 0;
    bool checksums = true;
    std::optional<std::size_t> ring_megabytes;
    std::optional<SequenceField> sequence;

    Mode mode = Mode::strip;
    std::string out;
    bool overwrite = false;
    std::uint64_t count = UINT64_MAX;
    std::optional<std::chrono::duration<double>> seconds;

    /// Then the ring holds whole frames, and the writer finds their parts.
    bool any_length() const noexcept { return mode == Mode::pcap || !payload_bytes; }
};

Options parse_options(std::span<const std::string> words);
std::string options_help();

}  // namespace millrace::capture
