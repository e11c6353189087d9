// A function of the card as the PCI bus sees it: its configuration space, and the registers in its one BAR.
#pragma once

#include <functional>

#include "engine/function.hpp"
#include "pci/config_space.hpp"

namespace simcard {

class Endpoint {
public:
    static constexpr std::uint32_t bar_size = 4 << 20, page_size = 4096;
    /// Writes an MSI's data to its address.
    using Signal = std::function<void(std::uint64_t address, std::uint32_t data)>;

    Endpoint(Function& own_function, const Signal& signal);

    /// Port N's physical function is 00.N, and its virtual ones are those of device N + 1.
    unsigned devfn() const;
    /// Of a physical function.
    unsigned enabled_virtual_functions() const;
    std::uint32_t virtual_functions_bar() const;

    void write_config(unsigned offset, unsigned length, std::uint32_t value);
    void read_bar(std::uint32_t offset, std::span<std::uint8_t> into);
    void write_bar(std::uint32_t offset, Bytes value);
    void interrupt(unsigned vector);

    Function& function;
    ConfigSpace config;

private:
    struct Vector {
        std::uint32_t address_low = 0, address_high = 0, data = 0, masked = 1;
    };

    void define_sriov();
    std::uint32_t read_initialization_segment(std::uint32_t offset);
    void send_pending();

    const Signal& signal_;
    std::array<Vector, limits::event_queues> vectors_;
    std::uint64_t pending_ = 0, command_page_ = 0;
    std::uint32_t interface_state_ = 0, health_ = 0;
};

}  // namespace simcard
