// Sleeping on the descriptors of queues.
#pragma once

#include <poll.h>

namespace millrace {

inline constexpr short queue_poll_events = POLLIN | POLLRDHUP;

/// The descriptor of a removed card is ready for ever.
inline bool has_hung_up(const pollfd& source) noexcept {
    return (source.revents & (POLLERR | POLLHUP | POLLRDHUP)) != 0;
}

}  // namespace millrace
