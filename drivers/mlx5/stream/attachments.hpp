// Makes a port's stream rings and direct queues.
#pragma once

#include <millrace/detail/attachment_driver.hpp>

#include "discovery/arguments.hpp"
#include "flow/steering.hpp"
#include "host/kernel_port.hpp"

namespace millrace::mlx5 {

class Attachments final : public detail::AttachmentMaker {
public:
    /// What they are made from.
    struct Parts {
        Eal& eal;
        const Context& context;
        const Capabilities& capabilities;
        const Arguments& arguments;
        Backend& backend;
        KernelPort& kernel;
        Steering& steering;
    };

    explicit Attachments(const Parts& parts) noexcept : parts_{parts} {}

    StreamLayout plan_stream(const StreamConfig& config) override;
    std::unique_ptr<detail::StreamDriver> open_stream(const StreamConfig& config, unsigned queue) override;
    std::unique_ptr<detail::DirectDriver> open_direct(const DirectConfig& config, unsigned queue) override;

private:
    Parts parts_;
};

}  // namespace millrace::mlx5
