#include "reading.hpp"

#include <nlohmann/json.hpp>

#include <millrace/detail/text.hpp>
#include <millrace/error.hpp>

namespace millrace::top {

namespace {

using Json = nlohmann::json;

// A port may close between two requests, which makes the reply null.
Json ask(app::TelemetryClient& application, const std::string& request) {
    const Json value = Json::parse(application.ask(request).text).front();
    return value.is_null() ? Json::object() : value;
}

std::string text_in(const Json& object, const char* key) {
    return object.contains(key) && object[key].is_string() ? detail::printable(object[key].get<std::string>()) : "";
}

std::vector<QueueReading> read_queues(app::TelemetryClient& application, const char* way, unsigned port,
                                      unsigned count) {
    std::vector<QueueReading> queues;
    while (queues.size() < count) {
        const Json queue = ask(application, format("/ethdev/{}_queue,{},{}", way, port, queues.size()));
        const auto count_of = [&](const char* key) { return Count{queue.value(key, std::uint64_t{0})}; };
        queues.push_back({queue.value("queue_state", 0) != 0, queue.value("nb_desc", 0U), queue.value("used_count", 0U),
                          queue.contains("lcore_id") ? std::optional{queue.value("lcore_id", 0U)} : std::nullopt,
                          text_in(queue, "mempool_name"), count_of("packets"), count_of("bytes"), count_of("calls"),
                          count_of("full_calls")});
    }
    return queues;
}

PortReading read_port(app::TelemetryClient& application, unsigned id) {
    const Json info = ask(application, format("/ethdev/info,{}", id)),
               link = ask(application, format("/ethdev/link_status,{}", id));
    PortReading port{text_in(info, "mac_addr"), info.value("dev_started", 0) != 0, text_in(link, "status") == "UP",
                     link.value("speed", 0U)};
    const Json counters = ask(application, format("/ethdev/xstats,{},hide_zero=true", id));
    for (const auto& counter : counters.items())
        port.counters[detail::printable(counter.key())].total = counter.value();
    port.rx = read_queues(application, "rx", id, info.value("nb_rx_queues", 0U));
    port.tx = read_queues(application, "tx", id, info.value("nb_tx_queues", 0U));
    return port;
}

// A counter falls when the application resets it.
void find_rates(PortReading& port, const PortReading& before, double seconds) {
    const auto compare = [seconds](Count& now, const Count& then) {
        now.rate = (now.total - std::min(now.total, then.total)) / seconds;
    };
    for (auto& [name, count] : port.counters)
        compare(count, before.counters.contains(name) ? before.counters.at(name) : Count{});
    for (const auto queues : {&PortReading::rx, &PortReading::tx}) {
        for (std::size_t i = 0; i < std::min((port.*queues).size(), (before.*queues).size()); ++i) {
            for (const auto count :
                 {&QueueReading::packets, &QueueReading::bytes, &QueueReading::calls, &QueueReading::full_calls})
                compare((port.*queues)[i].*count, (before.*queues)[i].*count);
        }
    }
}

}  // namespace

Reading::Reading(app::TelemetryClient& application, const Reading* before) {
    const Json words = ask(application, "/eal/params");
    const std::string path = words.empty() ? "" : words.front().get<std::string>();
    program = detail::printable(path.substr(path.rfind('/') + 1));
    for (const unsigned id : ask(application, "/ethdev/list")) {
        PortReading& port = ports[id] = read_port(application, id);
        if (before != nullptr && before->ports.contains(id))
            find_rates(port, before->ports.at(id), std::chrono::duration<double>{time - before->time}.count());
    }
    for (const std::string name : ask(application, "/mempool/list")) {
        const Json pool = ask(application, "/mempool/info," + name);
        pools[detail::printable(name)] = {pool.value("size", std::uint64_t{0}),
                                          pool.value("in_use_count", std::uint64_t{0})};
    }
    for (const unsigned id : ask(application, "/eal/lcore/list")) {
        const Json lcore = ask(application, format("/eal/lcore/info,{}", id));
        if (!lcore.contains("total_cycles")) continue;
        const auto [busy, total] = busy_and_total_cycles[id] = {lcore["busy_cycles"], lcore["total_cycles"]};
        const auto [busy_then, total_then] = before != nullptr && before->busy_and_total_cycles.contains(id)
                                                 ? before->busy_and_total_cycles.at(id)
                                                 : std::pair<std::uint64_t, std::uint64_t>{};
        load[id] = std::min(1.0, (busy - busy_then) / std::max<double>(total - total_then, 1));
    }
}

}  // namespace millrace::top
