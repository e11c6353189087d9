#include "dump.hpp"

#include <fcntl.h>
#include <pcap/bpf.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <millrace/error.hpp>
#include <millrace/headers.hpp>
#include <millrace/packet_pool.hpp>

namespace millrace::telemetry {

namespace {

constexpr std::uint64_t bytes_for_all_laps = 32 << 20, shortest_lap = 256 << 10;
// In a program that has called mlockall, even the unused ones take memory.
constexpr std::uint64_t fewest_spare_rings = 14;
constexpr std::size_t longest_burst = 1024;

// libpcap's own check passes loops, and instructions at which its interpreter aborts. The kernel's passes neither.
void check_filter(std::span<sock_filter> filter) {
    const detail::FileDescriptor judge{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
    if (judge && setsockopt(judge.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0) return;
    throw Error::from_errno(errno, "checking the filter", "give a shorter one, without protochain");
}

}  // namespace

/// Writes one queue's ring.
class Dump::Tap final : public detail::QueueObserver {
public:
    Tap(const Dump& dump, DumpRing& ring) noexcept : dump_{dump}, ring_{ring} {}

    void follow(const detail::ObservedQueue& queue) {
        sends_ = queue.direction == Direction::tx;
        port_ = queue.port;
        queue_ = queue.index;
        shared_ = queue.shared;
        ends_.resize(sends_ ? longest_burst : 0);
    }

    void received(std::span<Mbuf* const> packets) noexcept override {
        if (packets.empty()) return;
        const std::uint64_t time = now();
        for (const Mbuf* packet : packets) write(*packet, time, published_);
        publish();
    }

    void offered(std::span<Mbuf* const> packets) noexcept override {
        const std::uint64_t time = now();
        End end = published_;
        for (std::size_t i = 0; i < std::min(packets.size(), longest_burst); ++i) {
            write(*packets[i], time, end);
            ends_[i] = end;
        }
    }

    void taken(unsigned count) noexcept override {
        if (count == 0) return;
        const std::size_t written = std::min<std::size_t>(count, longest_burst);
        published_ = ends_[written - 1];
        published_.packets += count - written;
        publish();
    }

private:
    struct End {
        std::uint64_t position, packets;
    };

    static std::uint64_t now() noexcept {
        return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
    }

    void publish() noexcept {
        ring_.packets.store(published_.packets, std::memory_order_relaxed);
        ring_.published.store(published_.position, std::memory_order_release);
    }

    // An attached buffer does not say whose memory it is.
    bool is_readable(const Mbuf& segment) const noexcept {
        return !dump_.has_device_memory_.load(std::memory_order_relaxed) ||
               ((segment.ol_flags & buffer_flag::mask) == 0 && !segment.pool->in_device_memory());
    }

    bool passes(const std::uint8_t* frame, std::size_t present, std::uint32_t length) const noexcept {
        static_assert(sizeof(bpf_insn) == sizeof(sock_filter));
        const auto* const program = reinterpret_cast<const bpf_insn*>(dump_.filter_.data());
        return dump_.filter_.empty() || bpf_filter(program, frame, length, present) != 0;
    }

    // As on the wire, with a tag that the card takes off or puts on. Returns the bytes that could be read.
    std::size_t gather(const Mbuf& packet, bool tagged, std::span<std::uint8_t> room) const noexcept {
        constexpr std::size_t addresses = 2 * sizeof(MacAddress), tag = sizeof(VlanHeader);
        std::size_t end = tagged ? tag : 0;
        const Mbuf* segment = &packet;
        for (unsigned left = packet.nb_segs; left != 0 && segment != nullptr && end < room.size(); --left) {
            if (!is_readable(*segment)) break;
            const std::size_t part = std::min<std::size_t>(segment->data_len, room.size() - end);
            std::memcpy(&room[end], segment->data(), part);
            end += part;
            segment = segment->next;
        }
        if (!tagged) return end;
        if (end < tag + addresses) return 0;
        const wire16 words[]{ether_type::vlan, packet.vlan_tci};
        std::memmove(room.data(), &room[tag], addresses);
        std::memcpy(&room[addresses], words, tag);
        return end;
    }

    void write(const Mbuf& packet, std::uint64_t time, End& end) noexcept {
        const DumpRequest& request = dump_.request_;
        const std::uint16_t port = shared_ ? packet.port : port_;
        if (request.port != DumpRequest::any_port && request.port != port) return;
        const bool tagged = (packet.ol_flags & (sends_ ? tx_flag::vlan : rx_flag::vlan_stripped)) != 0;
        const std::uint32_t length = packet.pkt_len + (tagged ? sizeof(VlanHeader) : 0);
        const bool is_whole = !tagged && packet.nb_segs == 1 && is_readable(packet);
        if (is_whole && !passes(packet.data(), packet.data_len, length)) return;

        std::size_t most = std::min<std::size_t>(length, DumpHeader::longest_frame_in(dump_.lap_bytes_));
        if (is_whole) most = std::min<std::size_t>(most, request.snap_length);
        claimed_ = std::max(claimed_, end.position + DumpRecord::size_with(most));
        ring_.claimed.store(claimed_, std::memory_order_relaxed);
        std::atomic_thread_fence(std::memory_order_release);
        std::uint8_t* const place =
            reinterpret_cast<std::uint8_t*>(&ring_ + 1) + (end.position & (dump_.lap_bytes_ - 1));
        const std::size_t present = gather(packet, tagged, {place + sizeof(DumpRecord), most});
        if (!is_whole && !passes(place + sizeof(DumpRecord), present, length)) return;
        const auto captured = std::min<std::uint32_t>(present, request.snap_length);
        new (place) DumpRecord{end.packets++, time, length, captured, port, queue_, sends_ ? 1U : 0U};
        end.position += DumpRecord::size_with(captured);
    }

    const Dump& dump_;
    DumpRing& ring_;
    std::uint16_t port_ = 0, queue_ = 0;
    bool sends_ = false, shared_ = false;
    std::uint64_t claimed_ = 0;
    End published_{};
    std::vector<End> ends_;  // after each packet that was offered
};

void Dump::Unmap::operator()(DumpHeader* start) const noexcept { munmap(start, bytes); }

Dump::Dump(std::string_view request) {
    read_request(request);
    share_memory();
    detail::add_dma_listener(*this);
    try {
        observation_.emplace([this](const detail::ObservedQueue& queue) { return observer_for(queue); });
    } catch (...) {
        detail::remove_dma_listener(*this);
        throw;
    }
}

Dump::~Dump() {
    observation_.reset();
    detail::remove_dma_listener(*this);
}

void Dump::read_request(std::string_view request) {
    if (request.size() >= sizeof request_) std::memcpy(static_cast<void*>(&request_), request.data(), sizeof request_);
    if (request.size() < sizeof request_ || request.size() > longest_request || request_.magic != DumpRequest{}.magic ||
        (request.size() - sizeof request_) % sizeof(sock_filter) != 0) {
        throw Error{EPROTO, "the request is of another version", "use the millrace-dump of Millrace " MILLRACE_VERSION};
    }
    request.remove_prefix(sizeof request_);
    if (request.empty()) return;
    filter_.resize(request.size() / sizeof(sock_filter));
    std::memcpy(filter_.data(), request.data(), request.size());
    check_filter(filter_);
}

// With these seals nobody else can write it, shorten it or punch a hole in it.
void Dump::share_memory() {
    std::uint64_t queues = 0;
    observation_.emplace([&](const detail::ObservedQueue& queue) {
        queues += wants(queue) ? 1 : 0;
        return nullptr;
    });
    observation_.reset();
    lap_bytes_ = std::max(std::bit_floor(bytes_for_all_laps / std::max<std::uint64_t>(queues, 8)), shortest_lap);
    most_rings_ = queues + std::max(queues, fewest_spare_rings);
    const std::size_t bytes = DumpHeader::offset_of(most_rings_, lap_bytes_);
    const auto require = [](bool done) {
        if (!done)
            throw Error::from_errno(errno, "making memory to share", "see the application's limits with prlimit");
    };
    memory_ = detail::FileDescriptor{memfd_create("millrace-dump", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    require(memory_ && ftruncate(memory(), static_cast<off_t>(bytes)) == 0);
    void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory(), 0);
    require(start != MAP_FAILED);
    header_ = {new (start) DumpHeader{lap_bytes_}, Unmap{bytes}};
    require(fcntl(memory(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) == 0);
}

bool Dump::wants(const detail::ObservedQueue& queue) const noexcept {
    return (queue.direction == Direction::rx ? request_.receives : request_.sends) != 0 &&
           (request_.port == DumpRequest::any_port || request_.port == queue.port || queue.shared);
}

detail::QueueObserver* Dump::observer_for(const detail::ObservedQueue& queue) {
    if (!wants(queue)) return nullptr;
    const std::tuple key{queue.port, queue.direction, queue.index};
    if (!taps_.contains(key)) {
        if (taps_.size() == most_rings_) return this;
        const auto ring = [this](std::size_t number) {
            return reinterpret_cast<std::byte*>(header_.get()) + DumpHeader::offset_of(number, lap_bytes_);
        };
        std::fill(ring(taps_.size()), ring(taps_.size() + 1), std::byte{});  // so that no burst meets a page fault
        taps_.emplace(key, std::make_unique<Tap>(*this, *new (ring(taps_.size())) DumpRing{}));
        header_->rings = taps_.size();
    }
    taps_.at(key)->follow(queue);
    return taps_.at(key).get();
}

void Dump::map(const DmaMemory& memory) {
    if (!memory.memory().cpu_may_touch) has_device_memory_ = true;
}

void Dump::taken(unsigned count) noexcept {
    if (count != 0) header_->ringless_packets += count;
}

}  // namespace millrace::telemetry
