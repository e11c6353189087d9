#include <pthread.h>
#include <rte_malloc.h>
#include <rte_memzone.h>
#include <rte_thread.h>

#include <csignal>
#include <future>

#include "plugin.hpp"

namespace millrace::dpdk {

namespace {

/// One block of the heap, or one zone.
struct Block final : detail::MemorySource {
    void release(std::byte* data, std::size_t /*bytes*/) noexcept override {
        zone != nullptr ? void(rte_memzone_free(zone)) : rte_free(data);
    }

    const rte_memzone* zone = nullptr;
};

// DPDK does not say which CPUs it keeps for such threads.
void run_on_control_cpus(std::packaged_task<std::jthread()>& task) {
    using Task = std::packaged_task<std::jthread()>;
#if RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0)
    rte_thread_t thread{};
    const auto run = [](void* work) { return (*static_cast<Task*>(work))(), 0U; };
    const int error = rte_thread_create_control(&thread, "millrace", run, &task);
    if (error == 0) rte_thread_join(thread, nullptr);
#else
    pthread_t thread{};
    const auto run = [](void* work) { return (*static_cast<Task*>(work))(), work; };
    const int error = rte_ctrl_thread_create(&thread, "millrace", nullptr, run, &task);
    if (error == 0) pthread_join(thread, nullptr);
#endif
    if (error != 0) throw Error::from_errno(std::abs(error), "starting a thread", "raise the limit with ulimit -u");
}

class DpdkEnvironment final : public Environment {
    Memory allocate_near(std::size_t bytes, std::size_t alignment, int socket) override {
        const auto block = std::make_shared<Block>();
        for (const int node : {socket, SOCKET_ID_ANY}) {
            if (void* const data = rte_zmalloc_socket("millrace", bytes, alignment, node))
                return {block, static_cast<std::byte*>(data), bytes, node};
        }
        throw Error{ENOMEM, format("DPDK's heap has no room for {} more bytes", bytes),
                    "reserve more huge pages, or raise -m or --socket-limit"};
    }

    // Other devices take a packet's buffer for one range of bus addresses.
    Memory allocate_for_packets(std::size_t bytes, std::size_t alignment, int socket) override {
        if (rte_eal_iova_mode() == RTE_IOVA_VA) return allocate_near(bytes, alignment, socket);
        const auto block = std::make_shared<Block>();
        const std::string name = format("millrace_{}", static_cast<void*>(block.get()));
        for (const int node : {socket, SOCKET_ID_ANY}) {
            block->zone = rte_memzone_reserve_aligned(name.c_str(), bytes, node, RTE_MEMZONE_IOVA_CONTIG, alignment);
            if (block->zone != nullptr) return {block, static_cast<std::byte*>(block->zone->addr), bytes, node};
        }
        throw Error{ENOMEM, format("DPDK's heap has no {} bytes in one physical piece", bytes),
                    "use 1 GB pages or --iova-mode=va, or leave out mprq_en"};
    }

    // A thread inherits its name, CPUs and blocked signals from the one that starts it.
    std::jthread start_control_thread(const std::string& name, std::function<void(std::stop_token)> body) override {
        std::packaged_task<std::jthread()> start{[&] {
            sigset_t all;
            sigfillset(&all);
            for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP}) sigdelset(&all, fault);
            pthread_sigmask(SIG_SETMASK, &all, nullptr);
            pthread_setname_np(pthread_self(), format("mr-{}", name).c_str());
            return std::jthread{std::move(body)};
        }};
        std::future<std::jthread> started = start.get_future();
        run_on_control_cpus(start);
        return started.get();
    }
};

}  // namespace

Environment& environment() { return lasting<DpdkEnvironment>(); }

}  // namespace millrace::dpdk
