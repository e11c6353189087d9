// The actions of a rule, and their settings.
#include <millrace/detail/flow_driver.hpp>

#include "flow/syntax.hpp"
#include "hash_names.hpp"

namespace millrace::testpmd {

namespace {

constexpr std::string_view switching_actions = "pf vf phy_port";
constexpr std::string_view other_actions =
    "passthru meter* security indirect_list shared_indirect conntrack* color quota_* skip_cman jump_to_table_index "
    "nat64 "
    "mac_swap ipv6_ext_* of_set_mpls_ttl of_dec_* of_set_nw_ttl of_copy_* of_pop_mpls of_push_mpls age_update prog";

void refuse_lacking(std::string_view word) {
    const auto refuse = [&](const char* reason, const char* remedy) {
        throw Error{ENOTSUP, format("the action {} {}", detail::printable(word), reason), remedy};
    };
    if (is_listed(word, switching_actions)) refuse("is not supported", "give represented_port, in a transfer rule");
    if (is_listed(word, other_actions)) refuse("is not supported", "do that on a core");
}

HashType read_types(Cursor& cursor) {
    for (HashType types = HashType::none;;) {
        if (std::ranges::count(detail::split(lacking_hash_names, '|'), cursor.peek()) != 0) {
            throw Error{ENOTSUP, format("the hash type {} is not supported", cursor.peek()), "give ip, tcp or udp"};
        }
        const HashName* const named = cursor.choose_from(hash_names, {"end"});
        if (named == nullptr) return types == HashType::none ? HashType::ip : types;
        types = types | named->types;
    }
}

std::uint16_t queue_number(std::size_t index, const ActionContext& context) {
    const std::size_t hairpin = index - context.polled_queues;
    if (hairpin < context.hairpins.size()) return context.hairpins[hairpin];
    if (index < detail::first_hairpin_queue) return index;
    throw Error{EINVAL, format("the port has no queue {}", index), "see: show config rxtx"};
}

flow::Mirror read_mirror(Cursor& cursor, const ActionContext& context) {
    std::uint32_t ratio = 0, index = 0;
    for (std::string_view word; (word = cursor.choose({"/", "ratio", "index"})) != "/";)
        (word == "ratio" ? ratio : index) = cursor.number(word, word == "ratio" ? UINT32_MAX : FlowSettings::lists - 1);
    if (ratio != 1)
        throw Error{ENOTSUP, format("the action sample cannot have the ratio {}", ratio),
                    "give ratio 1, and all frames are copied"};
    if (const auto queue = context.settings.samples[index]) return {{queue_number(*queue, context)}};
    throw Error{EINVAL, format("there are no sample actions {}", index),
                format("first type: set sample_actions {} queue index N / end", index)};
}

flow::Count read_indirect(Cursor& cursor, const ActionContext& context) {
    const std::uint64_t number = cursor.number("id", UINT32_MAX);
    cursor.choose({"/"});
    if (const auto found = context.counters.find(number); found != context.counters.end()) return {found->second};
    throw Error{ENOENT, format("the port has no indirect action {}", number), "see: help flow indirect_action"};
}

flow::Rss read_rss(Cursor& cursor, const ActionContext& context) {
    flow::Rss rss{.types = context.usual_types};
    std::optional<std::size_t> key_length;
    for (std::string_view word;
         (word = cursor.choose({"/", "queues", "types", "key", "key_len", "func", "level"})) != "/";) {
        if (word == "types") rss.types = read_types(cursor);
        if (word == "key") rss.key = read_bytes(cursor, "key");
        if (word == "key_len") key_length = cursor.number("length", UINT8_MAX);
        if (word == "func" && is_listed(cursor.peek(), "simple_xor symmetric_toeplitz_sort")) {
            throw Error{ENOTSUP, format("the hash function {} is not supported", cursor.peek()),
                        "give toeplitz or symmetric_toeplitz"};
        }
        if (word == "func")
            rss.symmetric = cursor.choose({"default", "toeplitz", "symmetric_toeplitz"}) == "symmetric_toeplitz";
        if (word == "level") rss.inner = cursor.number("level", 2) == 2;
        while (word == "queues" && !cursor.skip("end"))
            rss.queues.push_back(queue_number(cursor.number("queue", UINT16_MAX, {"end"}), context));
    }
    if (key_length == 0U) rss.key.clear();
    if (!rss.key.empty() && key_length.value_or(rss.key.size()) != rss.key.size()) {
        throw Error{EINVAL, format("the action rss has a key of {} bytes, and key_len {}", rss.key.size(), *key_length),
                    "leave key_len out"};
    }
    return rss;
}

flow::Action read_action(Cursor& cursor, std::string_view word, const ActionContext& context) {
    constexpr std::uint32_t longest_timeout = 0xffffff;
    if (word == "queue") return flow::Queue{queue_number(read_setting(cursor, "index", UINT16_MAX), context)};
    if (word == "rss") return read_rss(cursor, context);
    if (word == "jump") return flow::Jump{read_setting(cursor, "group", UINT32_MAX)};
    if (word == "mark") return flow::Mark{read_setting(cursor, "id", UINT32_MAX)};
    if (word == "age") return flow::Age{std::chrono::seconds{read_setting(cursor, "timeout", longest_timeout)}};
    if (word == "sample") return read_mirror(cursor, context);
    if (word == "indirect") return read_indirect(cursor, context);
    if (word == "represented_port" || word == "port_representor" || word == "port_id") {
        const char* const field = word == "port_id" ? "id" : word == "port_representor" ? "port_id" : "ethdev_port_id";
        return flow::ToVport{context.vport_for(word, read_setting(cursor, field, UINT16_MAX))};
    }
    if (word == "count") {
        read_setting(cursor, "identifier", UINT32_MAX);  // each rule has its own counter, as in DPDK
        return flow::Count{};
    }
    cursor.choose({"/"});
    return word == "drop" ? flow::Action{flow::Drop{}} : word == "flag" ? flow::Action{flow::Flag{}} : flow::ToKernel{};
}

}  // namespace

std::uint16_t ActionContext::vport_for(std::string_view word, unsigned port) const {
    const auto found = switch_ports.find(port);
    if (found != switch_ports.end())
        return word == "port_representor" ? found->second.manager_vport : found->second.vport;
    if (switch_ports.empty())
        throw Error{ENOTSUP, format("{} needs a port in switchdev mode", word),
                    "set that with: devlink dev eswitch set"};
    throw Error{EINVAL, format("port {} is not on this port's switch", port), "see: show port info all"};
}

std::uint32_t read_setting(Cursor& cursor, std::string_view name, std::uint32_t most) {
    std::uint32_t value = 0;
    while (cursor.choose({"/", name}) == name) value = cursor.number(name, most);
    return value;
}

std::vector<std::uint8_t> read_bytes(Cursor& cursor, const char* what) {
    return cursor.value({format("<{}>", what)}, [&](std::string_view digits) {
        if (digits.starts_with("0x")) digits.remove_prefix(2);
        std::vector<std::uint8_t> bytes;
        for (std::size_t i = 0; i < digits.size() || bytes.empty(); i += 2) {
            const auto byte = detail::to_number(format("0x{}", digits.substr(i, 2)));
            if (!byte || i + 2 > digits.size())
                throw Error{EINVAL, format("the {} is malformed", what), "give two hexadecimal digits for each byte"};
            bytes.push_back(*byte);
        }
        return bytes;
    });
}

std::vector<flow::Action> read_actions(Cursor& cursor, const ActionContext& context) {
    static const std::vector<std::string_view> rewriting = rewriting_actions();
    std::vector<std::string_view> words{"end",
                                        "queue",
                                        "rss",
                                        "drop",
                                        "send_to_kernel",
                                        "jump",
                                        "mark",
                                        "flag",
                                        "count",
                                        "indirect",
                                        "age",
                                        "sample",
                                        "void",
                                        "represented_port",
                                        "port_representor",
                                        "port_id"};
    words.insert(words.end(), rewriting.begin(), rewriting.end());
    for (detail::ActionList actions;;) {
        refuse_lacking(cursor.peek());
        const std::string_view word = cursor.choose(words);
        if (word == "end") return actions.finish();
        if (word == "void") {
            cursor.choose({"/"});
        } else if (std::ranges::count(rewriting, word) != 0) {
            read_rewriting(cursor, word, context.settings, actions);
        } else {
            actions.add(read_action(cursor, word, context));
        }
    }
}

}  // namespace millrace::testpmd
