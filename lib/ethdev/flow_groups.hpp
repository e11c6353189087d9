// Multicast groups: the pattern of one, and membership of it through a socket that receives nothing.
#pragma once

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/flow.hpp>

namespace millrace::detail {

/// Only UDP, so that the routers' queries to the group still reach the kernel. Refuses what is no multicast group.
flow::Pattern pattern_of(const flow::Group& group);
/// The kernel keeps `interface` in the group, by IGMP or MLD, until the result is closed.
FileDescriptor join_group(const flow::Group& group, const std::string& interface);

}  // namespace millrace::detail
