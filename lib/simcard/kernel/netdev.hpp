// Makes simN, which is a TAP device, answer as an mlx5 Ethernet interface does.
#pragma once

#include <net/if.h>

#include <optional>
#include <vector>

#include "board/board.hpp"

namespace simcard {

/// The answer (0 or an errno) to an interface ioctl; nothing if it is the real kernel's business.
std::optional<int> interface_ioctl(unsigned long request, ifreq& interface);

/// Spoils a generic netlink request for the ethtool family, so that its sender falls back on the ioctl.
void hide_ethtool_family(std::span<std::uint8_t> request);
/// Turns rtnetlink requests for more than the card's largest MTU into ones that the kernel refuses for a TAP too.
void enforce_largest_mtu(std::span<std::uint8_t> requests);
/// Puts the card's largest MTU into rtnetlink answers.
void advertise_largest_mtu(std::span<std::uint8_t> answers);

}  // namespace simcard
