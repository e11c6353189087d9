#include "flow/default_rules.hpp"

#include "backend.hpp"
#include "flow/placement.hpp"

namespace millrace::mlx5 {

using prm::MatchHeaders;

namespace {

constexpr auto outer = prm::MatchParameters::outer;
// Each costs a firmware command, and a table of 65536 is shared with all other processes.
constexpr std::size_t max_entries = 32768;

constexpr MacAddress group_bit{{1}};
constexpr MacAddress ipv6_multicast{{0x33, 0x33}};
constexpr MacAddress first_two_bytes{{0xff, 0xff}};

Match to_address(const MacAddress& value, const MacAddress& mask = MacAddress::broadcast()) {
    Match match;
    match.require(outer, MatchHeaders::dmac, value.bytes, mask.bytes);
    return at_priority(match, filter_priority);
}

std::set<Match> by_address(const ReceiveFilter& filter, const MacAddress& own) {
    if (filter.promiscuous) return {to_address({}, {})};
    std::set<Match> matches{to_address(own)};
    if (filter.all_multicast) {
        matches.insert(to_address(group_bit, group_bit));
    } else {
        matches.insert(to_address(MacAddress::broadcast()));
        matches.insert(to_address(ipv6_multicast, first_two_bytes));
    }
    for (const MacAddress& address : filter.addresses) {
        const bool for_ipv6 = address.bytes[0] == 0x33 && address.bytes[1] == 0x33;
        if (!address.is_multicast() || !(filter.all_multicast || for_ipv6)) matches.insert(to_address(address));
    }
    return matches;
}

std::set<Match> by_vlan(const std::set<Match>& addresses, std::span<const std::uint16_t> vlans) {
    std::set<Match> matches;
    for (const Match& address : addresses) {
        Match untagged = address;
        untagged.require(outer, MatchHeaders::cvlan_tag, 0);
        matches.insert(untagged);
        for (const std::uint16_t vlan : vlans) {
            Match tagged = address;
            tagged.require(outer, MatchHeaders::cvlan_tag, 1);
            tagged.require(outer, MatchHeaders::vlan_id, vlan);
            matches.insert(tagged);
        }
    }
    return matches;
}

}  // namespace

std::set<Match> default_rules(const detail::PortSetup& setup, const MacAddress& own) {
    if (setup.config.isolated.value_or(false)) return {};
    const std::set<Match> addresses = by_address(setup.filter, own);
    const bool filters_vlans = has(setup.config.rx_offloads, RxOffload::vlan_filter) && !setup.filter.promiscuous;
    const std::size_t entries = addresses.size() * (filters_vlans ? setup.filter.vlans.size() + 1 : 1) *
                                (uses_hash(setup.config) ? std::size(traffic_classes) : 1);
    if (entries > max_entries) {
        throw Error{
            ENOSPC,
            format("these addresses and VLANs would take {} steering rules, and {} is the limit", entries, max_entries),
            "list fewer, or use all-multicast or promiscuous mode"};
    }
    return filters_vlans ? by_vlan(addresses, setup.filter.vlans) : addresses;
}

}  // namespace millrace::mlx5
