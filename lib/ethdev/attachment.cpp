#include "attachment_state.hpp"
#include "flow_groups.hpp"

namespace millrace {

detail::AttachmentMaker& attachment_maker(const Port::State& port) {
    port.require_present();
    if (detail::AttachmentMaker* const maker = port.device->attachments()) return *maker;
    throw Error{ENOTSUP,
                format("{} has no stream rings, direct queues or hairpins, as its driver is {}", port.name,
                       port.device->info().driver),
                "use an mlx5 port"};
}

Attachment::State::~State() {
    if (!driver) return;
    const std::lock_guard lock{port->mutex};
    port->rules.destroy_if([this](const FlowRules::Entry& entry) { return entry.names_queue(queue); });
    port->attachments.erase(queue);
    driver->close();
    port->statistics.add_closed(*driver);
    driver.reset();
}

Attachment::Attachment(const Port& port, const Opener& open, bool is_hairpin) : state_{new State{port.state_}} {
    Port::State& owner = port.state();
    auto lock = owner.lock_present();
    state_->queue = is_hairpin ? detail::first_hairpin_queue : owner.next_attached_queue++;
    while (owner.attachments.contains(state_->queue)) ++state_->queue;
    state_->driver = open(owner, state_->queue);
    owner.attachments[state_->queue] = state_->driver.get();
    owner.events.wake();
    lock.unlock();
    Port::recheck_links();
}

Attachment::Attachment(Attachment&& other) noexcept = default;
Attachment& Attachment::operator=(Attachment&& other) noexcept = default;
Attachment::~Attachment() = default;

flow::Queue Attachment::queue() const noexcept { return {state_->queue}; }

flow::Id Attachment::take(const flow::Pattern& pattern, unsigned priority) {
    const auto lock = state_->port->lock_present();
    return state_->port->rules.create({pattern, {queue()}, priority}, nullptr, true);
}

flow::Id Attachment::join(const flow::Group& group, unsigned priority) {
    const auto lock = state_->port->lock_present();
    return state_->port->rules.create({detail::pattern_of(group), {queue()}, priority}, &group, true);
}

void Attachment::leave(flow::Id id) {
    const std::lock_guard lock{state_->port->mutex};
    FlowRules& rules = state_->port->rules;
    if (!rules.all().contains(id) || !rules.at(id).names_queue(state_->queue)) {
        throw Error{ENOENT, format("this queue of {} has no rule {}", state_->port->name, id),
                    "give a number that its take() or join() returned"};
    }
    rules.destroy(id);
}

}  // namespace millrace
