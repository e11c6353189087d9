// DPDK's hairpin queues. They are among a port's queues there, and here each receive queue is a Hairpin.
#include "eth_port.hpp"

namespace millrace::dpdk {

namespace {

// DPDK leaves it to the program not to make control calls on several threads at once.
std::array<EthPort*, RTE_MAX_ETHPORTS> hairpin_ports{};

Hairpin& opened(EthPort& eth, unsigned queue, EthPort::HairpinQueue& own) {
    if (own.hairpin) return *own.hairpin;
    EthPort* const peer = hairpin_ports[own.peer.port];
    const auto sender = peer != nullptr ? peer->tx_hairpins.find(own.peer.queue) : eth.tx_hairpins.end();
    if (peer == nullptr || sender == peer->tx_hairpins.end() || sender->second.port != eth.id ||
        sender->second.queue != queue) {
        throw Error{EINVAL,
                    format("send queue {} of port {} is not the hairpin peer of receive queue {} of {}", own.peer.queue,
                           own.peer.port, queue, eth.name()),
                    "set it up first, and have the two name each other"};
    }
    Hairpin& made = own.hairpin.emplace(eth.port, peer->port);
    if (own.binds_by_hand) made.down();
    return made;
}

}  // namespace

EthPort* EthPort::configured(unsigned number) noexcept {
    return number < RTE_MAX_ETHPORTS ? hairpin_ports[number] : nullptr;
}

void EthPort::offer_to_hairpins(bool open) noexcept {
    hairpin_ports[id] = open ? this : nullptr;
    for (EthPort* eth : hairpin_ports) {
        if (eth == nullptr) continue;
        for (auto& [queue, own] : eth->rx_hairpins) {
            if (own.peer.port == id) own.hairpin.reset();
        }
    }
    rx_hairpins.clear();
    tx_hairpins.clear();
}

void EthPort::get_hairpin_limits(rte_eth_hairpin_cap* limits) const {
    constexpr std::uint16_t most_descriptors = 8192;
    if (port.info().max_hairpins == 0)
        throw Error{ENOTSUP, format("{} has no hairpin queues", name()), "use DevX on a ConnectX-5 or later"};
    required(limits, "the capabilities") = {
        static_cast<std::uint16_t>(std::min<unsigned>(port.info().max_hairpins, UINT16_MAX - 1)), 1, 1,
        most_descriptors};
}

// The polled queues are numbered without gaps, so they end where the hairpins begin.
void EthPort::setup_hairpin_queue(Direction direction, unsigned queue, unsigned /*descriptors*/,
                                  const rte_eth_hairpin_conf* asked) {
    rte_eth_hairpin_cap limits;
    get_hairpin_limits(&limits);
    const rte_eth_hairpin_conf& own = required(asked, "the settings");
    const bool rx = direction == Direction::rx;
    if (port.started()) throw Error{EBUSY, format("{} is started", name()), "call rte_eth_dev_stop() first"};
    if (queue >= (rx ? configured_rx_queues : configured_tx_queues))
        throw Error{EINVAL, format("{} has no queue {}", name(), queue),
                    "count the hairpin queues in rte_eth_dev_configure()"};
    if (own.peer_count != 1 || own.peers[0].port >= RTE_MAX_ETHPORTS)
        throw Error{EINVAL, "a hairpin queue has one peer", "give its port and queue"};
    if (own.force_memory != 0 && (own.use_locked_device_memory != 0 || own.use_rte_memory != 0))
        throw Error{EINVAL, "the memory of a hairpin queue cannot be chosen", "leave force_memory 0"};
    if (queue < port.queue_count(direction)) {
        PortConfig fewer = port.config();
        std::vector<QueueConfig>& each = rx ? fewer.each_rx_queue : fewer.each_tx_queue;
        if (std::any_of(each.begin() + queue + 1, each.end(),
                        [](const QueueConfig& later) { return later.descriptors.has_value(); }))
            throw Error{EINVAL, format("hairpin queue {} of {} comes before an ordinary one", queue, name()),
                        "give the hairpins the last numbers"};
        each.resize(queue);
        fewer.rx_queues = rx ? queue : port.queue_count(Direction::rx);
        fewer.tx_queues = rx ? port.queue_count(Direction::tx) : queue;
        port.configure(fewer);
    }
    if (rx) rx_hairpins[queue] = {own.peers[0], own.manual_bind != 0};
    if (!rx) tx_hairpins[queue] = own.peers[0];
}

unsigned EthPort::number_of_queue(unsigned queue) {
    const auto found = rx_hairpins.find(queue);
    if (found != rx_hairpins.end()) return opened(*this, queue, found->second).number();
    if (queue < detail::first_hairpin_queue) return queue;
    throw Error{EINVAL, format("{} has no queue {}", name(), queue), "give one that has been set up"};
}

void EthPort::bind_hairpins(bool bound, unsigned receiving_port) {
    if (receiving_port > RTE_MAX_ETHPORTS ||
        (receiving_port != RTE_MAX_ETHPORTS && hairpin_ports[receiving_port] == nullptr))
        throw Error{ENODEV, format("port {} is none that Millrace drives", receiving_port),
                    "give a port of the same card"};
    for (EthPort* eth : hairpin_ports) {
        if (eth == nullptr || (receiving_port != RTE_MAX_ETHPORTS && eth->id != receiving_port)) continue;
        for (auto& [queue, own] : eth->rx_hairpins) {
            if (own.peer.port != id || !own.binds_by_hand) continue;
            if (bound) opened(*eth, queue, own).up();
            if (!bound && own.hairpin) own.hairpin->down();
        }
    }
}

int EthPort::list_hairpin_peers(std::uint16_t* ports, std::size_t room, std::uint32_t of_sending) const {
    std::vector<std::uint16_t> peers;
    for (const auto& [queue, peer] : tx_hairpins) peers.insert(peers.end(), of_sending != 0 ? 1 : 0, peer.port);
    for (const auto& [queue, own] : rx_hairpins) peers.insert(peers.end(), of_sending == 0 ? 1 : 0, own.peer.port);
    std::ranges::sort(peers);
    peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
    if (peers.size() > room)
        throw Error{ERANGE, format("{} has {} hairpin peers", name(), peers.size()), "give a longer array"};
    std::ranges::copy(peers, &required(ports, "the array"));
    return static_cast<int>(peers.size());
}

}  // namespace millrace::dpdk
