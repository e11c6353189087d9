// Ports and their queues.
#include <millrace/detail/registry.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/port.hpp>

#include "endpoints.hpp"
#include "load.hpp"

namespace millrace::telemetry {

namespace {

using detail::Registry;

constexpr std::size_t listed_queues = 16;

Value per_queue(std::span<const QueueStats> queues, const std::function<std::uint64_t(const QueueStats&)>& count) {
    std::vector<Value> counts(listed_queues, 0);
    for (std::size_t i = 0; i < std::min(queues.size(), listed_queues); ++i) counts[i] = count(queues[i]);
    return Value::list(counts);
}

Value stats_of(const Port& port) {
    const PortStats stats = port.stats();
    return Value::object({{"ipackets", stats.rx.packets},
                          {"opackets", stats.tx.packets},
                          {"ibytes", stats.rx.bytes},
                          {"obytes", stats.tx.bytes},
                          {"imissed", stats.rx_missed},
                          {"ierrors", stats.rx.errors()},
                          {"oerrors", stats.tx.errors()},
                          {"rx_nombuf", stats.rx.no_buffers},
                          {"q_ipackets", per_queue(stats.rx_queues, &QueueStats::packets)},
                          {"q_opackets", per_queue(stats.tx_queues, &QueueStats::packets)},
                          {"q_ibytes", per_queue(stats.rx_queues, &QueueStats::bytes)},
                          {"q_obytes", per_queue(stats.tx_queues, &QueueStats::bytes)},
                          {"q_errors", per_queue(stats.rx_queues, &QueueStats::errors)}});
}

/// Of "rx_q17_bytes", 17.
std::uint64_t queue_in(std::string_view name) {
    const auto parts = detail::split(name, '_');
    return parts.size() > 1 && parts[1].starts_with('q') ? detail::to_number(parts[1].substr(1)).value_or(0) : 0;
}

Value xstats_of(const Port& port, bool hide_zero) {
    Value::Members members;
    for (const auto& [name, value] : port.xstats()) {
        if (value != 0 || !hide_zero) members.emplace_back(name, value);
    }
    Value all = Value::object(members);
    if (all.json().size() + std::string_view{R"({"/ethdev/xstats":})"}.size() <= longest_reply) return all;
    std::erase_if(members, [](const auto& member) { return queue_in(member.first) >= listed_queues; });
    return Value::object(members);
}

Value link_of(const Port& port) {
    const Link link = port.link();
    if (!link.up) return Value::object({{"status", "DOWN"}});
    return Value::object(
        {{"status", "UP"}, {"speed", link.megabits}, {"duplex", link.full_duplex ? "full-duplex" : "half-duplex"}});
}

std::optional<PortConfig> config_of(const Port& port) {
    try {
        return port.config();
    } catch (const Error&) {
        return std::nullopt;  // not configured yet
    }
}

// DPDK writes truth values as 0 and 1.
Value info_of(const Port& port) {
    const auto config = config_of(port);
    const PortStats stats = port.stats();
    const ReceiveFilter filter = port.filter();
    const RxOffload rx_offloads = config ? config->rx_offloads : RxOffload::none;
    return Value::object({{"name", port.info().name},
                          {"fw_version", port.info().firmware},
                          {"state", 1},
                          {"nb_rx_queues", stats.rx_queues.size()},
                          {"nb_tx_queues", stats.tx_queues.size()},
                          {"port_id", port.id()},
                          {"mtu", port.mtu()},
                          {"rx_mbuf_alloc_fail", stats.rx.no_buffers},
                          {"mac_addr", port.mac_address().to_string()},
                          {"promiscuous", int{filter.promiscuous}},
                          {"scattered_rx", int{has(rx_offloads, RxOffload::scatter)}},
                          {"all_multicast", int{filter.all_multicast}},
                          {"dev_started", int{port.started()}},
                          {"lro", int{has(rx_offloads, RxOffload::tcp_lro)}},
                          {"dev_configured", int{config.has_value()}},
                          {"numa_node", port.info().socket},
                          {"rx_offloads", static_cast<std::uint64_t>(rx_offloads)},
                          {"tx_offloads", config ? static_cast<std::uint64_t>(config->tx_offloads) : 0},
                          {"ethdev_rss_hf", config ? static_cast<std::uint64_t>(config->rss.types) : 0},
                          {"driver", port.info().driver}});
}

Value addresses_of(const Port& port) {
    std::vector<Value> addresses{port.mac_address().to_string()};
    for (const MacAddress& address : port.filter().addresses) addresses.emplace_back(address.to_string());
    return Value::list(addresses);
}

Value pause_of(const Port& port) {
    const auto word = [](bool on) { return on ? "on" : "off"; };
    const PauseSettings pause = port.pause();
    return Value::object(
        {{"rx_pause", word(pause.receive)}, {"tx_pause", word(pause.send)}, {"autoneg", word(pause.autonegotiate)}});
}

Value rss_of(const Port& port) {
    const RssConfig rss = port.config().rss;
    if (rss.key.empty()) return {};
    std::string key;
    for (const std::uint8_t byte : rss.key) key += format("{:02x}", byte);
    return Value::object({{"rss_hf", format("{:#x}", static_cast<std::uint64_t>(rss.types))},
                          {"rss_key_len", rss.key.size()},
                          {"rss_key", key},
                          {"algorithm", "toeplitz"}});
}

Endpoint::Handler of_port(std::function<Value(const Port&)> describe) {
    return [describe = std::move(describe)](std::string_view parameter) {
        const auto id = detail::to_number(parameter.substr(0, parameter.find(',')));
        Value reply;
        Registry<Port>::instance().visit([&](const Port& port) {
            if (port.id() == id) reply = describe(port);
        });
        return reply;
    };
}

Value port_xstats(std::string_view parameter) {
    const bool hide_zero = parameter.ends_with(",hide_zero=true");
    return of_port([hide_zero](const Port& port) { return xstats_of(port, hide_zero); })(parameter);
}

Endpoint::Handler of_queue(LoadMeter& meter, Direction direction) {
    return [&meter, direction](std::string_view parameter) {
        const auto words = detail::split(parameter, ',');
        const auto port = detail::to_number(words[0]), queue = detail::to_number(words.size() == 1 ? "0" : words[1]);
        return port && queue && (*port | *queue) <= UINT16_MAX ? meter.describe(*port, direction, *queue) : Value{};
    };
}

Value port_list(std::string_view /*unused*/) {
    std::vector<unsigned> ids;
    Registry<Port>::instance().visit([&](const Port& port) { ids.push_back(port.id()); });
    std::ranges::sort(ids);
    return list_of(ids);
}

}  // namespace

void add_port_endpoints(std::list<Endpoint>& all, LoadMeter& meter) {
    all.emplace_back("/ethdev/list", "The numbers of the open ports", port_list);
    all.emplace_back("/ethdev/stats", "A port's counters. Parameter: its number", of_port(stats_of));
    all.emplace_back("/ethdev/xstats", "A port's extended counters. Parameters: its number[,hide_zero=true]",
                     port_xstats);
    all.emplace_back("/ethdev/link_status", "A port's link. Parameter: its number", of_port(link_of));
    all.emplace_back("/ethdev/info", "A port's settings. Parameter: its number", of_port(info_of));
    all.emplace_back("/ethdev/macs", "A port's addresses, its own first. Parameter: its number", of_port(addresses_of));
    all.emplace_back("/ethdev/flow_ctrl", "A port's pause settings. Parameter: its number", of_port(pause_of));
    all.emplace_back("/ethdev/rss_info", "A port's hash types and key. Parameter: its number", of_port(rss_of));
    all.emplace_back("/ethdev/rx_queue",
                     "A receive queue's ring and counts. Parameters: its port's number, and its own",
                     of_queue(meter, Direction::rx));
    all.emplace_back("/ethdev/tx_queue", "The same of a send queue", of_queue(meter, Direction::tx));
}

}  // namespace millrace::telemetry
