// Where a net_pcap port's frames come from: a file or an interface. It outlasts a restart of the port.
#pragma once

#include <pcap/pcap.h>

#include "file/reader.hpp"
#include "software/device.hpp"

namespace millrace::software {

using capture_file::Frame;
using Handle = std::shared_ptr<pcap_t>;

Handle open_interface(const std::string& name, std::optional<pcap_direction_t> capture);

class Source {
public:
    /// A file.
    Source(const std::string& path, bool repeats);
    /// An interface.
    Source(Handle handle, std::string name) : name_{std::move(name)}, interface_{std::move(handle)} {}

    /// The next frame, which stays the next until pop(). Null if there is none now.
    const Frame* peek() noexcept;
    void pop() noexcept { frame_.reset(); }
    /// Why a file has ended early. It remains() until give_up(), so that whoever sees the end can learn the reason.
    const char* problem() const noexcept { return problem_; }
    void give_up() noexcept {
        problem_ = nullptr;
        remains_ = false;
    }

    const char* name() const noexcept { return name_.c_str(); }
    bool live() const noexcept { return interface_ != nullptr; }
    /// Whether it is a file that has yet to end, and will. Any thread may ask.
    bool remains() const noexcept { return remains_; }
    int fd() const noexcept { return pcap_get_selectable_fd(interface_.get()); }
    std::uint64_t missed() const noexcept;

private:
    void load_all();
    std::optional<Frame> next() noexcept;

    std::string name_;
    Handle interface_;
    std::unique_ptr<capture_file::Reader> file_;
    std::atomic<bool> remains_{false};
    const char* problem_ = nullptr;
    std::optional<Frame> frame_;
    std::vector<std::uint8_t> loaded_bytes_;
    std::vector<Frame> loaded_;
    std::size_t next_loaded_ = 0;
};

}  // namespace millrace::software
