// The two queues of a hairpin. Their ring is the card's own, so they have no memory, doorbell or completions.
#include "devx/domain.hpp"

namespace millrace::mlx5::devx {

namespace {

template <typename Context>
prm::Buffer<prm::Create<Context>> hairpin_command(const Domain& domain, prm::Opcode opcode, unsigned log_bytes) {
    constexpr unsigned log_stride = 6;
    auto create = command<prm::Create<Context>>(opcode);
    const auto queue = create.at(prm::Create<Context>::context);
    queue.set(Context::hairpin, true);
    queue.at(Context::wq).set(prm::WqContext::log_hairpin_data_sz, log_bytes);
    queue.at(Context::wq)
        .set(prm::WqContext::log_hairpin_num_packets,
             std::min(log_bytes - log_stride, domain.capabilities.steering.log_hairpin_packets));
    return create;
}

template <typename Context, prm::Opcode Modify>
class HairpinEnd final : public HairpinQueue {
public:
    explicit HairpinEnd(Object queue, const SendRouter& route = {}) : queue_{std::move(queue)} {
        number = queue_.number();
        if (route) route_ = route(number);
    }

    void connect(std::uint32_t peer_vhca, std::uint32_t peer_queue) override {
        using Command = prm::Modify<Context>;
        const auto modify = queue_.command_on<Command>(Modify);
        modify.set(Command::current_state, prm::QueueState::reset);
        modify.at(Command::context).set(Context::state, prm::QueueState::ready);
        modify.at(Command::context).set(Context::hairpin_peer, peer_queue);
        modify.at(Command::context).set(Context::hairpin_peer_vhca, peer_vhca);
        queue_.modify(modify.bytes());
    }

private:
    Object queue_;
    std::shared_ptr<void> route_;
};

}  // namespace

std::unique_ptr<HairpinQueue> create_hairpin_rq(const Domain& domain, unsigned log_bytes,
                                                const std::optional<Object>& counter) {
    using prm::RqContext;
    const auto create = hairpin_command<RqContext>(domain, prm::Opcode::create_rq, log_bytes);
    if (counter) create.at(prm::Create<RqContext>::context).set(RqContext::counter_set_id, counter->number());
    return std::make_unique<HairpinEnd<RqContext, prm::Opcode::modify_rq>>(
        Object{domain.context, "a hairpin's receive queue", create.bytes()});
}

std::unique_ptr<HairpinQueue> create_hairpin_sq(const Domain& domain, unsigned log_bytes) {
    using prm::SqContext;
    const auto create = hairpin_command<SqContext>(domain, prm::Opcode::create_sq, log_bytes);
    create.at(prm::Create<SqContext>::context).set(SqContext::tis_lst_sz, 1);
    create.at(prm::Create<SqContext>::context).set(SqContext::tis_num_0, domain.next_tis());
    return std::make_unique<HairpinEnd<SqContext, prm::Opcode::modify_sq>>(
        Object{domain.context, "a hairpin's send queue", create.bytes()}, domain.route);
}

}  // namespace millrace::mlx5::devx
