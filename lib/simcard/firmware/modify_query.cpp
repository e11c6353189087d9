// Commands that change or read an existing object.
#include "firmware/commands.hpp"

namespace simcard {
namespace {

template <typename Context>
struct Change {
    explicit Change(const Command& command, std::uint64_t known_bits)
        : input{command.input<prm::Modify<Context>>()},
          context{input.at(prm::Modify<Context>::context)},
          bits{input.get(prm::Modify<Context>::changes)} {
        check_parameter((bits & ~known_bits) == 0, "modify bitmask {:#x} has bits that this card lacks", bits);
    }
    bool has(std::uint64_t bit) const { return (bits & bit) != 0; }
    void move(WorkQueue& queue) const {
        queue.move(input.get(prm::Modify<Context>::current_state), context.get(Context::state));
    }

    prm::ConstView<prm::Modify<Context>> input;
    prm::ConstView<Context> context;
    std::uint64_t bits;
};

/// Starts a reply with the context that the object was created with.
template <typename Context>
prm::View<Context> recall(const Command& command, const Object& object) {
    const auto context = command.output<prm::Queried<Context>>().at(prm::Queried<Context>::context);
    std::ranges::copy(object.context, context.bytes().begin());
    return context;
}

template <typename Context>
prm::View<Context> query_work_queue(const Command& command, const WorkQueue& queue, unsigned record_word) {
    const auto context = recall<Context>(command, queue);
    context.set(Context::state, queue.state());
    context.set(Context::cqn, queue.wq.cq->number);
    const auto wq = context.at(Context::wq);
    wq.set(prm::WqContext::hw_counter, queue.consumed);
    if (queue.wq.record.is_mapped()) wq.set(prm::WqContext::sw_counter, queue.wq.record.word(record_word));
    return context;
}

HairpinQueue* named_hairpin(const Command& command, Kind kind) {
    const std::uint32_t number = command.input<prm::ObjectCommand>().get(prm::ObjectCommand::number);
    return dynamic_cast<HairpinQueue*>(&command.function.find(kind, command.uid(), number));
}

template <typename Context>
void modify_hairpin(const Command& command, HairpinQueue& queue) {
    const Change<Context> change{command, 0};
    queue.move(change.input.get(prm::Modify<Context>::current_state), change.context.get(Context::state),
               {change.context.get(Context::hairpin_peer_vhca), change.context.get(Context::hairpin_peer)});
}

}  // namespace

void modify_rq(const Command& command) {
    if (auto* const hairpin = named_hairpin(command, Kind::rq))
        return modify_hairpin<prm::RqContext>(command, *hairpin);
    ReceiveQueue& queue = command.named<ReceiveQueue>();
    using Context = prm::RqContext;
    const Change<Context> change{command,
                                 Context::change_vsd | Context::change_scatter_fcs | Context::change_counter_set_id};
    RqSpec spec = queue.spec;
    if (change.has(Context::change_vsd)) spec.strip_vlan = !change.context.get(Context::vsd);
    if (change.has(Context::change_scatter_fcs)) spec.keep_fcs = change.context.get(Context::scatter_fcs);
    if (change.has(Context::change_counter_set_id)) {
        const std::uint32_t counter = change.context.get(Context::counter_set_id);
        spec.counter = counter != 0 ? command.find<QueueCounter>(counter) : nullptr;
    }
    queue.close_lro_session();
    change.move(queue);
    queue.spec = spec;
}

void modify_sq(const Command& command) {
    if (auto* const hairpin = named_hairpin(command, Kind::sq))
        return modify_hairpin<prm::SqContext>(command, *hairpin);
    using Context = prm::SqContext;
    SendQueue& queue = command.named<SendQueue>();
    const Change<Context> change{command, model().paces ? Context::change_rate_limit : 0};
    check_move(queue, queue.state(), change.input.get(prm::Modify<Context>::current_state),
               change.context.get(Context::state));
    if (change.has(Context::change_rate_limit))
        queue.set_rate(change.context.get(Context::packet_pacing_rate_limit_index));
    change.move(queue);
}

// Frames go evenly, which is within any bound on bursts. A rate of 0 frees the entry.
void set_rate_limit(const Command& command) {
    const auto input = command.input<layout::SetRateLimit>();
    const auto context = input.at(layout::SetRateLimit::context);
    const unsigned index = input.get(layout::SetRateLimit::rate_limit_index);
    const std::uint32_t rate = context.get(prm::RateLimitContext::rate_limit);
    check_parameter(model().paces && index != 0 && index < limits::rates, "this card has no rate limit {}", index);
    check_parameter(rate <= model().speed_mbps * 1000 && context.get(prm::RateLimitContext::rate_mode) == 0,
                    "a rate is in kbit/s, and at most the port's");
    command.function.rates[index] = rate;
}

// Of a queue pair's states, only the last on the way up matters to one that just registers memory.
void modify_qp(const Command& command) {
    const std::uint32_t number = command.input<prm::ObjectCommand>().get(prm::ObjectCommand::number);
    auto& pair = static_cast<SendQueue&>(command.function.find(Kind::qp, command.uid(), number));
    const Op opcode = opcode_of(command.in);
    if (opcode == Op::rst2init_qp)
        pair.wq.pd = command.find<ProtectionDomain>(command.input<layout::CreateQp>().get(layout::CreateQp::pd));
    if (opcode == Op::to_reset_qp) return pair.move(pair.state(), QueueState::reset);
    if (opcode != Op::to_error_qp)
        return pair.move(QueueState::reset, opcode == Op::rtr2rts_qp ? QueueState::ready : QueueState::reset);
    if (pair.state() == QueueState::ready) pair.move(QueueState::ready, QueueState::error);
}

// A priority makes no difference here.
void modify_tis(const Command& command) {
    constexpr std::uint64_t known = 7, affinity = 4;
    Tis& tis = command.named<Tis>();
    const Change<prm::TisContext> change{command, known};
    if (change.has(affinity)) tis.affinity = change.context.get(prm::TisContext::lag_tx_port_affinity);
}

void modify_rqt(const Command& command) {
    if (Change<prm::RqtContext>{command, prm::RqtContext::change_entries}.bits != 0)
        set_queues(command.named<Rqt>(), command);
}

void modify_tir(const Command& command) {
    Tir& tir = command.named<Tir>();
    using Context = prm::TirContext;
    constexpr std::uint64_t change_lro = 1;
    const Change<Context> change{command, change_lro | Context::change_hash | Context::change_self_lb_en};
    if (change.has(change_lro)) set_lro(tir, change.context);
    if (change.has(Context::change_self_lb_en)) tir.allowed_own_frames = change.context.get(Context::self_lb_en);
    if (!change.has(Context::change_hash)) return;
    set_hash(tir, change.context);
    tir.context.resize(Context::size);
    const std::size_t first = Context::rx_hash_toeplitz_key.offset / 8, end = Context::inner.offset / 8 + 4;
    std::memcpy(&tir.context[first], &change.context.bytes()[first], end - first);
}

void query_rq(const Command& command) {
    if (const auto* hairpin = named_hairpin(command, Kind::rq))
        return recall<prm::RqContext>(command, *hairpin).set(prm::RqContext::state, hairpin->state);
    const ReceiveQueue& queue = command.named<ReceiveQueue>();
    const auto context = query_work_queue<prm::RqContext>(command, queue, MLX5_RCV_DBR);
    context.set(prm::RqContext::vsd, !queue.spec.strip_vlan);
    context.set(prm::RqContext::scatter_fcs, queue.spec.keep_fcs);
    context.set(prm::RqContext::counter_set_id, queue.spec.counter ? queue.spec.counter->number : 0);
}

void query_sq(const Command& command) {
    if (const auto* hairpin = named_hairpin(command, Kind::sq))
        return recall<prm::SqContext>(command, *hairpin).set(prm::SqContext::state, hairpin->state);
    query_work_queue<prm::SqContext>(command, command.named<SendQueue>(), MLX5_SND_DBR);
}

void query_tis(const Command& command) {
    const auto context = command.output<prm::QueriedTis>().at(prm::QueriedTis::context);
    context.set(prm::TisContext::transport_domain, command.named<Tis>().domain->number);
}

void query_rqt(const Command& command) {
    const Rqt& table = command.named<Rqt>();
    using Context = prm::RqtContext;
    command.output<prm::Reply>(prm::Queried<Context>::size + table.queues.size() * prm::RqtEntry::size);
    const auto context = recall<Context>(command, table);
    context.set(Context::rqt_actual_size, table.queues.size());
    for (std::size_t index = 0; index < table.queues.size(); ++index) {
        context.at(Context::entries, index).set(prm::RqtEntry::rq_num, table.queues[index]->rq_number);
    }
}

void query_tir(const Command& command) {
    const Tir& tir = command.named<Tir>();
    const auto context = recall<prm::TirContext>(command, tir);
    context.set(prm::TirContext::rx_hash_fn, tir.hash_function);
    context.set(prm::TirContext::rx_hash_symmetric, tir.symmetric);
    context.set(prm::TirContext::self_lb_en, tir.allowed_own_frames);
}

void query_cq(const Command& command) {
    const CompletionQueue& queue = command.named<CompletionQueue>();
    constexpr unsigned overflowed = 9, consumer_counter = 0x28, producer_counter = 0x2c;
    const auto context = command.output<prm::Reply>(prm::CreateCq::size).bytes().subspan(prm::Reply::size);
    std::ranges::copy(queue.context, context.begin());
    prm::View<prm::CqContext>{context}.set(prm::CqContext::status, queue.broken ? overflowed : 0);
    store32(&context[consumer_counter], queue.consumer_index());
    store32(&context[producer_counter], queue.producer_index());
}

void query_queue_counter(const Command& command) {
    QueueCounter& counter = *command.find<QueueCounter>(
        command.input<prm::QueryQueueCounter>().get(prm::QueryQueueCounter::counter_set_id));
    command.output<prm::QueriedQueueCounter>().set(prm::QueriedQueueCounter::out_of_buffer, counter.out_of_buffer);
    if (command.input<prm::QueryQueueCounter>().get(prm::QueryQueueCounter::clear)) counter.out_of_buffer = 0;
}

}  // namespace simcard
