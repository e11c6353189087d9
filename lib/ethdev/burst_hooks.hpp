// What runs around a driver's burst function: the application's callbacks, and observers.
#pragma once

#include <millrace/detail/driver.hpp>
#include <millrace/detail/observation.hpp>

namespace millrace {

struct detail::QueueCallback {
    std::uint64_t id;
    Port::RawCallback function;
    bool outlasts_configure;
    std::atomic<QueueCallback*> next{nullptr};
};

/// Points one slot's `burst` at the driver's function, or at a wrapper while it has hooks.
class BurstHooks {
public:
    BurstHooks(Direction direction, unsigned index, detail::QueueSlot& slot);
    BurstHooks(const BurstHooks&) = delete;
    BurstHooks& operator=(const BurstHooks&) = delete;
    ~BurstHooks();

    /// While it is stopped.
    void describe(unsigned port, bool shared, const PacketPool* pool) noexcept;
    /// Starts the queue or, with stopped_burst, stops it.
    void set_burst(detail::BurstFunction burst) noexcept;
    void follow_callbacks() noexcept;

private:
    friend detail::Observation;

    void ask(unsigned place) noexcept;
    void connect() noexcept;

    detail::QueueSlot& slot_;
    detail::ObservedQueue description_;
};

}  // namespace millrace
