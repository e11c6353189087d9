// The send paths against a reader of WQEs that uses rdma-core's layouts, and reads as late as a card may.
#include <infiniband/mlx5dv.h>
#include <sys/mman.h>

#include <deque>
#include <random>

#include <millrace/detail/file_descriptor.hpp>

#include "datapath/simd.hpp"
#include "datapath/tx_burst.hpp"
#include "support/small_eal.hpp"
#include "support/unit.hpp"

using namespace millrace;
using namespace millrace::mlx5;
using Bytes = std::vector<std::uint8_t>;

namespace {

struct Frame {
    Bytes bytes;
    unsigned checksums = 0;
    unsigned mss = 0;
    unsigned header_bytes = 0;  // that TSO repeats
    bool ipv6 = false;          // so that it is all one whether an IP checksum is asked for

    bool operator==(const Frame&) const = default;
};

struct Totals {
    void add(const Frame& frame) {
        packets += 1;
        bytes += frame.bytes.size();
        for (std::size_t cut = frame.header_bytes + frame.mss; frame.mss != 0 && cut < frame.bytes.size();
             cut += frame.mss) {
            packets += 1;
            bytes += frame.header_bytes;
        }
    }

    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;
};

constexpr TxRules pointers{
    .flag_mask = tx_flag::mask, .longest_tso = 65536, .max_segments = 60, .multi_packet = true, .tunnels_with_tso = 1};

class Rig {
public:
    static constexpr unsigned blocks = 64;

    Rig(const TxRules& rules, detail::BurstFunction burst) : burst_{burst} {
        for (PacketPool& pool : pools) {
            regions_.add(
                {reinterpret_cast<std::uintptr_t>(pool.arena().data()), pool.arena().size(), &pool, key_of(pool)});
        }
        for (prm::Cqe& cqe : cqes_) cqe.op_own = prm::Cqe::invalid;
        ring.emplace(TxRingSetup{{cqes_, &cq_record_, blocks - 1},
                                 wqes_,
                                 blocks,
                                 128,
                                 0x1234,
                                 &record_,
                                 &doorbell_,
                                 true,
                                 &regions_,
                                 rules},
                     queue);
        ring->longest_frame = 1518;
        queue.state = &*ring;
    }

    void add_region(std::span<std::byte> memory) {
        regions_.add({reinterpret_cast<std::uintptr_t>(memory.data()), memory.size(), nullptr, 0x2200});
    }
    unsigned send(std::span<Mbuf*> packets) { return burst_(queue, packets.data(), packets.size()); }
    std::uint64_t dropped(DropReason reason) const { return queue.drops[static_cast<unsigned>(reason)].get(); }

    void run_card(unsigned most_wqes = UINT_MAX) {
        for (; most_wqes != 0 && next_ != record_; --most_wqes) {
            const Bytes wqe = fetch();
            const auto& control = *reinterpret_cast<const mlx5_wqe_ctrl_seg*>(wqe.data());
            const std::uint16_t start = std::exchange(next_, next_ + (wqe.size() + 63) / 64);
            CHECK(be32toh(control.opmod_idx_opcode) >> 8 == start && be32toh(control.qpn_ds) >> 8 == 0x1234);
            if (next_ == record_) CHECK(std::memcmp(&doorbell_, &control, 8) == 0);
            if (const unsigned opcode = be32toh(control.opmod_idx_opcode) & 0xff; opcode != MLX5_OPCODE_NOP)
                decode(wqe, opcode);
            if ((control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) == 0) continue;
            cqes_[completions % blocks].wqe_counter = start;
            cqes_[completions % blocks].op_own = completions / blocks & 1;
            ++completions;
        }
    }

    void fail_next_wqe() {
        cqes_[completions % blocks].wqe_counter = std::exchange(next_, 0);
        cqes_[completions % blocks].op_own = MLX5_CQE_REQ_ERR << 4 | (completions / blocks & 1);
        ++completions;
    }

    void finish_sending() {
        for (unsigned i = 0; i < 3; ++i) {
            ring->ask_for_the_rest();
            run_card();
            CHECK(ring->reclaim());
        }
    }

    void drain() {
        finish_sending();
        for (const PacketPool& pool : pools) CHECK_EQ(pool.available(), pool.size());
    }

    PacketPool pools[2]{{unit::eal(), {.packets = 1000, .cache_size = 32}},
                        {unit::eal(), {.packets = 6000, .buffer_bytes = 128 + 90}}};
    QueueSlot queue;
    std::optional<TxRing> ring;
    std::deque<Frame> wire;
    unsigned completions = 0;

private:
    std::uint32_t key_of(const PacketPool& pool) const { return 0x1100 + (&pool - pools); }

