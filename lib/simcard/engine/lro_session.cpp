#include "engine/lro_session.hpp"

#include <algorithm>

#include "packet/offloads.hpp"

namespace simcard {
namespace {

// In the TCP header.
constexpr unsigned sequence_at = 4, acknowledgement_at = 8, flags_at = 13, window_at = 14, options_at = 20;
constexpr std::uint8_t psh = 0x08, ack = 0x10;

bool has_timestamp_alone(Bytes options) {
    constexpr std::uint32_t two_pads_and_a_timestamp = 0x0101080a;
    return options.size() == 12 && load32(options.data()) == two_pads_and_a_timestamp;
}

}  // namespace

bool LroSession::may_merge(const Arrival& arrival) {
    const Layers& layers = arrival.headers.outer;
    const unsigned version = layers.ip_version == 4 ? prm::TirContext::lro_ipv4 : prm::TirContext::lro_ipv6;
    if (arrival.lro == nullptr || (arrival.lro->enable_mask & version) == 0 || !layers.tcp || layers.ip_options ||
        layers.end <= layers.payload || !network_checksum_ok(arrival.frame, layers) ||
        !transport_checksum_ok(arrival.frame, layers)) {
        return false;
    }
    const Bytes tcp = arrival.frame.first(layers.payload).subspan(layers.l4);
    return (tcp[flags_at] & ~psh) == ack && (tcp.size() == options_at || has_timestamp_alone(tcp.subspan(options_at)));
}

LroSession::LroSession(const Arrival& first)
    : spec{*first.lro},
      frame_{first.frame.begin(), first.frame.end()},
      headers_{first.headers},
      first_{{}, headers_, first.tag, first.metadata, first.hash, first.hash_type},
      end_{headers_.outer.end} {
    note_header(frame_);
}

void LroSession::note_header(Bytes frame) {
    const Layers& layers = headers_.outer;
    least_ttl_ = std::min(least_ttl_, frame[layers.l3 + (layers.ip_version == 4 ? 8 : 7)]);
    acknowledged_ = load32(&frame[layers.l4 + acknowledgement_at]);
    window_ = load16(&frame[layers.l4 + window_at]);
    pushed_ = (frame[layers.l4 + flags_at] & psh) != 0;
}

bool LroSession::add(const Arrival& arrival) {
    const Layers &own = headers_.outer, &next = arrival.headers.outer;
    const Bytes frame = arrival.frame;
    if (!may_merge(arrival) || next.l4 != own.l4 || next.payload != own.payload) return false;
    const auto same = [&](unsigned from, unsigned to) { return std::equal(&frame[from], &frame[to], &frame_[from]); };
    const std::uint32_t expected = load32(&frame_[own.l4 + sequence_at]) + end_ - own.payload;
    // Up to the IP length, which takes in the traffic class; the addresses and ports; and the options.
    const bool alike = same(0, own.l3 + (own.ip_version == 4 ? 2 : 4)) && same(own.source_address(), own.l4 + 4) &&
                       same(own.l4 + options_at, own.payload) && arrival.tag == first_.tag &&
                       arrival.metadata == first_.metadata;
    if (!alike || load32(&frame[own.l4 + sequence_at]) != expected ||
        static_cast<std::int32_t>(load32(&frame[own.l4 + acknowledgement_at]) - acknowledged_) < 0 ||
        end_ - own.l4 + next.end - next.payload > spec.most_ip_payload) {
        return false;
    }
    frame_.resize(end_);
    frame_.insert(frame_.end(), frame.begin() + next.payload, frame.begin() + next.end);
    end_ = frame_.size();
    ++segments;
    note_header(frame);
    return true;
}

Arrival LroSession::whole() const {
    Arrival arrival = first_;
    arrival.frame = frame_;
    return arrival;
}

void LroSession::describe(mlx5_cqe64& cqe) const {
    constexpr unsigned push_at = 4, ttl_at = 5, tcp_window_at = 6, ack_at = 8, push_bit = 0x40;
    std::uint8_t* const bytes = raw(cqe);
    bytes[cqe_byte::lro_segments] = segments;
    if (segments == 1) return;
    bytes[push_at] = pushed_ ? push_bit : 0;
    bytes[ttl_at] = least_ttl_;
    store16(bytes + tcp_window_at, window_);
    store32(bytes + ack_at, acknowledged_);
    store16(bytes + cqe_byte::checksum, internet_sum(Bytes{frame_}.subspan(headers_.outer.payload)));
}

}  // namespace simcard
