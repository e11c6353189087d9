// A port's life: configure, start and stop, of the whole and of single queues.
#include <algorithm>

#include <millrace/detail/registry.hpp>

#include "port_setup.hpp"
#include "port_state.hpp"

namespace millrace {

using detail::QueueSlot;

namespace {

detail::QueueDriver* driver_of(const QueueSlot& slot) noexcept {
    if (slot.rx != nullptr) return slot.rx;
    return slot.tx;
}

void start_slot(QueueSlot& slot, Direction direction) {
    if (slot.driver_burst != detail::stopped_burst) return;
    slot.driver_burst = driver_of(slot)->start();
    connect_burst(slot, direction);
}

void stop_slot(QueueSlot& slot, const Port::State& port) noexcept try {
    if (slot.driver_burst == detail::stopped_burst) return;
    slot.burst = slot.driver_burst = detail::stopped_burst;
    driver_of(slot)->stop();
    if (const auto error = driver_of(slot)->untold_failure())
        ethdev_log.warning("{}: {}", port.name(), error->to_string());
} catch (const std::bad_alloc&) {
    ethdev_log.warning("port {}: a queue had failed", port.id);
}

// A deferred queue is started and stopped, which leaves it as steering expects a stopped queue to be.
void start_slots(std::span<QueueSlot> slots, std::span<const QueueConfig> each, Direction direction,
                 const Port::State& port) {
    for (std::size_t i = 0; i < slots.size(); ++i) {
        start_slot(slots[i], direction);
        if (each[i].deferred) stop_slot(slots[i], port);
    }
}

// An attachment may keep the device open, but not the queues, whose pool may go next.
void let_go(std::shared_ptr<Port::State>&& held) noexcept {
    const std::shared_ptr<Port::State> state = std::move(held);
    if (state.use_count() <= 1) return;
    const std::lock_guard lock{state->mutex};
    state->handler = nullptr;
    if (state->started) state->stop();
}

}  // namespace

void Port::State::require_present() const {
    if (removed) throw Error{ENODEV, format("{} has been removed", name()), "close it, and open it when it is back"};
}

detail::PortSetup& Port::State::require_setup() {
    if (!setup) throw Error{EINVAL, format("{} is not configured", name()), "call configure() first"};
    return *setup;
}

void Port::State::start() {
    require_present();
    const detail::PortSetup& wanted = require_setup();
    try {
        device->create_queues(wanted.config, id, rx_slots, tx_slots);
        start_slots(tx_slots, wanted.config.each_tx_queue, Direction::tx, *this);
        start_slots(rx_slots, wanted.config.each_rx_queue, Direction::rx, *this);
        device->steer(wanted);  // last, so that the first frame finds a buffer
    } catch (...) {
        stop();
        throw;
    }
    started = true;
    wake_event_thread();
}

void Port::State::stop() noexcept {
    // Sends drain first, so that a frame which comes back is still received, or counted.
    for (QueueSlot& slot : tx_slots) stop_slot(slot, *this);
    device->stop_steering();
    for (QueueSlot& slot : rx_slots) stop_slot(slot, *this);
    device->destroy_queues();
    for (QueueSlot& slot : rx_slots) slot.rx = nullptr;
    for (QueueSlot& slot : tx_slots) slot.tx = nullptr;
    callbacks.remove_if([](const detail::QueueCallback& callback) { return callback.slot == nullptr; });
    started = false;
}

Port::Port(std::unique_ptr<State> state) : state_{std::move(state)} { detail::Registry<Port>::instance().add(*this); }
Port::Port(Port&& other) noexcept { *this = std::move(other); }

Port::~Port() {
    detail::Registry<Port>::instance().remove(*this);
    let_go(std::move(state_));
}

Port& Port::operator=(Port&& other) noexcept {
    if (this == &other) return *this;
    std::shared_ptr<State> closing;
    detail::Registry<Port>::instance().change([&](std::vector<const Port*>& ports) {
        std::erase(ports, this);
        std::ranges::replace(ports, &other, this);
        closing = std::exchange(state_, std::move(other.state_));
        rx_slots_ = other.rx_slots_;
        tx_slots_ = other.tx_slots_;
    });
    let_go(std::move(closing));  // now that the registry is free again
    return *this;
}

unsigned Port::id() const noexcept { return state_->id; }
const DeviceInfo& Port::info() const noexcept { return state_->device->info(); }
bool Port::removed() const noexcept { return state_->removed; }

bool Port::input_remains() const {
    const std::lock_guard lock{state_->mutex};
    return state_->device->input_remains();
}

void Port::check() const {
    const std::lock_guard lock{state_->mutex};
    if (const std::optional<Error> failure = state_->device->failure()) throw Error{*failure};
    state_->require_present();
}

void Port::configure(const PortConfig& config) {
    const std::lock_guard lock{state_->mutex};
    state_->require_present();
    if (state_->started) throw Error{EBUSY, format("{} is started", state_->name()), "stop it, then configure it"};
    PortConfig resolved = resolve(config, *state_->device, state_->name());
    resolved.isolated = config.isolated.value_or(state_->isolated);
    if (*resolved.isolated) state_->flow_driver();
    std::vector<QueueSlot> rx(*resolved.rx_queues);
    std::vector<QueueSlot> tx(*resolved.tx_queues);
    detail::PortSetup setup{resolved, state_->filter};
    setup.filter.promiscuous = config.promiscuous;

    state_->retire_queues();  // the last step that can fail
    state_->stats_zero.rx_queues.clear();
    state_->stats_zero.tx_queues.clear();
    state_->callbacks.clear();
    rx_slots_ = state_->rx_slots = std::move(rx);
    tx_slots_ = state_->tx_slots = std::move(tx);
    state_->filter.promiscuous = config.promiscuous;
    state_->isolated = *resolved.isolated;
    state_->setup.emplace(std::move(setup));
}

PortConfig Port::config() const {
    const std::lock_guard lock{state_->mutex};
    return state_->require_setup().config;
}

void Port::start() {
    if (const std::lock_guard lock{state_->mutex}; !state_->started) state_->start();
    recheck_links();
}

// Their own threads would hear of it a moment later, and until then they would drop what they are sent.
void Port::recheck_links() {
    detail::Registry<Port>::instance().visit([](const Port& port) {
        const std::lock_guard lock{port.state_->mutex};
        port.state_->device->recheck_link();
    });
}

void Port::stop() noexcept {
    const std::lock_guard lock{state_->mutex};
    if (state_->started) state_->stop();
}

bool Port::started() const {
    const std::lock_guard lock{state_->mutex};
    return state_->started;
}

void Port::refuse_queue(Direction direction, unsigned queue) const {
    const bool rx = direction == Direction::rx;
    throw Error{EINVAL, format("{} has no {} queue {}", state_->name(), rx ? "receive" : "send", queue),
                format("it is configured with {}, numbered from 0", (rx ? rx_slots_ : tx_slots_).size())};
}

QueueSlot& Port::slot(Direction direction, unsigned queue) const {
    const auto slots = direction == Direction::rx ? rx_slots_ : tx_slots_;
    if (queue >= slots.size()) refuse_queue(direction, queue);
    return slots[queue];
}

detail::QueueDriver& Port::queue_driver(Direction direction, unsigned queue) const {
    detail::QueueDriver* const driver = driver_of(slot(direction, queue));
    if (driver == nullptr) throw Error{EINVAL, format("{} is stopped", state_->name()), "start it first"};
    return *driver;
}

void Port::start_queue(Direction direction, unsigned queue) {
    const std::lock_guard lock{state_->mutex};
    state_->require_present();
    queue_driver(direction, queue);
    start_slot(slot(direction, queue), direction);
}

void Port::stop_queue(Direction direction, unsigned queue) {
    const std::lock_guard lock{state_->mutex};
    stop_slot(slot(direction, queue), *state_);
}

std::string Port::burst_mode(Direction direction, unsigned queue) const {
    const std::lock_guard lock{state_->mutex};
    return queue_driver(direction, queue).mode();
}

std::optional<QueueError> Port::last_error(Direction direction, unsigned queue) const {
    const std::lock_guard lock{state_->mutex};
    return queue_driver(direction, queue).last_error();
}

}  // namespace millrace
