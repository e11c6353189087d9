#pragma once

#include <pcap/pcap.h>

#include <optional>

#include "frames.hpp"

namespace millrace::capture_file {

class Reader {
public:
    /// A pcap or pcapng file, or a pipe of one. Throws an Error for anything else, or if it has no Ethernet.
    static std::unique_ptr<Reader> open(const std::string& path);
    virtual ~Reader() = default;

    /// The frame lasts until the next call. Nothing at the end, or once problem() has words. It does not allocate.
    virtual std::optional<Frame> next() noexcept = 0;
    /// Why the file cannot be read to its end; null so far as it can.
    virtual const char* problem() const noexcept = 0;
};

/// For a libpcap handle of nanosecond precision.
Frame frame_of(const pcap_pkthdr& header, const std::uint8_t* bytes) noexcept;
/// Throws an Error that names the link type, unless that is Ethernet.
void require_ethernet(int link_type, const std::string& name);

}  // namespace millrace::capture_file
