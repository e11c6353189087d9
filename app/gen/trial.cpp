#include "trial.hpp"

#include <cmath>
#include <random>

#include "commands.hpp"
#include "common/counters.hpp"
#include "common/interrupt.hpp"
#include "common/lanes.hpp"
#include "common/words.hpp"
#include "neighbour.hpp"
#include "sender.hpp"
#include "tally.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

constexpr unsigned receive_descriptors = 4096;
constexpr std::uint64_t most_latency_samples = 65536;
// RFC 2544 waits two seconds for the last frames. A shorter trial waits no longer than it lasted.
constexpr double shortest_wait = 0.25, longest_wait = 2, wait_for_repeats = 0.01;
constexpr double probe_rate = 1000, probe_seconds = 0.1;

std::optional<Latency> summarise(std::vector<double>& samples) {
    if (samples.empty()) return std::nullopt;
    std::ranges::sort(samples);
    const auto at = [&](double share) { return samples[std::ceil(share * samples.size()) - 1]; };
    return Latency{samples.size(), samples.front(), at(0.5), at(0.99), at(0.999), samples.back()};
}

}  // namespace

class Tester::Lane {
public:
    Lane(Tester& tester, unsigned index, const Addresses& addresses, unsigned size, const Sender::Plan& plan)
        : frames{addresses,
                 {size},
                 tx_flag::udp_checksum |
                     (addresses.destination.ipv6 ? tx_flag::ipv6 : tx_flag::ipv4 | tx_flag::ip_checksum)},
          outlet{tester.out_.port.tx(index), tester.out_.send_clock()},
          tally{addresses, size, tester.trial_number_, plan},
          sender{outlet, tester.out_.pool, frames, plan, std::bind_front(&Tally::sign, &tally)},
          queue_{tester.in().rx(index)},
          frames_per_second_{plan.frames_per_second} {
        outlet.on_card_time = std::bind_front(&Tally::note_departure, &tally);
    }

    /// `wanted` frames back are enough.
    void run(double seconds, double patience, std::uint64_t wanted, const std::function<bool()>& must_stop) {
        for (const double deadline = now() + seconds * 1.01 + 0.05;
             !sender.done() && now() < deadline && !must_stop();) {
            if (sender.turn() + receive() == 0) rest_for(std::min(sender.rest(), longest_rest()));
        }
        while (!outlet.drain()) receive_or_rest();
        for (double last = now();
             now() - last < (tally.arrived() >= std::min(wanted, outlet.taken()) ? wait_for_repeats : patience) &&
             !must_stop();) {
            if (receive_or_rest() != 0) last = now();
        }
    }

    const Frames frames;
    Outlet outlet;
    Tally tally;
    Sender sender;

private:
    double longest_rest() const noexcept { return std::min(0.002, receive_descriptors / 16.0 / frames_per_second_); }

    // Returns how many of this trial's frames came.
    unsigned receive() {
        const std::uint64_t before = tally.arrived();
        Burst<Frames::most_at_once> burst;
        for (unsigned round = 0; round < receive_descriptors / Frames::most_at_once && queue_.receive(burst) != 0;
             ++round) {
            for (const Mbuf& packet : burst) tally.judge(packet, outlet.taken());
            burst.clear();
        }
        return tally.arrived() - before;
    }

    unsigned receive_or_rest() {
        const unsigned count = receive();
        if (count == 0) rest_for(longest_rest());
        return count;
    }

    const RxQueue queue_;
    const double frames_per_second_;
};

