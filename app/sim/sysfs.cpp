#include "sysfs.hpp"

#include <filesystem>
#include <fstream>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace simcard {
namespace {

namespace fs = std::filesystem;
using millrace::Error;
using millrace::format;

// The board changes all the time, so it is best kept off a disk.
fs::path temporary_place() {
    std::error_code ignored;
    if (std::getenv("TMPDIR") == nullptr && access("/dev/shm", W_OK) == 0 &&
        fs::space("/dev/shm", ignored).available >= sizeof(Board)) {
        return "/dev/shm";
    }
    const char* chosen = std::getenv("TMPDIR");
    return fs::absolute(chosen != nullptr && *chosen != '\0' ? chosen : "/tmp");
}

// A reader sees the old text or the new, never an empty file.
void put(const fs::path& file, const std::string& text) {
    if (millrace::detail::read_line(file) == text) return;
    fs::create_directories(file.parent_path());
    const fs::path draft = file.parent_path() / ".new";
    if (!(std::ofstream{draft} << text << std::endl))
        throw Error::from_errno(errno, format("writing {}", file.string()));
    fs::rename(draft, file);
}

void link(const fs::path& from, const fs::path& to) {
    fs::create_directories(from.parent_path());
    fs::create_directories(to);
    fs::create_directory_symlink(to.lexically_relative(from.parent_path()), from);
}

struct Places {
    Places(const fs::path& sysfs, const Port& port)
        : root{sysfs},
          pci{root / "devices/pcic0de:00" / pci_address(port.index)},
          verbs{pci / "infiniband" / format("mlx5_{}", port.index)},
          node{pci / "infiniband_verbs" / format("uverbs{}", port.index)},
          interface {
        pci / "net" / interface_name(port.index)
    } {
    }
    fs::path root, pci, verbs, node, interface;
};

void add_pci_device(const Places& at) {
    const fs::path driver = at.root / "bus/pci/drivers/mlx5_core";
    const std::string no_region = "0x0000000000000000 0x0000000000000000 0x0000000000000000";
    const std::string alias = format("pci:v000015B3d{:08X}sv000015B3sd00000016bc02sc00i00", pci_device_id());
    put(at.pci / "vendor", "0x15b3");
    put(at.pci / "device", format("{:#06x}", pci_device_id()));
    put(at.pci / "class", "0x020000");
    put(at.pci / "subsystem_vendor", "0x15b3");
    put(at.pci / "subsystem_device", "0x0016");
    put(at.pci / "numa_node", "0");
    put(at.pci / "modalias", alias);
    put(at.pci / "resource", format("{0}\n{0}\n{0}\n{0}\n{0}\n{0}", no_region));
    put(at.pci / "uevent",
        format("DRIVER=mlx5_core\nPCI_CLASS=20000\nPCI_ID=15B3:{:04X}\nPCI_SLOT_NAME={}\nMODALIAS={}", pci_device_id(),
               at.pci.filename().string(), alias));
    link(at.pci / "driver", driver);
    link(driver / at.pci.filename(), at.pci);
    link(at.root / "bus/pci/devices" / at.pci.filename(), at.pci);
}

void add_verbs_device(const Places& at, const Port& port) {
    put(at.root / "class/infiniband_verbs/abi_version", "6");
    put(at.node / "abi_version", "1");
    put(at.node / "ibdev", at.verbs.filename());
    put(at.node / "dev", format("{}:{}", uverbs_major, uverbs_first_minor + port.index));
    put(at.verbs / "node_type", "1: CA");
    put(at.verbs / "node_guid", format("0200:00ff:fe00:{:04x}", port.index + 1));
    put(at.verbs / "board_id", std::string{model().board_id});
    put(at.verbs / "fw_ver", firmware_version());
    put(at.verbs / "ports/1/link_layer", "Ethernet");
    put(at.verbs / "ports/1/pkeys/0", "0xffff");
    put(at.verbs / "ports/1/gids/0", format("fe80:0000:0000:0000:0000:00ff:fe00:{:04x}", port.index + 1));
    put(at.verbs / "ports/1/gid_attrs/types/0", "RoCE v2");
    link(at.node / "device", at.pci);
    link(at.verbs / "device", at.pci);
    link(at.root / "class/infiniband_verbs" / at.node.filename(), at.node);
    link(at.root / "class/infiniband" / at.verbs.filename(), at.verbs);
}

}  // namespace

RunFolder::RunFolder() : path_{temporary_place() / "millrace-sim.XXXXXX"} {
    if (mkdtemp(path_.data()) == nullptr) {
        throw Error::from_errno(errno, format("making {}", path_), "set TMPDIR to a folder that you can write to");
    }
}

RunFolder::~RunFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
}

void RunFolder::add_port(const Port& port) const {
    const Places at{sysfs(), port};
    add_pci_device(at);
    add_verbs_device(at, port);
    put(at.root / "module/mlx5_core/initstate", "live");
    put(at.root / "module/mlx5_ib/initstate", "live");
    put(at.root / "module/ib_uverbs/initstate", "live");
    if (port.interface_index != 0) {
        put(at.interface / "dev_port", "0");
        put(at.interface / "ifindex", format("{}", port.interface_index.load()));
        put(at.verbs / "ports/1/gid_attrs/ndevs/0", at.interface.filename());
        link(at.interface / "device", at.pci);
        link(at.root / "class/net" / at.interface.filename(), at.interface);
    }
    update_port(port);
}

void RunFolder::update_port(const Port& port) const {
    const Places at{sysfs(), port};
    put(at.verbs / "ports/1/state", port.link_up() ? "4: ACTIVE" : "1: DOWN");
    put(at.verbs / "ports/1/hw_counters/out_of_buffer",
        format("{}", static_cast<std::uint32_t>(port.counters.kernel_out_of_buffer)));
    if (port.interface_index == 0) return;
    const Mac& mac = port.interface.mac;
    put(at.interface / "address",
        format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]));
    put(at.interface / "mtu", format("{}", port.interface.mtu));
    put(at.interface / "operstate", port.link_up() ? "up" : "down");
}

void RunFolder::remove_ports() const {
    for (const char* folder : {"class/infiniband_verbs", "class/infiniband", "class/net", "bus/pci/devices",
                               "bus/pci/drivers/mlx5_core", "devices"}) {
        std::error_code absent;
        for (const auto& entry : fs::directory_iterator{fs::path{sysfs()} / folder, absent}) {
            if (entry.is_directory() || entry.is_symlink()) fs::remove_all(entry);
        }
    }
}

bool same_file(const std::string& one, const std::string& other) {
    std::error_code ignored;
    if (fs::exists(one, ignored)) return fs::is_regular_file(one, ignored) && fs::equivalent(one, other, ignored);
    return fs::absolute(one).lexically_normal() == fs::absolute(other).lexically_normal();
}

std::string absolute_path(const std::string& path) { return fs::absolute(path); }

}  // namespace simcard
