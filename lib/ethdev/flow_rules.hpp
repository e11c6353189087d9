// Every rule of a port, whatever kind of queue it names. The port's lock must be held.
#pragma once

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/detail/flow_driver.hpp>
#include <millrace/port.hpp>

namespace millrace {

class FlowRules {
public:
    struct Entry {
        flow::Rule rule;
        bool of_attachment;  ///< made by its take() or join()
        std::unique_ptr<detail::RuleDriver> on_card;
        detail::FileDescriptor membership{};
        flow::Hits zero{};

        bool names_queue(unsigned queue) const noexcept;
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

private:
    const Port::State& port_;
    std::map<flow::Id, Entry> entries_;
    flow::Id next_id_ = 0;
};

}  // namespace millrace
