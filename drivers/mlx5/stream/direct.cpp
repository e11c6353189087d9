// Direct queues: the backend's own work queues, handed over bare.
#include <unistd.h>

#include "queues/tx_queue.hpp"
#include "stream/attachments.hpp"

namespace millrace::mlx5 {

namespace {

unsigned rounded(const Context& context, const char* what, unsigned asked, unsigned least, unsigned most) {
    if (asked != 0 && asked <= most) return std::bit_ceil(std::max(asked, least));
    throw Error{EINVAL, format("{}: direct queues cannot have {} {}", context.name(), asked, what),
                format("give 1 to {}", most)};
}

// rdma-core makes no smaller ring.
constexpr unsigned fewest_entries = 4;

ReceiveShape shape_for(const Attachments::Parts& parts, const DirectConfig& config) {
    const Capabilities& card = parts.capabilities;
    return {.wqes = rounded(parts.context, "receive descriptors", config.receive_descriptors, fewest_entries,
                            card.max_rx_wqes),
            .segments = rounded(parts.context, "receive segments", config.receive_segments, 1, card.max_rx_segments)};
}

volatile std::uint32_t* word(be32* doorbell_record) noexcept {
    return reinterpret_cast<volatile std::uint32_t*>(doorbell_record);
}

DirectRing ring_of(const WorkQueue& queue, unsigned stride) noexcept {
    return {queue.wqes, queue.entries, stride, queue.number, word(queue.doorbell_record)};
}

DirectRing completions_of(const WorkQueue& queue) noexcept {
    const CompletionRing& ring = queue.completions;
    return {reinterpret_cast<std::byte*>(ring.slots), ring.mask + 1, sizeof(prm::Cqe), queue.cq_number,
            word(ring.doorbell_record)};
}

DirectDoorbell doorbell_of(const SendQueue& queue) noexcept {
    const std::size_t page_bytes = sysconf(_SC_PAGESIZE);
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(queue.doorbell) % page_bytes;
    return {static_cast<std::byte*>(queue.doorbell) - offset, page_bytes, offset, queue.blueflame_bytes,
            queue.write_combining};
}

class Direct final : public detail::DirectDriver {
public:
    Direct(const Attachments::Parts& parts, const DirectConfig& config, const ReceiveShape& shape, unsigned number)
        : context_{parts.context},
          kernel_{parts.kernel},
          send_{parts.backend.create_send_queue(
              rounded(context_, "send blocks", config.send_blocks, fewest_entries, parts.capabilities.max_tx_blocks))},
          receive_{parts.backend.create_receive_queue(shape)},
          destination_{parts.steering.attach(number, *receive_, nullptr)},
          descriptors_{.send = ring_of(*send_, prm::block_bytes),
                       .send_completions = completions_of(*send_),
                       .receive = ring_of(*receive_, shape.wqe_bytes()),
                       .receive_completions = completions_of(*receive_),
                       .doorbell = doorbell_of(*send_),
                       .inline_bytes = inline_bytes_for(parts.capabilities.inline_mode),
                       .real_time_stamps = parts.capabilities.rx_clock == prm::TimestampFormat::real_time} {}

    const DirectDescriptors& descriptors() const noexcept override { return descriptors_; }

    std::uint32_t register_memory(std::span<std::byte> memory) override {
        return regions_.emplace_back(context_.pin({memory}))->lkey;
    }

    void up() override {
        if (state_ != State::down) throw out_of_turn("go up", "call down() first");
        kernel_.bring_up();
        state_ = State::stopped;  // should only one of the two start
        const std::uint32_t posted = *receive_->doorbell_record;
        receive_->make_ready();
        write_doorbell_record(receive_->doorbell_record, posted);  // which rdma-core has zeroed
        send_->make_ready();
        state_ = State::up;
    }

    void drain() override {
        if (state_ == State::down) throw out_of_turn("be drained", "call up() first");
        state_ = State::stopped;
        send_->flush();
        receive_->flush();
    }

    void down() override {
        for (WorkQueue* queue : std::initializer_list<WorkQueue*>{send_.get(), receive_.get()}) {
            queue->reset();
            write_doorbell_record(queue->doorbell_record, 0);
        }
        state_ = State::down;
    }

private:
    enum class State : std::uint8_t { down, up, stopped };

    Error out_of_turn(const char* step, const char* remedy) const {
        const char* const now = state_ == State::down ? "down" : state_ == State::up ? "up" : "stopped";
        return {EINVAL, format("{}: direct queues that are {} cannot {}", context_.name(), now, step), remedy};
    }

    const Context& context_;
    KernelPort& kernel_;
    std::vector<Handle<ibv_mr, ibv_dereg_mr>> regions_;  // outlast the queues
    const std::unique_ptr<SendQueue> send_;
    const std::unique_ptr<ReceiveQueue> receive_;
    const std::shared_ptr<void> destination_;
    const DirectDescriptors descriptors_;
    State state_ = State::down;
};

}  // namespace

std::unique_ptr<detail::DirectDriver> Attachments::open_direct(const DirectConfig& config, unsigned queue) {
    return std::make_unique<Direct>(parts_, config, shape_for(parts_, config), queue);
}

}  // namespace millrace::mlx5