    Bytes fetch() const {
        Bytes wqe((std::to_integer<unsigned>(wqes_[next_ % blocks * 64 + 7]) & 0x3f) * 16);
        CHECK(!wqe.empty() && wqe.size() <= 60 * 16);
        for (std::size_t i = 0; i < wqe.size(); ++i)
            wqe[i] = std::to_integer<std::uint8_t>(wqes_[(next_ * 64 + i) % sizeof wqes_]);
        return wqe;
    }

    std::span<const std::uint8_t> follow(const mlx5_wqe_data_seg& data) const {
        const auto* const start = reinterpret_cast<const std::uint8_t*>(be64toh(data.addr));
        const Region region = regions_.find(start, be32toh(data.byte_count))->read();
        CHECK(data.byte_count != 0 && data.lkey == region.key.raw());
        return {start, be32toh(data.byte_count)};
    }

    void decode(const Bytes& wqe, unsigned opcode) {
        mlx5_wqe_eth_seg ethernet{};
        std::memcpy(&ethernet, &wqe[16], 16);
        const bool tagged = be16toh(ethernet.inline_hdr_sz) == 0x8000;
        const unsigned inlined = tagged ? 0 : be16toh(ethernet.inline_hdr_sz);
        CHECK(!tagged || (ring->rules.card_inserts_vlan && opcode == MLX5_OPCODE_SEND));
        const bool multi = opcode == 0x29;
        CHECK(opcode == (ethernet.mss != 0 ? MLX5_OPCODE_TSO : MLX5_OPCODE_SEND) || (multi && inlined == 0));
        const Frame start{
            {&wqe[30], &wqe[30] + inlined}, ethernet.cs_flags, be16toh(ethernet.mss), ethernet.mss != 0 ? inlined : 0};
        if (!multi) wire.push_back(start);
        for (std::size_t at = (30 + inlined + 15) / 16 * 16; at < wqe.size();) {
            const auto& data = *reinterpret_cast<const mlx5_wqe_data_seg*>(&wqe[at]);
            const bool included = (be32toh(data.byte_count) & MLX5_INLINE_SEG) != 0;
            const auto bytes = included ? std::span{&wqe[at + 4], be32toh(data.byte_count) & 0x3ff} : follow(data);
            if (multi) wire.push_back(start);
            wire.back().bytes.insert(wire.back().bytes.end(), bytes.begin(), bytes.end());
            at += included ? (4 + bytes.size() + 15) / 16 * 16 : 16;
        }
        Bytes& last = wire.back().bytes;
        if (tagged) last.insert(last.begin() + 12, {0x81, 0x00, wqe[30], wqe[31]});
        CHECK(ethernet.mss != 0 || inlined >= std::min<std::size_t>(ring->rules.must_inline, last.size()));
    }

