// Receive queues (RQ), and the rings that several of them share (RMP).
#include "devx/work_queue.hpp"

namespace millrace::mlx5::devx {

using prm::Opcode;
using prm::QueueState;
using prm::RmpContext;
using prm::RqContext;
using prm::WqContext;

namespace {

using States = StateMachine<RqContext, Opcode::query_rq, Opcode::modify_rq>;
using CreateRq = prm::Create<RqContext>;

void describe_buffers(prm::View<WqContext> wq, const Domain& domain, const ReceiveShape& shape,
                      const RingMemory& memory) {
    describe_ring(wq, domain, memory, shape.wqes, shape.wqe_bytes());
    wq.set(WqContext::end_padding_mode, shape.pad_frames ? 1 : 0);
    if (!shape.striding) return;
    wq.set(WqContext::wq_type, prm::WqType::cyclic_striding);
    // The card counts these from 2^9 strides, in four bits with a sign, and from 2^6 bytes.
    wq.set(WqContext::log_wqe_num_of_strides, (shape.striding->log_strides - 9) % 16);
    wq.set(WqContext::log_wqe_stride_size, shape.striding->log_stride_bytes - 6);
}

// All but where its buffers come from.
prm::Buffer<CreateRq> describe_rq(const Domain& domain, const ReceiveShape& shape, std::uint32_t cq,
                                  const std::optional<Object>& counter) {
    auto create = command<CreateRq>(Opcode::create_rq);
    const auto rq = create.at(CreateRq::context);
    rq.set(RqContext::cqn, cq);
    rq.set(RqContext::vsd, !shape.strip_vlan);
    rq.set(RqContext::ts_format, domain.capabilities.rx_clock);  // must be a supported one, even if unused
    if (counter) rq.set(RqContext::counter_set_id, counter->number());
    return create;
}

Object create_rq(const Domain& domain, const ReceiveShape& shape, const Object& cq, const RingMemory& memory,
                 const std::optional<Object>& counter) {
    const auto create = describe_rq(domain, shape, cq.number(), counter);
    const auto rq = create.at(CreateRq::context);
    rq.set(RqContext::flush_in_error_en, true);
    describe_buffers(rq.at(RqContext::wq), domain, shape, memory);
    return {domain.context, "a receive queue", create.bytes()};
}

Object create_rmp(const Domain& domain, const ReceiveShape& shape, const RingMemory& memory) {
    const auto create = command<prm::Create<RmpContext>>(Opcode::create_rmp);
    const auto rmp = create.at(prm::Create<RmpContext>::context);
    rmp.set(RmpContext::state, QueueState::ready);
    rmp.set(RmpContext::basic_cyclic_rcv_wqe, true);
    describe_buffers(rmp.at(RmpContext::wq), domain, shape, memory);
    return {domain.context, "a shared receive ring (RMP)", create.bytes()};
}

// It flushes nothing after an error, as the buffers are the others' too.
Object create_rq_on_rmp(const Domain& domain, const ReceiveQueue& rmp, const ReceiveShape& shape, unsigned user_index) {
    const auto create = describe_rq(domain, shape, rmp.cq_number, domain.drop_counter);
    const auto rq = create.at(CreateRq::context);
    rq.set(RqContext::mem_rq_type, 1);
    rq.set(RqContext::rmpn, rmp.number);
    rq.set(RqContext::user_index, user_index);
    return {domain.context, "a receive queue", create.bytes()};
}

/// Or an RMP, which is always ready, and is never moved.
class Rq final : public ReceiveQueue {
public:
    Rq(const Domain& domain, const ReceiveShape& shape)
        : cq_{domain, shape.completions(), shape.compression},
          memory_{domain, std::size_t{shape.wqes} * shape.wqe_bytes()},
          counter_{shape.own_counter ? create_drop_counter(domain.context) : std::nullopt},
          rq_{shape.shared ? create_rmp(domain, shape, memory_)
                           : create_rq(domain, shape, cq_.object, memory_, counter_ ? counter_ : domain.drop_counter)} {
        completions = cq_.ring;
        wqes = memory_.ring();
        doorbell_record = memory_.doorbell_record() + prm::receive_word;
        entries = shape.wqes;
        number = rq_.number();
        lro = shape.lro;
        cq_number = cq_.object.number();
        cq_doorbell = static_cast<std::byte*>(domain.cq_uar.page->base_addr) + prm::cq_doorbell_offset;
        if (shape.waitable) event_fd = events_.emplace(domain.context, cq_.object).fd();
    }

    void reset() override { States::move(rq_, QueueState::reset); }
    void flush() override { States::move(rq_, QueueState::error); }
    void make_ready() override { States::move(rq_, QueueState::reset, QueueState::ready); }
    unsigned take_events() noexcept override { return events_->take_events(); }
    bool has_own_counter() const noexcept override { return counter_.has_value(); }
    std::optional<std::uint32_t> out_of_buffer() override { return read_drop_counter(counter_); }

private:
    CompletionQueue cq_;
    std::optional<EventChannel> events_;
    RingMemory memory_;
    std::optional<Object> counter_;
    Object rq_;
};

class RqOnRmp final : public SharingQueue {
public:
    RqOnRmp(const Domain& domain, const ReceiveQueue& rmp, const ReceiveShape& shape, unsigned user_index)
        : rq_{create_rq_on_rmp(domain, rmp, shape, user_index)} {
        completions = rmp.completions;
        entries = rmp.entries;
        number = rq_.number();
        lro = shape.lro;
    }

    void reset() override { States::move(rq_, QueueState::reset); }
    void flush() override { States::move(rq_, QueueState::error); }
    void make_ready() override {
        if (open) States::move(rq_, QueueState::reset, QueueState::ready);
    }

private:
    Object rq_;
};

}  // namespace

std::unique_ptr<ReceiveQueue> create_receive_queue(const Domain& domain, const ReceiveShape& shape) {
    return std::make_unique<Rq>(domain, shape);
}

std::unique_ptr<SharingQueue> create_sharing_queue(const Domain& domain, const ReceiveQueue& ring,
                                                   const ReceiveShape& shape, unsigned user_index) {
    return std::make_unique<RqOnRmp>(domain, ring, shape, user_index);
}

}  // namespace millrace::mlx5::devx
