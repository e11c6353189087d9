// What can be read and changed while a port runs.
#include "port_setup.hpp"
#include "port_state.hpp"

namespace millrace {

namespace {

// Holds the lock for one call on a device that must still be there.
class Locked {
public:
    explicit Locked(Port::State& state) : lock_{state.mutex}, state_{state} { state.require_present(); }
    detail::Device* operator->() const { return state_.device.get(); }

private:
    std::lock_guard<std::mutex> lock_;
    Port::State& state_;
};

void change_filter(Port::State& state, ReceiveFilter filter) {
    check_filter(filter, state.device->info(), state.name());
    if (state.setup) {
        detail::PortSetup next{state.setup->config, filter};
        next.config.promiscuous = filter.promiscuous;
        state.replace_setup(next);
    }
    state.filter = std::move(filter);
}

// After a change that failed half way. Its error is the one for the caller.
void go_back(const Port::State& state, const auto& undo) noexcept {
    try {
        undo();
        state.device->steer(*state.setup);
    } catch (const std::exception& error) {
        ethdev_log.error("port {} may steer frames wrongly until a change succeeds or it restarts: {}", state.id,
                         error.what());
    }
}

}  // namespace

void Port::State::replace_setup(const detail::PortSetup& next) {
    detail::PortSetup kept = next;
    try {
        if (started) device->steer(next);
    } catch (...) {
        go_back(*this, [] {});
        throw;
    }
    setup.emplace(std::move(kept));
}

Link Port::link() const {
    const std::lock_guard lock{state_->mutex};
    return state_->removed ? Link{} : state_->device->link();
}

MacAddress Port::mac_address() const {
    return Locked { *state_ } -> mac_address();
}
unsigned Port::mtu() const {
    return Locked { *state_ } -> mtu();
}
PauseSettings Port::pause() const {
    return Locked { *state_ } -> pause();
}
void Port::set_pause(const PauseSettings& settings) {
    Locked { *state_ } -> set_pause(settings);
}
PortClock Port::clock() const {
    return Locked { *state_ } -> clock();
}

void Port::set_mac_address(const MacAddress& address) {
    const Locked device{*state_};
    if (address.is_multicast() || address == MacAddress{}) {
        throw Error{EINVAL, format("{} cannot be the address of {}", address.to_string(), state_->name()),
                    "give a non-zero address whose first byte is even"};
    }
    if (!state_->started) return device->set_mac_address(address);
    const MacAddress before = device->mac_address();
    device->set_mac_address(address);
    try {
        device->steer(*state_->setup);
    } catch (...) {
        go_back(*state_, [&] { device->set_mac_address(before); });
        throw;
    }
}

void Port::set_mtu(unsigned mtu) {
    const Locked device{*state_};
    check_mtu(mtu, device->info(), state_->name());
    device->set_mtu(mtu);
    if (state_->setup) state_->setup->config.mtu = mtu;
}

ReceiveFilter Port::filter() const {
    const std::lock_guard lock{state_->mutex};
    return state_->filter;
}

void Port::set_filter(const ReceiveFilter& filter) {
    const Locked device{*state_};
    change_filter(*state_, filter);
}

void Port::set_promiscuous(bool on) {
    const Locked device{*state_};
    ReceiveFilter filter = state_->filter;
    filter.promiscuous = on;
    change_filter(*state_, std::move(filter));
}

void Port::set_rss(const RssConfig& rss) {
    const Locked device{*state_};
    if (state_->isolated) {
        throw Error{ENOTSUP, format("{} is isolated, so its own RSS settings spread no frames", state_->name()),
                    "give the queues, types and key in the rss action of a flow rule"};
    }
    detail::PortSetup next = state_->require_setup();
    next.config.rss = resolve(rss, *next.config.rx_queues, *state_->device, state_->name());
    state_->replace_setup(next);
}

}  // namespace millrace
