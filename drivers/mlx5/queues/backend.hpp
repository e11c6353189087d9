// The card's objects, made through DevX or through Verbs. The rings come out alike, so one data path serves both.
#pragma once

#include <millrace/environment.hpp>

#include "datapath/rx_split.hpp"
#include "datapath/rx_striding.hpp"
#include "discovery/arguments.hpp"
#include "discovery/capabilities.hpp"

namespace millrace::mlx5 {

struct Compression {
    MiniFormat format;
    bool enhanced;
};

/// Large receive offload.
struct Lro {
    unsigned longest = 0;  // packet; 0 for none
    unsigned timeout_microseconds = 0;

    bool operator==(const Lro&) const = default;
};

struct ReceiveShape {
    unsigned wqes;
    unsigned segments = 1;  // in a WQE
    std::optional<StrideShape> striding;
    std::optional<Compression> compression;
    bool strip_vlan;
    bool pad_frames;
    bool waitable;
    bool frames_fit_buffers = false;
    bool own_counter = false;  // of missed frames, in place of the port's
    bool shared = false;       // an RMP in place of an RQ
    Lro lro{};
    std::vector<WqePart> split{};  // one for each segment, or none

    /// One for each frame that the ring can hold, so that the completion queue cannot overrun.
    unsigned completions() const noexcept { return striding ? wqes << striding->log_strides : wqes; }
    unsigned wqe_bytes() const noexcept { return striding ? sizeof(prm::StridingWqe) : segments * prm::segment_bytes; }
};

/// An RQ or SQ, by its number.
struct NumberedQueue {
    virtual ~NumberedQueue() = default;

    std::uint32_t number = 0;
    /// What a TIR may do that leads to this RQ.
    Lro lro;
};

/// The receive or the send queue of a hairpin. It is made in the reset state.
class HairpinQueue : public NumberedQueue {
public:
    /// Makes it ready.
    virtual void connect(std::uint32_t peer_vhca, std::uint32_t peer_queue) = 0;
};

/// A ring of WQEs with a completion queue of its own. It is made in the reset state.
class WorkQueue : public NumberedQueue {
public:
    /// From any state. The card lets go of all buffers, and counts WQEs from 0 again.
    virtual void reset() = 0;
    /// From the reset state, with the doorbell record at 0.
    virtual void make_ready() = 0;
    /// From the ready or error state: the card completes all that is posted as flushed.
    virtual void flush() = 0;

    CompletionRing completions{};
    std::byte* wqes = nullptr;
    be32* doorbell_record = nullptr;
    std::uint32_t entries = 0;
    std::uint32_t cq_number = 0;
};

class ReceiveQueue : public WorkQueue {
public:
    /// Takes the completion events that wait on event_fd, and returns how many.
    virtual unsigned take_events() noexcept = 0;
    virtual bool has_own_counter() const noexcept { return false; }
    /// As Backend::out_of_buffer, from that counter.
    virtual std::optional<std::uint32_t> out_of_buffer() { return std::nullopt; }

    /// Asks for an event at the next completion after those read from `cq`. The card raises one for each arming, and
    /// only for one that carries the number of events so far.
    void arm(const CompletionRing& cq) noexcept {
        constexpr unsigned sequence_shift = 28;
        events_taken_ += take_events();
        const std::uint32_t request = (events_taken_ & 3) << sequence_shift | (cq.index & CompletionRing::index_mask);
        write_doorbell_record(cq.doorbell_record + prm::cq_arm_word, request);
        before_doorbell();
        const be32 doorbell[] = {request, cq_number};
        write_doorbell(cq_doorbell, doorbell);
        after_combined_doorbell();
    }

    int event_fd = -1;
    void* cq_doorbell = nullptr;

private:
    std::uint32_t events_taken_ = 0;
};

/// An RQ that draws on a shared ring, and has none of its own.
class SharingQueue : public WorkQueue {
public:
    /// While it is false, make_ready() leaves the queue reset: a ready one would take the others' buffers.
    bool open = false;
};

class SendQueue : public WorkQueue {
public:
    /// In any state; 0 for no limit. Only where the capabilities offer rates.
    virtual void set_rate(std::uint64_t /*bits_per_second*/, const Arguments& /*arguments*/) {}

