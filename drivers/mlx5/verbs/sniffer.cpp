#include "verbs/sniffer.hpp"

namespace millrace::mlx5::verbs {

Sniffer::Sniffer(const Context& context, Backend& backend, ReceiveQueue& queue) {
    if (context.has_devx()) {
        throw Error{ENOTSUP, format("{}: the kernel's sniffer rule cannot lead to a DevX queue", context.name()),
                    "give the device argument dv_flow_en=0"};
    }
    constexpr std::size_t key_bytes = 40;
    const RssConfig unhashed{
        .types = HashType::none, .key = std::vector<std::uint8_t>(key_bytes), .table = std::vector<std::uint16_t>{0}};
    queue_pair_ = backend.create_rss_context({&queue}, unhashed, 1, Tunnels::ignored);
    ibv_flow_attr request{.type = IBV_FLOW_ATTR_SNIFFER, .size = sizeof request, .port = 1};
    rule_.reset(context.require(ibv_create_flow(queue_pair_->tir_for(HashType::none).action.qp, &request),
                                "creating a sniffer rule"));
}

}  // namespace millrace::mlx5::verbs
