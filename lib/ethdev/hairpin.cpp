#include "attachment_state.hpp"

namespace millrace {

using detail::HairpinDriver;

class Hairpin::SendEnd : public Attachment {
public:
    SendEnd(const Port& port, const HairpinConfig& config)
        : Attachment{port, [&](const Port::State& state, unsigned queue) {
                         return attachment_maker(state).open_hairpin(Direction::tx, config, queue);
                     }} {}

    State& end() const noexcept { return *state_; }
};

Hairpin::Hairpin(const Port& from, const Port& to, const HairpinConfig& config)
    : Hairpin{from, config, std::make_shared<SendEnd>(to, config)} {}

// No two ports are locked at once.
Hairpin::Hairpin(const Port& from, const HairpinConfig& config, const std::shared_ptr<SendEnd>& sender)
    : Attachment{from,
                 [&](const Port::State& state, unsigned queue) {
                     return attachment_maker(state).open_hairpin(Direction::rx, config, queue);
                 },
                 true} {
    state_->other_end = sender;
    const State &receiving = *state_, &sending = sender->end();
    if (receiving.as<HairpinDriver>().address().card != sending.as<HairpinDriver>().address().card) {
        throw Error{ENOTSUP, format("{} and {} are on different cards", receiving.port->name, sending.port->name),
                    "a hairpin joins ports of one card; forward between these on a core"};
    }
    for (const auto& [end, peer] : {std::pair{&sending, &receiving}, {&receiving, &sending}}) {
        const auto lock = end->port->lock_present();
        end->as<HairpinDriver>().connect(peer->as<HairpinDriver>().address());
    }
}

void Hairpin::up() {
    const auto lock = state_->port->lock_present();
    state_->as<HairpinDriver>().set_up(true);
}

void Hairpin::down() {
    const std::lock_guard lock{state_->port->mutex};
    state_->as<HairpinDriver>().set_up(false);
}

}  // namespace millrace
