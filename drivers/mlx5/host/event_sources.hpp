// All that wakes a port's own thread, behind one file descriptor.
#pragma once

#include <millrace/port_stats.hpp>

#include "discovery/context.hpp"

namespace millrace::mlx5 {

class EventSources {
public:
    /// Watches the card's asynchronous events, its alarm, and `interface_changes` unless that is -1.
    EventSources(const Context& context, int interface_changes);

    int fd() const noexcept { return epoll_.get(); }
    /// Call it before the repairs, so that a queue which fails meanwhile is heard.
    void silence_alarm() const noexcept;
    /// The card's own.
    std::vector<PortEvent> take_async_events() const;

private:
    const Context& context_;
    detail::FileDescriptor epoll_;
};

}  // namespace millrace::mlx5
