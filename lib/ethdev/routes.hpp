#pragma once

#include <optional>
#include <string>

#include <millrace/pci.hpp>

namespace millrace {

/// The interface through which `device` carries a default route: its own, or a bond, bridge or VLAN above that.
std::optional<std::string> default_route_through(const PciDevice& device);

}  // namespace millrace
