#include "host/counters.hpp"

#include <map>

namespace millrace::mlx5 {

namespace {

constexpr std::chrono::seconds longest_unread{5};
constexpr unsigned attempts_to_settle = 3;
// Each takes a firmware command. A failed queue waits for the first few, and the port's lock is held for a step.
constexpr std::size_t bulks_at_once = 8, bulks_in_a_step = 64;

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

std::uint64_t MissedFrames::read_afresh() {
    last_read_ = std::chrono::steady_clock::now();
    missed_.update(source_());
    return missed_.total();
}

std::uint64_t MissedFrames::read() noexcept {
    try_to([this] { read_afresh(); });
    return missed_.total();
}

void MissedFrames::outrun_wrap() {
    if (std::chrono::steady_clock::now() - last_read_ > longest_unread) read();
}

void OutageLosses::settle(std::uint64_t unread_at_most) noexcept {
    const auto compare = [&] {
        const std::uint64_t steered = steered_();  // first, so that a later frame can only lower the result
        const std::uint64_t explained = accounted_() + unread_at_most;
        if (steered > explained) total_ = std::max(total_, steered - explained);
    };
    for (unsigned attempt = 0; attempt < attempts_to_settle && !try_to(compare); ++attempt) continue;
}

Counters::Counters(Backend& backend, const KernelPort& port, Steering& steering, const OutageLosses::Count& taken)
    : port_{port},
      steering_{steering},
      missed_{[&backend] { return backend.out_of_buffer(); }},
      missed_hairpins_{[&backend] { return backend.hairpin_out_of_buffer(); }},
      outages_{[&steering] { return steering.delivered().frames(); },
               [this, taken] { return missed_.read_afresh() + taken(); }},
      last_rule_counts_{steering.read_counts()} {}

void Counters::settle(std::uint64_t unread_at_most, std::size_t most_counters) noexcept {
    settling_ = false;
    if (!steering_.counts()) return;
    const auto read = [&] { settling_ = !steering_.delivered().read_due(most_counters); };
    for (unsigned attempt = 0; attempt < attempts_to_settle && !try_to(read); ++attempt) continue;
    outages_.settle(unread_at_most);
}

void Counters::settle_outages(std::uint64_t unread_at_most) noexcept {
    steering_.delivered().outdate();
    settle(unread_at_most, bulks_at_once);
}

void Counters::go_on_settling(std::uint64_t unread_at_most) noexcept { settle(unread_at_most, bulks_in_a_step); }

void Counters::settle_outages_in_full() noexcept {
    steering_.delivered().outdate();
    settle(0, SIZE_MAX);
}

std::vector<NamedCounter> Counters::all() {
    static const auto names = counter_names();
    if (auto fresh = port_.statistics(); !fresh.empty()) last_statistics_ = std::move(fresh);
    std::vector<NamedCounter> counters{{"rx_out_of_buffer", missed_.read()},
                                       {"hairpin_out_of_buffer", missed_hairpins_.read()}};
    if (steering_.counts()) {
        try_to([this] { last_rule_counts_ = steering_.read_counts(); });
        counters.push_back({"rx_queue_down", outages_.total()});
        counters.insert(counters.end(), last_rule_counts_.begin(), last_rule_counts_.end());
    }
    std::vector<NamedCounter> of_members;
    for (std::size_t member = 0; member < last_statistics_.size(); ++member) {
        for (const auto& [kernels_name, value] : last_statistics_[member]) {
            const auto name = names.find(kernels_name);
            if (name == names.end()) continue;
            const auto sum = std::ranges::find(counters, name->second, &NamedCounter::name);
            (sum != counters.end() ? *sum : counters.emplace_back(NamedCounter{name->second, 0})).value += value;
            if (port_.is_bond()) of_members.push_back({format("member{}_{}", member, name->second), value});
        }
    }
    counters.insert(counters.end(), of_members.begin(), of_members.end());
    return counters;
}

}  // namespace millrace::mlx5
