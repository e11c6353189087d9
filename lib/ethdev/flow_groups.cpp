#include "flow_groups.hpp"

#include <net/if.h>
#include <netinet/in.h>

#include <cstring>

namespace millrace::detail {

namespace {

bool is_ipv6(const flow::Group& group) { return group.address.find(':') != std::string::npos; }
bool is_multicast(const Ipv4Address& address) { return address.bytes[0] >> 4 == 0xe; }
bool is_multicast(const Ipv6Address& address) { return address.bytes[0] == 0xff; }

template <typename Ip, typename Address>
Ip ip_item(const flow::Group& group) {
    Ip ip{.destination = Address::parse(group.address)};
    if (!is_multicast(ip.destination.value)) {
        throw Error{EINVAL, format("{} is no multicast group", group.address),
                    "give an address within 224.0.0.0/4 or ff00::/8"};
    }
    if (group.source.empty()) return ip;
    ip.source = Address::parse(group.source);
    if (is_multicast(ip.source.value)) {
        throw Error{EINVAL, format("the group {} cannot be a source", group.source), "give the sender's own address"};
    }
    return ip;
}

sockaddr_storage socket_address(const std::string& text, bool ipv6) {
    sockaddr_storage storage{};
    if (ipv6) {
        const sockaddr_in6 address{.sin6_family = AF_INET6,
                                   .sin6_addr = std::bit_cast<in6_addr>(Ipv6Address::parse(text))};
        std::memcpy(&storage, &address, sizeof address);
    } else {
        const sockaddr_in address{.sin_family = AF_INET, .sin_addr = std::bit_cast<in_addr>(Ipv4Address::parse(text))};
        std::memcpy(&storage, &address, sizeof address);
    }
    return storage;
}

int request_membership(int socket, unsigned interface, const flow::Group& group) {
    const bool ipv6 = is_ipv6(group);
    const int level = ipv6 ? int{IPPROTO_IPV6} : int{IPPROTO_IP};
    if (group.source.empty()) {
        const group_req request{interface, socket_address(group.address, ipv6)};
        return setsockopt(socket, level, MCAST_JOIN_GROUP, &request, sizeof request);
    }
    const group_source_req request{interface, socket_address(group.address, ipv6), socket_address(group.source, ipv6)};
    return setsockopt(socket, level, MCAST_JOIN_SOURCE_GROUP, &request, sizeof request);
}

}  // namespace

flow::Pattern pattern_of(const flow::Group& group) {
    flow::Udp udp;
    if (group.port) udp.destination_port = *group.port;
    if (is_ipv6(group)) return {ip_item<flow::Ipv6, Ipv6Address>(group), udp};
    return {ip_item<flow::Ipv4, Ipv4Address>(group), udp};
}

// A socket for each group, since the kernel allows one socket only 20.
FileDescriptor join_group(const flow::Group& group, const std::string& interface) {
    const unsigned index = if_nametoindex(interface.c_str());
    if (index == 0 && errno != EMFILE) {
        throw Error{ENODEV,
                    format("joining {} takes the port's kernel interface, and there is none here", group.address),
                    "run in the interface's network namespace, or create a rule and have the switch send the group"};
    }
    FileDescriptor member{index != 0 ? socket(is_ipv6(group) ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1};
    if (member && request_membership(member.get(), index, group) == 0) return member;
    const int error = errno;
    throw Error::from_errno(error, format("joining {} on {}", group.address, interface),
                            error == EMFILE    ? "each group takes a file descriptor, so raise ulimit -n"
                            : error == ENOBUFS ? "raise the sysctl net.core.optmem_max"
                                               : "");
}

}  // namespace millrace::detail
