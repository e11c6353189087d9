// The inside of a Port, shared by the files that implement it.
#pragma once

#include <list>
#include <mutex>
#include <set>
#include <thread>

#include <millrace/detail/attachment_driver.hpp>
#include <millrace/detail/driver.hpp>
#include <millrace/detail/file_descriptor.hpp>
#include <millrace/error.hpp>
#include <millrace/log.hpp>

namespace millrace {

inline constexpr log::Component ethdev_log{"lib.ethdev", "ethdev"};

struct detail::QueueCallback {
    std::uint64_t id;
    QueueSlot* slot;  // null once removed
    Port::Callback function;
    std::atomic<QueueCallback*> next{nullptr};
};

/// Points the slot's burst at the driver, through its callbacks if it has any.
void connect_burst(detail::QueueSlot& slot, Direction direction) noexcept;

struct Port::State {
    State(Eal& eal, unsigned port_id, std::unique_ptr<detail::Device> opened, std::shared_ptr<void> claim);
    ~State();

    /// "port 0 (0000:05:00.0)"
    std::string name() const { return format("port {} ({})", id, device->info().name); }
    void require_present() const;
    detail::PortSetup& require_setup();
    /// Throws if the device has no flow rules.
    detail::FlowDriver& flow_driver() const;

    void start();
    void stop() noexcept;
    /// Changes the setup, and the steering of a started port with it; or neither.
    void replace_setup(const detail::PortSetup& next);

    /// Keeps the counts of the queues, which are about to be replaced.
    void retire_queues();
    PortStats raw_stats() const;
    void wake_event_thread() const noexcept;
    void serve_events();

    const std::shared_ptr<void> claim_on_device;
    const unsigned id;
    mutable std::mutex mutex;
    const std::unique_ptr<detail::Device> device;

    std::optional<detail::PortSetup> setup;
    ReceiveFilter filter;
    bool started = false;
    std::atomic<bool> removed{false};
    std::vector<detail::QueueSlot> rx_slots;
    std::vector<detail::QueueSlot> tx_slots;
    std::list<detail::QueueCallback> callbacks;
    std::uint64_t last_callback_id = 0;

    struct Flow {
        flow::Rule rule;
        flow::Hits zero;
        detail::FileDescriptor membership;
    };
    std::map<flow::Id, Flow> flows;
    bool isolated = false;
    std::set<detail::AttachmentDriver*> attachments;

    PortStats gone;  // totals of the queues that configure() has replaced, and of closed attachments
    // Those queues' counts of refusals, to which a Burst may yet add.
    std::vector<std::shared_ptr<detail::RefusalCount[]>> open_refusals;
    PortStats stats_zero;
    std::vector<NamedCounter> counters_zero;

    std::function<void(const PortEvent&)> handler;
    bool closing = false;
    detail::FileDescriptor wakeup;
    std::jthread event_thread;
};

}  // namespace millrace
