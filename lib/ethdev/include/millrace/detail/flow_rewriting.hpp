// DPDK's ways to say a rewriting, as flow::Action. testpmd's grammar and rte_flow both come by here.
#pragma once

#include <millrace/detail/flow_fields.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

struct WritableField {
    std::string_view name;  ///< in modify_field; empty if only `setter` names it
    unsigned width;
    FlowField::Kind kind = FlowField::Kind::number;
    /// The action that sets all of it, and the word before that one's value.
    std::string_view setter{};
    std::string_view parameter{};
};

/// In the order of flow::Field.
std::span<const WritableField> writable_fields() noexcept;
const WritableField& describe(flow::Field field) noexcept;

struct ModifyField {
    enum class Operation : std::uint8_t { set, add, subtract };

    /// Throws an Error if it cannot be done.
    flow::Action action() const;

    Operation operation = Operation::set;
    flow::Field to{};
    unsigned to_offset = 0;
    /// Without one, the source is `value`: all of the destination, as its header or item has it.
    std::optional<flow::Field> from{};
    unsigned from_offset = 0;
    std::array<std::uint8_t, 16> value{};
    unsigned width = 0;
};

/// The headers in a row, with their versions and the types that link them, and a TTL unless `keep_ttl`.
std::vector<std::uint8_t> assemble(std::span<const HeaderMatch> headers, bool keep_ttl);

/// raw_decap and raw_encap mean one thing together and another apart, and their sizes tell a tunnel from Ethernet.
class ActionList {
public:
    void add(flow::Action action);
    void raw_decap(std::size_t bytes);
    void raw_encap(std::vector<std::uint8_t> headers);
    /// Counts a raw_decap too.
    std::size_t size() const noexcept { return actions_.size(); }
    std::vector<flow::Action> finish();

private:
    void end_raw_decap();

    std::vector<flow::Action> actions_;
    std::optional<std::size_t> removed_;  // by a raw_decap that is the last action
};

}  // namespace millrace::detail
#pragma GCC visibility pop
