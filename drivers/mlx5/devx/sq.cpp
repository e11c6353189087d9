// Send queues (SQ), and their rate limits.
#include "devx/work_queue.hpp"

namespace millrace::mlx5::devx {

using prm::Opcode;
using prm::QueueState;
using prm::SqContext;
using prm::WqContext;

namespace {

/// An entry of the packet pacing table. The kernel gives one to all who ask for the same.
using RateLimit = std::unique_ptr<mlx5dv_pp, void (*)(mlx5dv_pp*)>;

RateLimit alloc_rate_limit(const Domain& domain, std::uint64_t bits_per_second, const Arguments& arguments) {
    using Entry = prm::RateLimitContext;
    const Context& context = domain.context;
    const auto alloc = MILLRACE_LATER_CALL(context, mlx5dv_pp_alloc, "rate limits", 29);
    const auto release = MILLRACE_LATER_CALL(context, mlx5dv_pp_free, "rate limits", 29);
    const prm::Buffer<Entry> entry;
    entry.set(Entry::rate_limit, bits_per_second / 1000);
    entry.set(Entry::burst_upper_bound, *arguments.tx_burst_bound);
    entry.set(Entry::typical_packet_size, *arguments.tx_typical_pkt_sz);
    RateLimit limit{alloc(context.get(), Entry::size, entry.bytes().data(), 0), release};
    if (limit) return limit;
    if (errno != ENOSPC) throw context.failure(errno, "setting a rate limit");
    throw Error{ENOSPC, format("{} has no room for another rate", context.name()),
                "give queues the same rates, which then share a place"};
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

class Sq final : public SendQueue {
public:
    Sq(const Domain& domain, unsigned blocks)
        : domain_{domain},
          uar_{domain.context, domain.uncached_doorbells},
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
    void make_ready() override { move_to_ready(QueueState::reset, rate_limit_); }

    void set_rate(std::uint64_t bits_per_second, const Arguments& arguments) override {
        RateLimit next = bits_per_second != 0 ? alloc_rate_limit(domain_, bits_per_second, arguments) : no_limit();
        was_limited_ |= next != nullptr;
        if (States::state_of(sq_) == QueueState::ready) move_to_ready(QueueState::ready, next);
        rate_limit_ = std::move(next);
    }

private:
    using States = StateMachine<SqContext, Opcode::query_sq, Opcode::modify_sq>;

    static RateLimit no_limit() noexcept { return {nullptr, nullptr}; }

    // The card takes a rate only on this move.
    void move_to_ready(QueueState from, const RateLimit& limit) const {
        const auto modify = States::command_to_move(sq_, from, QueueState::ready);
        modify.set(States::Command::changes, was_limited_ ? SqContext::change_rate_limit : 0);
        modify.at(States::Command::context).set(SqContext::packet_pacing_rate_limit_index, limit ? limit->index : 0);
        sq_.modify(modify.bytes());
    }

    const Domain& domain_;
    RateLimit rate_limit_ = no_limit();
    bool was_limited_ = false;
    Uar uar_;
    CompletionQueue cq_;
    RingMemory memory_;
    Object sq_;
    std::shared_ptr<void> route_;
};

}  // namespace

std::unique_ptr<SendQueue> create_send_queue(const Domain& domain, unsigned blocks) {
    return std::make_unique<Sq>(domain, blocks);
}

}  // namespace millrace::mlx5::devx
