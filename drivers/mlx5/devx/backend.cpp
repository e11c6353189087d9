#include "devx/domain.hpp"

namespace millrace::mlx5 {

namespace devx {

namespace {

// A completion queue must name one even if it is only ever polled.
std::uint32_t query_event_queue(const Context& context) {
    std::uint32_t number = 0;
    context.require_zero(mlx5dv_devx_query_eqn(context.get(), 0, &number), "querying an event queue");
    return number;
}

Object create_transport_domain(const Context& context) {
    return {context, "a transport domain", command<prm::Command>(prm::Opcode::alloc_transport_domain).bytes()};
}

std::vector<Object> create_tises(const Context& context, const Object& transport_domain, unsigned affinities) {
    using Create = prm::Create<prm::TisContext>;
    const auto create = command<Create>(prm::Opcode::create_tis);
    create.at(Create::context).set(prm::TisContext::transport_domain, transport_domain.number());
    std::vector<Object> tises;
    for (unsigned member = std::min(affinities, 1U); member <= affinities; ++member) {
        create.at(Create::context).set(prm::TisContext::lag_tx_port_affinity, member);
        tises.emplace_back(context, "a send interface (TIS)", create.bytes());
    }
    return tises;
}

class DevxBackend final : public Backend {
public:
    DevxBackend(Environment& environment, const Context& context, const Capabilities& capabilities, bool uncached,
                SendRouter router)
        : domain_{environment, context, capabilities, uncached, std::move(router)} {}

    std::unique_ptr<ReceiveQueue> create_receive_queue(const ReceiveShape& shape) override {
        return devx::create_receive_queue(domain_, shape);
    }
    std::unique_ptr<SharingQueue> create_sharing_queue(const ReceiveQueue& ring, const ReceiveShape& shape,
                                                       unsigned user_index) override {
        return devx::create_sharing_queue(domain_, ring, shape, user_index);
    }
    std::unique_ptr<SendQueue> create_send_queue(unsigned blocks) override {
        return devx::create_send_queue(domain_, blocks);
    }
    std::unique_ptr<RssContext> create_rss_context(std::vector<NumberedQueue*> queues, const RssConfig& rss,
                                                   std::size_t room, Tunnels tunnels) override {
        return devx::create_rss_context(domain_, std::move(queues), rss, room, tunnels);
    }

    std::optional<std::uint32_t> out_of_buffer() override { return read_drop_counter(domain_.drop_counter); }

    std::unique_ptr<HairpinQueue> create_hairpin_queue(Direction end, unsigned log_bytes) override {
        if (end == Direction::tx) return create_hairpin_sq(domain_, log_bytes);
        if (!hairpin_counter_) hairpin_counter_ = create_drop_counter(domain_.context);
        return create_hairpin_rq(domain_, log_bytes, hairpin_counter_);
    }
    std::optional<std::uint32_t> hairpin_out_of_buffer() override {
        return read_drop_counter(hairpin_counter_).value_or(0);
    }

private:
    Domain domain_;
    std::optional<Object> hairpin_counter_;
};

}  // namespace

std::uint32_t query_pd_number(const Context& context) {
    mlx5dv_pd pd{};
    mlx5dv_obj objects{.pd = {context.pd(), &pd}};
    context.require_zero(mlx5dv_init_obj(&objects, MLX5DV_OBJ_PD), "querying the protection domain");
    return pd.pdn;
}

std::optional<Object> create_drop_counter(const Context& context) {
    try {
        return Object{context, "a queue counter", command<prm::Command>(prm::Opcode::alloc_q_counter).bytes()};
    } catch (const Error& error) {
        driver_log.warning("{}; missed frames will not be counted", error.cause());
        return std::nullopt;
    }
}

std::optional<std::uint32_t> read_drop_counter(const std::optional<Object>& counter) {
    if (!counter) return std::nullopt;
    const auto query = command<prm::QueryQueueCounter>(prm::Opcode::query_q_counter);
    query.set(prm::QueryQueueCounter::counter_set_id, counter->number());
    using Reply = prm::QueriedQueueCounter;
    return counter->query<Reply>(query.bytes()).get(Reply::out_of_buffer);
}

Uar::Uar(const Context& context, bool prefer_uncached) : write_combining{!prefer_uncached} {
    const auto allocate = [&] {
        return mlx5dv_devx_alloc_uar(context.get(),
                                     write_combining ? MLX5DV_UAR_ALLOC_TYPE_BF : MLX5DV_UAR_ALLOC_TYPE_NC);
    };
    page.reset(allocate());
    if (page) return;
    write_combining = !write_combining;
    page.reset(context.require(allocate(), "mapping a doorbell page"));
}

Domain::Domain(Environment& owner, const Context& opened, const Capabilities& card, bool uncached, SendRouter router)
    : environment{owner},
      context{opened},
      capabilities{card},
      uncached_doorbells{uncached},
      route{std::move(router)},
      pd_number{query_pd_number(context)},
      event_queue{query_event_queue(context)},
      cq_uar{context, true},
      transport_domain{create_transport_domain(context)},
      tises{create_tises(context, transport_domain, card.affinities)},
      drop_counter{create_drop_counter(context)} {}

}  // namespace devx

std::unique_ptr<Backend> make_devx_backend(Environment& environment, const Context& context,
                                           const Capabilities& capabilities, bool uncached_doorbells,
                                           SendRouter router) {
    return std::make_unique<devx::DevxBackend>(environment, context, capabilities, uncached_doorbells,
                                               std::move(router));
}

}  // namespace millrace::mlx5
