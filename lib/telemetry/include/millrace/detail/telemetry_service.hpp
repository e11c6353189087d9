#pragma once

#include <millrace/detail/eal_service.hpp>

namespace millrace::detail {

/// A ServiceFactory. Without a socket it warns and returns, since forwarding matters more.
std::shared_ptr<void> start_telemetry(Eal& eal);

}  // namespace millrace::detail
