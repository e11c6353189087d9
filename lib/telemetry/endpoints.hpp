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

class LoadMeter;

/// Those that DPDK's clients expect, under DPDK's names.
void add_eal_endpoints(std::list<Endpoint>& all, const Eal& eal, LoadMeter& meter);
void add_port_endpoints(std::list<Endpoint>& all, LoadMeter& meter);

template <typename Range>
Value list_of(const Range& items) {
    return Value::list({items.begin(), items.end()});
}

}  // namespace millrace::telemetry
