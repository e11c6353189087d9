#include "flow/placement.hpp"

#include "queues/backend.hpp"

namespace millrace::mlx5 {

using prm::MatchHeaders;

namespace {

constexpr auto outer = prm::MatchParameters::outer;

// Fragments go by their addresses alone, so that those of one packet stay together.
bool narrow_to(Match& match, HashType traffic) {
    if (traffic == HashType::none) return true;
    const std::uint16_t type = has(traffic, any_ipv6) ? ether_type::ipv6 : ether_type::ipv4;
    if (!match.require(outer, MatchHeaders::ethertype, type)) return false;
    if (has(traffic, HashType::ip)) return true;
    const std::uint8_t protocol = has(traffic, HashType::tcp) ? ip_protocol::tcp : ip_protocol::udp;
    return match.require(outer, MatchHeaders::ip_protocol, protocol) && match.require(outer, MatchHeaders::frag, 0);
}

// A protocol means something only together with an IP version.
bool needs_class(const Match& rule, HashType hashed, HashType traffic) {
    const bool only_ip = rule.names(outer, MatchHeaders::ip_protocol);
    if (traffic == HashType::none) return !only_ip;
    return has(hashed, traffic) || (only_ip && has(traffic, HashType::ip));
}

// The filter may list thousands of groups, and a wrong order among its classes only weakens the hash. So there, as in
// DPDK, the specific entries are merely made first.
bool shares_table(const Match& left, const Match& right) {
    return left.table == right.table || (left.is_multicast() && priority_of(left) != filter_priority);
}

}  // namespace

Match at_priority(Match match, unsigned priority) {
    const unsigned depth = match.names(outer, MatchHeaders::ip_protocol) ? 0
                           : match.names(outer, MatchHeaders::ethertype) ? 1
                                                                         : 2;
    match.table = priority * tables_per_priority + depth;
    return match;
}

Placement place(const Match& rule, HashType hashed, std::span<const Match* const> multicast_rules,
                std::size_t max_cuts) {
    Placement placement;
    std::vector<Match> earlier_classes;
    for (const HashType traffic : traffic_classes) {
        Match match = rule;
        if (!needs_class(rule, hashed, traffic) || !narrow_to(match, traffic)) continue;
        match = at_priority(match, priority_of(rule));
        std::vector<Match> pieces{match};
        for (const Match& earlier : earlier_classes) {
            if (shares_table(match, earlier)) subtract(pieces, earlier);
        }
        earlier_classes.push_back(match);

        const std::size_t uncut = pieces.size();
        for (const Match* hole : multicast_rules) {
            if (hole->table < rule.table && pieces.size() <= uncut + max_cuts) subtract(pieces, *hole);
        }
        placement.cuts += pieces.size() - std::min(uncut, pieces.size());
        if (placement.cuts > max_cuts) break;
        disguise_multicast_prefixes(pieces);
        for (const Match& piece : pieces) placement.pieces.push_back({piece, traffic});
    }
    return placement;
}

}  // namespace millrace::mlx5
