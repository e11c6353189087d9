// RSS through DevX: a table of receive queues (RQT) behind one hashing interface (TIR) for each class of traffic.
#include <algorithm>
#include <map>

#include "devx/domain.hpp"

namespace millrace::mlx5::devx {

using prm::HashSelector;
using prm::RqtContext;
using prm::TirContext;

namespace {

void describe_hash(prm::View<TirContext> tir, HashType hashed, const RssConfig& rss, Tunnels tunnels) {
    tir.set(TirContext::rx_hash_fn, prm::HashFunction::toeplitz);
    std::copy(rss.key.begin(), rss.key.end(), tir.at(TirContext::rx_hash_toeplitz_key).begin());
    if (hashed == HashType::none) return;
    const auto selector = tir.at(tunnels == Tunnels::hashed ? TirContext::inner : TirContext::outer);
    selector.set(HashSelector::ipv6, has(hashed, any_ipv6));
    selector.set(HashSelector::udp, has(hashed, HashType::udp));
    selector.set(HashSelector::selected_fields, hashed_fields(hashed, rss.types));
}

// The queue that takes the least decides.
void describe_lro(prm::View<TirContext> tir, std::span<NumberedQueue* const> queues, const Capabilities& card) {
    constexpr unsigned longest_before_tcp = 62;  // with two tags and IPv6
    const Lro lro = std::ranges::min(queues, {}, [](const NumberedQueue* queue) { return queue->lro.longest; })->lro;
    const unsigned uncounted = card.lro_size_counts_all ? 0 : longest_before_tcp;
    if (lro.longest < uncounted + TirContext::lro_size_unit) return;
    tir.set(TirContext::lro_enable_mask, TirContext::lro_ipv4 | TirContext::lro_ipv6);
    tir.set(TirContext::lro_max_msg_sz, (lro.longest - uncounted) / TirContext::lro_size_unit);
    tir.set(TirContext::lro_timeout_period_usecs, lro.timeout_microseconds);
}

class DevxRssContext final : public RssContext {
public:
    DevxRssContext(const Domain& domain, std::vector<NumberedQueue*> queues, RssConfig rss, std::size_t room,
                   Tunnels tunnels)
        : domain_{domain},
          queues_{std::move(queues)},
          rss_{std::move(rss)},
          room_{room},
          tunnels_{tunnels},
          table_{create_table()} {}

    Tir tir_for(HashType traffic) override {
        if (!tirs_.contains(traffic)) tirs_.emplace(traffic, create_tir(traffic));
        const Object& tir = tirs_.at(traffic);
        return {{.type = MLX5DV_FLOW_ACTION_DEST_DEVX, .obj = tir.get()}, tir.number()};
    }

    bool update(const RssConfig& rss) override {
        const RssConfig old = std::exchange(rss_, RssConfig{rss});
        const bool redo_all = std::exchange(half_updated_, true);
        if (redo_all || rss.table != old.table) modify_table();
        if (redo_all || rss.key != old.key || rss.types != old.types) {
            for (const auto& [traffic, tir] : tirs_) modify_tir(tir, traffic);
        }
        half_updated_ = false;
        return true;
    }

private:
    std::size_t list_bytes() const { return room_ * prm::RqtEntry::size; }

    void describe_table(prm::View<RqtContext> table) const {
        table.set(RqtContext::rqt_actual_size, rss_.table.size());
        for (std::size_t i = 0; i < rss_.table.size(); ++i) {
            table.at(RqtContext::entries, i).set(prm::RqtEntry::rq_num, queues_[rss_.table[i]]->number);
        }
    }

    Object create_table() const {
        using Create = prm::Create<RqtContext>;
        const auto create = command<Create>(prm::Opcode::create_rqt, list_bytes());
        create.at(Create::context).set(RqtContext::rqt_max_size, room_);
        describe_table(create.at(Create::context));
        return {domain_.context, "an RSS table", create.bytes()};
    }

    void modify_table() const {
        using Modify = prm::Modify<RqtContext>;
        const auto modify = table_.command_on<Modify>(prm::Opcode::modify_rqt, list_bytes());
        modify.set(Modify::changes, RqtContext::change_entries);
        describe_table(modify.at(Modify::context));
        table_.modify(modify.bytes());
    }

    Object create_tir(HashType traffic) const {
        const auto create = command<prm::Create<TirContext>>(prm::Opcode::create_tir);
        const auto tir = create.at(prm::Create<TirContext>::context);
        tir.set(TirContext::disp_type, prm::Dispatch::indirect);
        tir.set(TirContext::indirect_table, table_.number());
        // Sharing the send queues' domain keeps our own frames out when a second context turns loopback on.
        tir.set(TirContext::transport_domain, domain_.transport_domain.number());
        tir.set(TirContext::tunneled_offload_en, tunnels_ != Tunnels::ignored);
        describe_lro(tir, queues_, domain_.capabilities);
        describe_hash(tir, hashed_part(traffic, rss_.types), rss_, tunnels_);
        return {domain_.context, "a receive interface (TIR)", create.bytes()};
    }

    void modify_tir(const Object& tir, HashType traffic) const {
        using Modify = prm::Modify<TirContext>;
        const auto modify = tir.command_on<Modify>(prm::Opcode::modify_tir);
        modify.set(Modify::changes, TirContext::change_hash);
        describe_hash(modify.at(Modify::context), hashed_part(traffic, rss_.types), rss_, tunnels_);
        tir.modify(modify.bytes());
    }

    const Domain& domain_;
    std::vector<NumberedQueue*> queues_;
    RssConfig rss_;
    std::size_t room_;
    Tunnels tunnels_;
    bool half_updated_ = false;
    Object table_;
    std::map<HashType, Object> tirs_;
};

}  // namespace

std::unique_ptr<RssContext> create_rss_context(const Domain& domain, std::vector<NumberedQueue*> queues,
                                               const RssConfig& rss, std::size_t room, Tunnels tunnels) {
    return std::make_unique<DevxRssContext>(domain, std::move(queues), rss, room, tunnels);
}

}  // namespace millrace::mlx5::devx
