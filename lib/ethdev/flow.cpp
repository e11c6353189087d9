// The words of flow rules: names, addresses and refusals.
#include <millrace/detail/flow_driver.hpp>
#include <millrace/detail/flow_fields.hpp>
#include <millrace/detail/text.hpp>

namespace millrace {

template <typename T>
flow::Masked<T> flow::Masked<T>::parse(std::string_view text) {
    const std::size_t slash = text.find('/');
    Masked field{T::parse(text.substr(0, slash))};
    if (slash == std::string_view::npos) return field;
    const std::size_t length = detail::parse_number("the length of a prefix", text.substr(slash + 1), 0, 8 * sizeof(T));
    for (std::size_t bit = length; bit < 8 * sizeof(T); ++bit) field.mask.bytes[bit / 8] &= ~(0x80U >> bit % 8);
    return field;
}

template struct flow::Masked<MacAddress>;
template struct flow::Masked<Ipv4Address>;
template struct flow::Masked<Ipv6Address>;

std::string_view flow::name_of(const Item& item) noexcept { return detail::flow_headers()[item.index()].name; }

std::string_view flow::name_of(const Action& action) noexcept {
    constexpr std::string_view names[] = {"queue", "rss", "drop", "send_to_kernel", "mark", "flag", "count"};
    static_assert(std::size(names) == std::variant_size_v<Action>);
    return names[action.index()];
}

void detail::refuse_item(const flow::Pattern& pattern, std::size_t index, int number, const std::string& cause,
                         const std::string& remedy) {
    throw flow::RuleError{flow::RuleError::Part::item, index, number,
                          format("item {} ({}) {}", index + 1, name_of(pattern[index]), cause), remedy};
}

void detail::refuse_action(const flow::Rule& rule, std::size_t index, int number, const std::string& cause,
                           const std::string& remedy) {
    throw flow::RuleError{flow::RuleError::Part::action, index, number,
                          format("action {} ({}) {}", index + 1, name_of(rule.actions[index]), cause), remedy};
}

}  // namespace millrace
