// Checks what an application asks against what a device can do, and fills in the defaults.
#pragma once

#include <millrace/detail/driver.hpp>

namespace millrace {

/// `port` names the port in messages.
PortConfig resolve(const PortConfig& asked, const detail::Device& device, const std::string& port);
RssConfig resolve(const RssConfig& asked, unsigned queues, const detail::Device& device, const std::string& port);
void check_filter(const ReceiveFilter& filter, const DeviceInfo& info, const std::string& port);
void check_mtu(unsigned mtu, const DeviceInfo& info, const std::string& port);

}  // namespace millrace
