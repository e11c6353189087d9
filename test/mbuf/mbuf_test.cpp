#include <numeric>
#include <random>

#include <millrace/detail/dma_listener.hpp>
#include <millrace/packet_pool.hpp>

#include "support/small_eal.hpp"
#include "support/unit.hpp"

using namespace millrace;
using Bytes = std::vector<std::uint8_t>;

namespace {

Bytes counting(std::size_t size, std::uint8_t first = 0) {
    Bytes bytes(size);
    std::iota(bytes.begin(), bytes.end(), first);
    return bytes;
}

Bytes contents(const Mbuf& packet) {
    Bytes bytes(packet.pkt_len + 1);
    bytes.resize(packet.copy_to(bytes));
    return bytes;
}

// Drivers take packets from the pool without looking at them.
void check_all_at_rest(PacketPool& pool) {
    std::vector<Mbuf*> all(pool.size());
    CHECK(pool.get_bulk(std::span{all}));
    for (Mbuf* packet : all) {
        CHECK(packet->refcnt == 1 && packet->nb_segs == 1 && packet->next == nullptr && packet->pool == &pool);
        CHECK(packet->buf_addr == reinterpret_cast<std::byte*>(packet) + pool.buffer_offset());
        CHECK_EQ(packet->buf_len, pool.buffer_bytes());
    }
    pool.put_bulk(std::span<Mbuf* const>{all});
}

void count_call(void* /*address*/, void* calls) { ++*static_cast<unsigned*>(calls); }

}  // namespace

TEST(a_new_packet_is_empty_with_headroom_and_grows_only_within_its_buffer) {
    PacketPool pool{unit::eal(), {.packets = 1, .buffer_bytes = 256, .private_bytes = 8}};
    pool.copy(counting(50))->ol_flags = tx_flag::vlan;
    const Packet packet = pool.allocate();
    CHECK(!pool.allocate());
    CHECK(packet->pkt_len == 0 && packet->ol_flags == 0 && packet->headroom() == 128 && packet->tailroom() == 128);
    CHECK(static_cast<std::byte*>(packet->private_area()) + 8 <= packet->buf_addr);
    CHECK(packet->append(129) == nullptr && packet->prepend(129) == nullptr && !packet->trim_front(1));
    CHECK(packet->append(128) == packet->data() && packet->prepend(128) == packet->buf_addr);
    CHECK(packet->trim_front(6) && packet->trim_back(50) && !packet->trim_back(201));
    CHECK(packet->pkt_len == 200 && packet->data_len == 200 && packet->headroom() == 6);
}

TEST(a_copy_of_any_length_chains_as_needed_and_reads_back_from_any_offset) {
    PacketPool pool{unit::eal(), {.packets = 8, .buffer_bytes = 128 + 50}};
    for (unsigned length = 1; length <= 400; ++length) {
        const Packet packet = pool.copy(counting(length));
        CHECK_EQ(packet->nb_segs, (length + 49) / 50);
        CHECK(contents(*packet) == counting(length));
        Bytes tail(length - length / 3);
        CHECK(packet->copy_to(tail, length / 3) == tail.size() && tail == counting(tail.size(), length / 3));
    }
    CHECK(!pool.copy(counting(401)));
    check_all_at_rest(pool);
}

TEST(a_clone_keeps_the_bytes_alive_and_has_its_own_header) {
    PacketPool pool{unit::eal(), {.packets = 2, .buffer_bytes = 128 + 50}};
    PacketPool headers{unit::eal(), {.packets = 5, .buffer_bytes = 0}};
    Packet original = pool.copy(counting(90));
    original->hash.rss = 77;
    Packet clone = headers.clone(*original);
    Packet second = headers.clone(*clone);
    CHECK(!headers.clone(*original));
    CHECK(clone->trim_front(10) && contents(*original) == counting(90));
    original.reset();
    clone.reset();
    CHECK(pool.available() == 0 && contents(*second) == counting(90) && second->hash.rss == 77);
    second.reset();
    check_all_at_rest(pool);
    check_all_at_rest(headers);
}

TEST(an_external_buffer_is_given_back_once_after_its_last_user) {
    PacketPool pool{unit::eal(), {.packets = 4}};
    std::vector<std::byte> memory(100);
    unsigned calls = 0;
    ExternalBuffer shared{count_call, &calls, 0};
    Packet packet = pool.allocate();
    CHECK(packet->attach(memory, shared) && !packet->attach(memory, shared));
    CHECK(static_cast<void*>(packet->append(100)) == memory.data());
    Packet clone = pool.clone(*packet);
    packet.reset();
    CHECK_EQ(calls, 0);
    clone.reset();
    CHECK(calls == 1 && shared.refcnt == 0);
    check_all_at_rest(pool);
}

TEST(a_count_of_references_stops_at_its_limit) {
    PacketPool pool{unit::eal(), {.packets = 4, .buffer_bytes = 128 + 50}};
    const Packet packet = pool.copy(counting(90));
    packet->next->refcnt = UINT16_MAX;
    CHECK(!share(*packet) && !pool.clone(*packet));
    CHECK_EQ(packet->refcnt, 1);
    packet->next->refcnt = 1;
}

