// The listening socket, where DPDK's clients look for it.
#pragma once

#include <string>

#include <millrace/detail/file_descriptor.hpp>

namespace millrace::telemetry {

/// Takes the first name under the prefix that no living process has, and removes it again. One may exist at a time.
class Listener {
public:
    explicit Listener(const std::string& file_prefix);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

    int fd() const noexcept { return socket_.get(); }
    /// None if no client is waiting, or it belongs to another user.
    detail::FileDescriptor accept() const;

private:
    detail::FileDescriptor socket_;
};

}  // namespace millrace::telemetry
