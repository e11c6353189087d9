// The flow commands. The grammar of their rules is in flow/.
#include <fstream>

#include "commands/commands.hpp"
#include "flow/syntax.hpp"

namespace millrace::testpmd {

namespace {

void refuse_lacking_attribute(std::string_view word) {
    if (word == "user_id")
        throw Error{ENOTSUP, "user_id is not supported", "name a rule by the number that flow create prints"};
    if (is_listed(word, "tunnel_set tunnel_match"))
        throw Error{ENOTSUP, format("{} needs tunnel offload, which is not supported", word),
                    "match with vxlan or gre"};
}

flow::Rule read_attributes(Cursor& cursor) {
    bool ingress = false;
    for (flow::Rule rule;;) {
        refuse_lacking_attribute(cursor.peek());
        const std::string_view word = cursor.choose({"ingress", "priority", "pattern", "group", "egress", "transfer"});
        ingress |= word == "ingress";
        if (word == "pattern" && ingress && rule.table.direction == Direction::tx)
            throw Error{ENOTSUP, "a rule cannot be both ingress and egress", "create one of each"};
        if (word == "pattern") return rule;
        if (word == "priority") rule.priority = cursor.number("priority", UINT32_MAX);
        if (word == "group") rule.table.group = cursor.number("group", UINT32_MAX);
        if (word == "egress") rule.table.direction = Direction::tx;
        rule.table.transfer |= word == "transfer";
    }
}

flow::Rule read_rule(Words words, const ActionContext& context) {
    Cursor cursor{words};
    flow::Rule rule = read_attributes(cursor);
    rule.pattern = read_pattern(cursor, context);
    cursor.choose({"actions"});
    rule.actions = read_actions(cursor, context);
    cursor.finish();
    return rule;
}

flow::Rule rule_for(Testpmd& testpmd, const TestPort& port, Words words) {
    ActionContext context{
        testpmd.flow_settings, port.config().rss.types, port.queue_count(Direction::rx), {}, port.counters};
    for (const Hairpin& hairpin : port.hairpins) context.hairpins.push_back(hairpin.number());
    const std::optional<SwitchPort>& own = port.info().switch_port;
    for (const TestPort* each : testpmd.ports.all()) {
        const std::optional<SwitchPort>& other = each->info().switch_port;
        if (own && other && own->domain == other->domain) context.switch_ports[each->id()] = *other;
    }
    return read_rule(words, context);
}

std::vector<std::uint64_t> read_numbers(Words words) {
    Cursor cursor{words};
    std::vector<std::uint64_t> numbers;
    do {
        refuse_lacking_attribute(cursor.peek());
        cursor.choose({"rule"});
        numbers.push_back(cursor.number("rule", UINT32_MAX));
    } while (!cursor.at_end());
    return numbers;
}

/// None means all.
std::vector<unsigned> read_groups(Words words) {
    std::vector<unsigned> groups;
    for (Cursor cursor{words}; !cursor.at_end();) {
        cursor.choose({"group"});
        groups.push_back(cursor.number("group", UINT32_MAX));
    }
    return groups;
}

flow::Id id_of(const TestPort& port, std::uint64_t number) {
    if (const auto found = port.rule_ids.find(number); found != port.rule_ids.end()) return found->second;
    throw Error{ENOENT, format("port {} has no flow rule {}", port.id(), number),
                format("see: flow list {}", port.id())};
}

void create(Testpmd& testpmd, Args args) {
    TestPort& port = testpmd.ports.at(args.number(0));
    const std::uint64_t number = port.rule_ids.empty() ? 0 : port.rule_ids.rbegin()->first + 1;
    flow::Rule rule = rule_for(testpmd, port, args.rest);
    rule.name = format("flow rule {}", number);
    port.rule_ids.emplace(number, port.create_flow(rule));
    print("Flow rule #{} created", number);
}

void validate(Testpmd& testpmd, Args args) {
    const TestPort& port = testpmd.ports.at(args.number(0));
    port.validate_flow(rule_for(testpmd, port, args.rest));
    print("Flow rule validated");
}

void destroy(TestPort& port, Args args) {
    for (const std::uint64_t number : read_numbers(args.rest)) {
        port.destroy_flow(id_of(port, number));
        port.rule_ids.erase(number);
        print("Flow rule #{} destroyed", number);
    }
}

template <typename Part>
std::string names(const std::vector<Part>& parts) {
    std::string text;
    for (const Part& part : parts) text += format("{} ", flow::name_of(part));
    std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
    return text;
}

const char* attributes_of(const flow::Rule& rule) {
    return rule.table.transfer ? "--t" : rule.table.direction == Direction::rx ? "i--" : "-e-";
}

void list(TestPort& port, Args args) {
    const std::vector<unsigned> groups = read_groups(args.rest);
    const std::map<flow::Id, flow::Rule> rules = port.flows();
    std::multimap<std::pair<unsigned, unsigned>, std::string> lines;
    for (const auto& [number, id] : port.rule_ids) {
        const flow::Rule& rule = rules.at(id);
        if (!groups.empty() && std::ranges::count(groups, rule.table.group) == 0) continue;
        std::string line = format("{}\t{}\t{}\t{}\t{}=> {}", number, rule.table.group, rule.priority,
                                  attributes_of(rule), names(rule.pattern), names(rule.actions));
        line.pop_back();
        lines.emplace(std::pair{rule.table.group, rule.priority}, std::move(line));
    }
    if (lines.empty()) return;
    print("ID\tGroup\tPrio\tAttr\tRule");
    for (const auto& [order, line] : lines) print("{}", line);
}

void query(TestPort& port, Args args) {
    const flow::Hits hits = port.query_flow(id_of(port, args.number(1)), !args[2].empty());
    print("COUNT:\n hits_set: 1\n bytes_set: 1\n hits: {}\n bytes: {}", hits.packets, hits.bytes);
}

void query_age(TestPort& port, Args args) {
    const flow::Idleness idleness = port.query_age(id_of(port, args.number(1)));
    print("AGE:\n aged: {:d}\n sec_since_last_hit_valid: {:d}\n sec_since_last_hit: {}", idleness.aged, !idleness.aged,
          idleness.aged ? 0 : idleness.since_last_frame.count() / 1000);
}

void list_aged(TestPort& port, Args args) {
    const std::map<flow::Id, flow::Age> aged = port.aged_flows();
    print("Port {} total aged flows: {}", port.id(), aged.size());
    if (aged.empty()) return;
    const std::map<flow::Id, flow::Rule> rules = port.flows();
    print("{:20}\tID\tGroup\tPrio\tAttr", "Type");
    const auto destroyed = std::erase_if(port.rule_ids, [&](const auto& numbered) {
        const auto [number, id] = numbered;
        if (!aged.contains(id)) return false;
        print("{:20}\t{}\t{}\t{}\t{}\t", "Flow", number, rules.at(id).table.group, rules.at(id).priority,
              attributes_of(rules.at(id)));
        if (!args[1].empty()) port.destroy_flow(id);
        return !args[1].empty();
    });
    print("\n{} flows destroyed", destroyed);
}

void write_dump(const std::string& text, std::string_view file) {
    if (file.empty()) return print("{}Flow dump finished", text);
    std::ofstream output{std::string{file}};
    if (!(output << text << std::flush))
        throw Error::from_errno(errno, format("writing {}", file), "give a file that can be written");
    print("Flow dump finished");
}

void isolate(TestPort& port, Args args) {
    port.isolate(is_listed(args[1], "1 true yes Y on"));
    print("Ingress traffic on port {} is {} to the defined flow rules", port.id(),
          port.isolated() ? "now restricted" : "not restricted anymore");
}

}  // namespace

Commands flow_commands() {
    const auto check_rule = syntax_of([](Words words) { read_rule(words, {FlowSettings{}}); });
    return {
        {"flow create <port> ...",
         "add a rule: ingress|egress [group N] [priority N] pattern eth / ipv4 / udp dst is 9 / end actions queue "
         "index 1 / end",
         create, check_rule},
        {"flow validate <port> ...", "say whether flow create would take this rule", validate, check_rule},
        {"flow destroy <port> ...", "remove rules: rule N [rule N]...", on_ports(0, destroy), syntax_of(read_numbers)},
        {"flow flush <port>", "remove all rules", on_ports(0, [](TestPort& port, Args) { port.flush_rules(); })},
        {"flow list <port> ...", "list the rules, by priority: [group N]", on_ports(0, list), read_groups},
        {"flow query <port> <rule:0-4294967295> count [reset]", "show what a rule with the count action has taken",
         on_ports(0, query)},
        {"flow query <port> <rule:0-4294967295> age", "show how long a rule with the age action has been idle",
         on_ports(0, query_age)},
        {"flow aged <port> [destroy]", "list the rules that have aged", on_ports(0, list_aged)},
        {"flow dump <port> all [<file>]", "each table, its rules and their counts",
         on_ports(0, [](TestPort& port, Args args) { write_dump(port.dump_flows(), args[1]); })},
        {"flow dump <port> rule <rule:0-4294967295> [<file>]", "the same for one rule",
         on_ports(0,
                  [](TestPort& port, Args args) { write_dump(port.dump_flow(id_of(port, args.number(1))), args[2]); })},
        {"flow isolate <port> 0|1|false|true|no|yes|N|Y|off|on",
         "take only what rules name, and leave the rest to the kernel", on_ports(0, isolate)},
    };
}

}  // namespace millrace::testpmd