    prm::Cqe cqes_[blocks]{};
    alignas(64) std::byte wqes_[blocks * 64]{};
    RegionTable regions_;
    detail::BurstFunction burst_;
    be32 record_ = 0;
    be32 cq_record_ = 0;
    std::uint64_t doorbell_ = 0;
    std::uint16_t next_ = 0;
};

Bytes random_bytes(std::mt19937& random, std::size_t size) {
    Bytes bytes(size);
    std::iota(bytes.begin(), bytes.end(), random());
    return bytes;
}

// How often, in 100, a packet has each oddity.
struct Mixture {
    unsigned second_pool = 0, cloned = 0, chained = 0, checksums = 0, ipv6 = 0, tso = 0, other_tso = 0, tagged = 0;
    unsigned shortest = 18;
};

constexpr Mixture all_at(unsigned share) { return {share, share, share, share, share, share, 100, share}; }

// Those that the vector path has a loop for, and those that it must notice.
constexpr Mixture mixtures[] = {{},
                                all_at(1),
                                all_at(30),
                                {.checksums = 100, .ipv6 = 25},
                                {.checksums = 100, .ipv6 = 100},
                                {.tso = 100, .shortest = 300},
                                {.tso = 100, .other_tso = 5, .shortest = 300},
                                {.tso = 100, .tagged = 100, .shortest = 300},
                                {.tagged = 100},
                                {.checksums = 100, .tagged = 100, .shortest = 300},
                                {.cloned = 100, .shortest = 300}};

Packet random_packet(Rig& rig, std::mt19937& random, const Mixture& mixture, Frame& frame) {
    const auto has = [&](unsigned share) { return random() % 100 < share; };
    const auto asks = [&](unsigned share) { return rig.ring->rules.flag_mask != 0 && has(share); };
    frame = {random_bytes(random, mixture.shortest + random() % (has(50) ? 300 : 1515 - mixture.shortest))};
    Packet packet = rig.pools[has(mixture.second_pool) ? 1 : 0].copy(frame.bytes);
    if (has(mixture.cloned)) packet = rig.pools[1].clone(*packet);
    if (has(mixture.chained)) CHECK(chain(*packet, rig.pools[0].allocate()));
    frame.ipv6 = asks(mixture.ipv6);
    packet->ol_flags |= frame.ipv6 ? tx_flag::ipv6 : tx_flag::ipv4;
    if (asks(mixture.checksums)) {
        packet->ol_flags |=
            (frame.ipv6 ? 0 : tx_flag::ip_checksum) | (has(75) ? tx_flag::tcp_checksum : tx_flag::udp_checksum);
        frame.checksums = (frame.ipv6 ? 0 : MLX5_ETH_WQE_L3_CSUM) | MLX5_ETH_WQE_L4_CSUM;
    }
    if (asks(mixture.tso) && frame.bytes.size() > 192) {
        const bool other = has(mixture.other_tso);
        packet->ol_flags |= tx_flag::tcp_segmentation;
        packet->l2_len = 14;
        packet->l3_len = 20 + (other ? random() % 99 : 0);
        packet->l4_len = 20 + (other ? random() % 41 : 12);
        packet->tso_segsz = frame.mss = other ? 100 + random() % 2 : 100;
        frame.header_bytes = packet->l2_len + packet->l3_len + packet->l4_len;
        frame.checksums |= MLX5_ETH_WQE_L4_CSUM;
    }
    if (asks(mixture.tagged)) {
        const std::uint8_t high = random(), low = random();
        packet->ol_flags |= tx_flag::vlan;
        packet->vlan_tci = high << 8 | low;
        frame.bytes.insert(frame.bytes.begin() + 12, {0x81, 0x00, high, low});
        if (frame.mss != 0) frame.header_bytes += 4;
    }
    return packet;
}

/// Returns the share of the packets, in 100, that took the slow path.
double run_traffic(const TxRules& rules, detail::BurstFunction burst, std::span<const Mixture> in_turn) {
    std::mt19937 random{3};
    Rig rig{rules, burst};
    std::deque<Frame> expected;
    std::vector<Packet> shared;
    Totals sent;
    Burst<64> pending;
    const unsigned rounds = 120 * in_turn.size();
    for (unsigned round = 0; round < rounds || !pending.empty(); ++round) {
        for (unsigned more = round < rounds ? random() % 65 : 0; pending.size() < more;) {
            Packet packet = random_packet(rig, random, in_turn[round / 30 % in_turn.size()], expected.emplace_back());
            sent.add(expected.back());
            if (random() % 200 == 0) shared.push_back(share(*packet));
            CHECK(pending.push(std::move(packet)));
        }
        pending.release(rig.send(pending.packets()));
        rig.run_card(random() % 80);
        if (shared.size() > 5) shared.clear();
    }
    shared.clear();
    rig.drain();
    CHECK_EQ(rig.wire.size(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
        rig.wire[i].ipv6 = expected[i].ipv6;
        if (expected[i].ipv6) rig.wire[i].checksums &= ~MLX5_ETH_WQE_L3_CSUM;
    }
    CHECK(rig.wire == expected);
    CHECK(rig.queue.packets.get() == sent.packets && rig.queue.bytes.get() == sent.bytes);
    return 100.0 * static_cast<double>(rig.queue.slow_path.get()) / static_cast<double>(expected.size());
}

constexpr TxRules changed(auto change, TxRules rules = pointers) { return change(rules), rules; }

constexpr TxRules inserting = changed([](TxRules& rules) { rules.card_inserts_vlan = true; });
constexpr TxRules inlining = changed(
    [](TxRules& rules) {
        rules.inline_limit = 290;
        rules.multi_inline_limit = 268;
    },
    inserting);
constexpr TxRules connectx4 = changed([](TxRules& rules) {
    rules.multi_packet = false;
    rules.must_inline = 18;
});
constexpr TxRules every_kind_of_queue[] = {pointers,
                                           inserting,
                                           inlining,
                                           connectx4,
                                           changed([](TxRules& rules) { rules.flag_mask = 0; }),
                                           changed([](TxRules& rules) { rules.flag_mask = 0; }, inlining),
                                           changed([](TxRules& rules) { rules.multi_packet = false; }, inserting),
                                           changed([](TxRules& rules) { rules.inline_limit = 290; }, connectx4),
                                           changed([](TxRules& rules) { rules.must_inline = 82; }, connectx4)};

std::vector<detail::BurstFunction> paths_for(const TxRules& rules) {
    if (simd::available()) return {send_scalar, vector_send_for(rules)};
    return {send_scalar};
}

std::vector<detail::BurstFunction> pointer_paths() { return paths_for(pointers); }

}  // namespace

TEST(any_mixture_of_packets_leaves_whole_and_in_order_and_is_freed_once) {
    for (const TxRules& rules : every_kind_of_queue) {
        for (const auto burst : paths_for(rules)) run_traffic(rules, burst, mixtures);
    }
}

// With inlining, the packet that meets the ring's end may be left to the scalar code.
TEST(ordinary_variety_stays_off_the_slow_path) {
    constexpr Mixture ordinary[] = {{.cloned = 10, .checksums = 80, .ipv6 = 25, .tagged = 10, .shortest = 300},
                                    {.tso = 100, .shortest = 300},
                                    {.tagged = 100, .shortest = 300},
                                    {.shortest = 60}};
    for (const TxRules& rules : {pointers, inserting, inlining, connectx4}) {
        for (const Mixture& mixture : ordinary) {
            CHECK(run_traffic(rules, send_scalar, {&mixture, 1}) == 100);
            const double slow = simd::available() ? run_traffic(rules, vector_send_for(rules), {&mixture, 1}) : 0;
            CHECK(slow <= (mixture.tso != 0 || rules.inline_limit != 0 ? 5 : 0));
        }
    }
}

TEST(a_failure_counts_as_lost_exactly_what_had_not_left) {
    std::mt19937 random{4};
    for (const TxRules& rules : every_kind_of_queue) {
        Rig rig{rules, paths_for(rules).back()};
        Totals taken, left;
        for (unsigned round = 0; round < 110; ++round) {
            for (unsigned bursts = random() % 8 + 1; bursts != 0; --bursts) {
                rig.run_card();
                Burst<32> burst;
                Frame frames[32];
                for (Frame& frame : frames)
                    CHECK(burst.push(random_packet(rig, random, mixtures[round % std::size(mixtures)], frame)));
                burst.release(rig.send(burst.packets()));
                for (const Frame& frame : std::span{frames}.first(32 - burst.size())) taken.add(frame);
            }
            rig.fail_next_wqe();
            CHECK(!rig.ring->reclaim());
            rig.ring->clear(DropReason::queue_stopped);
            rig.ring->health.recover();
        }
        rig.drain();
        for (const Frame& frame : rig.wire) left.add(frame);
        CHECK(rig.queue.packets.get() == left.packets && rig.queue.bytes.get() == left.bytes);
        CHECK_EQ(rig.dropped(DropReason::queue_error), taken.packets - left.packets);
    }
}

TEST(a_failure_sounds_the_alarm_once) {
    for (const auto burst : pointer_paths()) {
        Rig rig{pointers, burst};
        const detail::FileDescriptor alarm{eventfd(0, EFD_NONBLOCK)};
        rig.ring->health.set_alarm(alarm.get());
        std::mt19937 random{1};
        const auto send_one = [&] {
            Burst<1> one;
            Frame frame;
            CHECK(one.push(random_packet(rig, random, {}, frame)));
            one.release(rig.send(one.packets()));
            return one.empty();
        };
        eventfd_t sounded = 0;
        CHECK(send_one() && eventfd_read(alarm.get(), &sounded) != 0);
        rig.fail_next_wqe();
        CHECK(!send_one() && !send_one());
        CHECK(eventfd_read(alarm.get(), &sounded) == 0 && sounded == 1);
        rig.ring->clear(DropReason::queue_error);
    }
}

TEST(the_block_index_wraps_at_16_bits_and_completions_are_asked_for_sparingly) {
    for (const auto burst : pointer_paths()) {
        Rig rig{pointers, burst};
        for (unsigned i = 0; i < 70000; ++i) {
            Mbuf* packet = rig.pools[0].copy(Bytes(60)).release();
            CHECK_EQ(rig.send({&packet, 1}), 1);
            rig.run_card();
            rig.wire.clear();
        }
        CHECK_EQ(rig.completions, 70000 / (Rig::blocks / 8));
        rig.drain();
    }
}

TEST(a_head_cut_from_its_chain_by_nb_segs_alone_is_sent_and_freed_alone) {
    for (const auto burst : pointer_paths()) {
        Rig rig{pointers, burst};
        for (unsigned place = 0; place < 5; ++place) {
            Mbuf* packets[5];
            for (Mbuf*& packet : packets) packet = rig.pools[0].copy(Bytes(100, 7)).release();
            Packet tail = rig.pools[1].allocate();
            packets[place]->next = tail.get();
            CHECK_EQ(rig.send(packets), 5);
            rig.finish_sending();
            CHECK_EQ(rig.pools[1].available(), rig.pools[1].size() - 1);
            tail.reset();
            rig.drain();
            CHECK(packets[place]->next == nullptr);
        }
        CHECK_EQ(rig.wire.size(), 25);
    }
}

TEST(a_packet_that_the_card_would_choke_on_costs_only_itself) {
    std::byte unregistered[64];
    ExternalBuffer outside{[](void*, void*) {}, nullptr, 0};
    const std::pair<DropReason, std::function<void(Rig&, Mbuf&)>> spoilers[] = {
        {DropReason::too_short, [](Rig&, Mbuf& packet) { CHECK(packet.trim_back(87)); }},
        {DropReason::too_short, [](Rig&, Mbuf& packet) { CHECK(packet.trim_back(100)); }},
        {DropReason::too_long, [](Rig&, Mbuf& packet) { CHECK(packet.append(1419)); }},
        {DropReason::bad_chain, [](Rig&, Mbuf& packet) { packet.nb_segs = 2; }},
        {DropReason::bad_segmentation, [](Rig&, Mbuf& packet) { packet.ol_flags = tx_flag::tcp_segmentation; }},
        {DropReason::unregistered_memory,
         [&](Rig&, Mbuf& packet) { CHECK(packet.attach(unregistered, outside) && packet.append(60)); }},
        {DropReason::too_many_segments, [](Rig& rig, Mbuf& packet) {
             for (unsigned i = 0; i < 58; ++i) CHECK(chain(packet, rig.pools[1].copy(Bytes(1))));
         }}};
    std::vector<std::pair<TxRules, detail::BurstFunction>> queues{{pointers, send_scalar}};
    for (const TxRules& rules : {pointers, inlining, connectx4}) queues.emplace_back(rules, paths_for(rules).back());
    for (const auto& [rules, burst] : queues) {
        for (const auto& [reason, spoil] : spoilers) {
            // What is copied need not be registered, and takes fewer segments.
            if (rules.inline_limit != 0 &&
                (reason == DropReason::unregistered_memory || reason == DropReason::too_many_segments)) {
                continue;
            }
            Rig rig{rules, burst};
            for (unsigned place = 0; place < 5; ++place) {
                Mbuf* packets[5];
                for (Mbuf*& packet : packets) packet = rig.pools[0].copy(Bytes(100, 7)).release();
                spoil(rig, *packets[place]);
                CHECK(refusal_of(*rig.ring, *packets[place]) == reason);
                CHECK_EQ(rig.send(packets), 5);
                rig.drain();
            }
            CHECK(rig.dropped(reason) == 5 && rig.queue.packets.get() == 20);
            CHECK(rig.wire == std::deque<Frame>(20, {Bytes(100, 7)}));
        }
    }
}

TEST(a_region_over_4_gib_is_sent_from_up_to_its_end_and_no_further) {
    constexpr std::size_t size = (std::size_t{1} << 32) + 65536;
    auto* const memory = static_cast<std::byte*>(
        mmap(nullptr, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    CHECK(memory != MAP_FAILED);
    ExternalBuffer external{[](void*, void*) {}, nullptr, 0};
    for (const auto burst : pointer_paths()) {
        for (const std::size_t last : {size - 4096, size}) {
            Rig rig{pointers, burst};
            rig.add_region({memory, size});
            Burst<4> packets;
            // The upper half of one offset and the lower half of another lie outside together.
            for (const std::size_t offset : {std::size_t{0}, size - 131072, size - 65536, last}) {
                Packet packet = rig.pools[0].allocate();
                CHECK(packet->attach({memory + offset, 4096}, external));
                std::fill_n(packet->append(100), 100, packets.size() + 1);
                CHECK(packets.push(std::move(packet)));
            }
            packets.release(rig.send(packets.packets()));
            rig.drain();
            CHECK_EQ(rig.wire.size(), last < size ? 4 : 3);
            if (last < size && burst != send_scalar) CHECK_EQ(rig.queue.slow_path.get(), 0);
            for (unsigned i = 0; i < rig.wire.size(); ++i) CHECK(rig.wire[i].bytes == Bytes(100, i + 1));
        }
    }
    munmap(memory, size + 4096);
}
