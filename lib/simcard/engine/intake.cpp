#include "engine/intake.hpp"

#include <netinet/in.h>

#include <algorithm>

#include "engine/switch.hpp"

namespace simcard {
namespace {

constexpr unsigned most_rounds_given_way = 1000;
/// How long the control path must have been still before a patient wire sends frames that a queue will get, and
/// before it sends those that no queue will get, to a program that is not polling.
constexpr std::int64_t quiet_for_hits = 20 * millisecond, quiet_for_misses = 3 * second;

/// UDP over IPv4 from 198.18.0.1 to 198.18.0.2 (RFC 2544's range). The payload starts with the frame's number.
void make_generated_frame(const Port& port, std::uint64_t number, std::vector<std::uint8_t>& frame) {
    constexpr unsigned ip = 14, udp = 34, payload = 42, source_ports = 60000, first_port = 1024;
    constexpr std::uint32_t first_source = 0xc6120001, destination = 0xc6120002;
    const std::uint32_t ip_length = port.generator.size - ip, udp_length = port.generator.size - udp;
    if (frame.empty()) {
        frame = {0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 1, 0, 8, 0, 0x45, 0, 0, 0, 0, 0, 0x40, 0, 64, IPPROTO_UDP};
        frame.resize(port.generator.size);
        store16(&frame[ip + 2], ip_length);
        store32(&frame[ip + 16], destination);
        store16(&frame[udp + 2], 9);
        store16(&frame[udp + 4], udp_length);
    }
    const std::uint32_t flow = number % port.generator.flows;
    const std::uint32_t source = first_source + (flow / source_ports << 8),
                        source_port = first_port + flow % source_ports;
    std::memcpy(frame.data(), port.interface.mac.data(), 6);
    store32(&frame[ip + 12], source);
    store16(&frame[udp], source_port);
    store32(&frame[payload], number >> 32);
    store32(&frame[payload + 4], number);
    // The rest of the payload is zero, so the sums need not be read back from the frame.
    const std::uint64_t shared = std::uint64_t{source} + destination + IPPROTO_UDP;
    store16(&frame[ip + 10], ~fold_sum(shared + 0x4500 + ip_length + 0x4000 + (64 << 8)));
    const std::uint16_t checksum =
        ~fold_sum(shared + 2 * udp_length + source_port + 9 + (number >> 32) + (number & 0xffffffff));
    store16(&frame[udp + 6], checksum == 0 ? 0xffff : checksum);
}

}  // namespace

void Intake::for_programs_cqs(const std::function<void(const CompletionQueue&)>& visit) const {
    for (const Function& function : switch_.functions) {
        for (const CompletionQueue* cq : function.completion_queues) {
            if (cq->serves_program) visit(*cq);
        }
    }
}

unsigned Intake::armed_queues() const {
    unsigned armed = 0;
    for_programs_cqs([&](const CompletionQueue& cq) { armed += cq.armed() ? 1 : 0; });
    return armed;
}

void Intake::note_steering_change(int destinations) {
    destinations_ += destinations;
    if (!switch_.port.patient) return;
    settled_ = false;
    consumed_at_change_.reset();
    armed_at_change_ = armed_queues();
}

bool Intake::is_quiet_for(std::int64_t time) const {
    const Function& function = switch_.functions[0];
    return function.round_start() - last_command_ > time * function.bus.traits.slowness;
}

// A program installs its rules one by one. It is taken to have finished once it takes a completion, goes to sleep until
// there is one, or has long been still.
bool Intake::program_has_settled() {
    if (settled_) return true;
    std::uint64_t consumed = 0;
    for_programs_cqs([&](const CompletionQueue& cq) { consumed += cq.consumer_index(); });
    if (!consumed_at_change_) consumed_at_change_ = consumed;
    return settled_ =
               consumed != consumed_at_change_ || armed_queues() > armed_at_change_ || is_quiet_for(quiet_for_misses);
}

bool Intake::must_wait(Bytes frame, const Route& route) {
    if (!switch_.port.link_up()) return true;
    if (!switch_.port.would_admit(frame)) return false;
    bool for_program = false;
    for (const Route::Target& target : route.targets) {
        if (target.queue.serves_program && !target.queue.can_take(frame.size())) return true;
        for_program |= target.queue.serves_program;
    }
    return !settings().manual && !(for_program && is_quiet_for(quiet_for_hits)) && !program_has_settled();
}

bool Intake::take(Bytes frame, std::int64_t time) {
    ParsedFrame parsed{frame, switch_.parser};
    Route& route = switch_.plan_from_wire(parsed);
    if (switch_.port.patient && must_wait(frame, route)) return false;
    woken_ = nullptr;
    if (switch_.port.admit(frame)) route.follow(switch_.port, nullptr, time);
    if (woken_ != nullptr) woken_->work();
    return true;
}

unsigned Intake::generate(unsigned limit) {
    // All are made first: reading a frame straight after writing it in pieces stalls the CPU.
    Generator& source = switch_.port.generator;
    const unsigned count = std::min<std::uint64_t>(limit, source.count - source.made);
    generated_.resize(frames_per_round);
    for (unsigned i = 0; i < count; ++i) make_generated_frame(switch_.port, source.made + i, generated_[i]);
    unsigned made = 0;
    for (; made < count && take(generated_[made]); ++made) source.made.add_alone();
    return made;
}

bool Intake::work(bool senders_behind) {
    Port& port = switch_.port;
    Function& function = switch_.functions[0];
    due_.reset();
    if (!function.bus.may_receive(port)) return false;
    if (port.patient && senders_behind && ++rounds_given_way_ < most_rounds_given_way) return false;
    rounds_given_way_ = 0;
    const bool uneven = settings().awkward && !settings().manual;
    const unsigned limit = uneven ? 1 + function.random(frames_per_round) : frames_per_round;
    std::int64_t present = 0;
    const unsigned count = port.inbound.drain(limit, [&](Bytes frame, std::int64_t time) {
        if (time > present && time > (present = instant())) due_ = time;
        return !due_ && take(frame, time);
    });
    if (port.wire != WireKind::gen) return count != 0;
    // A step would never end if frames that no queue takes counted as work.
    const std::uint64_t delivered = port.counters.delivered;
    const bool generated = generate(limit) != 0 && (!settings().manual || port.counters.delivered != delivered);
    return generated || count != 0;
}

}  // namespace simcard
