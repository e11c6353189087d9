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

std::size_t ring_size(unsigned asked, const DeviceInfo& info, unsigned most) {
    return asked <= most ? std::bit_ceil(std::max(asked, info.min_descriptors)) : 0;
}

template <typename Set>
Set those_supported(Set wanted, Set supported) {
    return without(wanted, without(wanted, supported));
}

void report(unsigned port, const PortEvent& event) {
    if (event.kind == PortEvent::Kind::link_up || event.kind == PortEvent::Kind::link_down) {
        print("\nPort {}: link state change event: {}", port, event.kind == PortEvent::Kind::link_up ? "up" : "down");
    }
    if (event.kind != PortEvent::Kind::removed) return;
    print("\nPort {}: device removal event", port);
    kill(getpid(), SIGTERM);
}

void apply_queues(TestPort& port, const PortOptions& options) {
    Ports::reconfigure(port, [&](PortConfig& config) {
        if (config.rx_queues != options.rx_queues) config.rss.table.clear();
        config.rx_queues = options.rx_queues;
        config.tx_queues = options.tx_queues;
        config.rx_descriptors = options.rx_descriptors;
        config.tx_descriptors = options.tx_descriptors;
    });
}

}  // namespace

bool TestPort::file_failed() const {
    if (info().driver != "net_pcap") return false;
    const auto is_failure = [](const NamedCounter& each) { return each.name == "pcap_file_errors" && each.value != 0; };
    return file_failed_before_clearing || std::ranges::any_of(xstats(), is_failure);
}

void require_stopped(const TestPort& port) {
    if (!port.started()) return;
    throw Error{EBUSY, format("Please stop port {} first", port.id()), format("type: port stop {}", port.id())};
}

Ports::Ports(Eal& eal, Options& options) : eal_{eal}, options_{options}, devices_{eal, builtin_drivers()} {
    do {
        open(ports_.size());  // for port 0, this says what to do if there is none
    } while (ports_.size() < devices_.count());
    for (const auto& [id, peer] : options.forward.peers) at(id);
    for (const auto& [id, socket] : options.pool.port_sockets) at(id);
    for (TestPort* port : all()) configure(*port);
}

void Ports::open(unsigned id) {
    TestPort& port = ports_.try_emplace(id, devices_.open(id)).first->second;
    port.on_event([id](const PortEvent& event) { report(id, event); });
}

std::optional<unsigned> Ports::mtu_for(const TestPort& port) const {
    const unsigned generated = options_.forward.traffic.length() - sizeof(EthernetHeader);
    return options_.port.mtu || generated <= port.mtu() ? options_.port.mtu : generated;
}

void Ports::configure(TestPort& port) {
    const PortOptions& wanted = options_.port;
    const DeviceInfo& info = port.info();
    const auto mtu = mtu_for(port);
    // Scatter costs nothing unless frames need it.
    const RxOffload scatter = those_supported(mtu ? RxOffload::scatter : RxOffload::none, info.rx_offloads);
    port.configure({.pool = pool_for(port),
                    .promiscuous = true,
                    .rx_queues = wanted.rx_queues,
                    .tx_queues = wanted.tx_queues,
                    .rx_descriptors = wanted.rx_descriptors,
                    .tx_descriptors = wanted.tx_descriptors,
                    .mtu = mtu,
                    .rx_offloads = wanted.rx_offloads | scatter,
                    .tx_offloads = wanted.tx_offloads.value_or(those_supported(TxOffload::fast_free, info.tx_offloads)),
                    .rss = {.types = those_supported(wanted.hash_types.value_or(HashType::ip), info.hash_types)}});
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
        const std::size_t rx_queues = wanted.rx_queues <= info.max_rx_queues ? wanted.rx_queues : 0;
        const std::size_t tx_queues = wanted.tx_queues <= info.max_tx_queues ? wanted.tx_queues : 0;
        const std::size_t segments = mtu_for(*port).value_or(port->mtu()) / pool.buffer_bytes + 1;
        streams += std::max(rx_queues, tx_queues);
        least += rx_queues * (ring_size(wanted.rx_descriptors, info, info.max_rx_descriptors) + driver_batch);
        least += (std::max(rx_queues, tx_queues) * options_.forward.burst + tx_queues * driver_batch) * segments;
        in_flight += tx_queues * ring_size(wanted.tx_descriptors, info, info.max_tx_descriptors);
    }
    least += std::min<std::size_t>(streams + 1, eal_.lcore_count()) * pool.cache_size;
    const std::size_t needed = std::max<std::size_t>(least + in_flight, 1);
    const std::size_t given = pool.packets.value_or(needed);
    if (given >= needed) return given;
    const std::string cause =
        format("--total-num-mbufs={} is less than the {} that the rings, caches and bursts can hold", given, needed);
    if (given < least) throw Error{ENOBUFS, cause, format("give {}, or leave it out", needed)};
    if (pools_.empty()) log::user.warning("{}, so frames may be missed", cause);
    return given;
}

