// The fallback for where DevX is not allowed: the kernel makes the queues, and mlx5dv_init_obj shows us their rings.
// After that, rdma-core's own post and poll calls must not be used on them.
#pragma once

#include "queues/backend.hpp"

namespace millrace::mlx5::verbs {

std::unique_ptr<ReceiveQueue> create_receive_queue(const Context& context, const Capabilities& capabilities,
                                                   const ReceiveShape& shape);
std::unique_ptr<SendQueue> create_send_queue(const Context& context, unsigned blocks);
std::unique_ptr<RssContext> create_rss_context(const Context& context, std::span<NumberedQueue* const> queues,
                                               const RssConfig& rss, Tunnels tunnels);

/// One of those that `rdma statistic` shows; nothing if the kernel does not give it.
std::optional<std::uint64_t> read_port_counter(const Context& context, std::string_view name);

/// For a queue from create_receive_queue.
ibv_wq* work_queue_of(ReceiveQueue& queue) noexcept;

}  // namespace millrace::mlx5::verbs
