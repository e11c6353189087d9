// One port from open to close, under traffic and interference, with its books checked all along.
#pragma once

#include "soak/departures.hpp"
#include "soak/rules.hpp"
#include "soak/run.hpp"
#include "soak/streaming.hpp"

namespace soak {

class Life {
public:
    Life(Dice& dice, Card& card, Totals& totals) : dice_{dice}, card_{card}, totals_{totals} {}

    std::string describe() const { return port_.info().arguments; }
    /// A packet that is forwarded counts once.
    std::uint64_t packets() const noexcept { return arrivals_.offered() + departures_.accepted_own(); }

    /// False if the card lacks something that the device arguments ask for.
    bool begin() {
        try {
            // Timestamps turn compression off, and would put off its refusal.
            while (configure(), has(port_.config().rx_offloads, RxOffload::timestamp)) continue;
            start();
        } catch (const Error& error) {
            if (error.code().value() != ENOTSUP) throw;
            return false;
        }
        begun_ = true;
        if (dice_.one_in(3)) streaming_.open(dice_);
        return true;
    }

    void turn() {
        arrivals_.offer_random(dice_, dice_.below(dice_.one_in(30) ? 1200 : 64 + ring_size_ / 2), mtu_);
        streaming_.turn(dice_);
        departures_.stream.turn(dice_);
        Card::step();
        if (!Card::is_stepped() && dice_.one_in(2)) Card::empty_the_wire();
        for (unsigned queue = 0; queue < rx_queues_; ++queue) {
            for (unsigned polls = dice_.below(10); polls != 0 && receive(queue); --polls) continue;
        }
        departures_.make(dice_, dice_.below(64), dice_.below(tx_queues_));
        for (unsigned queue = 0; queue < tx_queues_; ++queue) {
            for (unsigned bursts = dice_.below(4); bursts != 0; --bursts) departures_.send(port_, queue, burst_size());
            if (dice_.one_in(16)) port_.tx(queue).cleanup({});
        }
        departures_.collect();
        let_go(dice_.one_in(32) ? 0 : most_held);
        if (dice_.one_in(6)) hoard_.clear();
    }

    void interfere() {
        switch (dice_.below(12)) {
            case 0: return restart();
            case 1: return pause_queue(Direction::rx, dice_.below(rx_queues_));
            case 2: return pause_queue(Direction::tx, dice_.below(tx_queues_));
            case 3: return change_settings();
            case 4: return starve();
            case 5: return toggle_stream();
            case 6:
            case 7: return audit_running();
            default: ++totals_["rule_changes"]; return rules_.change(dice_, rx_queues_, has_devx_, arrivals_.offered());
        }
    }

    void end() {
        if (streaming_.is_open()) streaming_.close();
        stop();
        for (const auto& [name, value] : port_.xstats()) {
            if (name.find("_drop") != std::string::npos || name == "rx_queue_down" || name == "rx_out_of_buffer")
                totals_[name] += value;
        }
        totals_["offered"] += arrivals_.offered();
        totals_["delivered"] += arrivals_.delivered();
        totals_["streamed"] += streaming_.counted().packets;
        totals_["sent by a stream"] += departures_.stream.committed();
        totals_["sent"] += departures_.accepted();
        // The next port would take a refused counter for one that the card lacks.
        while (card_.is_waiting(Fault::command)) {
            Card::insist([&] { port_.start(); });
            port_.stop();
        }
    }

private:
    static constexpr std::size_t most_held = 200;

    unsigned burst_size() { return dice_.one_in(2) ? dice_.pick({32, 64, 128}) : dice_.between(0, 128); }

    bool receive(unsigned queue) {
        Mbuf* packets[128];
        const unsigned asked = burst_size();
        const unsigned count = port_.rx(queue).receive({packets, asked});
        require(count <= asked, "a burst of {} gave {} packets", asked, count);
        const unsigned use = dice_.below(8);
        const unsigned onward = dice_.below(tx_queues_);
        for (unsigned i = 0; i < count; ++i) {
            const Label label = arrivals_.accept(*packets[i], queue, strips_tags_);
            rules_.check(label, *packets[i], sharers_[queue]);
            if (use == 0) held_.emplace_back(Packet{packets[i]}, label);
            if (use > 4) departures_.forward(Packet{packets[i]}, label, onward);
        }
        if (use >= 1 && use <= 4) free_packets({packets, count});
        return count != 0 || asked == 0;
    }

