// limit-attempt [EAL options] -- WHAT COUNT: asks the library for that many, and fails with its error if it refuses.
#include <deque>
#include <map>

#include <millrace/detail/text.hpp>
#include <millrace/millrace.hpp>
#include <millrace/ring.hpp>

#include "telemetry/endpoints.hpp"

extern "C" int rte_log_register(const char* name);

using namespace millrace;

namespace {

struct Rig {
    explicit Rig(Eal& eal) : pool{eal, {.packets = 256}}, port{Devices{eal, builtin_drivers()}.open(0)} {}

    void start(PortConfig config) {
        config.rx_descriptors = config.tx_descriptors = 64;
        port.configure(config);
        port.start();
    }

    /// Fails with the reason if the packet is dropped.
    void send(Packet packet) const {
        Burst<1> burst;
        std::ignore = burst.push(std::move(packet));
        const char* const problem = port.tx(0).prepare(burst.packets()).problem;
        port.tx(0).send(burst);
        if (port.stats().tx.packets == 0) throw Error{EMSGSIZE, "dropped", problem != nullptr ? problem : ""};
    }

    PacketPool pool;
    Port port;
};

Packet chain_of(PacketPool& pool, std::size_t segments) {
    Packet packet;
    for (std::size_t i = 0; i < segments; ++i) {
        Packet head = pool.copy(std::vector<std::uint8_t>(20, 2));
        if (packet && !chain(*head, std::move(packet))) throw Error{E2BIG, "chain() has returned false"};
        packet = std::move(head);
    }
    return packet;
}

void chained(Eal& eal, std::size_t segments) {
    PacketPool pool{eal, {.packets = segments, .buffer_bytes = 192}};
    chain_of(pool, segments);
}

void dma_ranges(Eal& /*eal*/, std::size_t count) {
    std::vector<std::byte> bytes(count);
    std::deque<DmaMemory> ranges;
    for (std::byte& byte : bytes) ranges.emplace_back(std::span{&byte, 1});
}

void sent_segments(Eal& eal, std::size_t count) {
    Rig rig{eal};
    rig.start({rig.pool});
    rig.send(chain_of(rig.pool, count));
}

void tso_header(Eal& eal, std::size_t bytes) {
    Rig rig{eal};
    rig.start({.pool = rig.pool, .tx_offloads = TxOffload::tcp_segmentation | TxOffload::vxlan_segmentation});
    // Only a tunnel's headers add up to a multiple of four. Options do the rest: IPv6's in eights, and TCP's in fours.
    constexpr unsigned inner = 14 + 20 + 8 + 8 + 14, least = inner + 40 + 20;
    const std::uint8_t options = (bytes - least) / 8 * 8, tcp = 20 + (bytes - least - options);
    const auto from = [&](unsigned offset) { return static_cast<std::uint16_t>(bytes + 100 - offset); };
    Packet packet = rig.pool.copy(std::vector<std::uint8_t>(bytes + 100));
    packet->ethernet().type = ether_type::ipv4;
    *packet->data(14) = 0x45;
    *packet->data<be16>(16) = from(14);
    *packet->data(23) = ip_protocol::udp;
    *packet->data<UdpHeader>(34) = {1, 4789, from(34)};
    *packet->data(42) = 0x08;  // VXLAN's flag for a valid id
    *packet->data<be16>(inner - 2) = ether_type::ipv6;
    *packet->data<Ipv6Header>(inner) = {6U << 28, from(inner + 40)};
    *packet->data(inner + 40) = ip_protocol::tcp;
    *packet->data(inner + 41) = options / 8 - 1;
    packet->data<TcpHeader>(inner + 40 + options)->data_offset = tcp / 4 << 4;
    packet->ol_flags = tx_flag::tunnel_vxlan | tx_flag::outer_ipv4 | tx_flag::ipv6 | tx_flag::tcp_segmentation;
    packet->outer_l2_len = 14;
    packet->outer_l3_len = 20;
    packet->l2_len = inner - 34;
    packet->l3_len = 40 + options;
    packet->l4_len = tcp;
    packet->tso_segsz = 50;
    rig.send(std::move(packet));
}

void rss_table(Eal& eal, std::size_t entries) {
    Rig rig{eal};
    rig.start({.pool = rig.pool, .queues = 2, .rss = {.table = std::vector<std::uint16_t>(entries, 1)}});
}

void filter(Eal& eal, std::size_t addresses, std::vector<std::uint16_t> vlans, unsigned queues) {
    Rig rig{eal};
    rig.start({.pool = rig.pool, .queues = queues, .rx_descriptors = 32, .rx_offloads = RxOffload::vlan_filter});
    ReceiveFilter wanted{.vlans = std::move(vlans)};
    for (std::size_t i = 0; i < addresses; ++i)
        wanted.addresses.push_back({{2, 1, 0, 0, static_cast<std::uint8_t>(i >> 8), static_cast<std::uint8_t>(i)}});
    rig.port.set_filter(wanted);
}

void vlans(Eal& eal, std::size_t count) {
    std::vector<std::uint16_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    filter(eal, 0, all, 4);
}

void filter_entries(Eal& eal, std::size_t entries) {
    constexpr std::size_t always = 3;  // its own address, broadcasts and IPv6 multicasts
    std::size_t addresses = 9;
    while (entries % addresses != 0) ++addresses;
    std::vector<std::uint16_t> in_no_block;
    for (std::uint16_t vlan = 0; in_no_block.size() < entries / addresses - 1; ++vlan) {
        if (vlan % 64 != 0) in_no_block.push_back(vlan);
    }
    filter(eal, addresses - always, in_no_block, 1);
}

void rules(Eal& eal, std::size_t count) {
    Rig rig{eal};
    rig.start({.pool = rig.pool, .isolated = true});
    for (std::uint32_t i = 0; i < count; ++i)
        rig.port.create_flow({{flow::Ipv4{.source = std::bit_cast<Ipv4Address>(i)}}, {flow::Drop{}}});
}

// A later rule that leaves n bits of the group's address open falls into n pieces, which is n - 1 more entries.
void multicast_entries(Eal& eal, std::size_t count) {
    Rig rig{eal};
    rig.port.configure({.pool = rig.pool, .isolated = true});
    constexpr MacAddress group{{1}};
    rig.port.create_flow({{flow::Eth{.destination = group}}, {flow::ToKernel{}}});
    for (std::uint16_t type = 0x1000; count != 0; ++type) {
        const std::size_t more = std::min<std::size_t>(count, 39);
        const flow::Eth later{.destination = format("{}/{}", group.to_string(), 47 - more), .type = type};
        rig.port.create_flow({{later}, {flow::Drop{}}, 1});
        count -= more;
    }
}

void encap_bytes(Eal& eal, std::size_t bytes) {
    Rig rig{eal};
    rig.port.configure({.pool = rig.pool});
    std::vector<std::uint8_t> headers = flow::headers({flow::Eth{}, flow::Ipv4{}, flow::Udp{}, flow::Geneve{}});
    headers.resize(bytes);
    rig.port.create_flow({.actions = {flow::Encap{headers}}, .table = {Direction::tx}});
}

void stream_ring(Eal& eal, std::size_t packets) {
    const Rig rig{eal};
    const StreamRing ring{rig.port, {.payload_bytes = 64, .packets = packets}};
}

void ask(std::size_t request_bytes, std::size_t reply_bytes) {
    const std::string text(reply_bytes - std::string_view{R"({"/a":""})"}.size(), 'x');
    const telemetry::Endpoint endpoint{"/a", "", [&](std::string_view) { return telemetry::Value{text}; }};
    const std::string reply = telemetry::reply_to(format("{:x<{}}", "/a,", request_bytes));
    if (reply.size() != reply_bytes) throw Error{E2BIG, reply};
}

void log_types(Eal& /*eal*/, std::size_t count) {
    constexpr std::size_t reserved = 32;
    for (std::size_t type = reserved; type < count; ++type) {
        if (rte_log_register(std::to_string(type).c_str()) < 0) throw Error{ENOMEM, "rte_log_register has failed"};
    }
}

using Count = std::size_t;
const std::map<std::string, void (*)(Eal&, Count)> attempts{
    {"allocation", [](Eal& eal, Count bytes) { eal.allocate(bytes); }},
    {"alignment", [](Eal& eal, Count bytes) { eal.allocate(1, std::bit_ceil(bytes)); }},
    {"ring", [](Eal&, Count capacity) { const Ring<void*> ring{capacity}; }},
    {"element",
     [](Eal& eal, Count bytes) {
         const Mempool pool(eal, {1, bytes});
     }},
    {"private", [](Eal& eal, Count bytes) { const PacketPool pool(eal, {.packets = 1, .private_bytes = bytes}); }},
    {"chain", chained},
    {"dma_ranges", dma_ranges},
    {"sent_segments", sent_segments},
    {"tso_header", tso_header},
    {"rss_table", rss_table},
    {"addresses", [](Eal& eal, Count count) { filter(eal, count, {}, 1); }},
    {"vlans", vlans},
    {"filter_entries", filter_entries},
    {"rules", rules},
    {"multicast_entries", multicast_entries},
    {"encap_bytes", encap_bytes},
    {"stream_ring", stream_ring},
    {"request", [](Eal&, Count bytes) { ask(bytes, 100); }},
    {"reply", [](Eal&, Count bytes) { ask(3, bytes); }},
    {"endpoint", [](Eal&, Count bytes) { const telemetry::Endpoint endpoint(std::string(bytes, '/'), "", {}); }},
    {"log_types", log_types},
};

}  // namespace

int main(int argc, char** argv) try {
    Eal eal{argc, argv};
    const std::vector<std::string>& words = eal.config().app_arguments;
    attempts.at(words.at(0))(eal, detail::parse_number("the count", words.at(1), 0, UINT64_MAX));
} catch (const std::exception& error) {
    log::error("{}", error.what());
    return 1;
}
