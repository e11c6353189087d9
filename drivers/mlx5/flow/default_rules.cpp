// The kernel puts every rule for a multicast address into one last table, where priorities do not count and any rule
// elsewhere hides it. So there is no match-all rule here, and no two of the address patterns overlap.
#include "flow/default_rules.hpp"

#include <linux/if_ether.h>
#include <netinet/in.h>

#include <algorithm>

#include "backend.hpp"

namespace millrace::mlx5 {

using prm::MatchHeaders;

namespace {

// The last three of the eight that every kernel has.
constexpr unsigned l4_priority = 5, l3_priority = 6, l2_priority = 7;
// Each costs a firmware command, and a table of 65536 is shared with all other processes.
constexpr std::size_t max_rules = 32768;

constexpr MacAddress group_bit{{1}};
constexpr MacAddress ipv6_multicast{{0x33, 0x33}};
constexpr MacAddress first_two_bytes{{0xff, 0xff}};

Match to_address(const MacAddress& value, const MacAddress& mask = MacAddress::broadcast()) {
    Match match;
    std::copy(mask.bytes.begin(), mask.bytes.end(), Match::outer(match.mask).at(MatchHeaders::dmac).begin());
    std::copy(value.bytes.begin(), value.bytes.end(), Match::outer(match.value).at(MatchHeaders::dmac).begin());
    return match;
}

std::vector<Match> by_address(const ReceiveFilter& filter, const MacAddress& own) {
    if (filter.promiscuous) return {to_address({}, group_bit), to_address(group_bit, group_bit)};
    std::vector<Match> matches{to_address(own)};
    if (filter.all_multicast) {
        matches.push_back(to_address(group_bit, group_bit));
    } else {
        matches.push_back(to_address(MacAddress::broadcast()));
        matches.push_back(to_address(ipv6_multicast, first_two_bytes));
    }
    for (const MacAddress& address : filter.addresses) {
        const bool for_ipv6 = address.bytes[0] == 0x33 && address.bytes[1] == 0x33;
        if (!address.is_multicast() || !(filter.all_multicast || for_ipv6)) matches.push_back(to_address(address));
    }
    return matches;
}

std::vector<Match> by_vlan(const std::vector<Match>& addresses, std::span<const std::uint16_t> vlans) {
    constexpr unsigned id_bits = 0xfff;
    std::vector<Match> matches;
    for (Match match : addresses) {
        match.require(MatchHeaders::cvlan_tag, false);
        matches.push_back(match);
        match.require(MatchHeaders::cvlan_tag, true);
        Match::outer(match.mask).set(MatchHeaders::vlan_tci, id_bits);
        for (const std::uint16_t vlan : vlans) {
            Match::outer(match.value).set(MatchHeaders::vlan_tci, vlan);
            matches.push_back(match);
        }
    }
    return matches;
}

// Fragments go by their addresses alone, so that those of one packet stay together.
Match narrowed(Match match, HashType traffic) {
    match.priority = l2_priority;
    if (traffic == HashType::none) return match;
    match.priority = l3_priority;
    match.require(MatchHeaders::ethertype, has(traffic, any_ipv6) ? ETH_P_IPV6 : ETH_P_IP);
    if (has(traffic, HashType::ip)) return match;
    match.priority = l4_priority;
    match.require(MatchHeaders::ip_protocol, has(traffic, HashType::tcp) ? IPPROTO_TCP : IPPROTO_UDP);
    match.require(MatchHeaders::frag, false);
    return match;
}

}  // namespace

std::map<Match, HashType> default_rules(const detail::PortSetup& setup, const MacAddress& own, bool hashed) {
    std::vector<Match> matches = by_address(setup.filter, own);
    if (has(setup.config.rx_offloads, RxOffload::vlan_filter) && !setup.filter.promiscuous) {
        matches = by_vlan(matches, setup.filter.vlans);
    }
    const auto classes = std::span{traffic_classes}.last(hashed ? std::size(traffic_classes) : 1);
    if (matches.size() * classes.size() > max_rules) {
        throw Error{ENOSPC,
                    format("these addresses and VLANs would take {} steering rules, and {} is the limit",
                           matches.size() * classes.size(), max_rules),
                    "list fewer, or use all-multicast or promiscuous mode"};
    }
    std::map<Match, HashType> rules;
    for (const Match& match : matches) {
        for (const HashType traffic : classes) rules.emplace(narrowed(match, traffic), traffic);
    }
    return rules;
}

}  // namespace millrace::mlx5
