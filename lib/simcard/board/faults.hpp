// Misfortunes that strike at a chosen frame or command.
#pragma once

#include <array>
#include <string_view>

#include "board/sync.hpp"

namespace simcard {

enum class Fault : std::uint8_t { rx_error, tx_error, link_flap, remove, filler, command, registration, rx_discard };
inline constexpr std::array<std::string_view, 8> fault_names{"rx-error", "tx-error", "link-flap",    "remove",
                                                             "filler",   "command",  "registration", "rx-discard"};

class Faults {
public:
    /// `text` is KIND@N[,every=M][,port=P]. Throws an Error if it is not.
    void add(std::string_view text, unsigned port_count);
    /// Calls off those that are waiting.
    void clear();

    /// Counts one more occasion for a fault, and says whether it strikes. Faults that watch both directions keep
    /// a count for each, and strike when the first reaches N.
    bool strikes(Fault kind, unsigned port, bool sending = false) {
        return count_.load(std::memory_order_relaxed) != 0 && count_occasion(kind, port, sending);
    }
    std::uint64_t struck(Fault kind) const { return struck_[static_cast<unsigned>(kind)]; }

    bool knows_whose_commands = true;

private:
    struct Plan {
        Fault kind;
        int port = -1;  // any
        std::uint64_t next = 0, every = 0;
        std::array<std::uint64_t, 2> seen{};
    };
    bool count_occasion(Fault kind, unsigned port, bool sending);

    SharedMutex mutex_;
    std::atomic<unsigned> count_{0};
    std::array<Plan, 256> plans_{};
    std::array<Counter, fault_names.size()> struck_;
};

}  // namespace simcard
