// What can be read and changed while a port runs.
#include "port_setup.hpp"
#include "port_state.hpp"

namespace millrace {

namespace {

void change_filter(Port::State& state, ReceiveFilter filter) {
    check_filter(filter, state.device->info(), state.name);
    if (state.setup) {
        detail::PortSetup next{state.setup->config, filter};
        next.config.promiscuous = filter.promiscuous;
        state.replace_setup(std::move(next));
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

void Port::State::replace_setup(detail::PortSetup next) {
    try {
        if (started) device->steer(next);
    } catch (...) {
        go_back(*this, [] {});
        throw;
    }
    setup = std::move(next);
}

Link Port::link() const {
    const std::lock_guard lock{state().mutex};
    return state_->removed ? Link{} : state_->device->link();
}

void Port::set_link(bool up) {
    const auto lock = state().lock_present();
    if (state_->device->set_link(up)) return;
    throw Error{ENOTSUP, format("{} has no link of its own to set", state_->name), "stop or start the port"};
}

MacAddress Port::mac_address() const {
    const auto lock = state().lock_present();
    return state_->device->mac_address();
}

unsigned Port::mtu() const {
    const auto lock = state().lock_present();
    return state_->device->mtu();
}

PauseSettings Port::pause() const {
    const auto lock = state().lock_present();
    return state_->device->pause();
}

void Port::set_pause(const PauseSettings& settings) {
    const auto lock = state().lock_present();
    state_->device->set_pause(settings);
}

PortClock Port::clock() const {
    const auto lock = state().lock_present();
    return state_->device->clock();
}

void Port::set_mac_address(const MacAddress& address) {
    const auto lock = state().lock_present();
    if (address.is_multicast() || address == MacAddress{}) {
        throw Error{EINVAL, format("{} cannot be the address of {}", address.to_string(), state_->name),
                    "give a non-zero address whose first byte is even"};
    }
    if (!state_->started) return state_->device->set_mac_address(address);
    const MacAddress before = state_->device->mac_address();
    state_->device->set_mac_address(address);
    try {
        state_->device->steer(*state_->setup);
    } catch (...) {
        go_back(*state_, [&] { state_->device->set_mac_address(before); });
        throw;
    }
}

void Port::set_mtu(unsigned mtu) {
    const auto lock = state().lock_present();
    check_mtu(mtu, state_->device->info(), state_->name);
    state_->device->set_mtu(mtu);
    if (state_->setup) state_->setup->config.mtu = mtu;
}

ReceiveFilter Port::filter() const {
    const std::lock_guard lock{state().mutex};
    return state_->filter;
}

void Port::set_filter(const ReceiveFilter& filter) {
    const auto lock = state().lock_present();
    change_filter(*state_, filter);
}

void Port::set_promiscuous(bool on) {
    const auto lock = state().lock_present();
    ReceiveFilter filter = state_->filter;
    filter.promiscuous = on;
    change_filter(*state_, std::move(filter));
}

void Port::set_rss(const RssConfig& rss) {
    const auto lock = state().lock_present();
    if (state_->isolated) {
        throw Error{ENOTSUP, format("{} is isolated, so its own RSS settings spread no frames", state_->name),
                    "give the queues, types and key in the rss action of a flow rule"};
    }
    detail::PortSetup next = state_->require_setup();
    next.config.rss = resolve(rss, *next.config.rx_queues, *state_->device, state_->name);
    state_->replace_setup(std::move(next));
}

void Port::isolate(bool on) {
    const auto lock = state().lock_present();
    if (on) state_->rules.driver();
    if (state_->setup) {
        detail::PortSetup next = *state_->setup;
        next.config.isolated = on;
        state_->replace_setup(std::move(next));
    }
    state_->isolated = on;
}

bool Port::isolated() const {
    const std::lock_guard lock{state().mutex};
    return state_->isolated;
}

}  // namespace millrace
