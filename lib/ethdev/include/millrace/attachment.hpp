// What stream rings and direct queues share: they belong to a port, and get only the frames that they ask for.
#pragma once

#include <millrace/port.hpp>

namespace millrace {

namespace detail {
class AttachmentDriver;
}

/// The port need only be open. Configuring, starting or stopping it does not disturb an attachment, and the device
/// stays open until the last one is gone. Any thread may make these calls.
class Attachment {
public:
    /// Takes the frames that match, as a flow::Rule of that priority would.
    flow::Id take(const flow::Pattern& pattern, unsigned priority = 0);
    /// Takes a group's datagrams, and has the kernel keep up the IGMP or MLD membership.
    flow::Id join(const flow::Group& group, unsigned priority = 0);
    /// Undoes one of the two. Each attachment numbers its own rules.
    void leave(flow::Id id);

protected:
    using Opener = std::function<std::unique_ptr<detail::AttachmentDriver>(Port::State&)>;

    Attachment(const Port& port, const Opener& open);
    Attachment(Attachment&& other) noexcept;
    Attachment& operator=(Attachment&& other) noexcept;
    ~Attachment();

    static Port::State& state_of(const Port& port) noexcept { return *port.state_; }

    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace millrace
