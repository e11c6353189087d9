#pragma once

#include <millrace/flow.hpp>
#include <millrace/port_config.hpp>

#include "discovery/eswitch.hpp"
#include "prm/contexts.hpp"
#include "prm/steering.hpp"

namespace millrace::mlx5 {

struct Model {
    std::uint16_t pci_id;
    const char* name;
    bool virtual_function = false;
};

constexpr prm::TableType type_of(flow::Table table) noexcept {
    return table.transfer                     ? prm::TableType::fdb
           : table.direction == Direction::rx ? prm::TableType::nic_rx
                                              : prm::TableType::nic_tx;
}

/// What flow tables of our own can do, in one direction. Without DevX there are none.
struct TableAbilities {
    bool exist = false;
    unsigned log_max_size = 0;
    unsigned max_level = 0;
    bool ignores_levels = false;
    unsigned max_modifications = 0;
    bool has_registers = false;
    bool pops_vlan = false, pushes_vlan = false;
    bool decapsulates = false, encapsulates = false;  // a frame
    bool unwraps_ip = false, wraps_ip = false;        // an IP packet
    bool matches_geneve = false, matches_esp = false;
    bool matches_mpls = false, matches_mpls_over_gre = false, matches_mpls_over_udp = false;
};

/// Verbs tells of little of this, and the rest is then not used.
struct SteeringAbilities {
    const TableAbilities& of(flow::Table table) const noexcept {
        return table.transfer ? transfer : table.direction == Direction::rx ? receive : send;
    }

    TableAbilities receive, send, transfer;
    const Eswitch* eswitch = nullptr;  // in switchdev mode
    bool looks_into_tunnels = false;
    bool matches_icmp = false, matches_icmp6 = false;  // their types and codes
    bool matches_gtp = false, matches_ip_in_ip = false;
    unsigned max_encap_bytes = 0;
    unsigned vxlan_ports = 0;
    unsigned counter_bulk = 1;
    unsigned hairpins = 0, log_hairpin_bytes = 0, log_hairpin_packets = 0;
};

/// What the card can do, as far as this context can reach it.
struct Capabilities {
    Capabilities(const Context& context, const Model& model, const Eswitch* eswitch);

    std::string firmware;
    unsigned max_rx_wqes;
    unsigned max_rx_segments;
    unsigned max_tx_blocks;
    unsigned max_tx_segments;
    unsigned max_completions;
    unsigned max_rss_table;
    RxOffload rx_offloads = RxOffload::vlan_filter | RxOffload::scatter | RxOffload::rss_hash | RxOffload::buffer_split;
    TxOffload tx_offloads = TxOffload::vlan_insert | TxOffload::multi_segment | TxOffload::fast_free;
    bool end_padding;

    bool compression;
    bool enhanced_compression = false;
    bool minis_with_checksum;
    bool minis_with_tag = false;
    bool minis_with_headers = false;

    bool striding;
    unsigned min_log_stride_bytes;
    unsigned max_log_stride_bytes;
    unsigned min_log_strides;
    unsigned max_log_strides;
    unsigned min_log_striding_wqe = 14;  // never less, so that the longest frame fits

    bool lro_size_counts_all = false;  // or else from the TCP header on
    unsigned lro_timeout = 0;          // the shortest, in microseconds
    bool shares_receive_rings = false;

    /// The most is 0 without packet pacing.
    std::uint32_t min_kilobits = 0, max_kilobits = 0;
    bool bounds_bursts = false, knows_typical_size = false;

    prm::InlineMode inline_mode;
    bool inline_mode_from_vport = false;  // only then does a send queue name it
    bool multi_packet_send;
    bool inserts_vlan = false;
    std::uint32_t longest_tso;
    std::uint32_t blueflame_bytes = 0;

    SteeringAbilities steering;
    /// The first is the same for all functions of a card.
    std::uint64_t card_guid;
    std::uint32_t vhca_id = 0;

    /// How many addresses the kernel can list for the card's switch. Verbs does not say.
    struct AddressLists {
        std::size_t unicast;
        std::size_t multicast;
    };
    std::optional<AddressLists> address_lists;
    bool is_bond = false;
    /// The members of a bond that send queues must be spread over. 0 where the card hashes, or the kernel spreads them.
    unsigned affinities = 0;

    std::uint64_t clock_hertz;
    bool verbs_offers_real_time;
    prm::TimestampFormat rx_clock;
    prm::TimestampFormat tx_clock = prm::TimestampFormat::free_running;

private:
    void ask_verbs(const Context& context);
    void ask_firmware(const Context& context);
    void ask_about_pacing(const Context& context);
};

}  // namespace millrace::mlx5
