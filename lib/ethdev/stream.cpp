#include "attachment_state.hpp"
#include "sleep.hpp"

namespace millrace {

using detail::StreamDriver;
using std::chrono::nanoseconds;

namespace {

constexpr std::size_t memory_alignment = 64;
constexpr nanoseconds repair_pause = std::chrono::milliseconds{1};

void check_sizes(const StreamConfig& config, const Port::State& port) {
    const std::uint64_t network = (config.ipv6 ? sizeof(Ipv6Header) : sizeof(Ipv4Header)) + sizeof(UdpHeader);
    const std::uint64_t datagram = std::uint64_t{config.header_bytes} + config.payload_bytes;
    if (config.payload_bytes == 0) throw Error{EINVAL, "a stream's payloads cannot be empty", "give payload_bytes"};
    if (const unsigned mtu = port.device->info().max_mtu; network + datagram > mtu) {
        throw Error{EINVAL,
                    format("datagrams of {} bytes do not fit the largest MTU of {}, {}", datagram, port.name, mtu),
                    format("keep header and payload to {} bytes together", mtu - network)};
    }
    if (config.packets == 0 || config.packets > StreamConfig::max_packets) {
        throw Error{EINVAL, format("a stream ring cannot hold {} packets", config.packets),
                    format("give 1 to {}", StreamConfig::max_packets)};
    }
}

void check_memory(std::span<std::byte> memory, std::size_t needed) {
    if (memory.empty()) return;
    if (memory.size() < needed) {
        throw Error{EINVAL, format("the stream ring needs {} bytes of memory, and was given {}", needed, memory.size()),
                    "ask StreamRing::plan() for the size"};
    }
    if (reinterpret_cast<std::uintptr_t>(memory.data()) % memory_alignment != 0) {
        throw Error{EINVAL, format("the stream ring's memory at {} is misaligned", memory.data()),
                    format("align it to {} bytes", memory_alignment)};
    }
}

StreamLayout checked_plan(const StreamConfig& config, const Port::State& port) {
    detail::AttachmentMaker& maker = attachment_maker(port);
    check_sizes(config, port);
    if (config.any_length && config.mode != StreamMode::padded) {
        throw Error{EINVAL, "packets of any length cannot lie end to end", "use StreamMode::padded with any_length"};
    }
    StreamLayout layout = maker.plan_stream(config);
    check_memory(config.memory, layout.memory_bytes);
    if (config.payload_memory) check_memory(config.payload_memory->range, layout.payload_memory_bytes);
    return layout;
}

// False if a signal was caught, or the card has been removed.
bool sleep_on(int descriptor, nanoseconds longest) noexcept {
    pollfd source{descriptor, queue_poll_events, 0};
    const timespec timeout{longest.count() / std::nano::den, longest.count() % std::nano::den};
    return ppoll(&source, 1, &timeout, nullptr) >= 0 && !has_hung_up(source);
}

}  // namespace

const char* to_string(StreamFault fault) noexcept {
    constexpr const char* names[stream_fault_kinds] = {"none",         "too_short",     "too_long",
                                                       "bad_checksum", "wrong_headers", "queue_error"};
    return names[static_cast<std::size_t>(fault)];
}

StreamLayout StreamRing::plan(const Port& port, const StreamConfig& config) {
    const std::lock_guard lock{state_of(port).mutex};
    return checked_plan(config, state_of(port));
}

StreamRing::StreamRing(const Port& port, const StreamConfig& config)
    : Attachment{port,
                 [&](const Port::State& state, unsigned queue) {
                     checked_plan(config, state);
                     if (config.payload_memory && config.payload_memory->range.empty())
                         throw Error{EINVAL, "the stream ring's payload memory is empty",
                                     "ask StreamRing::plan() for the size"};
                     return attachment_maker(state).open_stream(config, queue);
                 }},
      reader_{&state_->as<StreamDriver>().reader()} {}

const StreamLayout& StreamRing::layout() const noexcept { return state_->as<StreamDriver>().layout(); }
int StreamRing::fd() const noexcept { return state_->as<StreamDriver>().fd(); }
bool StreamRing::arm() noexcept { return state_->as<StreamDriver>().arm() == StreamDriver::Armed::yes; }

void StreamRing::sniff(bool on) {
    const std::lock_guard lock{state_->port->mutex};
    if (on) state_->port->require_present();
    state_->as<StreamDriver>().sniff(on);
}

StreamStats StreamRing::stats() const {
    const auto control = state_->port->mutex.lock_unless_long();
    const std::lock_guard lock{state_->stats_mutex};
    if (control) state_->last_stats = state_->as<StreamDriver>().stats();
    return state_->last_stats;
}

StreamBatch StreamRing::wait(unsigned least, unsigned most, nanoseconds patience) noexcept {
    if (const StreamBatch batch = read(least, most); batch || most == 0) return batch;
    const auto start = std::chrono::steady_clock::now();
    for (nanoseconds waited{}; waited < patience; waited = std::chrono::steady_clock::now() - start) {
        const StreamDriver::Armed armed = state_->as<StreamDriver>().arm();
        if (armed == StreamDriver::Armed::yes && !sleep_on(fd(), patience - waited)) break;
        if (armed == StreamDriver::Armed::under_repair && !sleep_on(-1, std::min(patience - waited, repair_pause)))
            break;
        if (const StreamBatch batch = read(least, most)) return batch;
    }
    return flush(most);
}

}  // namespace millrace
