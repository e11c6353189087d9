#include <millrace/eal.hpp>

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>

#include <millrace/detail/cpu.hpp>
#include <millrace/detail/text.hpp>

#include "core_list.hpp"
#include "eal_log.hpp"
#include "heap.hpp"
#include "lcores.hpp"

namespace millrace {

/// Lcore slots are per process, so two EALs would hand out the same ones.
class OnlyInstance {
public:
    OnlyInstance() {
        if (taken_.exchange(true))
            throw Error{EALREADY, "this process has an Eal already", "share it, or destroy it first"};
    }
    ~OnlyInstance() { taken_ = false; }

private:
    static inline std::atomic<bool> taken_{false};
};

namespace {

using detail::eal_log;

bool names(const std::vector<DeviceRequest>& requests, const std::string& name) {
    return std::ranges::count(requests, name, &DeviceRequest::name) != 0;
}

/// Kubernetes' SR-IOV device plugin sets PCIDEVICE_<RESOURCE> to a list of addresses, and ..._INFO to JSON.
std::vector<DeviceRequest> devices_of_pod() {
    std::map<std::string_view, std::string_view> variables;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        const auto sides = detail::split(*entry, '=');
        if (sides.size() < 2 || !sides[0].starts_with("PCIDEVICE_") || sides[1].starts_with('{')) continue;
        if (!sides[1].empty()) variables[sides[0]] = sides[1];
    }
    std::vector<DeviceRequest> devices;
    for (const auto& [variable, list] : variables) {
        for (const std::string_view name : detail::split(list, ',')) {
            const auto address = PciAddress::parse(name);
            if (!address) {
                throw Error{EINVAL, format("{} holds '{}', which is no PCI address", variable, name),
                            "name the devices with -a"};
            }
            if (!names(devices, address->to_string())) devices.push_back({address->to_string()});
        }
        eal_log.notice("{} gives this process {}", variable, list);
    }
    return devices;
}

void name_by_address(std::vector<DeviceRequest>& requests) {
    for (DeviceRequest& request : requests) {
        if (const auto address = PciAddress::find(request.name)) request.name = address->to_string();
    }
}

void require_distinct(const std::vector<DeviceRequest>& requests, const char* option) {
    for (const DeviceRequest& request : requests) {
        if (std::ranges::count(requests, request.name, &DeviceRequest::name) == 1) continue;
        throw Error{EINVAL, format("{} names {} twice", option, request.name), "name each device once"};
    }
}

void settle_devices(EalConfig& config) {
    name_by_address(config.allow);
    name_by_address(config.block);
    require_distinct(config.allow, "-a");
    require_distinct(config.block, "-b");
    require_distinct(config.virtual_devices, "--vdev");
    if (!config.allow.empty() && (config.no_pci || !config.block.empty())) {
        throw Error{EINVAL, format("-a and {} cannot be used together", config.no_pci ? "--no-pci" : "-b"),
                    "leave one out"};
    }
    for (const DeviceRequest& request : config.block) {
        // A misspelt name would block nothing, and the port that was to be spared would be taken.
        if (PciAddress::parse(request.name)) continue;
        throw Error{EINVAL, format("-b cannot be '{}'", request.name),
                    "give a card's PCI address, interface or Verbs device; millrace-devbind -s lists them"};
    }
    if (config.no_pci || !config.allow.empty()) return;
    config.allow = devices_of_pod();
    // With all of them blocked, an empty list must not come to mean every device of the host.
    const auto blocked = std::erase_if(config.allow, [&](const auto& each) { return names(config.block, each.name); });
    config.no_pci = blocked != 0 && config.allow.empty();
}

EalConfig settled(EalConfig config) {
    for (const LogRule& rule : config.log_levels) log::set_level(rule.level, rule.pattern);
    settle_devices(config);
    return config;
}

}  // namespace

struct Eal::State {
    explicit State(const EalConfig& wanted)
        : config{settled(wanted)},
          placement{detail::Placement::plan(config, detail::current_affinity(), detail::permitted_cpus())},
          heap{std::make_shared<detail::Heap>(config, host.node_of_cpu(main().cpus.front()), host)},
          main_affinity{placement.application},
          main_identity{main().id, placement.main_slot} {
        config.lcores = placement.lcores;
        config.main_lcore = main().id;
        for (unsigned slot = 0; slot < config.lcores.size(); ++slot) {
            const LcoreConfig& lcore = config.lcores[slot];
            eal_log.debug("lcore {} runs on CPU {}", lcore.id, detail::format_ranges(lcore.cpus));
            if (slot == placement.main_slot) continue;
            workers.try_emplace(lcore.id, lcore, slot);
            worker_ids.push_back(lcore.id);
        }
    }

    const LcoreConfig& main() const { return placement.lcores[placement.main_slot]; }

    detail::Worker& worker(unsigned lcore) {
        if (const auto found = workers.find(lcore); found != workers.end()) return found->second;
        throw Error{EINVAL, format("lcore {} is not a worker", lcore),
                    workers.empty() ? "add one with -l" : format("choose from {}", detail::format_ranges(worker_ids))};
    }

