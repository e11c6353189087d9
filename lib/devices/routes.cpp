#include "routes.hpp"

#include <linux/nexthop.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <span>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace millrace {

namespace {

using Bytes = std::span<const char>;
using Attributes = std::array<Bytes, 64>;  // by type

constexpr unsigned deepest_stack = 8;  // the kernel's limit on nested interfaces

/// Zero where there are too few bytes.
template <typename T = std::uint32_t>
T read(Bytes bytes) {
    T value{};
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
    return value;
}

/// Netlink's records all begin with their length, and are padded to four bytes.
template <typename Header, typename Length>
void each_record(Bytes bytes, Length Header::*length, const auto& visit) {
    while (bytes.size() >= sizeof(Header)) {
        const auto header = read<Header>(bytes);
        const std::size_t size = std::clamp<std::size_t>(header.*length, sizeof header, bytes.size());
        visit(header, bytes.first(size).subspan(sizeof header));
        bytes = bytes.subspan(std::min<std::size_t>(NLMSG_ALIGN(size), bytes.size()));
    }
}

Error unreadable(int error) {
    return Error::from_errno(error, "asking the kernel which ports the host uses", "name the devices with -a");
}

/// Visits all that the kernel has of one kind.
template <typename Body>
void dump(std::uint16_t kind, const auto& visit) {
    const detail::FileDescriptor kernel{socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)};
    const std::pair<nlmsghdr, Body> request{{sizeof request, kind, NLM_F_REQUEST | NLM_F_DUMP}, {}};
    if (!kernel || send(kernel.get(), &request, sizeof request, 0) < 0) throw unreadable(errno);
    std::vector<char> buffer(1 << 16);
    bool done = false;
    while (!done) {
        const ssize_t size = recv(kernel.get(), buffer.data(), buffer.size(), 0);
        if (size < 0) throw unreadable(errno);
        each_record(Bytes{buffer}.first(size), &nlmsghdr::nlmsg_len, [&](const nlmsghdr& message, Bytes body) {
            done = message.nlmsg_type == NLMSG_DONE || message.nlmsg_type == NLMSG_ERROR;
            if (done && read<int>(body) < 0) throw unreadable(-read<int>(body));
            if (done || body.size() < sizeof(Body)) return;
            Attributes attributes{};
            each_record(body.subspan(sizeof(Body)), &rtattr::rta_len, [&](const rtattr& attribute, Bytes value) {
                if (attribute.rta_type < attributes.size()) attributes[attribute.rta_type] = value;
            });
            visit(read<Body>(body), attributes);
        });
    }
}

/// Every interface that is up has routes to link-local and multicast addresses.
bool counts(const rtmsg& route, Bytes destination) {
    const auto [first, second] = read<std::array<std::uint8_t, 2>>(destination);
    if (route.rtm_family == AF_INET) return (first != 169 || second != 254) && first >> 4 != 0xe;
    return route.rtm_family == AF_INET6 && (first != 0xfe || second >> 6 != 2) && first != 0xff;
}

void add_next_hops(std::set<std::uint32_t>& routed, std::set<std::uint32_t> objects) {
    std::map<std::uint32_t, std::uint32_t> interface_of;
    dump<nhmsg>(RTM_GETNEXTHOP, [&](const nhmsg&, const Attributes& attributes) {
        interface_of[read(attributes[NHA_ID])] = read(attributes[NHA_OIF]);
        if (!objects.contains(read(attributes[NHA_ID]))) return;
        // A group cannot hold groups.
        for (std::size_t at = 0; at < attributes[NHA_GROUP].size(); at += sizeof(nexthop_grp))
            objects.insert(read<nexthop_grp>(attributes[NHA_GROUP].subspan(at)).id);
    });
    for (const std::uint32_t id : objects) routed.insert(interface_of[id]);
}

}  // namespace

HostNetwork::HostNetwork() {
    dump<ifinfomsg>(RTM_GETLINK, [&](const ifinfomsg& link, const Attributes& attributes) {
        const Bytes name = attributes[IFLA_IFNAME];
        const bool lower_is_here = attributes[IFLA_LINK_NETNSID].empty();
        interfaces_[link.ifi_index] = {{name.begin(), std::ranges::find(name, '\0')},
                                       read(attributes[IFLA_MASTER]),
                                       lower_is_here ? read(attributes[IFLA_LINK]) : 0};
    });
    std::set<std::uint32_t> objects;
    dump<rtmsg>(RTM_GETROUTE, [&](const rtmsg& route, const Attributes& attributes) {
        if (!counts(route, attributes[RTA_DST])) return;
        routed_.insert(read(attributes[RTA_OIF]));
        each_record(attributes[RTA_MULTIPATH], &rtnexthop::rtnh_len,
                    [&](const rtnexthop& hop, Bytes) { routed_.insert(hop.rtnh_ifindex); });
        if (!attributes[RTA_NH_ID].empty()) objects.insert(read(attributes[RTA_NH_ID]));
    });
    if (!objects.empty()) add_next_hops(routed_, std::move(objects));
}

std::optional<std::string> HostNetwork::use_of(const PciDevice& device) const {
    for (const std::string& name : detail::list_folder(device.path + "/net")) {
        if (auto use = use_of(name, device.path + "/net/" + name, 0)) return use;
    }
    return std::nullopt;
}

// Netlink does not name what lies under a tunnel, and a container's sysfs may be another namespace's, so both are read.
std::optional<std::string> HostNetwork::use_of(const std::string& name, const std::string& folder,
                                               unsigned depth) const {
    std::error_code absent;
    std::string master = std::filesystem::read_symlink(folder + "/master", absent).filename();
    std::set<std::string> uppers;
    for (const std::string& entry : detail::list_folder(folder)) {
        if (entry.starts_with("upper_")) uppers.insert(entry.substr(std::strlen("upper_")));
    }
    for (const auto& [index, interface] : interfaces_) {
        const auto lower = interfaces_.find(interface.lower);
        // The two ends of a veth name each other.
        if (lower != interfaces_.end() && lower->second.name == name && lower->second.lower != index)
            uppers.insert(interface.name);
        if (interface.name != name) continue;
        if (routed_.contains(index)) return name + " has a route";
        if (interfaces_.contains(interface.master)) master = interfaces_.at(interface.master).name;
    }
    if (!master.empty()) return name + " belongs to " + master;
    if (depth == deepest_stack) return std::nullopt;
    for (const std::string& upper : uppers) {
        if (auto use = use_of(upper, folder + "/upper_" += upper, depth + 1)) return use;
    }
    return std::nullopt;
}

}  // namespace millrace
