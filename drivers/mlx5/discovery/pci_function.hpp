// From a PCI device to its Verbs device and kernel interface; or to the reason that there is none, and the cure.
#pragma once

#include <infiniband/mlx5dv.h>

#include <millrace/pci.hpp>

#include "discovery/handle.hpp"

namespace millrace::mlx5 {

struct OpenedDevice {
    Handle<ibv_context, ibv_close_device> context;
    bool devx;
    /// By sysfs, which may not show it. The firmware knows.
    bool looks_bonded = false;
};

/// Falls back to plain Verbs where DevX is not allowed. Refuses a port that is in a mode we do not drive.
OpenedDevice open_device(const PciDevice& pci, bool try_devx);

bool has_virtual_functions(const PciDevice& pci);

/// Empty if this network namespace has none.
std::string find_interface(const PciDevice& pci);

/// The command with which the host's administrator trusts this virtual function.
std::string trust_command(const PciDevice& pci);

}  // namespace millrace::mlx5
