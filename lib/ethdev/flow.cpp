// What drivers and ethdev share about flow rules: addresses, tunnels and refusals.
#include <millrace/detail/flow_driver.hpp>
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

std::optional<std::size_t> detail::start_of_inner(const flow::Pattern& pattern) noexcept {
    using namespace flow;
    bool after_ip = false, after_transport = false;
    for (std::size_t i = 0; i < pattern.size(); ++i) {
        const Item& item = pattern[i];
        if (is<Ipv4, Ipv6>(item) && std::exchange(after_ip, true)) return i;
        if (is<Vxlan, Gre, Geneve, Gtp>(item) || (is<Mpls>(item) && after_transport)) return i + 1;
        after_transport |= is<Udp>(item);
    }
    return std::nullopt;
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
