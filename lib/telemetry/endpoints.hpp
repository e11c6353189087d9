// From a request to its reply, with no socket involved.
#pragma once

#include <list>

#include <millrace/log.hpp>
#include <millrace/telemetry.hpp>

namespace millrace::telemetry {

inline constexpr log::Component telemetry_log{"lib.telemetry", "TELEMETRY"};

/// Clients size their buffers by this, and some take DPDK's value for granted.
inline constexpr std::size_t longest_reply = 16384;
inline constexpr std::size_t longest_request = 1024;

/// What the server says first.
Value greeting();

/// Valid JSON, whatever the bytes of the request.
std::string reply_to(std::string_view request);

/// Those of the EAL, the pools and the ports.
std::list<Endpoint> standard_endpoints(const Eal& eal);

}  // namespace millrace::telemetry
