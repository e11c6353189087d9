// The control side of a stream ring.
#include "host/counters.hpp"
#include "queues/queue.hpp"
#include "stream/attachments.hpp"
#include "stream/reader.hpp"
#include "stream/split_key.hpp"
#include "verbs/sniffer.hpp"

namespace millrace::mlx5 {

namespace {

constexpr std::size_t page_bytes = 4096;

constexpr std::pair<StreamFault, DropReason> drop_reason_of[] = {
    {StreamFault::too_short, DropReason::too_short},
    {StreamFault::too_long, DropReason::too_long},
    {StreamFault::bad_checksum, DropReason::bad_checksum},
    {StreamFault::wrong_headers, DropReason::wrong_headers},
    {StreamFault::queue_error, DropReason::queue_error}};

StreamPlan plan_for(const Attachments::Parts& parts, const StreamConfig& config) {
    if (config.timestamps && !has(parts.capabilities.rx_offloads, RxOffload::timestamp)) {
        throw Error{ENOTSUP, format("{} has no clock", parts.context.name()), "leave out timestamps"};
    }
    return {config, parts.capabilities, SplitKey::offered(parts.context), parts.arguments.rxq_cqe_comp_en != 0U};
}

Memory allocate_for(const Attachments::Parts& parts, const StreamConfig& config, const StreamPlan& plan) {
    if (!config.memory.empty()) return {};
    return parts.environment.allocate_near(plan.layout.memory_bytes, page_bytes, parts.context.socket());
}

std::optional<SplitKey> key_for(const Context& context, const StreamPlan& plan, const StreamMemories& memories) {
    if (plan.method != StreamMethod::split_strides) return std::nullopt;
    return SplitKey{context, plan, memories};
}

Handle<ibv_mr, ibv_dereg_mr> pin_payloads(const Context& context, const StreamConfig& config, const StreamPlan& plan) {
    if (!config.payload_memory) return nullptr;
    DeviceMemory used = *config.payload_memory;
    used.range = used.range.first(plan.layout.payload_memory_bytes);
    return context.pin(used);
}

// Members come in the order they are made in, and go in reverse: the key must outlast the queue that writes through it.
class StreamQueue final : public detail::StreamDriver, private Queue {
public:
    StreamQueue(const Attachments::Parts& parts, const StreamConfig& config, unsigned number)
        : Queue{parts, unused_slot_, Direction::rx, 0},
          backend_{parts.backend},
          plan_{plan_for(parts, config)},
          own_memory_{allocate_for(parts, config, plan_)},
          memory_{config.memory.empty() ? own_memory_.data() : config.memory.data()},
          region_{parts.context.pin({{memory_, plan_.layout.memory_bytes}})},
          payload_region_{pin_payloads(parts.context, config, plan_)},
          memories_{payload_region_ ? PinnedMemory{config.payload_memory->range.data(), payload_region_->lkey}
                                    : PinnedMemory{memory_, region_->lkey},
                    {memory_, region_->lkey}},
          split_key_{key_for(parts.context, plan_, memories_)},
          queue_{parts.backend.create_receive_queue(plan_.shape)},
          reader_{config,
                  plan_,
                  *queue_,
                  memories_,
                  split_key_ ? be32{split_key_->key()} : memories_.payloads.key,
                  parts.capabilities.rx_clock == prm::TimestampFormat::real_time},
          missed_{[this, &backend = parts.backend] {
              const auto own = queue_->out_of_buffer();
              return own ? own : backend.out_of_buffer();
          }},
          steered_{parts.context, parts.capabilities.steering.counter_bulk, parts.steering.counts()},
          destination_{parts.steering.attach(number, *queue_, &steered_)} {
        renew_for_start();
        reader_.post();
        // Last, since these outlive the ring: one that is refused leaves the interface as it was.
        mtu_ = parts.kernel.hold_mtu(plan_.layout.mtu);
        parts.kernel.bring_up();
    }

    void service() override {
        missed_.outrun_wrap();
        std::vector<PortEvent> events;
        repair(events);
        for (const PortEvent& event : events) {
            if (event.kind != PortEvent::Kind::queue_failed) continue;
            driver_log.warning("{}: restarting a stream ring after a {}", context_.name(), event.error->syndrome);
        }
    }

    const StreamLayout& layout() const noexcept override { return plan_.layout; }

    StreamStats stats() override {
        StreamStats stats = reader_.stats();
        stats.missed = missed_.read();
        stats.faults[static_cast<std::size_t>(StreamFault::queue_error)] += outages_.total();
        return stats;
    }

    void sniff(bool on) override {
        if (!on) sniffer_.reset();
        if (on && !sniffer_) sniffer_.emplace(context_, backend_, *queue_);
    }

    void add_counts_to(PortStats& totals) noexcept override {
        const StreamStats own = stats();
        totals.rx.packets += own.packets;
        totals.rx.bytes += own.bytes;
        if (queue_->has_own_counter()) totals.rx_missed += own.missed;
        for (const auto& [fault, reason] : drop_reason_of)
            totals.rx.drops[static_cast<std::size_t>(reason)] += own.dropped(fault);
    }

    detail::StreamReader& reader() noexcept override { return reader_; }
    int fd() const noexcept override { return queue_->event_fd; }

    Armed arm() noexcept override {
        if (reader_.down()) return health().failed() ? Armed::under_repair : Armed::work_waits;
        queue_->arm(reader_.completions.ring);
        return reader_.completions.ready() ? Armed::work_waits : Armed::yes;
    }

private:
    WorkQueue& work_queue() const noexcept override { return *queue_; }
    QueueHealth& health() const noexcept override { return reader_.health; }
    void clear(DropReason) noexcept override { reader_.clear(); }
    void restock() noexcept override { outages_.settle(0); }  // the reader does the posting

    std::uint64_t accounted_for() {
        const StreamStats read = reader_.stats();
        return read.packets + read.errors() + missed_.read_afresh();
    }

    QueueSlot unused_slot_;  // the reader keeps counts of its own
    Backend& backend_;
    const StreamPlan plan_;
    KernelPort::MtuHold mtu_;
    const Memory own_memory_;
    std::byte* const memory_;
    const Handle<ibv_mr, ibv_dereg_mr> region_, payload_region_;
    const StreamMemories memories_;
    const std::optional<SplitKey> split_key_;
    const std::unique_ptr<ReceiveQueue> queue_;
    mutable StreamReader reader_;
    MissedFrames missed_;
    CounterSum steered_;
    const std::shared_ptr<void> destination_;
    std::optional<verbs::Sniffer> sniffer_;
    OutageLosses outages_{[this] { return steered_.frames_afresh(); }, [this] { return accounted_for(); }};
};

}  // namespace

StreamLayout Attachments::plan_stream(const StreamConfig& config) { return plan_for(parts_, config).layout; }

std::unique_ptr<detail::StreamDriver> Attachments::open_stream(const StreamConfig& config, unsigned queue) {
    return std::make_unique<StreamQueue>(parts_, config, queue);
}

}  // namespace millrace::mlx5
