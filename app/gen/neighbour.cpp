#include "neighbour.hpp"

#include <net/if.h>

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include <thread>

#include "common/interrupt.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

using app::AddressRange;
using Bytes = std::vector<std::uint8_t>;
using Attributes = std::map<unsigned, Bytes>;

// The kernel asks three times, a second apart.
constexpr double resolving_seconds = 4;

Attributes attributes_in(const void* start, std::size_t bytes) {
    const mnl_attr_cb_t keep = [](const nlattr* attribute, void* all) {
        const auto* const value = static_cast<const std::uint8_t*>(mnl_attr_get_payload(attribute));
        (*static_cast<Attributes*>(all))[mnl_attr_get_type(attribute)] = {value,
                                                                          value + mnl_attr_get_payload_len(attribute)};
        return MNL_CB_OK;
    };
    Attributes all;
    mnl_attr_parse_payload(start, bytes, keep, &all);
    return all;
}

Attributes nested_in(const Bytes& value) { return attributes_in(value.data(), value.size()); }

template <typename T>
Bytes bytes_of(const T& value) {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof value>>(value);
    return {bytes.begin(), bytes.end()};
}

/// The kernel's answers; nothing, and errno, if it refuses.
template <typename Body>
std::optional<std::vector<std::pair<Body, Attributes>>> ask_kernel(std::uint16_t type, std::uint16_t flags,
                                                                   const Body& body, const Attributes& more) {
    const std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> kernel{mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC),
                                                                   mnl_socket_close};
    std::vector<std::uint64_t> buffer(8192);
    nlmsghdr* const request = mnl_nlmsg_put_header(buffer.data());
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    *static_cast<Body*>(mnl_nlmsg_put_extra_header(request, sizeof body)) = body;
    for (const auto& [kind, value] : more) mnl_attr_put(request, kind, value.size(), value.data());
    if (!kernel || mnl_socket_sendto(kernel.get(), request, request->nlmsg_len) < 0) return std::nullopt;
    std::vector<std::pair<Body, Attributes>> answers;
    const mnl_cb_t keep = [](const nlmsghdr* message, void* all) {
        static_cast<decltype(answers)*>(all)->emplace_back(
            *static_cast<Body*>(mnl_nlmsg_get_payload(message)),
            attributes_in(mnl_nlmsg_get_payload_offset(message, sizeof(Body)),
                          mnl_nlmsg_get_payload_len(message) - sizeof(Body)));
        return MNL_CB_OK;
    };
    for (int state = MNL_CB_OK; state != MNL_CB_STOP;) {
        const ssize_t length = mnl_socket_recvfrom(kernel.get(), buffer.data(), buffer.size() * sizeof buffer[0]);
        state = length < 0 ? MNL_CB_ERROR : mnl_cb_run(buffer.data(), length, 0, 0, keep, &answers);
        if (state == MNL_CB_ERROR) return std::nullopt;
    }
    return answers;
}

/// The port's, or that of its VLAN; 0 if there is none.
int interface_for(const Port& port, std::optional<std::uint16_t> vlan) {
    const auto own = static_cast<int>(if_nametoindex(port.info().interface.c_str()));
    if (own == 0 || vlan.value_or(0) == 0) return own;
    auto links = ask_kernel(RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}, {});
    for (auto& [link, attributes] : links.value_or(decltype(links)::value_type{})) {
        Attributes kind = nested_in(attributes[IFLA_LINKINFO]);
        if (attributes[IFLA_LINK] == bytes_of(own) && kind[IFLA_INFO_KIND] == Bytes{'v', 'l', 'a', 'n', 0} &&
            nested_in(kind[IFLA_INFO_DATA])[IFLA_VLAN_ID] == bytes_of(*vlan))
            return link.ifi_index;
    }
    return 0;
}

std::uint8_t family_of(const AddressRange& range) { return range.ipv6 ? AF_INET6 : AF_INET; }
Bytes address_at(const AddressRange& range, std::uint64_t index) {
    return range.ipv6 ? bytes_of(range.ipv6_at(index)) : bytes_of(range.ipv4_at(index));
}

