#include "flow/placement.hpp"

#include "queues/backend.hpp"

namespace millrace::mlx5 {

using prm::MatchHeaders;

namespace {

using HeaderSection = Match::Section<MatchHeaders>;

// Fragments go by their addresses alone, so that those of one packet stay together.
bool narrow_to(Match& match, bool inner, HashType traffic) {
    if (traffic == HashType::none) return true;
    const HeaderSection headers = inner ? prm::MatchParameters::inner : prm::MatchParameters::outer;
    const bool ipv6 = has(traffic, any_ipv6);
    if (!(inner ? match.require(headers, MatchHeaders::ip_version, ipv6 ? 6 : 4)
                : match.require(headers, MatchHeaders::ethertype, ipv6 ? ether_type::ipv6 : ether_type::ipv4)))
        return false;
    if (has(traffic, HashType::ip)) return true;
    const std::uint8_t protocol = has(traffic, HashType::tcp) ? ip_protocol::tcp : ip_protocol::udp;
    return match.require(headers, MatchHeaders::ip_protocol, protocol) && match.require(headers, MatchHeaders::frag, 0);
}

// A protocol means something only together with an IP version.
bool needs_class(const Match& rule, Classes classes, HashType traffic) {
    const bool only_ip = rule.names(classes.inner ? prm::MatchParameters::inner : prm::MatchParameters::outer,
                                    MatchHeaders::ip_protocol);
    if (traffic == HashType::none) return !only_ip;
    return has(classes.hashed, traffic) || (only_ip && has(traffic, HashType::ip));
}

unsigned depth_of(const Match& match, HeaderSection headers) {
    if (match.names(headers, MatchHeaders::ip_protocol)) return 0;
    return match.names(headers, MatchHeaders::ethertype) || match.names(headers, MatchHeaders::ip_version) ? 1 : 2;
}

// The filter may list thousands of groups, and a wrong order among its classes only weakens the hash. So there, as in
// DPDK, the specific entries are merely made first.
bool share_a_kernel_table(const Match& left, const Match& right) {
    return kernel_priority_of(left) == kernel_priority_of(right) ||
           (left.is_multicast() && priority_of(left) != filter_priority);
}

/// Calls `take` for each class with its pieces, until that returns false. Classes with no order between them are made
/// disjoint.
void for_each_class(const Match& rule, Classes classes, const auto& unordered, const auto& take) {
    std::vector<Match> earlier_classes;
    for (const HashType traffic : traffic_classes) {
        if (!needs_class(rule, classes, traffic)) continue;
        Match match = rule;
        if (!narrow_to(match, classes.inner, traffic)) continue;
        if (traffic != HashType::none) match = at_priority(match, priority_of(rule));
        std::vector<Match> pieces{match};
        for (const Match& earlier : earlier_classes) {
            if (unordered(match, earlier)) subtract(pieces, earlier);
        }
        earlier_classes.push_back(match);
        if (!take(traffic, pieces)) return;
    }
}

}  // namespace

Match at_priority(Match match, unsigned priority) {
    match.rank = (priority * depths + depth_of(match, prm::MatchParameters::outer)) * ranks_per_depth +
                 depth_of(match, prm::MatchParameters::inner) + 1;
    return match;
}

Placement place(const Match& rule, Classes classes) {
    Placement placement;
    const auto rank_alike = [](const Match& left, const Match& right) { return left.rank == right.rank; };
    for_each_class(rule, classes, rank_alike, [&](HashType traffic, const std::vector<Match>& pieces) {
        for (const Match& piece : pieces) placement.pieces.push_back({piece, traffic});
        return true;
    });
    return placement;
}

Placement place_in_kernel(const Match& rule, Classes classes, const Holes& holes, std::size_t max_cuts) {
    Placement placement;
    for_each_class(rule, classes, share_a_kernel_table, [&](HashType traffic, std::vector<Match>& pieces) {
        const std::size_t uncut = pieces.size();
        for (const auto& [age, hole] : holes) {
            if (kernel_priority_of(hole) < kernel_priority_of(rule) && pieces.size() <= uncut + max_cuts)
                subtract(pieces, hole);
        }
        placement.cuts += pieces.size() - std::min(uncut, pieces.size());
        if (placement.cuts > max_cuts) return false;
        disguise_multicast_prefixes(pieces);
        for (const Match& piece : pieces) placement.pieces.push_back({piece, traffic});
        return true;
    });
    return placement;
}

}  // namespace millrace::mlx5
