// A port's physical side: its wire, its link, its counters, and what the kernel interface has set.
#pragma once

#include <array>
#include <string_view>

#include "board/cable.hpp"

namespace simcard {

using Mac = std::array<std::uint8_t, 6>;

enum class WireKind : std::uint8_t { loop, pair, sink, keep, gen, pcap, tap, iface };
inline constexpr std::array<std::string_view, 8> wire_names{"loop", "pair", "sink", "keep",
                                                            "gen",  "pcap", "tap",  "iface"};

enum class Drop : std::uint8_t {
    link_down,
    oversize,
    vf_filter,
    rule,
    own_frame,
    queue_not_ready,
    out_of_buffer,
    receive_error,
    not_for_kernel,
    kernel_busy,
    send_link_down,
    send_oversize,
    send_error,
    send_inline,
    send_rule,
    wire_full,
    cable_full,
    cable_loss,
    discard,
};
inline constexpr std::array<std::string_view, 19> drop_names{
    "link_down",       "oversize",      "vf_filter",     "rule",           "own_frame",
    "queue_not_ready", "out_of_buffer", "receive_error", "not_for_kernel", "kernel_busy",
    "send_link_down",  "send_oversize", "send_error",    "send_inline",    "send_rule",
    "wire_full",       "cable_full",    "cable_loss",    "discard"};

struct Traffic {
    Counter frames, bytes;
    void add(std::size_t length) {
        frames.add();
        bytes.add(length);
    }
    std::uint64_t bytes_with_fcs() const { return bytes + fcs_length * frames; }
};

/// Frames by kind of destination. Bytes leave out the FCS.
struct Direction {
    Traffic unicast, multicast, broadcast;
    void add(Bytes frame);
    std::uint64_t frames() const { return unicast.frames + multicast.frames + broadcast.frames; }
    std::uint64_t bytes() const { return unicast.bytes + multicast.bytes + broadcast.bytes; }
};

struct PortCounters {
    Direction received, sent;      // by the function, whether for the kernel or for a program
    Traffic turned_away;           // seen by the port but not by the function
    Counter kernel_out_of_buffer;  // in the kernel's own counter set, which Verbs queues use
    Counter pause_frames, delivered, to_kernel, from_kernel;
    Counter doorbells, send_descriptors, send_descriptor_bytes, send_completions;
    Counter receive_completions, compressed_completions, compressed_sessions, fillers, error_completions, events;
    std::array<Counter, drop_names.size()> drops;
};

/// What the port takes from its kernel interface.
struct InterfaceState {
    Mac mac{};
    unsigned mtu = 1500;
    bool up = true, promiscuous = false, all_multicast = false;
    unsigned address_count = 0;
    std::array<Mac, 256> addresses{};

    /// Unicast and multicast.
    std::span<const Mac> further_addresses() const { return {addresses.data(), address_count}; }
    bool listens_to(Bytes frame) const;
};

struct Generator {
    unsigned size = 64, flows = 1;
    std::uint64_t count = UINT64_MAX;
    Counter made;
};

struct Port {
    unsigned index = 0;
    WireKind wire = WireKind::sink;
    unsigned peer = 0;              // where a loop or pair leads
    bool launcher_listens = false;  // the launcher takes what is sent, from `outbound`
    bool patient = false;           // the wire waits for the receiver
    Generator generator;
    Cable cable;  // of a loop or pair
    Mac factory_address{};

    std::atomic<int> interface_index{0};  // of simN; 0 if there is none
    SharedMutex interface_mutex;
    InterfaceState interface;
    Counter interface_changes;
    std::atomic<bool> receive_pause{true}, send_pause{true};
    std::atomic<std::int64_t> flap_ends{0};
    Counter flaps;

    /// The process whose rules steer this port's frames. With none, the launcher passes them all to the kernel.
    std::atomic<pid_t> receiver{0};
    PortCounters counters;
    FrameQueue inbound, outbound, for_kernel;

    void drop(Drop reason, unsigned frames = 1) { counters.drops[static_cast<unsigned>(reason)].add(frames); }
    std::uint64_t dropped(Drop reason) const { return counters.drops[static_cast<unsigned>(reason)]; }
    /// The port's limit leaves room for one VLAN tag, whether a frame has one or not.
    std::size_t longest_frame() const { return interface.mtu + header_length + 4; }
    bool is_own_address(Bytes frame) const { return std::memcmp(frame.data(), interface.mac.data(), 6) == 0; }

    bool link_up() const;
    /// What admit() would answer, with nothing counted.
    bool would_admit(Bytes frame) const;
    /// Counts an arriving frame. False if it goes no further than the port.
    bool admit(Bytes frame);
    /// After a push to `inbound`.
    void wake_receiver() const;
    bool can_transmit() const;
    /// `time` is when the frame leaves, by instant(); 0 for now.
    void transmit(Bytes frame, std::int64_t time = 0);
    bool kernel_wants(Bytes frame) const;
    /// For a frame that no rule took.
    void pass_to_kernel(Bytes frame);

private:
    bool passes_vf_filter(Bytes frame) const;
    void suffer_faults(bool sending);
};

inline bool is_multicast(Bytes frame) { return (frame[0] & 1) != 0; }

}  // namespace simcard
