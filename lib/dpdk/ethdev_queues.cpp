// What concerns single queues.
#include <bit>

#include "packets.hpp"
#include "port.hpp"
#include "translation/queues.hpp"

using namespace millrace;
using namespace millrace::dpdk;

millrace_dpdk_port millrace_dpdk_ports[RTE_MAX_ETHPORTS];

/// From rte_malloc(), since the program frees it.
struct rte_eth_rxtx_callback {
    std::uint64_t id;
    std::uint16_t serial;
    Direction direction;
    std::uint16_t queue;
};

namespace {

using detail::QueueSlot;
using Callback = rte_eth_rxtx_callback;

static_assert(offsetof(QueueSlot, burst) == offsetof(millrace_dpdk_queue, burst) &&
              sizeof(QueueSlot::burst) == sizeof(millrace_dpdk_queue::burst));

QueueSlot nowhere;

const Callback* add_callback(unsigned port, Direction direction, std::uint16_t queue, bool has_function,
                             const auto& function, bool first) {
    return or_null([&]() -> const Callback* {
        if (find_port(port) == nullptr || !has_function)
            throw Error{EINVAL, "a queue callback needs a port and a function"};
        EthPort& eth = port_at(port);
        std::unique_ptr<void, void (*)(void*)> memory{rte_malloc(nullptr, sizeof(Callback), 0), rte_free};
        if (!memory) return nullptr;
        const std::uint64_t id = eth.port.add_callback(direction, queue, function, first);
        return new (memory.release()) Callback{id, eth.serial, direction, queue};
    });
}

const Callback* add_rx_callback(uint16_t port, uint16_t queue, rte_rx_callback_fn function, void* argument,
                                bool first) {
    const auto call = [=](std::span<Mbuf*> room, unsigned count) {
        return function(port, queue, reinterpret_cast<rte_mbuf**>(room.data()), count, room.size(), argument);
    };
    return add_callback(port, Direction::rx, queue, function != nullptr, call, first);
}

int remove_callback(unsigned port, Direction direction, unsigned queue, const Callback* callback) {
    const int result = on_port(port, [&](EthPort& eth) {
        if (callback == nullptr || callback->serial != eth.serial || callback->direction != direction ||
            callback->queue != queue)
            throw Error{EINVAL, format("queue {} of {} has no such callback", queue, eth.name()),
                        "give one of its own"};
        eth.port.remove_callback(callback->id);
    });
    return result == -ENOENT ? -EINVAL : result;
}

int switch_queue(unsigned port, Direction direction, unsigned queue, bool on) {
    return call<&EthPort::switch_queue>(port, direction, on, queue);
}

int setup_hairpin_queue(unsigned port, Direction direction, unsigned queue, unsigned descriptors,
                        const rte_eth_hairpin_conf* conf) {
    return on_port(port, [&](EthPort& eth) {
        eth.setup_hairpin_queue(direction, queue, descriptors, conf);
        connect_queues(port, &eth.port);
    });
}

}  // namespace

void dpdk::connect_queues(unsigned id, const Port* port) noexcept {
    millrace_dpdk_port& entries = millrace_dpdk_ports[id];
    const auto none = reinterpret_cast<millrace_dpdk_queue*>(&nowhere);
    for (unsigned i = 0; i < RTE_MAX_QUEUES_PER_PORT; ++i) {
        const auto has = [&](Direction direction) { return port != nullptr && i < port->queue_count(direction); };
        entries.rx[i] = has(Direction::rx) ? std::bit_cast<millrace_dpdk_queue*>(port->rx(i)) : none;
        entries.tx[i] = has(Direction::tx) ? std::bit_cast<millrace_dpdk_queue*>(port->tx(i)) : none;
    }
}

const Callback* rte_eth_add_rx_callback(uint16_t port, uint16_t queue, rte_rx_callback_fn function, void* argument) {
    return add_rx_callback(port, queue, function, argument, false);
}
const Callback* rte_eth_add_first_rx_callback(uint16_t port, uint16_t queue, rte_rx_callback_fn function,
                                              void* argument) {
    return add_rx_callback(port, queue, function, argument, true);
}
const Callback* rte_eth_add_tx_callback(uint16_t port, uint16_t queue, rte_tx_callback_fn function, void* argument) {
    const auto call = [=](std::span<Mbuf*> room, unsigned count) {
        return function(port, queue, reinterpret_cast<rte_mbuf**>(room.data()), count, argument);
    };
    return add_callback(port, Direction::tx, queue, function != nullptr, call, false);
}
int rte_eth_remove_rx_callback(uint16_t port, uint16_t queue, const Callback* callback) {
    return remove_callback(port, Direction::rx, queue, callback);
}
int rte_eth_remove_tx_callback(uint16_t port, uint16_t queue, const Callback* callback) {
    return remove_callback(port, Direction::tx, queue, callback);
}

