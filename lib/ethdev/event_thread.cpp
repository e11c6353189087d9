#include "event_thread.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <bit>

#include "port_state.hpp"

namespace millrace {

EventThread::EventThread(Environment& environment, Port::State& port)
    : port_{port}, wakeup_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {
    if (!wakeup_) throw Error::from_errno(errno, format("opening {}", port.name), "raise the limit with ulimit -n");
    thread_ = environment.start_control_thread(format("port-{}", port.id),
                                               [this](const std::stop_token& stop) { run(stop); });
}

void EventThread::set_handler(Handler handler) noexcept {
    const std::lock_guard lock{handler_mutex_};
    handler_.swap(handler);
}

void EventThread::wake() const noexcept { eventfd_write(wakeup_.get(), 1); }

void EventThread::end() noexcept {
    if (!thread_.request_stop()) return;
    wake();
    thread_.join();
}

void EventThread::run(const std::stop_token& stop) {
    const auto guarded = [this](const auto& work) {
        try {
            work();
        } catch (const std::exception& error) {
            ethdev_log.error("port {}: while handling an event: {}", port_.id, error.what());
        }
    };
    while (!stop.stop_requested() && !port_.removed) {
        std::vector<PortEvent> events;
        guarded([&] { await_events(events); });
        for (const PortEvent& event : events) {
            if (event.kind == PortEvent::Kind::removed) port_.removed = true;
            guarded([&] { log(event); });
            guarded([&] { deliver(event); });
        }
    }
}

// A failure on the way leaves the events so far to be delivered.
void EventThread::await_events(std::vector<PortEvent>& events) {
    constexpr int service_period_ms = 10;
    std::unique_lock lock{port_.mutex};
    pollfd sources[] = {{wakeup_.get(), POLLIN, 0}, {port_.device->event_fd(), POLLIN, 0}};
    const int timeout = port_.started || !port_.attachments.empty() ? service_period_ms : -1;
    lock.unlock();
    poll(sources, std::size(sources), timeout);
    eventfd_t ignored = 0;
    if (sources[0].revents != 0) eventfd_read(wakeup_.get(), &ignored);
    lock.lock();
    events = port_.device->service(sources[1].revents != 0);
    for (const auto& [queue, attachment] : port_.attachments) attachment->service();
    if (port_.started && port_.rules.ageing.step()) events.push_back({PortEvent::Kind::flows_aged});
}

void EventThread::log(const PortEvent& event) {
    const std::string& port = port_.name;
    switch (event.kind) {
        case PortEvent::Kind::link_up: return ethdev_log.info("{}: link up", port);
        case PortEvent::Kind::link_down: return ethdev_log.info("{}: link down", port);
        case PortEvent::Kind::removed: return ethdev_log.error("{} has been removed", port);
        case PortEvent::Kind::queue_recovered: return ethdev_log.info("{}: the queue is running again", port);
        case PortEvent::Kind::flows_aged: return;
        case PortEvent::Kind::queue_failed:
            // Only a port's 1st, 2nd, 4th... failure is logged. Each is still an event.
            if (++failures_ == 1) return ethdev_log.warning("{}: {}", port, event.error->to_string());
            if (std::has_single_bit(failures_))
                ethdev_log.warning("{}: {} ({} failures so far)", port, event.error->to_string(), failures_);
    }
}

void EventThread::deliver(const PortEvent& event) {
    std::unique_lock lock{handler_mutex_};
    const Handler handler = handler_;
    lock.unlock();
    if (handler) handler(event);
}

void Port::on_event(std::function<void(const PortEvent&)> handler) { state().events.set_handler(std::move(handler)); }

}  // namespace millrace
