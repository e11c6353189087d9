#include "forwarding.hpp"

#include "statistics.hpp"

namespace millrace::testpmd {

namespace {
constexpr std::chrono::milliseconds flush_patience{250};
}

Forwarding::Forwarding(Eal& eal, const Options& options, Ports& ports) : eal_{eal}, options_{options}, ports_{ports} {
    const Mode& mode = *options.mode;
    const std::span<Port> all = ports.all();
    const unsigned queues = mode.receives ? options.rx_queues : options.tx_queues;
    // Streams that share a send queue must share an lcore, so such a group is what lcores are dealt.
    const unsigned groups_per_port = mode.sends ? std::min(queues, options.tx_queues) : queues;
    const std::size_t groups = groups_per_port * all.size();
    if (options.cores > groups)
        log::user.notice("only {} of the {} cores have a queue to serve", groups, options.cores);
    for (std::size_t i = 0; i < std::min<std::size_t>(options.cores, groups); ++i) {
        cores_.push_back({eal.workers().empty() ? eal.main_lcore() : eal.workers()[i]});
    }
    for (unsigned queue = 0; queue < queues; ++queue) {
        for (Port& port : all) {
            Port& partner = all[std::min<std::size_t>(port.id() ^ 1, all.size() - 1)];
            const std::size_t group = queue % groups_per_port * all.size() + port.id();
            cores_[group * cores_.size() / groups].streams.push_back(&add_stream(port, partner, queue));
        }
    }
}

Stream& Forwarding::add_stream(Port& from, Port& to, unsigned queue) {
    Stream& stream = streams_.emplace_back();
    stream.from = {from.id(), queue};
    stream.to = {to.id(), options_.mode->sends ? queue % options_.tx_queues : queue};
    if (options_.mode->receives) stream.rx = from.rx(queue);
    if (options_.mode->sends) stream.tx = to.tx(stream.to.queue);
    stream.pool = &ports_.pool();
    stream.burst = options_.burst;
    stream.source = to.mac_address();
    stream.destination = {{2, 0, 0, 0, 0, static_cast<std::uint8_t>(to.id())}};
    return stream;
}

void Forwarding::print_layout() const {
    print("{} packet forwarding - ports={} - cores={} - streams={}", options_.mode->name, ports_.all().size(),
          cores_.size(), streams_.size());
    for (const Core& core : cores_) {
        print("Logical Core {} (socket {}) forwards packets on {} streams:", core.lcore, eal_.socket_of(core.lcore),
              core.streams.size());
        for (const Stream* stream : core.streams) {
            print("  RX P={}/Q={} -> TX P={}/Q={} peer={}", stream->from.port, stream->from.queue, stream->to.port,
                  stream->to.queue, stream->destination.to_string());
        }
    }
    print("\n  {} packet forwarding packets/burst={}", options_.mode->name, options_.burst);
    for (const Port& port : ports_.all()) {
        const PortConfig config = port.config();
        print("  port {}: RX queue number: {} Tx queue number: {}", port.id(), *config.rx_queues, *config.tx_queues);
        print("    Rx offloads={:#x} Tx offloads={:#x}", config.rx_offloads, config.tx_offloads);
        if (config.rx_queues != 0U)
            print("    RX desc={} - burst mode: {}", config.rx_descriptors, port.burst_mode(Direction::rx, 0));
        if (config.tx_queues != 0U)
            print("    TX desc={} - burst mode: {}", config.tx_descriptors, port.burst_mode(Direction::tx, 0));
    }
}

void Forwarding::poll(const Core& core) noexcept {
    const auto turn = options_.mode->turn;
    while (!stopping_.load(std::memory_order_relaxed)) {
        for (Stream* stream : core.streams) turn(*stream);
    }
    const auto deadline = std::chrono::steady_clock::now() + flush_patience;
    for (Stream* stream : core.streams) {
        while (!stream->pending.empty() && std::chrono::steady_clock::now() < deadline) stream->send();
        stream->dropped += stream->pending.size();
        stream->pending.clear();
    }
}

void Forwarding::run(const std::function<void()>& wait) {
    stopping_ = false;
    ports_.pool().flush_cache();
    std::exception_ptr failure;
    const auto wait_then_stop = [&](const std::stop_token& /*unused*/) {
        try {
            wait();
        } catch (...) {
            failure = std::current_exception();
        }
        print("Telling cores to stop...\nWaiting for lcores to finish...");
        stopping_ = true;
    };
    if (eal_.workers().empty()) {
        const std::jthread console = eal_.start_control_thread("console", wait_then_stop);
        eal_.run_on_main([this] { poll(cores_[0]); });
    } else {
        for (const Core& core : cores_) eal_.launch(core.lcore, [this, &core] { poll(core); });
        wait_then_stop({});
        eal_.wait_all();
    }
    if (failure) std::rethrow_exception(failure);
}

}  // namespace millrace::testpmd
