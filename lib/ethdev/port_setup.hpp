// Checks what an application asks against what a device can do, and fills in the defaults.
#pragma once

#include <millrace/detail/driver.hpp>

namespace millrace {

inline const char* word_for(Direction direction) noexcept { return direction == Direction::rx ? "receive" : "send"; }

/// `port` names the port in messages.
PortConfig resolve(const PortConfig& asked, const detail::Device& device, const std::string& port);
RssConfig resolve(const RssConfig& asked, unsigned queues, const detail::Device& device, const std::string& port);
QueueConfig resolve(QueueConfig asked, Direction direction, const PortConfig& whole, const DeviceInfo& info,
                    const std::string& port);
/// Each receive queue has one, which still exists.
void check_pools(const PortConfig& config, const DeviceInfo& info, const std::string& port);
void check_filter(const ReceiveFilter& filter, const DeviceInfo& info, const std::string& port);
void check_rate(std::uint64_t bits_per_second, const DeviceInfo& info, const std::string& port);
void check_mtu(unsigned mtu, const DeviceInfo& info, const std::string& port);

}  // namespace millrace
