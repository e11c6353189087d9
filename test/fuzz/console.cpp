// The targets for what a running testpmd is asked: commands, flow rules and telemetry requests.
#include <csignal>

#include <nlohmann/json.hpp>

#include <millrace/detail/text.hpp>

#include "commands/commands.hpp"
#include "console/script.hpp"
#include "flow/pattern.hpp"
#include "flow/rewriting.hpp"
#include "software/device.hpp"
#include "software/drivers.hpp"
#include "targets.hpp"
#include "telemetry/endpoints.hpp"
#include "telemetry/load.hpp"

using namespace millrace;
using namespace millrace::testpmd;

namespace fuzz {

namespace {

/// Carries nothing, but has every setting, and takes rules as far as the mlx5 driver's masks and modifications.
class Card final : public software::Device, detail::FlowDriver {
public:
    explicit Card(const DeviceRequest& request) : Device{"net_card", request} {
        info_.max_rx_queues = info_.max_tx_queues = 8;
        info_.max_rx_descriptors = info_.max_tx_descriptors = 128;
        info_.max_addresses = info_.max_vlans = 2;
        info_.rx_offloads = RxOffload::checksums | RxOffload::scatter | RxOffload::vlan_strip | RxOffload::vlan_filter;
        info_.rx_queue_offloads = RxOffload::checksums | RxOffload::vlan_strip;
        info_.tx_queue_offloads = info_.tx_offloads = TxOffload{0x186af};
        info_.hash_types = HashType::all;
        info_.rss_key_bytes = 4;
        info_.max_rss_table = 128;
    }

private:
    std::vector<std::uint8_t> default_rss_key() const override { return {1, 2, 3, 4}; }
    std::unique_ptr<software::Receiver> make_receiver(const software::QueueSetup& setup) override {
        return std::make_unique<software::Receiver>(setup, "none");
    }
    std::unique_ptr<software::Sender> make_sender(const software::QueueSetup& setup) override {
        return std::make_unique<software::Sender>(setup, "null");
    }

    FlowDriver* flows() noexcept override { return this; }
    void validate(const flow::Rule& rule) override {
        constexpr mlx5::TableAbilities tables{true, 16,   255,  true, 16,   true, true, true, true,
                                              true, true, true, true, true, true, true, true};
        constexpr mlx5::SteeringAbilities card{tables, tables, {}, nullptr, true, true, false, true, true, 128};
        for (const mlx5::Match& match : mlx5::translate(rule.pattern, card, rule.table)) {
            for (std::size_t i = 0; i < match.mask.size(); ++i)
                require((match.value[i] & ~match.mask[i]) == 0, "a value lies within its mask, as the kernel demands");
            require(mlx5::PackedMatch{match}.unpack() == match, "a match comes out as it was packed");
            require(mlx5::translate_rewriting(rule, match, card, false).on_send.empty(),
                    "only a hairpin has a send half");
        }
    }
    std::unique_ptr<detail::RuleDriver> create(const flow::Rule& rule, detail::CounterDriver* /*shared*/) override {
        struct Unhit final : detail::RuleDriver {
            std::optional<flow::Hits> hits(detail::ReadSince /*since*/) override { return flow::Hits{}; }
        };
        validate(rule);
        return std::make_unique<Unhit>();
    }
    std::unique_ptr<detail::CounterDriver> create_counter() override {
        struct Unhit final : detail::CounterDriver {
            flow::Hits hits(detail::ReadSince /*since*/) override { return {}; }
        };
        return std::make_unique<Unhit>();
    }
    std::shared_ptr<void> add_vxlan_port(std::uint16_t /*port*/) override { return nullptr; }
};

/// The signals stay with the fuzzer.
Input& no_input() {
    static Input input = [] {
        sigset_t before;
        pthread_sigmask(SIG_SETMASK, nullptr, &before);
        Input made;
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
        return made;
    }();
    return input;
}

/// A testpmd with one port, started.
struct Session {
    Session() { testpmd.ports.start(testpmd.ports.all()); }

