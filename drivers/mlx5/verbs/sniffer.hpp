// The kernel's sniffer rule. Its tables lie beside all others, so it copies frames and takes none away.
#pragma once

#include "queues/backend.hpp"

namespace millrace::mlx5::verbs {

class Sniffer {
public:
    Sniffer(const Context& context, Backend& backend, ReceiveQueue& queue);

private:
    std::unique_ptr<RssContext> queue_pair_;
    Handle<ibv_flow, destroy_flow> rule_;
};

}  // namespace millrace::mlx5::verbs
