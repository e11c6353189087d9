// The card's switch in switchdev mode. Each of its vports is then a port of the RDMA device, with an interface.
#pragma once

#include <algorithm>

#include <millrace/port_config.hpp>

#include "discovery/context.hpp"

namespace millrace::mlx5 {

struct Vport {
    std::uint16_t number = SwitchPort::uplink;
    unsigned rdma_port = 1;
    /// Where the kernel marks a frame's source in register C0. Otherwise the mask is 0.
    std::uint32_t reg_c0 = 0, reg_c0_mask = 0;
    std::string function{};    // as in phys_port_name
    std::string interface {};  // empty if this network namespace has none
};

class Eswitch {
public:
    /// Nothing in legacy mode, and on a virtual function.
    static std::optional<Eswitch> of(const Context& context, const PciDevice& pci);

    /// Null if it has none of that number.
    const Vport* find(std::uint16_t number) const noexcept {
        const auto found = std::ranges::find(vports_, number, &Vport::number);
        return found != vports_.end() ? &*found : nullptr;
    }
    /// The uplink, and then those that the device argument `representor` names, which may be empty.
    std::vector<Vport> choose(std::string_view representors) const;

    std::string name;
    unsigned pci_function;
    std::uint16_t manager;

private:
    explicit Eswitch(const PciDevice& pci);

    std::vector<Vport> vports_;
};

}  // namespace millrace::mlx5
