// Keeping a port in step with its kernel interface, over rtnetlink.
#pragma once

#include <libmnl/libmnl.h>

#include <functional>

#include "board/board.hpp"

namespace simcard {

/// Sends the request that `fill` completes, and passes each answer to `read`. Returns 0 or an errno.
int ask_rtnetlink(std::uint16_t type, std::uint16_t flags, const std::function<void(nlmsghdr*)>& fill,
                  const std::function<void(const nlmsghdr*)>& read = {});

template <typename Visit>
void for_each_attribute(const nlmsghdr* message, unsigned header_size, Visit visit) {
    const auto call = [](const nlattr* attribute, void* visitor) {
        (*static_cast<Visit*>(visitor))(mnl_attr_get_type(attribute), attribute);
        return MNL_CB_OK;
    };
    mnl_attr_parse(message, header_size, call, &visit);
}

/// Copies every simN's address, MTU and flags to its port.
void refresh_interfaces();

}  // namespace simcard
