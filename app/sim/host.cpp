#include "host.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <millrace/error.hpp>

#include "board/interface.hpp"

namespace simcard {
namespace {

using millrace::Error;
using millrace::format;

// The user keeps their own id, so the two rights have to be handed down through exec.
void enter_user_namespace() {
    const std::string user = format("{0} {0} 1", geteuid()), group = format("{0} {0} 1", getegid());
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) throw Error::from_errno(errno, "making a network namespace");
    write_setting("/proc/self/setgroups", "deny");
    write_setting("/proc/self/uid_map", user);
    write_setting("/proc/self/gid_map", group);
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct rights[2]{};
    syscall(SYS_capget, &header, rights);
    rights[0].inheritable |= 1U << CAP_NET_ADMIN | 1U << CAP_NET_RAW;
    syscall(SYS_capset, &header, rights);
    for (const int right : {CAP_NET_ADMIN, CAP_NET_RAW}) prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, right, 0, 0);
}

// Without a link-local address the kernel sends nothing of its own accord. A kernel without IPv6 refuses, harmlessly.
void keep_quiet(const std::string& name) {
    change_link(name, 0, [](nlmsghdr* request) {
        nlattr* families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
        nlattr* ipv6 = mnl_attr_nest_start(request, AF_INET6);
        mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
        mnl_attr_nest_end(request, ipv6);
        mnl_attr_nest_end(request, families);
    });
}

}  // namespace

void write_setting(const std::string& path, const std::string& text) {
    const FileDescriptor file{open(path.c_str(), O_WRONLY | O_CLOEXEC)};
    if (!file || write(file.get(), text.data(), text.size()) < 0)
        throw Error::from_errno(errno, format("writing {}", path));
}

int change_link(const std::string& name, unsigned flags, const std::function<void(nlmsghdr*)>& add_attributes) {
    return ask_rtnetlink(RTM_SETLINK, NLM_F_ACK, [&](nlmsghdr* request) {
        auto* link = static_cast<ifinfomsg*>(mnl_nlmsg_put_extra_header(request, sizeof(ifinfomsg)));
        link->ifi_flags = link->ifi_change = flags;
        mnl_attr_put_strz(request, IFLA_IFNAME, name.c_str());
        if (add_attributes) add_attributes(request);
    });
}

void enter_private_network() {
    if (unshare(CLONE_NEWNET) != 0) enter_user_namespace();
    if (const int error = change_link("lo", IFF_UP); error != 0) throw Error::from_errno(error, "bringing up lo");
}

FileDescriptor open_tap(const std::string& name, unsigned new_mtu, const std::optional<Mac>& new_address) {
    constexpr unsigned queue_length = 16384;
    const bool is_new = if_nametoindex(name.c_str()) == 0;
    FileDescriptor tap{open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK)};
    if (!tap) throw Error::from_errno(errno, "opening /dev/net/tun");
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = IFF_TAP | IFF_NO_PI;
    if (ioctl(tap.get(), TUNSETIFF, &request) != 0) {
        const int error = errno;
        throw Error::from_errno(error, format("attaching to TAP device {}", name),
                                error == EPERM
                                    ? format("have it made for you: sudo ip tuntap add {} mode tap user $USER", name)
                                : error == EBUSY ? "another program or port is using it"
                                                 : format("if it is another kind of interface, use iface:{}", name));
    }
    if (!is_new) return tap;
    keep_quiet(name);
    set_carrier(tap.get(), false);
    const int error = change_link(name, IFF_UP, [&](nlmsghdr* message) {
        mnl_attr_put_u32(message, IFLA_MTU, new_mtu);
        if (new_address) mnl_attr_put(message, IFLA_ADDRESS, new_address->size(), new_address->data());
    });
    if (error != 0) throw Error::from_errno(error, format("bringing up {}", name));
    change_link(name, 0, [](nlmsghdr* message) { mnl_attr_put_u32(message, IFLA_TXQLEN, queue_length); });
    set_carrier(tap.get(), true);
    return tap;
}

void set_carrier(int tap, bool on) {
    int value = on ? 1 : 0;
    ioctl(tap, TUNSETCARRIER, &value);
}

}  // namespace simcard
