#pragma once

#include <vector>

#include "frames.hpp"

namespace millrace::capture_file {

/// Writes pcap with nanosecond stamps. After a failure a file ends with the last whole frame, and takes no more.
class Writer {
public:
    /// What was in the file stays until begin(), so that a command line which is refused destroys nothing.
    explicit Writer(const std::string& path);

    /// Empties the file, the first time.
    void begin();
    /// A frame of up to longest_frame bytes.
    void add(std::span<const std::uint8_t> frame, std::uint64_t nanoseconds) noexcept;
    /// Returns how many of the frames added since the last call are lost. Those are the last ones.
    std::size_t flush() noexcept;

    /// The errno value of the failure, or 0.
    int error() const noexcept { return error_; }
    const std::string& path() const noexcept { return path_; }

    static constexpr const char* remedy = "make room, or choose another file";

private:
    void append(const void* bytes, std::size_t count) noexcept;
    /// Returns how many of the waiting bytes were taken.
    std::size_t write_waiting() noexcept;
    void write_frames() noexcept;

    std::string path_;
    File file_;
    std::uint64_t size_ = 0;
    std::uint64_t size_limit_ = UINT64_MAX;
    std::vector<std::uint8_t> waiting_;
    std::size_t unwritten_frames_ = 0;
    int error_ = 0;
};

}  // namespace millrace::capture_file
