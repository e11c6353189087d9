// What the launcher and its agent in the guest tell each other, over virtio serial ports.
#pragma once

#include <sys/ioctl.h>

#include <mutex>
#include <optional>
#include <string>

#include <millrace/detail/file_descriptor.hpp>

#include "board/board.hpp"

namespace simcard {

/// The card's library may have a path that LD_PRELOAD cannot hold, so the guest links this name to that variable's.
inline constexpr const char* library_in_guest = "/run/libmillrace-sim.so.0";
inline constexpr const char* library_variable = "MILLRACE_SIM_LIBRARY";

/// Standard input has a port of its own, so that a signal never waits behind input that nobody reads.
inline constexpr unsigned control_port = 1, input_port = 2;

enum class Topic : std::uint32_t {
    // To the guest. The job comes after its arguments, variables and folder.
    argument,
    variable,
    folder,
    job,
    input,  // empty at its end
    signal,
    signal_to_group,
    window,
    close_stream,
    removal,
    // From the guest.
    started,
    output,
    error_output,
    kernel_message,
    failure,
    status,
};

struct Job {
    unsigned port_count;
    Role role;
    bool deny_net_raw, deny_interface;
    std::uint64_t memlock;
    std::int64_t time_of_day;
    /// Both outputs are one file, so their order matters.
    bool merged_output;
    std::optional<winsize> terminal;
};

struct Message {
    Topic topic;
    std::string text;

    template <typename T>
    T as() const {
        T value{};
        std::memcpy(static_cast<void*>(&value), text.data(), std::min(text.size(), sizeof value));
        return value;
    }
};

/// False after an error.
bool write_all(int file, std::string_view text);

class Link {
public:
    explicit Link(millrace::detail::FileDescriptor file) : file_{std::move(file)} {}

    /// From any thread. It does nothing once the other end has gone.
    void send(Topic topic, std::string_view text = {});
    template <typename T>
    void send_value(Topic topic, const T& value) {
        send(topic, {reinterpret_cast<const char*>(&value), sizeof value});
    }
    /// Nothing once the other end has gone.
    std::optional<Message> receive();

private:
    bool read_all(void* into, std::size_t size);

    millrace::detail::FileDescriptor file_;
    std::mutex sending_;
};

}  // namespace simcard
