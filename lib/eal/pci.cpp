#include <millrace/pci.hpp>

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

#include "files.hpp"

namespace millrace {

namespace {

std::optional<std::uint32_t> hexadecimal(std::string_view digits, std::uint32_t max) {
    const auto value = detail::to_number(format("0x{}", digits));
    if (!value || *value > max) return std::nullopt;
    return static_cast<std::uint32_t>(*value);
}

std::string environment_or(const char* variable, const std::string& fallback) {
    const char* const value = secure_getenv(variable);
    return value != nullptr && *value != '\0' ? value : fallback;
}

std::string link_name(const std::string& path) {
    std::string target(PATH_MAX, '\0');
    target.resize(std::max<ssize_t>(readlink(path.c_str(), target.data(), target.size()), 0));
    return target.substr(target.rfind('/') + 1);
}

PciDevice read_device(PciAddress address, const std::string& path) {
    const auto node = detail::read_number(path + "/numa_node");  // -1, which is no number here, means unknown
    return {.address = address,
            .vendor = static_cast<std::uint16_t>(detail::read_number(path + "/vendor").value_or(0)),
            .device = static_cast<std::uint16_t>(detail::read_number(path + "/device").value_or(0)),
            .class_code = static_cast<std::uint32_t>(detail::read_number(path + "/class").value_or(0)),
            .socket = node ? static_cast<int>(*node) : any_socket,
            .kernel_driver = link_name(path + "/driver"),
            .path = path};
}

std::string master_of(const PciDevice& device) {
    for (const std::string& interface : detail::list_folder(device.path + "/net")) {
        std::string master = link_name(format("{}/net/{}/master", device.path, interface));
        if (!master.empty()) return master;
    }
    return {};
}

}  // namespace

// udev may have renamed the RDMA device. In a software bond each port keeps its own.
std::optional<HardwareBond> HardwareBond::of(const PciDevice& device) {
    HardwareBond bond{master_of(device), {}};
    if (bond.interface.empty()) return std::nullopt;
    std::size_t rdma_devices = 0;
    for (const PciDevice& each : scan_pci()) {
        if (each.kernel_driver != device.kernel_driver || master_of(each) != bond.interface) continue;
        const std::size_t own = detail::list_folder(each.path + "/infiniband").size();
        bond.members.insert(own != 0 ? bond.members.begin() : bond.members.end(), each);
        rdma_devices += own;
    }
    return bond.members.size() > 1 && rdma_devices == 1 ? std::optional{bond} : std::nullopt;
}

std::optional<PciAddress> PciAddress::parse(std::string_view text) {
    auto fields = detail::split(text, ':');
    if (fields.size() == 2) fields.insert(fields.begin(), "0");
    const auto slot = detail::split(fields.back(), '.');
    if (fields.size() != 3 || slot.size() != 2) return std::nullopt;
    const auto domain = hexadecimal(fields[0], UINT32_MAX);
    const auto bus = hexadecimal(fields[1], 0xff);
    const auto device = hexadecimal(slot[0], 0x1f);
    const auto function = hexadecimal(slot[1], 7);
    if (!domain || !bus || !device || !function) return std::nullopt;
    return PciAddress{*domain, static_cast<std::uint8_t>(*bus), static_cast<std::uint8_t>(*device),
                      static_cast<std::uint8_t>(*function)};
}

std::optional<PciAddress> PciAddress::find(std::string_view name) {
    if (const auto address = parse(name)) return address;
    const std::vector<PciDevice> bus = scan_pci();
    for (const char* kind : {"/net", "/infiniband"}) {
        for (const PciDevice& device : bus) {
            if (std::ranges::count(detail::list_folder(device.path + kind), name) != 0) return device.address;
        }
    }
    for (const PciDevice& device : bus) {
        const auto bond = HardwareBond::of(device);
        if (bond && bond->interface == name) return bond->members.front().address;
    }
    return std::nullopt;
}

std::string PciAddress::to_string() const { return format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function); }

std::string sysfs_root() { return environment_or("SYSFS_PATH", "/sys"); }

std::vector<PciDevice> scan_pci() {
    const std::string folder = environment_or("SYSFS_PCI_DEVICES", sysfs_root() + "/bus/pci/devices");
    std::vector<PciDevice> devices;
    for (const std::string& name : detail::list_folder(folder)) {
        if (const auto address = PciAddress::parse(name)) {
            devices.push_back(read_device(*address, format("{}/{}", folder, name)));
        }
    }
    std::ranges::sort(devices, {}, &PciDevice::address);
    return devices;
}

bool PciDevice::is_sub_function() const { return path.find(".sf.", path.rfind('/')) != std::string::npos; }

std::string PciDevice::name() const {
    return is_sub_function() ? path.substr(path.rfind('/') + 1) : address.to_string();
}

// Sysfs keeps a sub-function in its parent's folder.
std::vector<PciDevice> scan_functions() {
    std::vector<PciDevice> functions;
    for (const PciDevice& parent : scan_pci()) {
        functions.push_back(parent);
        for (const std::string& name : detail::list_folder(parent.path)) {
            PciDevice child = parent;
            child.path = format("{}/{}", parent.path, name);
            if (!child.is_sub_function()) continue;
            child.kernel_driver = link_name(child.path + "/driver");
            functions.push_back(std::move(child));
        }
    }
    return functions;
}

DeviceRequest DeviceRequest::parse(std::string_view text) {
    const auto malformed = [text](const char* problem) {
        return Error{EINVAL, format("the device '{}' {}", text, problem), "write NAME,key=value,key=value"};
    };
    const auto pieces = detail::split_outside_brackets(text, ',');
    if (!pieces) throw malformed("has unbalanced brackets");
    if (pieces->front().empty()) throw malformed("has no name");

    constexpr std::string_view auxiliary = "auxiliary:";
    DeviceRequest request{.name =
                              std::string{pieces->front().substr(text.starts_with(auxiliary) ? auxiliary.size() : 0)}};
    const std::string_view name = pieces->front().substr(text.starts_with("pci:") ? 4 : 0);
    if (const auto address = PciAddress::parse(name)) request.name = address->to_string();
    for (const std::string_view piece : std::span{*pieces}.subspan(1)) {
        if (piece.empty()) continue;  // scripts that join arguments leave stray commas
        const std::size_t equals = std::min(piece.find('='), piece.size());
        if (equals == 0) throw malformed("has a value without a key");
        request.arguments.emplace_back(piece.substr(0, equals), piece.substr(std::min(equals + 1, piece.size())));
    }
    return request;
}

}  // namespace millrace
