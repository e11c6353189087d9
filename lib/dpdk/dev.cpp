// Devices and their ports: probing, finding, closing and removing them, and their events.
#include <millrace/millrace.hpp>

#include "port.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

static_assert(RTE_MAX_ETHPORTS == Devices::max_ports);

struct EventCallback {
    rte_eth_event_type event;
    rte_eth_dev_cb_fn function;
    void* argument;

    bool operator==(const EventCallback&) const = default;
};

struct Bus {
    std::mutex mutex;  // never held during an event callback, which may probe a device
    std::optional<Devices> devices;
    std::map<std::string, rte_device> known;
    std::array<rte_device*, RTE_MAX_ETHPORTS> device_of{};  // of closed ports too

    std::mutex callbacks_mutex;
    std::array<std::vector<EventCallback>, RTE_MAX_ETHPORTS> callbacks;
};

std::atomic<EthPort*> ports[RTE_MAX_ETHPORTS];
thread_local unsigned deliveries_under_way = 0;

Bus& bus() { return lasting<Bus>(); }

Devices& running_devices() {
    eal();
    return bus().devices.value();
}

void deliver(unsigned port, rte_eth_event_type event) {
    std::unique_lock lock{bus().callbacks_mutex};
    const std::vector<EventCallback> callbacks = bus().callbacks[port];
    lock.unlock();
    ++deliveries_under_way;
    for (const EventCallback& callback : callbacks) {
        if (callback.event == event) callback.function(port, event, callback.argument, nullptr);
    }
    --deliveries_under_way;
}

void open_port(unsigned id) {
    Port port = running_devices().open(id);
    rte_device& device = bus().known.try_emplace(port.info().name, rte_device{port.info().name}).first->second;
    connect_queues(id, nullptr);
    ports[id] = new EthPort{std::move(port), device, std::bind_front(deliver, id)};
    bus().device_of[id] = &device;
    device.probed = true;
}

void close_port(unsigned id) noexcept {
    if (ports[id] == nullptr) return;
    connect_queues(id, nullptr);
    ports[id].load()->port.stop();
    delete ports[id].exchange(nullptr);
}

// Closing is the program's last chance to hear that a capture file failed. A removal has had its own event.
int close_and_tell(const EthPort& eth) {
    if (deliveries_under_way != 0)
        throw Error{EDEADLK, "an event callback cannot close a port", "tell another thread to"};
    const int outcome = eth.port.removed() ? 0 : or_errno([&] { eth.port.check(); });
    const unsigned id = eth.id;
    close_port(id);
    or_errno([&] { deliver(id, RTE_ETH_EVENT_DESTROY); });
    return outcome;
}

template <typename Change>
int change_event_callbacks(unsigned port, const EventCallback& callback, const Change& change) {
    if (callback.function == nullptr || (port != RTE_ETH_ALL && find_port(port) == nullptr)) return -EINVAL;
    return or_errno([&] {
        const std::lock_guard lock{bus().callbacks_mutex};
        for (unsigned id = 0; id < RTE_MAX_ETHPORTS; ++id) {
            if (port == RTE_ETH_ALL || port == id) change(bus().callbacks[id]);
        }
    });
}

}  // namespace

void dpdk::open_ports() {
    const Devices& devices = bus().devices.emplace(eal(), builtin_drivers());
    for (unsigned id = 0; id < devices.count(); ++id) open_port(id);
}

void dpdk::close_ports() noexcept {
    for (unsigned id = 0; id < RTE_MAX_ETHPORTS; ++id) close_port(id);
    for (auto& [name, device] : bus().known) device.probed = false;
    bus().device_of = {};
    bus().devices.reset();
}

EthPort* dpdk::find_port(unsigned id) noexcept { return id < RTE_MAX_ETHPORTS ? ports[id].load() : nullptr; }

EthPort& dpdk::port_at(unsigned id) {
    if (EthPort* const found = find_port(id)) return *found;
    throw Error{ENODEV, format("there is no port {}", id),
                "name devices with -a or --vdev, or put millrace-sim -- before the command"};
}

const char* rte_dev_name(const rte_device* device) { return device->name.c_str(); }
int rte_dev_is_probed(const rte_device* device) { return device != nullptr && device->probed; }

