#include "board/by_hand.hpp"

#include <algorithm>

#include <millrace/error.hpp>

namespace simcard::by_hand {

int inject(unsigned port, Bytes frame, unsigned count) {
    if (port >= settings().port_count) return -ENODEV;
    if (frame.size() < header_length || frame.size() > max_frame) return -EINVAL;
    Port& target = board().ports[port];
    unsigned queued = 0;
    while (queued < count && target.inbound.push(frame)) ++queued;
    target.wake_receiver();
    return static_cast<int>(queued);
}

std::uint64_t sent(unsigned port) {
    return port < settings().port_count ? board().ports[port].counters.sent.frames() : 0;
}

int collect(unsigned port, std::span<std::uint8_t> into) {
    if (port >= settings().port_count) return -ENODEV;
    if (board().ports[port].wire != WireKind::keep) return -EINVAL;
    int result = 0;
    board().ports[port].outbound.drain(1, [&](Bytes frame, std::int64_t /*time*/) {
        result = frame.size() <= into.size() ? static_cast<int>(frame.size()) : -EMSGSIZE;
        if (result > 0) std::ranges::copy(frame, into.begin());
        return result > 0;
    });
    return result;
}

int add_fault(std::string_view fault) try {
    board().faults.add(fault, settings().port_count);
    return 0;
} catch (const millrace::Error& error) {
    logger.error("{}", error.what());
    return -error.code().value();
}

void wait_for_launcher() {
    const auto has_backlog = [](const Port& port) {
        return (port.launcher_listens && !port.outbound.empty()) || !port.for_kernel.empty();
    };
    if (std::ranges::none_of(board().used_ports(), has_backlog)) return;
    const auto wait_until = [deadline = now() + 10 * second](auto condition) {
        while (!condition() && now() < deadline) {
            board().launcher_bell.ring();
            usleep(20);
        }
    };
    wait_until([&] { return std::ranges::none_of(board().used_ports(), has_backlog); });
    wait_until([&, round = std::uint64_t{board().launcher_rounds}] { return board().launcher_rounds > round; });
}

}  // namespace simcard::by_hand
