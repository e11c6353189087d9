#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/packet_filter.hpp"
#include "common/series.hpp"

namespace millrace::capture {

/// The first four are in the order of StreamMode.
enum class Mode : std::uint8_t { raw, strip, separate, padded, pcap };

/// What has a counter of its own: a sender's address and port, or its address, for each destination; or the whole.
enum class SequenceScope : std::uint8_t { socket, address, capture };

/// Where each datagram carries its number.
struct SequenceField {
    unsigned offset = 0;
    unsigned bytes = 4;
    bool little_endian = false;
    std::uint64_t step = 1;
    SequenceScope scope = SequenceScope::socket;
};

/// What one rule takes. An empty address stands for any.
struct Subscription {
    std::string address, source;
    std::uint16_t udp_port;
    bool multicast;
};

/// What has a ring and a file of its own.
struct StreamChoice {
    /// For people: "239.1.1.1 port 9999".
    std::string name;
    std::string out;
    /// None for the whole port.
    std::vector<Subscription> subscriptions;
};

struct Options {
    bool help = false;
    unsigned port = 0;
    /// None of these three has a value twice.
    std::vector<std::uint16_t> udp_ports;
    std::vector<std::string> addresses, sources;
    std::optional<std::uint16_t> vlan;
    bool ipv6 = false;

    std::optional<unsigned> payload_bytes;
    unsigned header_bytes = 0;
    bool checksums = true;
    std::optional<std::size_t> ring_megabytes;
    std::optional<SequenceField> sequence;

    Mode mode = Mode::strip;
    std::string out;
    bool overwrite = false, merge = false;
    app::Rotation rotation;
    app::PacketFilter filter{""};
    unsigned snap_length = UINT16_MAX;
    bool fill = false;
    std::optional<std::uint64_t> first_number;
    std::uint64_t count = UINT64_MAX;
    std::optional<std::chrono::duration<double>> seconds;

    /// Then the ring holds whole frames, and the writer finds their parts.
    bool any_length() const noexcept { return mode == Mode::pcap || !payload_bytes; }
    bool whole_port() const noexcept { return udp_ports.empty(); }
    /// One for each port and address, unless they are merged.
    std::vector<StreamChoice> streams() const;
};

Options parse_options(std::span<const std::string> words);
std::string options_help();

}  // namespace millrace::capture
