// Makes the guest a host that a command can run on: its mounts, and the card's interfaces.
#pragma once

#include "linux/link.hpp"

namespace simcard::guest {

/// The host's `folder` is mounted writable at its own path, and made the working directory.
void mount_filesystems(const std::string& folder);
void mount_devices();
/// Names the ports' interfaces simN and brings them up. With --vf, those are virtual functions, which it makes first.
void set_up_ports(const Job& job);
/// Does what udev would, for a port whose interface is made anew. It never returns.
void keep_names(const Job& job);
void unplug_card(const Job& job);
/// For the command's own process: takes away what --deny names.
void apply_denials(const Job& job);

}  // namespace simcard::guest
