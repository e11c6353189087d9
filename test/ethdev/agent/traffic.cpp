// Operations that send and receive.
#include <sys/epoll.h>

#include <random>
#include <thread>

#include <millrace/detail/file_descriptor.hpp>

#include "agent.hpp"

namespace agent {

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds patience = 20s;

/// Repeats `attempt` until it returns true, or for so long that it never will.
bool persist(const std::function<bool()>& attempt) {
    for (const auto deadline = Clock::now() + patience; Clock::now() < deadline; std::this_thread::sleep_for(50us)) {
        if (attempt()) return true;
    }
    return false;
}

/// A real link also carries the kernel's and the firmware's own frames. The tests' come from 02:4d:52:...
bool is_ours(const Mbuf& packet) { return std::memcmp(&packet.ethernet().source, "\x02\x4d\x52", 3) == 0; }

Packet make_segment(State& state, std::span<const std::uint8_t> bytes, bool in_own_memory) {
    Packet segment = in_own_memory || bytes.empty() ? state.send_pool.allocate() : state.send_pool.copy(bytes);
    if (!segment) throw Error{ENOBUFS, "the send pool is empty"};
    if (!in_own_memory) return segment;
    const auto room = std::span{state.own_memory}.subspan(state.own_memory_used, bytes.size() + 64);
    std::ignore = segment->attach(room, state.own_memory_users);
    state.own_memory_used += room.size();
    std::copy(bytes.begin(), bytes.end(), segment->append(bytes.size()));
    return segment;
}

// `pieces` are the lengths of all segments but the last.
Json stage(State& state, const Request& request) {
    const std::vector<std::uint8_t> frame = request.bytes("frame");
    const std::vector<std::uint16_t> pieces = request.numbers("pieces");
    std::span rest{frame};
    Packet packet;
    for (std::size_t i = 0; i <= pieces.size(); ++i) {
        const std::size_t length = i < pieces.size() ? pieces[i] : rest.size();
        Packet segment = make_segment(state, rest.first(length), request.number("own_memory") != 0);
        rest = rest.subspan(length);
        if (packet) {
            std::ignore = chain(*packet, std::move(segment));
        } else {
            packet = std::move(segment);
        }
    }
    packet->ol_flags |= request.number("flags");
    packet->pkt_len = request.number("pkt_len", packet->pkt_len);
    packet->vlan_tci = request.number("vlan_tci");
    packet->l2_len = request.number("l2_len");
    packet->l3_len = request.number("l3_len");
    packet->l4_len = request.number("l4_len");
    packet->tso_segsz = request.number("tso_segsz");
    packet->outer_l2_len = request.number("outer_l2_len");
    packet->outer_l3_len = request.number("outer_l3_len");
    for (unsigned i = 1; i < request.number("times", 1); ++i) state.staged.push_back(share(*packet).release());
    state.staged.push_back(packet.release());
    return {};
}

TxQueue send_queue(State& state, const Request& request) { return state.port(request).tx(request.number("queue")); }

// Answers how many the queue took. With `once`, from a single call.
Json send(State& state, const Request& request) {
    const TxQueue queue = send_queue(state, request);
    const std::size_t burst = request.number("burst", 32);
    std::vector<Mbuf*> packets = std::exchange(state.staged, {});
    std::span rest{packets};
    persist([&] {
        if (!rest.empty()) rest = rest.subspan(queue.send(rest.first(std::min(burst, rest.size()))));
        return rest.empty() || request.has("once");
    });
    free_packets(rest);
    return packets.size() - rest.size();
}

Json prepare(State& state, const Request& request) {
    const Prepared outcome = send_queue(state, request).prepare(state.staged);
    return Json::object({{"count", outcome.count}, {"problem", outcome.problem ? Json{outcome.problem} : Json{}}});
}

Json describe(const Mbuf& packet, unsigned queue) {
    std::vector<std::uint8_t> frame(packet.pkt_len);
    frame.resize(packet.copy_to(frame));
    return Json::object({{"frame", Json::hex(frame)},
                         {"queue", queue},
                         {"port", packet.port},
                         {"segments", packet.nb_segs},
                         {"headroom", packet.headroom()},
                         {"flags", packet.ol_flags},
                         {"type", packet.packet_type},
                         {"hash", packet.hash.rss},
                         {"mark", packet.hash.fdir.hi},
                         {"vlan_tci", packet.vlan_tci},
                         {"timestamp", packet.timestamp}});
}

// Polls every queue until `count` frames have come. With `then`, they are held, or staged, rather than freed.
Json receive(State& state, const Request& request) {
    const Port& port = state.port(request);
    const unsigned queues = *port.config().rx_queues;
    const std::size_t wanted = request.number("count");
    std::vector<Mbuf*> burst(request.number("burst", 32));
    std::vector<Json> frames;
    std::vector<Json> strays;
    const auto poll = [&](unsigned queue) {
        const std::size_t room = wanted == 0 ? burst.size() : std::min(burst.size(), wanted - frames.size());
        const unsigned count = port.rx(queue).receive(std::span{burst}.first(room));
        for (Mbuf* const raw : std::span{burst}.first(count)) {
            Packet packet{raw};
            const bool ours = is_ours(*packet);
            (ours ? frames : strays).push_back(describe(*packet, queue));
            if (ours && request.text("then") == "hold") state.held.push_back(std::move(packet));
            if (packet && ours && request.text("then") == "stage") state.staged.push_back(packet.release());
        }
        return count;
    };
    persist([&] {
        for (unsigned queue = 0; queue < queues; ++queue) {
            while (poll(queue) != 0) continue;
        }
        return frames.size() >= wanted;
    });
    return Json::object({{"frames", Json::array(frames)}, {"strays", Json::array(strays)}});
}

Json empty_pool(State& state, const Request& /*request*/) {
    while (Packet packet = state.receive_pool.value().allocate()) state.held.push_back(std::move(packet));
    return {};
}

Json release(State& state, const Request& request) {
    std::vector<Json> frames;
    for (const Packet& packet : std::exchange(state.held, {})) {
        if (request.has("show")) frames.push_back(describe(*packet, 0));
    }
    free_packets(std::exchange(state.staged, {}));
    return Json::array(frames);
}

// The callback writes `stamp` to each frame's last byte, after moving what was there one back. With `keep`, only that
// many of each burst go on.
Json add_callback(State& state, const Request& request) {
    const bool frees = request.direction() == Direction::rx;
    const auto callback = [frees, stamp = request.number("stamp"),
                           keep = request.number("keep", UINT32_MAX)](std::span<Mbuf*> packets) {
        for (Mbuf* const packet : packets) packet->bytes().rbegin()[1] = std::exchange(packet->bytes().back(), stamp);
        const unsigned kept = std::min<std::size_t>(keep, packets.size());
        if (frees) free_packets(packets.subspan(kept));
        return kept;
    };
    return state.port(request).add_callback(request.direction(), request.number("queue"), callback);
}

unsigned count_ours(RxQueue queue) {
    Burst<32> burst;
    queue.receive(burst);
    unsigned count = 0;
    for (const Mbuf& packet : burst) count += is_ours(packet) ? 1 : 0;
    return count;
}

// Another thread sends each staged packet once the last has come, at any moment of the receiver's falling asleep.
// A lost wake-up leaves the receiver asleep for all its patience, and the answer short.
Json sleep_and_receive(State& state, const Request& request) {
    const RxQueue queue = state.port(request).rx(0);
    Idler idler{{&queue, 1}, {.spin = 0us, .longest_sleep = patience}};
    const detail::FileDescriptor epoll{epoll_create1(0)};
    epoll_event event{.events = request.text("how") == "edge" ? EPOLLIN | EPOLLET : EPOLLIN};
    epoll_ctl(epoll.get(), EPOLL_CTL_ADD, queue.fd(), &event);
    std::vector<Mbuf*> packets = std::exchange(state.staged, {});
    std::atomic<std::size_t> received{0};
    const std::jthread sender{[&, out = state.ports.at(request.number("sender")).tx(0)] {
        std::minstd_rand random{1};
        for (std::size_t i = 0; i < packets.size() && persist([&] { return received == i; }); ++i) {
            for (const auto until = Clock::now() + random() % 40 * 1us; Clock::now() < until;) continue;
            persist([&] { return out.send({&packets[i], 1}) == 1; });
        }
    }};
    unsigned turns = 0;
    for (; received < packets.size(); ++turns) {
        const auto start = Clock::now();
        const unsigned count = count_ours(queue);
        received += count;
        if (request.text("how") == "idler") {
            idler.after_poll(count);
        } else if (received < packets.size() && queue.arm()) {
            epoll_wait(epoll.get(), &event, 1, patience.count());
        }
        if (Clock::now() - start >= patience) break;
    }
    return Json::object({{"received", received.load()}, {"turns", turns}});
}

// Runs an Idler's loop over all queues with no traffic.
Json idle(State& state, const Request& request) {
    const Port& port = state.port(request);
    std::vector<RxQueue> queues;
    for (unsigned queue = 0; queue < *port.config().rx_queues; ++queue) queues.push_back(port.rx(queue));
    Idler idler{queues, {.spin = request.number("spin") * 1us}};
    unsigned turns = 0;
    for (const auto end = Clock::now() + request.number("milliseconds") * 1ms; Clock::now() < end; ++turns) {
        unsigned count = 0;
        for (const RxQueue queue : queues) count += count_ours(queue);
        idler.after_poll(count);
    }
    return turns;
}

Json register_own_memory(State& state, const Request& request) {
    state.registration.reset();
    if (request.number("on") != 0) state.registration.emplace(state.own_memory);
    return {};
}

Json remove_callback(State& state, const Request& request) {
    state.port(request).remove_callback(request.number("id"));
    return {};
}

}  // namespace

Operations traffic_operations() {
    return {
        {"stage", stage},
        {"send", send},
        {"prepare", prepare},
        {"cleanup", [](State& state, const Request& request) { return Json{send_queue(state, request).cleanup()}; }},
        {"in_flight",
         [](State& state, const Request& request) { return Json{send_queue(state, request).in_flight()}; }},
        {"receive", receive},
        {"waiting", [](State& state, const Request& request) { return Json{state.port(request).rx(0).waiting()}; }},
        {"empty_pool", empty_pool},
        {"release", release},
        {"register_own_memory", register_own_memory},
        {"own_memory_returns", [](State& state, const Request&) { return Json{state.own_memory_returns}; }},
        {"add_callback", add_callback},
        {"remove_callback", remove_callback},
        {"sleep_and_receive", sleep_and_receive},
        {"idle", idle},
    };
}

}  // namespace agent
