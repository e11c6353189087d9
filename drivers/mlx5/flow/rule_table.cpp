#include "flow/rule_table.hpp"

#include <algorithm>

namespace millrace::mlx5 {

namespace {

// mlx5dv_flow_match_parameters, with room for its flexible array.
struct Parameters {
    std::size_t size;
    Match::Bytes bytes;

    explicit Parameters(const Match::Bytes& given) : size{given.size()}, bytes{given} {}
    mlx5dv_flow_match_parameters* get() { return reinterpret_cast<mlx5dv_flow_match_parameters*>(this); }
};

std::uint8_t sections_in(const Match::Bytes& mask) {
    std::uint8_t sections = 0;
    for (std::size_t i = 0; i < mask.size(); ++i) {
        if (mask[i] != 0) sections |= 1U << i / prm::MatchParameters::section_size;
    }
    return sections;
}

}  // namespace

int destroy_flow(ibv_flow* flow) noexcept { return ibv_destroy_flow(flow); }

std::shared_ptr<RuleTable::Matcher> RuleTable::matcher_for(const Match& match) {
    std::weak_ptr<Matcher>& known = matchers_[{match.priority, match.mask}];
    if (auto matcher = known.lock()) return matcher;
    Parameters mask{match.mask};
    mlx5dv_flow_matcher_attr request{.type = IBV_FLOW_ATTR_NORMAL,
                                     .priority = static_cast<std::uint16_t>(match.priority),
                                     .match_criteria_enable = sections_in(match.mask),
                                     .match_mask = mask.get()};
    Matcher created{context_.require(mlx5dv_create_flow_matcher(context_.get(), &request), "creating a rule's mask")};
    auto matcher = std::make_shared<Matcher>(std::move(created));
    known = matcher;
    return matcher;
}

RuleTable::Rule RuleTable::add(const Match& match, std::span<mlx5dv_flow_action_attr> actions) {
    Rule rule{matcher_for(match)};
    Parameters value{match.value};
    rule.flow.reset(
        context_.require(mlx5dv_create_flow(rule.matcher->get(), value.get(), actions.size(), actions.data()),
                         "creating a steering rule"));
    return rule;
}

}  // namespace millrace::mlx5
