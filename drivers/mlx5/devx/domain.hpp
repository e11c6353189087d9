// What all the DevX objects of one port refer to.
#pragma once

#include "devx/command.hpp"
#include "queues/backend.hpp"

namespace millrace::mlx5::devx {

/// A page of doorbell registers. A queue hears only the page that it was made with.
struct Uar {
    /// Either kind of mapping may be refused, so this falls back to the other.
    Uar(const Context& context, bool prefer_uncached);

    Handle<mlx5dv_devx_uar, mlx5dv_devx_free_uar> page;
    bool write_combining;
};

struct Domain {
    Domain(Environment& owner, const Context& opened, const Capabilities& card, bool uncached, SendRouter router);

    /// For a new send queue. Those of a bond take its members in turn, and the kernel remaps a member that fails.
    std::uint32_t next_tis() const noexcept { return tises[send_queues_made++ % tises.size()].number(); }

    Environment& environment;
    const Context& context;
    const Capabilities& capabilities;
    const bool uncached_doorbells;
    const SendRouter route;
    const std::uint32_t pd_number;
    const std::uint32_t event_queue;
    const Uar cq_uar;
    const Object transport_domain;
    const std::vector<Object> tises;
    mutable unsigned send_queues_made = 0;
    const std::optional<Object> drop_counter;  // the card may have none left
};

std::uint32_t query_pd_number(const Context& context);
/// Nothing if the card has none left.
std::optional<Object> create_drop_counter(const Context& context);
std::optional<std::uint32_t> read_drop_counter(const std::optional<Object>& counter);

std::unique_ptr<ReceiveQueue> create_receive_queue(const Domain& domain, const ReceiveShape& shape);
std::unique_ptr<SharingQueue> create_sharing_queue(const Domain& domain, const ReceiveQueue& ring,
                                                   const ReceiveShape& shape, unsigned user_index);
std::unique_ptr<SendQueue> create_send_queue(const Domain& domain, unsigned blocks);
std::unique_ptr<HairpinQueue> create_hairpin_rq(const Domain& domain, unsigned log_bytes,
                                                const std::optional<Object>& counter);
std::unique_ptr<HairpinQueue> create_hairpin_sq(const Domain& domain, unsigned log_bytes);
std::unique_ptr<RssContext> create_rss_context(const Domain& domain, std::vector<NumberedQueue*> queues,
                                               const RssConfig& rss, std::size_t room, Tunnels tunnels);

}  // namespace millrace::mlx5::devx
