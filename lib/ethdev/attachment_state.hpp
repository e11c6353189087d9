// The inside of an Attachment.
#pragma once

#include "port_state.hpp"

namespace millrace {

struct Attachment::State {
    ~State();

    template <typename Driver>
    Driver& as() const noexcept {
        return static_cast<Driver&>(*driver);
    }

    std::shared_ptr<Port::State> port;
    unsigned queue = 0;
    /// Of a hairpin: its send queue, which goes last.
    std::shared_ptr<void> other_end{};
    std::unique_ptr<detail::AttachmentDriver> driver{};
    /// Of a stream ring, for while the port starts or stops.
    std::mutex stats_mutex{};
    StreamStats last_stats{};
};

/// Throws if the device has no attachments.
detail::AttachmentMaker& attachment_maker(const Port::State& port);

}  // namespace millrace
