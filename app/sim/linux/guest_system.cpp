#include "linux/guest_system.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <filesystem>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

#include "host.hpp"

namespace simcard::guest {
namespace {

using millrace::Error;
using millrace::format;

void mount_at(const std::string& place, const char* type, const char* source = "none", const char* options = "") {
    std::error_code ignored;
    std::filesystem::create_directories(place, ignored);
    if (mount(source, place.c_str(), type, 0, options) != 0)
        throw Error::from_errno(errno, format("mounting {}", place));
}

std::string address_of(unsigned port, bool is_virtual) {
    return is_virtual ? format("10000:00:{:02x}.0", port + 1) : format("10000:00:00.{}", port);
}

std::string device_of(unsigned port, bool is_virtual) { return "/sys/bus/pci/devices/" + address_of(port, is_virtual); }

std::string first_in(const std::string& folder) {
    const std::vector<std::string> names = millrace::detail::list_folder(folder);
    return names.empty() ? "" : names[0];
}

std::string require_interface(unsigned port, bool is_virtual) {
    std::string name = first_in(device_of(port, is_virtual) + "/net");
    if (!name.empty()) return name;
    throw Error{ENODEV, format("Linux made no interface for {}", address_of(port, is_virtual)),
                "its reason is in the file of --dmesg"};
}

int rename_interface(const std::string& from, const std::string& to) {
    ifreq request{};
    from.copy(request.ifr_name, IFNAMSIZ - 1);
    to.copy(request.ifr_newname, IFNAMSIZ - 1);
    return ioctl(FileDescriptor{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)}.get(), SIOCSIFNAME, &request);
}

void name_and_bring_up(const std::string& from, const std::string& to) {
    const int error = rename_interface(from, to) != 0 ? errno : change_link(to, IFF_UP);
    if (error != 0) throw Error::from_errno(error, format("bringing up {}", to));
}

void run(const std::string& line) {
    // NOLINTNEXTLINE(cert-env33-c): every word is our own
    if (std::system(("PATH=/usr/sbin:/usr/bin:/sbin:/bin; " + line).c_str()) != 0)
        throw Error{EIO, format("'{}' failed in the guest", line), "--vf needs the package iproute2"};
}

// The physical function gets an address, so that programs which look for idle ports leave it to the host.
void make_virtual_function(unsigned port, Role role) {
    const std::string parent = device_of(port, false), name = format("pf{}", port);
    name_and_bring_up(require_interface(port, false), name);
    write_setting(parent + "/sriov_drivers_autoprobe", "0");
    write_setting(parent + "/sriov_numvfs", "1");
    write_setting(parent + "/sriov_drivers_autoprobe", "1");
    run(
        format("rdma dev set mlx5_{0} name mlx5_pf{0} && ip address add 240.0.0.{1}/32 dev {2} && "
               "ip link set {2} address 02:00:00:00:ff:0{1} vf 0 mac 02:00:00:00:00:0{1} trust {3}",
               port, port + 1, name, role == Role::trusted_vf ? "on" : "off"));
    write_setting("/sys/bus/pci/drivers/mlx5_core/bind", address_of(port, true));
}

}  // namespace

void mount_devices() {
    mount_at("/proc", "proc");
    mount_at("/sys", "sysfs");
    mount_at("/dev", "devtmpfs");
}

void mount_filesystems(const std::string& folder) {
    mount_at("/dev/pts", "devpts", "none", "ptmxmode=666");
    mount_at("/dev/shm", "tmpfs");
    mount_at("/dev/hugepages", "hugetlbfs");
    mount_at("/run", "tmpfs");
    mount_at("/run/tmp", "tmpfs");
    std::filesystem::create_symlink("/proc/self/fd", "/dev/fd");
    for (const auto& [name, number] : {std::pair{"stdin", 0}, {"stdout", 1}, {"stderr", 2}})
        std::filesystem::create_symlink(format("/proc/self/fd/{}", number), format("/dev/{}", name));
    // Reads and writes go straight to the host, and only mappings are cached.
    mount_at(folder, "9p", "work", "trans=virtio,cache=mmap,directio,msize=512000");
    std::filesystem::current_path(folder);

    std::filesystem::create_symlink(std::getenv(library_variable), library_in_guest);
    unsetenv(library_variable);

    // The kernel starts modprobe with no environment, so it would not find the modules.
    const char* const options = std::getenv("MODPROBE_OPTIONS");
    std::filesystem::create_symlink(std::string_view{options}.substr(std::strlen("-d ")), "/run/millrace-kernel");
    const FileDescriptor helper{open("/run/modprobe", O_WRONLY | O_CREAT | O_CLOEXEC, 0755)};
    write_all(helper.get(), "#!/bin/sh\nexec /sbin/modprobe -d /run/millrace-kernel \"$@\"\n");
    write_setting("/proc/sys/kernel/modprobe", "/run/modprobe");
    setenv("MODPROBE_OPTIONS", "-d /run/millrace-kernel", 1);
}

void set_up_ports(const Job& job) {
    change_link("lo", IFF_UP);
    const bool is_virtual = job.role != Role::physical;
    for (unsigned port = 0; port < job.port_count; ++port) {
        if (is_virtual) make_virtual_function(port, job.role);
        name_and_bring_up(require_interface(port, is_virtual), interface_name(port));
    }
    // The carrier follows a moment later.
    for (unsigned port = 0, tries = 0; port < job.port_count && tries < 500; ++tries) {
        const bool up = millrace::detail::read_line(format("/sys/class/net/sim{}/operstate", port)) == "up";
        up ? static_cast<void>(++port) : static_cast<void>(usleep(10'000));
    }
}

void keep_names(const Job& job) {
    const FileDescriptor changes{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)};
    const sockaddr_nl links{.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
    std::ignore = bind(changes.get(), reinterpret_cast<const sockaddr*>(&links), sizeof links);
    for (char ignored = 0;; recv(changes.get(), &ignored, 1, 0)) {
        for (unsigned port = 0; port < job.port_count; ++port) {
            const std::string name = first_in(device_of(port, job.role != Role::physical) + "/net");
            if (name.starts_with("eth")) rename_interface(name, interface_name(port));
        }
    }
}

// A physical function takes its virtual ones with it.
void unplug_card(const Job& job) {
    for (unsigned port = 0; port < job.port_count; ++port) {
        const FileDescriptor file{open((device_of(port, false) + "/remove").c_str(), O_WRONLY | O_CLOEXEC)};
        write_all(file.get(), "1");
    }
}

void apply_denials(const Job& job) {
    const rlimit locked{job.memlock, job.memlock};
    setrlimit(RLIMIT_MEMLOCK, &locked);
    if (job.memlock != UINT64_MAX) prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK);
    if (job.deny_net_raw) prctl(PR_CAPBSET_DROP, CAP_NET_RAW);
    if (!job.deny_interface) return;
    // As in a pod, whose sysfs shows only the interfaces of its own namespace.
    enter_private_network();
    if (unshare(CLONE_NEWNS) != 0 || umount("/sys") != 0) throw Error::from_errno(errno, "hiding the interfaces");
    mount_at("/sys", "sysfs");
}

}  // namespace simcard::guest
