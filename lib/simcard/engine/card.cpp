#include "engine/card.hpp"

#include <algorithm>

namespace simcard {
namespace {

constexpr unsigned idle_rounds_before_sleep = 200;
/// A fast doorbell wakes nobody, so an idle card looks again after an eighth of the time that it has been idle.
constexpr std::int64_t shortest_sleep = 20 * microsecond, longest_sleep = 10 * millisecond;

}  // namespace

Card::Card(Bus& bus) : bus_{bus} {
    for (Port& port : board().used_ports()) {
        for (Function& function : switches.emplace_back(port, bus, switches).functions) functions_.push_back(&function);
    }
}

// A mutex is not fair, and the card's thread would take it back at once. So that thread lets waiters go first.
void Card::lock() {
    ++waiting_;
    mutex_.lock();
    --waiting_;
}

bool Card::round(bool for_programs) {
    // The kernel's queues go on, so that it can let go of a card that is being removed.
    const bool removed = board().removed;
    for_programs &= !removed;
    bool busy = false;
    for (Function* function : functions_) {
        if (function->event_queues.empty()) continue;
        function->start_round();
        busy |= function->send_posted(for_programs);
    }
    const bool behind = !settings().manual && std::ranges::any_of(functions_, &Function::has_send_backlog);
    for (Switch& each : switches) {
        busy |= each.port.cable.release_overdue(each.port);
        if (!removed && (for_programs || !each.intake.leads_to_program())) busy |= each.intake.work(behind);
    }
    for (Function* function : functions_) {
        // By hand, completions wait for the end of the step, so that all its frames can share a compressed session.
        busy |= function->write_completions(!settings().manual || removed);
        if (!removed) function->watch_link();
    }
    bus_.after_round();
    return busy;
}

void Card::step() {
    while (round(true)) continue;
    for (Function* function : functions_) function->flush_completions();
    for (Function* function : functions_) function->check_doorbells_rung();
}

std::int64_t Card::next_due(std::int64_t latest) const {
    for (const Function* function : functions_) latest = std::min(latest, function->next_due());
    for (const Switch& each : switches) latest = std::min(latest, each.intake.due().value_or(latest));
    return latest;
}

void Card::advance(std::int64_t nanoseconds) {
    std::atomic<std::int64_t>& time = board().held_time;
    time = instant();
    const std::int64_t end = time + nanoseconds;
    for (step(); time != end; step()) time = std::max(next_due(end), time + 1);
}

void Card::run() {
    std::int64_t idle_since = 0;
    for (unsigned idle_rounds = 0; !stopping_;) {
        const bool sleepy = idle_rounds >= idle_rounds_before_sleep;
        if (sleepy) board().card_bell.listen();
        while (waiting_ != 0) sched_yield();
        mutex_.lock();
        const bool busy = round(!settings().manual);
        const std::int64_t due = sleepy && !settings().manual ? next_due(INT64_MAX) : INT64_MAX;
        mutex_.unlock();
        if (busy) {
            idle_rounds = 0;
        } else if (sleepy) {
            const std::int64_t wanted = std::min((now() - idle_since) / 8, due - now());
            board().card_bell.wait(std::clamp(wanted, shortest_sleep, longest_sleep));
        } else if (++idle_rounds == idle_rounds_before_sleep) {
            idle_since = now();
        }
    }
}

void Card::stop() {
    stopping_ = true;
    board().card_bell.ring();
}

}  // namespace simcard