    void* doorbell = nullptr;
    bool write_combining = true;
    std::uint32_t blueflame_bytes = 0;
};

/// The card hashes only one combination of headers for each destination of a rule, so full RSS needs a destination for
/// each of these. The most specific come first.
inline constexpr HashType traffic_classes[] = {HashType::ipv4_tcp, HashType::ipv4_udp, HashType::ipv6_tcp,
                                               HashType::ipv6_udp, HashType::ipv4,     HashType::ipv6,
                                               HashType::none};

inline constexpr HashType any_ipv6 = HashType::ipv6 | HashType::ipv6_tcp | HashType::ipv6_udp;

/// What is hashed of a class of traffic: its ports too, its addresses only, or nothing.
constexpr HashType hashed_part(HashType traffic, HashType chosen) noexcept {
    const HashType addresses = has(traffic, any_ipv6) ? HashType::ipv6 : HashType::ipv4;
    if (has(chosen, traffic)) return traffic;
    return traffic != HashType::none && has(chosen, addresses) ? addresses : HashType::none;
}

/// Which of a hashed part's fields count, as prm::HashSelector's bits.
constexpr unsigned hashed_fields(HashType part, HashType chosen) noexcept {
    using Selector = prm::HashSelector;
    const auto pair = [&](HashType source_only, HashType destination_only, unsigned source, unsigned destination) {
        return has(chosen, source_only) == has(chosen, destination_only) ? source | destination
               : has(chosen, source_only)                                ? source
                                                                         : destination;
    };
    if (part == HashType::none) return 0;
    const unsigned addresses =
        pair(HashType::source_only, HashType::destination_only, Selector::source_ip, Selector::destination_ip);
    if (has(part, HashType::ip)) return addresses;
    return addresses | pair(HashType::source_port_only, HashType::destination_port_only, Selector::source_port,
                            Selector::destination_port);
}

/// What a TIR does with a tunnel: nothing; report the inner packet's type and checksums; or hash that too.
enum class Tunnels : std::uint8_t { ignored, parsed, hashed };

struct Tir {
    /// For the kernel's tables.
    mlx5dv_flow_action_attr action;
    /// For our own, which only DevX has.
    std::uint32_t number = 0;
};

/// A table of receive queues (RQT), and the receive interfaces (TIRs) that spread frames over it by their hash.
class RssContext {
public:
    virtual ~RssContext() = default;

    /// For a rule that matches only this class of traffic. It lasts as long as this does.
    virtual Tir tir_for(HashType traffic) = 0;
    /// Changes key, types and table under the rules. False if that takes a new one.
    virtual bool update(const RssConfig& rss) = 0;
};

class Backend {
public:
    virtual ~Backend() = default;

    virtual std::unique_ptr<ReceiveQueue> create_receive_queue(const ReceiveShape& shape) = 0;
    /// Only where the capabilities offer it. `ring` is of a shared shape, and of any backend of the same context.
    virtual std::unique_ptr<SharingQueue> create_sharing_queue(const ReceiveQueue& /*ring*/,
                                                               const ReceiveShape& /*shape*/, unsigned /*user_index*/) {
        return nullptr;
    }
    /// With a completion slot for each block, so that even a flush cannot overrun.
    virtual std::unique_ptr<SendQueue> create_send_queue(unsigned blocks) = 0;
    /// The numbers in the RSS table index `queues`. The card reserves `room` entries, for an update to a larger table.
    virtual std::unique_ptr<RssContext> create_rss_context(std::vector<NumberedQueue*> queues, const RssConfig& rss,
                                                           std::size_t room, Tunnels tunnels) = 0;
    /// Only where the capabilities offer hairpins.
    virtual std::unique_ptr<HairpinQueue> create_hairpin_queue(Direction /*end*/, unsigned /*log_bytes*/) {
        return nullptr;
    }
    /// Frames dropped for want of a buffer, modulo 2^32; nothing if that cannot be read.
    virtual std::optional<std::uint32_t> out_of_buffer() = 0;
    /// The same, of all hairpins.
    virtual std::optional<std::uint32_t> hairpin_out_of_buffer() { return 0; }
};

/// Called with the number of each new send queue, which keeps the result.
using SendRouter = std::function<std::shared_ptr<void>(std::uint32_t)>;

std::unique_ptr<Backend> make_devx_backend(Environment& environment, const Context& context,
                                           const Capabilities& capabilities, bool uncached_doorbells,
                                           SendRouter router);
std::unique_ptr<Backend> make_verbs_backend(const Context& context, const Capabilities& capabilities);

}  // namespace millrace::mlx5
