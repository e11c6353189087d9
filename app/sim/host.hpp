// What the launcher asks of the real kernel: a network namespace, and TAP devices.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include <millrace/detail/file_descriptor.hpp>

#include "board/board.hpp"

struct nlmsghdr;

namespace simcard {

using millrace::detail::FileDescriptor;

/// Moves this process into a new network namespace, by way of a user namespace if it has no right to otherwise.
/// The programs that it starts may then configure the interfaces there. Throws an Error if that is forbidden.
void enter_private_network();

/// Writes to a file of /proc or /sys.
void write_setting(const std::string& path, const std::string& text);
/// Sets those flags of an interface. Returns 0 or an errno.
int change_link(const std::string& name, unsigned flags, const std::function<void(nlmsghdr*)>& add_attributes = {});

/// Attaches to a TAP device. One that is not there is made, and brought up.
FileDescriptor open_tap(const std::string& name, unsigned new_mtu, const std::optional<Mac>& new_address = {});
void set_carrier(int tap, bool on);

}  // namespace simcard
