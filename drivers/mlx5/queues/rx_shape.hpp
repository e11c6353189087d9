// Chooses the kind and size of receive rings from the configuration, the device arguments and the capabilities.
#pragma once

#include "queues/queue.hpp"

namespace millrace::mlx5 {

ReceiveShape choose_receive_shape(const QueueParts& parts, const detail::QueueSetup& setup, unsigned mtu);

}  // namespace millrace::mlx5
