#include "sending_port.hpp"

#include <cmath>
#include <thread>

#include "common/interrupt.hpp"
#include "frames.hpp"
#include "wire.hpp"

namespace millrace::gen {

namespace {

constexpr double link_seconds = 15;

unsigned descriptors_for(const SendingPort::Needs& needs) { return needs.paced ? 4096 : 1024; }

PacketPoolConfig pool_for(const DeviceInfo& info, unsigned lanes, const SendingPort::Needs& needs) {
    PacketPoolConfig config{
        .buffer_bytes = Mbuf::default_headroom + needs.largest_size, .socket = info.socket, .name = "frames to send"};
    // From 8000 packets on, a queue asks for fewer completions.
    config.packets =
        std::max<std::size_t>(lanes * (descriptors_for(needs) + 2 * config.cache_size + Frames::most_at_once), 8191);
    return config;
}

}  // namespace

Link wait_for_link(Port& port) {
    for (const double end = now() + link_seconds; now() < end;) {
        if (const Link link = port.link(); link.up) return link;
        if (app::interrupted()) break;
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
    }
    throw Error{ENETDOWN, format("the link of port {} ({}) is down", port.id(), port.info().name),
                "check the cable and its other end"};
}

std::optional<unsigned> mtu_for(const Port& port, unsigned size) {
    const unsigned needed = size - fcs_bytes - sizeof(EthernetHeader);
    if (needed <= port.info().max_mtu) return needed > port.mtu() ? std::optional{needed} : std::nullopt;
    throw Error{EINVAL, format("port {} cannot carry frames of {} bytes", port.id(), size),
                format("give {} at most", size - needed + port.info().max_mtu)};
}

// The card counts whole kilobits, and is given the bits of the frames alone.
std::optional<std::uint64_t> card_rate(const DeviceInfo& info, double frames_per_second, double mean_size) {
    constexpr double least_for_half_a_percent = 200'000;
    const double bits = std::ceil(frames_per_second * 8 * (mean_size - fcs_bytes) / 1000 - 1e-6) * 1000;
    if (bits < std::max<double>(info.min_send_rate, least_for_half_a_percent) || bits > info.max_send_rate)
        return std::nullopt;
    return bits;
}

SendingPort::SendingPort(Eal& eal, Devices& devices, unsigned id, const Needs& needs)
    : lanes{std::min(needs.lanes, std::max(devices.info(id).max_tx_queues, 1U))},
      pool{eal, pool_for(devices.info(id), lanes, needs)},
      port{devices.open(id)},
      config{.tx_queues = lanes,
             .tx_descriptors = descriptors_for(needs),
             .send_timestamps = needs.paced && port.info().has_send_timestamps} {}

std::optional<std::uint64_t> SendingPort::send_clock() const {
    return config.send_timestamps ? std::optional{port.clock().ticks_per_second} : std::nullopt;
}

bool SendingPort::pace(unsigned used, double frames_per_second, double mean_size) {
    const auto bits = card_rate(port.info(), frames_per_second, mean_size);
    for (unsigned queue = 0; queue < used && port.info().max_send_rate != 0; ++queue)
        port.set_send_rate(queue, bits.value_or(0));
    return bits.has_value();
}

}  // namespace millrace::gen
