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
