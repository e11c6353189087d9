// Flow rules: which frames go where. A Port creates and destroys them.
//
//     port.create_flow({{flow::Ipv4{.destination = "10.0.0.2"}, flow::Udp{.destination_port = 9}}, {flow::Queue{3}}});
#pragma once

#include <millrace/error.hpp>
#include <millrace/flow_actions.hpp>

#pragma GCC visibility push(default)
namespace millrace::flow {

/// Where a rule lives. Frames start in group 0 of their direction, and reach the others by Jump.
struct Table {
    Direction direction = Direction::rx;
    unsigned group = 0;
    /// In the card's switch, which frames pass before they reach any port. Such a table's direction stays rx.
    bool transfer = false;

    auto operator<=>(const Table&) const = default;  // NOLINT(modernize-use-nullptr): the 0 is the compiler's own
};

struct Rule {
    /// In group 0, and in the others.
    static constexpr unsigned priorities = 4, priorities_in_other_groups = 65536;

    Pattern pattern{};
    /// They are carried out in order, except that the one which says where the frame goes comes last.
    std::vector<Action> actions{};
    /// Of the rules that match a frame, one with the lowest number takes it. All come before the port's ReceiveFilter.
    unsigned priority = 0;
    Table table{};
    /// For messages. Without one, it is called by its Id.
    std::string name{};
};

/// A port numbers its rules from 0 up, and never gives a number again.
using Id = std::uint64_t;

struct Hits {
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;
};

/// Of a rule with Age.
struct Idleness {
    std::chrono::milliseconds since_last_frame{};
    bool aged = false;
};

/// The UDP datagrams of an IPv4 or IPv6 multicast group.
struct Group {
    std::string address{};
    std::optional<std::uint16_t> port{};
    /// The one sender to listen to. Empty means any.
    std::string source{};
};

/// Why a rule was refused. The message names the part too.
class RuleError : public Error {
public:
    enum class Part : std::uint8_t { rule, priority, item, action, table };

    RuleError(Part at, std::size_t position, int number, const std::string& cause, const std::string& remedy = {})
        : Error{number, cause, remedy}, part{at}, index{position} {}

    Part part;
    /// In the pattern, or in the actions.
    std::size_t index;
};

/// As testpmd spells them: "ipv4", "queue".
std::string_view name_of(const Item& item) noexcept;
std::string_view name_of(const Action& action) noexcept;
/// Much as testpmd takes it: "eth / ipv4 dst is 10.0.0.2 => count / queue index 3".
std::string to_string(const Rule& rule);

}  // namespace millrace::flow
#pragma GCC visibility pop
