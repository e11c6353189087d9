// A port's own thread, which repairs failed queues and delivers events.
#pragma once

#include <mutex>

#include <millrace/detail/file_descriptor.hpp>
#include <millrace/environment.hpp>
#include <millrace/port.hpp>

namespace millrace {

class EventThread {
public:
    using Handler = std::function<void(const PortEvent&)>;

    EventThread(Environment& environment, Port::State& port);
    ~EventThread() { end(); }

    void set_handler(Handler handler) noexcept;
    /// Has it look again at whether the port has any queues to serve.
    void wake() const noexcept;
    void end() noexcept;

private:
    void run(const std::stop_token& stop);
    void await_events(std::vector<PortEvent>& events);
    void log(const PortEvent& event);
    void deliver(const PortEvent& event);

    Port::State& port_;
    std::uint64_t failures_ = 0;
    std::mutex handler_mutex_;
    Handler handler_;
    detail::FileDescriptor wakeup_;
    std::jthread thread_;
};

}  // namespace millrace
