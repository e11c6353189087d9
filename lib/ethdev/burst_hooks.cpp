#include "burst_hooks.hpp"

#include <set>
#include <thread>

namespace millrace {

using detail::most_observers;
using detail::Observation;
using detail::QueueObserver;
using detail::QueueSlot;

namespace {

struct AllHooks {
    /// Never destroyed, as a static port may go after it.
    static AllHooks& instance() {
        static AllHooks& only = *new AllHooks;
        return only;
    }

    std::mutex mutex;
    std::set<BurstHooks*> queues;
    std::array<const Observation::Choice*, most_observers> choices{};
};

/// Those of a slot, which stay for as long as this does.
class HeldObservers {
public:
    explicit HeldObservers(QueueSlot& slot) noexcept : slot_{slot} {
        ++slot.observing;
        for (const auto& place : slot.observers) {
            if (QueueObserver* const observer = place.load()) held_[count_++] = observer;
        }
    }
    HeldObservers(const HeldObservers&) = delete;
    HeldObservers& operator=(const HeldObservers&) = delete;
    ~HeldObservers() { slot_.observing.store(slot_.observing + 1, std::memory_order_release); }

    QueueObserver* const* begin() const noexcept { return held_; }
    QueueObserver* const* end() const noexcept { return held_ + count_; }

private:
    QueueSlot& slot_;
    unsigned count_ = 0;
    QueueObserver* held_[most_observers];
};

unsigned run_callbacks(QueueSlot& slot, std::span<Mbuf*> room, unsigned count) noexcept {
    // Acquires the store in add_callback that linked each one in.
    for (auto* each = slot.callbacks.load(std::memory_order_acquire); each != nullptr;
         each = each->next.load(std::memory_order_acquire)) {
        count = std::min<unsigned>(room.size(), each->function(room, count));
    }
    return count;
}

unsigned receive_with_hooks(QueueSlot& slot, Mbuf** packets, unsigned room) noexcept {
    const unsigned count = slot.driver_burst(slot, packets, room);
    if (slot.observed.load(std::memory_order_relaxed)) {
        for (QueueObserver* observer : HeldObservers{slot}) observer->received({packets, count});
    }
    return run_callbacks(slot, {packets, room}, count);
}

unsigned send_with_hooks(QueueSlot& slot, Mbuf** packets, unsigned count) noexcept {
    count = run_callbacks(slot, {packets, count}, count);
    if (count == 0 || !slot.observed.load(std::memory_order_relaxed)) return slot.driver_burst(slot, packets, count);
    const HeldObservers observers{slot};
    for (QueueObserver* observer : observers) observer->offered({packets, count});
    count = slot.driver_burst(slot, packets, count);
    for (QueueObserver* observer : observers) observer->taken(count);
    return count;
}

}  // namespace

BurstHooks::BurstHooks(Direction direction, unsigned index, QueueSlot& slot)
    : slot_{slot}, description_{.direction = direction, .index = index, .slot = slot} {
    const std::lock_guard lock{AllHooks::instance().mutex};
    AllHooks::instance().queues.insert(this);
}

BurstHooks::~BurstHooks() {
    const std::lock_guard lock{AllHooks::instance().mutex};
    AllHooks::instance().queues.erase(this);
}

void BurstHooks::describe(unsigned port, bool shared, const PacketPool* pool) noexcept {
    description_.port = port;
    description_.shared = shared;
    description_.pool = pool;
}

// An observer that runs out of heap does without this queue.
void BurstHooks::ask(unsigned place) noexcept try {
    const Observation::Choice* const choice = AllHooks::instance().choices[place];
    slot_.observers[place] = choice != nullptr && slot_.running() ? (*choice)(description_) : nullptr;
} catch (const std::bad_alloc&) {
    slot_.observers[place] = nullptr;
}

void BurstHooks::connect() noexcept {
    slot_.observed = std::ranges::any_of(slot_.observers, [](const auto& each) { return each != nullptr; });
    if (!slot_.running() || (slot_.callbacks == nullptr && !slot_.observed)) {
        slot_.burst = slot_.driver_burst;
    } else {
        slot_.burst = description_.direction == Direction::rx ? receive_with_hooks : send_with_hooks;
    }
}

void BurstHooks::set_burst(detail::BurstFunction burst) noexcept {
    const std::lock_guard lock{AllHooks::instance().mutex};
    slot_.driver_burst = burst;
    for (unsigned place = 0; place < most_observers; ++place) ask(place);
    connect();
}

void BurstHooks::follow_callbacks() noexcept {
    const std::lock_guard lock{AllHooks::instance().mutex};
    connect();
}

Observation::Observation(Choice choice) : choice_{std::move(choice)} {
    AllHooks& all = AllHooks::instance();
    const std::lock_guard lock{all.mutex};
    place_ = std::ranges::find(all.choices, nullptr) - all.choices.begin();
    if (place_ == most_observers)
        throw Error{EBUSY, format("{} observers watch the queues already", most_observers), "end one"};
    all.choices[place_] = &choice_;
    for (BurstHooks* queue : all.queues) {
        queue->ask(place_);
        queue->connect();
    }
}

Observation::~Observation() {
    AllHooks& all = AllHooks::instance();
    const std::lock_guard lock{all.mutex};
    all.choices[place_] = nullptr;
    for (BurstHooks* queue : all.queues) {
        queue->ask(place_);
        queue->connect();
        const std::atomic<unsigned>& observing = queue->slot_.observing;
        for (const unsigned then = observing; then % 2 != 0 && observing == then;) std::this_thread::yield();
    }
}

}  // namespace millrace
