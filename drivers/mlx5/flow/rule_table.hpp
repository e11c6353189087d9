// Steering rules in the kernel's root table. A hit takes the frame; a miss leaves it to the kernel's interface.
#pragma once

#include <array>
#include <map>

#include "context.hpp"
#include "prm/match.hpp"

namespace millrace::mlx5 {

struct Match {
    using Bytes = std::array<std::uint8_t, prm::MatchParameters::size>;

    /// Requires the outer header's `field` to be `wanted`.
    template <typename T>
    void require(prm::Field<prm::MatchHeaders, T> field, std::type_identity_t<T> wanted) {
        outer(mask).set(field, static_cast<T>(field.max()));
        outer(value).set(field, wanted);
    }

    static prm::View<prm::MatchHeaders> outer(Bytes& bytes) {
        return prm::View<prm::MatchParameters>{bytes}.at(prm::MatchParameters::outer);
    }

    auto operator<=>(const Match&) const = default;

    unsigned priority = 0;  // 0 is first
    Bytes mask{};
    Bytes value{};
};

// ibv_destroy_flow is static in its header, so it cannot be part of a type that several files share.
int destroy_flow(ibv_flow* flow) noexcept;

class RuleTable {
public:
    using Matcher = Handle<mlx5dv_flow_matcher, mlx5dv_destroy_flow_matcher>;

    struct Rule {
        std::shared_ptr<Matcher> matcher;
        Handle<ibv_flow, destroy_flow> flow;
    };

    explicit RuleTable(const Context& context) : context_{context} {}

    /// The kernel takes the same match twice as a wish for two copies of each frame, so the caller must not repeat one.
    Rule add(const Match& match, std::span<mlx5dv_flow_action_attr> actions);

private:
    std::shared_ptr<Matcher> matcher_for(const Match& match);

    const Context& context_;
    std::map<std::pair<unsigned, Match::Bytes>, std::weak_ptr<Matcher>> matchers_;
};

}  // namespace millrace::mlx5
