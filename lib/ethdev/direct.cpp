#include "attachment_state.hpp"

namespace millrace {

using detail::DirectDriver;

DirectQueues::DirectQueues(const Port& port, const DirectConfig& config)
    : Attachment{port, [&](const Port::State& state, unsigned queue) {
                     return attachment_maker(state).open_direct(config, queue);
                 }} {}

const DirectDescriptors& DirectQueues::descriptors() const noexcept { return state_->as<DirectDriver>().descriptors(); }

std::uint32_t DirectQueues::register_memory(std::span<std::byte> memory) {
    if (memory.empty()) throw Error{EINVAL, "empty memory cannot be registered", "give one byte or more"};
    const auto lock = state_->port->lock_present();
    return state_->as<DirectDriver>().register_memory(memory);
}

void DirectQueues::up() {
    const auto lock = state_->port->lock_present();
    state_->as<DirectDriver>().up();
}

void DirectQueues::drain() {
    const auto lock = state_->port->lock_present();
    state_->as<DirectDriver>().drain();
}

void DirectQueues::down() {
    const auto lock = state_->port->lock_present();
    state_->as<DirectDriver>().down();
}

}  // namespace millrace
