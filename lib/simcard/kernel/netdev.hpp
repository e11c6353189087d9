// Makes simN, which is a TAP device, answer as an mlx5 Ethernet interface does.
#pragma once

#include <net/if.h>

#include <optional>
#include <vector>

#include "board/board.hpp"

namespace simcard {

/// The answer (0 or an errno) to an interface ioctl; nothing if it is the real kernel's business.
std::optional<int> interface_ioctl(unsigned long request, ifreq& interface);

/// If these rtnetlink requests ask for more than the card's largest MTU, a version that the kernel will refuse.
std::optional<std::vector<std::uint8_t>> enforce_largest_mtu(Bytes requests);
/// Puts the card's largest MTU into rtnetlink answers.
void advertise_largest_mtu(std::span<std::uint8_t> answers);

}  // namespace simcard
