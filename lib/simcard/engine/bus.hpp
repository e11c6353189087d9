// All that the card knows of its host: memory by bus address, and interrupts.
#pragma once

#include "board/port.hpp"

namespace simcard {

class FlowTable;
class Function;

class Bus {
public:
    struct Traits {
        /// If not, the card watches doorbell records instead.
        bool shows_doorbells;
        /// How many pages each function's BAR has.
        unsigned uar_pages;
        /// Of each port.
        unsigned virtual_functions = 0;
        /// How many times longer the card waits for this host's programs.
        unsigned slowness = 1;
    };

    explicit Bus(Traits own_traits) : traits{own_traits} {}
    Bus(const Bus&) = delete;
    Bus& operator=(const Bus&) = delete;
    virtual ~Bus() = default;

    /// Null if any of those bytes is not there.
    virtual std::uint8_t* memory(std::uint64_t address, std::size_t length) = 0;
    virtual void interrupt(Function& function, unsigned vector) = 0;
    virtual void after_round() {}

    // The rest is for a host whose own interface has no queues on the card.

    /// False while someone else takes the frames off that port's wire.
    virtual bool may_receive(const Port& /*port*/) const { return true; }
    /// Whether the interface takes a frame that has come as far as this table.
    virtual bool interface_takes(const FlowTable& /*table*/, Bytes /*frame*/) const { return false; }
    /// A frame that no table has given a verdict.
    virtual void take_miss(Port& port, Bytes /*frame*/) { port.drop(Drop::not_for_kernel); }

    const Traits traits;
};

}  // namespace simcard
