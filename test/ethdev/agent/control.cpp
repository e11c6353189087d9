// Operations that set a port up and ask about it.
#include <dlfcn.h>

#include <csignal>

#include "agent.hpp"

namespace agent {

namespace {

Json describe(const DeviceInfo& info) {
    return Json::object({{"name", info.name},
                         {"model", info.model},
                         {"firmware", info.firmware},
                         {"interface", info.interface},
                         {"max_rx_queues", info.max_rx_queues},
                         {"max_tx_queues", info.max_tx_queues},
                         {"max_rx_descriptors", info.max_rx_descriptors},
                         {"max_tx_descriptors", info.max_tx_descriptors},
                         {"min_mtu", info.min_mtu},
                         {"max_mtu", info.max_mtu},
                         {"max_segments", info.max_segments},
                         {"max_addresses", info.max_addresses},
                         {"max_rss_table", info.max_rss_table},
                         {"rx_offloads", to_string(info.rx_offloads)},
                         {"tx_offloads", to_string(info.tx_offloads)}});
}

Json describe(const std::optional<QueueError>& error) {
    if (!error) return {};
    return Json::object({{"direction", error->direction == Direction::rx ? "rx" : "tx"},
                         {"queue", error->queue},
                         {"syndrome", error->syndrome},
                         {"descriptor", error->descriptor}});
}

RssConfig read_rss(const Request& request) {
    return {static_cast<HashType>(request.number("types", static_cast<unsigned>(HashType::all))), request.bytes("key"),
            request.number("symmetric") != 0, request.numbers("table")};
}

Json open(State& state, const Request& request) {
    const unsigned id = request.number("port");
    Port& port = state.ports.emplace(id, state.devices.open(id)).first->second;
    port.on_event([&state, id](const PortEvent& event) {
        constexpr const char* kinds[] = {"link_up", "link_down", "removed", "queue_failed", "queue_recovered"};
        const std::lock_guard lock{state.events_mutex};
        state.events[id].push_back(
            Json::object({{"kind", kinds[static_cast<int>(event.kind)]}, {"error", describe(event.error)}}));
    });
    return describe(port.info());
}

Json configure(State& state, const Request& request) {
    state.port(request).configure({.pool = state.receive_pool.value(),
                                   .promiscuous = request.number("promiscuous") != 0,
                                   .rx_queues = request.optional("rx_queues"),
                                   .tx_queues = request.optional("tx_queues"),
                                   .rx_descriptors = request.optional("rx_descriptors").value_or(512),
                                   .tx_descriptors = request.optional("tx_descriptors").value_or(512),
                                   .mtu = request.optional("mtu"),
                                   .rx_offloads = static_cast<RxOffload>(request.number("rx_offloads")),
                                   .tx_offloads = static_cast<TxOffload>(request.number("tx_offloads")),
                                   .rss = read_rss(request),
                                   .waitable = request.number("waitable") != 0});
    return {};
}

Json config(State& state, const Request& request) {
    const PortConfig config = state.port(request).config();
    return Json::object({{"rx_queues", *config.rx_queues},
                         {"rx_descriptors", config.rx_descriptors},
                         {"tx_descriptors", config.tx_descriptors},
                         {"key", Json::hex(config.rss.key)},
                         {"table", Json::array({config.rss.table.begin(), config.rss.table.end()})}});
}

Json set_filter(State& state, const Request& request) {
    ReceiveFilter filter{request.number("promiscuous") != 0, request.number("all_multicast") != 0};
    for (const std::string& address : request.list("addresses")) filter.addresses.push_back(MacAddress::parse(address));
    filter.vlans = request.numbers("vlans");
    state.port(request).set_filter(filter);
    return {};
}

Json link(State& state, const Request& request) {
    const Link link = state.port(request).link();
    return Json::object({{"up", link.up}, {"megabits", link.megabits}, {"full_duplex", link.full_duplex}});
}

// Each of these first sets what the request gives, if anything.

Json mac(State& state, const Request& request) {
    if (request.has("to")) state.port(request).set_mac_address(MacAddress::parse(request.text("to")));
    return state.port(request).mac_address().to_string();
}

Json mtu(State& state, const Request& request) {
    if (request.has("to")) state.port(request).set_mtu(request.number("to"));
    return state.port(request).mtu();
}

Json pause(State& state, const Request& request) {
    if (request.has("send")) {
        state.port(request).set_pause(
            {request.number("receive") != 0, request.number("send") != 0, request.number("autonegotiate") != 0});
    }
    const PauseSettings now = state.port(request).pause();
    return Json::object({{"receive", now.receive}, {"send", now.send}});
}

Json xstats(State& state, const Request& request) {
    std::vector<std::pair<std::string, Json>> members;
    for (const NamedCounter& counter : state.port(request).xstats()) members.emplace_back(counter.name, counter.value);
    return Json::object(members);
}

Json clock(State& state, const Request& request) {
    const PortClock clock = state.port(request).clock();
    const std::uint64_t stamp = request.number("stamp", clock.now);
    const std::chrono::nanoseconds system = clock.to_system_time(stamp).time_since_epoch();
    return Json::object(
        {{"real_time", clock.real_time}, {"nanoseconds", clock.to_nanoseconds(stamp)}, {"system", system.count()}});
}

Json events(State& state, const Request& request) {
    const std::lock_guard lock{state.events_mutex};
    return Json::array(state.events[request.number("port")]);
}

Json make_pool(State& state, const Request& request) {
    state.receive_pool.emplace(state.eal, PacketPoolConfig{.packets = request.number("packets"),
                                                           .buffer_bytes = request.number("buffer_bytes"),
                                                           .name = "receive pool"});
    return {};
}

Json buffers_out(State& state, const Request& /*request*/) {
    const auto out = [](const PacketPool& pool) { return static_cast<std::int64_t>(pool.size() - pool.available()); };
    return Json::object({{"send", out(state.send_pool)}, {"receive", out(state.receive_pool.value())}});
}

// In the ports' network namespace, which the test may not be in.
Json shell(State& /*state*/, const Request& request) {
    FILE* const pipe = popen(request.rest.c_str(), "r");
    if (pipe == nullptr) throw Error::from_errno(errno, "starting a shell");
    std::string output;
    for (int letter = 0; (letter = fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
    if (pclose(pipe) != 0) throw Error{EIO, format("{} failed: {}", request.rest, output)};
    return output;
}

Json fault(State& /*state*/, const Request& request) {
    const auto add = reinterpret_cast<int (*)(const char*)>(dlsym(RTLD_DEFAULT, "millrace_sim_fault"));
    if (add == nullptr || add(request.text("what").c_str()) != 0) throw Error{EINVAL, "the card took no such fault"};
    return {};
}

}  // namespace

#define DOES(...) [](State& state, const Request& request) { return __VA_ARGS__, Json{}; }
#define ANSWERS(...) [](State& state, const Request& request) { return Json{__VA_ARGS__}; }

Operations control_operations() {
    return {
        {"open", open},
        {"probe_again",
         [](State& state, const Request&) {
             return Json{state.devices_again.emplace(state.eal, builtin_drivers()).count()};
         }},
        {"close", DOES(state.ports.erase(request.number("port")))},
        {"configure", configure},
        {"config", config},
        {"start", DOES(state.port(request).start())},
        {"stop", DOES(state.port(request).stop())},
        {"start_queue", DOES(state.port(request).start_queue(request.direction(), request.number("queue")))},
        {"stop_queue", DOES(state.port(request).stop_queue(request.direction(), request.number("queue")))},
        {"burst_mode", ANSWERS(state.port(request).burst_mode(request.direction(), request.number("queue")))},
        {"last_error", ANSWERS(describe(state.port(request).last_error(request.direction(), request.number("queue"))))},
        {"set_filter", set_filter},
        {"set_promiscuous", DOES(state.port(request).set_promiscuous(request.number("on") != 0))},
        {"set_rss", DOES(state.port(request).set_rss(read_rss(request)))},
        {"link", link},
        {"mac", mac},
        {"mtu", mtu},
        {"pause", pause},
        {"xstats", xstats},
        {"reset_stats", DOES(state.port(request).reset_stats())},
        {"clock", clock},
        {"events", events},
        {"removed", ANSWERS(state.port(request).removed())},
        {"make_pool", make_pool},
        {"buffers_out", buffers_out},
        {"shell", shell},
        {"fault", fault},
        {"die", [](State&, const Request&) { return Json{raise(SIGKILL)}; }},
    };
}

}  // namespace agent
