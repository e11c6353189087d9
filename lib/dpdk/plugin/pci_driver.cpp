// The driver on DPDK's PCI bus, ahead of DPDK's own. A probe that returns 1 leaves the device to the next driver.
#include <rte_devargs.h>
#include <rte_memzone.h>

#include "mlx5/driver.hpp"
#include "plugin.hpp"

namespace millrace::dpdk {

namespace {

constexpr int pass_on = 1;
constexpr const char* own_name = "net_millrace";
constexpr const char* dpdks_name = "mlx5_pci";

// A port reports the name of the driver that took its device, so there is one for each name.
rte_pci_driver under_own_name, under_dpdks_name;

bool is_ours(const rte_driver* driver) {
    return driver == &under_own_name.driver || driver == &under_dpdks_name.driver;
}

// A zone of this name tells a later probe, or a secondary process, whose device it is.
std::string mark_of(const rte_pci_device& function) { return format("millrace_{}", function.name); }

// Takes our own argument out of the request.
std::string take_driver_name(DeviceRequest& request) {
    std::optional<std::string> chosen;
    std::erase_if(request.arguments, [&](const auto& argument) {
        const auto& [key, value] = argument;
        if (key != "driver_name") return false;
        if ((value == own_name || value == dpdks_name) && chosen.value_or(value) == value) return chosen = value, true;
        throw Error{EINVAL, format("{}: driver_name cannot be '{}'", request.name, value),
                    format("give either {} or {}", own_name, dpdks_name)};
    });
    return chosen.value_or(own_name);
}

void add_port(rte_pci_device& function, const std::string& name, std::unique_ptr<detail::Device> device) {
    const DeviceInfo info = device->info();
    PacketPool::follow_all();

    std::unique_ptr<rte_eth_dev, int (*)(rte_eth_dev*)> ethdev{rte_eth_dev_allocate(name.c_str()),
                                                               rte_eth_dev_release_port};
    if (!ethdev) throw Error{ENOSPC, format("DPDK has no port left for {}", info.name), "use fewer devices"};
    ethdev->device = &function.device;
    ethdev->intr_handle = function.intr_handle;
    ethdev->data->numa_node = function.device.numa_node;
    connect(*ethdev, Port{environment(), ethdev->data->port_id, std::move(device), nullptr});
    rte_memzone_reserve(mark_of(function).c_str(), 1, SOCKET_ID_ANY, 0);
    dpdk_log.notice("Millrace {} drives {} ({}) as port {}", MILLRACE_VERSION, info.name, info.model,
                    ethdev->data->port_id);
    rte_eth_dev_probing_finish(ethdev.release());
}

// A later probe adds the representors that are new in it. False if there is nothing to add.
bool add_ports(rte_pci_device& function, const PciDevice& pci, const DeviceRequest& request) {
    const std::shared_ptr<detail::Adapter> adapter = mlx5::probe(environment(), pci, request);
    bool added = false;
    for (unsigned index = 0; index < adapter->port_count(); ++index) {
        std::unique_ptr<detail::Device> device = adapter->open_port(index);
        device->adapter = adapter;
        const std::string name = index == 0 ? function.device.name : device->info().name;
        if (rte_eth_dev_allocated(name.c_str()) != nullptr) continue;
        add_port(function, name, std::move(device));
        added = true;
    }
    return added;
}

int probe(const rte_pci_driver& driver, rte_pci_device& function) {
    // From 26.07 on, a device names the driver that is probing it, so that does not show an earlier success.
    if (function.device.driver != nullptr && function.device.driver != &driver.driver) return pass_on;
    const bool already_ours = rte_memzone_lookup(mark_of(function).c_str()) != nullptr;
    if (rte_eal_process_type() != RTE_PROC_PRIMARY) {
        if (!already_ours) return pass_on;
        throw Error{ENOTSUP,
                    format("Millrace drives {} in the primary process, and serves no secondary one", function.name),
                    "use dpdk-telemetry.py, or start the primary process without the plug-in"};
    }
    if (!already_ours && rte_eth_dev_allocated(function.device.name) != nullptr) return -EEXIST;

    const std::vector<PciDevice> bus = scan_pci();
    const auto [domain, number, slot, index] = function.addr;
    const auto pci = std::ranges::find(bus, PciAddress{domain, number, slot, index}, &PciDevice::address);
    if (pci == bus.end() || !mlx5::matches(*pci)) return pass_on;
    const rte_devargs* const given = function.device.devargs;
    DeviceRequest request = DeviceRequest::parse(
        format("{},{}", function.name, given != nullptr && given->args != nullptr ? given->args : ""));
    if (take_driver_name(request) != driver.driver.name && !already_ours) return pass_on;
    const auto bond = HardwareBond::of(*pci);
    for (const PciDevice& member : bond ? bond->members : std::vector<PciDevice>{}) {
        if (member.address == pci->address || rte_eth_dev_allocated(member.address.to_string().c_str()) == nullptr)
            continue;
        dpdk_log.notice("{} is in {}, which has its port already", function.name, bond->interface);
        return 0;
    }
    try {
        return add_ports(function, bond ? bond->members.front() : *pci, request) ? 0 : -EEXIST;
    } catch (const Error& error) {
        if (error.code().value() != ENOTSUP || already_ours) throw;
        dpdk_log.warning("{}; so Millrace leaves the device to DPDK's own driver", error.cause());
        return pass_on;
    }
}

int remove(rte_pci_device* function) {
    if (rte_eal_process_type() != RTE_PROC_PRIMARY) return 0;
    for (rte_eth_dev& ethdev : std::span{rte_eth_devices, RTE_MAX_ETHPORTS}) {
        if (ethdev.state == RTE_ETH_DEV_UNUSED || ethdev.device != &function->device) continue;
        disconnect(&ethdev);
        rte_eth_dev_release_port(&ethdev);
    }
    return or_errno([&] { rte_memzone_free(rte_memzone_lookup(mark_of(*function).c_str())); });
}

template <void (*Change)(std::span<std::byte>)>
int change_mapping(rte_pci_device* /*function*/, void* start, std::uint64_t /*iova*/, std::size_t length) {
    return or_minus_one([&] { Change({static_cast<std::byte*>(start), length}); });
}

void enlist(rte_pci_driver& driver, const char* name) {
    constexpr std::uint16_t mellanox = 0x15b3;
    static constexpr rte_pci_id ids[] = {{RTE_CLASS_ANY_ID, mellanox, RTE_PCI_ANY_ID, RTE_PCI_ANY_ID, RTE_PCI_ANY_ID},
                                         {}};
    driver.driver.name = name;
    driver.probe = [](rte_pci_driver* own, rte_pci_device* function) {
        return or_errno([&] { return probe(*own, *function); });
    };
    driver.remove = remove;
    driver.dma_map = change_mapping<map_external>;
    driver.dma_unmap = change_mapping<unmap_external>;
    driver.id_table = ids;
    // The last lets a program add representors later.
    driver.drv_flags = RTE_PCI_DRV_INTR_LSC | RTE_PCI_DRV_INTR_RMV | RTE_PCI_DRV_PROBE_AGAIN;
    rte_pci_register(&driver);
}

rte_pci_driver* enlisted_before(rte_pci_driver* driver) {
#if RTE_VERSION >= RTE_VERSION_NUM(26, 7, 0, 0)
    TAILQ_HEAD(List, rte_driver);
    return reinterpret_cast<rte_pci_driver*>(TAILQ_PREV(&driver->driver, List, next));
#else
    TAILQ_HEAD(List, rte_pci_driver);
    return TAILQ_PREV(driver, List, next);
#endif
}

int log_type = 0;

// A program that links DPDK's driver has enlisted it already, and the first to match a device gets it.
[[gnu::constructor]] void start_plugin() {
    log_type = rte_log_register_type_and_pick_level("pmd.net.millrace", RTE_LOG_NOTICE);
    log::set_level(log::Level::debug);
    log::redirect([](log::Level level, const char* /*label*/, const char* text) {
        rte_log(static_cast<unsigned>(level), log_type, "%s: %s\n", own_name, text);
    });
    enlist(under_own_name, own_name);
    enlist(under_dpdks_name, dpdks_name);
    for (rte_pci_driver* each = &under_own_name; each != nullptr; each = enlisted_before(each)) {
        if (is_ours(&each->driver) || std::string_view{each->driver.name} != dpdks_name) continue;
        rte_pci_unregister(each);
        return rte_pci_register(each);
    }
}

}  // namespace

}  // namespace millrace::dpdk
