// The control side of a port's polled queues.
#pragma once

#include <deque>
#include <list>

#include "burst_hooks.hpp"

namespace millrace {

using QueueCallbacks = std::list<detail::QueueCallback>;

/// It exists from configure() on, and has a driver while its port is started.
class PolledQueue {
public:
    PolledQueue(Direction direction, unsigned index, detail::QueueSlot& slot)
        : direction_{direction}, index_{index}, slot_{slot} {}
    PolledQueue(const PolledQueue&) = delete;
    PolledQueue& operator=(const PolledQueue&) = delete;
    ~PolledQueue() { slot_.callbacks = nullptr; }

    /// Has the device make it, stopped.
    void create(detail::Device& device, const PortConfig& config, unsigned port);
    void destroy() noexcept;
    void start();
    /// `port` is for the log.
    void stop(const std::string& port) noexcept;

    /// Null while the port is stopped.
    const detail::QueueDriver* driver() const noexcept { return driver_.get(); }
    /// Of a send queue. One that is not yet made gets it from the configuration.
    void set_rate(std::uint64_t bits_per_second) const;
    bool depends_on(const PacketPool& pool) const noexcept;

    void add_callback(std::uint64_t id, Port::RawCallback function, bool outlasts_configure, bool first);
    /// Those chosen move to `removed`, since a burst may be running them still. Returns how many.
    unsigned remove_callbacks(const std::function<bool(const detail::QueueCallback&)>& chosen, QueueCallbacks& removed);

private:
    std::atomic<detail::QueueCallback*>& link_to(const detail::QueueCallback* callback) const noexcept;

    const Direction direction_;
    const unsigned index_;
    detail::QueueSlot& slot_;
    BurstHooks hooks_{direction_, index_, slot_};
    std::unique_ptr<detail::QueueDriver> driver_;
    std::vector<const PacketPool*> pools_;
    QueueCallbacks callbacks_;
};

/// Those of one direction.
class QueueSet {
public:
    /// Takes up the slots that the device of this name had when it was last open.
    QueueSet(const std::string& device, Direction direction);
    QueueSet(const QueueSet&) = delete;
    QueueSet& operator=(const QueueSet&) = delete;
    ~QueueSet();

    void resize(unsigned count);
    std::size_t size() const noexcept { return queues_.size(); }
    PolledQueue& operator[](unsigned index) noexcept { return queues_[index]; }
    auto begin() noexcept { return queues_.begin(); }
    auto end() noexcept { return queues_.end(); }
    /// The first size() are the queues'. The rest are left from times when there were more.
    std::span<detail::QueueSlot* const> slots() const noexcept;

private:
    struct Slots;

    const Direction direction_;
    Slots& slots_;
    std::deque<PolledQueue> queues_;
};

}  // namespace millrace
