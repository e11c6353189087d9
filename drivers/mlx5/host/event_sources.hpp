// All that wakes a port's own thread, behind one file descriptor.
#pragma once

#include <mutex>

#include <millrace/port_stats.hpp>

#include "discovery/context.hpp"

namespace millrace::mlx5 {

class EventSources;

/// The card's own events. All its ports watch one file for them, and whichever reads it tells the others.
class AsyncEvents {
public:
    explicit AsyncEvents(const Context& context) noexcept : context_{context} {}

private:
    friend class EventSources;
    void hand_out(const EventSources& reader);

    const Context& context_;
    std::mutex mutex_;
    std::vector<EventSources*> listeners_;
};

class EventSources {
public:
    /// Watches the events of that port of the card, its alarm, and `interface_changes` unless that is -1.
    EventSources(AsyncEvents& card, unsigned rdma_port, int interface_changes);
    EventSources(const EventSources&) = delete;
    EventSources& operator=(const EventSources&) = delete;
    ~EventSources();

    int fd() const noexcept { return epoll_.get(); }
    /// An eventfd that a poller writes to when its queue fails.
    int alarm_fd() const noexcept { return alarm_.get(); }
    /// Call it before the repairs, so that a queue which fails meanwhile is heard.
    void silence_alarm() const noexcept;
    std::vector<PortEvent> take_async_events();

private:
    friend class AsyncEvents;

    AsyncEvents& card_;
    const unsigned rdma_port_;
    detail::FileDescriptor epoll_, alarm_;
    std::vector<PortEvent> unread_;  // under the card's mutex
};

}  // namespace millrace::mlx5
