// The part of the card that the launcher and every process under it share: settings, ports and the record of events.
#pragma once

#include <sched.h>

#include <string>

#include <millrace/log.hpp>

#include "board/faults.hpp"
#include "board/model.hpp"
#include "board/port.hpp"

namespace simcard {

inline constexpr unsigned max_ports = 8;
inline constexpr unsigned uverbs_major = 231, uverbs_first_minor = 192;
/// Names the file that holds the Board.
inline constexpr const char* board_variable = "MILLRACE_SIM_BOARD";
inline constexpr millrace::log::Component logger{"sim", "millrace-sim"};

enum class Compression : std::uint8_t { never, always, mixed };
enum class Role : std::uint8_t { physical, untrusted_vf, trusted_vf };
/// Numbered as the rq_ts_format and sq_ts_format capabilities.
enum class ClockMode : std::uint8_t { free_running, real_time, both };

struct Settings {
    unsigned model_index = 2;
    unsigned port_count = 0;
    Role role = Role::physical;
    Compression compression = Compression::mixed;
    bool sessions_wrap = false, compress_errors = false;
    ClockMode clock = ClockMode::free_running;
    std::int64_t rollover = -1;  // nanoseconds from the first open to the end of a real-time second
    bool exact_doorbells = false, manual = false, awkward = false;
    bool evict_writes = false;
    std::uint64_t seed = 1;
    bool deny_devx = false, deny_net_raw = false, deny_uar_bf = false, deny_uar_nc = false, deny_interface = false;
    std::uint64_t memlock = UINT64_MAX;
    cpu_set_t cpus{};  // where card threads may run
    std::array<char, PATH_MAX> trace_path{};
};

enum class Kind : std::uint8_t {
    context,
    pd,
    uar,
    umem,
    mkey,
    transport_domain,
    tis,
    cq,
    rq,
    sq,
    rqt,
    tir,
    qp,
    queue_counter,
    flow_counter,
    eq,
    rmp,
    xrcd,
    xrc_srq,
    flow_table,
    flow_group,
    packet_reformat,
    modify_header,
    // The simulated kernel's own.
    matcher,
    flow,
    vxlan_port,
    rate_limit,
};
inline constexpr std::array<std::string_view, 27> kind_names{
    "context", "pd",         "uar",       "umem",       "mkey",       "transport_domain", "tis",           "cq",
    "rq",      "sq",         "rqt",       "tir",        "qp",         "queue_counter",    "flow_counter",  "eq",
    "rmp",     "xrcd",       "xrc_srq",   "flow_table", "flow_group", "packet_reformat",  "modify_header", "matcher",
    "flow",    "vxlan_port", "rate_limit"};
inline std::string_view name_of(Kind kind) { return kind_names[static_cast<unsigned>(kind)]; }

/// Counts all its entries, and keeps the first ones.
class Journal {
public:
    static constexpr unsigned capacity = 64;
    /// False once it is full.
    bool add(std::string_view text);
    std::uint64_t count() const { return count_; }
    std::string_view operator[](unsigned index) const { return entries_[index].data(); }

private:
    std::atomic<std::uint64_t> count_{0};
    std::array<std::array<char, 400>, capacity> entries_{};
};

struct Board {
    Settings settings;
    Faults faults;
    std::atomic<bool> removed{false};
    std::int64_t powered_on = now();
    std::atomic<std::int64_t> real_time_offset{0};  // from the monotonic clock; set at the first open
    std::atomic<std::int64_t> held_time{0};         // unless 0, it stands in for the monotonic clock
    Bell card_bell, launcher_bell;
    Counter launcher_rounds;
    std::atomic<int> trace_error{0};  // the errno value that ended the trace
    Journal violations, refusals;
    std::array<Counter, kind_names.size()> alive;
    std::array<Port, max_ports> ports;

    std::span<Port> used_ports() { return {ports.data(), settings.port_count}; }

    /// Both make it this process's board(), and throw an Error on failure.
    static void create(const std::string& path);
    static void attach(const std::string& path);
    static inline Board* instance = nullptr;
};

inline Board& board() { return *Board::instance; }
inline const Settings& settings() { return board().settings; }
inline const Model& model() { return models[settings().model_index]; }
/// What the card's clocks follow: the monotonic clock, until millrace_sim_advance() holds the time.
inline std::int64_t instant() {
    const std::int64_t held = board().held_time;
    return held != 0 ? held : now();
}

inline std::uint64_t guid_of(unsigned port) { return 0x020000fffe000001 + port; }
std::string pci_address(unsigned port);
std::string interface_name(unsigned port);
std::string firmware_version();
std::uint16_t pci_device_id();

}  // namespace simcard
