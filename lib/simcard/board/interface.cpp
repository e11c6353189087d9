#include "board/interface.hpp"

#include <libmnl/libmnl.h>
#include <linux/if_link.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace simcard {
namespace {

using Reader = std::function<void(const nlmsghdr*)>;

Mac mac_in(const nlattr* attribute) {
    Mac mac{};
    if (mnl_attr_get_payload_len(attribute) == mac.size()) std::memcpy(mac.data(), mnl_attr_get_payload(attribute), 6);
    return mac;
}

auto naming(int index, std::uint8_t family) {
    return [=](nlmsghdr* request) {
        auto* link = static_cast<ifinfomsg*>(mnl_nlmsg_put_extra_header(request, sizeof(ifinfomsg)));
        link->ifi_family = family;
        link->ifi_index = index;
    };
}

// A TAP has no unicast filter, so the kernel makes it promiscuous for a further address. A card would not be.
bool read_link(int index, InterfaceState& state) {
    const bool further_unicast =
        std::ranges::any_of(state.further_addresses(), [](const Mac& address) { return !is_multicast(address); });
    return ask_rtnetlink(RTM_GETLINK, NLM_F_ACK, naming(index, AF_UNSPEC), [&](const nlmsghdr* message) {
               const unsigned flags = static_cast<const ifinfomsg*>(mnl_nlmsg_get_payload(message))->ifi_flags;
               state.up = (flags & IFF_UP) != 0;
               state.all_multicast = (flags & IFF_ALLMULTI) != 0;
               for_each_attribute(message, sizeof(ifinfomsg), [&](unsigned type, const nlattr* attribute) {
                   if (type == IFLA_MTU) state.mtu = std::min(mnl_attr_get_u32(attribute), limits::max_mtu);
                   if (type == IFLA_PROMISCUITY)
                       state.promiscuous = mnl_attr_get_u32(attribute) > (further_unicast ? 1 : 0);
                   // The flag shows only what an administrator set, and not what sockets asked for.
                   if (type == IFLA_ALLMULTI) state.all_multicast = mnl_attr_get_u32(attribute) != 0;
                   if (type == IFLA_ADDRESS) state.mac = mac_in(attribute);
               });
           }) == 0;
}

// An interface's unicast and multicast lists show as its forwarding database.
void read_addresses(int index, InterfaceState& state) {
    ask_rtnetlink(RTM_GETNEIGH, NLM_F_DUMP, naming(index, AF_BRIDGE), [&](const nlmsghdr* message) {
        for_each_attribute(message, sizeof(ndmsg), [&](unsigned type, const nlattr* attribute) {
            if (type == NDA_LLADDR && state.address_count < state.addresses.size()) {
                state.addresses[state.address_count++] = mac_in(attribute);
            }
        });
    });
}

}  // namespace

int ask_rtnetlink(std::uint16_t type, std::uint16_t flags, const std::function<void(nlmsghdr*)>& fill,
                  const Reader& read) {
    const std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket{mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC),
                                                                   mnl_socket_close};
    if (!socket) return errno;
    std::vector<char> buffer(32768);
    nlmsghdr* request = mnl_nlmsg_put_header(buffer.data());
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    fill(request);
    if (mnl_socket_sendto(socket.get(), request, request->nlmsg_len) < 0) return errno;
    const auto call = [](const nlmsghdr* message, void* reader) {
        if (const Reader& each = *static_cast<const Reader*>(reader)) each(message);
        return MNL_CB_OK;
    };
    for (int state = MNL_CB_OK; state != MNL_CB_STOP;) {
        const ssize_t size = mnl_socket_recvfrom(socket.get(), buffer.data(), buffer.size());
        if (size < 0) return errno;
        state = mnl_cb_run(buffer.data(), size, 0, 0, call, const_cast<Reader*>(&read));
        if (state == MNL_CB_ERROR) return errno;
    }
    return 0;
}

void refresh_interfaces() {
    for (Port& port : board().used_ports()) {
        if (port.interface_index == 0) continue;
        const std::lock_guard lock{port.interface_mutex};
        InterfaceState state;
        read_addresses(port.interface_index, state);
        if (read_link(port.interface_index, state)) port.interface = state;
        port.interface_changes.add();
    }
    board().card_bell.ring();
    board().launcher_bell.ring();
}

}  // namespace simcard
