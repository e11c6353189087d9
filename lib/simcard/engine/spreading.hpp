// Receive side scaling: from a rule's destination to one receive queue.
#pragma once

#include "engine/receive_queue.hpp"
#include "packet/offloads.hpp"

namespace simcard {

struct Rqt : ObjectOf<Kind::rqt> {
    using ObjectOf::ObjectOf;
    std::vector<std::shared_ptr<Receiver>> queues;
    unsigned max_size = 0;
};

/// One combination of network and transport protocol, and which of their fields to hash.
struct HashFields {
    bool ipv6 = false, udp = false;
    unsigned selected = 0;  // prm::HashSelector's bits
};

struct Tir : ObjectOf<Kind::tir> {
    using ObjectOf::ObjectOf;
    static constexpr unsigned own_unicast = 1, own_multicast = 2;

    /// Fills in the arrival's hash.
    Receiver& choose_queue(Arrival& arrival) const;

    std::shared_ptr<TransportDomain> domain;
    std::shared_ptr<Receiver> queue;  // or else:
    std::shared_ptr<Rqt> table;
    prm::HashFunction hash_function = prm::HashFunction::none;
    Toeplitz toeplitz;
    HashFields outer, inner;
    LroSpec lro;
    bool symmetric = false, tunnel_offload = false, is_programs = true;
    unsigned allowed_own_frames = 0;
};

}  // namespace simcard
