// What a driver implements to offer flow rules, and what ethdev lends it for that.
#pragma once

#include <millrace/flow.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// The queues of attachments are numbered from here up, past any that a port can be configured with. Those of hairpins
/// must fit flow::Rss, so their numbers are used again.
inline constexpr unsigned first_hairpin_queue = 1U << 15, first_attached_queue = 1U << 16;

/// The card's counters are read many at once, so one reading serves all who ask for no later time.
using ReadSince = std::chrono::steady_clock::time_point;

/// A counter that rules share. It outlasts them.
class CounterDriver {
public:
    virtual ~CounterDriver() = default;

    virtual flow::Hits hits(ReadSince since) = 0;
};

/// A rule on the card, until it is destroyed. It outlasts the port's own queues, but goes before an attachment's.
class RuleDriver {
public:
    virtual ~RuleDriver() = default;

    /// Since its creation. A rule with Count or Age has them, and others may.
    virtual std::optional<flow::Hits> hits(ReadSince since) = 0;
};

/// ethdev has checked each rule's priority and actions, and filled in its name and the key and types of Rss.
class FlowDriver {
public:
    virtual ~FlowDriver() = default;

    /// Throws what create() would, and changes nothing.
    virtual void validate(const flow::Rule& rule) = 0;
    /// `shared` is the counter that its Count names, or null.
    virtual std::unique_ptr<RuleDriver> create(const flow::Rule& rule, CounterDriver* shared) = 0;
    virtual std::unique_ptr<CounterDriver> create_counter() = 0;
    /// The card takes this UDP port for VXLAN, until the result goes.
    virtual std::shared_ptr<void> add_vxlan_port(std::uint16_t port) = 0;
};

template <typename... Kinds>
bool is(const auto& item_or_action) noexcept {
    return (std::holds_alternative<Kinds>(item_or_action) || ...);
}

/// The first of its kind, or null.
template <typename Kind>
const Kind* action_in(const flow::Rule& rule) noexcept {
    for (const flow::Action& action : rule.actions) {
        if (const auto* const found = std::get_if<Kind>(&action)) return found;
    }
    return nullptr;
}

/// The index of the first item that lies within a tunnel, which may be the pattern's size; or nothing, with no tunnel.
std::optional<std::size_t> start_of_inner(const flow::Pattern& pattern) noexcept;

/// Throw a RuleError whose cause begins such as "item 2 (udp) ".
[[noreturn]] void refuse_item(const flow::Pattern& pattern, std::size_t index, int number, const std::string& cause,
                              const std::string& remedy);
[[noreturn]] void refuse_action(const flow::Rule& rule, std::size_t index, int number, const std::string& cause,
                                const std::string& remedy);

}  // namespace millrace::detail
#pragma GCC visibility pop
