// Every rule of a port, whatever kind of queue it names. The port's lock must be held.
#pragma once

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/detail/flow_driver.hpp>
#include <millrace/port.hpp>

#include "flow_ageing.hpp"

namespace millrace {

/// Its own, or "flow rule 7".
std::string name_of_rule(flow::Id id, const flow::Rule& rule);

class FlowRules {
public:
    struct Entry {
        flow::Rule rule;
        bool of_attachment;  ///< made by its take() or join()
        std::unique_ptr<detail::RuleDriver> on_card;
        detail::FileDescriptor membership{};
        flow::Hits zero{};
        /// Keeps it among those that age.
        std::shared_ptr<void> ageing{};
        /// Tells its shared counter that it is in use.
        std::shared_ptr<detail::CounterDriver> counter{};

        bool names_queue(unsigned queue) const noexcept;
    };
    struct Counter {
        std::shared_ptr<detail::CounterDriver> on_card;
        flow::Hits zero{};
    };

    explicit FlowRules(const Port::State& port) noexcept : port_{port} {}
    ~FlowRules() {
        destroy_if([](const Entry&) { return true; });
    }

    /// Throws if the device has no flow rules.
    detail::FlowDriver& driver() const;
    /// With a group, the kernel keeps up the membership for as long as the rule lasts.
    flow::Id create(const flow::Rule& rule, const flow::Group* group, bool of_attachment);
    Entry& at(flow::Id id);
    void destroy(flow::Id id);
    /// The newest first.
    void destroy_if(const auto& chosen) noexcept {
        for (auto next = entries_.end(); next != entries_.begin();) {
            if (chosen((--next)->second)) next = entries_.erase(next);
        }
    }
    const std::map<flow::Id, Entry>& all() const noexcept { return entries_; }
    /// Of a rule with Count.
    flow::Hits query(Entry& entry, detail::ReadSince since, bool reset);

    flow::CounterId create_counter();
    void destroy_counter(flow::CounterId id);
    bool has_counter(flow::CounterId id) const noexcept { return counters_.contains(id); }
    Counter& counter(flow::CounterId id);

    FlowAgeing ageing;
    std::map<std::uint16_t, std::shared_ptr<void>> vxlan_ports;

private:
    const Port::State& port_;
    std::map<flow::CounterId, Counter> counters_;
    std::uint64_t counters_made_ = 0;
    std::map<flow::Id, Entry> entries_;
    flow::Id next_id_ = 0;
};

}  // namespace millrace
