#include <millrace/mempool.hpp>

#include <algorithm>
#include <condition_variable>

#include <millrace/detail/cpu.hpp>
#include <millrace/detail/registry.hpp>
#include <millrace/eal.hpp>
#include <millrace/error.hpp>
#include <millrace/ring.hpp>

#include "ledger.hpp"

namespace millrace {

struct Mempool::Store : Ring<void*> {
    using Ring::Ring;
    /// It has room for every element, so it never refuses one.
    [[gnu::always_inline]] void put(std::span<void* const> elements) noexcept { std::ignore = enqueue_bulk(elements); }

    std::unique_ptr<detail::Ledger> ledger;
    decltype(MempoolConfig::initialise) initialise;
    std::function<void()> after_growth;
    std::mutex growth_mutex;
    std::jthread grower;
};

namespace {

// A whole number of these lets a driver test "inside the arena" on the upper bits of an offset alone.
constexpr std::size_t arena_granule = 65536;

void check_range(const MempoolConfig& config, const char* what, std::size_t value, std::size_t min, std::size_t max) {
    if (value >= min && value <= max) return;
    throw Error{EINVAL, format("{} cannot have {} {}", config.name, value, what), format("ask for {} to {}", min, max)};
}

// An odd number of cache lines spreads the elements' first lines over all cache sets and memory channels.
std::size_t element_stride(const MempoolConfig& config) {
    const std::size_t bytes = detail::align_up(config.element_bytes, detail::cache_line);
    return config.packed ? bytes : bytes | detail::cache_line;
}

std::size_t arena_bytes(std::size_t elements, std::size_t stride) {
    return detail::align_up(elements * stride, arena_granule);
}

// It looks, since the data path may not call the kernel to wake it.
void grow_in_time(Mempool& pool, const std::stop_token& stop) {
    using namespace std::chrono_literals;
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any never;
    bool refused = false;
    while (pool.size() < pool.max_size() && !stop.stop_requested()) {
        try {
            while (pool.available() <= pool.size() / 2 && pool.grow()) refused = false;
        } catch (const std::exception& error) {
            if (!std::exchange(refused, true))
                detail::mempool_log.warning("{} stays at {} for now: {}", pool.name(), pool.size(), error.what());
        }
        never.wait_for(lock, stop, refused ? 100ms : 1ms, [] { return false; });
    }
}

Memory allocate_arena(Eal& eal, const MempoolConfig& config, std::size_t stride) {
    const std::size_t bytes = arena_bytes(config.elements, stride);
    try {
        if (config.grow_to > config.elements)
            return eal.allocate_growing(bytes, arena_bytes(config.grow_to, stride), config.socket);
        return eal.allocate(bytes, 4096, config.socket);
    } catch (const Error& error) {
        throw Error{error.code().value(),
                    format("{} of {} elements does not fit: {}", config.name, config.elements, error.cause()),
                    error.remedy()};
    }
}

}  // namespace

Mempool::Mempool(Eal& eal, const MempoolConfig& config) : Mempool{eal, config, {}} {}

Mempool::Mempool(Eal& eal, const MempoolConfig& config, std::function<void()> after_growth)
    : max_size_{config.grow_to != 0 ? config.grow_to : config.elements}, name_{config.name} {
    check_range(config, "elements", config.elements, 1, MempoolConfig::max_elements);
    check_range(config, "bytes in an element", config.element_bytes, 1, MempoolConfig::max_element_bytes);
    check_range(config, "elements in a cache", config.cache_size, 0, MempoolConfig::max_cache_size);
    check_range(config, "elements once it has grown", max_size_, config.elements, MempoolConfig::max_elements);
    stride_ = element_stride(config);
    arena_ = allocate_arena(eal, config, stride_);

    // Without caches every get and put comes to take() and give(), so the inline code need know nothing of checks.
    const bool checked = eal.config().check_buffers;
    cache_size_ = checked ? 0 : std::min<std::size_t>(config.cache_size, config.elements / 2 / eal.lcore_count());
    if (cache_size_ > 0) {
        // Two lines apart, as CPUs fetch lines in pairs.
        cache_stride_ = detail::align_up(sizeof(Cache) + cache_size_ * sizeof(void*), 2 * detail::cache_line);
        cache_count_ = eal.lcore_count();
        cache_memory_ = eal.allocate(cache_count_ * cache_stride_, 2 * detail::cache_line, config.socket);
        caches_ = cache_memory_.data();
    }

    store_ = std::make_unique<Store>(max_size_);
    if (checked) store_->ledger = std::make_unique<detail::Ledger>(*this, stride_);
    store_->initialise = config.initialise;
    store_->after_growth = std::move(after_growth);
    fill_to(config.elements);
    if (size_ < max_size_)
        store_->grower = eal.start_control_thread("pool", [this](const auto& stop) { grow_in_time(*this, stop); });
    detail::Registry<Mempool>::instance().add(*this);
}

Mempool::~Mempool() {
    stop_growing();
    detail::Registry<Mempool>::instance().remove(*this);
}

void Mempool::stop_growing() noexcept { store_->grower = {}; }

void Mempool::fill_to(std::size_t size) {
    for (std::size_t index = size_; index < size; ++index) {
        void* const element = this->element(index);
        if (store_->initialise) store_->initialise(element, index);
        __atomic_store_n(&size_, index + 1, __ATOMIC_RELEASE);  // whoever sees this size sees its key too
        store_->put({&element, 1});
    }
}

// Each step pins the whole pool anew under one key, and the earlier keys stay. Doubling keeps their sum small.
bool Mempool::grow() {
    const std::lock_guard lock{store_->growth_mutex};
    if (size_ == max_size_) return false;
    const std::size_t next = std::min(2 * size_, max_size_);
    arena_.grow(arena_bytes(next, stride_));
    if (store_->after_growth) store_->after_growth();
    fill_to(next);
    detail::mempool_log.info("{} has grown to {}", name_, next);
    return true;
}

std::size_t Mempool::take(void* elements, std::size_t count, bool all_or_none) noexcept {
    const std::span wanted{static_cast<void**>(elements), count};
    Cache* const cache = own_cache();
    if (cache == nullptr) {
        const std::size_t taken = all_or_none ? store_->dequeue_bulk(wanted) : store_->dequeue_burst(wanted);
        if (store_->ledger) store_->ledger->note_taken(wanted.first(taken));
        return taken;
    }

    const std::size_t cached = cache->count;
    if (count <= cache_size_ / 2) {
        cache->set_count(cached +
                         store_->dequeue_burst({cache->elements() + cached, cache_size_ / 2 + count - cached}));
        const std::size_t granted = all_or_none ? count : std::min(count, cache->count);
        return take_cached(elements, granted) ? granted : 0;
    }
    const auto rest = wanted.subspan(cached);
    const std::size_t fetched = all_or_none ? store_->dequeue_bulk(rest) : store_->dequeue_burst(rest);
    if (all_or_none && fetched == 0) return 0;
    take_cached(elements, cached);
    return cached + fetched;
}

void Mempool::give(const void* elements, std::size_t count) noexcept {
    Cache* const cache = own_cache();
    if (cache == nullptr || count > cache_size_ / 2) {
        const std::span given{static_cast<void* const*>(elements), count};
        if (store_->ledger) store_->ledger->note_given(given);
        store_->put(given);
        return;
    }
    const std::size_t kept = cache_size_ / 2 - count;
    store_->put({cache->elements() + kept, cache->count - kept});
    std::memcpy(cache->elements() + kept, elements, count * sizeof(void*));
    cache->set_count(kept + count);
}

void Mempool::flush_cache() noexcept {
    Cache* const cache = own_cache();
    if (cache == nullptr) return;
    store_->put({cache->elements(), cache->count});
    cache->set_count(0);
}

std::size_t Mempool::available() const noexcept {
    std::size_t total = store_->size();
    for (unsigned slot = 0; slot < cache_count_; ++slot) {
        total += __atomic_load_n(&cache_at(slot)->count, __ATOMIC_RELAXED);
    }
    return total;  // past size() if an element has been freed twice
}

}  // namespace millrace