    void require_main(const char* call) const {
        if (lcore_id() == main().id) return;
        throw Error{EPERM, format("{} was called off the main lcore", call), "call it on the thread that made the Eal"};
    }

    OnlyInstance only_instance;
    EalConfig config;
    detail::HostMemory host;
    detail::Placement placement;
    std::shared_ptr<detail::Heap> heap;
    detail::ScopedAffinity main_affinity;
    detail::LcoreIdentity main_identity;
    std::vector<unsigned> worker_ids;
    std::map<unsigned, detail::Worker> workers;
    std::mutex services_mutex;
    std::vector<std::shared_ptr<void>> services;
};

Eal::Eal(int argc, char** argv) : Eal{EalConfig::parse(argc, argv)} {}

Eal::Eal(const EalConfig& config) : state_{std::make_unique<State>(config)} {}

Eal::~Eal() {
    state_->services.clear();
    try {
        wait_all();
    } catch (const std::exception& error) {
        eal_log.write(log::Level::error, error.what());
    } catch (...) {
        eal_log.write(log::Level::error, "a job that was never waited for has failed");
    }
}

const EalConfig& Eal::config() const noexcept { return state_->config; }

Memory Eal::allocate(std::size_t bytes, std::size_t alignment, int socket) {
    return state_->heap->allocate({}, bytes, alignment, socket);
}

Memory Eal::allocate_near(std::size_t bytes, std::size_t alignment, int socket) {
    return state_->heap->allocate_near(bytes, alignment, socket);
}

Memory Eal::allocate_growing(std::size_t bytes, std::size_t most_bytes, int socket) {
    return state_->heap->allocate({}, bytes, detail::cache_line, socket, most_bytes);
}

Memory Eal::allocate_zone(const std::string& name, std::size_t bytes, std::size_t alignment, int socket) {
    if (name.empty()) throw Error{EINVAL, "a zone needs a name", "give one, or use allocate()"};
    return state_->heap->allocate(name, bytes, alignment, socket);
}

std::span<std::byte> Eal::find_zone(const std::string& name) const { return state_->heap->find(name); }

std::size_t Eal::memory_in_use() const { return state_->heap->in_use(); }

std::vector<MemoryZone> Eal::memory_zones() const { return state_->heap->zones(); }

unsigned Eal::lcore_count() const noexcept { return state_->config.lcores.size(); }

unsigned Eal::main_lcore() const noexcept { return state_->main().id; }

int Eal::socket_of(unsigned lcore) const {
    const auto found = std::ranges::find(config().lcores, lcore, &LcoreConfig::id);
    if (found == config().lcores.end()) throw Error{EINVAL, format("there is no lcore {}", lcore), "add it with -l"};
    return state_->host.node_of_cpu(found->cpus.front());
}

std::span<const unsigned> Eal::workers() const noexcept { return state_->worker_ids; }

unsigned Eal::worker_count() const noexcept { return std::max(lcore_count() - 1, 1U); }

void Eal::launch(unsigned lcore, std::function<void()> job) { state_->worker(lcore).launch(std::move(job)); }

void Eal::wait(unsigned lcore) {
    if (const auto failure = state_->worker(lcore).wait()) std::rethrow_exception(failure);
}

void Eal::wait_all() {
    std::exception_ptr first;
    for (auto& [id, worker] : state_->workers) {
        const auto failure = worker.wait();
        if (!first) first = failure;
    }
    if (first) std::rethrow_exception(first);
}

void Eal::run_on_main(const std::function<void()>& job) {
    state_->require_main("run_on_main()");
    const detail::ScopedAffinity pinned{state_->main().cpus};
    job();
}

void Eal::run_workers(const std::function<void(unsigned, std::stop_token)>& job) {
    state_->require_main("run_workers()");
    std::stop_source stop;
    const detail::StopOnSignal on_signal{stop, state_->placement.control};
    if (workers().empty()) return run_on_main([&] { job(0, stop.get_token()); });

    const auto or_else_stop = [&stop](const auto& action) {
        try {
            action();
        } catch (...) {
            stop.request_stop();
            throw;
        }
    };
    unsigned launched = 0;
    try {
        for (; launched < workers().size(); ++launched) {
            launch(workers()[launched], [&, index = launched] { or_else_stop([&] { job(index, stop.get_token()); }); });
        }
    } catch (...) {
        stop.request_stop();
        for (const unsigned lcore : workers().first(launched)) state_->worker(lcore).wait();
        throw;
    }
    wait_all();
}

std::jthread Eal::start_control_thread(const std::string& name, std::function<void(std::stop_token)> body) {
    return detail::start_thread(name, state_->placement.control, std::move(body));
}

void Eal::keep(std::shared_ptr<void> service) {
    const std::lock_guard lock{state_->services_mutex};
    state_->services.push_back(std::move(service));
}

}  // namespace millrace
