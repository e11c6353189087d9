// What a driver implements to offer flow rules, and what ethdev lends it for that.
#pragma once

#include <millrace/flow.hpp>

#pragma GCC visibility push(default)
namespace millrace::detail {

/// The queues of attachments are numbered from here up, past any that a port can be configured with.
inline constexpr unsigned first_attached_queue = 1U << 16;

/// A rule on the card, until it is destroyed. It outlasts the port's own queues, but goes before an attachment's.
class RuleDriver {
public:
    virtual ~RuleDriver() = default;

    /// Of a rule that counts, since its creation.
    virtual flow::Hits hits() = 0;
};

/// ethdev has checked each rule's priority and actions, and filled in its name and the key and types of Rss.
class FlowDriver {
public:
    virtual ~FlowDriver() = default;

    /// Throws what create() would, and changes nothing.
    virtual void validate(const flow::Rule& rule) = 0;
    virtual std::unique_ptr<RuleDriver> create(const flow::Rule& rule) = 0;
};

/// Throw a RuleError whose cause begins such as "item 2 (udp) ".
[[noreturn]] void refuse_item(const flow::Pattern& pattern, std::size_t index, int number, const std::string& cause,
                              const std::string& remedy);
[[noreturn]] void refuse_action(const flow::Rule& rule, std::size_t index, int number, const std::string& cause,
                                const std::string& remedy);

}  // namespace millrace::detail
#pragma GCC visibility pop
