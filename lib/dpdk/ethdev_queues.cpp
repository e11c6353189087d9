// What concerns single queues, and callbacks of both kinds.
#include "packets.hpp"
#include "port.hpp"

using namespace millrace;
using namespace millrace::dpdk;

millrace_dpdk_port millrace_dpdk_ports[RTE_MAX_ETHPORTS];

namespace {

using detail::QueueSlot;
using Callback = rte_eth_rxtx_callback;

static_assert(offsetof(QueueSlot, burst) == offsetof(millrace_dpdk_queue, burst) &&
              sizeof(QueueSlot::burst) == sizeof(millrace_dpdk_queue::burst));

QueueSlot nowhere;

millrace_dpdk_queue* to_c(QueueSlot* slot) { return reinterpret_cast<millrace_dpdk_queue*>(slot); }

// As in DPDK, callbacks see empty bursts too, and may add packets.
unsigned receive_with_callbacks(QueueSlot& slot, Mbuf** packets, unsigned room) noexcept {
    const Queue& queue = static_cast<Queue&>(slot);
    std::uint16_t count = RxQueue{*queue.target}.receive({packets, room});
    for (const Callback* each = queue.first_callback; each != nullptr; each = each->next) {
        count = each->on_receive(queue.port, queue.index, reinterpret_cast<rte_mbuf**>(packets), count, room,
                                 each->argument);
    }
    return count;
}

unsigned send_with_callbacks(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    const Queue& queue = static_cast<Queue&>(slot);
    for (const Callback* each = queue.first_callback; each != nullptr; each = each->next) {
        count = each->on_send(queue.port, queue.index, reinterpret_cast<rte_mbuf**>(packets), count, each->argument);
    }
    return TxQueue{*queue.target}.send({packets, count});
}

// The link that points at `callback`, or else the end of the list.
std::atomic<Callback*>& link_to(Queue& queue, const Callback* callback) {
    std::atomic<Callback*>* link = &queue.first_callback;
    while (*link != nullptr && *link != callback) link = &link->load()->next;
    return *link;
}

const Callback* add_callback(unsigned port, unsigned index, rte_rx_callback_fn on_receive, rte_tx_callback_fn on_send,
                             void* argument, bool first) {
    return or_null([&]() -> const Callback* {
        if (find_port(port) == nullptr || (on_receive == nullptr && on_send == nullptr)) {
            throw Error{EINVAL, "a queue callback needs a port and a function"};
        }
        EthPort& eth = port_at(port);
        const std::lock_guard lock{eth.mutex};
        Queue& queue = eth.queue(on_receive != nullptr ? Direction::rx : Direction::tx, index);
        void* const memory = rte_malloc(nullptr, sizeof(Callback), 0);
        if (memory == nullptr) return nullptr;
        std::atomic<Callback*>& link = first ? queue.first_callback : link_to(queue, nullptr);
        link = new (memory) Callback{link.load(), on_receive, on_send, argument};
        queue.publish();
        return link;
    });
}

int remove_callback(unsigned port, Direction direction, unsigned index, const Callback* callback) {
    return on_port(port, [&](EthPort& eth) {
        const std::lock_guard lock{eth.mutex};
        Queue& queue = eth.queue(direction, index);
        std::atomic<Callback*>& link = link_to(queue, callback);
        if (link == nullptr) return -EINVAL;
        link = callback->next.load();
        queue.publish();
        return 0;
    });
}

int switch_queue(unsigned port, Direction direction, unsigned queue, bool on) {
    return start_on_port(port, [&](EthPort& eth) {
        if (!eth.port.started()) throw Error{EINVAL, format("{} is stopped", eth.name()), "start it first"};
        on ? eth.port.start_queue(direction, queue) : eth.port.stop_queue(direction, queue);
    });
}

int burst_mode(unsigned port, Direction direction, unsigned queue, rte_eth_burst_mode* mode) {
    return on_port(port, [&](EthPort& eth) {
        required(mode, "the mode") = {};
        rte_strlcpy(mode->info, eth.port.burst_mode(direction, queue).c_str(), sizeof mode->info);
    });
}

QueueSlot& slot_of(EthPort& eth, Direction direction, unsigned queue) {
    QueueSlot* const target = eth.queue(direction, queue).target;
    return target != nullptr ? *target : nowhere;
}

template <typename Change>
int change_event_callbacks(unsigned port, const EventCallback& callback, const Change& change) {
    if (callback.function == nullptr || (port != RTE_ETH_ALL && find_port(port) == nullptr)) return -EINVAL;
    return or_errno([&] {
        for (unsigned id = 0; id < RTE_MAX_ETHPORTS; ++id) {
            if (find_port(id) == nullptr || (port != RTE_ETH_ALL && port != id)) continue;
            const std::lock_guard lock{port_at(id).mutex};
            change(port_at(id).event_callbacks);
        }
    });
}

}  // namespace

