#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>

#include <millrace/clock.hpp>

#include "eal/core_list.hpp"
#include "eal/cpu_set.hpp"
#include "eal/files.hpp"
#include "support/unit.hpp"

using namespace millrace;
using namespace std::chrono_literals;
using detail::CpuSet;
using detail::current_affinity;
using detail::Placement;

namespace {

/// These lcores, all on one CPU, so that the tests run on any machine.
EalConfig on_one_cpu(std::initializer_list<unsigned> ids) {
    EalConfig config{.no_huge = true, .no_pci = true};
    for (const unsigned id : ids) config.lcores.push_back({id, {current_affinity().back()}});
    return config;
}

bool eventually(const std::function<bool()>& condition) {
    for (const auto end = std::chrono::steady_clock::now() + 60s; std::chrono::steady_clock::now() < end;) {
        if (condition()) return true;
        std::this_thread::sleep_for(1ms);
    }
    return false;
}

std::size_t count_in(const char* folder) { return detail::list_folder(folder).size(); }

}  // namespace

TEST(the_default_lcores_are_the_affinity_mask) {
    const Placement pod = Placement::plan({}, {128, 129}, {128, 129});
    CHECK(pod.lcores.size() == 2 && pod.lcores[0].id == 128 && pod.lcores[1].cpus == CpuSet{129});
    const Placement vast = Placement::plan({}, {1023, 1024}, {1023, 1024});
    CHECK(vast.lcores.at(1).id == 1 && vast.lcores[1].cpus == CpuSet{1024});
    CHECK_EQ(Eal{EalConfig{.no_pci = true}}.lcore_count(), current_affinity().size());
}

TEST(lcores_may_leave_the_affinity_mask_but_not_the_cpuset) {
    CHECK(Placement::plan({.lcores = {{2}, {3}}}, {0}, {0, 1, 2, 3}).lcores.at(1).cpus == CpuSet{3});
    CHECK_ERROR(Placement::plan({.lcores = {{0}, {1}, {2}, {128}}}, {128}, {128, 129}),
                "cannot run on CPU 0-2, only on 128-129", "--lcores '(0-3)@(128-129)'");
    CHECK_ERROR(Placement::plan({.lcores = {{0}}, .main_lcore = 1}, {0}, {0, 1}), "main lcore 1", "one of 0");
    CHECK_ERROR(Placement::plan({.lcores = {{0}, {0}}}, {0}, {0}), "twice");
    CHECK_ERROR(Placement::plan({.lcores = {{1024, {0}}}}, {0}, {0}), "up to 1023");
}

TEST(other_threads_are_placed_off_the_polling_cpus) {
    const Placement roomy = Placement::plan({.lcores = {{1}, {2}}}, {0, 1, 2, 3}, {0, 1, 2, 3});
    CHECK(roomy.control == CpuSet{0, 3} && roomy.application == CpuSet{0, 1, 3});
    const Placement full = Placement::plan({.main_lcore = 1}, {0, 1, 2}, {0, 1, 2});
    CHECK(full.control == CpuSet{1} && full.application == CpuSet{0, 1, 2});
}

TEST(threads_started_after_the_eal_are_not_trapped_on_the_main_cpu) {
    const CpuSet all = current_affinity();
    if (all.size() < 2) unit::skip("needs two CPUs");
    Eal eal{on_one_cpu({0})};
    CpuSet application;
    CpuSet control;
    unsigned id = 0;
    std::thread{[&] { application = current_affinity(), id = lcore_id(); }}.join();
    eal.start_control_thread("a-rather-long-thread-name", [&](auto) { control = current_affinity(); }).join();
    CHECK(application == all);
    CHECK_EQ(id, no_lcore);
    CHECK(control == CpuSet(all.begin(), all.end() - 1));
    eal.run_on_main([&] { CHECK(current_affinity() == CpuSet{all.back()}); });
    CHECK(current_affinity() == all);
}

TEST(each_lcore_knows_its_id_and_slot_and_is_pinned) {
    EalConfig config = on_one_cpu({1023, 5, 200});
    config.main_lcore = 200;
    Eal eal{config};
    CHECK(lcore_id() == 200 && detail::lcore_slot() == 1 && eal.main_lcore() == 200);
    std::array<std::string, 2> seen;
    eal.run_workers([&](unsigned index, auto) {
        seen.at(index) =
            format("{} {} {}", lcore_id(), detail::lcore_slot(), detail::format_ranges(current_affinity()));
    });
    CHECK_EQ(seen[0], format("5 0 {}", config.lcores[0].cpus[0]));
    CHECK_EQ(seen[1], format("1023 2 {}", config.lcores[0].cpus[0]));
}

