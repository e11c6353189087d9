// PCI devices as sysfs shows them, and the way users name one.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <millrace/memory.hpp>

#pragma GCC visibility push(default)
namespace millrace {

struct PciAddress {
    std::uint32_t domain = 0;
    std::uint8_t bus = 0;
    std::uint8_t device = 0;
    std::uint8_t function = 0;

    /// Reads "0000:05:00.0" or "05:00.0"; nothing for any other text.
    static std::optional<PciAddress> parse(std::string_view text);
    /// The same, or else the address of the device that has an interface, a Verbs device or a hardware bond of that
    /// name.
    static std::optional<PciAddress> find(std::string_view name);
    /// The full form, in lower case.
    std::string to_string() const;

    // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is in what the compiler writes
    std::strong_ordering operator<=>(const PciAddress&) const = default;
};

/// A PCI function; or a sub-function of one, which has its parent's address and ids.
struct PciDevice {
    /// The address in full, or a sub-function's name on the auxiliary bus, such as "mlx5_core.sf.2".
    std::string name() const;
    bool is_sub_function() const;

    PciAddress address;
    std::uint16_t vendor = 0;
    std::uint16_t device = 0;
    std::uint32_t class_code = 0;  ///< 0x020000 for Ethernet
    int socket = any_socket;       ///< its NUMA node, where the firmware tells
    std::string kernel_driver;     ///< empty if none is bound
    std::string path;              ///< its folder in sysfs
};

/// Every PCI device, in order of address, from $SYSFS_PCI_DEVICES or else from under sysfs_root().
std::vector<PciDevice> scan_pci();

/// The same, each followed by its sub-functions.
std::vector<PciDevice> scan_functions();

/// Ports of one card that the kernel has bonded, and that now share one RDMA device.
struct HardwareBond {
    /// Nothing if the device is in none that this network namespace shows.
    static std::optional<HardwareBond> of(const PciDevice& device);

    std::string interface;
    /// The one with the RDMA device is first. It stands for them all.
    std::vector<PciDevice> members;
};

/// Where PCI, RDMA and interface paths start: $SYSFS_PATH, or /sys.
std::string sysfs_root();

/// A device that the user asks for, with the arguments for its driver.
struct DeviceRequest {
    std::string name{};  ///< what PciAddress::find() takes, or a sub-function's or a virtual device's name
    std::vector<std::pair<std::string, std::string>> arguments{};

    /// Reads "NAME,key=value,...". A comma within brackets belongs to the value; a key alone has the value "".
    static DeviceRequest parse(std::string_view text);
};

}  // namespace millrace
#pragma GCC visibility pop
