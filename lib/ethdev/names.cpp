// Words for the numbers of this library.
#include <millrace/detail/format.hpp>
#include <millrace/port.hpp>

namespace millrace {

namespace {

template <typename Set>
std::string names_in(Set set, std::initializer_list<std::pair<Set, const char*>> names) {
    if (set == Set::none) return "none";
    std::string text;
    for (const auto& [member, name] : names) {
        if (has(set, member)) text += format(" {}", name);
        set = without(set, member);
    }
    if (set != Set::none) text += format(" {:#x}", set);
    return text.substr(1);
}

}  // namespace

// Spelt as DPDK's testpmd takes them. Those that we lack have names too, for the refusal.
std::string to_string(RxOffload offloads) {
    using enum RxOffload;
    return names_in(offloads, {{vlan_strip, "vlan_strip"},
                               {ipv4_checksum, "ipv4_cksum"},
                               {udp_checksum, "udp_cksum"},
                               {tcp_checksum, "tcp_cksum"},
                               {tcp_lro, "tcp_lro"},
                               {RxOffload{1U << 5}, "qinq_strip"},
                               {RxOffload{1U << 6}, "outer_ipv4_cksum"},
                               {vlan_filter, "vlan_filter"},
                               {RxOffload{1U << 10}, "vlan_extend"},
                               {scatter, "scatter"},
                               {timestamp, "timestamp"},
                               {RxOffload{1U << 16}, "keep_crc"},
                               {RxOffload{1U << 17}, "sctp_cksum"},
                               {RxOffload{1U << 18}, "outer_udp_cksum"},
                               {rss_hash, "rss_hash"},
                               {buffer_split, "buffer_split"}});
}

std::string to_string(TxOffload offloads) {
    using enum TxOffload;
    return names_in(offloads, {{vlan_insert, "vlan_insert"},
                               {ipv4_checksum, "ipv4_cksum"},
                               {udp_checksum, "udp_cksum"},
                               {tcp_checksum, "tcp_cksum"},
                               {TxOffload{1U << 4}, "sctp_cksum"},
                               {tcp_segmentation, "tcp_tso"},
                               {TxOffload{1U << 6}, "udp_tso"},
                               {outer_ipv4_checksum, "outer_ipv4_cksum"},
                               {TxOffload{1U << 8}, "qinq_insert"},
                               {vxlan_segmentation, "vxlan_tnl_tso"},
                               {gre_segmentation, "gre_tnl_tso"},
                               {TxOffload{1U << 11}, "ipip_tnl_tso"},
                               {geneve_segmentation, "geneve_tnl_tso"},
                               {TxOffload{1U << 14}, "mt_lockfree"},
                               {multi_segment, "multi_segs"},
                               {fast_free, "mbuf_fast_free"},
                               {TxOffload{1U << 20}, "outer_udp_cksum"},
                               {send_on_timestamp, "send_on_timestamp"}});
}

std::string to_string(HashType types) {
    using enum HashType;
    return names_in(types, {{ipv4, "ipv4"},
                            {ipv4_tcp, "ipv4-tcp"},
                            {ipv4_udp, "ipv4-udp"},
                            {ipv6, "ipv6"},
                            {ipv6_tcp, "ipv6-tcp"},
                            {ipv6_udp, "ipv6-udp"},
                            {destination_port_only, "l4-dst-only"},
                            {source_port_only, "l4-src-only"},
                            {destination_only, "l3-dst-only"},
                            {source_only, "l3-src-only"}});
}

const char* to_string(DropReason reason) noexcept {
    constexpr std::array<const char*, drop_reasons> names{
        "too_long",     "queue_error",      "queue_stopped",       "too_short",  "too_many_segments",
        "bad_chain",    "bad_segmentation", "unregistered_memory", "queue_full", "link_down",
        "bad_checksum", "wrong_headers",    "device_memory"};
    return names[static_cast<std::size_t>(reason)];
}

std::string QueueError::to_string() const {
    return format("{} queue {}: {} at descriptor {} (syndrome {:#04x}, vendor syndrome {:#04x})",
                  direction == Direction::rx ? "receive" : "send", queue, syndrome, descriptor, code, vendor_code);
}

}  // namespace millrace
