#include "attachment_state.hpp"

namespace millrace {

detail::AttachmentMaker& attachment_maker(const Port::State& port) {
    port.require_present();
    if (detail::AttachmentMaker* const maker = port.device->attachments()) return *maker;
    throw Error{ENOTSUP,
                format("{} has neither stream rings nor direct queues, as its driver is {}", port.name(),
                       port.device->info().driver),
                "use an mlx5 port"};
}

Attachment::State::~State() {
    const std::lock_guard guard{port->mutex};
    port->attachments.erase(driver.get());
    rules.clear();
    if (driver) driver->add_counts_to(port->gone);
    driver.reset();
}

std::unique_lock<std::mutex> Attachment::State::lock() const {
    std::unique_lock guard{port->mutex};
    port->require_present();
    return guard;
}

// The rule comes first, so that none of a group's traffic floods the kernel.
flow::Id Attachment::State::add_rule(const flow::Pattern& pattern, unsigned priority, const flow::Group* group) {
    const auto guard = lock();
    Rule rule{driver->add_rule(pattern, priority)};
    if (group != nullptr) rule.membership = detail::join_group(*group, port->device->info().interface);
    rules.emplace(next_id, std::move(rule));
    return next_id++;
}

Attachment::Attachment(const Port& port, const Opener& open) : state_{new State{port.state_}} {
    auto guard = state_->lock();
    state_->driver = open(*port.state_);
    port.state_->attachments.insert(state_->driver.get());
    port.state_->wake_event_thread();
    guard.unlock();
    Port::recheck_links();
}

Attachment::Attachment(Attachment&& other) noexcept = default;
Attachment& Attachment::operator=(Attachment&& other) noexcept = default;
Attachment::~Attachment() = default;

flow::Id Attachment::take(const flow::Pattern& pattern, unsigned priority) {
    return state_->add_rule(pattern, priority, nullptr);
}

flow::Id Attachment::join(const flow::Group& group, unsigned priority) {
    return state_->add_rule(detail::pattern_of(group), priority, &group);
}

void Attachment::leave(flow::Id id) {
    const std::lock_guard guard{state_->port->mutex};
    if (!state_->rules.contains(id)) {
        throw Error{ENOENT, format("this queue of {} has no rule {}", state_->port->name(), id),
                    "give a number that its take() or join() returned"};
    }
    state_->rules.erase(id);
}

}  // namespace millrace
