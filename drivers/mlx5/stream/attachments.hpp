// Makes a port's stream rings, direct queues and hairpins.
#pragma once

#include <millrace/detail/attachment_driver.hpp>

#include "flow/steering.hpp"
#include "host/kernel_port.hpp"
#include "queues/queue.hpp"
#include "stream/writer.hpp"

namespace millrace::mlx5 {

class Attachments final : public detail::AttachmentMaker {
public:
    /// What they are made from.
    struct Parts : PortParts {
        KernelPort& kernel;
        Steering& steering;
        /// The port tells a send stream of the link, until the result is destroyed.
        std::function<std::shared_ptr<void>(StreamWriter&)> enlist_sender;
    };

    explicit Attachments(Parts parts) noexcept : parts_{std::move(parts)} {}

    StreamLayout plan_stream(const StreamConfig& config) override;
    std::unique_ptr<detail::StreamDriver> open_stream(const StreamConfig& config, unsigned queue) override;
    std::unique_ptr<detail::SendStreamDriver> open_send_stream(const SendStreamConfig& config,
                                                               const detail::DatagramHeaders& headers) override;
    std::unique_ptr<detail::DirectDriver> open_direct(const DirectConfig& config, unsigned queue) override;
    std::unique_ptr<detail::HairpinDriver> open_hairpin(Direction end, const HairpinConfig& config,
                                                        unsigned queue) override;

private:
    Parts parts_;
};

}  // namespace millrace::mlx5
