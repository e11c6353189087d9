// The inside of an Attachment.
#pragma once

#include "port_state.hpp"

namespace millrace {

struct Attachment::State {
    struct Rule {
        std::shared_ptr<void> on_card;
        detail::FileDescriptor membership;
    };

    ~State();

    template <typename Driver>
    Driver& as() const noexcept {
        return static_cast<Driver&>(*driver);
    }
    /// For one call on a device that must still be there.
    std::unique_lock<std::mutex> lock() const;
    flow::Id add_rule(const flow::Pattern& pattern, unsigned priority, const flow::Group* group);

    std::shared_ptr<Port::State> port;
    std::unique_ptr<detail::AttachmentDriver> driver;
    std::map<flow::Id, Rule> rules;
    flow::Id next_id = 0;
};

/// Throws if the device has no attachments.
detail::AttachmentMaker& attachment_maker(const Port::State& port);

}  // namespace millrace
