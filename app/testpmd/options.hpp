// testpmd's own options: the words after "--". Commands go on to change some of them.
#pragma once

#include <map>

#include <millrace/detail/options.hpp>
#include <millrace/millrace.hpp>

#include "modes/stream.hpp"

namespace millrace::testpmd {

enum class Topology : std::uint8_t { paired, chained, loop };

struct ForwardOptions {
    const Mode* mode = &io_mode;
    Topology topology = Topology::paired;
    unsigned burst = 32;
    /// The first `cores` of `lcores` forward, on the first `port_count` of `ports`. An empty list means all.
    std::vector<unsigned> lcores;
    std::optional<unsigned> cores;
    std::vector<unsigned> ports;
    std::optional<unsigned> port_count;
    std::map<unsigned, MacAddress> peers;
    /// From a file, for the ports that `peers` lacks.
    std::vector<MacAddress> listed_peers;
    Traffic traffic;
    unsigned verbose = 0;
    bool record_cycles = false;
    bool record_bursts = false;
    /// Whether the frames of tx_first end with the run that sent them.
    bool flush_rx = true;

    unsigned core_count() const { return cores.value_or(std::max<std::size_t>(lcores.size(), 1)); }
    /// The destination address of what is sent on that port.
    MacAddress peer(unsigned port) const;
    bool has_peer(unsigned port) const { return peers.contains(port) || port < listed_peers.size(); }
    unsigned generated_length() const { return mode == &flowgen_mode ? traffic.flowgen_length() : traffic.length(); }
    /// Throws an Error if the mode cannot make frames of that length.
    void check_traffic() const;
};

struct PortOptions {
    static constexpr unsigned max_queues = 65535, max_descriptors = 1U << 24;

    /// Without them, one; or one for each of a port's capture files.
    std::optional<unsigned> rx_queues;
    std::optional<unsigned> tx_queues;
    unsigned rx_descriptors = 1024;
    unsigned tx_descriptors = 1024;
    std::optional<unsigned> mtu;
    RxOffload rx_offloads = RxOffload::none;
    std::optional<TxOffload> tx_offloads;
    std::optional<HashType> hash_types;
    bool allow_rss = true;
    bool always_hash = false;
    bool metadata = false;
    /// Without it, as in DPDK, that of one frame.
    std::optional<unsigned> max_lro_bytes;
    /// Of the parts of a received frame.
    std::vector<unsigned> split_lengths, split_offsets;
    /// How many ports share each receive queue; 0 for none.
    unsigned ports_that_share = 0;
    unsigned hairpins = 0;
    /// Where a port's hairpins send.
    enum class HairpinPeer : std::uint8_t { itself, next, pair } hairpin_peer = HairpinPeer::itself;
    bool isolate = false;
    bool start = true;
    bool flush_flows = true;
    bool check_link = true;
    bool print_link_events = true;
    bool print_aged_events = true;
};

struct PoolOptions {
    std::optional<std::size_t> packets;
    std::optional<std::size_t> grow_to;
    unsigned cache_size = 250;
    /// One pool for each. Those after the first take the later parts of split frames.
    std::vector<unsigned> buffer_bytes{static_cast<unsigned>(PacketPoolConfig{}.buffer_bytes)};
    /// Where a port's pool lies, if not on its own node.
    std::optional<int> socket;
    std::map<unsigned, int> port_sockets;
    /// The same, where a port need not exist.
    std::map<unsigned, int> optional_port_sockets;
};

struct ReportOptions {
    std::optional<std::chrono::duration<double>> period;
    bool json = false;
    bool hide_zero_xstats = false;
    std::vector<std::string> periodic_xstats;
};

struct Options {
    ForwardOptions forward;
    PortOptions port;
    PoolOptions pool;
    ReportOptions report;
    std::vector<std::string> command_files;
    std::optional<std::string> peers_file;
    bool interactive = false;
    bool auto_start = false;
    bool tx_first = false;
    bool help = false;
};

Options parse_options(std::span<const std::string> words);
std::string options_help();
/// What DPDK command lines carry that is needless here, gone from DPDK, or beyond us.
std::vector<detail::Option> foreign_options();

}  // namespace millrace::testpmd