Tester::Tester(Eal& eal, Devices& devices, const Options& options, Report& report)
    : eal_{eal},
      options_{options},
      report_{report},
      out_{eal, devices, options.port, {eal.worker_count(), std::ranges::max(options.sizes), true}},
      trial_number_(std::random_device{}()) {
    const unsigned back = options.receive_port.value_or((options.port + 1) % devices.count());
    if (back != options.port) other_ = devices.open(back);
    for (const Port* port : {&sender(), &receiver()}) {
        if (port->info().driver == "mlx5_pci") continue;
        throw Error{ENOTSUP, format("measure needs a ConnectX, and port {} is {}", port->id(), port->info().name),
                    "name the ports with -a"};
    }
    if (options.addresses.destination_port + out_.lanes - 1 > UINT16_MAX)
        throw Error{EINVAL, format("the {} lcores need a UDP port each, from that of --to up", out_.lanes),
                    "give a lower one"};
    configure();
    restart();
    addresses = complete_addresses(options, sender(), receiver().mac_address());
    for (unsigned lane = 0; lane < out_.lanes; ++lane) {
        const auto udp_port = static_cast<std::uint16_t>(addresses.destination_port + lane);
        in().create_flow({{flow::Udp{.destination_port = udp_port}}, {flow::Queue{lane}}});
    }
}

void Tester::configure() {
    const unsigned largest = std::ranges::max(options_.sizes),
                   untagged = largest - (options_.addresses.vlan ? sizeof(VlanHeader) : 0);
    PacketPoolConfig buffers{.socket = in().info().socket, .name = "frames that come back"};
    buffers.packets = out_.lanes * (receive_descriptors + 2 * buffers.cache_size + Frames::most_at_once);
    buffers.buffer_bytes = Mbuf::default_headroom + std::max(largest, in().mtu() + frame_overhead) + sizeof(VlanHeader);
    receive_pool_.emplace(eal_, buffers);

    out_.config.tx_offloads = TxOffload::checksums;
    out_.config.mtu = mtu_for(sender(), untagged);
    PortConfig receiving = other_ ? PortConfig{.tx_queues = 1U, .mtu = mtu_for(*other_, untagged)} : out_.config;
    receiving.pool = *receive_pool_;
    receiving.rx_queues = out_.lanes;
    receiving.rx_descriptors = receive_descriptors;
    receiving.rx_offloads =
        RxOffload::checksums | (lack_of_clock() == nullptr ? RxOffload::timestamp : RxOffload::none);
    receiving.isolated = true;
    if (other_) out_.port.configure(out_.config);
    in().configure(receiving);
}

const char* Tester::lack_of_clock() const {
    const auto bus_of = [](const Port& port) { return port.info().name.substr(0, port.info().name.rfind(':')); };
    if (!sender().info().has_send_timestamps || !receiver().info().has_send_timestamps)
        return "the card's send times need DevX";
    return bus_of(sender()) != bus_of(receiver()) ? "the two ports are on different cards, each with its own clock"
                                                  : nullptr;
}

// So that nothing of one trial is left for the next.
void Tester::restart() {
    out_.port.stop();
    in().stop();
    in().start();
    out_.port.start();
    link = wait_for_link(out_.port);
    receiver_link = wait_for_link(in());
}

// The learning frame of RFC 2544, without which a switch would flood.
void Tester::announce_receiver() {
    constexpr std::uint16_t experimental = 0x88b5;
    std::array<std::uint8_t, smallest_size - fcs_bytes> frame{};
    const EthernetHeader header{addresses.source_mac, other_->mac_address(), experimental};
    std::memcpy(frame.data(), &header, sizeof header);
    Burst<1> burst;
    if (burst.push(receive_pool_->copy(frame))) other_->tx(0).send(burst);
    other_->tx(0).cleanup();
}

void Tester::probe(unsigned size) {
    const double start = now();
    const double most = options_.rate.value_or(Rate{}).on(link).frames_per_second(size);
    const Trial trial = run(size, most != 0 ? std::min(most, probe_rate) : probe_rate, probe_seconds, true);
    round_trip_ = std::max(0.0, now() - start - probe_seconds);
    if (trial.good + trial.corrupt != 0 || app::interrupted()) return;
    throw Error{ETIMEDOUT, format("no frame of {} bytes came back to port {}", size, receiver().id()),
                "check the cables and the device's MTU; a router needs --to and --from, or --to-mac"};
}