void Ports::make_pool(int socket, std::size_t packets) {
    const PoolOptions& wanted = options_.pool;
    const PacketPool& pool = pools_[socket].emplace(eal_, PacketPoolConfig{.packets = packets,
                                                                           .buffer_bytes = wanted.buffer_bytes,
                                                                           .cache_size = wanted.cache_size,
                                                                           .socket = socket,
                                                                           .name = format("mb_pool_{}", socket)});
    print("testpmd: create a new mbuf pool <{}>: n={}, size={}, socket={}", pool.name(), pool.size(),
          wanted.buffer_bytes, pool.arena().socket());
}

PacketPool& Ports::pool_for(const TestPort& port) {
    const PoolOptions& wanted = options_.pool;
    const int own = port.info().socket != any_socket ? port.info().socket : eal_.socket_of(eal_.main_lcore());
    const auto chosen = wanted.port_sockets.find(port.id());
    const int socket = chosen != wanted.port_sockets.end() ? chosen->second : wanted.socket.value_or(own);
    if (!pools_.contains(socket) || !pools_[socket]) make_pool(socket, pool_size());
    return pools_[socket].value();
}

// Stopped ports hold no packets, and a pool made in the place of the old one keeps their references good.
void Ports::grow_pools() {
    const bool in_use = std::ranges::any_of(all(), &Port::started);
    const std::size_t needed = pool_size();
    for (auto& [socket, pool] : pools_) {
        const std::size_t before = pool ? pool->size() : needed;
        if (before >= needed) continue;
        if (in_use) {
            log::user.warning(
                "the pool has {} of the {} packets now needed; it grows once all ports are stopped and started", before,
                needed);
            continue;
        }
        try {
            make_pool(socket, needed);
        } catch (const Error&) {
            make_pool(socket, before);
            throw;
        }
    }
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

void Ports::start(const Selection& ports) {
    grow_pools();
    for (TestPort* port : ports) {
        if (port->started()) {
            print("Port {} is now not stopped", port->id());
            continue;
        }
        print("Configuring Port {} (socket {})", port->id(), std::max(port->info().socket, 0));
        port->start();
        print("Port {}: {}", port->id(), port->mac_address().to_string());
    }
    print("Checking link statuses...");
    for (const TestPort* port : ports) {
        if (!port->link().up) print("Port {} Link down", port->id());
    }
    print("Done");
}

void Ports::stop(const Selection& ports) {
    print("Stopping ports...");
    for (TestPort* port : ports) {
        port->stop();
        print_losses(*port);
    }
    print("Done");
}

void Ports::close(const Selection& ports) {
    print("Closing ports...");
    for (TestPort* port : ports) {
        const unsigned id = port->id();
        file_failed_ |= port->file_failed();
        ports_.erase(id);
        std::erase(options_.forward.ports, id);
        options_.forward.port_count.reset();
        print("Port {} is closed", id);
    }
    print("Done");
}

void Ports::attach(std::string_view device) {
    print("Attaching a new port...");
    const unsigned id = devices_.attach(DeviceRequest::parse(device), builtin_drivers());
    open(id);
    try {
        configure(at(id));
    } catch (const Error&) {
        ports_.erase(id);
        throw;
    }
    print("Port {} is attached. Now total ports is {}\nDone", id, ports_.size());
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
