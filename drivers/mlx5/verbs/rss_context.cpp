// RSS through Verbs: an indirection table behind one hashing queue pair for each kind of hash. None can be changed.
#include <map>

#include "verbs/objects.hpp"

namespace millrace::mlx5::verbs {

namespace {

// Verbs has a pair of bits, source and destination, for each kind of address and of port.
std::uint64_t fields_of(HashType hashed, HashType chosen, Tunnels tunnels) {
    if (hashed == HashType::none) return 0;
    const unsigned fields = hashed_fields(hashed, chosen), addresses = fields % 4, ports = fields / 4;
    return std::uint64_t{addresses} * (has(hashed, any_ipv6) ? IBV_RX_HASH_SRC_IPV6 : IBV_RX_HASH_SRC_IPV4) |
           std::uint64_t{ports} * (has(hashed, HashType::tcp) ? IBV_RX_HASH_SRC_PORT_TCP : IBV_RX_HASH_SRC_PORT_UDP) |
           (tunnels == Tunnels::hashed ? std::uint64_t{IBV_RX_HASH_INNER} : 0);
}

class VerbsRssContext final : public RssContext {
public:
    VerbsRssContext(const Context& context, std::span<NumberedQueue* const> queues, RssConfig rss, Tunnels tunnels)
        : context_{context}, rss_{std::move(rss)}, tunnels_{tunnels} {
        std::vector<ibv_wq*> entries;
        for (const unsigned queue : rss_.table)
            entries.push_back(work_queue_of(static_cast<ReceiveQueue&>(*queues[queue])));
        first_entry_ = create_table({entries.data(), 1});
        if (entries.size() > 1) table_ = create_table(entries);
    }

    Tir tir_for(HashType traffic) override {
        const HashType hashed = hashed_part(traffic, rss_.types);
        auto& qp = qps_[hashed];
        if (!qp) qp.reset(create_qp(hashed));
        return {{.type = MLX5DV_FLOW_ACTION_DEST_IBV_QP, .qp = qp.get()}};
    }

    bool update(const RssConfig& rss) override {
        return rss.types == rss_.types && rss.key == rss_.key && rss.table == rss_.table;
    }

private:
    using Table = Handle<ibv_rwq_ind_table, ibv_destroy_rwq_ind_table>;

    Table create_table(std::span<ibv_wq*> entries) const {
        ibv_rwq_ind_table_init_attr request{static_cast<std::uint32_t>(std::countr_zero(entries.size())),
                                            entries.data()};
        return Table{context_.require(ibv_create_rwq_ind_table(context_.get(), &request), "creating an RSS table")};
    }

    ibv_qp* create_qp(HashType hashed) {
        // The kernel refuses a longer table to a queue pair that hashes nothing.
        const Table& table = hashed != HashType::none && table_ ? table_ : first_entry_;
        ibv_qp_init_attr_ex request{
            .qp_type = IBV_QPT_RAW_PACKET,
            .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
            .pd = context_.pd(),
            .rwq_ind_tbl = table.get(),
            .rx_hash_conf = {IBV_RX_HASH_FUNC_TOEPLITZ, static_cast<std::uint8_t>(rss_.key.size()), rss_.key.data(),
                             fields_of(hashed, rss_.types, tunnels_)}};
        mlx5dv_qp_init_attr into_tunnels{.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                         .create_flags = MLX5DV_QP_CREATE_TUNNEL_OFFLOADS};
        return context_.require(
            mlx5dv_create_qp(context_.get(), &request, tunnels_ != Tunnels::ignored ? &into_tunnels : nullptr),
            "creating an RSS queue pair");
    }

    const Context& context_;
    RssConfig rss_;
    Tunnels tunnels_;
    Table first_entry_;
    Table table_;  // if there are more entries
    std::map<HashType, Handle<ibv_qp, ibv_destroy_qp>> qps_;
};

}  // namespace

std::unique_ptr<RssContext> create_rss_context(const Context& context, std::span<NumberedQueue* const> queues,
                                               const RssConfig& rss, Tunnels tunnels) {
    return std::make_unique<VerbsRssContext>(context, queues, rss, tunnels);
}

}  // namespace millrace::mlx5::verbs
