// Receive queues (RQ) and send queues (SQ). Both go from reset to ready, to error by themselves, and back only by
// reset.
#include "devx/cq.hpp"

namespace millrace::mlx5::devx {

using prm::Opcode;
using prm::QueueState;
using prm::RqContext;
using prm::SqContext;
using prm::WqContext;

namespace {

template <typename Context, Opcode Query, Opcode Modify>
struct StateMachine {
    static void move(const Object& queue, QueueState from, QueueState to) {
        using Command = prm::Modify<Context>;
        const auto modify = queue.command_on<Command>(Modify);
        modify.set(Command::current_state, from);
        modify.at(Command::context).set(Context::state, to);
        queue.modify(modify.bytes());
    }

    // A change must name the present state, which only the card knows.
    static void move(const Object& queue, QueueState to) {
        using Reply = prm::Queried<Context>;
        const auto reply = queue.query<Reply>(queue.command_on<prm::ObjectCommand>(Query).bytes());
        const QueueState state = reply.at(Reply::context).get(Context::state);
        if (state != to && state != QueueState::reset) move(queue, state, to);
    }
};

void describe_ring(prm::View<WqContext> wq, const Domain& domain, const RingMemory& memory, unsigned entries,
                   unsigned entry_bytes) {
    wq.set(WqContext::wq_type, prm::WqType::cyclic);
    wq.set(WqContext::pd, domain.pd_number);
    wq.set(WqContext::log_wq_sz, std::countr_zero(entries));
    wq.set(WqContext::log_wq_stride, std::countr_zero(entry_bytes));
    wq.set(WqContext::log_wq_pg_sz, RingMemory::log_page_size());
    wq.set(WqContext::wq_umem_valid, true);
    wq.set(WqContext::wq_umem_id, memory.id());
    wq.set(WqContext::dbr_umem_valid, true);
    wq.set(WqContext::dbr_umem_id, memory.id());
    wq.set(WqContext::dbr_addr, memory.doorbell_record_offset());
}

Object create_rq(const Domain& domain, const ReceiveShape& shape, const Object& cq, const RingMemory& memory,
                 const std::optional<Object>& counter) {
    const auto create = command<prm::Create<RqContext>>(Opcode::create_rq);
    const auto rq = create.at(prm::Create<RqContext>::context);
    rq.set(RqContext::cqn, cq.number());
    rq.set(RqContext::vsd, !shape.strip_vlan);
    rq.set(RqContext::flush_in_error_en, true);
    rq.set(RqContext::ts_format, domain.capabilities.rx_clock);  // must be a supported one, even if unused
    if (counter) rq.set(RqContext::counter_set_id, counter->number());
    const auto wq = rq.at(RqContext::wq);
    describe_ring(wq, domain, memory, shape.wqes, shape.wqe_bytes());
    wq.set(WqContext::end_padding_mode, shape.pad_frames ? 1 : 0);
    if (shape.striding) {
        wq.set(WqContext::wq_type, prm::WqType::cyclic_striding);
        // The card counts these from 2^9 strides, in four bits with a sign, and from 2^6 bytes.
        wq.set(WqContext::log_wqe_num_of_strides, (shape.striding->log_strides - 9) % 16);
        wq.set(WqContext::log_wqe_stride_size, shape.striding->log_stride_bytes - 6);
    }
    return {domain.context, "a receive queue", create.bytes()};
}

Object create_sq(const Domain& domain, unsigned blocks, const Object& cq, const RingMemory& memory, const Uar& uar) {
    const auto create = command<prm::Create<SqContext>>(Opcode::create_sq);
    const auto sq = create.at(prm::Create<SqContext>::context);
    sq.set(SqContext::cqn, cq.number());
    sq.set(SqContext::flush_in_error_en, true);
    sq.set(SqContext::allow_multi_pkt_send_wqe, domain.capabilities.multi_packet_send);
    if (domain.capabilities.inline_mode_from_vport)
        sq.set(SqContext::min_wqe_inline_mode, domain.capabilities.inline_mode);
    sq.set(SqContext::ts_format, domain.capabilities.tx_clock);
    sq.set(SqContext::tis_lst_sz, 1);
    sq.set(SqContext::tis_num_0, domain.next_tis());
    describe_ring(sq.at(SqContext::wq), domain, memory, blocks, prm::block_bytes);
    sq.at(SqContext::wq).set(WqContext::uar_page, uar.page->page_id);
    return {domain.context, "a send queue", create.bytes()};
}

class Rq final : public ReceiveQueue {
public:
    Rq(const Domain& domain, const ReceiveShape& shape)
        : cq_{domain, shape.completions(), shape.compression},
          memory_{domain, std::size_t{shape.wqes} * shape.wqe_bytes()},
          counter_{shape.own_counter ? create_drop_counter(domain.context) : std::nullopt},
          rq_{create_rq(domain, shape, cq_.object, memory_, counter_ ? counter_ : domain.drop_counter)} {
        completions = cq_.ring;
        wqes = memory_.ring();
        doorbell_record = memory_.doorbell_record() + prm::receive_word;
        entries = shape.wqes;
        number = rq_.number();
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
    using States = StateMachine<RqContext, Opcode::query_rq, Opcode::modify_rq>;

    CompletionQueue cq_;
    std::optional<EventChannel> events_;
    RingMemory memory_;
    std::optional<Object> counter_;
    Object rq_;
};

class Sq final : public SendQueue {
public:
    Sq(const Domain& domain, unsigned blocks)
        : uar_{domain.context, domain.uncached_doorbells},
          cq_{domain, blocks, std::nullopt},
          memory_{domain, std::size_t{blocks} * prm::block_bytes},
          sq_{create_sq(domain, blocks, cq_.object, memory_, uar_)},
          route_{domain.route(sq_.number())} {
        completions = cq_.ring;
        wqes = memory_.ring();
        doorbell_record = memory_.doorbell_record() + prm::send_word;
        entries = blocks;
        number = sq_.number();
        doorbell = uar_.page->reg_addr;
        write_combining = uar_.write_combining;
        if (write_combining) blueflame_bytes = domain.capabilities.blueflame_bytes;
        cq_number = cq_.object.number();
    }

    void reset() override { States::move(sq_, QueueState::reset); }
    void flush() override { States::move(sq_, QueueState::error); }
    void make_ready() override { States::move(sq_, QueueState::reset, QueueState::ready); }

private:
    using States = StateMachine<SqContext, Opcode::query_sq, Opcode::modify_sq>;

    Uar uar_;
    CompletionQueue cq_;
    RingMemory memory_;
    Object sq_;
    std::shared_ptr<void> route_;
};

}  // namespace

std::unique_ptr<ReceiveQueue> create_receive_queue(const Domain& domain, const ReceiveShape& shape) {
    return std::make_unique<Rq>(domain, shape);
}

std::unique_ptr<SendQueue> create_send_queue(const Domain& domain, unsigned blocks) {
    return std::make_unique<Sq>(domain, blocks);
}

}  // namespace millrace::mlx5::devx
