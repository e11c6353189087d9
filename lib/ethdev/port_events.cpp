// The port's own thread, which repairs failed queues and delivers events.
#include <poll.h>
#include <sys/eventfd.h>

#include <bit>

#include "port_state.hpp"

namespace millrace {

namespace {

constexpr int service_period_ms = 10;

// Only a port's 1st, 2nd, 4th... failure is logged. Each is still an event.
void report_failure(const QueueError& error, const std::string& port, std::uint64_t failures) {
    if (failures == 1) return ethdev_log.warning("{}: {}", port, error.to_string());
    if (std::has_single_bit(failures))
        ethdev_log.warning("{}: {} ({} failures so far)", port, error.to_string(), failures);
}

void report(const PortEvent& event, const std::string& port, std::uint64_t& failures) {
    switch (event.kind) {
        case PortEvent::Kind::link_up: return ethdev_log.info("{}: link up", port);
        case PortEvent::Kind::link_down: return ethdev_log.info("{}: link down", port);
        case PortEvent::Kind::removed: return ethdev_log.error("{} has been removed", port);
        case PortEvent::Kind::queue_failed: return report_failure(*event.error, port, ++failures);
        case PortEvent::Kind::queue_recovered: return ethdev_log.info("{}: the queue is running again", port);
    }
}

}  // namespace

Port::State::State(Eal& eal, unsigned port_id, std::unique_ptr<detail::Device> opened, std::shared_ptr<void> claim)
    : claim_on_device{std::move(claim)},
      id{port_id},
      device{std::move(opened)},
      counters_zero{device->counters()},
      wakeup{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
    if (!wakeup) throw Error::from_errno(errno, format("opening {}", name()), "raise the limit with ulimit -n");
    stats_zero.rx_missed = device->missed();
    event_thread = eal.start_control_thread(format("port-{}", id), [this](const std::stop_token&) { serve_events(); });
}

Port::State::~State() {
    {
        const std::lock_guard lock{mutex};
        closing = true;
    }
    wake_event_thread();
    event_thread.join();
    if (started) stop();
}

void Port::State::wake_event_thread() const noexcept { eventfd_write(wakeup.get(), 1); }

void Port::State::serve_events() {
    const auto guarded = [this](const auto& work) {
        try {
            work();
        } catch (const std::exception& error) {
            ethdev_log.error("port {}: while handling an event: {}", id, error.what());
        }
    };
    std::uint64_t failures = 0;
    std::unique_lock lock{mutex};
    while (!closing && !removed) {
        pollfd sources[] = {{wakeup.get(), POLLIN, 0}, {device->event_fd(), POLLIN, 0}};
        const int timeout = started || !attachments.empty() ? service_period_ms : -1;
        lock.unlock();
        poll(sources, std::size(sources), timeout);
        eventfd_t ignored = 0;
        if (sources[0].revents != 0) eventfd_read(wakeup.get(), &ignored);
        lock.lock();
        std::vector<PortEvent> events;
        guarded([&] {
            events = device->service(sources[1].revents != 0);
            for (detail::AttachmentDriver* attachment : attachments) attachment->service();
        });
        for (const PortEvent& event : events) {
            if (event.kind == PortEvent::Kind::removed) removed = true;
            guarded([&] { report(event, name(), failures); });
            decltype(handler) deliver;
            guarded([&] { deliver = handler; });
            lock.unlock();
            if (deliver) guarded([&] { deliver(event); });
            lock.lock();
        }
    }
}

void Port::on_event(std::function<void(const PortEvent&)> handler) {
    const std::lock_guard lock{state_->mutex};
    state_->handler = std::move(handler);
}

}  // namespace millrace
