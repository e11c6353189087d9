// Event queues (EQs), through which the card tells its driver of completions and of changes.
#pragma once

#include <bitset>

#include "engine/memory.hpp"

namespace simcard {

/// An event queue entry.
struct Event : std::array<std::uint8_t, 64> {
    enum Type : std::uint8_t { completion = 0, cq_error = 4, port_change = 9, command = 10, vport_change = 13 };
    static constexpr unsigned type_at = 1, subtype_at = 3, data_at = 32, completed_cq_at = 56, owner_at = 63;
    static constexpr std::uint8_t port_down = 1, port_active = 4;

    /// `word` is the first of its data.
    static Event of(Type type, std::uint32_t word = 0);
    Type type() const { return static_cast<Type>((*this)[type_at]); }
};

struct EqSpec {
    Region ring;
    unsigned log_size = 0, vector = 0;
    std::shared_ptr<Uar> uar;
    /// Completions come without being asked for here, to the EQ that their CQ names.
    std::bitset<256> types;
};

class EventQueue : public ObjectOf<Kind::eq> {
public:
    static constexpr unsigned arming_doorbell = 0x40, quiet_doorbell = 0x48;

    EventQueue(Owner owner, EqSpec eq_spec);
    ~EventQueue() override;

    void post(Event event);
    /// The driver has read this far.
    void ring(std::uint32_t consumer_index, bool arms);

    const EqSpec spec;

private:
    static constexpr std::uint32_t index_mask = 0xffffff;

    void interrupt_if_due();

    std::uint32_t produced_ = 0, consumed_ = 0;
    bool armed_ = false;
};

}  // namespace simcard
