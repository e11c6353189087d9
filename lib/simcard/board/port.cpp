#include "board/port.hpp"

#include <algorithm>

#include "board/board.hpp"

namespace simcard {
namespace {

constexpr std::int64_t flap_duration = 200 * millisecond;

bool is_broadcast(Bytes frame) { return std::memcmp(frame.data(), "\xff\xff\xff\xff\xff\xff", 6) == 0; }

/// IEEE 802.3x pause: the MAC control ethertype with opcode 1.
bool is_pause(Bytes frame) { return std::memcmp(&frame[12], "\x88\x08\x00\x01", 4) == 0; }

bool has_signal(const Port& port) {
    const std::int64_t flap_ends = port.flap_ends.load(std::memory_order_relaxed);
    return port.interface.up && (flap_ends == 0 || now() >= flap_ends);
}

}  // namespace

void Direction::add(Bytes frame) {
    Traffic& kind = !is_multicast(frame) ? unicast : is_broadcast(frame) ? broadcast : multicast;
    kind.add(std::max(frame.size(), min_frame));
}

bool InterfaceState::listens_to(Bytes frame) const {
    return std::ranges::any_of(further_addresses(),
                               [&](const Mac& address) { return std::memcmp(address.data(), frame.data(), 6) == 0; });
}

bool Port::link_up() const {
    return !board().removed && has_signal(*this) && (wire != WireKind::pair || has_signal(board().ports[peer]));
}

// The switch in front of a virtual function delivers by address. Only a trusted one may ask for everything.
bool Port::passes_vf_filter(Bytes frame) const {
    const Role role = board().settings.role;
    if (role == Role::physical || is_own_address(frame) || is_broadcast(frame)) return true;
    const bool trusted = role == Role::trusted_vf;
    if (trusted && (interface.promiscuous || (interface.all_multicast && is_multicast(frame)))) return true;
    return (trusted || is_multicast(frame)) && interface.listens_to(frame);
}

bool Port::would_admit(Bytes frame) const {
    return frame.size() <= longest_frame() && !is_pause(frame) && passes_vf_filter(frame);
}

bool Port::admit(Bytes frame) {
    if (!link_up()) {
        drop(Drop::link_down);
        return false;
    }
    suffer_faults(false);
    const bool discards = board().faults.strikes(Fault::rx_discard, index);
    if (!discards && would_admit(frame)) {
        counters.received.add(frame);
        return true;
    }
    counters.turned_away.add(frame.size());
    if (discards) {
        drop(Drop::discard);
    } else if (is_pause(frame)) {
        counters.pause_frames.add();
    } else {
        drop(frame.size() > longest_frame() ? Drop::oversize : Drop::vf_filter);
    }
    return false;
}

void Port::wake_receiver() const { (receiver != 0 ? board().card_bell : board().launcher_bell).ring(); }

bool Port::can_transmit() const {
    if (wire == WireKind::loop || wire == WireKind::pair) return !board().ports[peer].inbound.congested();
    return !launcher_listens || !outbound.congested();
}

void Port::transmit(Bytes frame, std::int64_t time) {
    if (!link_up()) return drop(Drop::send_link_down);
    if (frame.size() > longest_frame()) return drop(Drop::send_oversize);
    counters.sent.add(frame);
    if (wire == WireKind::loop || wire == WireKind::pair) {
        cable.carry(*this, frame, time);
    } else if (launcher_listens || wire == WireKind::keep) {
        if (!outbound.push(frame, time)) drop(Drop::wire_full);
        if (launcher_listens) board().launcher_bell.ring();
    }
    suffer_faults(true);
}

bool Port::kernel_wants(Bytes frame) const {
    return interface_index != 0 &&
           (is_multicast(frame) || is_own_address(frame) || interface.promiscuous || interface.listens_to(frame));
}

void Port::pass_to_kernel(Bytes frame) {
    if (!kernel_wants(frame)) return drop(Drop::not_for_kernel);
    if (!for_kernel.push(frame)) return drop(Drop::kernel_busy);
    board().launcher_bell.ring();
}

void Port::suffer_faults(bool sending) {
    Board& card = board();
    if (card.faults.strikes(Fault::link_flap, index, sending)) {
        flap_ends = now() + flap_duration;
        flaps.add();
        if (wire == WireKind::pair) card.ports[peer].flaps.add();
        card.launcher_bell.ring();
    }
    if (card.faults.strikes(Fault::remove, index, sending)) {
        card.removed = true;
        card.launcher_bell.ring();
    }
}

}  // namespace simcard
