// What receive queues (RQ) and send queues (SQ) share. Both go from reset to ready, to error by themselves, and back
// only by reset.
#pragma once

#include "devx/cq.hpp"

namespace millrace::mlx5::devx {

template <typename Context, prm::Opcode Query, prm::Opcode Modify>
struct StateMachine {
    using Command = prm::Modify<Context>;

    static prm::Buffer<Command> command_to_move(const Object& queue, prm::QueueState from, prm::QueueState to) {
        auto modify = queue.command_on<Command>(Modify);
        modify.set(Command::current_state, from);
        modify.at(Command::context).set(Context::state, to);
        return modify;
    }

    static prm::QueueState state_of(const Object& queue) {
        using Reply = prm::Queried<Context>;
        const auto reply = queue.query<Reply>(queue.command_on<prm::ObjectCommand>(Query).bytes());
        return reply.at(Reply::context).get(Context::state);
    }

    static void move(const Object& queue, prm::QueueState from, prm::QueueState to) {
        queue.modify(command_to_move(queue, from, to).bytes());
    }

    // A change must name the present state, which only the card knows.
    static void move(const Object& queue, prm::QueueState to) {
        const prm::QueueState state = state_of(queue);
        if (state != to && state != prm::QueueState::reset) move(queue, state, to);
    }
};

inline void describe_ring(prm::View<prm::WqContext> wq, const Domain& domain, const RingMemory& memory,
                          unsigned entries, unsigned entry_bytes) {
    using prm::WqContext;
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

}  // namespace millrace::mlx5::devx
