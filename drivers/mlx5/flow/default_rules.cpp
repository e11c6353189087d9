#include "flow/default_rules.hpp"

#include <set>

#include "flow/placement.hpp"
#include "queues/backend.hpp"

namespace millrace::mlx5 {

using prm::MatchHeaders;

namespace {

constexpr auto outer = prm::MatchParameters::outer;
// Each costs a firmware command, and a table of 65536 is shared with all other processes.
constexpr std::size_t max_entries = 32768;
// These share the fullest of the filter's tables.
constexpr std::size_t classes_with_ports = 4;
// All rules for group addresses share one table. They have so many masks that they can count on just a seventh of it.
constexpr std::size_t max_hashed_group_entries = 8192;
constexpr std::uint16_t vlans_in_a_block = 64, every_vlan_bit = 0xfff;

constexpr MacAddress any_multicast{{1}};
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
        matches.insert(to_address(any_multicast, any_multicast));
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

// A whole block of VLANs takes one rule. Other sizes would save more, but a table is quick only with few masks.
std::vector<flow::Masked<std::uint16_t>> in_blocks(std::span<const std::uint16_t> listed) {
    const std::set<std::uint16_t> vlans{listed.begin(), listed.end()};
    std::vector<flow::Masked<std::uint16_t>> blocks;
    for (auto vlan = vlans.begin(); vlan != vlans.end();) {
        const auto after = vlans.lower_bound(*vlan + vlans_in_a_block);
        const bool whole = *vlan % vlans_in_a_block == 0 && std::distance(vlan, after) == vlans_in_a_block;
        blocks.emplace_back(*vlan, whole ? every_vlan_bit & -vlans_in_a_block : every_vlan_bit);
        vlan = whole ? after : std::next(vlan);
    }
    return blocks;
}

// An 802.1ad tag is a tag too, and as in DPDK no list lets it in.
Match untagged(Match address) {
    address.require(outer, MatchHeaders::cvlan_tag, 0);
    address.require(outer, MatchHeaders::svlan_tag, 0);
    return address;
}

Match tagged(Match address, const flow::Masked<std::uint16_t>& vlans) {
    address.require(outer, MatchHeaders::cvlan_tag, 1);
    address.require(outer, MatchHeaders::vlan_id, vlans.value, vlans.mask);
    return address;
}

}  // namespace

FilterRules default_rules(const detail::PortSetup& setup, const MacAddress& own) {
    if (setup.config.isolated.value_or(false)) return {};
    const std::set<Match> addresses = by_address(setup.filter, own);
    const bool filters_vlans = has(setup.config.rx_offloads, RxOffload::vlan_filter) && !setup.filter.promiscuous;
    const auto vlans = in_blocks(filters_vlans ? std::span{setup.filter.vlans} : std::span<const std::uint16_t>{});
    // All classes, since the types that are hashed can change under the rules.
    const HashType hashed = uses_hash(setup.config) ? HashType::all : HashType::none;
    const std::size_t groups = std::ranges::count_if(addresses, &Match::is_multicast);
    const std::size_t for_unicast = hashed != HashType::none ? classes_with_ports : 1;
    const std::size_t entries = ((addresses.size() - groups) * for_unicast + groups) * (vlans.size() + 1);
    if (entries > max_entries) {
        throw Error{ENOSPC,
                    format("these addresses and VLANs would take {} steering entries, and {} is the limit", entries,
                           max_entries),
                    "list fewer, or use all-multicast or promiscuous mode"};
    }
    const bool hashes_tagged_groups =
        groups * (vlans.size() + 1) * std::size(traffic_classes) <= max_hashed_group_entries;

    FilterRules rules;
    for (const Match& address : addresses) {
        rules.emplace(filters_vlans ? untagged(address) : address, hashed);
        const bool hashes = hashes_tagged_groups || !address.is_multicast();
        for (const auto& block : vlans) rules.emplace(tagged(address, block), hashes ? hashed : HashType::none);
    }
    return rules;
}

}  // namespace millrace::mlx5
