// Takes frames off a port's wire. A patient wire gives none until a program is ready for it.
#pragma once

#include "engine/route.hpp"

namespace simcard {

class Intake {
public:
    static constexpr unsigned frames_per_round = 64;

    explicit Intake(Switch& own_switch) : switch_{own_switch} {}

    /// True if there was work. A patient wire gives way to `senders_behind`, so that a forwarder does not find its
    /// send queue full.
    bool work(bool senders_behind);
    /// By how many the destinations in programs' queues have changed.
    void note_steering_change(int destinations);
    /// It has been handed a frame, and sends that before the next comes off the wire.
    void note_hairpin(HairpinSq& queue) { woken_ = &queue; }
    void note_command() { last_command_ = now(); }
    /// When the frame in front arrives, if that was still ahead at the last work().
    std::optional<std::int64_t> due() const { return due_; }
    bool leads_to_program() const { return destinations_ != 0; }

private:
    /// Calls `visit` for each CQ of a program.
    void for_programs_cqs(const std::function<void(const CompletionQueue&)>& visit) const;
    unsigned armed_queues() const;
    bool program_has_settled();
    bool is_quiet_for(std::int64_t time) const;
    bool must_wait(Bytes frame, const Route& route);
    bool take(Bytes frame, std::int64_t time = 0);
    unsigned generate(unsigned limit);

    Switch& switch_;
    HairpinSq* woken_ = nullptr;
    int destinations_ = 0;
    std::int64_t last_command_ = 0;
    std::optional<std::int64_t> due_;
    bool settled_ = false;
    unsigned rounds_given_way_ = 0;
    std::optional<std::uint64_t> consumed_at_change_;
    unsigned armed_at_change_ = 0;
    std::vector<std::vector<std::uint8_t>> generated_;
};

}  // namespace simcard
