// Where steering sends one frame. It is worked out first, and followed only once the frame can go.
#pragma once

#include <deque>

#include "engine/function.hpp"

namespace simcard {

struct ParsedFrame {
    explicit ParsedFrame(Bytes frame) : bytes{frame}, headers{frame}, key{make_match_key(frame, headers)} {}

    Bytes bytes;
    Headers headers;
    MatchKey key;
};

class Route {
public:
    enum class Verdict : std::uint8_t { taken, dropped, missed };
    struct Target {
        Target(const Tir& chosen, const ParsedFrame& frame, std::uint32_t tag)
            : tir{chosen}, arrival{frame.bytes, frame.headers, tag}, queue{tir.choose_queue(arrival)} {}

        const Tir& tir;
        Arrival arrival;
        ReceiveQueue& queue;
    };

    void clear();
    /// A changed frame, which lasts until clear().
    ParsedFrame& keep(std::vector<std::uint8_t> bytes);
    /// Follows the tables from `table` on, and adds the destinations and counters of the entries that match.
    Verdict walk(const FlowTable* table, const ParsedFrame& frame);
    /// Adds the way through a function's receive tables.
    void enter(Function& function, const ParsedFrame& frame);
    void drop(Drop reason) { drops_.push_back(reason); }
    /// `sender` is null for a frame from the wire.
    void follow(Port& port, const TransportDomain* sender);

    std::vector<Target> targets;
    std::vector<std::uint16_t> vports;

private:
    struct Visit {
        Function& function;
        Bytes frame;
        bool missed;
    };
    struct Kept {
        explicit Kept(std::vector<std::uint8_t> own) : bytes{std::move(own)} {}
        std::vector<std::uint8_t> bytes;
        ParsedFrame frame{bytes};
    };

    std::vector<std::pair<FlowCounter*, std::size_t>> counts_;
    std::vector<Visit> visits_;
    std::vector<Drop> drops_;
    std::deque<Kept> kept_;
};

}  // namespace simcard
