#include "ports.hpp"

#include <unistd.h>

#include <csignal>

#include <millrace/detail/text.hpp>

#include "output.hpp"
#include "report/losses.hpp"

namespace millrace::testpmd {

namespace {

// What a send queue holds before it asks for a completion, and a receive queue before it refills.
constexpr std::size_t driver_batch = 32;

/// In all of the port's `count` rings together, whether or not it has been configured yet.
std::size_t descriptors_of(const TestPort& port, Direction direction, unsigned count, unsigned usual) {
    const DeviceInfo& info = port.info();
    if (usual > (direction == Direction::rx ? info.max_rx_descriptors : info.max_tx_descriptors)) return 0;
    if (port.queue_count(direction) == 0)
        return std::size_t{count} * std::bit_ceil(std::max(usual, info.min_descriptors));
    const PortConfig config = port.config();
    std::size_t total = 0;
    for (unsigned queue = 0; queue < count; ++queue) total += *config.of_queue(direction, queue).descriptors;
    return total;
}

template <typename Set>
Set those_supported(Set wanted, Set supported) {
    return without(wanted, without(wanted, supported));
}

void report(unsigned port, const PortEvent& event, const PortOptions& options) {
    if (options.print_aged_events && event.kind == PortEvent::Kind::flows_aged)
        print("\nPort {}: flow aged event", port);
    if (options.print_link_events &&
        (event.kind == PortEvent::Kind::link_up || event.kind == PortEvent::Kind::link_down)) {
        print("\nPort {}: link state change event: {}", port, event.kind == PortEvent::Kind::link_up ? "up" : "down");
    }
    if (event.kind != PortEvent::Kind::removed) return;
    print("\nPort {}: device removal event", port);
    kill(getpid(), SIGTERM);
}

/// Each file or interface of a net_pcap port is a queue.
unsigned queues_for(const TestPort& port, const PortOptions& options, Direction direction) {
    const bool rx = direction == Direction::rx;
    const DeviceInfo& info = port.info();
    const unsigned usual = info.driver != "net_pcap" ? 1 : rx ? info.max_rx_queues : info.max_tx_queues;
    const unsigned queues = (rx ? options.rx_queues : options.tx_queues).value_or(usual);
    for (const auto& [queue, path] : port.files(direction)) {
        if (queue < queues || (rx && queues != 0)) continue;  // inputs can share a queue
        throw Error{EINVAL,
                    format("--{}={} leaves port {} no queue for {}", rx ? "rxq" : "txq", queues, port.id(), path),
                    "leave that option out, and each file gets one"};
    }
    return queues;
}

void apply_queues(TestPort& port, const PortOptions& options) {
    const unsigned rx_queues = queues_for(port, options, Direction::rx),
                   tx_queues = queues_for(port, options, Direction::tx);
    Ports::reconfigure(port, [&](PortConfig& config) {
        // As in DPDK, the spread starts afresh.
        if (rx_queues != port.queue_count(Direction::rx))
            config.rss = {.types = config.rss.types, .symmetric = config.rss.symmetric};
        config.rx_queues = rx_queues;
        config.tx_queues = tx_queues;
        config.each_rx_queue.resize(rx_queues);
        config.each_tx_queue.resize(tx_queues);
        config.rx_descriptors = options.rx_descriptors;
        config.tx_descriptors = options.tx_descriptors;
    });
}

}  // namespace

void TestPort::flush_rules() {
    flush_flows();
    rule_ids.clear();
}

void TestPort::change_queue(Direction direction, unsigned queue, const std::function<void(QueueConfig&)>& change) {
    require_stopped(*this);
    const PortConfig whole = config();
    const std::vector<QueueConfig>& each = direction == Direction::rx ? whole.each_rx_queue : whole.each_tx_queue;
    QueueConfig own = queue < each.size() ? each[queue] : QueueConfig{};  // or setup_queue() says that there is none
    change(own);
    setup_queue(direction, queue, own);
}

std::map<unsigned, std::string> TestPort::files(Direction direction) const {
    std::map<unsigned, std::string> paths;
    if (info().driver != "net_pcap") return paths;
    const std::string way = direction == Direction::rx ? "rx_" : "tx_";
    unsigned queue = 0;
    for (const auto& [key, value] : DeviceRequest::parse(format("{},{}", info().name, info().arguments)).arguments) {
        if (key == way + "pcap") paths[queue] = value;
        if (key.starts_with(way) || key == "iface") ++queue;
    }
    return paths;
}

void TestPort::note_queue_errors() {
    if (!started()) return;
    for (const Direction direction : {Direction::rx, Direction::tx}) {
        std::string text;
        for (unsigned queue = 0, count = queue_count(direction); queue < count; ++queue) {
            if (const auto error = last_error(direction, queue))
                text += (text.empty() ? "" : "; ") + error->to_string();
        }
        queue_errors[direction] = text;
    }
}

void require_stopped(const TestPort& port) {
    if (!port.started()) return;
    throw Error{EBUSY, format("Please stop port {} first", port.id()), format("type: port stop {}", port.id())};
}

Ports::Ports(Eal& eal, Options& options, std::vector<std::string>& failures)
    : eal_{eal}, options_{options}, failures_{failures}, devices_{eal, builtin_drivers()} {
    do {
        open(ports_.size());  // for port 0, this says what to do if there is none
    } while (ports_.size() < devices_.count());
    for (const auto& [id, peer] : options.forward.peers) at(id);
    for (const auto& [id, socket] : options.pool.port_sockets) at(id);
    options.pool.port_sockets.merge(options.pool.optional_port_sockets);
    for (TestPort* port : all()) configure(*port);
}

void Ports::open(unsigned id) {
    TestPort& port = ports_.try_emplace(id, devices_.open(id)).first->second;
    port.on_event([id, options = options_.port](const PortEvent& event) { report(id, event, options); });
}

std::optional<unsigned> Ports::mtu_for(const TestPort& port) const {
    const unsigned generated = options_.forward.generated_length() - sizeof(EthernetHeader);
    return options_.port.mtu || generated <= port.mtu() ? options_.port.mtu : generated;
}

void Ports::configure(TestPort& port) {
    const PortOptions& wanted = options_.port;
    const DeviceInfo& info = port.info();
    const auto mtu = mtu_for(port);
    // Scatter costs nothing unless frames need it.
    const RxOffload implied =
        (mtu ? RxOffload::scatter : RxOffload::none) | (wanted.always_hash ? RxOffload::rss_hash : RxOffload::none);
    const HashType types = wanted.allow_rss ? wanted.hash_types.value_or(HashType::ip) : HashType::none;
    const TxOffload timed = options_.forward.traffic.gaps[0] != 0 ? TxOffload::send_on_timestamp : TxOffload::none;
    PortConfig config{
        .promiscuous = true,
        .rx_queues = queues_for(port, wanted, Direction::rx),
        .tx_queues = queues_for(port, wanted, Direction::tx),
        .rx_descriptors = wanted.rx_descriptors,
        .tx_descriptors = wanted.tx_descriptors,
        .mtu = mtu,
        .rx_offloads = wanted.rx_offloads | those_supported(implied, info.rx_offloads),
        .tx_offloads = wanted.tx_offloads.value_or(those_supported(TxOffload::fast_free, info.tx_offloads)) | timed,
        .rss = {.types = those_supported(types, info.hash_types)},
        .metadata = wanted.metadata ? std::optional{MetadataField{}} : std::nullopt,
        .max_lro_bytes =
            wanted.max_lro_bytes.value_or(std::min(mtu.value_or(port.mtu()) + header_and_crc, info.max_lro_bytes))};
    place_buffers(port, config);
    port.configure(config);
    if (wanted.isolate) port.isolate(true);
}

// Any pool's packets may fill every send queue, so each pool is made large enough for all ports.
std::size_t Ports::pool_size() {
    const PortOptions& wanted = options_.port;
    const PoolOptions& pool = options_.pool;
    std::size_t least = 0, in_flight = 0, streams = 0;
    for (const TestPort* port : all()) {
        const DeviceInfo& info = port->info();
        // Past these limits, the port refuses with a better message.
        const auto within = [](std::size_t queues, unsigned most) { return queues <= most ? queues : 0; };
        const std::size_t rx_queues = within(queues_for(*port, wanted, Direction::rx), info.max_rx_queues);
        const std::size_t tx_queues = within(queues_for(*port, wanted, Direction::tx), info.max_tx_queues);
        const std::size_t segments = mtu_for(*port).value_or(port->mtu()) / std::ranges::min(pool.buffer_bytes) + 1;
        streams += std::max(rx_queues, tx_queues);
        least += descriptors_of(*port, Direction::rx, rx_queues, wanted.rx_descriptors) + rx_queues * driver_batch;
        least += (std::max(rx_queues, tx_queues) * options_.forward.burst + tx_queues * driver_batch) * segments;
        in_flight += descriptors_of(*port, Direction::tx, tx_queues, wanted.tx_descriptors);
    }
    least += std::min<std::size_t>(streams + 1, eal_.lcore_count()) * pool.cache_size;
    const std::size_t needed = std::max<std::size_t>(least + in_flight, 1);
    const std::size_t most = pool.grow_to.value_or(0);
    const std::size_t given = std::max(most, pool.packets.value_or(most != 0 ? most : needed));
    const std::size_t at_first = pool.packets.value_or(std::min(needed, given));
    if (given >= needed) return at_first;
    const std::string cause = format("--{}-num-mbufs={} is less than the {} that the rings, caches and bursts can hold",
                                     most != 0 ? "max" : "total", given, needed);
    if (given < least) throw Error{ENOBUFS, cause, format("give {}, or leave it out", needed)};
    if (pools_.empty()) log::user.warning("{}, so frames may be missed", cause);
    return at_first;
}

std::deque<PacketPool>& Ports::make_pools(int socket, std::size_t packets) {
    const PoolOptions& wanted = options_.pool;
    std::deque<PacketPool> made;
    for (const unsigned bytes : wanted.buffer_bytes) {
        const std::size_t earlier = pools_.count(socket) * wanted.buffer_bytes.size() + made.size();
        const PacketPool& pool = made.emplace_back(
            eal_, PacketPoolConfig{.packets = packets,
                                   .buffer_bytes = bytes,
                                   .cache_size = wanted.cache_size,
                                   .socket = socket,
                                   .name = format("mb_pool_{}{}", socket, earlier == 0 ? "" : format("_{}", earlier)),
                                   .grow_to = wanted.grow_to.value_or(0)});
        print("testpmd: create a new mbuf pool <{}>: n={}, size={}, socket={}", pool.name(), pool.size(), bytes,
              pool.arena().socket());
    }
    return pools_.emplace(socket, std::move(made))->second;
}

int Ports::socket_for(const TestPort& port) const {
    const PoolOptions& wanted = options_.pool;
    const int own = port.info().socket != any_socket ? port.info().socket : eal_.socket_of(eal_.main_lcore());
    const auto chosen = wanted.port_sockets.find(port.id());
    return chosen != wanted.port_sockets.end() ? chosen->second : wanted.socket.value_or(own);
}

std::deque<PacketPool>& Ports::pools_for(const TestPort& port) {
    const int socket = socket_for(port);
    return pools_.contains(socket) ? std::prev(pools_.upper_bound(socket))->second : make_pools(socket, pool_size());
}

void Ports::place_buffers(const TestPort& port, PortConfig& config) {
    const PortOptions& wanted = options_.port;
    std::deque<PacketPool>& pools = pools_for(port);
    config.pool = pools.front();
    config.split.clear();
    const auto nth = [](const std::vector<unsigned>& list, std::size_t i) { return i < list.size() ? list[i] : 0; };
    const std::size_t parts = wanted.split_lengths.size() > 1 ? std::max(wanted.split_lengths.size(), pools.size()) : 0;
    for (std::size_t i = 0; i < parts; ++i)
        config.split.push_back(
            {pools[std::min(i, pools.size() - 1)], nth(wanted.split_lengths, i), nth(wanted.split_offsets, i)});
    if (wanted.ports_that_share == 0) return;
    config.each_rx_queue.resize(*config.rx_queues);
    for (unsigned queue = 0; queue < *config.rx_queues; ++queue)
        config.each_rx_queue[queue].shared = port.id() / wanted.ports_that_share << 16 | queue;
}

// A pool that has become too small is made anew. While a port runs it may hold packets, so the old one stays too.
void Ports::renew_pools(const Selection& starting) {
    const std::size_t needed = pool_size();
    const auto hand_out = [this] {
        for (TestPort* port : all()) {
            if (port->started() || port->removed()) continue;
            const PortConfig now = port->config();
            const bool plain =
                now.split.empty() && options_.port.split_lengths.empty() && options_.port.ports_that_share == 0;
            if (plain && now.pool == &pools_for(*port).front()) continue;
            reconfigure(*port, [&](PortConfig& config) { place_buffers(*port, config); });
        }
    };
    for (const TestPort* port : starting) {
        const std::size_t before = pools_for(*port).front().size();
        if (port->started() || pools_for(*port).front().max_size() >= needed) continue;
        const bool replaces = std::ranges::none_of(all(), &Port::started);
        if (replaces) pools_.erase(socket_for(*port));
        try {
            make_pools(socket_for(*port), needed);
        } catch (const Error&) {
            if (replaces) make_pools(socket_for(*port), before);
            hand_out();
            throw;
        }
    }
    hand_out();
}

Ports::Selection Ports::all() {
    Selection ports;
    for (auto& [id, port] : ports_) ports.push_back(&port);
    return ports;
}

TestPort& Ports::at(std::uint64_t id) {
    if (id < Devices::max_ports && ports_.contains(id)) return ports_.at(id);
    std::string known;
    for (const auto& [each, port] : ports_) known += format(" {}", each);
    throw Error{ENODEV, format("Invalid port {}", id), known.empty() ? "none is open" : "the ports are" + known};
}

TestPort& Ports::named(std::string_view device) {
    std::string name = DeviceRequest::parse(device).name;
    if (const auto address = PciAddress::find(name)) name = address->to_string();
    for (auto& [id, port] : ports_) {
        if (port.info().name == name) return port;
    }
    throw Error{ENODEV, format("no open port is the device {}", name), "see: show port summary all"};
}

Ports::Selection Ports::select(std::string_view word) {
    return word == "all" ? all() : Selection{&at(detail::parse_number("a port", word, 0, UINT64_MAX))};
}

void Ports::reconfigure(TestPort& port, const std::function<void(PortConfig&)>& change) {
    require_stopped(port);
    PortConfig config = port.config();
    change(config);
    port.configure(config);
}

void Ports::set_queues(const PortOptions& wanted) {
    try {
        for (TestPort* port : all()) apply_queues(*port, wanted);
    } catch (const Error&) {
        for (TestPort* port : all()) apply_queues(*port, options_.port);
        throw;
    }
    options_.port = wanted;
}

void Ports::check_chosen_xstats(const TestPort& port) const {
    if (options_.report.periodic_xstats.empty()) return;
    const std::vector<NamedCounter> counters = port.xstats();
    std::vector<std::string_view> names(counters.size());
    std::ranges::transform(counters, names.begin(), &NamedCounter::name);
    for (const std::string& name : options_.report.periodic_xstats) {
        if (std::ranges::count(names, name) != 0) continue;
        const auto guess = detail::nearest(name, names);
        log::user.warning("No xstat '{}' on port {}, so it is not displayed; {}", name, port.id(),
                          guess ? format("did you mean {}?", *guess) : format("see: show port xstats {}", port.id()));
    }
}

void Ports::open_hairpins(TestPort& port) {
    using Peer = PortOptions::HairpinPeer;
    if (!port.hairpins.empty()) return;
    const Peer choice = options_.port.hairpin_peer;
    const auto own = ports_.find(port.id());
    const bool goes_back = choice == Peer::pair && std::distance(ports_.begin(), own) % 2 == 1;
    auto peer = choice == Peer::itself ? own : goes_back ? std::prev(own) : std::next(own);
    if (peer == ports_.end()) peer = choice == Peer::next ? ports_.begin() : own;
    std::vector<Hairpin> made;
    while (made.size() < options_.port.hairpins) made.emplace_back(port, peer->second);
    port.hairpins = std::move(made);
    port.hairpin_peer = peer->first;
}

// Their rules go with them.
void Ports::close_hairpins_to(unsigned id) {
    for (auto& [each, port] : ports_) {
        if (port.hairpin_peer != id || port.hairpins.empty()) continue;
        port.hairpins.clear();
        std::erase_if(port.rule_ids, [rules = port.flows()](const auto& rule) { return !rules.contains(rule.second); });
    }
}

void Ports::start(const Selection& ports) {
    renew_pools(ports);
    for (TestPort* port : ports) {
        if (port->started()) {
            print("Port {} is now not stopped", port->id());
            continue;
        }
        print("Configuring Port {} (socket {})", port->id(), std::max(port->info().socket, 0));
        open_hairpins(*port);
        port->start();
        print("Port {}: {}", port->id(), port->mac_address().to_string());
        check_chosen_xstats(*port);
    }
    if (!options_.port.check_link) return print("Done");
    print("Checking link statuses...");
    for (const TestPort* port : ports) {
        if (!port->link().up) print("Port {} Link down", port->id());
    }
    print("Done");
}

void Ports::stop(const Selection& ports) {
    print("Stopping ports...");
    for (TestPort* port : ports) {
        const bool flushes = port->started() && options_.port.flush_flows && !port->removed();
        port->note_queue_errors();
        port->stop();
        if (flushes) port->flush_rules();
        print_losses(*port);
    }
    print("Done");
}

void Ports::close(const Selection& ports) {
    print("Closing ports...");
    for (TestPort* port : ports) {
        const unsigned id = port->id();
        try {
            port->check();
            if (port->input_remains()) log::user.warning("port {} is closed before the end of its capture files", id);
        } catch (const Error& error) {
            failures_.emplace_back(error.what());
        }
        close_hairpins_to(id);
        ports_.erase(id);
        std::erase(options_.forward.ports, id);
        options_.forward.port_count.reset();
        print("Port {} is closed", id);
    }
    print("Done");
}

void Ports::attach(std::string_view device) {
    print("Attaching a new port...");
    for (const unsigned id : devices_.attach_all(DeviceRequest::parse(device), builtin_drivers())) {
        open(id);
        try {
            configure(at(id));
        } catch (const Error&) {
            ports_.erase(id);
            devices_.detach(id);
            throw;
        }
        print("Port {} is attached. Now total ports is {}", id, ports_.size());
    }
    print("Done");
}

void Ports::detach(const Selection& ports) {
    std::vector<unsigned> ids(ports.size());
    std::ranges::transform(ports, ids.begin(), &Port::id);
    close(ports);
    for (const unsigned id : ids) devices_.detach(id);
    print("Device is detached\nNow total ports is {}\nDone", ports_.size());
}

void Ports::shut_down() {
    for (TestPort* port : all()) {
        print("\nStopping port {}...", port->id());
        stop({port});
    }
    for (TestPort* port : all()) {
        print("\nShutting down port {}...", port->id());
        close({port});
    }
}

}  // namespace millrace::testpmd
