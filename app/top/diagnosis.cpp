#include "diagnosis.hpp"

#include <algorithm>

#include <millrace/detail/format.hpp>

#include "common/words.hpp"

namespace millrace::top {

namespace {

constexpr double overloaded = 0.85;

struct Cause {
    std::string_view counter, words;
};

// Each follows "Port N loses R: ".
constexpr Cause plain_causes[] = {
    {"rx_phy_discard_packets",
     "the card cannot get frames to the host fast enough. Check the PCIe link's width and speed with millrace-devbind "
     "--check"},
    {"rx_phy_crc_errors", "frames arrive damaged. Check the cable and the transceivers"},
    {"rx_phy_oversize_packets", "frames are longer than the MTU. Raise that"},
    {"rx_rule_drops", "a flow rule of the application drops them on receive. Remove it, unless that is meant"},
    {"tx_rule_drops", "a flow rule of the application drops them on send. Remove it, unless that is meant"},
    {"rx_group_misses",
     "a flow rule jumps to a group in which none matches. Give that group a last rule that takes all"},
    {"hairpin_out_of_buffer", "a hairpin queue is full. Enlarge it, or check the link that it sends on"},
    {"rx_dropped_too_long", "frames are longer than a receive buffer. Enlarge the buffers, or turn on scatter"},
    {"rx_dropped_too_short", "frames are shorter than a stream ring expects. Check its sizes against the sender's"},
    {"rx_dropped_bad_checksum", "a stream ring gets frames with bad checksums. Check the sender"},
    {"rx_dropped_wrong_headers", "a stream ring gets fragments, IP options or the other IP version. Check the sender"},
    {"rx_dropped_queue_error", "the card reports errors on a receive queue. The application's log names them"},
    {"rx_dropped_queue_stopped", "receive queues are stopped with frames unread. Read them empty first"},
    {"tx_dropped_queue_error", "the card reports errors on a send queue. The application's log names them"},
    {"tx_dropped_queue_stopped", "the application sends on a queue that is stopped. Start it"},
    {"tx_dropped_queue_full",
     "a send queue is full. Send less than the link and the queue's rate allow, or send the rest again"},
    {"tx_dropped_link_down", "the application sends while the link is down. Check the cable, and ip link"},
    {"tx_dropped_too_long", "the application sends packets longer than the MTU. Raise that, or send shorter ones"},
    {"tx_dropped_too_short", "the application sends packets shorter than their headers. Pad them"},
    {"tx_dropped_too_many_segments", "the application sends chains that are too long. Use larger buffers"},
    {"tx_dropped_bad_chain", "segments do not add up to their packet's length. Mend pkt_len and nb_segs"},
    {"tx_dropped_bad_segmentation", "TSO cannot cut these packets. Set their header lengths and segment size"},
    {"tx_dropped_unregistered_memory", "packets lie in memory that the card does not know. Register it for DMA"},
    {"tx_dropped_device_memory",
     "the card must be shown headers that lie in a device's memory. Put them in the host's"},
};
constexpr std::string_view other_counters[] = {"rx_missed_errors", "rx_mbuf_allocation_errors", "rx_queue_down",
                                               "rx_pause_frames", "tx_pause_frames"};

std::string why_rings_overflow(const PortReading& port, const Reading& reading) {
    const auto number_of = [&](auto queue) { return queue - port.rx.begin(); };
    if (const auto stopped = std::ranges::find(port.rx, false, &QueueReading::running); stopped != port.rx.end())
        return format("receive queue {} is stopped. Start it, or take it out of the RSS table", number_of(stopped));
    if (const auto unread = std::ranges::find(port.rx, 0, [](const QueueReading& each) { return each.calls.rate; });
        unread != port.rx.end())
        return format("nothing reads receive queue {}. Give it a core, or see what holds up the one that it has",
                      number_of(unread));

    for (const auto& [id, each] : reading.ports) {
        const auto full = std::ranges::find_if(each.tx, [](const auto& queue) { return queue.full_calls.rate != 0; });
        if (full == each.tx.end() || each.rate_of("tx_dropped_queue_full") != 0) continue;
        return format(
            "the application waits, as send queue {} of port {} is full. Send less than its link and its rate allow",
            full - each.tx.begin(), id);
    }
    const auto busiest =
        std::ranges::max_element(port.rx, {}, [](const QueueReading& each) { return each.packets.rate; });
    double all = 0;
    for (const QueueReading& queue : port.rx) all += queue.packets.rate;
    if (port.rx.size() > 1 && busiest->packets.rate > 0.9 * all) {
        return format(
            "one queue takes all the flows: queue {} has {:.0f}% of the packets. Have RSS hash the ports too, or "
            "spread the flows with rules",
            number_of(busiest), 100 * busiest->packets.rate / all);
    }
    for (const QueueReading& queue : port.rx) {
        if (!queue.lcore || !reading.load.contains(*queue.lcore) || reading.load.at(*queue.lcore) < overloaded)
            continue;
        return format("the core is too slow: lcore {} is {:.0f}% busy. Spread the work over more queues and cores",
                      *queue.lcore, 100 * reading.load.at(*queue.lcore));
    }
    return "a ring overflows in bursts, or while its core is kept from running. Give it more descriptors, and the core "
           "a CPU of its own";
}

std::string why_missed(const PortReading& port, const Reading& reading) {
    if (port.rate_of("rx_mbuf_allocation_errors") != 0 && !port.rx.empty()) {
        const auto free_in = [&](const QueueReading& queue) {
            const auto pool = reading.pools.find(queue.pool);
            return pool == reading.pools.end() ? UINT64_MAX : pool->second.size - pool->second.in_use;
        };
        return format(
            "the pool is too small: {} runs out of buffers. Enlarge it, or see whether the application keeps packets",
            std::ranges::min_element(port.rx, {}, free_in)->pool);
    }
    if (port.rate_of("rx_dropped_queue_error") != 0) return "frames arrive while a failed queue is being repaired";
    if (port.rx.empty() || !port.started) return "a stream ring is full. Enlarge it, or release its batches sooner";
    return why_rings_overflow(port, reading);
}

void diagnose_port(unsigned id, const PortReading& port, const Reading& reading, std::vector<std::string>& sentences) {
    const std::size_t before = sentences.size();
    const auto say_loss = [&](double rate, std::string_view words) {
        sentences.push_back(format("Port {} loses {}: {}.", id, app::with_prefix(rate, "pps"), words));
    };
    if (const double missed = port.rate_of("rx_missed_errors"); missed != 0)
        say_loss(missed, why_missed(port, reading));
    for (const auto& [counter, words] : plain_causes) {
        if (const double rate = port.rate_of(std::string{counter}); rate != 0) say_loss(rate, words);
    }
    const double arriving = port.rate_of("rx_unicast_packets");
    if (sentences.size() == before && !port.rx.empty() && port.started && arriving != 0 &&
        port.rate_of("rx_good_packets") == 0) {
        sentences.push_back(
            format("Port {} gets {} that the application does not read. If they are meant for it, send them to "
                   "{}, turn promiscuous mode on, or check its rules.",
                   id, app::with_prefix(arriving, "pps"), port.address));
    }
    if (port.rate_of("rx_pause_frames") != 0) {
        sentences.push_back(
            format("Port {} is slowed by the peer's pause frames. Find what overloads the peer, or ignore them: "
                   "ethtool -A INTERFACE rx off.",
                   id));
    }
    if (port.rate_of("tx_pause_frames") != 0) {
        sentences.push_back(
            format("Port {} sends pause frames, so the peer holds or drops its traffic. Check the PCIe link with "
                   "millrace-devbind --check, or stop them: ethtool -A INTERFACE tx off.",
                   id));
    }
    if (port.started && !port.link_up && port.rate_of("tx_dropped_link_down") == 0)
        sentences.push_back(format("Port {} gets nothing: the link is down. Check the cable, and ip link.", id));
}

}  // namespace

bool is_of_loss(std::string_view counter) {
    return std::ranges::count(plain_causes, counter, &Cause::counter) + std::ranges::count(other_counters, counter) !=
           0;
}

std::vector<std::string> diagnose(const Reading& reading) {
    std::vector<std::string> sentences;
    for (const auto& [id, port] : reading.ports) diagnose_port(id, port, reading, sentences);
    return sentences;
}

}  // namespace millrace::top
