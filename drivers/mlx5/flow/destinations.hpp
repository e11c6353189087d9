// The queues and groups that a port's rules can name, and the firmware objects that lead there.
#pragma once

#include "flow/rule_table.hpp"
#include "flow/shared_objects.hpp"

namespace millrace::mlx5 {

class Destinations {
public:
    /// A queue that is none of the port's own.
    struct Attached {
        NumberedQueue* queue;
        CounterSum* steered;  // unless null, it counts the frames sent there
        bool is_hairpin = false;
        bool up = true;
        /// Of a hairpin that sends on this same port: its send queue.
        std::optional<std::uint32_t> own_sender{};
    };

    Destinations(const Context& context, const Capabilities& capabilities, Backend& backend, CounterSum& misses)
        : context_{context}, capabilities_{capabilities}, backend_{backend}, misses_{misses} {}

    /// Null for one of the port's own.
    const Attached* find(unsigned queue) const noexcept;
    /// That of the rule's first queue.
    const Attached* find(const RuleActions& actions) const noexcept {
        return actions.queues.empty() ? nullptr : find(actions.queues.front());
    }

    std::shared_ptr<FlowTable> table(flow::Table which);
    /// All but the home. `name` is the rule's, for messages.
    Targets targets_for(const RuleActions& actions, flow::Table home, const std::string& name);

    /// While the port is started.
    std::vector<NumberedQueue*> polled;
    std::map<unsigned, Attached> attached;

private:
    using Bytes = std::vector<std::uint8_t>;
    using RssKey = std::tuple<std::vector<unsigned>, HashType, Bytes, Tunnels>;

    std::shared_ptr<RssContext> rss_context(const RssKey& key, const std::string& name);

    const Context& context_;
    const Capabilities& capabilities_;
    Backend& backend_;
    CounterSum& misses_;
    SharedObjects<flow::Table, FlowTable> tables_;
    SharedObjects<RssKey, RssContext> rss_contexts_;
    SharedObjects<std::pair<prm::TableType, Bytes>, devx::Object> modify_headers_;
    SharedObjects<std::pair<prm::ReformatType, Bytes>, devx::Object> reformats_;
};

}  // namespace millrace::mlx5
