// The actions of a rule, and their settings.
#include "flow/syntax.hpp"
#include "hash_names.hpp"

namespace millrace::testpmd {

namespace {

constexpr std::string_view rewriting_actions =
    "set_* of_* dec_* inc_* mac_swap modify_field vxlan_* nvgre_* l2_* mplso* raw_* ipv6_ext_* nat64";
constexpr std::string_view switching_actions = "port_id port_representor represented_port pf vf phy_port";
constexpr std::string_view other_actions =
    "passthru meter* security age* sample indirect* shared* conntrack* color quota_* skip_cman";

void refuse_lacking(std::string_view word) {
    const auto refuse = [&](const char* reason, const char* remedy) {
        throw Error{ENOTSUP, format("the action {} {}", detail::printable(word), reason), remedy};
    };
    if (is_listed(word, "jump jump_to_table_index"))
        refuse("needs groups above 0, which are not supported", "order the rules by priority instead");
    if (is_listed(word, rewriting_actions))
        refuse("rewrites headers, which is not supported", "change them in software");
    if (is_listed(word, switching_actions))
        refuse("needs a transfer rule, which is not supported", "use tc on the host");
    if (is_listed(word, other_actions))
        refuse("is not supported", "use queue, rss, drop, mark, flag, count or send_to_kernel");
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

std::vector<std::uint8_t> parse_key(std::string_view digits) {
    if (digits.starts_with("0x")) digits.remove_prefix(2);
    std::vector<std::uint8_t> key;
    for (std::size_t i = 0; i < digits.size() || key.empty(); i += 2) {
        const auto byte = detail::to_number(format("0x{}", digits.substr(i, 2)));
        if (!byte || i + 2 > digits.size())
            throw Error{EINVAL, "the key is malformed", "give two hexadecimal digits for each byte"};
        key.push_back(*byte);
    }
    return key;
}

flow::Rss read_rss(Cursor& cursor, HashType usual_types) {
    flow::Rss rss{.types = usual_types};
    std::optional<std::size_t> key_length;
    for (std::string_view word;
         (word = cursor.choose({"/", "queues", "types", "key", "key_len", "func", "level"})) != "/";) {
        if (word == "types") rss.types = read_types(cursor);
        if (word == "key") rss.key = cursor.value({"<key>"}, parse_key);
        if (word == "key_len") key_length = cursor.number("length", UINT8_MAX);
        if (word == "func" && is_listed(cursor.peek(), "simple_xor symmetric_toeplitz_sort")) {
            throw Error{ENOTSUP, format("the hash function {} is not supported", cursor.peek()),
                        "give toeplitz or symmetric_toeplitz"};
        }
        if (word == "func")
            rss.symmetric = cursor.choose({"default", "toeplitz", "symmetric_toeplitz"}) == "symmetric_toeplitz";
        if (word == "level" && cursor.number("level", UINT32_MAX) > 1) {
            throw Error{ENOTSUP, "the action rss cannot hash inner headers", "give level 0 or 1"};
        }
        while (word == "queues" && !cursor.skip("end"))
            rss.queues.push_back(cursor.number("queue", UINT16_MAX, {"end"}));
    }
    if (key_length == 0U) rss.key.clear();
    if (!rss.key.empty() && key_length.value_or(rss.key.size()) != rss.key.size()) {
        throw Error{EINVAL, format("the action rss has a key of {} bytes, and key_len {}", rss.key.size(), *key_length),
                    "leave key_len out"};
    }
    return rss;
}

// Up to the slash. As in DPDK, a setting that is left out is 0.
std::uint32_t read_setting(Cursor& cursor, std::string_view name, std::uint32_t most) {
    std::uint32_t value = 0;
    while (cursor.choose({"/", name}) == name) value = cursor.number(name, most);
    return value;
}

}  // namespace

std::vector<flow::Action> read_actions(Cursor& cursor, HashType usual_types) {
    std::vector<flow::Action> actions;
    for (;;) {
        refuse_lacking(cursor.peek());
        const std::string_view word =
            cursor.choose({"end", "queue", "rss", "drop", "send_to_kernel", "mark", "flag", "count", "void"});
        if (word == "end") return actions;
        if (word == "queue") {
            actions.emplace_back(flow::Queue{read_setting(cursor, "index", UINT16_MAX)});
        } else if (word == "rss") {
            actions.emplace_back(read_rss(cursor, usual_types));
        } else if (word == "mark") {
            actions.emplace_back(flow::Mark{read_setting(cursor, "id", UINT32_MAX)});
        } else if (word == "count") {
            read_setting(cursor, "identifier", UINT32_MAX);  // each rule has its own counter, as in DPDK
            actions.emplace_back(flow::Count{});
        } else {
            cursor.choose({"/"});
            if (word == "drop") actions.emplace_back(flow::Drop{});
            if (word == "send_to_kernel") actions.emplace_back(flow::ToKernel{});
            if (word == "flag") actions.emplace_back(flow::Flag{});
        }
    }
}

}  // namespace millrace::testpmd
