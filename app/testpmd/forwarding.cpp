#include "forwarding.hpp"

#include <thread>

#include "values.hpp"

namespace millrace::testpmd {

namespace {

using std::chrono::steady_clock;

constexpr std::chrono::milliseconds flush_patience{250}, quiet_spell{50};

/// False if the queue had not taken everything by the deadline; the rest is dropped and counted.
bool flush(Stream& stream, steady_clock::time_point deadline) noexcept {
    do {
        stream.send();
    } while (!stream.pending.empty() && steady_clock::now() < deadline);
    const unsigned left = stream.pending.size();
    stream.counts[Stream::unsent].add(left);
    stream.pending.clear();
    return left == 0;
}

void zero(std::span<detail::Counter> counters) noexcept {
    for (detail::Counter& counter : counters) counter.subtract(counter.get());
}

void check_times(const Traffic& traffic, const TestPort& port) {
    if (traffic.gaps[0] == 0) return;
    if (!has(port.config().tx_offloads, TxOffload::send_on_timestamp)) {
        throw Error{EINVAL, format("txtimes need the send_on_timestamp offload on port {}", port.id()),
                    format("stop it, and type: port config {} tx_offload send_on_timestamp on", port.id())};
    }
}

}  // namespace

void Forwarding::check(const Layout& layout, bool tx_first) {
    if (layout.ports.empty()) throw Error{ENODEV, "there is no port to forward on", "add one with: port attach DEVICE"};
    const ForwardOptions& options = options_.forward;
    const bool generates = tx_first || options.mode->sends == Mode::Sends::generated;
    const unsigned length = tx_first ? options.traffic.length() : options.generated_length();
    options.check_traffic();
    for (const unsigned id : layout.ports) {
        const TestPort& port = ports_.at(id);
        if (!port.started()) throw Error{EINVAL, "Not all ports were started", format("type: port start {}", id)};
        if (generates && port.queue_count(Direction::tx) == 0)
            throw Error{EINVAL, "tx_first needs a send queue", "give --txq=1"};
        if (options.mode == &txonly_mode) check_times(options.traffic, port);
        if (!generates || length <= port.mtu() + frame_overhead) continue;
        const unsigned mtu = length - sizeof(EthernetHeader);
        throw Error{EMSGSIZE, format("txpkts of {} bytes do not fit port {}'s MTU of {}", length, id, port.mtu()),
                    format("give --max-pkt-len={}, or type: port config mtu {} {}", mtu + header_and_crc, id, mtu)};
    }
}

void Forwarding::start(const Layout& layout, unsigned first_bursts) {
    check(layout, first_bursts != 0);
    mode_ = options_.forward.mode;
    port_ids_ = layout.ports;
    cores_.clear();
    streams_.clear();
    for (const Layout::Core& planned : layout.cores) {
        Core& core = cores_.emplace_back();
        core.lcore = planned.lcore;
        for (const Layout::Route& route : planned.routes) {
            Stream& stream = *core.streams.emplace_back(&streams_.emplace_back());
            stream.from = route.from;
            stream.to = route.to;
            stream.can_send = route.can_send;
            if (mode_->sends == Mode::Sends::onward)
                circulating_ += std::int64_t{first_bursts} * options_.forward.burst;
        }
    }
    clear_statistics();
    launch(first_bursts);
}

void Forwarding::connect(Stream& stream, unsigned lcore) {
    const ForwardOptions& options = options_.forward;
    const TestPort& to = ports_.at(stream.to.port);
    if (mode_->receives) stream.rx = ports_.at(stream.from.port).rx(stream.from.queue);
    if (stream.can_send) stream.tx = to.tx(stream.to.queue);
    const PortConfig config = to.config();
    stream.pool = config.pool;
    const TxOffload offloads = config.of_queue(Direction::tx, stream.to.queue).tx_offloads;
    stream.burst = options.burst;
    stream.watch = std::min(options.verbose, 3U) | (options.record_bursts ? Stream::count_bursts : 0);
    stream.source = to.mac_address();
    stream.destination = options.peer(to.id());
    stream.vlan = has(offloads, TxOffload::vlan_insert) ? std::optional{to.vlan.value_or(0)} : std::nullopt;
    stream.checksums = to.checksums;
    stream.checksums.offloads = offloads;
    stream.checksums.card_parses_geneve = has(to.info().tx_offloads, TxOffload::geneve_segmentation);
    if (!has(offloads, TxOffload::tcp_segmentation)) stream.checksums.segment_size = 0;
    stream.generator = stream.first_generator = Generator::for_txonly(stream, options.traffic, lcore);
    stream.first_generator.set_mark(mark_);
    if (const auto gaps = options.traffic.gaps; mode_ == &txonly_mode && gaps[0] != 0) {
        const std::uint64_t phase = std::uint64_t{gaps[0]} * stream.to.queue / to.queue_count(Direction::tx);
        stream.generator.schedule(gaps, to.clock().now + gaps[0] + phase);
    }
    if (mode_ == &flowgen_mode)
        stream.generator = Generator::for_flowgen(stream, options.traffic, options.has_peer(to.id()));
}

void Forwarding::launch(unsigned first_bursts) {
    for (const Core& core : cores_) {
        for (Stream* stream : core.streams) {
            connect(*stream, core.lcore);
            stream->pool->flush_cache();
        }
    }
    stopping_ = false;
    measure_load(false);
    running_ = true;
    for (Core& core : cores_) runner_.launch(core.lcore, [this, &core, first_bursts] { poll(core, first_bursts); });
}

void Forwarding::halt() {
    stopping_ = true;
    runner_.wait_all();
    running_ = false;
}

void Forwarding::stop() {
    if (!running_) return;
    halt();
    const auto deadline = steady_clock::now() + flush_patience;
    for (const Stream& stream : streams_) {
        const auto left = std::max(deadline - steady_clock::now(), steady_clock::duration::zero());
        if (stream.can_send) stream.tx.cleanup(std::chrono::ceil<std::chrono::microseconds>(left));
    }
}

void Forwarding::take_back_first_bursts() {
    if (!running_ || mode_->sends != Mode::Sends::onward || circulating_ <= 0) return;
    std::vector<std::pair<Port*, std::uint64_t>> callbacks;
    for (Stream& stream : streams_) {
        const auto take_back = [this, &stream](std::span<Mbuf*> packets) {
            unsigned kept = 0;
            for (Mbuf* packet : packets) {
                if (Generator::has_mark(*packet, mark_)) {
                    free_packets({&packet, 1});
                } else {
                    packets[kept++] = packet;
                }
            }
            stream.counts[Stream::received].add(packets.size() - kept);
            circulating_ -= static_cast<std::int64_t>(packets.size() - kept);
            return kept;
        };
        TestPort& port = ports_.at(stream.from.port);
        if (!port.removed())
            callbacks.emplace_back(&port, port.add_callback(Direction::rx, stream.from.queue, take_back));
    }
    std::int64_t left = circulating_;
    for (auto progress = steady_clock::now(); left > 0 && steady_clock::now() < progress + flush_patience;) {
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
        if (const std::int64_t now = circulating_; std::exchange(left, now) != now) progress = steady_clock::now();
    }
    stop();
    circulating_ = 0;
    for (const auto& [port, id] : callbacks) port->remove_callback(id);
}

void Forwarding::wait_for_quiet() const {
    std::optional<std::uint64_t> before;
    for (const auto deadline = steady_clock::now() + flush_patience; steady_clock::now() < deadline;) {
        std::uint64_t moved = 0;
        for (const Stream& stream : streams_)
            moved += stream.counts[Stream::received].get() + stream.counts[Stream::sent].get();
        if (std::exchange(before, moved) == moved) return;
        std::this_thread::sleep_for(quiet_spell);
    }
}

void Forwarding::while_held(const std::function<void()>& change) {
    if (!running_) return change();
    halt();
    try {
        change();
    } catch (...) {
        launch(0);
        throw;
    }
    launch(0);
}

void Forwarding::clear_statistics() {
    while_held([this] {
        for (TestPort* port : ports_.all()) port->at_start = port->stats();
        for (Core& core : cores_) zero({&core.busy, 1});
        for (Stream& stream : streams_) {
            zero(stream.counts);
            zero(stream.rx_bursts);
            zero(stream.tx_bursts);
        }
    });
}

void Forwarding::timed_round(Core& core) noexcept {
    std::uint64_t before = ticks();
    for (Stream* stream : core.streams) {
        const auto moved = [&] { return stream->counts[Stream::received].get() + stream->counts[Stream::sent].get(); };
        const std::uint64_t earlier = moved();
        mode_->turn(*stream);
        const std::uint64_t after = ticks();
        if (moved() != earlier) core.busy.add(after - before);
        before = after;
    }
}

void Forwarding::poll(Core& core, unsigned first_bursts) noexcept {
    for (Stream* stream : core.streams) {
        for (unsigned i = 0; i < first_bursts && stream->can_send; ++i) {
            stream->first_generator.fill(*stream);
            if (!flush(*stream, steady_clock::now() + flush_patience)) break;
        }
    }
    const auto turn = mode_->turn;
    do {  // once at least, however late the lcore wakes
        if (timed_.load(std::memory_order_relaxed)) {
            timed_round(core);
        } else {
            for (Stream* stream : core.streams) turn(*stream);
        }
    } while (!stopping_.load(std::memory_order_relaxed));
    const auto deadline = steady_clock::now() + flush_patience;
    for (Stream* stream : core.streams) flush(*stream, deadline);
    for (Stream* stream : core.streams) stream->pool->flush_cache();
}

}  // namespace millrace::testpmd
