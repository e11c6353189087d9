// What --check-buffers catches, on the card of: millrace-sim --manual --port keep
#include <rte_mbuf.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "command_line.hpp"
#include "mlx5/manual_card.hpp"

using namespace millrace;

namespace {

// The EAL's memory does not pass to a child, so `misuse` starts its own. It announces the buffer that it will abuse.
void check_caught(const std::function<void()>& misuse, std::initializer_list<const char*> words) {
    int status = 0;
    const std::string log = unit::captured_stderr([&] {
        const pid_t child = fork();
        if (child == 0) {
            const rlimit no_core{};
            setrlimit(RLIMIT_CORE, &no_core);
            try {
                misuse();
            } catch (...) {
                _exit(1);
            }
            _exit(0);
        }
        waitpid(child, &status, 0);
    });
    const std::string address = log.substr(0, log.find('\n'));
    bool caught = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT && log.rfind(address) > 0;
    for (const char* word : words) caught = caught && log.find(word) != std::string::npos;
    unit::check(caught, format("status {:#x} after: {}", status, log).c_str(), __FILE__, __LINE__);
}

template <typename T>
T* announced(T* buffer) {
    std::fprintf(stderr, "%p\n", static_cast<void*>(buffer));
    return buffer;
}

struct Pools {
    explicit Pools(const char* device_arguments = "") : command_line{device_arguments} {}

    CommandLine command_line;
    Eal eal{command_line.argc(), command_line.argv()};
    PacketPool first{eal, {.packets = 128, .name = "first"}};
    PacketPool second{eal, {.packets = 128, .name = "second"}};
};

void check_caught_in(const std::function<void(Pools&, Mbuf*)>& misuse, std::initializer_list<const char*> words,
                     const char* device_arguments = "") {
    check_caught(
        [&] {
            Pools pools{device_arguments};
            misuse(pools, announced(pools.first.copy(manual::plain(64)).release()));
        },
        words);
}

void check_caught_in_c(const std::function<void(rte_mempool*, rte_mbuf*)>& misuse,
                       std::initializer_list<const char*> words) {
    check_caught(
        [&] {
            CommandLine command_line;
            rte_eal_init(command_line.argc(), command_line.argv());
            rte_mempool* const pool = rte_pktmbuf_pool_create("in C", 127, 32, 0, 256, SOCKET_ID_ANY);
            misuse(pool, announced(rte_pktmbuf_alloc(pool)));
        },
        words);
}

constexpr const char* twice = "double free of buffer 0";

}  // namespace

TEST(misuse_a_second_free_by_any_route) {
    const std::function<void(Pools&, Mbuf*)> routes[] = {
        [](Pools&, Mbuf* packet) { free_packet(packet); },
        [](Pools&, Mbuf* packet) {
            free_packets({&packet, 1});
        },
        [](Pools& pools, Mbuf* packet) {
            free_packets(std::array{pools.second.allocate().release(), packet});
        },
        [](Pools& pools, Mbuf* packet) { pools.eal.launch(1, [=] { free_packet(packet); }), pools.eal.wait_all(); },
        [](Pools& pools, Mbuf* packet) { std::thread{[&] { pools.first.put(packet); }}.join(); },
        [](Pools& pools, Mbuf* packet) {
            const Packet head = pools.second.allocate();
            std::ignore = chain(*head, Packet{packet});
        }};
    for (const auto& route : routes) {
        check_caught_in([&](Pools& pools, Mbuf* packet) { free_packet(packet), route(pools, packet); },
                        {twice, "'first'"});
    }
    check_caught_in([](Pools&, Mbuf* packet) { free_packets(std::array{packet, packet}); }, {twice, "'first'"});
}

TEST(misuse_a_free_too_many_of_a_shared_or_cloned_packet) {
    check_caught_in(
        [](Pools&, Mbuf* packet) {
            const Packet shared = share(*packet);
            free_packet(packet), free_packet(packet);
        },
        {twice, "'first'"});
    check_caught_in(
        [](Pools& pools, Mbuf* packet) {
            const Packet clone = pools.second.clone(*packet);
            free_packet(packet), free_packet(packet);
        },
        {twice, "'first'"});
}

TEST(misuse_a_foreign_buffer) {
    check_caught_in([](Pools& pools, Mbuf* packet) { pools.second.put(packet); },
                    {"to 'second'", "belongs to 'first'"});
    check_caught_in([](Pools& pools, Mbuf* packet) { pools.first.put(packet->buf_addr); },
                    {"128 bytes into its buffer 0"});
    check_caught(
        [] {
            Pools pools;
            Mbuf copy = *pools.first.allocate();
            free_packet(announced(&copy));
        },
        {"to 'first'", "belongs to no pool"});
}

TEST(misuse_a_free_of_a_packet_that_was_sent) {
    for (const char* path : {"", ",tx_vec_en=0", ",txq_mpw_en=0"}) {
        for (const bool stops : {false, true}) {
            const auto misuse = [&](Pools& pools, Mbuf* packet) {
                Port port = Devices{pools.eal, builtin_drivers()}.start(
                    0, {.pool = pools.second, .rx_descriptors = 32, .tx_offloads = TxOffload::fast_free});
                Burst<32> burst;
                std::ignore = burst.push(Packet{packet});
                while (burst.size() < 32) std::ignore = burst.push(pools.first.copy(manual::plain(64)));
                port.tx(0).send(burst);
                free_packet(packet);
                millrace_sim_step();
                stops ? port.stop() : static_cast<void>(port.tx(0).cleanup({}));
                _exit(0);
            };
            check_caught_in(misuse, {twice, "'first'"}, path);
        }
    }
}

TEST(misuse_through_the_c_interface) {
    const std::function<void(rte_mempool*, rte_mbuf*)> routes[] = {
        [](rte_mempool*, rte_mbuf* packet) { rte_pktmbuf_free(packet); },
        [](rte_mempool*, rte_mbuf* packet) { rte_pktmbuf_free_seg(packet); },
        [](rte_mempool*, rte_mbuf* packet) { rte_pktmbuf_free_bulk(&packet, 1); },
        [](rte_mempool* pool, rte_mbuf* packet) { rte_mempool_put(pool, packet); },
        [](rte_mempool* pool, void* packet) { rte_mempool_put_bulk(pool, &packet, 1); }};
    for (const auto& route : routes) {
        check_caught_in_c([&](rte_mempool* pool, rte_mbuf* packet) { route(pool, packet), route(pool, packet); },
                          {twice, "'in C'"});
    }
    check_caught_in_c(
        [](rte_mempool*, rte_mbuf* packet) {
            rte_mempool_put(rte_pktmbuf_pool_create("other", 7, 0, 0, 256, SOCKET_ID_ANY), packet);
        },
        {"to 'other'", "belongs to 'in C'"});
}
