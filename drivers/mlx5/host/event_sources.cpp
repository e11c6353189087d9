#include "host/event_sources.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

namespace millrace::mlx5 {

EventSources::EventSources(const Context& context, int interface_changes)
    : context_{context}, epoll_{epoll_create1(EPOLL_CLOEXEC)} {
    for (const int source : {context.get()->async_fd, context.alarm_fd(), interface_changes}) {
        epoll_event readable{.events = EPOLLIN};
        if (!epoll_ || (source >= 0 && epoll_ctl(fd(), EPOLL_CTL_ADD, source, &readable) != 0))
            throw context.failure(errno, "watching for events");
    }
}

void EventSources::silence_alarm() const noexcept {
    eventfd_t ignored = 0;
    eventfd_read(context_.alarm_fd(), &ignored);
}

std::vector<PortEvent> EventSources::take_async_events() const {
    std::vector<PortEvent> events;
    bool fatal = false;
    for (ibv_async_event event{}; !fatal && ibv_get_async_event(context_.get(), &event) == 0;) {
        const ibv_event_type type = event.event_type;
        ibv_ack_async_event(&event);
        if (type == IBV_EVENT_PORT_ACTIVE) events.push_back({PortEvent::Kind::link_up});
        if (type == IBV_EVENT_PORT_ERR) events.push_back({PortEvent::Kind::link_down});
        fatal = type == IBV_EVENT_DEVICE_FATAL;
    }
    if (fatal || means_removed(errno)) events.push_back({PortEvent::Kind::removed});
    return events;
}

}  // namespace millrace::mlx5
