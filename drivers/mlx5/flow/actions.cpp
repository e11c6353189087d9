#include "flow/actions.hpp"

#include <millrace/detail/flow_driver.hpp>

#include "datapath/rx_fields.hpp"
#include "prm/contexts.hpp"

namespace millrace::mlx5 {

namespace {

// The tag 0 means that there is none, so a mark is stored one higher.
constexpr std::uint32_t max_mark = flag_only_tag - 2;

struct ActionTranslator {
    void add(const flow::Queue& queue) {
        actions.queues = {queue.index};
        actions.key.resize(prm::TirContext::rx_hash_toeplitz_key.count);
    }
    void add(const flow::Rss& rss) {
        actions.queues = {rss.queues.begin(), rss.queues.end()};
        actions.hashed = rss.types;
        actions.key = rss.key;
    }
    void add(const flow::Drop& /*unused*/) { actions.destination = RuleActions::Destination::drop; }
    void add(const flow::ToKernel& /*unused*/) { actions.destination = RuleActions::Destination::kernel; }
    void add(const flow::Flag& /*unused*/) { tag(flag_only_tag); }
    void add(const flow::Mark& mark) {
        if (mark.id > max_mark) {
            detail::refuse_action(rule, index, EINVAL,
                                  format("has the id {}, and the card's tags have 24 bits", mark.id),
                                  format("give {} at most", max_mark));
        }
        tag(mark.id + 1);
    }
    void add(const flow::Count& /*unused*/) {
        if (!has_devx) {
            detail::refuse_action(rule, index, ENOTSUP, "needs DevX, and this port uses Verbs",
                                  "leave it out, or allow DevX and do not give dv_flow_en=0");
        }
        actions.needs_counter = true;
    }
    void tag(std::uint32_t value) { actions.steps.push_back({.type = MLX5DV_FLOW_ACTION_TAG, .tag_value = value}); }

    const flow::Rule& rule;
    bool has_devx;
    std::size_t index = 0;
    RuleActions actions{};
};

}  // namespace

RuleActions translate_actions(const flow::Rule& rule, bool has_devx) {
    ActionTranslator translator{rule, has_devx};
    for (; translator.index < rule.actions.size(); ++translator.index)
        std::visit([&](const auto& action) { translator.add(action); }, rule.actions[translator.index]);
    return std::move(translator.actions);
}

}  // namespace millrace::mlx5
