// Start-up, lcores and time.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>

#include <millrace/clock.hpp>

#include "runtime.hpp"

__thread int millrace_dpdk_errno = 0;

namespace millrace::dpdk {

namespace {

static_assert(RTE_MAX_LCORE == max_lcores && LCORE_ID_ANY == no_lcore && SOCKET_ID_ANY == any_socket);

struct Lcore {
    bool enabled = false;
    int index = -1;
    int cpu = -1;
    unsigned socket = 0;
    int result = 0;
    std::atomic<bool> running{false};
    std::atomic<bool> registered{false};  // by a thread of the program's own
};

Eal* instance = nullptr;
Lcore lcores[max_lcores];
std::atomic<unsigned> lcore_count = 0;
unsigned main_lcore = 0;

void adopt_lcores() {
    for (const LcoreConfig& each : instance->config().lcores) {
        Lcore& lcore = lcores[each.id];
        lcore.enabled = true;
        lcore.index = static_cast<int>(lcore_count++);
        lcore.cpu = static_cast<int>(each.cpus.front());
        lcore.socket = std::max(instance->socket_of(each.id), 0);
    }
    main_lcore = instance->main_lcore();
}

// DPDK's programs poll on their main thread, and count on its being pinned.
void pin_main_thread() {
    const std::vector<unsigned>& cpus = instance->config().lcores[lcores[main_lcore].index].cpus;
    std::vector<cpu_set_t> set(std::ranges::max(cpus) / CPU_SETSIZE + 1);
    for (const unsigned cpu : cpus) CPU_SET_S(cpu, set.size() * sizeof set[0], set.data());
    if (sched_setaffinity(0, set.size() * sizeof set[0], set.data()) != 0) {
        throw Error::from_errno(errno, "pinning the main lcore", "choose other CPUs with -l");
    }
}

void shut_down() noexcept {
    close_ports();
    delete std::exchange(instance, nullptr);
    for (Lcore& lcore : lcores) lcore.enabled = false;
    lcore_count = 0;
}

bool any_worker_runs() {
    return std::ranges::any_of(lcores, [](const Lcore& lcore) { return lcore.running.load(); });
}

const Lcore* find_lcore(int id) {
    const unsigned wanted = id < 0 ? lcore_id() : id;
    return wanted < max_lcores && lcores[wanted].enabled ? &lcores[wanted] : nullptr;
}

std::vector<int> sockets() {
    std::set<int> nodes{static_cast<int>(lcores[main_lcore].socket)};
    for (int node = 0; node < RTE_MAX_NUMA_NODES; ++node) {
        if (access(format("/sys/devices/system/node/node{}/cpulist", node).c_str(), F_OK) == 0) nodes.insert(node);
    }
    return {nodes.begin(), nodes.end()};
}

}  // namespace

Eal& eal() {
    if (instance == nullptr) throw Error{E_RTE_NO_CONFIG, "the EAL is not running", "call rte_eal_init() first"};
    return *instance;
}

}  // namespace millrace::dpdk

using namespace millrace;
using namespace millrace::dpdk;

int rte_eal_init(int argc, char** argv) {
    return or_minus_one([&] {
        if (instance != nullptr) throw Error{EALREADY, "rte_eal_init() has been called already"};
        instance = new Eal{argc, argv};
        try {
            apply_log_rules(instance->config().log_levels);
            adopt_lcores();
            publish_rings();
            open_ports();
            pin_main_thread();
        } catch (...) {
            shut_down();
            throw;
        }
        if (argc < 1) return 0;
        // The caller steps over this many words, and finds the program's name before its own options.
        const int taken = argc - 1 - static_cast<int>(instance->app_arguments().size());
        argv[taken] = argv[0];
        return taken;
    });
}

int rte_eal_cleanup() {
    if (any_worker_runs()) return -EBUSY;
    shut_down();
    return 0;
}

void rte_exit(int status, const char* pattern, ...) {
    if (status != 0) RTE_LOG(CRIT, EAL, "Error - exiting with code: %d\n  Cause: ", status);
    va_list arguments;
    va_start(arguments, pattern);
    rte_vlog(RTE_LOG_CRIT, RTE_LOGTYPE_EAL, pattern, arguments);
    va_end(arguments);
    if (lcore_id() == main_lcore) rte_eal_cleanup();
    std::exit(status);
}

const char* rte_strerror(int number) {
    if (number == E_RTE_SECONDARY) return "Not possible in a secondary process";
    if (number == E_RTE_NO_CONFIG) return "The EAL is not running";
    thread_local char text[128];
    return strerror_r(number, text, sizeof text);
}

