// Matches devices to drivers, and numbers their ports.
#include <millrace/devices.hpp>

#include <algorithm>

#include <millrace/detail/driver.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/telemetry.hpp>

#include "routes.hpp"

namespace millrace {

/// Where an adapter comes from. It is closed with its last port, and probed again for the next.
struct Devices::Source {
    std::shared_ptr<detail::Adapter> open(Eal& eal) {
        std::shared_ptr<detail::Adapter> open = adapter.lock();
        if (!open) adapter = open = driver->probe(eal, pci, request);
        return open;
    }
    std::unique_ptr<detail::Device> open_port(Eal& eal, unsigned index) {
        const std::shared_ptr<detail::Adapter> owner = open(eal);
        std::unique_ptr<detail::Device> port = owner->open_port(index);
        port->adapter = owner;
        return port;
    }

    const Driver* driver;
    PciDevice pci;
    DeviceRequest request;
    std::weak_ptr<detail::Adapter> adapter{};
};

struct Devices::Entry {
    std::shared_ptr<Source> source;
    unsigned index;                          // among the adapter's ports
    std::unique_ptr<detail::Device> probed;  // until it is first opened
    DeviceInfo info = probed->info();
    std::weak_ptr<void> claim{};
    bool detached = false;
};

namespace {

constexpr log::Component devices_log{"lib.ethdev", "ethdev"};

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

const DeviceRequest* request_for(const PciDevice& device, std::span<const DeviceRequest> requests) {
    for (const DeviceRequest& request : requests) {
        if (request.name == device.name()) return &request;
    }
    return nullptr;
}

std::string list_cards(std::span<const PciDevice> bus, Drivers drivers) {
    std::string list;
    for (const PciDevice& device : bus) {
        if (driver_for(device, drivers) != nullptr) list += format(" {}", device.name());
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
        return each.path == failed.path || is_out_of_reach(each) || host.use_of(each);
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

const PciDevice& check_named(const DeviceRequest& request, std::span<const PciDevice> bus, Drivers drivers) {
    const auto device =
        std::find_if(bus.begin(), bus.end(), [&](const PciDevice& each) { return each.name() == request.name; });
    if (device == bus.end()) {
        if (request.name.find(".sf.") != std::string::npos) {
            throw Error{ENODEV, format("there is no sub-function {}", request.name),
                        format("create and activate it with devlink port; {}", usable_devices(bus, drivers))};
        }
        const char* const sort = PciAddress::parse(request.name) ? "" : "with an interface or a Verbs device named ";
        throw Error{ENODEV, format("there is no PCI device {}{}", sort, request.name), usable_devices(bus, drivers)};
    }
    if (driver_for(*device, drivers) == nullptr) {
        throw Error{ENODEV,
                    format("{} ({:04x}:{:04x}) is not an mlx5 card", request.name, device->vendor, device->device),
                    usable_devices(bus, drivers)};
    }
    return *device;
}

/// With a hardware bond's name for any of its members. Naming several of them is naming it once.
std::vector<DeviceRequest> by_bond(std::span<const DeviceRequest> requests, std::span<const PciDevice> bus,
                                   Drivers drivers) {
    std::vector<DeviceRequest> merged;
    for (DeviceRequest request : requests) {
        const auto bond = HardwareBond::of(check_named(request, bus, drivers));
        if (bond) request.name = bond->members.front().address.to_string();
        const auto earlier = std::ranges::find(merged, request.name, &DeviceRequest::name);
        if (!bond || earlier == merged.end()) {
            merged.push_back(std::move(request));
        } else if (earlier->arguments != request.arguments) {
            throw Error{EINVAL, format("the members of {} are one port, and have different arguments", bond->interface),
                        format("give them once, with -a {}", bond->interface)};
        }
    }
    return merged;
}

// A host may have a million routes, so they are read once, and only if a card is found.
bool is_the_hosts(const PciDevice& device, std::optional<HostNetwork>& host) {
    if (!host) host.emplace();
    const auto use = host->use_of(device);
    if (use) {
        devices_log.notice("skipping {0}, which the host uses: {1}; name it with -a {0} to take it", device.name(),
                           *use);
    }
    return use.has_value();
}

}  // namespace

Devices::Devices(Eal& eal, Drivers drivers) : eal_{eal} {
    telemetry::serve(eal);
    const EalConfig& config = eal.config();
    const std::vector<PciDevice> bus = config.no_pci ? std::vector<PciDevice>{} : scan_functions();
    const std::vector<DeviceRequest> allowed = by_bond(config.allow, bus, drivers);

    std::optional<HostNetwork> host;
    for (const PciDevice& device : bus) {
        const Driver* const driver = driver_for(device, drivers);
        const DeviceRequest* const named = request_for(device, allowed);
        if (driver == nullptr || request_for(device, config.block) != nullptr) continue;
        if (named == nullptr && (!config.allow.empty() || is_the_hosts(device, host))) continue;
        const DeviceRequest request = named != nullptr ? *named : DeviceRequest{device.name()};
        log::Component{"lib.eal", "EAL"}.notice("Probe PCI driver: {} ({:04x}:{:04x}) device: {} (socket {})",
                                                driver->name, device.vendor, device.device, request.name,
                                                device.socket);
        try {
            probe({driver, device, request});
        } catch (const Error& error) {
            if (count() == max_ports) throw;
            if (named != nullptr) throw with_alternatives(error, device, bus, drivers);
            devices_log.warning("skipping a device: {}", error.what());
        }
    }
    for (const DeviceRequest& request : config.virtual_devices) probe({driver_for(request, drivers), {}, request});
}

std::vector<unsigned> Devices::probe(Source source) {
    const auto shared = std::make_shared<Source>(std::move(source));
    const std::shared_ptr<detail::Adapter> adapter = shared->open(eal_);
    const auto is_own = [&](const Entry& each) { return each.source->request.name == shared->request.name; };
    const auto is_gap = [&](const Entry& each) { return each.detached || (is_own(each) && each.source != shared); };
    if (count() - std::ranges::count_if(entries_, is_gap) + adapter->port_count() > max_ports) {
        throw Error{ENOSPC, format("there would be more than {} ports", max_ports),
                    "name fewer with -a and --vdev, or detach one"};
    }
    std::vector<Entry> ports;
    for (unsigned index = 0; index < adapter->port_count(); ++index)
        ports.push_back({shared, index, shared->open_port(eal_, index)});

    for (Entry& each : entries_) each.detached = is_gap(each);
    std::vector<unsigned> ids;
    for (Entry& port : ports) {
        auto place = std::ranges::find_if(entries_, [&](const Entry& each) { return each.detached && is_own(each); });
        if (place == entries_.end()) place = std::ranges::find_if(entries_, &Entry::detached);
        ids.push_back(place - entries_.begin());
        if (place == entries_.end()) {
            entries_.push_back(std::move(port));
        } else {
            *place = std::move(port);
        }
    }
    return ids;
}

Devices::~Devices() = default;

unsigned Devices::count() const noexcept { return entries_.size(); }

const Devices::Entry& Devices::entry(unsigned id) const {
    if (id < count() && !entries_[id].detached) return entries_[id];
    if (id < count()) throw Error{ENODEV, format("port {} is detached", id), "attach its device again"};
    throw Error{ENODEV, format("there is no port {}", id),
                count() == 0 ? "no device was found: name one with -a, or put millrace-sim -- before the command"
                             : format("{} found, numbered from 0: name more with -a", count())};
}

const DeviceInfo& Devices::info(unsigned id) const { return entry(id).info; }

void Devices::require_closed(unsigned id) const {
    if (entry(id).claim.expired()) return;
    throw Error{EBUSY, format("{} is open already, as port {}", entry(id).info.name, id),
                "use that Port, or close it first"};
}

Port Devices::open(unsigned id) {
    require_closed(id);
    Entry& found = entries_[id];
    auto device = found.probed ? std::move(found.probed) : found.source->open_port(eal_, found.index);
    const auto claim = std::make_shared<char>();
    found.claim = claim;
    return Port{eal_, id, std::move(device), claim};
}

std::vector<unsigned> Devices::attach_all(const DeviceRequest& wanted, Drivers drivers) {
    DeviceRequest request = wanted;
    if (const auto address = PciAddress::find(request.name)) request.name = address->to_string();
    const bool is_virtual = request.name.starts_with("net_") || request.name.starts_with("eth_");
    const std::vector<PciDevice> bus = is_virtual ? std::vector<PciDevice>{} : scan_functions();
    if (!is_virtual) request = by_bond({&request, 1}, bus, drivers).front();
    for (unsigned id = 0; id < count(); ++id) {
        if (entries_[id].detached || entries_[id].source->request.name != request.name) continue;
        require_closed(id);
        entries_[id].probed.reset();
    }
    if (is_virtual) return probe({driver_for(request, drivers), {}, request});
    const PciDevice& device = check_named(request, bus, drivers);
    return probe({driver_for(device, drivers), device, request});
}

void Devices::detach(unsigned id) {
    require_closed(id);
    entries_[id].probed.reset();
    entries_[id].detached = true;
}

Port Devices::start(unsigned id, const PortConfig& config) {
    Port port = open(id);
    port.configure(config);
    port.start();
    return port;
}

}  // namespace millrace
