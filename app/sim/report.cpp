#include "report.hpp"

#include <nlohmann/json.hpp>

#include "board/board.hpp"

namespace simcard {
namespace {

using Json = nlohmann::ordered_json;

Json entries_of(const Journal& journal) {
    Json entries = Json::array();
    for (unsigned index = 0; index < std::min<std::uint64_t>(journal.count(), Journal::capacity); ++index) {
        entries.push_back(journal[index]);
    }
    return entries;
}

/// An object of the counts that are not zero.
template <typename Count>
Json counts_by_name(std::span<const std::string_view> names, Count count) {
    Json counts = Json::object();
    for (unsigned index = 0; index < names.size(); ++index) {
        if (const std::uint64_t value = count(index); value != 0) counts[std::string{names[index]}] = value;
    }
    return counts;
}

Json describe(const Port& port) {
    const PortCounters& counters = port.counters;
    Json json{{"port", port.index}, {"wire", wire_names[static_cast<unsigned>(port.wire)]}};
    const std::initializer_list<std::pair<const char*, std::uint64_t>> numbers{
        {"rx_frames", counters.received.frames()},
        {"rx_bytes", counters.received.bytes()},
        {"tx_frames", counters.sent.frames()},
        {"tx_bytes", counters.sent.bytes()},
        {"delivered", counters.delivered},
        {"to_kernel", counters.to_kernel},
        {"from_kernel", counters.from_kernel},
        {"pause_frames", counters.pause_frames},
        {"doorbells", counters.doorbells},
        {"send_descriptors", counters.send_descriptors},
        {"send_descriptor_bytes", counters.send_descriptor_bytes},
        {"send_completions", counters.send_completions},
        {"receive_completions", counters.receive_completions},
        {"compressed_completions", counters.compressed_completions},
        {"compressed_sessions", counters.compressed_sessions},
        {"fillers", counters.fillers},
        {"error_completions", counters.error_completions},
        {"completion_events", counters.events},
        {"link_flaps", port.flaps}};
    for (const auto& [name, value] : numbers) json[name] = value;
    json["drops"] =
        counts_by_name(drop_names, [&](unsigned reason) -> std::uint64_t { return counters.drops[reason]; });
    return json;
}

}  // namespace

std::string make_report(int command_status) {
    Json report{{"model", model().name}, {"command_status", command_status}, {"ports", Json::array()}};
    for (const Port& port : board().used_ports()) report["ports"].push_back(describe(port));
    report["violation_count"] = board().violations.count();
    report["violations"] = entries_of(board().violations);
    report["refusal_count"] = board().refusals.count();
    report["refusals"] = entries_of(board().refusals);
    report["faults"] =
        counts_by_name(fault_names, [](unsigned kind) { return board().faults.struck(static_cast<Fault>(kind)); });
    report["objects_alive"] =
        counts_by_name(kind_names, [](unsigned kind) -> std::uint64_t { return board().alive[kind]; });
    return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace simcard