    void let_go(std::size_t keep) {
        for (; held_.size() > keep; held_.pop_front()) {
            const auto& [packet, label] = held_.front();
            require(arrivals_.check_bytes(*packet) == label, "frame {} was overwritten while held", label.number);
        }
    }

    void configure() {
        PortConfig config = random_config(dice_, pool_);
        if (has(port_.info().tx_offloads, TxOffload::vlan_insert) && dice_.one_in(2)) {
            config.tx_offloads = config.tx_offloads | TxOffload::vlan_insert;
        }
        if (begun_) add_later_features(dice_, config, port_.info());
        for (unsigned queue = 0; queue < *config.rx_queues; ++queue) {
            const auto ring_of = [&](unsigned each) { return config.of_queue(Direction::rx, each).shared; };
            sharers_[queue] = 1U << queue;
            for (unsigned other = 0; ring_of(queue) && other < *config.rx_queues; ++other)
                sharers_[queue] |= ring_of(other) == ring_of(queue) ? 1U << other : 0;
        }
        rules_.clear(arrivals_.offered());
        port_.configure(config);
        rx_queues_ = *config.rx_queues;
        tx_queues_ = *config.tx_queues;
        ring_size_ = config.rx_descriptors;
        strips_tags_ = has(config.rx_offloads, RxOffload::vlan_strip);
    }

    void start() {
        Card::insist([&] { port_.start(); });
        mtu_ = port_.mtu();
        departures_.start(port_);
        if (dice_.one_in(4)) departures_.stream.open(dice_, port_);
        failures_at_start_ = Card::dropped(Drop::queue_not_ready);
        ++totals_["starts"];
        ++totals_["receive path: " + port_.burst_mode(Direction::rx, 0)];
        ++totals_["send path: " + port_.burst_mode(Direction::tx, 0)];
    }

    void prepare_to_stop(unsigned tx_queue) {
        hoard_.clear();
        if (Card::is_stepped() && !dice_.one_in(500)) departures_.drain(dice_, port_, tx_queue);
        departures_.discard_unsent(tx_queue);
    }

    void stop() {
        departures_.stream.close();
        for (unsigned queue = 0; queue < tx_queues_; ++queue) prepare_to_stop(queue);
        arrivals_.offer_random(dice_, dice_.below(100), mtu_);
        if (dice_.one_in(2)) Card::step();
        port_.stop();
        let_go(0);
        require_balance([&] { return unexplained() == 0; });
        departures_.audit(port_.stats().tx);
        require_every_buffer();
        if (streaming_.is_open()) return;  // Verbs keeps its rings on the heap
        if (heap_at_first_stop_ == 0) heap_at_first_stop_ = heap_in_use();
        require(heap_in_use() < heap_at_first_stop_ + (256 << 10), "the heap has grown from {} to {} bytes",
                heap_at_first_stop_, heap_in_use());
    }

    void restart() {
        stop();
        if (dice_.one_in(2)) configure();
        start();
    }

    void pause_queue(Direction direction, unsigned queue) {
        if (direction == Direction::tx) prepare_to_stop(queue);
        port_.stop_queue(direction, queue);
        for (unsigned turns = dice_.below(3); turns != 0; --turns) turn();
        hoard_.clear();
        Card::insist([&] { port_.start_queue(direction, queue); });
        ++totals_["queue_stops"];
    }

    void change_settings() {
        const RssConfig rss = random_rss(dice_, rx_queues_);
        const bool promiscuous = dice_.one_in(2);
        Card::insist([&] { port_.set_rss(rss); });
        Card::insist([&] { port_.set_promiscuous(promiscuous); });
    }

    void starve() {
        while (Packet packet = pool_.allocate()) hoard_.push_back(std::move(packet));
        ++totals_["empty_pools"];
    }

    void toggle_stream() {
        if (streaming_.is_open()) return streaming_.close();
        if (dice_.one_in(2) && !card_.is_waiting(Fault::command)) streaming_.open(dice_);
    }

    std::optional<std::uint64_t> xstat(std::string_view name) const {
        for (const NamedCounter& counter : port_.xstats()) {
            if (counter.name == name) return counter.value;
        }
        return std::nullopt;
    }

