// Matches devices to drivers.
#include <algorithm>

#include <millrace/detail/eal_service.hpp>
#include <millrace/detail/text.hpp>

#include "port_state.hpp"
#include "routes.hpp"

namespace millrace {

struct Devices::Entry {
    const Driver* driver;
    PciDevice pci;
    DeviceRequest request;
    std::unique_ptr<detail::Device> probed;  // until it is first opened
    DeviceInfo info;
    std::weak_ptr<void> claim;
};

namespace {

using Drivers = std::span<const Driver* const>;

const Driver* driver_for(const PciDevice& device, Drivers drivers) {
    const auto found = std::find_if(drivers.begin(), drivers.end(), [&](const Driver* driver) {
        return driver->matches != nullptr && driver->matches(device);
    });
    return found == drivers.end() ? nullptr : *found;
}

// A virtual device is named for its driver, as in net_pcap0; old command lines say eth_pcap0.
const Driver* driver_for(const DeviceRequest& request, Drivers drivers) {
    const std::string name = request.name.starts_with("eth_") ? "net_" + request.name.substr(4) : request.name;
    std::vector<std::string_view> names;
    for (const Driver* driver : drivers) {
        if (driver->matches != nullptr) continue;
        if (name.starts_with(driver->name)) return driver;
        names.emplace_back(driver->name);
    }
    throw Error{ENODEV, format("there is no driver for the virtual device {}", request.name),
                format("start its name with one of {}", detail::join(names))};
}

void require_room(std::size_t ports) {
    if (ports < Devices::max_ports) return;
    throw Error{ENOSPC, format("there are more than {} ports", Devices::max_ports), "name fewer with -a and --vdev"};
}

const DeviceRequest* request_for(const PciDevice& device, std::span<const DeviceRequest> requests) {
    for (const DeviceRequest& request : requests) {
        if (request.name == device.address.to_string()) return &request;
    }
    return nullptr;
}

std::string list_cards(std::span<const PciDevice> bus, Drivers drivers) {
    std::string list;
    for (const PciDevice& device : bus) {
        if (driver_for(device, drivers) != nullptr) list += format(" {}", device.address.to_string());
    }
    return list;
}

bool is_out_of_reach(const PciDevice& device) {
    return detail::list_folder(device.path + "/net").empty() &&
           detail::list_folder(device.path + "/infiniband").empty();
}

// The other port of a bond is no alternative: the host uses it, and from a pod it is out of reach.
Error with_alternatives(const Error& error, const PciDevice& failed, std::vector<PciDevice> bus, Drivers drivers) try {
    const int number = error.code().value();
    if (number == EINVAL) return error;  // a bad device argument would be as bad on those
    const HostNetwork host;
    std::erase_if(bus, [&](const PciDevice& each) {
        return each.address == failed.address || is_out_of_reach(each) || host.use_of(each);
    });
    const std::string others = list_cards(bus, drivers);
    if (others.empty()) return error;
    return {number, error.cause(), format("{}; or try one of the other cards:{}", error.remedy(), others)};
} catch (const Error&) {
    return error;  // which says more than that the routes cannot be read
}

std::string usable_devices(std::span<const PciDevice> bus, Drivers drivers) {
    const std::string list = list_cards(bus, drivers);
    if (!list.empty()) return format("usable devices:{}", list);
    return "there is no usable device here (to try a simulated card, put millrace-sim -- before the command)";
}

void check_named(const DeviceRequest& request, std::span<const PciDevice> bus, Drivers drivers) {
    const auto device = std::find_if(bus.begin(), bus.end(),
                                     [&](const PciDevice& each) { return each.address.to_string() == request.name; });
    if (device == bus.end()) {
        const char* const sort = PciAddress::parse(request.name) ? "" : "with an interface or a Verbs device named ";
        throw Error{ENODEV, format("there is no PCI device {}{}", sort, request.name), usable_devices(bus, drivers)};
    }
    if (driver_for(*device, drivers) == nullptr) {
        throw Error{ENODEV,
                    format("{} ({:04x}:{:04x}) is not an mlx5 card", request.name, device->vendor, device->device),
                    usable_devices(bus, drivers)};
    }
}

// A host may have a million routes, so they are read once, and only if a card is found.
bool is_the_hosts(const PciDevice& device, std::optional<HostNetwork>& host) {
    if (!host) host.emplace();
    const auto use = host->use_of(device);
    if (use) {
        ethdev_log.notice("skipping {0}, which the host uses: {1}; name it with -a {0} to take it",
                          device.address.to_string(), *use);
    }
    return use.has_value();
}

}  // namespace

Devices::Devices(Eal& eal, Drivers drivers) : eal_{eal} {
    detail::start_service(eal);
    const EalConfig& config = eal.config();
    const std::vector<PciDevice> bus = config.no_pci ? std::vector<PciDevice>{} : scan_pci();
    for (const DeviceRequest& request : config.allow) check_named(request, bus, drivers);

    std::optional<HostNetwork> host;
    for (const PciDevice& device : bus) {
        const Driver* const driver = driver_for(device, drivers);
        const DeviceRequest* const named = request_for(device, config.allow);
        if (driver == nullptr || request_for(device, config.block) != nullptr) continue;
        if (named == nullptr && (!config.allow.empty() || is_the_hosts(device, host))) continue;
        require_room(entries_.size());
        Entry entry{driver, device, named != nullptr ? *named : DeviceRequest{device.address.to_string()}};
        log::Component{"lib.eal", "EAL"}.notice("Probe PCI driver: {} ({:04x}:{:04x}) device: {} (socket {})",
                                                driver->name, device.vendor, device.device, entry.request.name,
                                                device.socket);
        try {
            entry.probed = driver->probe(eal, device, entry.request);
        } catch (const Error& error) {
            if (named != nullptr) throw with_alternatives(error, device, bus, drivers);
            ethdev_log.warning("skipping a device: {}", error.what());
            continue;
        }
        entry.info = entry.probed->info();
        entries_.push_back(std::move(entry));
    }
    for (const DeviceRequest& request : config.virtual_devices) {
        require_room(entries_.size());
        Entry& entry = entries_.emplace_back(Entry{driver_for(request, drivers), {}, request});
        entry.probed = entry.driver->probe(eal, entry.pci, request);
        entry.info = entry.probed->info();
    }
}

Devices::~Devices() = default;

unsigned Devices::count() const noexcept { return entries_.size(); }

const Devices::Entry& Devices::entry(unsigned id) const {
    if (id < count()) return entries_[id];
    throw Error{ENODEV, format("there is no port {}", id),
                count() == 0 ? "no device was found: name one with -a, or put millrace-sim -- before the command"
                             : format("{} found, numbered from 0: name more with -a", count())};
}

const DeviceInfo& Devices::info(unsigned id) const { return entry(id).info; }

Port Devices::open(unsigned id) {
    if (!entry(id).claim.expired()) {
        throw Error{EBUSY, format("port {} is open already", id), "use that Port, or destroy it first"};
    }
    Entry& found = entries_[id];
    auto device = found.probed ? std::move(found.probed) : found.driver->probe(eal_, found.pci, found.request);
    const auto claim = std::make_shared<char>();
    found.claim = claim;
    return Port{std::make_unique<Port::State>(eal_, id, std::move(device), claim)};
}

unsigned Devices::attach(const DeviceRequest& wanted, Drivers drivers) {
    DeviceRequest request = wanted;
    if (const auto address = PciAddress::find(request.name)) request.name = address->to_string();
    const auto named = [&](const PciDevice& each) { return each.address.to_string() == request.name; };
    const auto known = [&](const Entry& each) { return each.request.name == request.name; };
    const unsigned id = std::ranges::find_if(entries_, known) - entries_.begin();
    if (id == max_ports)
        throw Error{ENOSPC, format("there are {} ports already", max_ports),
                    "attach one of those again, under its name"};
    if (id < count() && !entries_[id].claim.expired()) {
        throw Error{EBUSY, format("{} is open already, as port {}", request.name, id), "close it first"};
    }
    Entry entry{nullptr, {}, request};
    if (request.name.starts_with("net_") || request.name.starts_with("eth_")) {
        entry.driver = driver_for(request, drivers);
    } else {
        const std::vector<PciDevice> bus = scan_pci();
        check_named(request, bus, drivers);
        entry.pci = *std::ranges::find_if(bus, named);
        entry.driver = driver_for(entry.pci, drivers);
    }
    entry.probed = entry.driver->probe(eal_, entry.pci, request);
    entry.info = entry.probed->info();
    (id < count() ? entries_[id] : entries_.emplace_back()) = std::move(entry);
    return id;
}

Port Devices::start(unsigned id, const PortConfig& config) {
    Port port = open(id);
    port.configure(config);
    port.start();
    return port;
}

}  // namespace millrace
