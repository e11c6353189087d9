// The simulated kernel of one process, as the host of that process's card.
#pragma once

#include <functional>

#include "engine/card.hpp"
#include "kernel/driver.hpp"

namespace simcard {

class Kernel final : public Bus {
public:
    /// `each_round` is called with the card held.
    Kernel(bool shows_doorbells, std::function<void()> each_round)
        : Bus{{.shows_doorbells = shows_doorbells, .uar_pages = 0x4080}}, each_round_{std::move(each_round)} {
        for (Switch& each : card.switches) drivers.emplace_back(each.functions[0]);
    }

    std::uint8_t* memory(std::uint64_t address, std::size_t length) override {
        return DmaMapping::resolve(address, length);
    }
    void interrupt(Function& function, unsigned vector) override { drivers[function.port.index].interrupt(vector); }
    void after_round() override {
        for (Driver& driver : drivers) driver.keep_up();
        each_round_();
    }

    // The interface is a TAP device, which the launcher serves.
    bool may_receive(const Port& port) const override { return drivers[port.index].steering.has_rules(); }
    bool interface_takes(const FlowTable& table, Bytes frame) const override {
        return table.level == level::leftovers && table.uid == 0 && table.port().kernel_wants(frame);
    }
    void take_miss(Port& port, Bytes frame) override { port.pass_to_kernel(frame); }

    Card card{*this};
    /// By port.
    std::deque<Driver> drivers;

private:
    const std::function<void()> each_round_;
};

}  // namespace simcard
