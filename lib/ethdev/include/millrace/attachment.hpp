// What stream rings, direct queues and hairpins share: they belong to a port, and get only the frames that they ask
// for.
#pragma once

#include <millrace/port.hpp>

#pragma GCC visibility push(default)
namespace millrace {

namespace detail {
class AttachmentDriver;
}

/// The port need only be open. Configuring, starting or stopping it does not disturb an attachment, and the device
/// stays open until the last one is gone. Any thread may make these calls.
class Attachment {
public:
    /// Its receive queue, as the action of a rule for Port::create_flow(). The rules that name it go with it.
    flow::Queue queue() const noexcept;

    /// Makes a rule with that action, which Port::flows() and flush_flows() leave alone.
    flow::Id take(const flow::Pattern& pattern, unsigned priority = 0);
    /// Takes a group's datagrams, and has the kernel keep up the IGMP or MLD membership.
    flow::Id join(const flow::Group& group, unsigned priority = 0);
    /// Undoes one of the two.
    void leave(flow::Id id);

protected:
    using Opener = std::function<std::unique_ptr<detail::AttachmentDriver>(Port::State&, unsigned queue)>;

    Attachment(const Port& port, const Opener& open, bool is_hairpin = false);
    Attachment(Attachment&& other) noexcept;
    Attachment& operator=(Attachment&& other) noexcept;
    ~Attachment();

    static Port::State& state_of(const Port& port) { return port.state(); }

    struct [[gnu::visibility("hidden")]] State;
    std::unique_ptr<State> state_;
};

}  // namespace millrace
#pragma GCC visibility pop
