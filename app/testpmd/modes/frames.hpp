// What the modes do to a single packet. None of it needs a port, and all of it is safe on any bytes.
#pragma once

#include <millrace/headers.hpp>
#include <millrace/mbuf.hpp>
#include <millrace/port_config.hpp>

namespace millrace::testpmd {

/// Swaps the Ethernet addresses, the IP addresses and the TCP or UDP ports, which leaves every checksum right.
void swap_five_tuple(std::span<std::uint8_t> frame) noexcept;

/// Turns an ARP request, a neighbour solicitation or a ping, for any address, into its answer from `own`.
/// False, with the packet unchanged, for anything else.
bool answer(Mbuf& packet, const MacAddress& own) noexcept;

struct ChecksumSettings {
    /// What the card does; software does the rest.
    TxOffload offloads = TxOffload::none;
    bool parse_tunnel = false;
    bool rewrite_addresses = true;
    /// TCP payload bytes in a segment; 0 for no segmentation.
    std::uint16_t segment_size = 0;
    std::uint16_t tunnel_segment_size = 0;
    bool card_parses_geneve = false;
};

/// What software found wrong while it recomputed.
struct BadChecksums {
    bool ip = false, l4 = false, outer_ip = false, outer_l4 = false;
};

/// Recomputes the packet's checksums, or sets the flags that ask the card to, and to segment it.
BadChecksums redo_checksums(Mbuf& packet, const ChecksumSettings& settings) noexcept;

}  // namespace millrace::testpmd
