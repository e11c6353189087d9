// Where steering sends one frame. It is worked out first, and followed only once the frame can go.
#pragma once

#include <deque>

#include "engine/function.hpp"

namespace simcard {

struct ParsedFrame {
    ParsedFrame(Bytes frame, const Parser& parser)
        : bytes{frame}, headers{frame, parser}, key{make_match_key(frame, headers)} {}

    Registers registers() const;
    void set_registers(const Registers& registers);

    Bytes bytes;
    Headers headers;
    MatchKey key;
    std::uint32_t register_b = 0;  // the others are in the key
};

class Route {
public:
    enum class Verdict : std::uint8_t { taken, dropped, missed };
    struct Target {
        Target(const Tir& chosen, const ParsedFrame& frame, std::uint32_t tag)
            : tir{chosen},
              arrival{frame.bytes, frame.headers, tag, frame.register_b},
              queue{tir.choose_queue(arrival)} {}

        const Tir& tir;
        Arrival arrival;
        Receiver& queue;
    };

    explicit Route(const Parser& parser) : parser_{parser} {}

    void clear();
    /// A changed frame, which lasts until clear().
    ParsedFrame& keep(std::vector<std::uint8_t> bytes);
    /// Follows the tables from `table` on, and adds the destinations and counters of the entries that match.
    Verdict walk(const FlowTable* table, const ParsedFrame& frame) {
        const ParsedFrame* changing = &frame;
        return walk(table, changing);
    }
    /// The same, and leaves `frame` as the entries have rewritten it.
    Verdict walk(const FlowTable* table, const ParsedFrame*& frame, std::uint32_t tag = 0, unsigned passed = 0);
    /// Adds the way through a function's receive tables, which starts in those of `lag_master` if there is one.
    void enter(Function& function, const ParsedFrame& frame, Function* lag_master = nullptr);
    void drop(Drop reason) { drops_.push_back(reason); }
    /// `sender` is null for a frame from the wire.
    void follow(Port& port, const TransportDomain* sender, std::int64_t time = 0);

    std::vector<Target> targets;
    std::vector<std::uint16_t> vports;

private:
    struct Visit {
        Function& function;
        Bytes frame;
        bool missed;
    };
    struct Kept {
        Kept(std::vector<std::uint8_t> own, const Parser& parser) : bytes{std::move(own)}, frame{bytes, parser} {}
        std::vector<std::uint8_t> bytes;
        ParsedFrame frame;
    };

    const ParsedFrame& rewrite(const ParsedFrame& frame, const Rewrites& rewrites);

    const Parser& parser_;
    const FlowTable* behind_lag_demux_ = nullptr;
    std::vector<std::pair<FlowCounters::Count*, std::size_t>> counts_;
    std::vector<Visit> visits_;
    std::vector<Drop> drops_;
    std::deque<Kept> kept_;
};

}  // namespace simcard
