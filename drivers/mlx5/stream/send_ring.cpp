// The control side of a send stream ring.
#include <thread>

#include "stream/attachments.hpp"

namespace millrace::mlx5 {

namespace {

using namespace std::chrono_literals;

constexpr unsigned fewest_packets = 32;
// How long the end waits for the card to send more.
constexpr auto drain_patience = 250ms;

unsigned ring_size(const Attachments::Parts& parts, const SendStreamConfig& config) {
    const unsigned most = parts.capabilities.max_tx_blocks / StreamWriter::blocks_per_packet;
    if (config.packets != 0 && config.packets <= most) return std::bit_ceil(std::max(config.packets, fewest_packets));
    throw Error{EINVAL, format("{}: a send stream cannot hold {} packets", parts.context.name(), config.packets),
                format("give 1 to {}", most)};
}

DeviceMemory used_part(DeviceMemory memory, unsigned packets, unsigned payload_bytes) {
    const std::size_t needed = std::size_t{packets} * payload_bytes;
    if (memory.range.size() < needed) {
        throw Error{EINVAL,
                    format("the send stream needs {} bytes of memory, and was given {}", needed, memory.range.size()),
                    format("give room for {} payloads", packets)};
    }
    memory.range = memory.range.first(needed);
    return memory;
}

// Members come in the order they are made in, and go in reverse.
class SendRing final : public detail::SendStreamDriver, private Queue {
public:
    SendRing(const Attachments::Parts& parts, const SendStreamConfig& config, const detail::DatagramHeaders& headers)
        : Queue{parts, unused_slot_, Direction::tx, 0},
          arguments_{parts.arguments},
          packets_{ring_size(parts, config)},
          own_memory_{config.memory ? Memory{}
                                    : parts.environment.allocate_near(std::size_t{packets_} * config.payload_bytes,
                                                                      4096, context_.socket())},
          memory_{used_part(config.memory.value_or(DeviceMemory{{own_memory_.data(), own_memory_.size()}}), packets_,
                            config.payload_bytes)},
          region_{context_.pin(memory_)},
          queue_{parts.backend.create_send_queue(packets_ * StreamWriter::blocks_per_packet)},
          writer_{config, headers, *queue_, memory_.range.data(), region_->lkey} {
        if (config.rate != 0) queue_->set_rate(config.rate, arguments_);
        renew_for_start();
        // Last, since these outlive the ring: one that is refused leaves the interface as it was.
        mtu_ = parts.kernel.hold_mtu(headers.bytes.size() - headers.ip_offset + config.sequence_bytes +
                                     config.payload_bytes);
        parts.kernel.bring_up();
        enlistment_ = parts.enlist_sender(writer_);
    }

    void service() override {
        std::vector<PortEvent> events;
        repair(events);
        for (const PortEvent& event : events) {
            if (event.kind != PortEvent::Kind::queue_failed) continue;
            driver_log.warning("{}: restarting a send stream after a {}", context_.name(), event.error->syndrome);
        }
    }

    void close() noexcept override {
        auto deadline = std::chrono::steady_clock::now() + drain_patience;
        for (unsigned left = writer_.in_flight(); left != 0 && std::chrono::steady_clock::now() < deadline;) {
            std::this_thread::sleep_for(20us);
            try_to([this] { service(); });
            if (const unsigned now = writer_.in_flight(); std::exchange(left, now) > now)
                deadline = std::chrono::steady_clock::now() + drain_patience;
        }
        writer_.give_up();
    }

    void add_counts_to(PortStats& totals) noexcept override {
        const QueueStats own = stats();
        totals.tx.packets += own.packets;
        totals.tx.bytes += own.bytes;
        std::ranges::transform(totals.tx.drops, own.drops, totals.tx.drops.begin(), std::plus{});
    }

    detail::StreamWriter& writer() noexcept override { return writer_; }
    unsigned packets() const noexcept override { return packets_; }
    void set_rate(std::uint64_t bits_per_second) override { queue_->set_rate(bits_per_second, arguments_); }
    QueueStats stats() const noexcept override { return writer_.stats(); }

private:
    WorkQueue& work_queue() const noexcept override { return *queue_; }
    QueueHealth& health() const noexcept override { return writer_.health; }
    void clear(DropReason /*reason*/) noexcept override { writer_.clear(); }

    QueueSlot unused_slot_;  // the writer keeps counts of its own
    const Arguments& arguments_;
    const unsigned packets_;
    KernelPort::MtuHold mtu_;
    const Memory own_memory_;
    const DeviceMemory memory_;
    const Handle<ibv_mr, ibv_dereg_mr> region_;
    const std::unique_ptr<SendQueue> queue_;
    mutable StreamWriter writer_;
    std::shared_ptr<void> enlistment_;
};

}  // namespace

std::unique_ptr<detail::SendStreamDriver> Attachments::open_send_stream(const SendStreamConfig& config,
                                                                        const detail::DatagramHeaders& headers) {
    return std::make_unique<SendRing>(parts_, config, headers);
}

}  // namespace millrace::mlx5
