#pragma once

#include "packet/headers.hpp"

namespace simcard {

/// What a TIR allows of large receive offload.
struct LroSpec {
    unsigned enable_mask = 0, timeout_microseconds = 0, most_ip_payload = 0;
};

/// A frame, and what steering has found out about it.
struct Arrival {
    Bytes frame;
    const Headers& headers;
    std::uint32_t tag = 0, metadata = 0, hash = 0;
    std::uint8_t hash_type = 0;
    bool look_inside_tunnel = false;
    const LroSpec* lro = nullptr;
    std::int64_t time = 0;  // 0 for now
};

}  // namespace simcard
