// What a driver implements to offer flow rules, and what ethdev lends it for that.
#pragma once

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/flow.hpp>

namespace millrace::detail {

/// ethdev has checked each rule's actions, and filled in the key and types of Rss. Rules outlast the queues.
class FlowDriver {
public:
    virtual ~FlowDriver() = default;

    /// Throws what create() would, and changes nothing.
    virtual void validate(const flow::Rule& rule) = 0;
    virtual void create(flow::Id id, const flow::Rule& rule) = 0;
    virtual void destroy(flow::Id id) = 0;
    /// Of a rule that counts, since its creation.
    virtual flow::Hits hits(flow::Id id) = 0;
};

void check_priority(unsigned priority);
/// Throw a RuleError whose cause begins such as "item 2 (udp) ".
[[noreturn]] void refuse_item(const flow::Pattern& pattern, std::size_t index, int number, const std::string& cause,
                              const std::string& remedy);
[[noreturn]] void refuse_action(const flow::Rule& rule, std::size_t index, int number, const std::string& cause,
                                const std::string& remedy);

/// Only UDP, so that the routers' queries to the group still reach the kernel. Refuses what is no multicast group.
flow::Pattern pattern_of(const flow::Group& group);
/// The kernel keeps `interface` in the group, by IGMP or MLD, until the result is closed.
FileDescriptor join_group(const flow::Group& group, const std::string& interface);

}  // namespace millrace::detail
