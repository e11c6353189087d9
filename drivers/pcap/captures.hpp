// The ends of a net_pcap port: files and interfaces, through libpcap. They outlast a restart of the port.
#pragma once

#include <pcap/pcap.h>

#include "software/device.hpp"

namespace millrace::software {

/// The longest frame that libpcap reads back.
inline constexpr unsigned longest_capture = 262144;

using Handle = std::shared_ptr<pcap_t>;

Handle open_interface(const std::string& device, const std::string& name, std::optional<pcap_direction_t> capture);

struct Frame {
    Bytes bytes;
    std::uint32_t length;  ///< on the wire
    std::uint64_t nanoseconds;
};

class Source {
public:
    /// A file.
    Source(const std::string& device, const std::string& path, bool repeats);
    /// An interface.
    Source(Handle handle, std::string name) : name_{std::move(name)}, handle_{std::move(handle)}, live_{true} {}

    /// The next frame, which stays the next until pop(). Null if there is none now.
    const Frame* peek() noexcept;
    void pop() noexcept { frame_.reset(); }
    /// Once, libpcap's words for why reading has ended early.
    const char* take_failure() noexcept { return std::exchange(failed_, false) ? pcap_geterr(handle_.get()) : nullptr; }

    const char* name() const noexcept { return name_.c_str(); }
    bool live() const noexcept { return live_; }
    int fd() const noexcept { return pcap_get_selectable_fd(handle_.get()); }
    std::uint64_t missed() const noexcept;

private:
    void load_all(const std::string& device);

    std::string name_;
    Handle handle_;
    bool live_ = false;
    bool ended_ = false;
    bool failed_ = false;
    std::optional<Frame> frame_;
    std::vector<std::uint8_t> loaded_bytes_;
    std::vector<Frame> loaded_;
    std::size_t next_loaded_ = 0;
};

/// What was in the file stays until begin(), so that a command line which is refused destroys nothing.
class OutputFile {
public:
    OutputFile(const std::string& device, const std::string& path);

    void begin();
    void write(Bytes frame, std::uint64_t nanoseconds) noexcept;
    /// False, with errno set, if anything since the last call may be lost.
    bool flush() noexcept;
    const char* name() const noexcept { return path_.c_str(); }

private:
    std::string path_;
    std::unique_ptr<FILE, int (*)(FILE*)> file_;
    std::unique_ptr<pcap_dumper_t, void (*)(pcap_dumper_t*)> dumper_{nullptr, pcap_dump_close};
};

}  // namespace millrace::software
