#include "host/event_sources.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

namespace millrace::mlx5 {

void AsyncEvents::hand_out(const EventSources& reader) {
    constexpr std::size_t most_unread = 64;  // for a port that nobody serves
    const auto tell = [&](PortEvent::Kind kind, std::optional<unsigned> port) {
        for (EventSources* listener : listeners_) {
            if (port.value_or(listener->rdma_port_) != listener->rdma_port_) continue;
            if (listener->unread_.size() == most_unread) listener->unread_.erase(listener->unread_.begin());
            listener->unread_.push_back({kind});
            if (listener != &reader) eventfd_write(listener->alarm_fd(), 1);
        }
    };
    bool fatal = false;
    for (ibv_async_event event{}; !fatal && ibv_get_async_event(context_.get(), &event) == 0;) {
        const ibv_async_event copy = event;
        ibv_ack_async_event(&event);
        if (copy.event_type == IBV_EVENT_PORT_ACTIVE) tell(PortEvent::Kind::link_up, copy.element.port_num);
        if (copy.event_type == IBV_EVENT_PORT_ERR) tell(PortEvent::Kind::link_down, copy.element.port_num);
        fatal = copy.event_type == IBV_EVENT_DEVICE_FATAL;
    }
    if (fatal || means_removed(errno)) tell(PortEvent::Kind::removed, std::nullopt);
}

EventSources::EventSources(AsyncEvents& card, unsigned rdma_port, int interface_changes)
    : card_{card},
      rdma_port_{rdma_port},
      epoll_{epoll_create1(EPOLL_CLOEXEC)},
      alarm_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
    for (const int source : {card.context_.get()->async_fd, alarm_fd(), interface_changes}) {
        epoll_event readable{.events = EPOLLIN};
        if (!epoll_ || !alarm_ || (source >= 0 && epoll_ctl(fd(), EPOLL_CTL_ADD, source, &readable) != 0))
            throw card.context_.failure(errno, "watching for events");
    }
    const std::lock_guard lock{card_.mutex_};
    card_.listeners_.push_back(this);
}

EventSources::~EventSources() {
    const std::lock_guard lock{card_.mutex_};
    std::erase(card_.listeners_, this);
}

void EventSources::silence_alarm() const noexcept {
    eventfd_t ignored = 0;
    eventfd_read(alarm_fd(), &ignored);
}

std::vector<PortEvent> EventSources::take_async_events() {
    const std::lock_guard lock{card_.mutex_};
    card_.hand_out(*this);
    return std::exchange(unread_, {});
}

}  // namespace millrace::mlx5
