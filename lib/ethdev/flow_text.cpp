// Flow rules in words.
#include <millrace/detail/flow_rewriting.hpp>
#include <millrace/detail/text.hpp>

#include "port_state.hpp"

namespace millrace {

namespace {

using detail::FieldBits;
using detail::FlowField;

template <typename Address>
std::string address_text(FieldBits bits) {
    Address address{};
    for (std::size_t i = address.bytes.size(); i-- > 0; bits >>= 8) address.bytes[i] = static_cast<std::uint8_t>(bits);
    return address.to_string();
}

std::string value_text(FlowField::Kind kind, FieldBits bits, bool hexadecimal) {
    if (kind == FlowField::Kind::mac) return address_text<MacAddress>(bits);
    if (kind == FlowField::Kind::ipv4) return address_text<Ipv4Address>(bits);
    if (kind == FlowField::Kind::ipv6) return address_text<Ipv6Address>(bits);
    const auto number = static_cast<std::uint64_t>(bits);
    return hexadecimal ? format("{:#x}", number) : format("{}", number);
}

std::string field_text(const FlowField& field, const flow::Item& item) {
    const FieldBits all = ~FieldBits{0} >> (128 - field.width);
    const auto [first, last, mask] = field.load != nullptr ? field.load(item) : detail::FieldMatch{};
    const bool is_type = field.width == 16 && (field.name.ends_with("type") || field.name == "protocol");
    const auto part = [&](const char* relation, FieldBits bits, bool hexadecimal) {
        return format(" {} {} {}", field.name, relation, value_text(field.kind, bits, hexadecimal));
    };
    if ((mask & all) == 0) return {};
    if (first == last && (mask & all) == all) return part("is", first, is_type);
    return part("spec", first, first == last) + (first != last ? part("last", last, false) : "") +
           part("mask", mask & all, true);
}

std::string item_text(const flow::Item& item) {
    std::string text{name_of(item)};
    for (const FlowField& field : detail::flow_headers()[item.index()].fields) text += field_text(field, item);
    const std::string key =
        detail::is<flow::Gre>(item) ? field_text(detail::flow_header("gre_key").fields[0], item) : "";
    return key.empty() ? text : text + " / gre_key" + key;
}

std::string field_name(flow::Field field) {
    const detail::WritableField& known = detail::describe(field);
    if (field >= flow::Field::first_tag)
        return format("tag {}", static_cast<unsigned>(field) - static_cast<unsigned>(flow::Field::first_tag));
    return std::string{known.name.empty() ? known.setter.substr(known.setter.find("set_") + 4) : known.name};
}

std::string queue_text(unsigned queue) {
    if (queue < detail::first_hairpin_queue) return format("{}", queue);
    return queue < detail::first_attached_queue ? format("hairpin{}", queue - detail::first_hairpin_queue)
                                                : format("attachment{}", queue - detail::first_attached_queue);
}

std::string bytes_text(std::span<const std::uint8_t> bytes) {
    std::string text;
    for (const std::uint8_t byte : bytes) text += format("{:02x}", byte);
    return text;
}

/// What follows an action's name.
struct Settings {
    std::string operator()(const auto& /*bare*/) const { return {}; }
    std::string operator()(const flow::Queue& queue) const { return " index " + queue_text(queue.index); }
    std::string operator()(const flow::Mirror& mirror) const { return " to queue " + queue_text(mirror.queue.index); }
    std::string operator()(const flow::Jump& jump) const { return format(" group {}", jump.group); }
    std::string operator()(const flow::ToVport& to) const { return format(" number {}", to.vport); }
    std::string operator()(const flow::Mark& mark) const { return format(" id {}", mark.id); }
    std::string operator()(const flow::Count& count) const {
        return count.shared ? format(" in shared counter {}", *count.shared) : "";
    }
    std::string operator()(const flow::Age& age) const {
        return format(" timeout {}", std::chrono::duration<double>{age.timeout}.count());
    }
    std::string operator()(const flow::Rss& rss) const {
        std::string queues;
        for (const unsigned queue : rss.queues) queues += format(" {}", queue_text(queue));
        return format("{} types {} end{}{}", rss.inner ? " level 2" : "", to_string(rss.types),
                      queues.empty() ? "" : " queues" + queues + " end",
                      rss.symmetric ? " func symmetric_toeplitz" : "");
    }
    std::string operator()(const flow::Set& set) const {
        const detail::WritableField& field = detail::describe(set.field);
        const FieldBits all = ~FieldBits{0} >> (128 - field.width);
        const bool is_named = !field.setter.empty() && set.field < flow::Field::first_tag;
        return format(" {} {}{}", is_named ? std::string{field.parameter} : field_name(set.field) + " to",
                      value_text(field.kind, set.value.bits, set.field >= flow::Field::meta),
                      (set.mask.bits & all) == all ? "" : " mask " + value_text(field.kind, set.mask.bits & all, true));
    }
    std::string operator()(const flow::Add& add) const {
        return format(" {} by {}", field_name(add.field), add.amount);
    }
    std::string operator()(const flow::Copy& copy) const {
        const auto place = [](flow::Field field, unsigned offset) {
            return field_name(field) + (offset != 0 ? format(" at bit {}", offset) : "");
        };
        return format(" {} to {} bits of {}", place(copy.to, copy.to_offset),
                      copy.bits != 0 ? copy.bits : detail::describe(copy.from).width,
                      place(copy.from, copy.from_offset));
    }
    std::string operator()(const flow::PushVlan& push) const {
        return format(" ethertype {:#x}{}{}", push.type, push.id ? format(" vid {}", *push.id) : "",
                      push.priority ? format(" pcp {}", *push.priority) : "");
    }
    std::string operator()(const flow::Encap& encap) const {
        return format(" {}{}", bytes_text(encap.headers), encap.replaces_ethernet ? " in place of Ethernet" : "");
    }
    std::string operator()(const flow::Decap& decap) const {
        return decap.ethernet.empty() ? "" : " and put on " + bytes_text(decap.ethernet);
    }
};

std::string line_for(Port::State& port, flow::Id id, detail::ReadSince since) {
    FlowRules::Entry& entry = port.rules.at(id);
    const std::optional<flow::Hits> hits = detail::action_in<flow::Count>(entry.rule) != nullptr
                                               ? port.rules.query(entry, since, false)
                                               : entry.on_card->hits(since);
    const bool aged = port.rules.ageing.aged().contains(id);
    return format(
        "  {}, priority {}: {}\n      {}{}\n", name_of_rule(id, entry.rule), entry.rule.priority, to_string(entry.rule),
        hits ? format("{} packets, {} bytes", hits->packets, hits->bytes) : "not counted", aged ? ", aged" : "");
}

std::string heading_for(const flow::Table& table, bool isolated) {
    if (table.transfer) {
        return format("Transfer group {}, where frames that no rule takes go {}:\n", table.group,
                      table.group == 0 ? "on to the kernel's switching" : "to the port for their source");
    }
    const char* const rest = table.direction == Direction::tx ? "are sent"
                             : table.group != 0               ? "are dropped"
                             : isolated                       ? "go to the kernel"
                                                              : "go to the port's filter, and then to the kernel";
    return format("{} group {}, where frames that no rule takes {}:\n",
                  table.direction == Direction::rx ? "Ingress" : "Egress", table.group, rest);
}

}  // namespace

std::string_view flow::name_of(const Item& item) noexcept { return detail::flow_headers()[item.index()].name; }

std::string_view flow::name_of(const Action& action) noexcept {
    constexpr std::string_view names[] = {
        "queue",        "rss",          "drop",        "send_to_kernel", "jump",         "mark",
        "flag",         "count",        "age",         "sample",         "modify_field", "modify_field",
        "modify_field", "of_push_vlan", "of_pop_vlan", "encap",          "decap",        "vport"};
    static_assert(std::size(names) == std::variant_size_v<Action>);
    const auto* const set = std::get_if<Set>(&action);
    const std::string_view setter = set != nullptr ? detail::describe(set->field).setter : "";
    return setter.empty() ? names[action.index()] : setter;
}

std::string flow::to_string(const Rule& rule) {
    std::string items, actions;
    for (const Item& item : rule.pattern) items += format("{}{}", items.empty() ? "" : " / ", item_text(item));
    for (const Action& action : rule.actions)
        actions += format("{}{}{}", actions.empty() ? "" : " / ", name_of(action), std::visit(Settings{}, action));
    return format("{} => {}", items.empty() ? "any frame" : items, actions.empty() ? "send" : actions);
}

std::string Port::dump_flow(flow::Id id) {
    const auto lock = state().lock_present();
    return heading_for(state_->rules.at(id).rule.table, state_->isolated) +
           line_for(*state_, id, std::chrono::steady_clock::now());
}

std::string Port::dump_flows() {
    const ControlMutex::LongLock lock{state().mutex};
    state_->require_present();
    const auto now = std::chrono::steady_clock::now();
    std::map<flow::Table, std::multimap<unsigned, flow::Id>> tables{{flow::Table{}, {}}};
    for (const auto& [id, entry] : state_->rules.all()) {
        const flow::Table& table = entry.rule.table;
        tables[table].emplace(entry.rule.priority, id);
        if (const auto* const jump = detail::action_in<flow::Jump>(entry.rule))
            tables[{table.direction, jump->group, table.transfer}];
    }
    std::string text;
    for (const auto& [table, rules] : tables) {
        text += heading_for(table, state_->isolated) + (rules.empty() ? "  no rules\n" : "");
        for (const auto& [priority, id] : rules) text += line_for(*state_, id, now);
    }
    return text;
}

}  // namespace millrace
