// Sleeping until a queue has frames.
#include <sys/epoll.h>

#include <millrace/detail/file_descriptor.hpp>

#include "port.hpp"

using namespace millrace;
using namespace millrace::dpdk;

namespace {

int chosen(int epoll) { return epoll == RTE_EPOLL_PER_THREAD ? rte_intr_tls_epfd() : epoll; }

int wait_for_events(int epoll, rte_epoll_event* events, int room, int milliseconds, bool interruptible) {
    epoll_event ready[256];
    int count = 0;
    do {
        count = epoll_wait(chosen(epoll), ready, std::min<int>(room, std::size(ready)), milliseconds);
    } while (count < 0 && errno == EINTR && !interruptible);
    if (count < 0) return errno == EINTR ? 0 : -1;
    for (int i = 0; i < count; ++i) {
        events[i] = *static_cast<rte_epoll_event*>(ready[i].data.ptr);
        events[i].epdata.event = ready[i].events;
        if (events[i].epdata.cb_fun != nullptr) events[i].epdata.cb_fun(events[i].fd, events[i].epdata.cb_arg);
    }
    return count;
}

// A queue's descriptor leaves the set by itself as its port stops, so these are never erased.
struct QueueEvents {
    std::mutex mutex;
    std::map<std::tuple<int, unsigned, unsigned>, rte_epoll_event> by_set_and_queue;
};

void watch_queue(EthPort& eth, unsigned queue, int epoll, int operation, void* data) {
    const bool adds = operation == RTE_INTR_EVENT_ADD;
    if (!adds && operation != RTE_INTR_EVENT_DEL)
        throw Error{EPERM, format("there is no operation {}", operation), "give RTE_INTR_EVENT_ADD or _DEL"};
    const int fd = eth.interrupt_fd(queue);
    const std::lock_guard lock{lasting<QueueEvents>().mutex};
    rte_epoll_event& event = lasting<QueueEvents>().by_set_and_queue[{chosen(epoll), eth.id, queue}];
    const rte_epoll_event before = event;
    event.epdata = {.event = EPOLLIN | EPOLLET, .data = data};
    if (rte_epoll_ctl(epoll, adds ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd, &event) == 0) return;
    event = before;
    if (adds && errno == EEXIST) return;
    throw Error::from_errno(errno, format("changing the watch on queue {} of {}", queue, eth.name()),
                            "give RTE_EPOLL_PER_THREAD or an epoll descriptor, and remove only what was added");
}

}  // namespace

int rte_intr_tls_epfd() {
    thread_local const detail::FileDescriptor own{epoll_create1(EPOLL_CLOEXEC)};
    return own.get();
}

int rte_epoll_ctl(int epoll, int operation, int fd, rte_epoll_event* event) {
    if (event == nullptr) return -1;
    event->fd = fd;
    event->epfd = chosen(epoll);
    event->status = operation != EPOLL_CTL_DEL ? 1 : 0;
    epoll_event wanted{event->epdata.event, {event}};
    return epoll_ctl(event->epfd, operation, fd, &wanted);
}

int rte_epoll_wait(int epoll, rte_epoll_event* events, int room, int milliseconds) {
    return wait_for_events(epoll, events, room, milliseconds, false);
}

int rte_epoll_wait_interruptible(int epoll, rte_epoll_event* events, int room, int milliseconds) {
    return wait_for_events(epoll, events, room, milliseconds, true);
}

int rte_eth_dev_rx_intr_enable(uint16_t port, uint16_t queue) { return call<&EthPort::arm_interrupt>(port, queue); }

int rte_eth_dev_rx_intr_disable(uint16_t port, uint16_t queue) {
    return std::min(call<&EthPort::interrupt_fd>(port, queue), 0);
}

int rte_eth_dev_rx_intr_ctl_q_get_fd(uint16_t port, uint16_t queue) {
    return std::max(call<&EthPort::interrupt_fd>(port, queue), -1);
}

int rte_eth_dev_rx_intr_ctl_q(uint16_t port, uint16_t queue, int epoll, int operation, void* data) {
    return on_port(port, [&](EthPort& eth) { watch_queue(eth, queue, epoll, operation, data); });
}

int rte_eth_dev_rx_intr_ctl(uint16_t port, int epoll, int operation, void* data) {
    return on_port(port, [&](EthPort& eth) {
        for (unsigned queue = 0; queue < eth.port.queue_count(Direction::rx); ++queue)
            watch_queue(eth, queue, epoll, operation, data);
    });
}