TEST(any_mixture_freed_in_bulk_returns_each_segment_to_its_own_pool) {
    std::mt19937 random{2};
    PacketPool small{unit::eal(), {.packets = 400, .buffer_bytes = 128 + 50, .cache_size = 16}};
    PacketPool large{unit::eal(), {.packets = 400}};
    for (unsigned round = 0; round < 200; ++round) {
        std::vector<Mbuf*> packets{small.copy(counting(20)).release()};
        while (packets.size() < 40) {
            PacketPool& pool = random() % 4 == 0 ? small : large;
            Mbuf& earlier = *packets[random() % packets.size()];
            const unsigned kind = random() % 6;
            Packet made = kind == 0   ? share(earlier)
                          : kind == 1 ? pool.clone(earlier)
                                      : pool.copy(counting(random() % 150 + 1));
            if (kind == 2) CHECK(chain(*made, large.copy(counting(9))));
            packets.push_back(made.release());
        }
        packets.push_back(nullptr);
        std::shuffle(packets.begin(), packets.end(), random);
        free_packets(packets);
        CHECK(small.available() == 400 && large.available() == 400);
    }
    check_all_at_rest(small);
    check_all_at_rest(large);
}

TEST(a_packet_shared_between_threads_is_freed_once) {
    PacketPool pool{unit::eal(), {.packets = 2000, .buffer_bytes = 192, .cache_size = 0}};
    std::vector<Mbuf*> packets(pool.size());
    CHECK(pool.allocate(packets));
    for (Mbuf* packet : packets) CHECK(share(*packet).release() == packet && share(*packet).release() == packet);
    for (const unsigned lcore : unit::eal().workers()) unit::eal().launch(lcore, [&] { free_packets(packets); });
    free_packets(packets);
    unit::eal().wait_all();
    check_all_at_rest(pool);
}

TEST(a_burst_keeps_order_and_frees_what_is_left) {
    PacketPool pool{unit::eal(), {.packets = 8}};
    Packet kept;
    {
        Burst<4> burst;
        for (std::uint8_t i = 0; i < 4; ++i) CHECK(burst.push(pool.copy(counting(1, i))));
        CHECK(!burst.push(pool.allocate()) && !pool.allocate(burst, 1));
        kept = burst.take(2);
        CHECK(burst.push(pool.copy(counting(1, 9))));
        Bytes order;
        for (const Mbuf& packet : burst) order.push_back(*packet.data());
        CHECK(order == Bytes{0, 1, 3, 9} && *kept->data() == 2);
    }
    CHECK_EQ(pool.available(), 7);
}

TEST(drivers_hear_of_all_packet_memory_and_a_refusal_leaves_none_mapped) {
    struct Listener final : detail::DmaListener {
        std::vector<const DmaMemory*> mapped;
        std::size_t room = 2;
        void map(const DmaMemory& memory) override {
            if (mapped.size() == room) throw Error{ENOMEM, "full"};
            mapped.push_back(&memory);
        }
        void unmap(const DmaMemory& memory) noexcept override { std::erase(mapped, &memory); }
    } roomy, tight;
    roomy.room = 9;
    PacketPool pool{unit::eal(), {.packets = 4}};
    detail::add_dma_listener(roomy);
    detail::add_dma_listener(tight);
    std::byte bytes[2];
    {
        const DmaMemory first{{bytes, 1}};
        CHECK_ERROR(DmaMemory({bytes + 1, 1}), "full");
        CHECK(roomy.mapped.size() == 2 && roomy.mapped[0]->pool() == &pool && roomy.mapped[1] == &first);
    }
    CHECK_EQ(tight.mapped.size(), 1);
    detail::remove_dma_listener(roomy);
    detail::remove_dma_listener(tight);
    CHECK(roomy.mapped.empty());
}

TEST(mac_addresses_are_read_whole_or_refused) {
    CHECK_EQ(MacAddress::parse("02:aB:0:00:10:ff").to_string(), "02:AB:00:00:10:FF");
    CHECK(MacAddress::parse("ff-ff-ff-ff-ff-ff") == MacAddress::broadcast());
    for (const char* bad :
         {"", "02:00:00:00:00", "02:00:00:00:00:01:02", "02:00:00:00:00:100", "0g:00:00:00:00:01", "2::0:0:0:1"}) {
        CHECK_ERROR(MacAddress::parse(bad), "not a MAC address");
    }
    CHECK_ERROR(PacketPool(unit::eal(), {.buffer_bytes = 65536}), "65535");
}

TEST(a_burst_is_filtered_and_split_as_a_vector_would_be) {
    static_assert(std::ranges::random_access_range<Burst<4>> && std::ranges::sized_range<const Burst<4>>);
    const auto lengths = [](const auto& burst) {
        std::vector<unsigned> all;
        std::ranges::transform(burst, std::back_inserter(all), &Mbuf::pkt_len);
        return all;
    };
    PacketPool pool{unit::eal(), {.packets = 64}};
    std::mt19937 random{5};
    for (unsigned round = 0; round < 200; ++round) {
        Burst<16> burst;
        Burst<4> odd;
        for (unsigned count = 1 + random() % 16; burst.size() < count;)
            CHECK(burst.push(pool.copy(counting(1 + random() % 99))));
        if (round % 2 == 0) burst.take();
        std::vector<unsigned> kept = lengths(burst), moved;
        CHECK_EQ(burst.erase_if([](const Mbuf& packet) { return packet.pkt_len % 3 == 0; }),
                 std::erase_if(kept, [](unsigned length) { return length % 3 == 0; }));
        std::erase_if(kept, [&](unsigned length) {
            return length % 2 == 1 && moved.size() < 4 && moved.emplace_back(length) != 0;
        });
        CHECK_EQ(burst.partition([](const Mbuf& packet) { return packet.pkt_len % 2 == 1; }, odd), moved.size());
        CHECK(lengths(burst) == kept && lengths(odd) == moved);
        CHECK_EQ(pool.available(), pool.size() - kept.size() - moved.size());
    }
}
