// RSS through Verbs: an indirection table behind one hashing queue pair for each kind of hash. None can be changed.
#include <map>

#include "verbs/objects.hpp"

namespace millrace::mlx5::verbs {

namespace {

std::uint64_t fields_of(HashType hashed) {
    if (hashed == HashType::none) return 0;
    std::uint64_t fields = has(hashed, any_ipv6) ? IBV_RX_HASH_SRC_IPV6 | IBV_RX_HASH_DST_IPV6
                                                 : IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4;
    if (has(hashed, HashType::tcp)) fields |= IBV_RX_HASH_SRC_PORT_TCP | IBV_RX_HASH_DST_PORT_TCP;
    if (has(hashed, HashType::udp)) fields |= IBV_RX_HASH_SRC_PORT_UDP | IBV_RX_HASH_DST_PORT_UDP;
    return fields;
}

class VerbsRssContext final : public RssContext {
public:
    VerbsRssContext(const Context& context, std::span<ReceiveQueue* const> queues, RssConfig rss)
        : context_{context}, rss_{std::move(rss)} {
        std::vector<ibv_wq*> entries;
        for (const unsigned queue : rss_.table) entries.push_back(work_queue_of(*queues[queue]));
        first_entry_ = create_table({entries.data(), 1});
        if (entries.size() > 1) table_ = create_table(entries);
    }

    mlx5dv_flow_action_attr destination(HashType traffic) override {
        const HashType hashed = hashed_part(traffic, rss_.types);
        auto& qp = qps_[hashed];
        if (!qp) qp.reset(create_qp(hashed));
        return {.type = MLX5DV_FLOW_ACTION_DEST_IBV_QP, .qp = qp.get()};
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
                             fields_of(hashed)}};
        return context_.require(ibv_create_qp_ex(context_.get(), &request), "creating an RSS queue pair");
    }

    const Context& context_;
    RssConfig rss_;
    Table first_entry_;
    Table table_;  // if there are more entries
    std::map<HashType, Handle<ibv_qp, ibv_destroy_qp>> qps_;
};

}  // namespace

std::unique_ptr<RssContext> create_rss_context(const Context& context, std::span<ReceiveQueue* const> queues,
                                               const RssConfig& rss) {
    return std::make_unique<VerbsRssContext>(context, queues, rss);
}

}  // namespace millrace::mlx5::verbs