AddressRange as_range(const Bytes& address) {
    AddressRange range{.ipv6 = address.size() == sizeof(Ipv6Address)};
    for (const std::uint8_t byte : address) range.first = range.first << 8 | byte;
    return range;
}

/// Empty if there is none.
Attributes route_to(const AddressRange& range, std::uint64_t index, int interface) {
    const Bytes address = address_at(range, index);
    const auto routes =
        ask_kernel(RTM_GETROUTE, 0, rtmsg{family_of(range), static_cast<std::uint8_t>(8 * address.size())},
                   {{RTA_DST, address}, {RTA_OIF, bytes_of(interface)}});
    if (interface == 0 || !routes || routes->empty()) return {};
    Attributes route = routes->front().second;
    route.try_emplace(RTA_GATEWAY, routes->front().first.rtm_type == RTN_BROADCAST ? Bytes{} : address);
    return route;
}

std::optional<MacAddress> known_neighbour(const AddressRange& hop, int interface) {
    constexpr unsigned valid = NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP;
    auto found = ask_kernel(RTM_GETNEIGH, 0, ndmsg{.ndm_family = family_of(hop), .ndm_ifindex = interface},
                            {{NDA_DST, address_at(hop, 0)}});
    if (!found || found->empty() || (found->front().first.ndm_state & valid) == 0) return std::nullopt;
    const Bytes& address = found->front().second[NDA_LLADDR];
    if (address.size() != sizeof(MacAddress)) return std::nullopt;
    return *reinterpret_cast<const MacAddress*>(address.data());
}

MacAddress resolve(const AddressRange& hop, int interface, const Port& port) {
    if (const auto known = known_neighbour(hop, interface)) return *known;
    const ndmsg use{.ndm_family = family_of(hop), .ndm_ifindex = interface, .ndm_flags = NTF_USE};
    if (!ask_kernel(RTM_NEWNEIGH, NLM_F_CREATE, use, {{NDA_DST, address_at(hop, 0)}}))
        throw Error::from_errno(errno, format("having the kernel look for {}", hop.to_string()),
                                "ping it first, or give --to-mac");
    for (const double end = now() + resolving_seconds; now() < end && !app::interrupted();) {
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
        if (const auto known = known_neighbour(hop, interface)) return *known;
    }
    throw Error{EHOSTUNREACH, format("{} does not answer on {}", hop.to_string(), port.info().interface),
                "check the addresses and routes of that interface, or give --to-mac"};
}

}  // namespace

Addresses complete_addresses(const Options& options, const Port& port, const MacAddress& unaddressed) {
    Addresses all = options.addresses;
    all.source_mac = port.mac_address();
    if (!options.has_destination) {
        all.destination_mac = all.destination_mac.value_or(unaddressed);
        return all;
    }
    const int interface = interface_for(port, all.vlan);
    Attributes route = route_to(all.destination, 0, interface);
    if (!options.has_source && !route[RTA_PREFSRC].empty()) all.source = as_range(route[RTA_PREFSRC]);
    if (all.destination_mac || all.destination.is_multicast()) return all;
    if (!route.contains(RTA_GATEWAY)) {
        throw Error{ENETUNREACH,
                    format("the kernel has no route to {} through {}{}", all.destination.text_at(0),
                           all.vlan ? format("VLAN {} of ", *all.vlan) : "", port.info().name),
                    "give its interface an address, or give --to-mac"};
    }
    if (route[RTA_GATEWAY] != route_to(all.destination, all.destination.count - 1, interface)[RTA_GATEWAY])
        throw Error{EINVAL, "the addresses of --to lie behind no common router", "give --to-mac"};
    all.destination_mac =
        route[RTA_GATEWAY].empty() ? MacAddress::broadcast() : resolve(as_range(route[RTA_GATEWAY]), interface, port);
    return all;
}

}  // namespace millrace::gen
