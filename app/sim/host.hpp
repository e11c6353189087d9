// What the launcher asks of the real kernel: a network namespace, and TAP devices.
#pragma once

#include <optional>
#include <string>

#include <millrace/detail/file_descriptor.hpp>

#include "board/board.hpp"

namespace simcard {

using millrace::detail::FileDescriptor;

/// Moves this process into a new network namespace, by way of a user namespace if it has no right to otherwise.
/// The programs that it starts may then configure the interfaces there. Throws an Error if that is forbidden.
void enter_private_network();

/// Attaches to a TAP device. One that is not there is made, and brought up.
FileDescriptor open_tap(const std::string& name, unsigned new_mtu, const std::optional<Mac>& new_address = {});
void set_carrier(int tap, bool on);

}  // namespace simcard
