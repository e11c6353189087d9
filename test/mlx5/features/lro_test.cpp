// TCP through LRO, checked by a receiver that knows only the protocol.
#include "../manual_card.hpp"

using namespace manual;

namespace {

constexpr unsigned fin = 0x01, psh = 0x08, ack = 0x10, ece = 0x40;

struct Segment {
    bool ipv6;
    std::uint32_t sequence, acknowledgement;
    unsigned flags, window;
    Frame options, payload;
};

unsigned word_at(const Frame& frame, std::size_t at) {
    return frame[at] << 8 | (at + 1 < frame.size() ? frame[at + 1] : 0);
}

unsigned sum_of(const Frame& frame, std::size_t from, std::size_t to, std::size_t sum = 0) {
    for (; from < to; from += 2) sum += word_at(frame, from);
    return sum % 0xffff;
}

unsigned tcp_sum(const Frame& frame, bool ipv6) {
    return sum_of(frame, ipv6 ? 22 : 26, frame.size(), 6 + frame.size() - (ipv6 ? 54 : 34));
}

Frame encode(const Segment& segment) {
    Frame frame = plain(14);
    frame.resize(12);
    const auto put = [&](std::initializer_list<unsigned> words) {
        for (const unsigned word : words) frame.insert(frame.end(), {std::uint8_t(word >> 8), std::uint8_t(word)});
    };
    const auto seal = [&](std::size_t at, unsigned sum) { frame[at] = ~sum >> 8, frame[at + 1] = ~sum; };
    const unsigned header = 20 + segment.options.size(), length = header + segment.payload.size();
    if (segment.ipv6) {
        put({0x86dd, 0x6000, 0, length, 0x0640, 0x2001, 0xdb8, 0, 0, 0, 0, 0, 1, 0x2001, 0xdb8, 0, 0, 0, 0, 0, 2});
    } else {
        put({0x0800, 0x4500, 20 + length, 0, 0x4000, 0x4006, 0, 0xc612, 1, 0xc612, 2});
        seal(24, sum_of(frame, 14, 34));
    }
    const std::size_t tcp = frame.size();
    put({4000, 80, segment.sequence >> 16, segment.sequence, segment.acknowledgement >> 16, segment.acknowledgement,
         header << 10 | segment.flags, segment.window, 0, 0});
    frame.insert(frame.end(), segment.options.begin(), segment.options.end());
    frame.insert(frame.end(), segment.payload.begin(), segment.payload.end());
    seal(tcp + 16, tcp_sum(frame, segment.ipv6));
    return frame;
}

// Some have changed places, and options and flags come and go. The sequence numbers wrap.
std::vector<Segment> conversation(std::minstd_rand& random, bool ipv6) {
    std::vector<Segment> all;
    Segment next{ipv6, 0xffff0000, 1, ack, 1000, {}, {}};
    while (all.size() < 600) {
        next.sequence += next.payload.size();
        next.acknowledgement += random() % 3;
        next.window = random() % 60000;
        next.flags =
            ack | (random() % 9 == 0 ? psh : 0) | (random() % 40 == 0 ? ece : 0) | (all.size() == 599 ? fin : 0);
        if (random() % 12 == 0) {
            const std::uint8_t time = random();
            next.options = std::array{Frame{}, Frame{1, 1, 8, 10, 0, 0, 0, time, 0, 0, 0, 9},
                                      Frame{1, 1, 5, 10, 0, 0, 0, 1, 0, 0, 0, 2}}[random() % 3];
        }
        next.payload.resize(random() % 4 == 0 ? 7 + random() % 1400 : 1001);
        for (std::uint8_t& byte : next.payload) byte = random() >> 8;
        all.push_back(next);
        if (all.size() > 1 && random() % 25 == 0) std::swap(all.end()[-1], all.end()[-2]);
    }
    return all;
}

// The packet must be the next segments as one, with the last one's acknowledgement, window and push.
void check_merged(const Mbuf& packet, std::span<const Segment>& due, std::size_t longest) {
    const Frame frame = bytes_of(packet);
    Segment whole = due.front();
    const std::size_t headers = (whole.ipv6 ? 74 : 54) + whole.options.size();
    std::size_t count = 1;
    for (; headers + whole.payload.size() < frame.size() && count < due.size(); ++count) {
        const Segment& more = due[count];
        CHECK_EQ(more.sequence, static_cast<std::uint32_t>(whole.sequence + whole.payload.size()));
        CHECK(more.options == whole.options && (whole.flags | psh) == (ack | psh) && (more.flags | psh) == (ack | psh));
        whole.payload.insert(whole.payload.end(), more.payload.begin(), more.payload.end());
        whole.acknowledgement = more.acknowledgement;
        whole.window = more.window;
        whole.flags |= more.flags;
    }
    due = due.subspan(count);
    CHECK(frame.size() <= longest && tcp_sum(frame, whole.ipv6) == 0);
    CHECK(frame == encode(whole));
    CHECK_EQ((packet.ol_flags & rx_flag::lro) != 0, count > 1);
    if (count > 1) CHECK_EQ(static_cast<unsigned>(packet.tso_segsz), (whole.payload.size() + count - 1) / count);
}

void check_conversations(const Arguments& arguments, unsigned longest, bool split) {
    Card card{arguments};
    PortConfig config{
        .pool = card.pool, .rx_descriptors = 512, .rx_offloads = RxOffload::tcp_lro, .max_lro_bytes = longest};
    if (split) config.split = {{card.pool, 128}, {card.pool}};
    if (!has(card.port.info().rx_offloads, RxOffload::tcp_lro))
        return CHECK_ERROR(card.start(config), "lacks", "tcp_lro");
    card.start(config);
    std::minstd_rand random{longest};
    for (const bool ipv6 : {false, true}) {
        const std::vector<Segment> all = conversation(random, ipv6);
        for (std::span<const Segment> rest{all}; !rest.empty();) {
            std::span<const Segment> due = rest.first(std::min<std::size_t>(rest.size(), 1 + random() % 14));
            rest = rest.subspan(due.size());
            std::vector<Frame> frames(due.size());
            std::ranges::transform(due, frames.begin(), encode);
            deliver(frames);
            for (Burst<5> burst; card.port.rx(0).receive(burst) != 0; burst.clear()) {
                for (const Mbuf& packet : burst) check_merged(packet, due, longest);
            }
            CHECK(due.empty());
        }
    }
    const QueueStats counted = card.port.stats().rx;
    CHECK(counted.merged > 200 && counted.packets + counted.merged == 1200);
    card.check_balance();
}

}  // namespace

TEST(lro_keeps_the_bytes_of_a_stream) {
    for (const unsigned longest : {4000, 16384, 65000}) check_conversations({}, longest, false);
}

TEST(lro_does_so_on_a_split_queue) { check_conversations({}, 6000, true); }

TEST(lro_does_so_on_a_striding_queue) {
    if (!has(Card{}.port.info().rx_offloads, RxOffload::tcp_lro)) unit::skip("the card has no LRO");
    for (const unsigned longest : {4000, 30000})
        check_conversations({{"mprq_en", "1"}, {"rxqs_min_mprq", "1"}}, longest, false);
}
