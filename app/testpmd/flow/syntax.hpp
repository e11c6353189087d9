// DPDK's grammar of flow rules. A SyntaxError is a malformed rule; an Error is a well-formed one that is not supported.
#pragma once

#include <millrace/detail/flow_rewriting.hpp>

#include "flow/cursor.hpp"
#include "flow/settings.hpp"

namespace millrace::testpmd {

/// What the words of a rule refer to.
struct ActionContext {
    const FlowSettings& settings;
    /// For an rss action that names no types.
    HashType usual_types = HashType::ip;
    /// As in DPDK, the hairpin queues are numbered on from the polled ones.
    std::size_t polled_queues = 0;
    std::vector<std::uint16_t> hairpins{};
    std::map<std::uint64_t, flow::CounterId> counters{};
    /// By port number, those on the same switch as the rule's port.
    std::map<unsigned, SwitchPort> switch_ports{};

    /// For represented_port, port_id or port_representor.
    std::uint16_t vport_for(std::string_view word, unsigned port) const;
};

/// From behind "pattern" to its "end".
flow::Pattern read_pattern(Cursor& cursor, const ActionContext& context);
/// The same words up to "end_set", as the bytes of those headers.
std::vector<std::uint8_t> read_headers(Cursor& cursor);
detail::FieldBits read_value(Cursor& cursor, std::string_view name, detail::FlowField::Kind kind, unsigned width);
/// Pairs of hexadecimal digits, with or without 0x.
std::vector<std::uint8_t> read_bytes(Cursor& cursor, const char* what);

/// From behind "actions" to its "end".
std::vector<flow::Action> read_actions(Cursor& cursor, const ActionContext& context);
/// Up to the slash. As in DPDK, a setting that is left out is 0.
std::uint32_t read_setting(Cursor& cursor, std::string_view name, std::uint32_t most);

/// The names of the actions that change a frame, and the reader of one from behind its name to its slash.
std::vector<std::string_view> rewriting_actions();
void read_rewriting(Cursor& cursor, std::string_view name, const FlowSettings& settings, detail::ActionList& actions);

/// From behind "set vxlan" and its like.
TunnelSettings read_tunnel(Cursor& cursor, bool tagged);

}  // namespace millrace::testpmd