    // Only where the driver cannot count is the card's word taken, beyond what never was the driver's.
    std::uint64_t known_to_card_alone() const {
        return Card::never_the_drivers() + (counts_all_ ? 0 : Card::dropped(Drop::queue_not_ready));
    }

    std::int64_t unexplained() {
        streaming_.read_all();
        const PortStats stats = port_.stats();
        const StreamStats stream = streaming_.counted();
        const std::uint64_t packets = arrivals_.delivered() + stream.packets;
        const std::uint64_t bytes = arrivals_.delivered_bytes() + stream.bytes;
        require(stats.rx.packets == packets && stats.rx.bytes == bytes,
                "queues and streams gave {} packets of {} bytes, and the port counts {} of {}", packets, bytes,
                stats.rx.packets, stats.rx.bytes);
        const std::uint64_t by_rule =
            counts_all_ ? *xstat("rx_rule_drops") + rules_.dropped() : Card::dropped(Drop::rule) - by_rule_at_first_;
        return static_cast<std::int64_t>(arrivals_.offered() - stats.rx.packets - stats.rx.errors() - stats.rx_missed -
                                         by_rule - (known_to_card_alone() - known_at_first_));
    }

    void require_balance(const auto& holds) {
        if (!Card::step_until(holds)) {
            std::string books = format("started: {}\nfree buffers: {}", port_.started(), pool_.available());
            for (const auto& [name, value] : port_.xstats()) books += value != 0 ? format("\n{}: {}", name, value) : "";
            fail(format("{} of {} frames are neither delivered nor counted\n{}", unexplained(), arrivals_.offered(),
                        books));
        }
        ++totals_["audits"];
    }

    // What a queue lost while it was down may not all be counted before the port stops.
    void audit_running() {
        hoard_.clear();
        require_balance([&] {
            for (unsigned queue = 0; queue < rx_queues_; ++queue) {
                while (receive(queue)) let_go(0);
            }
            const std::int64_t missing = unexplained();
            const std::uint64_t lost_while_down = Card::dropped(Drop::queue_not_ready) - failures_at_start_;
            return missing >= 0 && static_cast<std::uint64_t>(missing) <= (counts_all_ ? lost_while_down : 0);
        });
    }

    void require_every_buffer() {
        require(pool_.available() == pool_.size(), "{} of {} buffers came back", pool_.available(), pool_.size());
        std::vector<Packet> all;
        while (Packet packet = pool_.allocate()) all.push_back(std::move(packet));
        std::ranges::sort(all);
        require(std::ranges::adjacent_find(all) == all.end(), "a buffer is in its pool twice");
    }

    static bool allows_devx(const DeviceInfo& info) { return info.arguments.find("dv_flow_en=0") == std::string::npos; }

    Dice& dice_;
    Card& card_;
    Totals& totals_;
    Eal eal_{EalConfig{
        .no_huge = true, .allow = {random_device(dice_)}, .no_telemetry = true, .log_levels = {{log::Level::error}}}};
    PacketPool pool_{eal_,
                     {.packets = 6000,
                      .buffer_bytes = dice_.pick({640U, 2176U, 2176U, 4300U}),
                      .cache_size = dice_.pick({0U, 32U, 256U})}};
    Departures departures_{eal_, pool_, card_};
    Port port_ = Card::insist([&] { return Devices{eal_, builtin_drivers()}.open(0); });
    const bool has_devx_ = allows_devx(port_.info());
    const bool counts_all_ = xstat("rx_queue_down").has_value();
    const std::uint64_t known_at_first_ = known_to_card_alone();
    const std::uint64_t by_rule_at_first_ = Card::dropped(Drop::rule);

    Arrivals arrivals_;
    Rules rules_{port_};
    Streaming streaming_{port_, arrivals_};
    std::deque<std::pair<Packet, Label>> held_;
    std::deque<Packet> hoard_;

    unsigned rx_queues_ = 0;
    unsigned tx_queues_ = 0;
    unsigned ring_size_ = 0;
    unsigned mtu_ = 0;
    bool strips_tags_ = false;
    bool begun_ = false;  // and so past the refusals that some features would put off
    std::array<unsigned, most_queues> sharers_{};
    std::uint64_t failures_at_start_ = 0;
    std::size_t heap_at_first_stop_ = 0;
};

}  // namespace soak