void Queue::publish() noexcept {
    if (target == nullptr) return;
    const bool rx = direction == Direction::rx;
    burst = rx ? receive_with_callbacks : send_with_callbacks;
    millrace_dpdk_port& entries = millrace_dpdk_ports[port];
    __atomic_store_n(&(rx ? entries.rx : entries.tx)[index], to_c(first_callback != nullptr ? this : target),
                     __ATOMIC_RELEASE);
}

void dpdk::disconnect_queues(unsigned id) noexcept {
    std::ranges::fill(millrace_dpdk_ports[id].rx, to_c(&nowhere));
    std::ranges::fill(millrace_dpdk_ports[id].tx, to_c(&nowhere));
    if (EthPort* const eth = find_port(id)) {
        for (Queue& queue : eth->rx) queue.target = nullptr;
        for (Queue& queue : eth->tx) queue.target = nullptr;
    }
}

void EthPort::deliver(const PortEvent& event) {
    using Kind = PortEvent::Kind;
    std::unique_lock lock{mutex};
    rte_eth_event_type type = RTE_ETH_EVENT_INTR_RMV;
    if ((event.kind == Kind::link_up || event.kind == Kind::link_down) && conf.intr_conf.lsc != 0) {
        type = RTE_ETH_EVENT_INTR_LSC;
    } else if (event.kind != Kind::removed || conf.intr_conf.rmv == 0) {
        return;
    }
    const std::vector<EventCallback> callbacks = event_callbacks;
    lock.unlock();
    delivering = true;
    for (const EventCallback& callback : callbacks) {
        if (callback.event == type) callback.function(port.id(), type, callback.argument, nullptr);
    }
    delivering = false;
}

int rte_eth_dev_callback_register(uint16_t port, rte_eth_event_type event, rte_eth_dev_cb_fn function, void* argument) {
    const EventCallback callback{event, function, argument};
    return change_event_callbacks(port, callback, [&](std::vector<EventCallback>& list) {
        if (std::ranges::count(list, callback) == 0) list.push_back(callback);
    });
}

int rte_eth_dev_callback_unregister(uint16_t port, rte_eth_event_type event, rte_eth_dev_cb_fn function,
                                    void* argument) {
    const bool any_argument = reinterpret_cast<std::intptr_t>(argument) == -1;
    return change_event_callbacks(port, {event, function, argument}, [&](std::vector<EventCallback>& list) {
        std::erase_if(list, [&](const EventCallback& each) {
            return each == EventCallback{event, function, any_argument ? each.argument : argument};
        });
    });
}

const Callback* rte_eth_add_rx_callback(uint16_t port, uint16_t queue, rte_rx_callback_fn function, void* argument) {
    return add_callback(port, queue, function, nullptr, argument, false);
}
const Callback* rte_eth_add_first_rx_callback(uint16_t port, uint16_t queue, rte_rx_callback_fn function,
                                              void* argument) {
    return add_callback(port, queue, function, nullptr, argument, true);
}
const Callback* rte_eth_add_tx_callback(uint16_t port, uint16_t queue, rte_tx_callback_fn function, void* argument) {
    return add_callback(port, queue, nullptr, function, argument, false);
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
    return burst_mode(port, Direction::rx, queue, mode);
}
int rte_eth_tx_burst_mode_get(uint16_t port, uint16_t queue, rte_eth_burst_mode* mode) {
    return burst_mode(port, Direction::tx, queue, mode);
}

uint16_t rte_eth_tx_prepare(uint16_t port, uint16_t queue, rte_mbuf** packets, uint16_t count) {
    const int passed = on_port(port, [&](EthPort& eth) {
        return TxQueue{slot_of(eth, Direction::tx, queue)}.prepare(native(packets, count)).count;
    });
    if (passed >= 0 && passed < count) rte_errno = EINVAL;
    return std::max(passed, 0);
}

int rte_eth_rx_queue_count(uint16_t port, uint16_t queue) {
    return on_port(port, [&](EthPort& eth) { return RxQueue{slot_of(eth, Direction::rx, queue)}.waiting(); });
}

// A card reports the last packets of a run only when it is asked, so its answer has to be waited for.
int rte_eth_tx_done_cleanup(uint16_t port, uint16_t queue, uint32_t wanted) {
    return on_port(port, [&](EthPort& eth) {
        const TxQueue sender{slot_of(eth, Direction::tx, queue)};
        const unsigned at_once = sender.cleanup({});
        return wanted != 0 && at_once >= wanted ? at_once : at_once + sender.cleanup();
    });
}

void rte_eth_tx_buffer_drop_callback(rte_mbuf** unsent, uint16_t count, void* /*unused*/) {
    rte_pktmbuf_free_bulk(unsent, count);
}

void millrace_dpdk_drop_unsent(uint16_t port, uint16_t queue, rte_mbuf** unsent, uint16_t count) {
    const EthPort* const eth = find_port(port);
    QueueSlot* const target = eth != nullptr && queue < eth->tx.size() ? eth->tx[queue].target : nullptr;
    if (target == nullptr) return rte_pktmbuf_free_bulk(unsent, count);
    TxQueue{*target}.drop(native(unsent, count));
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