const char* rte_version() { return "Millrace " MILLRACE_VERSION " (DPDK 22.11 interface)"; }
int rte_eal_has_hugepages() { return instance != nullptr && !instance->config().no_huge; }
int rte_eal_has_pci() { return instance != nullptr && !instance->config().no_pci; }

int rte_gettid() {
    thread_local const int id = gettid();
    return id;
}

int rte_thread_register() {
    return or_minus_one([] {
        if (instance == nullptr) throw Error{EINVAL, "the EAL is not running", "call rte_eal_init() first"};
        for (unsigned id = 0; lcore_id() == no_lcore; ++id) {
            if (id == max_lcores) throw Error{ENOMEM, "every lcore id is taken", "unregister some threads"};
            if (lcores[id].enabled || lcores[id].registered.exchange(true)) continue;
            getcpu(nullptr, &lcores[id].socket);
            millrace_lcore_id = id;
            ++lcore_count;
        }
    });
}

void rte_thread_unregister() {
    if (lcore_id() == no_lcore || !lcores[lcore_id()].registered) return;
    if (instance != nullptr) --lcore_count;
    lcores[std::exchange(millrace_lcore_id, no_lcore)].registered = false;
}

unsigned rte_get_main_lcore() { return main_lcore; }
unsigned rte_lcore_count() { return lcore_count; }
int rte_lcore_is_enabled(unsigned lcore) { return lcore < max_lcores && lcores[lcore].enabled; }
int rte_lcore_index(int lcore) { return find_lcore(lcore) != nullptr ? find_lcore(lcore)->index : -1; }
int rte_lcore_to_cpu_id(int lcore) { return find_lcore(lcore) != nullptr ? find_lcore(lcore)->cpu : -1; }
unsigned rte_lcore_to_socket_id(unsigned lcore) { return lcore < max_lcores ? lcores[lcore].socket : SOCKET_ID_ANY; }
unsigned rte_socket_id() { return rte_lcore_to_socket_id(lcore_id()); }
unsigned rte_socket_count() { return sockets().size(); }

int rte_socket_id_by_idx(unsigned index) {
    if (const std::vector<int> all = sockets(); index < all.size()) return all[index];
    rte_errno = EINVAL;
    return -1;
}

unsigned rte_get_next_lcore(unsigned after, int skip_main, int wrap) {
    for (unsigned step = 1; step <= max_lcores; ++step) {
        const unsigned id = wrap != 0 ? (after + step) % max_lcores : after + step;
        if (rte_lcore_is_enabled(id) != 0 && (skip_main == 0 || id != main_lcore)) return id;
    }
    return max_lcores;
}

rte_lcore_state_t rte_eal_get_lcore_state(unsigned worker) {
    return worker < max_lcores && lcores[worker].running ? RUNNING : WAIT;
}

int rte_eal_remote_launch(lcore_function_t* function, void* argument, unsigned worker) {
    if (rte_eal_get_lcore_state(worker) == RUNNING) return -EBUSY;
    return or_errno([&] {
        required(function, "the function to launch");
        eal().wait(worker);
        Lcore& lcore = lcores[worker];
        lcore.running = true;
        eal().launch(worker, [=, &lcore] {
            lcore.result = function(argument);
            lcore.running = false;
        });
    });
}

int rte_eal_mp_remote_launch(lcore_function_t* function, void* argument, rte_rmt_call_main_t call_main) {
    if (any_worker_runs()) return -EBUSY;
    unsigned worker = 0;
    RTE_LCORE_FOREACH_WORKER(worker) {
        if (const int failure = rte_eal_remote_launch(function, argument, worker); failure != 0) return failure;
    }
    if (call_main == CALL_MAIN) lcores[main_lcore].result = function(argument);
    return 0;
}

int rte_eal_wait_lcore(unsigned worker) {
    if (rte_lcore_is_enabled(worker) == 0) return 0;
    return or_errno([&] {
        if (worker != main_lcore) eal().wait(worker);
        return lcores[worker].result;
    });
}

void rte_eal_mp_wait_lcore() {
    or_errno([] { eal().wait_all(); });
}

uint64_t rte_get_tsc_hz() { return ticks_per_second(); }

void rte_delay_us_block(unsigned microseconds) {
    const std::uint64_t start = ticks();
    const auto length = static_cast<std::uint64_t>(__uint128_t{microseconds} * ticks_per_second() / US_PER_S);
    while (ticks() - start < length) rte_pause();
}

void rte_delay_us_sleep(unsigned microseconds) { std::this_thread::sleep_for(std::chrono::microseconds{microseconds}); }
