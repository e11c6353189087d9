// The fields that a rule can match: each one's name, its place in its header, and its member of a flow::Item.
// testpmd's grammar and rte_flow both give headers as they lie on the wire, and come by here.
#pragma once

#include <millrace/flow.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// Wide enough for any field.
using FieldBits = flow::Value::Bits;

/// A field matches from `first` to `last`, in the bits of `mask`.
struct FieldMatch {
    FieldBits first = 0;
    FieldBits last = 0;
    FieldBits mask = 0;
};

struct FlowField {
    enum class Kind : std::uint8_t { number, mac, ipv4, ipv6 };

    std::string_view name;  ///< testpmd's
    unsigned offset;        ///< in bits, counted as in a diagram of the header
    unsigned width;
    Kind kind = Kind::number;
    /// Null if it only gives one name to several of the fields that follow.
    void (*store)(flow::Item& item, const FieldMatch& match) = nullptr;
    FieldMatch (*load)(const flow::Item& item) = nullptr;
    bool takes_range = false;
    /// The mask that goes with a bare value.
    FieldBits usual_mask = ~FieldBits{0} >> (128 - width);
};

struct FlowHeader {
    std::string_view name;
    /// Of DPDK's item: the header, and in three cases some flags behind it.
    std::size_t bytes;
    /// 0 for what is no header.
    std::size_t bytes_on_wire;
    /// Without one, the fields belong to the GRE header before.
    std::optional<flow::Item> blank;
    std::span<const FlowField> fields;
};

/// The first are in the order of flow::Item.
std::span<const FlowHeader> flow_headers() noexcept;

/// What a HeaderMatch asks for cannot be matched.
struct FieldError : Error {
    FieldError(bool of_range, const std::string& cause, const std::string& remedy)
        : Error{ENOTSUP, cause, remedy}, is_range{of_range} {}

    bool is_range;  ///< or else it is the mask
};

struct HeaderMatch {
    explicit HeaderMatch(const FlowHeader& of) : header{of}, first(of.bytes), last(of.bytes), mask(of.bytes) {}
    explicit HeaderMatch(const flow::Item& item);

    /// A `last` of 0 makes no range.
    void set(const FlowField& field, const FieldMatch& match);
    void add_to(flow::Pattern& pattern) const;

    const FlowHeader& header;
    std::vector<std::uint8_t> first;
    std::vector<std::uint8_t> last;
    std::vector<std::uint8_t> mask;
};

/// By its name.
const FlowHeader& flow_header(std::string_view name) noexcept;

}  // namespace millrace::detail
#pragma GCC visibility pop
