// The way into a running application.
#pragma once

#include <optional>
#include <vector>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/detail/options.hpp>

namespace millrace::app {

/// Which application.
struct Target {
    std::vector<detail::Option> options();

    std::string file_prefix = "rte";
    unsigned instance = 0;
    std::string socket;
};

class TelemetryClient {
public:
    struct Reply {
        std::string text;
        detail::FileDescriptor descriptor;
    };

    /// Throws an Error unless a Millrace application answers.
    explicit TelemetryClient(const Target& target);

    /// Throws an Error with ECONNRESET once the application has ended.
    Reply ask(std::string_view request);
    int socket() const noexcept { return socket_.get(); }
    int process() const noexcept { return process_; }

private:
    Reply receive();

    std::string path_;
    detail::FileDescriptor socket_;
    int process_ = 0;
};

}  // namespace millrace::app
