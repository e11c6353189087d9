// The calls of millrace/sim.h.
#include <algorithm>

#include "preload/card.hpp"

#pragma GCC visibility push(default)
#include <millrace/sim.h>
#pragma GCC visibility pop

namespace simcard {
namespace {

Port* port_numbered(unsigned index) {
    return under_launcher() && index < settings().port_count ? &board().ports[index] : nullptr;
}

// The launcher carries frames to files and interfaces. A step is over when it has done so, and been round again.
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

}  // namespace
}  // namespace simcard

using namespace simcard;

int millrace_sim_inject(unsigned port, const void* frame, size_t length, unsigned count) {
    Port* target = port_numbered(port);
    if (target == nullptr) return -ENODEV;
    if (frame == nullptr || length < header_length || length > max_frame) return -EINVAL;
    unsigned queued = 0;
    while (queued < count && target->inbound.push({static_cast<const std::uint8_t*>(frame), length})) ++queued;
    target->wake_receiver();
    return static_cast<int>(queued);
}

void millrace_sim_step() {
    if (!under_launcher() || !settings().manual) {
        logger.error(
            "millrace_sim_step needs a card that is driven by hand; run the program under millrace-sim --manual");
        std::abort();
    }
    Card* card = Card::existing();
    Card::Lock { card != nullptr ? *card : Card::instance() } -> step();
    wait_for_launcher();
}

uint64_t millrace_sim_sent(unsigned port) {
    const Port* source = port_numbered(port);
    return source != nullptr ? source->counters.sent.frames() : 0;
}

int millrace_sim_collect(unsigned port, void* buffer, size_t size) {
    Port* source = port_numbered(port);
    if (source == nullptr) return -ENODEV;
    if (source->wire != WireKind::keep) return -EINVAL;
    int result = 0;
    source->outbound.drain(1, [&](Bytes frame) {
        result = frame.size() <= size ? static_cast<int>(frame.size()) : -EMSGSIZE;
        if (result > 0) std::memcpy(buffer, frame.data(), frame.size());
        return result > 0;
    });
    return result;
}

int millrace_sim_fault(const char* fault) try {
    if (!under_launcher()) return -ENODEV;
    board().faults.add(fault != nullptr ? fault : "", settings().port_count);
    return 0;
} catch (const millrace::Error& error) {
    logger.error("{}", error.what());
    return -error.code().value();
}
