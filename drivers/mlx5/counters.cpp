#include "counters.hpp"

#include <map>

namespace millrace::mlx5 {

namespace {

constexpr std::chrono::seconds longest_unread{5};

// From the kernel's name to ours. DPDK lacks the pause and oversize counters.
std::map<std::string, std::string> counter_names() {
    std::map<std::string, std::string> names{
        {"rx_wqe_err", "rx_wqe_errors"},
        {"rx_crc_errors_phy", "rx_phy_crc_errors"},
        {"rx_in_range_len_errors_phy", "rx_phy_in_range_len_errors"},
        {"rx_symbol_err_phy", "rx_phy_symbol_errors"},
        {"rx_oversize_pkts_phy", "rx_phy_oversize_packets"},
        {"tx_errors_phy", "tx_phy_errors"},
    };
    for (const char* way : {"rx", "tx"}) {
        names[format("{}_discards_phy", way)] = format("{}_phy_discard_packets", way);
        names[format("{}_pause_ctrl_phy", way)] = format("{}_pause_frames", way);
        for (const char* unit : {"packets", "bytes"}) {
            names[format("{}_{}_phy", way, unit)] = format("{}_phy_{}", way, unit);
            for (const char* kind : {"unicast", "multicast", "broadcast"}) {
                names[format("{}_vport_{}_{}", way, kind, unit)] = format("{}_{}_{}", way, kind, unit);
            }
        }
    }
    for (unsigned priority = 0; priority < 8; ++priority) {
        for (const char* cause : {"buf", "cong"}) {
            const std::string name = format("rx_prio{}_{}_discard", priority, cause);
            names[name] = name + "_packets";
        }
    }
    return names;
}

}  // namespace

std::uint64_t MissedFrames::read() {
    last_read_ = std::chrono::steady_clock::now();
    try {
        missed_.update(source_());
    } catch (const Error& error) {
        if (!means_removed(error.code().value())) driver_log.warning("{}", error.what());
    }
    return missed_.total();
}

void MissedFrames::outrun_wrap() {
    if (std::chrono::steady_clock::now() - last_read_ > longest_unread) read();
}

std::vector<NamedCounter> Counters::all() {
    static const auto names = counter_names();
    if (auto fresh = port_.statistics(); !fresh.empty()) last_statistics_ = std::move(fresh);
    std::vector<NamedCounter> counters{{"rx_out_of_buffer", missed()}};
    for (const NamedCounter& counter : last_statistics_) {
        if (const auto name = names.find(counter.name); name != names.end())
            counters.push_back({name->second, counter.value});
    }
    return counters;
}

}  // namespace millrace::mlx5
