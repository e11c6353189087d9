// The flow commands. The grammar of their rules is in flow/.
#include "commands/commands.hpp"
#include "flow/syntax.hpp"

namespace millrace::testpmd {

namespace {

void refuse_lacking(std::string_view word) {
    if (word == "user_id")
        throw Error{ENOTSUP, "user_id is not supported", "name a rule by the number that flow create prints"};
    if (is_listed(word, "tunnel_set tunnel_match"))
        throw Error{ENOTSUP, format("{} needs tunnel offload, which is not supported", word),
                    "match with vxlan or gre"};
}

// Returns the priority.
unsigned read_attributes(Cursor& cursor) {
    for (unsigned priority = 0;;) {
        refuse_lacking(cursor.peek());
        const std::string_view word = cursor.choose({"ingress", "priority", "pattern", "group", "egress", "transfer"});
        if (word == "pattern") return priority;
        if (word == "priority") priority = cursor.number("priority", UINT32_MAX);
        if (word == "group" && cursor.number("group", UINT32_MAX) != 0) {
            throw Error{ENOTSUP, "groups above 0 are not supported", "order the rules by priority instead"};
        }
        if (word == "egress") throw Error{ENOTSUP, "egress rules are not supported", "give ingress"};
        if (word == "transfer")
            throw Error{ENOTSUP, "transfer rules are not supported", "give ingress, or use tc on the host"};
    }
}

flow::Rule read_rule(Words words, HashType usual_types) {
    Cursor cursor{words};
    flow::Rule rule{.priority = read_attributes(cursor)};
    rule.pattern = read_pattern(cursor);
    cursor.choose({"actions"});
    rule.actions = read_actions(cursor, usual_types);
    cursor.finish();
    return rule;
}

/// What is not supported is refused when the command runs.
auto syntax_of(auto read) {
    return [read](Words words) {
        try {
            read(words);
        } catch (const Error&) {
            return;
        }
    };
}

std::vector<flow::Id> read_ids(Words words) {
    Cursor cursor{words};
    std::vector<flow::Id> ids;
    do {
        refuse_lacking(cursor.peek());
        cursor.choose({"rule"});
        ids.push_back(cursor.number("rule", UINT32_MAX));
    } while (!cursor.at_end());
    return ids;
}

bool asks_for_group_0(Words words) {
    Cursor cursor{words};
    bool asked = cursor.at_end();
    while (!cursor.at_end()) {
        cursor.choose({"group"});
        asked |= cursor.number("group", UINT32_MAX) == 0;
    }
    return asked;
}

void create(TestPort& port, Args args) {
    print("Flow rule #{} created", port.create_flow(read_rule(args.rest, port.config().rss.types)));
}

void validate(TestPort& port, Args args) {
    port.validate_flow(read_rule(args.rest, port.config().rss.types));
    print("Flow rule validated");
}

void destroy(TestPort& port, Args args) {
    for (const flow::Id id : read_ids(args.rest)) {
        port.destroy_flow(id);
        print("Flow rule #{} destroyed", id);
    }
}

template <typename Part>
std::string names(const std::vector<Part>& parts) {
    std::string text;
    for (const Part& part : parts) text += format("{} ", flow::name_of(part));
    std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
    return text;
}

void list(TestPort& port, Args args) {
    std::multimap<unsigned, std::string> lines;
    for (const auto& [id, rule] : port.flows()) {
        std::string line =
            format("{}\t0\t{}\ti--\t{}=> {}", id, rule.priority, names(rule.pattern), names(rule.actions));
        line.pop_back();
        lines.emplace(rule.priority, std::move(line));
    }
    if (lines.empty() || !asks_for_group_0(args.rest)) return;
    print("ID\tGroup\tPrio\tAttr\tRule");
    for (const auto& [priority, line] : lines) print("{}", line);
}

void query(TestPort& port, Args args) {
    const flow::Hits hits = port.query_flow(args.number(1), !args[2].empty());
    print("COUNT:\n hits_set: 1\n bytes_set: 1\n hits: {}\n bytes: {}", hits.packets, hits.bytes);
}

void isolate(TestPort& port, Args args) {
    port.isolate(is_listed(args[1], "1 true yes Y on"));
    print("Ingress traffic on port {} is {} to the defined flow rules", port.id(),
          port.isolated() ? "now restricted" : "not restricted anymore");
}

}  // namespace

Commands flow_commands() {
    const auto check_rule = syntax_of([](Words words) { read_rule(words, HashType::ip); });
    return {
        {"flow create <port> ...",
         "add a rule: ingress [priority N] pattern eth / ipv4 / udp dst is 9 / end actions queue index 1 / end",
         on_ports(0, create), check_rule},
        {"flow validate <port> ...", "say whether flow create would take this rule", on_ports(0, validate), check_rule},
        {"flow destroy <port> ...", "remove rules: rule N [rule N]...", on_ports(0, destroy), syntax_of(read_ids)},
        {"flow flush <port>", "remove all rules", on_ports(0, [](TestPort& port, Args) { port.flush_flows(); })},
        {"flow list <port> ...", "list the rules, by priority: [group N]", on_ports(0, list), asks_for_group_0},
        {"flow query <port> <rule:0-4294967295> count [reset]", "show what a rule with the count action has taken",
         on_ports(0, query)},
        {"flow isolate <port> 0|1|false|true|no|yes|N|Y|off|on",
         "take only what rules name, and leave the rest to the kernel", on_ports(0, isolate)},
    };
}

}  // namespace millrace::testpmd
