// testpmd's own options: the words after "--". Commands go on to change some of them.
#pragma once

#include <map>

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
    Traffic traffic;
    unsigned verbose = 0;
    bool record_cycles = false;
    bool record_bursts = false;

    unsigned core_count() const { return cores.value_or(std::max<std::size_t>(lcores.size(), 1)); }
    /// The destination address of what is sent on that port.
    MacAddress peer(unsigned port) const;
};

struct PortOptions {
    static constexpr unsigned max_queues = 65535, max_descriptors = 1U << 24;

    unsigned rx_queues = 1;
    unsigned tx_queues = 1;
    unsigned rx_descriptors = 1024;
    unsigned tx_descriptors = 1024;
    std::optional<unsigned> mtu;
    RxOffload rx_offloads = RxOffload::none;
    std::optional<TxOffload> tx_offloads;
    std::optional<HashType> hash_types;
    bool isolate = false;
    bool start = true;
};

struct PoolOptions {
    std::optional<std::size_t> packets;
    unsigned cache_size = 250;
    unsigned buffer_bytes = PacketPoolConfig{}.buffer_bytes;
    /// Where a port's pool lies, if not on its own node.
    std::optional<int> socket;
    std::map<unsigned, int> port_sockets;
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
    bool interactive = false;
    bool auto_start = false;
    bool tx_first = false;
    bool help = false;
};

Options parse_options(std::span<const std::string> words);
std::string options_help();

}  // namespace millrace::testpmd