TEST(a_worker_takes_one_job_at_a_time_and_hands_back_its_exception) {
    Eal eal{on_one_cpu({0, 1, 2})};
    eal.launch(1, [] { throw Error{EIO, "from one"}; });
    CHECK_ERROR(eal.launch(1, [] {}), "has a job already");
    CHECK_ERROR(eal.wait(1), "from one");
    CHECK_ERROR(eal.launch(0, [] {}), "not a worker", "1-2");

    bool finished = false;
    eal.launch(1, [&] { eal.wait(1); });
    eal.launch(2, [&] { finished = true; });
    CHECK_ERROR(eal.wait_all(), "cannot wait for itself");
    CHECK(finished);
}

TEST(idle_workers_sleep) {
    Eal eal{on_one_cpu({0, 1})};
    pid_t thread = 0;
    eal.run_workers([&](unsigned, auto) { thread = gettid(); });
    CHECK(eventually([&] {
        return detail::read_line(format("/proc/self/task/{}/stat", thread)).value_or("").find("(lcore-1) S") !=
               std::string::npos;
    }));
}

TEST(a_signal_stops_the_workers_and_its_handler_is_put_back) {
    for (const int number : {SIGINT, SIGTERM}) {
        for (const EalConfig& config : {on_one_cpu({0}), on_one_cpu({0, 1, 2})}) {
            Eal eal{config};
            const auto before = std::signal(number, SIG_IGN);
            std::atomic<unsigned> stopped{0};
            eal.run_workers([&](unsigned index, const std::stop_token& stop) {
                if (index == 0) kill(getpid(), number);
                stopped += eventually([&] { return stop.stop_requested(); }) ? 1 : 0;
            });
            CHECK(std::signal(number, before) == SIG_IGN);
            CHECK_EQ(stopped.load(), config.lcores.size() == 1 ? 1U : 2U);
        }
    }
}

TEST(a_failing_or_busy_worker_stops_the_others) {
    Eal eal{on_one_cpu({0, 1, 2})};
    unsigned stopped = 0;
    const auto job = [&](unsigned index, const std::stop_token& stop) {
        if (index == 1) throw Error{EIO, "broken"};
        stopped += eventually([&] { return stop.stop_requested(); }) ? 1 : 0;
    };
    CHECK_ERROR(eal.run_workers(job), "broken");
    eal.launch(2, [] {});
    CHECK_ERROR(eal.run_workers(job), "lcore 2 has a job already");
    CHECK_EQ(stopped, 2U);
}

TEST(an_eal_leaves_nothing_behind_and_can_be_made_again) {
    const auto cycle = [] {
        Eal eal{on_one_cpu({0, 1, 2})};
        CHECK_ERROR(Eal{on_one_cpu({0})}, "has an Eal already");
        const Memory memory = eal.allocate(100);
        eal.run_workers([](unsigned, auto) {});
        return memory.data();
    };
    cycle();  // a sanitizer starts its own thread along with the first of ours
    const CpuSet affinity = current_affinity();
    const std::size_t threads = count_in("/proc/self/task");
    const std::size_t files = count_in("/proc/self/fd");
    for (int round = 0; round < 20; ++round) {
        unsigned char resident = 0;
        CHECK(mincore(cycle(), 1, &resident) != 0 && errno == ENOMEM);
        CHECK_ERROR(Eal(EalConfig{.huge_dir = "/"}), "not a hugetlbfs mount");
    }
    CHECK(eventually([&] { return count_in("/proc/self/task") <= threads; }));
    CHECK_EQ(count_in("/proc/self/fd"), files);
    CHECK(current_affinity() == affinity && lcore_id() == no_lcore && detail::lcore_slot() == no_lcore);
}

TEST(ticks_agree_with_the_system_clock) {
    using Clock = std::chrono::steady_clock;
    const auto outer_start = Clock::now();
    const std::uint64_t start = ticks();
    const auto inner_start = Clock::now();
    std::this_thread::sleep_for(20ms);
    const auto inner_end = Clock::now();
    const std::uint64_t end = ticks();
    const auto outer_end = Clock::now();
    const std::chrono::duration<double> measured{static_cast<double>(end - start) / ticks_per_second()};
    CHECK(measured > (inner_end - inner_start) * 0.99 && measured < (outer_end - outer_start) * 1.01);
}
