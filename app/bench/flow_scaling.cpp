// Whether the time and the memory of one flow rule depend on how many there are. Prints one JSON object.
#include <malloc.h>

#include <chrono>
#include <cstdio>
#include <numeric>

#include <millrace/millrace.hpp>

namespace millrace::bench {

namespace {

constexpr unsigned rounds = 5;
constexpr unsigned queues = 4;

// The least time that each batch of rules has taken, since other work on the machine only ever adds to it.
class Timings {
public:
    void measure(unsigned count, const auto& work) {
        least_.resize(count / batch, std::numeric_limits<double>::max());
        for (unsigned first = 0; first < count; first += batch) {
            const auto start = std::chrono::steady_clock::now();
            for (unsigned number = first; number < first + batch; ++number) work(number);
            const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
            least_[first / batch] = std::min(least_[first / batch], taken.count());
        }
    }

    double per_rule() const {
        return std::reduce(least_.begin(), least_.end()) / static_cast<double>(least_.size() * batch);
    }

private:
    static constexpr unsigned batch = 10;
    std::vector<double> least_;
};

struct Cost {
    Timings create;
    Timings destroy;
    double heap_bytes = 0;
};

flow::Rule rule_number(unsigned number, unsigned group) {
    const Ipv4Address address{{10, static_cast<std::uint8_t>(number >> 16), static_cast<std::uint8_t>(number >> 8),
                               static_cast<std::uint8_t>(number)}};
    return {{flow::Ipv4{.destination = address}, flow::Udp{.destination_port = 9999}},
            {flow::Mark{number}, flow::Queue{number % queues}},
            0,
            {.group = group}};
}

double heap_in_use() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
}

void measure(Port& port, unsigned group, unsigned count, Cost& cost) {
    std::vector<flow::Id> ids(count);
    const double heap_before = heap_in_use();
    cost.create.measure(count, [&](unsigned number) { ids[number] = port.create_flow(rule_number(number, group)); });
    cost.heap_bytes = (heap_in_use() - heap_before) / count;
    cost.destroy.measure(count, [&](unsigned number) { port.destroy_flow(ids[number]); });
}

std::string run(Port& port, unsigned group, const std::vector<unsigned>& rule_counts) {
    std::vector<Cost> costs(rule_counts.size());
    for (unsigned round = 0; round < rounds; ++round) {
        for (std::size_t i = 0; i < costs.size(); ++i) measure(port, group, rule_counts[i], costs[i]);
    }
    std::string rows;
    for (std::size_t i = 0; i < costs.size(); ++i) {
        rows += format(R"({}{{"rules": {}, "create_ns": {:.0f}, "destroy_ns": {:.0f}, "heap_bytes": {:.0f}}})",
                       i == 0 ? "" : ", ", rule_counts[i], costs[i].create.per_rule(), costs[i].destroy.per_rule(),
                       costs[i].heap_bytes);
    }
    const Cost &few = costs.front(), &many = costs.back();
    return format(R"("per_rule": [{}], "create_ratio": {:.2f}, "destroy_ratio": {:.2f}, "heap_ratio": {:.2f})", rows,
                  many.create.per_rule() / few.create.per_rule(), many.destroy.per_rule() / few.destroy.per_rule(),
                  many.heap_bytes / few.heap_bytes);
}

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) try {
    using namespace millrace;
    mallopt(M_MXFAST, 0);  // or glibc saves up its merging of small blocks, and one rule pays for thousands
    Eal eal{argc, argv};
    PacketPool pool{eal, {.packets = 1023}};
    Port port = Devices{eal, builtin_drivers()}.start(
        0, {.pool = pool, .queues = bench::queues, .rx_descriptors = 64, .tx_descriptors = 64, .isolated = true});
    const std::string in_root = bench::run(port, 0, {1000, 2000, 5000, 10000});
    std::puts(format(R"({{{}, "in_group_1": {{{}}}}})", in_root, bench::run(port, 1, {1000, 10000, 100000})).c_str());
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
