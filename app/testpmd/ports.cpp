#include "ports.hpp"

#include "statistics.hpp"

namespace millrace::testpmd {

namespace {

// What a send queue holds before it asks for a completion, and a receive queue before it refills.
constexpr std::size_t driver_batch = 32;

std::size_t ring_size(unsigned asked, const DeviceInfo& info, unsigned most) {
    return std::bit_ceil(std::clamp(asked, info.min_descriptors, most));
}

std::size_t pool_size(const Eal& eal, const Options& options, std::span<const Port> ports) {
    std::size_t least = std::size_t{std::min(options.cores + 1, eal.lcore_count())} * options.cache_size;
    std::size_t in_flight = 0;
    for (const Port& port : ports) {
        const DeviceInfo& info = port.info();
        // Past these limits, the port refuses with a better message.
        const std::size_t rx_queues = options.rx_queues <= info.max_rx_queues ? options.rx_queues : 0;
        const std::size_t tx_queues = options.tx_queues <= info.max_tx_queues ? options.tx_queues : 0;
        const std::size_t segments = options.mtu.value_or(port.mtu()) / options.buffer_bytes + 1;
        least += rx_queues * (ring_size(options.rx_descriptors, info, info.max_rx_descriptors) + driver_batch);
        least += (std::max(rx_queues, tx_queues) * options.burst + tx_queues * driver_batch) * segments;
        in_flight += tx_queues * ring_size(options.tx_descriptors, info, info.max_tx_descriptors);
    }
    const std::size_t needed = std::max<std::size_t>(least + in_flight, 1);
    if (options.packets.value_or(needed) >= needed) return options.packets.value_or(needed);
    const std::string cause =
        format("--total-num-mbufs={} is less than the {} that the rings, caches and bursts can hold", *options.packets,
               needed);
    if (*options.packets < least) throw Error{ENOBUFS, cause, format("give {}, or leave it out", needed)};
    log::user.warning("{}, so frames may be missed", cause);
    return *options.packets;
}

PortConfig config_for(const Options& options, PacketPool& pool) {
    const bool scatter = options.scatter || options.mtu.has_value();  // which costs nothing unless frames need it
    return {.pool = pool,
            .promiscuous = true,
            .rx_queues = options.rx_queues,
            .tx_queues = options.tx_queues,
            .rx_descriptors = options.rx_descriptors,
            .tx_descriptors = options.tx_descriptors,
            .mtu = options.mtu,
            .rx_offloads = options.rx_offloads | (scatter ? RxOffload::scatter : RxOffload::none),
            .tx_offloads = options.tx_offloads,
            .rss = {.types = options.hash_types}};
}

}  // namespace

Ports::Ports(Eal& eal, const Options& options, const std::function<void(unsigned, const PortEvent&)>& on_event) {
    Devices devices{eal, builtin_drivers()};
    do {
        ports_.push_back(devices.open(ports_.size()));  // for port 0, this says what to do if there is none
    } while (ports_.size() < devices.count());

    pool_.emplace(eal, PacketPoolConfig{.packets = pool_size(eal, options, ports_),
                                        .buffer_bytes = options.buffer_bytes,
                                        .cache_size = options.cache_size,
                                        .socket = ports_[0].info().socket,
                                        .name = "mb_pool_0"});
    print("testpmd: create a new mbuf pool <{}>: n={}, size={}, socket={}", pool_->name(), pool_->size(),
          options.buffer_bytes, pool_->arena().socket());
    for (Port& port : ports_) port.configure(config_for(options, *pool_));
    for (Port& port : ports_) {
        print("Configuring Port {} (socket {})", port.id(), std::max(port.info().socket, 0));
        port.on_event([on_event, id = port.id()](const PortEvent& event) { on_event(id, event); });
        port.start();
        print("Port {}: {}", port.id(), port.mac_address().to_string());
    }
    print("Checking link statuses...");
    for (const Port& port : ports_) {
        if (!port.link().up) print("Port {} Link down", port.id());
    }
    print("Done");
}

void Ports::close() {
    for (Port& port : ports_) {
        print("\nStopping port {}...", port.id());
        port.stop();
        print("Done");
    }
    for (const Port& port : ports_) print_losses(port);
    for (Port& port : ports_) {
        const unsigned id = port.id();
        print("\nShutting down port {}...", id);
        { const Port closing = std::move(port); }
        print("Port {} is closed\nDone", id);
    }
    ports_.clear();
}

}  // namespace millrace::testpmd
