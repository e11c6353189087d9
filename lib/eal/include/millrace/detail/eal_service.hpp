// One service of a higher library, which lives beside the Eal without the application's asking: telemetry.
#pragma once

#include <memory>

namespace millrace {
class Eal;
}

namespace millrace::detail {

using ServiceFactory = std::shared_ptr<void> (*)(Eal& eal);

/// Starts nothing yet.
void offer_service(ServiceFactory factory) noexcept;
/// Starts what was offered, unless it is running.
void start_service(Eal& eal);
/// The Eal calls this first when it ends.
void end_service() noexcept;

}  // namespace millrace::detail