Trial Tester::run(unsigned size, double frames_per_second, double seconds, bool is_probe) {
    restart();
    if (other_ && addresses.destination_mac == other_->mac_address()) announce_receiver();
    const double each = frames_per_second / out_.lanes;
    Trial trial{.size = size, .asked = frames_per_second, .card_paces = out_.pace(out_.lanes, each, size)};
    Sender::Plan plan{.count = static_cast<std::uint64_t>(std::max(2.0, std::round(each * seconds))),
                      .frames_per_second = each,
                      .card_paces = trial.card_paces,
                      .catches_up = false};
    plan.marks_apart = plan.count * out_.lanes / most_latency_samples + 1;
    ++trial_number_;
    std::deque<Lane> lanes;
    for (Addresses own = addresses; lanes.size() < out_.lanes; ++own.destination_port)
        lanes.emplace_back(*this, lanes.size(), own, size, plan);
    Tally::prepare(out_.pool);
    lanes[0].frames.prepare(out_.pool);
    out_.port.reset_stats();
    in().reset_stats();

    const double start = now(),
                 patience = is_probe ? longest_wait : std::clamp(seconds, shortest_wait, longest_wait) + round_trip_;
    const auto run_lane = [&](unsigned lane, const std::stop_token& stop) {
        const auto must_stop = [&] { return app::interrupted() || stop.stop_requested() || sender().removed(); };
        lanes[lane].run(std::max(seconds, plan.count / each), patience, is_probe ? 1 : UINT64_MAX, must_stop);
    };
    const std::string activity = format("{} bytes at {}", size, app::with_prefix(frames_per_second, "pps"));
    app::run_lanes(eal_, out_.lanes, run_lane,
                   [&] { report_.show_progress(activity, sender(), (now() - start) / seconds); });

    std::vector<double> latencies;
    const double ticks_per_second = lack_of_clock() == nullptr ? sender().clock().ticks_per_second : 0;
    for (const Lane& lane : lanes) {
        trial.offered += lane.outlet.timeline.frames_per_second() != 0 ? lane.outlet.timeline.frames_per_second()
                                                                       : lane.outlet.taken() / seconds;
        trial.rate_reached &=
            lane.sender.done() && lane.outlet.timeline.kept_time(trial.card_paces ? card_clock_error : cpu_clock_error);
        trial.good += lane.tally.good;
        trial.corrupt += lane.tally.corrupt;
        trial.reordered += lane.tally.reordered;
        trial.repeated += lane.tally.repeated;
        if (ticks_per_second != 0) lane.tally.add_latencies(latencies, ticks_per_second);
    }
    trial.latency = summarise(latencies);
    count_at_the_ports(trial);
    return trial;
}

void Tester::count_at_the_ports(Trial& trial) {
    sender().check();
    receiver().check();
    const PortStats back = receiver().stats();
    const QueueStats sent = sender().stats().tx;
    if (sent.errors() != 0)
        throw Error{EIO, format("port {} could not send all its frames", sender().id()),
                    format("see why: {}", sender().summary())};
    trial.sent = sent.packets;
    trial.paused = app::counter_of(sender(), "rx_pause_frames") != 0;
    std::uint64_t unexplained = trial.sent - std::min(trial.sent, trial.good + trial.corrupt);
    const auto explain = [&](std::uint64_t count) {
        count = std::min(count, unexplained);
        unexplained -= count;
        return count;
    };
    trial.corrupt += explain(app::counter_of(receiver(), "rx_phy_crc_errors"));
    trial.missed_by_us =
        explain(back.rx_missed + back.rx.errors() + app::counter_of(receiver(), "rx_phy_discard_packets"));
    trial.lost = unexplained;
}

}  // namespace millrace::gen