int rte_dev_probe(const char* devargs) {
    return or_errno([&] {
        std::string_view text{&required(devargs, "the device")};
        if (text.starts_with("pci:") || text.starts_with("vdev:")) text.remove_prefix(text.find(':') + 1);
        std::unique_lock lock{bus().mutex};
        std::vector<unsigned> ids;
        try {
            ids = running_devices().attach_all(DeviceRequest::parse(text), builtin_drivers());
        } catch (const Error& error) {
            if (error.code().value() != EBUSY) throw;
            throw Error{EEXIST, error.cause(), error.remedy()};
        }
        for (const unsigned id : ids) open_port(id);
        lock.unlock();
        for (const unsigned id : ids) deliver(id, RTE_ETH_EVENT_NEW);
    });
}

int rte_dev_remove(rte_device* device) {
    return or_errno([&] {
        if (rte_dev_is_probed(device) == 0) throw Error{ENOENT, "the device is not probed", "remove it only once"};
        int outcome = 0;
        for (unsigned id = 0; id < RTE_MAX_ETHPORTS; ++id) {
            const EthPort* const eth = find_port(id);
            if (eth != nullptr && &eth->device == device) outcome = std::min(outcome, close_and_tell(*eth));
        }
        const std::lock_guard lock{bus().mutex};
        for (unsigned id = 0; id < RTE_MAX_ETHPORTS; ++id) {
            if (bus().device_of[id] != device) continue;
            bus().device_of[id] = nullptr;
            running_devices().detach(id);
        }
        device->probed = false;
        return outcome;
    });
}

int rte_eal_hotplug_add(const char* /*bus*/, const char* name, const char* arguments) {
    return or_errno([&] {
        const bool plain = arguments == nullptr || *arguments == '\0';
        return rte_dev_probe(
            format("{}{}{}", &required(name, "the name"), plain ? "" : ",", plain ? "" : arguments).c_str());
    });
}

int rte_eal_hotplug_remove(const char* /*bus*/, const char* name) {
    return or_errno([&] {
        std::string wanted{&required(name, "the name")};
        if (const auto address = PciAddress::find(wanted)) wanted = address->to_string();
        std::unique_lock lock{bus().mutex};
        const auto found = bus().known.find(wanted);
        if (found == bus().known.end()) throw Error{EINVAL, format("there is no device {}", wanted), "probe it first"};
        lock.unlock();
        return rte_dev_remove(&found->second);
    });
}

int rte_eth_dev_close(uint16_t port) {
    return on_port(port, [](EthPort& eth) {
        if (eth.port.started())
            throw Error{EINVAL, format("{} is started", eth.name()), "call rte_eth_dev_stop() first"};
        return close_and_tell(eth);
    });
}

int rte_eth_dev_is_valid_port(uint16_t port) { return find_port(port) != nullptr; }
uint16_t rte_eth_dev_count_avail() {
    return RTE_MAX_ETHPORTS - std::count(std::begin(ports), std::end(ports), nullptr);
}
uint16_t rte_eth_dev_count_total() { return rte_eth_dev_count_avail(); }
int rte_eth_dev_is_removed(uint16_t port) { return find_port(port) != nullptr && find_port(port)->port.removed(); }

uint16_t rte_eth_find_next(uint16_t port) {
    while (port < RTE_MAX_ETHPORTS && ports[port] == nullptr) ++port;
    return std::min<std::uint16_t>(port, RTE_MAX_ETHPORTS);
}

int rte_eth_dev_get_port_by_name(const char* name, uint16_t* port) {
    if (name == nullptr || port == nullptr) return -EINVAL;
    for (const EthPort* eth : ports) {
        if (eth == nullptr || eth->device.name != name) continue;
        *port = eth->id;
        return 0;
    }
    return -ENODEV;
}

int rte_eth_dev_callback_register(uint16_t port, rte_eth_event_type event, rte_eth_dev_cb_fn function, void* argument) {
    const EventCallback callback{event, function, argument};
    return change_event_callbacks(port, callback, [&](std::vector<EventCallback>& list) {
        if (std::ranges::count(list, callback) == 0) list.push_back(callback);
    });
}

int rte_eth_dev_callback_unregister(uint16_t port, rte_eth_event_type event, rte_eth_dev_cb_fn function,
                                    void* argument) {
    const bool any_argument = reinterpret_cast<std::intptr_t>(argument) == -1;
    return change_event_callbacks(port, {event, function, argument}, [&](std::vector<EventCallback>& list) {
        std::erase_if(list, [&](const EventCallback& each) {
            return each == EventCallback{event, function, any_argument ? each.argument : argument};
        });
    });
}
