// Threads that meet in pools, reference counts, statistics and telemetry. Nothing but the library orders them, so that
// ThreadSanitizer sees any order that it fails to give.
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <filesystem>
#include <thread>

#include <millrace/detail/dump.hpp>
#include <millrace/detail/file_descriptor.hpp>
#include <millrace/devices.hpp>
#include <millrace/ring.hpp>
#include <millrace/telemetry.hpp>

#include "software/drivers.hpp"
#include "support/unit.hpp"

using namespace millrace;

namespace {

constexpr auto unordered = std::memory_order_relaxed;
constexpr unsigned workers = 2;
constexpr const Driver* drivers[] = {&software::ring_driver};

struct RuntimeFolder {
    RuntimeFolder() { setenv("RUNTIME_DIRECTORY", mkdtemp(path), 1); }
    ~RuntimeFolder() { std::filesystem::remove_all(path); }
    char path[24] = "/tmp/millrace-XXXXXX";
};

struct Process {
    explicit Process(bool check_buffers = false) : eal{config(check_buffers)} {}

    static EalConfig config(bool check_buffers) {
        const std::string lcores = format("--lcores=(0-{})@{}", workers, sched_getcpu());
        const char* const words[] = {"test",     lcores.c_str(),     "--no-huge",
                                     "--no-pci", "--vdev=net_ring0", "--vdev=net_ring1"};
        EalConfig parsed = EalConfig::parse(std::size(words), words);
        parsed.check_buffers = check_buffers;
        return parsed;
    }

    /// Each worker repeats `work` until `control` has returned, and at least once while it runs.
    void race(const std::function<void(unsigned worker)>& work, const std::function<void()>& control) {
        std::atomic<unsigned> turns[workers]{};
        std::atomic<bool> over{false};
        for (unsigned worker = 0; worker < workers; ++worker) {
            eal.launch(worker + 1, [&, worker] {
                for (; !over.load(unordered); std::this_thread::yield()) {
                    work(worker);
                    turns[worker].fetch_add(1, unordered);
                }
            });
        }
        std::exception_ptr failure;
        try {
            for (unsigned round = 1; round <= 20; ++round) {
                for (const auto& count : turns) {
                    for (const unsigned seen = count.load(unordered); count.load(unordered) == seen;)
                        std::this_thread::yield();
                }
                control();
            }
        } catch (...) {
            failure = std::current_exception();
        }
        over = true;
        eal.wait_all();
        if (failure) std::rethrow_exception(failure);
    }

    RuntimeFolder folder;
    Eal eal;
    PacketPool pool{eal, {.packets = 512, .buffer_bytes = 256, .cache_size = 16, .name = "shared"}};
};

/// Each worker sends on its queue of a ring port, and receives what the other has sent.
struct Traffic : Process {
    void turn(unsigned worker) {
        Burst<8> burst;
        if (pool.allocate(burst, 4)) {
            for (Mbuf& packet : burst) std::ignore = packet.append(60);
            sent[worker] += port.tx(worker).send(burst);
        }
        burst.clear();
        received[worker] += port.rx(1 - worker).receive(burst);
    }
    void race(const std::function<void()>& control) {
        Process::race([this](unsigned worker) { turn(worker); }, control);
    }

