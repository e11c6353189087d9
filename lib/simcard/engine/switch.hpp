// A port's embedded switch, which joins the wire (the uplink), the physical function and the virtual ones.
#pragma once

#include "engine/intake.hpp"

namespace simcard {

/// Where a sent frame comes from.
struct Origin {
    const Tis* tis;
    std::uint32_t queue, metadata;
    std::int64_t time = 0;  // 0 for now
};

class Switch {
public:
    Switch(Port& own_port, Bus& bus, std::deque<Switch>& all);
    Switch(const Switch&) = delete;
    Switch& operator=(const Switch&) = delete;
    ~Switch();

    /// The route lasts until the next call of this or of send().
    Route& plan_from_wire(ParsedFrame& frame);
    void send(Function& from, Bytes frame, const Origin& origin);
    /// By its vhca_id, or null. Ports 0 and 1 are one card, and so on.
    const Function* on_this_card(unsigned id) const;
    /// In a LAG it may be the card's other one.
    Port& port_for(const Tis* tis) const;
    /// The port passes what the function with the largest MTU does.
    void set_mtu(Function& function, unsigned mtu);

    bool has_virtual_functions() const { return functions.size() > 1; }

    Port& port;
    Parser parser{model().processes_packets, model().parses_more_tunnels()};
    /// By vport number.
    std::deque<Function> functions;
    Intake intake{*this};
    /// On the first port of two that are bonded.
    std::optional<std::array<std::uint8_t, 8>> lag_context;

private:
    /// Leaves the vports in the route, and returns the frame as the FDB has rewritten it.
    const ParsedFrame& consult_fdb(ParsedFrame& frame, std::uint16_t source);
    void plan_to_vport(std::uint16_t number, const ParsedFrame& frame);
    /// Null if the frame goes no further.
    ParsedFrame* plan_from_vport(Function& from, Bytes frame);
    bool may_send(const Function& from, const Tis* tis) const;
    static bool loops_back(const Function& from, Bytes frame);

    /// After the function's send tables.
    void pass_on(Function& from, Bytes frame, const Origin& origin);

    std::deque<Switch>& all_;
    Route route_{parser};
};

}  // namespace simcard
