#include "discovery/pci_function.hpp"

#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include <millrace/detail/text.hpp>

namespace millrace::mlx5 {

namespace {

using detail::list_folder;
using detail::read_line;

// Without this, rdma-core keeps the rings and mappings of a card that has been removed. There is no call for it, and
// only before main() can no other thread be reading the environment.
[[gnu::constructor]] void allow_freeing_after_removal() { setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0); }

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool belongs_to(const std::string& link, const PciDevice& pci) {
    char target[PATH_MAX];
    return realpath(link.c_str(), target) != nullptr && std::string_view{target}.ends_with(format("/{}", pci.name()));
}

[[noreturn]] void refuse(const PciDevice& pci, int error, const std::string& cause, const std::string& remedy) {
    throw Error{error, format("{} {}", pci.name(), cause), remedy};
}

// After a call whose failure would otherwise be taken to mean that the host lacks something.
void require_no_shortage(const PciDevice& pci) {
    const int error = errno;
    if (error != ENOMEM && error != EMFILE && error != ENFILE) return;
    throw Error::from_errno(error, format("opening {}", pci.name()),
                            error == ENOMEM ? "free some memory" : "raise the limit with ulimit -n");
}

void require_mlx5_core(const PciDevice& pci) {
    if (pci.is_sub_function()) {
        if (!pci.kernel_driver.empty()) return;
        refuse(pci, ENODEV, "is bound to no kernel driver",
               "write its name to /sys/bus/auxiliary/drivers/mlx5_core.sf/bind");
    }
    const std::string bind = format("millrace-devbind -b mlx5_core {}", pci.address.to_string());
    if (pci.kernel_driver.empty()) {
        refuse(pci, ENODEV, "is bound to no kernel driver", format("run: modprobe mlx5_core && {}", bind));
    }
    if (pci.kernel_driver != "mlx5_core") {
        refuse(pci, ENODEV, format("is bound to {}, but a ConnectX must stay on mlx5_core", pci.kernel_driver),
               format("run: {}", bind));
    }
}

[[noreturn]] void refuse_dual_port(const PciDevice& pci) {
    refuse(pci, ENOTSUP, "is in dual-port RoCE mode, which this driver does not support",
           format("run: mstconfig -d {} set MULTI_PORT_VHCA_EN=0, and reboot", pci.address.to_string()));
}

// In dual-port RoCE mode, the second function has this auxiliary device and the first has both RDMA ports.
bool lists_multiport(const std::string& folder) {
    return std::ranges::any_of(list_folder(folder),
                               [](const std::string& name) { return name.starts_with("mlx5_core.multiport."); });
}

std::string rdma_name(const PciDevice& pci) {
    if (lists_multiport(pci.path)) refuse_dual_port(pci);
    const std::string rdma_class = sysfs_root() + "/class/infiniband/";
    for (const std::string& name : list_folder(rdma_class)) {
        if (!belongs_to(format("{}{}/device", rdma_class, name), pci)) continue;
        const bool two_ports = list_folder(format("{}{}/ports", rdma_class, name)).size() == 2;
        if (two_ports && lists_multiport(sysfs_root() + "/bus/auxiliary/devices")) refuse_dual_port(pci);
        return name;
    }
    if (list_folder(pci.path + "/net").empty() && exists(sysfs_root() + "/module/mlx5_ib")) {
        refuse(pci, ENODEV, "has neither an RDMA device nor an interface in this network namespace",
               "run millrace-devbind --check on the host: it may be in another namespace, or in a hardware bond, which "
               "here goes by its RDMA device");
    }
    refuse(pci, ENODEV, "has no RDMA device, as the mlx5_ib module is not loaded", "run: modprobe mlx5_ib");
}

std::string device_node(const PciDevice& pci, const std::string& name) {
    const std::string verbs_class = sysfs_root() + "/class/infiniband_verbs/";
    for (const std::string& node : list_folder(verbs_class)) {
        if (read_line(format("{}{}/ibdev", verbs_class, node)) == name) return "/dev/infiniband/" + node;
    }
    refuse(pci, ENODEV, "cannot be reached from user space, as the ib_uverbs module is not loaded",
           "run: modprobe ib_uverbs");
}

[[noreturn]] void refuse_node(const PciDevice& pci, int error, const std::string& node) {
    if (error == EACCES || error == EPERM) {
        refuse(pci, error, format("cannot be opened: no permission for {}", node),
               format("run: chmod a+rw {0} (in a container, pass --device {0})", node));
    }
    if (!exists(node)) {
        refuse(pci, ENOENT, format("cannot be opened: the device node {} is missing", node),
               format("in a container, pass --device {}; on a host, run: udevadm trigger", node));
    }
    throw Error::from_errno(error, format("{} cannot be opened through {}", pci.name(), node),
                            "see dmesg, and check that ibverbs-providers is installed");
}

void require_ethernet(const PciDevice& pci, ibv_context* context) {
    if (read_line(format("{}/ports/1/link_layer", context->device->ibdev_path)) == "InfiniBand") {
        refuse(pci, ENOTSUP, "is in InfiniBand mode",
               format("run: mstconfig -d {} set LINK_TYPE_P{}=ETH, and reboot", pci.address.to_string(),
                      pci.address.function + 1));
    }
}

}  // namespace

OpenedDevice open_device(const PciDevice& pci, bool try_devx) {
    require_mlx5_core(pci);
    const std::string name = rdma_name(pci);
    const std::string node = device_node(pci, name);

    int count = 0;
    const Handle<ibv_device*, ibv_free_device_list> list{ibv_get_device_list(&count)};
    if (!list) require_no_shortage(pci);
    errno = ENODEV;
    for (ibv_device* device : std::span{list.get(), list ? static_cast<std::size_t>(count) : 0}) {
        if (name != ibv_get_device_name(device)) continue;
        // ibv_open_device would try DevX too, but not say whether it got it.
        mlx5dv_context_attr with_devx{.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
        OpenedDevice opened{.devx = try_devx};
        // Twice, since rdma-core does not always say why it failed, and a passing fault must not cost us DevX.
        for (int attempt = 0; try_devx && !opened.context && attempt < 2; ++attempt)
            opened.context.reset(mlx5dv_open_device(device, &with_devx));
        if (!opened.context) require_no_shortage(pci);
        if (!opened.context) opened = {Handle<ibv_context, ibv_close_device>{ibv_open_device(device)}, false};
        if (!opened.context) break;
        require_ethernet(pci, opened.context.get());
        opened.looks_bonded = name.starts_with("mlx5_bond") || HardwareBond::of(pci);
        return opened;
    }
    require_no_shortage(pci);
    refuse_node(pci, errno, node);
}

bool has_virtual_functions(const PciDevice& pci) { return exists(pci.path + "/virtfn0"); }

std::string find_interface(const PciDevice& pci) {
    for (const std::string& interface : list_folder(pci.path + "/net")) {
        if (if_nametoindex(interface.c_str()) != 0) return interface;
        require_no_shortage(pci);
    }
    return {};
}

std::string trust_command(const PciDevice& pci) {
    const std::string parent = pci.path + "/physfn/";
    const std::vector<std::string> interfaces = list_folder(parent + "net");
    std::string number = "N";
    for (const std::string& entry : list_folder(parent)) {
        constexpr std::string_view prefix = "virtfn";
        if (entry.starts_with(prefix) && belongs_to(parent + entry, pci)) number = entry.substr(prefix.size());
    }
    return format("ip link set {} vf {} trust on", interfaces.empty() ? "PF_INTERFACE" : interfaces[0], number);
}

}  // namespace millrace::mlx5
