// Which ports the host itself depends on.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include <millrace/pci.hpp>

namespace millrace {

/// The interfaces and routes of this network namespace, as they were when it was made.
class HostNetwork {
public:
    HostNetwork();

    /// Such as "bond0 has a route", if an interface of the device, or one above it, has a master or a route in any
    /// table. Link-local and multicast routes do not count.
    std::optional<std::string> use_of(const PciDevice& device) const;

private:
    struct Interface {
        std::string name;
        std::uint32_t master = 0;
        std::uint32_t lower = 0;
    };

    std::optional<std::string> use_of(const std::string& name, const std::string& folder, unsigned depth) const;

    std::map<std::uint32_t, Interface> interfaces_;  // by index
    std::set<std::uint32_t> routed_;
};

}  // namespace millrace
