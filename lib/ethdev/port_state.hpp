// The inside of a Port. Each job has a class of its own; this holds them together.
#pragma once

#include <millrace/detail/attachment_driver.hpp>
#include <millrace/detail/dma_listener.hpp>
#include <millrace/error.hpp>
#include <millrace/log.hpp>

#include "control_mutex.hpp"
#include "event_thread.hpp"
#include "flow_rules.hpp"
#include "queue_set.hpp"
#include "statistics.hpp"

namespace millrace {

inline constexpr log::Component ethdev_log{"lib.ethdev", "ethdev"};

/// Members come in the order they are made in, and go in reverse. `mutex` guards all that is not constant or atomic.
struct Port::State {
    State(Environment& environment, unsigned port_id, std::unique_ptr<detail::Device> opened,
          std::shared_ptr<void> claim);
    ~State();

    /// For one call on a device that must still be there.
    std::unique_lock<ControlMutex> lock_present();
    void require_present() const;
    void require_stopped() const;
    detail::PortSetup& require_setup();
    QueueSet& queues(Direction direction) noexcept { return direction == Direction::rx ? rx : tx; }

    void start();
    void stop() noexcept;
    void let_go_of(const PacketPool& pool) noexcept;
    /// Changes the setup, and the steering of a started port with it; or neither.
    void replace_setup(detail::PortSetup next);

    const std::shared_ptr<void> claim_on_device;
    const unsigned id;
    const std::unique_ptr<detail::Device> device;
    const std::string name = format("port {} ({})", id, device->info().name);
    ControlMutex mutex;
    std::atomic<bool> started{false};
    std::atomic<bool> removed{false};

    std::optional<detail::PortSetup> setup;
    ReceiveFilter filter;
    bool isolated = false;

    QueueSet rx{device->info().name, Direction::rx};
    QueueSet tx{device->info().name, Direction::tx};
    QueueCallbacks removed_callbacks;
    std::uint64_t last_callback_id = 0;
    std::map<unsigned, detail::AttachmentDriver*> attachments;  // by the number of their queue
    unsigned next_attached_queue = detail::first_attached_queue;

    FlowRules rules{*this};
    Statistics statistics{*this};
    const detail::PoolWatcher pool_watcher = [this](const PacketPool& pool) { let_go_of(pool); };
    EventThread events;
};

}  // namespace millrace
