#include "queue_set.hpp"

#include "port_state.hpp"

namespace millrace {

using detail::QueueCallback;
using detail::QueueSlot;

void PolledQueue::create(detail::Device& device, const PortConfig& config, unsigned port) {
    const QueueConfig own = config.of_queue(direction_, index_);
    const detail::QueueSetup setup{config,           port,      index_,          slot_,
                                   *own.descriptors, own.pool,  own.rx_offloads, own.tx_offloads,
                                   own.split,        own.shared};
    if (direction_ == Direction::rx) {
        auto driver = device.create_rx_queue(setup);
        slot_.rx = driver.get();
        driver_ = std::move(driver);
        pools_ = {setup.pool};
        for (const SplitPart& part : own.split) pools_.push_back(part.pool);
    } else {
        auto driver = device.create_tx_queue(setup);
        slot_.tx = driver.get();
        driver_ = std::move(driver);
        if (own.rate != 0) set_rate(own.rate);
    }
    slot_.descriptors = setup.descriptors;
    hooks_.describe(port, own.shared.has_value(), pools_.empty() ? nullptr : pools_.front());
}

void PolledQueue::destroy() noexcept {
    slot_.rx = nullptr;
    slot_.tx = nullptr;
    slot_.descriptors = 0;
    pools_.clear();
    driver_.reset();
}

void PolledQueue::set_rate(std::uint64_t bits_per_second) const {
    if (slot_.tx != nullptr) slot_.tx->set_rate(bits_per_second);
}

void PolledQueue::start() {
    if (!slot_.running()) hooks_.set_burst(driver_->start());
}

void PolledQueue::stop(const std::string& port) noexcept try {
    if (!slot_.running()) return;
    hooks_.set_burst(detail::stopped_burst);
    driver_->stop();
    if (const auto error = driver_->untold_failure()) ethdev_log.warning("{}: {}", port, error->to_string());
} catch (const std::bad_alloc&) {
    ethdev_log.warning("{}: a queue had failed", port);
}

// A send queue may be in use, so it is looked into only if some of the pool's packets are out.
bool PolledQueue::depends_on(const PacketPool& pool) const noexcept {
    return std::ranges::count(pools_, &pool) != 0 ||
           (slot_.tx != nullptr && pool.available() < pool.size() && slot_.tx->holds_packets_of(pool));
}

// For null, the end of the list.
std::atomic<QueueCallback*>& PolledQueue::link_to(const QueueCallback* callback) const noexcept {
    std::atomic<QueueCallback*>* link = &slot_.callbacks;
    while (*link != callback) link = &link->load()->next;
    return *link;
}

void PolledQueue::add_callback(std::uint64_t id, Port::RawCallback function, bool outlasts_configure, bool first) {
    QueueCallback& added = callbacks_.emplace_back();
    added.id = id;
    added.function = std::move(function);
    added.outlasts_configure = outlasts_configure;
    std::atomic<QueueCallback*>& link = first ? slot_.callbacks : link_to(nullptr);
    added.next = link.load();
    link = &added;
    hooks_.follow_callbacks();
}

unsigned PolledQueue::remove_callbacks(const std::function<bool(const QueueCallback&)>& chosen,
                                       QueueCallbacks& removed) {
    const std::size_t before = removed.size();
    for (auto next = callbacks_.begin(); next != callbacks_.end();) {
        const auto callback = next++;
        if (!chosen(*callback)) continue;
        link_to(&*callback) = callback->next.load();
        removed.splice(removed.end(), callbacks_, callback);
        hooks_.follow_callbacks();
    }
    return removed.size() - before;
}

struct QueueSet::Slots {
    /// A device can be open twice, through two Devices.
    static Slots& take(const std::string& device, Direction direction) {
        static std::mutex mutex;
        static auto& all = *new std::multimap<std::pair<std::string, Direction>, Slots>;
        const std::lock_guard lock{mutex};
        for (auto [each, end] = all.equal_range({device, direction}); each != end; ++each) {
            if (!each->second.taken.exchange(true)) return each->second;
        }
        return all.emplace(std::piecewise_construct, std::tuple{device, direction}, std::tuple{})->second;
    }

    std::atomic<bool> taken{true};
    std::vector<QueueSlot*> each;
};

QueueSet::QueueSet(const std::string& device, Direction direction)
    : direction_{direction}, slots_{Slots::take(device, direction)} {}

QueueSet::~QueueSet() {
    queues_.clear();
    slots_.taken = false;
}

void QueueSet::resize(unsigned count) {
    slots_.each.reserve(count);
    while (slots_.each.size() < count) slots_.each.push_back(new QueueSlot);
    while (size() > count) queues_.pop_back();
    while (size() < count) queues_.emplace_back(direction_, size(), *slots_.each[size()]);
}

std::span<QueueSlot* const> QueueSet::slots() const noexcept { return slots_.each; }

}  // namespace millrace