    Testpmd testpmd{eal(),
                    {.forward = {.burst = 4},
                     .port = {.rx_queues = 2, .rx_descriptors = 2, .tx_descriptors = 2},
                     .pool = {.cache_size = 0, .buffer_bytes = {256}}},
                    no_input()};
};

/// Not those that read files, look at the bus, wait, start threads or outlast the session.
bool may_run(const Parsed& parsed) {
    const std::string_view syntax = parsed.command->syntax;
    if (syntax.starts_with("port attach")) return parsed.arguments[0].starts_with("net_");
    constexpr std::string_view harmless[] = {"help ",   "show ",       "clear ",      "set ",  "port ",    "flow ",
                                             "device ", "mcast_addr ", "mac_addr",    "vlan ", "rx_vlan ", "tx_vlan ",
                                             "csum ",   "tso|",        "read_clock ", "stop"};
    return !syntax.starts_with("set log ") &&
           std::ranges::any_of(harmless, [&](std::string_view start) { return syntax.starts_with(start); });
}

void check_hint(const SyntaxError& error, Words words) {
    const std::string hint = explain(error, words);
    require(error.position <= words.size(), "a mistake has a place in the line");
    require(hint.find("; ") != std::string::npos && !hint.ends_with(' '), "a mistake gets a hint:", hint);
    require(hint == detail::printable(hint), "a hint cannot drive the terminal:", hint);
    require(std::ranges::count(underline(error, words), '\n') == 1, "a mistake is underlined in two lines");
}

std::optional<Parsed> parse_line(Words words) {
    try {
        return find_command(words);
    } catch (const SyntaxError& error) {
        check_hint(error, words);
        next_words(all_commands(), words.first(error.position));
        return std::nullopt;
    }
}

bool run(const Parsed& parsed, std::optional<Session>& session) {
    for (const std::string_view value : parsed.arguments.values)
        require(value.find('\0') == std::string_view::npos, "no name is cut short on its way to the system");
    if (!may_run(parsed)) return true;
    if (!session) session.emplace();
    return accepts([&] { parsed.command->run(session->testpmd, parsed.arguments); });
}

}  // namespace

Eal& eal() {
    static Eal only{EalConfig{.memory_limit = 16 << 20,
                              .no_huge = true,
                              .no_pci = true,
                              .virtual_devices = {{"net_card0"}},
                              .no_telemetry = true,
                              .eal_arguments = {"program", "\"\xff\n"}}};
    static const Memory keeps_the_pages_mapped = only.allocate(1);
    return only;
}

// The input is a command file, but only a line that cannot be parsed ends it.
bool commands(std::string_view input) {
    std::optional<Session> session;
    bool accepted = true;
    for (const ScriptLine& line : split_script(input)) {
        const auto words = split_words(line.text);
        if (words.empty()) continue;
        const auto parsed = parse_line(words);
        if (!parsed) return false;
        accepted &= run(*parsed, session);
    }
    return accepted;
}

bool telemetry(std::string_view input) {
    using namespace millrace::telemetry;
    static const Session session;
    static LoadMeter meter;
    static std::list<Endpoint> endpoints;
    if (endpoints.empty()) {
        add_eal_endpoints(endpoints, eal(), meter);
        add_port_endpoints(endpoints, meter);
    }
    static const Endpoint echo{"/echo", "Says it back", [](std::string_view parameter) { return Value{parameter}; }};

    const std::string text = reply_to(input);
    const auto reply = nlohmann::json::parse(text, nullptr, false);
    require(reply.is_object() && reply.size() == 1, "a reply is a JSON object of one member:", text);
    require(text.size() <= longest_reply, "a reply fits a client's buffer");

    // Text reads back as it was, or with U+FFFD exactly if it is not UTF-8.
    using Handler = nlohmann::json::error_handler_t;
    const nlohmann::json given = input;
    const bool is_utf8 = given.dump(0, ' ', false, Handler::ignore) == given.dump(0, ' ', false, Handler::replace);
    require((nlohmann::json::parse(Value{input}.json()) == given) == is_utf8, "text stays text");
    return !reply.front().is_null();
}

}  // namespace fuzz

// In place of the real list, so that "port attach" can open nothing outside this process, and no socket is served.
std::span<const Driver* const> millrace::builtin_drivers() noexcept {
    static constexpr Driver card{"net_card", nullptr, software::probe<fuzz::Card>};
    static constexpr const Driver* drivers[] = {&card, &software::null_driver, &software::ring_driver};
    return drivers;
}
