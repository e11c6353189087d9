// The calls of a Port that concern one of its queues.
#include "port_setup.hpp"
#include "port_state.hpp"

namespace millrace {

namespace {

[[noreturn]] void refuse_queue_of(Port::State& port, Direction direction, unsigned queue) {
    throw Error{EINVAL, format("{} has no {} queue {}", port.name, word_for(direction), queue),
                format("it is configured with {}, numbered from 0", port.queues(direction).size())};
}

PolledQueue& queue_of(Port::State& port, Direction direction, unsigned queue) {
    if (queue >= port.queues(direction).size()) refuse_queue_of(port, direction, queue);
    return port.queues(direction)[queue];
}

PolledQueue& created_queue_of(Port::State& port, Direction direction, unsigned queue) {
    PolledQueue& found = queue_of(port, direction, queue);
    if (found.driver() == nullptr) throw Error{EINVAL, format("{} is stopped", port.name), "start it first"};
    return found;
}

std::uint64_t add_callback_to(Port::State& port, Direction direction, unsigned queue, Port::RawCallback callback,
                              bool outlasts_configure, bool first) {
    const std::lock_guard lock{port.mutex};
    PolledQueue& target = queue_of(port, direction, queue);
    if (!callback) throw Error{EINVAL, "a queue callback cannot be empty", "give a function"};
    target.add_callback(++port.last_callback_id, std::move(callback), outlasts_configure, first);
    return port.last_callback_id;
}

}  // namespace

void Port::refuse_queue(Direction direction, unsigned queue) const { refuse_queue_of(state(), direction, queue); }

void Port::setup_queue(Direction direction, unsigned queue, const QueueConfig& config) {
    State& port = state();
    const auto lock = port.lock_present();
    port.require_stopped();
    PortConfig& whole = port.require_setup().config;
    queue_of(port, direction, queue);
    (direction == Direction::rx ? whole.each_rx_queue : whole.each_tx_queue)[queue] =
        resolve(config, direction, whole, port.device->info(), port.name);
}

void Port::start_queue(Direction direction, unsigned queue) {
    const auto lock = state().lock_present();
    created_queue_of(*state_, direction, queue).start();
}

void Port::stop_queue(Direction direction, unsigned queue) {
    const ControlMutex::LongLock lock{state().mutex};
    queue_of(*state_, direction, queue).stop(state_->name);
}

void Port::set_send_rate(unsigned queue, std::uint64_t bits_per_second) {
    State& port = state();
    const auto lock = port.lock_present();
    const PolledQueue& target = queue_of(port, Direction::tx, queue);
    check_rate(bits_per_second, port.device->info(), port.name);
    target.set_rate(bits_per_second);
    port.require_setup().config.each_tx_queue[queue].rate = bits_per_second;
}

std::string Port::burst_mode(Direction direction, unsigned queue) const {
    const std::lock_guard lock{state().mutex};
    return created_queue_of(*state_, direction, queue).driver()->mode();
}

std::optional<QueueError> Port::last_error(Direction direction, unsigned queue) const {
    const std::lock_guard lock{state().mutex};
    return created_queue_of(*state_, direction, queue).driver()->last_error();
}

std::uint64_t Port::add_callback(Direction direction, unsigned queue, Callback callback) {
    RawCallback raw;
    if (callback) {
        raw = [callback = std::move(callback)](std::span<Mbuf*> room, unsigned count) {
            return count == 0 ? 0 : std::min(count, callback(room.first(count)));
        };
    }
    return add_callback_to(state(), direction, queue, std::move(raw), false, false);
}

std::uint64_t Port::add_callback(Direction direction, unsigned queue, RawCallback callback, bool first) {
    return add_callback_to(state(), direction, queue, std::move(callback), true, first);
}

void Port::remove_callback(std::uint64_t id) {
    State& port = state();
    const std::lock_guard lock{port.mutex};
    for (QueueSet* set : {&port.rx, &port.tx}) {
        for (PolledQueue& queue : *set) {
            if (queue.remove_callbacks([id](const auto& each) { return each.id == id; }, port.removed_callbacks) != 0)
                return;
        }
    }
    throw Error{ENOENT, format("{} has no callback {}", port.name, id), "give an id from add_callback()"};
}

}  // namespace millrace
