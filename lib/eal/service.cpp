#include <atomic>
#include <mutex>

#include <millrace/detail/eal_service.hpp>

namespace millrace::detail {

namespace {

std::atomic<ServiceFactory> offered{nullptr};
std::mutex mutex;

// Not destroyed at exit: a child made by fork() would wait for a thread that it does not have.
std::shared_ptr<void>& running() {
    static auto& service = *new std::shared_ptr<void>;
    return service;
}

}  // namespace

void offer_service(ServiceFactory factory) noexcept { offered = factory; }

void start_service(Eal& eal) {
    const std::lock_guard lock{mutex};
    if (const ServiceFactory factory = offered; factory != nullptr && !running()) running() = factory(eal);
}

void end_service() noexcept {
    const std::lock_guard lock{mutex};
    running().reset();
}

}  // namespace millrace::detail
