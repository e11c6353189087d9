// What the readers and the writer of capture files share. net_pcap and millrace-sim's pcap wire both use them.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>

namespace millrace::capture_file {

/// The longest frame that libpcap and Wireshark read back.
inline constexpr unsigned longest_frame = 262144;
inline constexpr int ethernet = 1;

/// Of a pcap file with nanosecond stamps.
struct FileHeader {
    std::uint32_t magic = 0xa1b23c4d;
    std::uint16_t major = 2, minor = 4;
    std::uint64_t unused = 0;
    std::uint32_t snap_length = longest_frame;
    std::uint32_t link_type = ethernet;
};

struct Frame {
    std::span<const std::uint8_t> bytes;
    std::uint32_t length = 0;  ///< on the wire
    std::uint64_t nanoseconds = 0;
    int link_type = ethernet;
};

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

/// Locks it, so that a capture is not written over while it is read or written, under whatever name.
File open_locked(const std::string& path, bool writes);
bool is_regular(FILE* file) noexcept;

}  // namespace millrace::capture_file
