#include "report/configuration.hpp"

#include <millrace/detail/text.hpp>

#include "output.hpp"
#include "values.hpp"

namespace millrace::testpmd {

namespace {

std::string speed_of(const Link& link) {
    if (link.megabits == 0) return link.up ? "Unknown" : "None";
    return link.megabits < 1000 ? format("{} Mbps", link.megabits) : format("{:g} Gbps", link.megabits / 1000.0);
}

const char* enabled(bool on) { return on ? "enabled" : "disabled"; }

int socket_of(const Port& port) { return std::max(port.info().socket, 0); }

void print_queue_limits(const char* way, unsigned current, unsigned most, unsigned least_ring, unsigned most_ring) {
    print("Current number of {0} queues: {1}\nMax possible {0} queues: {2}", way, current, most);
    print("Max possible number of {0}Ds per queue: {1}\nMin possible number of {0}Ds per queue: {2}", way, most_ring,
          least_ring);
    print("{}Ds number alignment: 1", way);
}

void print_hash_types(const DeviceInfo& info, std::size_t table_size) {
    if (info.hash_types == HashType::none) return print("No RSS offload flow type is supported.");
    print("Hash key size in bytes: {}\nRedirection table size: {}", info.rss_key_bytes, table_size);
    const std::string names = to_string(info.hash_types);
    print("Supported RSS offload flow types:\n  {}", detail::join(detail::split(names, ' '), "  "));
}

void print_pause(const Port& port) {
    try {
        const PauseSettings pause = port.pause();
        print("Pause frames: rx {}, tx {}", on_off(pause.receive), on_off(pause.send));
    } catch (const Error&) {
        print("Pause frames: not available");
    }
}

}  // namespace

void print_layout(Testpmd& testpmd, const Layout& layout) {
    const ForwardOptions& options = testpmd.options.forward;
    print("{} packet forwarding - ports={} - cores={} - streams={} - NUMA support enabled, MP allocation mode: native",
          options.mode->name, layout.ports.size(), layout.cores.size(), layout.route_count());
    for (const Layout::Core& core : layout.cores) {
        print("Logical Core {} (socket {}) forwards packets on {} streams:", core.lcore,
              testpmd.eal.socket_of(core.lcore), core.routes.size());
        for (const auto& [from, to, can_send] : core.routes) {
            print("  RX P={}/Q={} (socket {}) -> TX P={}/Q={} (socket {}) peer={}", from.port, from.queue,
                  socket_of(testpmd.ports.at(from.port)), to.port, to.queue, socket_of(testpmd.ports.at(to.port)),
                  options.peer(to.port).to_string());
        }
    }
    print("");
}

void print_queues(Testpmd& testpmd) {
    const ForwardOptions& options = testpmd.options.forward;
    print("  {} packet forwarding packets/burst={}", options.mode->name, options.burst);
    if (options.mode->sends == Mode::Sends::generated) {
        print("  packet len={} - nb packet segments={}", options.traffic.length(), options.traffic.segments.size());
    }
    print("  nb forwarding cores={} - nb forwarding ports={}", options.core_count(),
          forwarding_ports(options, testpmd.ports).size());
    for (const TestPort* port : testpmd.ports.all()) {
        const PortConfig config = port->config();
        const auto print_first = [&](const char* way, Direction direction) {
            print("    {0} queue: 0\n      {0} desc={1} - burst mode: {2}", way,
                  *config.of_queue(direction, 0).descriptors,
                  port->started() ? port->burst_mode(direction, 0) : "stopped");
        };
        print("  port {}: RX queue number: {} Tx queue number: {}", port->id(), config.rx_queues.value_or(0),
              config.tx_queues.value_or(0));
        print("    Rx offloads={:#x} Tx offloads={:#x}", config.rx_offloads, config.tx_offloads);
        if (config.rx_queues != 0U) print_first("RX", Direction::rx);
        if (config.tx_queues != 0U) print_first("TX", Direction::tx);
    }
}

void print_port_summary(const Port& port) {
    const Link link = port.link();
    print("{:<4} {} {:<12} {:<14} {:<8} {}", port.id(), port.mac_address().to_string(), port.info().name,
          port.info().driver, link.up ? "up" : "down", speed_of(link));
}

void print_port_info(const Port& port) {
    const DeviceInfo& info = port.info();
    const PortConfig config = port.config();
    const ReceiveFilter filter = port.filter();
    const Link link = port.link();
    print("\n{0:*<21} Infos for port {1:<2} {0:*<21}", "", port.id());
    print("MAC address: {}\nDevice name: {}\nDriver name: {}", port.mac_address().to_string(), info.name, info.driver);
    print("Firmware-version: {}\nDevargs: {}", info.firmware.empty() ? "not available" : info.firmware, info.arguments);
    print("Connect to socket: {}\nmemory allocation on the socket: {}", socket_of(port), config.pool->arena().socket());
    print("Link status: {}\nLink speed: {}", link.up ? "up" : "down", speed_of(link));
    print("Link duplex: {}-duplex", link.full_duplex ? "full" : "half");
    print("Autoneg status: {}\nMTU: {}", link.autonegotiated ? "On" : "Off", port.mtu());
    print("Promiscuous mode: {}\nAllmulticast mode: {}", enabled(filter.promiscuous), enabled(filter.all_multicast));
    print("Maximum number of MAC addresses: {}", info.max_addresses);
    print("Maximum number of MAC addresses of hash filtering: 0");
    print("VLAN offload: \n  strip {}, filter {}, extend off, qinq strip off",
          on_off(has(config.rx_offloads, RxOffload::vlan_strip)),
          on_off(has(config.rx_offloads, RxOffload::vlan_filter)));
    print_hash_types(info, config.rss.table.size());
    print("Minimum size of RX buffer: 64\nMaximum configurable length of RX packet: {}", info.max_mtu + header_and_crc);
    print("Maximum configurable size of LRO aggregated packet: {}", info.max_lro_bytes);
    print_queue_limits("RX", config.rx_queues.value_or(0), info.max_rx_queues, info.min_descriptors,
                       info.max_rx_descriptors);
    print_queue_limits("TX", config.tx_queues.value_or(0), info.max_tx_queues, info.min_descriptors,
                       info.max_tx_descriptors);
    print("Max segment number per packet: {0}\nMax segment number per MTU/TSO: {0}", info.max_segments);
    print("Device capabilities: {}\nDevice error handling mode: none",
          info.shares_queues ? "0x4( RXQ_SHARE )" : "0x0( )");
    // Ours come last, so that DPDK's lines keep their places.
    if (!info.model.empty()) print("Model: {}", info.model);
    if (!info.interface.empty()) print("Kernel interface: {}", info.interface);
    if (const auto& place = info.switch_port)
        print("Switch name: {}\nSwitch port: {}, vport {}", place->domain, place->function, place->vport);
    print_pause(port);
}

void print_queue_info(const Port& port, Direction direction, unsigned queue) {
    const bool rx = direction == Direction::rx;
    const std::string mode = port.burst_mode(direction, queue);
    const QueueConfig config = port.config().of_queue(direction, queue);
    print("\n{0:*<21} Infos for port {1:<2}, {2} queue {3:<2} {0:*<21}", "", port.id(), rx ? "RX" : "TX", queue);
    if (rx) {
        print("Mempool: {}\nRX scattered packets: {}", config.pool->name(),
              on_off(has(config.rx_offloads, RxOffload::scatter)));
        print("RX buffer size: {}", config.pool->buffer_bytes() - config.pool->headroom());
    }
    print("Number of {}Ds: {}\nBurst mode: {}", rx ? "RX" : "TX", *config.descriptors, mode);
    if (const auto error = port.last_error(direction, queue)) print("Last error: {}", error->to_string());
}

}  // namespace millrace::testpmd