int rte_eth_dev_rx_queue_start(uint16_t port, uint16_t queue) { return switch_queue(port, Direction::rx, queue, true); }
int rte_eth_dev_rx_queue_stop(uint16_t port, uint16_t queue) { return switch_queue(port, Direction::rx, queue, false); }
int rte_eth_dev_tx_queue_start(uint16_t port, uint16_t queue) { return switch_queue(port, Direction::tx, queue, true); }
int rte_eth_dev_tx_queue_stop(uint16_t port, uint16_t queue) { return switch_queue(port, Direction::tx, queue, false); }
int rte_eth_rx_burst_mode_get(uint16_t port, uint16_t queue, rte_eth_burst_mode* mode) {
    return call<&EthPort::get_burst_mode>(port, Direction::rx, queue, mode);
}
int rte_eth_tx_burst_mode_get(uint16_t port, uint16_t queue, rte_eth_burst_mode* mode) {
    return call<&EthPort::get_burst_mode>(port, Direction::tx, queue, mode);
}

uint16_t rte_eth_tx_prepare(uint16_t port, uint16_t queue, rte_mbuf** packets, uint16_t count) {
    const int passed =
        on_port(port, [&](EthPort& eth) { return eth.port.tx(queue).prepare(native(packets, count)).count; });
    if (passed >= 0 && passed < count) rte_errno = EINVAL;
    return std::max(passed, 0);
}

int rte_eth_rx_queue_count(uint16_t port, uint16_t queue) {
    return on_port(port, [&](EthPort& eth) { return eth.port.rx(queue).waiting(); });
}

int rte_eth_tx_queue_count(uint16_t port, uint16_t queue) {
    return on_port(port, [&](EthPort& eth) { return count_in_flight(eth.port.tx(queue)); });
}

int rte_eth_rx_descriptor_status(uint16_t port, uint16_t queue, uint16_t offset) {
    return on_port(port, [&](EthPort& eth) { return descriptor_status(eth.port.rx(queue), offset); });
}

int rte_eth_tx_descriptor_status(uint16_t port, uint16_t queue, uint16_t offset) {
    return on_port(port, [&](EthPort& eth) { return descriptor_status(eth.port.tx(queue), offset); });
}

int rte_eth_tx_done_cleanup(uint16_t port, uint16_t queue, uint32_t wanted) {
    return on_port(port, [&](EthPort& eth) { return clean_up(eth.port.tx(queue), wanted); });
}

void rte_eth_tx_buffer_drop_callback(rte_mbuf** unsent, uint16_t count, void* /*unused*/) {
    rte_pktmbuf_free_bulk(unsent, count);
}

void millrace_dpdk_drop_unsent(uint16_t port, uint16_t queue, rte_mbuf** unsent, uint16_t count) {
    const EthPort* const eth = find_port(port);
    if (eth == nullptr || queue >= eth->port.queue_count(Direction::tx)) return rte_pktmbuf_free_bulk(unsent, count);
    eth->port.tx(queue).drop(native(unsent, count));
}

void rte_eth_tx_buffer_count_callback(rte_mbuf** unsent, uint16_t count, void* counter) {
    rte_pktmbuf_free_bulk(unsent, count);
    *static_cast<std::uint64_t*>(counter) += count;
}

int rte_eth_tx_buffer_set_err_callback(rte_eth_dev_tx_buffer* buffer, buffer_tx_error_fn function, void* argument) {
    if (buffer == nullptr) return -EINVAL;
    buffer->error_callback = function;
    buffer->error_userdata = argument;
    return 0;
}

int rte_eth_tx_buffer_init(rte_eth_dev_tx_buffer* buffer, uint16_t size) {
    if (buffer == nullptr) return -EINVAL;
    buffer->size = size;
    if (buffer->error_callback == nullptr) buffer->error_callback = rte_eth_tx_buffer_drop_callback;
    return 0;
}

int rte_eth_dev_hairpin_capability_get(uint16_t port, rte_eth_hairpin_cap* limits) {
    return call<&EthPort::get_hairpin_limits>(port, limits);
}

int rte_eth_rx_hairpin_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors,
                                   const rte_eth_hairpin_conf* conf) {
    return setup_hairpin_queue(port, Direction::rx, queue, descriptors, conf);
}

int rte_eth_tx_hairpin_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors,
                                   const rte_eth_hairpin_conf* conf) {
    return setup_hairpin_queue(port, Direction::tx, queue, descriptors, conf);
}

int rte_eth_hairpin_bind(uint16_t tx_port, uint16_t rx_port) {
    return call<&EthPort::bind_hairpins>(tx_port, true, rx_port);
}

int rte_eth_hairpin_unbind(uint16_t tx_port, uint16_t rx_port) {
    return call<&EthPort::bind_hairpins>(tx_port, false, rx_port);
}

int rte_eth_hairpin_get_peer_ports(uint16_t port, uint16_t* peers, size_t room, uint32_t of_sending) {
    return call<&EthPort::list_hairpin_peers>(port, peers, room, of_sending);
}
