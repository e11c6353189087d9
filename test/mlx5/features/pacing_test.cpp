// When packets leave, by a clock that moves only as the test says.
#include "../manual_card.hpp"

using namespace manual;

namespace {

void send(Card& card, unsigned count, std::size_t length, const std::function<void(Mbuf&, unsigned)>& mark = {}) {
    Burst<64> burst;
    for (const Frame& frame : numbered(count, length)) CHECK(burst.push(card.pool.copy(frame)));
    for (unsigned i = 0; mark && i < count; ++i) mark(burst[i], i);
    CHECK_EQ(card.port.tx(0).send(burst), count);
}

std::size_t sent_within(std::uint64_t nanoseconds) {
    millrace_sim_advance(nanoseconds);
    return collect().size();
}

std::uint64_t xstat(const Card& card, std::string_view name) {
    const std::vector<NamedCounter> all = card.port.xstats();
    const auto found = std::ranges::find(all, name, &NamedCounter::name);
    CHECK(found != all.end());
    return found->value;
}

// One step of this is a whole number of ticks on every card.
constexpr std::uint64_t step = 128'000;
std::uint64_t ticks_in_step(const PortClock& clock) { return step * clock.ticks_per_second / 1'000'000'000; }

bool starts_timed(Card& card) {
    millrace_sim_advance(0);
    const PortConfig config{
        .pool = card.pool, .rx_descriptors = 32, .tx_descriptors = 256, .tx_offloads = TxOffload::send_on_timestamp};
    if (!has(card.port.info().tx_offloads, TxOffload::send_on_timestamp)) {
        CHECK_ERROR(card.start(config), "lacks", "send_on_timestamp");
        return false;
    }
    card.start(config);
    return true;
}

void finish(Card& card) {
    card.port.tx(0).cleanup({});
    sent_within(step);
    card.check_balance();
}

}  // namespace

TEST(rate_spaces_frames_and_can_change) {
    Card card;
    millrace_sim_advance(0);
    const PortConfig config{
        .pool = card.pool, .rx_descriptors = 32, .tx_descriptors = 256, .each_tx_queue = {{.rate = 8'000'000}}};
    if (card.port.info().max_send_rate == 0) return CHECK_ERROR(card.start(config), "cannot limit the rate");
    card.start(config);
    send(card, 60, 1000);
    CHECK_EQ(sent_within(500'000), 1);
    for (int i = 0; i < 3; ++i) CHECK_EQ(sent_within(5'000'000), 5);
    card.port.set_send_rate(0, 32'000'000);
    sent_within(1'100'000);
    CHECK_EQ(sent_within(5'000'000), 20);
    card.port.set_send_rate(0, 0);
    CHECK(sent_within(1'000'000) > 15);
    CHECK_ERROR(card.port.set_send_rate(0, 5), "5 bit/s", "0 for no limit");
    finish(card);
}

TEST(timed_packets_leave_at_their_times) {
    for (const char* vector : {"0", "1"}) {
        Card card{{{"tx_vec_en", vector}}};
        if (!starts_timed(card)) return;
        for (unsigned round = 0; round < 50; ++round) {  // past the end of the ring
            const PortClock clock = card.port.clock();
            const unsigned stride = 1 + round % 3;
            send(card, 30, 60 + round * 20, [&](Mbuf& packet, unsigned i) {
                if (i % stride != 0) return;  // these follow the one before
                packet.ol_flags |= tx_flag::at_time;
                packet.timestamp = clock.now + (i / stride + 1) * ticks_in_step(clock);
            });
            for (unsigned i = 0; i < 30; i += stride) {
                CHECK_EQ(sent_within(step - (i == 0 ? 20 : 40)), 0);
                CHECK_EQ(sent_within(40), stride);
            }
        }
        finish(card);
        CHECK(xstat(card, "tx_pp_timestamp_past_errors") == 0 && xstat(card, "tx_pp_timestamp_future_errors") == 0);
    }
}

TEST(timed_packets_that_miss_their_times_are_sent_and_counted) {
    Card card;
    if (!starts_timed(card)) return;
    const auto send_at = [&](const std::vector<std::int64_t>& steps, std::size_t at_once) {
        const PortClock clock = card.port.clock();
        send(card, steps.size(), 100, [&](Mbuf& packet, unsigned i) {
            packet.ol_flags |= tx_flag::at_time;
            packet.timestamp = clock.now + steps[i] * ticks_in_step(clock);
        });
        CHECK_EQ(sent_within(0), at_once);
        CHECK_EQ(sent_within(20 * step), steps.size() - at_once);
    };
    send_at({-5, -4, -3, -2, -1, 0, 1, 2}, 6);
    send_at({-1, 3, 4}, 1);
    send_at({-3, -2, -1, 4, 2, 5, 47'000}, 3);  // the last is some six seconds
    send_at({1, 2, 3}, 0);
    finish(card);
    CHECK_EQ(xstat(card, "tx_pp_timestamp_past_errors"), 5 + 1 + 4);
    CHECK_EQ(xstat(card, "tx_pp_timestamp_future_errors"), 1);
}

TEST(timed_by_their_completions) {
    Card card;
    millrace_sim_advance(0);
    const PortConfig config{.pool = card.pool, .rx_descriptors = 32, .tx_descriptors = 256, .send_timestamps = true};
    if (!card.port.info().has_send_timestamps) return CHECK_ERROR(card.start(config), "cannot report send times");
    card.start(config);
    for (unsigned round = 0; round < 200; ++round) {
        send(card, 9, 200, [](Mbuf& packet, unsigned i) { packet.ol_flags |= i % 4 == 1 ? tx_flag::report_time : 0; });
        SendTime times[8];
        CHECK_EQ(card.port.tx(0).take_send_times(times), 0);
        const std::uint64_t now = card.port.clock().now;
        CHECK_EQ(collect().size(), 9);
        millrace_sim_advance(step);
        CHECK_EQ(card.port.tx(0).take_send_times(times), 2);
        for (const unsigned i : {0, 1}) CHECK(times[i].number == 2 * round + i && times[i].ticks == now);
    }
    finish(card);
}