    Devices devices{eal, drivers};
    Port port = devices.start(0, {.pool = pool, .queues = workers});
    std::uint64_t sent[workers]{}, received[workers]{};
};

class Client {
public:
    explicit Client(const RuntimeFolder& folder) {
        sockaddr_un address{AF_UNIX};
        format("{}/dpdk/rte/dpdk_telemetry.v2", folder.path).copy(address.sun_path, sizeof address.sun_path - 1);
        CHECK_EQ(connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
        reply();
    }

    // Not by send and recv, which ThreadSanitizer takes to order the two ends.
    void ask(std::string_view request) const {
        syscall(SYS_sendto, socket_.get(), request.data(), request.size(), 0, nullptr, 0);
    }
    std::string reply() const {
        std::string text(16384, '\0');
        text.resize(std::max(0L, syscall(SYS_recvfrom, socket_.get(), text.data(), text.size(), 0, nullptr, nullptr)));
        return text;
    }

private:
    detail::FileDescriptor socket_{socket(AF_UNIX, SOCK_SEQPACKET, 0)};
};

}  // namespace

TEST(a_pool_is_counted_while_lcores_and_other_threads_use_it) {
    for (const bool checked : {false, true}) {
        Process process{checked};
        const auto churn = [&](unsigned name) {
            Burst<24> burst;
            if (!process.pool.allocate(burst, 7 + 8 * name)) return;
            for (Mbuf& packet : burst) *packet.append(1) = name;
        };
        process.race(churn, [&] {
            std::thread{churn, workers}.join();
            CHECK(process.pool.available() > 0);
        });
        CHECK_EQ(process.pool.available(), process.pool.size());
    }
}

// One thread reads the bytes and lets go. Another lets go last, and the buffer is written again.
TEST(the_last_holder_of_a_buffer_comes_after_all_the_others) {
    for (const char kind : {'s', 'c', 'x'}) {
        Process process;
        Ring<Mbuf*> handed[workers]{Ring<Mbuf*>{64}, Ring<Mbuf*>{64}};
        std::atomic<unsigned> wrong{0}, returned{0};
        std::vector<std::array<std::byte, 8>> memory(20 * 16);
        const auto wipe = [](void* address, void* count) {
            *static_cast<std::byte*>(address) = {};
            static_cast<std::atomic<unsigned>*>(count)->fetch_add(1, unordered);
        };
        std::vector<ExternalBuffer> owners(memory.size(), {wipe, &returned, 0});
        const auto read_and_free = [&](unsigned worker) {
            Burst<64> burst;
            burst.adopt(handed[worker].dequeue_burst(burst.space()));
            for (const Mbuf& packet : burst) wrong.fetch_add(*packet.data() != 1 ? 1 : 0, unordered);
        };
        unsigned made = 0;
        process.race(read_and_free, [&] {
            for (unsigned i = 0; i < 16; ++i, ++made) {
                const Packet packet = process.pool.allocate();
                CHECK(packet && (kind != 'x' || packet->attach(memory[made], owners[made])));
                *packet->append(1) = 1;
                for (Ring<Mbuf*>& ring : handed) {
                    Mbuf* other = (kind == 's' ? share(*packet) : process.pool.clone(*packet)).release();
                    CHECK(other != nullptr && ring.enqueue_bulk({&other, 1}) == 1);
                }
            }
        });
        for (unsigned worker = 0; worker < workers; ++worker) read_and_free(worker);
        CHECK(wrong == 0 && returned == (kind == 'x' ? made : 0));
        CHECK_EQ(process.pool.available(), process.pool.size());
    }
}

TEST(statistics_are_read_and_callbacks_change_under_traffic) {
    Traffic traffic;
    std::uint64_t earlier = 0;
    traffic.race([&] {
        const std::uint64_t now = traffic.port.stats().rx.packets;
        CHECK(now >= std::exchange(earlier, now) && !traffic.port.xstats().empty());
        const auto pass_all = [most = std::make_shared<std::size_t>(8)](auto packets) {
            return std::min(packets.size(), *most);
        };
        traffic.port.remove_callback(traffic.port.add_callback(Direction::rx, 0, pass_all));
        traffic.port.add_callback(Direction::tx, 1, pass_all);
    });
    const PortStats stats = traffic.port.stats();
    CHECK(earlier > 0);
    CHECK_EQ(stats.tx.packets, traffic.sent[0] + traffic.sent[1]);
    CHECK_EQ(stats.rx.packets, traffic.received[0] + traffic.received[1]);
}

TEST(statistics_are_reset_under_traffic) {
    Traffic traffic;
    traffic.race([&] { traffic.port.reset_stats(); });
    CHECK(traffic.port.stats().tx.packets < traffic.sent[0] + traffic.sent[1]);
}

TEST(telemetry_answers_while_ports_pools_and_endpoints_come_and_go) {
    Traffic traffic;
    const Client client{traffic.folder};
    // Each with a word of its answer.
    const std::pair<const char*, const char*> requests[] = {{"/ethdev/stats,0", "ipackets"},
                                                            {"/ethdev/xstats,0", "rx_q1_bytes"},
                                                            {"/ethdev/info,0", "net_ring0"},
                                                            {"/ethdev/stats,1", "stats"},
                                                            {"/ethdev/info,1", "info"},
                                                            {"/ethdev/list", "[0"},
                                                            {"/ethdev/rx_queue,0,1", "used_count"},
                                                            {"/ethdev/tx_queue,1,0", "tx_queue"},
                                                            {"/eal/lcore/usage", "busy_cycles"},
                                                            {"/mempool/list", "shared"},
                                                            {"/mempool/info,shared", "avail"},
                                                            {"/mempool/info,brief", "info"},
                                                            {"/brief", "brief"},
                                                            {"/", "/help"}};
    traffic.race([&] {
        for (const auto& [request, word] : requests) {
            const auto ask = [&, text = request] { client.ask(text), std::this_thread::yield(); };
            ask();
            PacketPool pool{traffic.eal, {.packets = 64, .buffer_bytes = 256, .name = "brief"}};
            const telemetry::Endpoint endpoint{"/brief", "", [&](std::string_view) { return pool.available(); }};
            Port port = traffic.devices.start(1, {.pool = pool});
            ask();
            Port moved = std::move(port);
            moved.stop();
            moved.configure({.pool = pool, .queues = 2});
            traffic.port.reset_stats();
            for (unsigned i = 0; i < 2; ++i) CHECK(client.reply().find(word) != std::string::npos);
        }
    });
}

TEST(dumps_come_and_go_under_traffic_and_restarts) {
    Traffic traffic;
    const telemetry::DumpRequest request;
    traffic.race([&] {
        const Client client{traffic.folder};
        client.ask({reinterpret_cast<const char*>(&request), sizeof request});
        Port port = traffic.devices.start(1, {.pool = traffic.pool});
        CHECK(client.reply() == std::string(1, '\0'));
        port.stop();
    });
    CHECK(traffic.received[0] != 0);
}
