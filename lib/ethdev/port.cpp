// A port's life: open, configure, start, stop and close.
#include <millrace/detail/registry.hpp>

#include "port_setup.hpp"
#include "port_state.hpp"

namespace millrace {

namespace {

// An attachment may keep the device open, but not the queues.
void close_port(std::shared_ptr<Port::State>&& held) noexcept {
    const std::shared_ptr<Port::State> state = std::move(held);
    if (state.use_count() <= 1) return;
    state->events.set_handler(nullptr);
    const ControlMutex::LongLock lock{state->mutex};
    if (state->started) state->stop();
}

}  // namespace

Port::State::State(Environment& environment, unsigned port_id, std::unique_ptr<detail::Device> opened,
                   std::shared_ptr<void> claim)
    : claim_on_device{std::move(claim)}, id{port_id}, device{std::move(opened)}, events{environment, *this} {
    detail::Registry<detail::PoolWatcher>::instance().add(pool_watcher);
}

Port::State::~State() {
    events.end();
    if (const std::lock_guard lock{mutex}; started) stop();
    detail::Registry<detail::PoolWatcher>::instance().remove(pool_watcher);
}

std::unique_lock<ControlMutex> Port::State::lock_present() {
    std::unique_lock lock{mutex};
    require_present();
    return lock;
}

void Port::State::require_present() const {
    if (removed) throw Error{ENODEV, format("{} has been removed", name), "close it, and open it when it is back"};
}

void Port::State::require_stopped() const {
    if (started) throw Error{EBUSY, format("{} is started", name), "stop it, then configure it"};
}

detail::PortSetup& Port::State::require_setup() {
    if (!setup) throw Error{EINVAL, format("{} is not configured", name), "call configure() first"};
    return *setup;
}

void Port::State::start() {
    require_present();
    const PortConfig& config = require_setup().config;
    check_pools(config, device->info(), name);
    try {
        for (QueueSet* set : {&rx, &tx}) {
            for (PolledQueue& queue : *set) queue.create(*device, config, id);
        }
        device->bring_up(config);
        for (const Direction direction : {Direction::tx, Direction::rx}) {
            QueueSet& set = queues(direction);
            for (unsigned i = 0; i < set.size(); ++i) {
                // A deferred queue is started and stopped, which leaves it as steering expects a stopped queue to be.
                set[i].start();
                if (config.of_queue(direction, i).deferred) set[i].stop(name);
            }
        }
        device->steer(*setup);  // last, so that the first frame finds a buffer
    } catch (...) {
        stop();
        throw;
    }
    started = true;
    events.wake();
}

void Port::State::stop() noexcept {
    // Sends drain first, so that a frame which comes back is still received, or counted.
    for (PolledQueue& queue : tx) queue.stop(name);
    device->stop_steering();
    for (PolledQueue& queue : rx) queue.stop(name);
    device->release_queues();
    for (PolledQueue& queue : rx) queue.destroy();
    for (PolledQueue& queue : tx) queue.destroy();
    started = false;
}

void Port::State::let_go_of(const PacketPool& pool) noexcept {
    const ControlMutex::LongLock lock{mutex};
    const auto depends = [&](const PolledQueue& queue) { return queue.depends_on(pool); };
    if (std::ranges::none_of(rx, depends) && std::ranges::none_of(tx, depends)) return;
    stop();
    ethdev_log.warning(
        "{} is stopped, as '{}' was destroyed while it had buffers of it; stop a port before its pools go", name,
        pool.name());
}

Port::Port(Environment& environment, unsigned id, std::unique_ptr<detail::Device> device, std::shared_ptr<void> claim)
    : state_{std::make_shared<State>(environment, id, std::move(device), std::move(claim))} {
    detail::Registry<Port>::instance().add(*this);
}

Port::Port(Port&& other) noexcept { *this = std::move(other); }

Port::~Port() {
    detail::Registry<Port>::instance().remove(*this);
    close_port(std::move(state_));
}

Port& Port::operator=(Port&& other) noexcept {
    if (this == &other) return *this;
    std::shared_ptr<State> closing;
    detail::Registry<Port>::instance().change([&](std::vector<const Port*>& ports) {
        std::erase(ports, this);
        std::ranges::replace(ports, &other, this);
        closing = std::exchange(state_, std::move(other.state_));
        rx_slots_ = std::exchange(other.rx_slots_, {});
        tx_slots_ = std::exchange(other.tx_slots_, {});
    });
    close_port(std::move(closing));  // now that the registry is free again
    return *this;
}

Port::State& Port::state() const {
    if (!state_) throw Error{EINVAL, "this Port has been moved from", "use the one that it was moved to"};
    return *state_;
}

// NOLINTBEGIN(bugprone-exception-escape): with nothing to return, a Port that has been moved from ends the program.
unsigned Port::id() const noexcept { return state().id; }
const DeviceInfo& Port::info() const noexcept { return state().device->info(); }
// NOLINTEND(bugprone-exception-escape)
bool Port::removed() const noexcept { return state_ && state_->removed; }
bool Port::started() const { return state().started; }

bool Port::input_remains() const {
    const std::lock_guard lock{state().mutex};
    return state_->device->input_remains();
}

void Port::check() const {
    const std::lock_guard lock{state().mutex};
    if (const std::optional<Error> failure = state_->device->failure()) throw Error{*failure};
    state_->require_present();
}

void Port::configure(const PortConfig& config) {
    QueueCallbacks removed;  // their destructors may call anything, so they go after the lock
    State& port = state();
    const auto lock = port.lock_present();
    port.require_stopped();
    detail::PortSetup setup{resolve(config, *port.device, port.name), port.filter};
    setup.config.isolated = config.isolated.value_or(port.isolated);
    setup.filter.promiscuous = config.promiscuous;
    if (*setup.config.isolated) port.rules.driver();

    port.setup.reset();  // should the heap run out half way, it is not configured
    rx_slots_ = tx_slots_ = {};
    for (const auto& [set, count] :
         {std::pair{&port.rx, *setup.config.rx_queues}, {&port.tx, *setup.config.tx_queues}}) {
        for (unsigned i = 0; i < set->size(); ++i) {
            const bool goes = i >= count;
            (*set)[i].remove_callbacks([goes](const auto& each) { return goes || !each.outlasts_configure; }, removed);
        }
        set->resize(count);
    }
    removed.splice(removed.end(), port.removed_callbacks);
    port.statistics.follow_queues();
    rx_slots_ = port.rx.slots().first(port.rx.size());
    tx_slots_ = port.tx.slots().first(port.tx.size());
    port.filter.promiscuous = config.promiscuous;
    port.isolated = *setup.config.isolated;
    port.setup = std::move(setup);
}

PortConfig Port::config() const {
    const std::lock_guard lock{state().mutex};
    return state_->require_setup().config;
}

void Port::start() {
    if (const ControlMutex::LongLock lock{state().mutex}; !state_->started) state_->start();
    recheck_links();
}

// Their own threads would hear of it a moment later, and until then they would drop what they are sent.
void Port::recheck_links() {
    detail::Registry<Port>::instance().visit([](const Port& port) {
        if (const auto lock = port.state_->mutex.lock_unless_long()) port.state_->device->recheck_link();
    });
}

void Port::stop() noexcept {
    if (!state_) return;
    QueueCallbacks removed;
    const ControlMutex::LongLock lock{state_->mutex};
    if (state_->started) state_->stop();
    removed.swap(state_->removed_callbacks);
}

}  // namespace millrace
