#include <array>
#include <deque>
#include <numeric>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include <millrace/ring.hpp>

#include "support/unit.hpp"

using namespace millrace;

namespace {

/// Random calls of all four kinds, each checked against a plain queue.
template <typename T, Producers P, Consumers C>
bool behaves_as_a_queue(std::size_t capacity) {
    Ring<T, P, C> ring{capacity};
    std::deque<T> model;
    std::mt19937 random{static_cast<unsigned>(capacity)};
    for (int step = 0; step < 3000; ++step) {
        std::vector<T> elements(random() % (capacity + 3));
        for (T& element : elements) std::ranges::generate(element, std::ref(random));
        const bool adding = random() % 2 == 0;
        const bool whole = random() % 2 == 0;
        const std::size_t possible = adding ? capacity - model.size() : model.size();
        const std::size_t count = whole && elements.size() > possible ? 0 : std::min(elements.size(), possible);
        if (adding) {
            if ((whole ? ring.enqueue_bulk(elements) : ring.enqueue_burst(elements)) != count) return false;
            model.insert(model.end(), elements.begin(), elements.begin() + count);
        } else {
            std::vector<T> expected = elements;
            std::copy_n(model.begin(), count, expected.begin());
            model.erase(model.begin(), model.begin() + count);
            if ((whole ? ring.dequeue_bulk(elements) : ring.dequeue_burst(elements)) != count) return false;
            if (elements != expected) return false;
        }
        if (ring.size() != model.size()) return false;
    }
    return ring.capacity() == capacity;
}

struct Message {
    std::uint32_t sender;
    std::uint32_t serial;
};

constexpr std::uint32_t messages_each = 50'000;

void send_all(auto& ring, std::uint32_t sender) {
    std::array<Message, 9> burst{};
    for (std::uint32_t serial = 0; serial < messages_each;) {
        const std::size_t count = std::min<std::size_t>(1 + serial % burst.size(), messages_each - serial);
        for (std::uint32_t i = 0; i < count; ++i) burst[i] = {sender, serial + i};
        const auto part = std::span{burst}.first(count);
        const std::size_t sent = serial % 2 == 0 ? ring.enqueue_bulk(part) : ring.enqueue_burst(part);
        if (sent == 0) std::this_thread::yield();
        serial += sent;
    }
}

template <Producers P, Consumers C>
void check_each_message_arrives_once_and_in_order() {
    const unsigned senders = P == Producers::multi ? 3 : 1;
    Ring<Message, P, C> ring{1000};
    std::vector<std::vector<Message>> received(C == Consumers::multi ? 3 : 1);
    std::atomic<unsigned> outstanding{senders * messages_each};
    {
        std::vector<std::jthread> threads;
        for (unsigned sender = 0; sender < senders; ++sender)
            threads.emplace_back([&, sender] { send_all(ring, sender); });
        for (std::vector<Message>& mine : received) {
            threads.emplace_back([&] {
                std::array<Message, 7> burst{};
                // Relaxed, so that nothing but the ring orders these threads for the race detector.
                while (outstanding.load(std::memory_order_relaxed) != 0) {
                    const std::size_t count = ring.dequeue_burst(burst);
                    mine.insert(mine.end(), burst.begin(), burst.begin() + count);
                    outstanding.fetch_sub(count, std::memory_order_relaxed);
                    if (count == 0) std::this_thread::yield();
                }
            });
        }
    }
    std::vector<unsigned> arrivals(senders * messages_each);
    for (const std::vector<Message>& mine : received) {
        std::vector<std::uint32_t> next(senders);
        CHECK(std::ranges::all_of(mine, [&](Message message) {
            ++arrivals.at(message.sender * messages_each + message.serial);
            return std::exchange(next.at(message.sender), message.serial + 1) <= message.serial;
        }));
    }
    CHECK_EQ(std::ranges::count(arrivals, 1U), arrivals.size());
    CHECK_EQ(ring.size(), 0U);
}

}  // namespace

TEST(every_mode_capacity_and_element_size_behaves_as_a_queue) {
    for (const std::size_t capacity : {1, 2, 3, 7, 8, 9, 64, 100}) {
        CHECK(behaves_as_a_queue<std::array<std::uint8_t, 1>, Producers::single, Consumers::single>(capacity));
        CHECK(behaves_as_a_queue<std::array<std::uint8_t, 3>, Producers::single, Consumers::multi>(capacity));
        CHECK(behaves_as_a_queue<std::array<std::uint64_t, 1>, Producers::multi, Consumers::multi>(capacity));
        CHECK(behaves_as_a_queue<std::array<std::uint64_t, 9>, Producers::multi, Consumers::single>(capacity));
    }
}

TEST(a_capacity_out_of_range_is_refused) {
    CHECK_ERROR(Ring<int>{0}, "0 elements", "1 to 2147483648");
    CHECK_ERROR(Ring<int>{(std::size_t{1} << 31) + 1}, "2147483649 elements");
}

TEST(a_ring_stays_within_the_storage_that_it_is_given) {
    CHECK_EQ(Ring<int>::storage_bytes(3), 4 * sizeof(int));
    std::array<int, 6> storage{};
    const auto middle = std::as_writable_bytes(std::span{storage}.subspan(1, 4));
    CHECK_ERROR(Ring<int>(5, middle), "needs 32 bytes", "given 16");
    Ring<int> ring{3, middle};
    std::array<int, 3> elements{7, 7, 7};
    for (int round = 0; round < 4; ++round) CHECK_EQ(ring.enqueue_bulk(elements) + ring.dequeue_bulk(elements), 6U);
    CHECK(storage == std::array{0, 7, 7, 7, 7, 0});
}

TEST(the_core_takes_its_mode_at_run_time_and_may_change_it) {
    detail::RingCore core{4, sizeof(int)};
    for (int round = 0; round < 16; ++round) {
        int value = -1;
        CHECK_EQ(core.enqueue(&round, 1, {sizeof(int), (round & 1) != 0, true}), 1U);
        CHECK_EQ(core.dequeue(&value, 1, {sizeof(int), (round & 2) != 0, false}), 1U);
        CHECK_EQ(value, round);
    }
}

TEST(threads_pass_each_message_once_and_in_order) {
    check_each_message_arrives_once_and_in_order<Producers::single, Consumers::single>();
    check_each_message_arrives_once_and_in_order<Producers::multi, Consumers::single>();
    check_each_message_arrives_once_and_in_order<Producers::single, Consumers::multi>();
    check_each_message_arrives_once_and_in_order<Producers::multi, Consumers::multi>();
}
