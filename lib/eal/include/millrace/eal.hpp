// The environment abstraction layer: the lcores, the memory and the device list of one process.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <millrace/environment.hpp>
#include <millrace/error.hpp>
#include <millrace/lcore.hpp>
#include <millrace/log.hpp>
#include <millrace/pci.hpp>

#pragma GCC visibility push(default)
namespace millrace {

struct LcoreConfig {
    unsigned id = 0;
    std::vector<unsigned> cpus{};  ///< empty for the CPU numbered `id`
};

struct LogRule {
    log::Level level = log::Level::notice;
    std::string pattern = "*";  ///< a glob over component names
};

/// What the EAL's command-line options say, for applications that have no command line to give.
struct EalConfig {
    std::vector<LcoreConfig> lcores{};     ///< empty for one on each CPU of the affinity mask
    std::optional<unsigned> main_lcore{};  ///< the lowest id by default

    std::size_t memory_limit = 0;              ///< bytes in use at once; 0 for no limit
    std::vector<std::size_t> socket_limits{};  ///< the same for each NUMA node
    std::string huge_dir{};                    ///< a hugetlbfs mount to take pages from; none is needed
    bool no_huge = false;                      ///< leave reserved huge pages alone
    bool check_buffers = false;                ///< pools abort at a double free or a foreign buffer, and are slower

    bool no_pci = false;
    std::vector<DeviceRequest> allow{};  ///< if empty, the Eal fills it from the PCIDEVICE_* variables of Kubernetes
    std::vector<DeviceRequest> block{};
    std::vector<DeviceRequest> virtual_devices{};

    std::string file_prefix = "rte";  ///< names this process among others
    bool no_telemetry = false;
    std::vector<LogRule> log_levels{};

    std::vector<std::string> eal_arguments{};  ///< the command line before "--", with the program's name
    std::vector<std::string> app_arguments{};  ///< the words after "--"

    /// Reads a command line and starts nothing. For --help it prints the EAL's options and then `app_help`, for
    /// --version the version, and exits.
    static EalConfig parse(int argc, const char* const* argv, std::string_view app_help = {});
};

/// Memory in use, and the run of pages that it lies in.
struct MemoryZone {
    std::string name;  ///< empty for all the blocks without one in those pages
    const std::byte* start;
    std::size_t bytes;
    int socket;
    const std::byte* first_page;
    std::size_t page_bytes, pages;
};

/// One may exist at a time. The thread that makes it is the main lcore until it destroys it.
///
/// Worker lcores are pinned, and sleep while they have no job. The main thread is pinned only within run_on_main()
/// and run_workers(), so that the threads which an application starts do not inherit a single CPU.
class Eal final : public Environment {
public:
    Eal(int argc, char** argv);
    explicit Eal(const EalConfig& config);
    Eal(const Eal&) = delete;
    Eal& operator=(const Eal&) = delete;
    /// Waits for the jobs that are still running.
    ~Eal();

    /// With the defaults filled in: `lcores` is complete and in order of id.
    const EalConfig& config() const noexcept;
    std::span<const std::string> app_arguments() const noexcept { return config().app_arguments; }

    /// `alignment` is a power of two. With `any_socket`, the main lcore's node is tried first. Safe on any thread.
    Memory allocate(std::size_t bytes, std::size_t alignment = 64, int socket = any_socket);
    /// The same, but where `socket` has too little, another NUMA node gives it, with a warning.
    Memory allocate_near(std::size_t bytes, std::size_t alignment, int socket) override;
    /// As allocate(), with addresses set aside behind it, so that Memory::grow() can take it to `most_bytes`.
    Memory allocate_growing(std::size_t bytes, std::size_t most_bytes, int socket = any_socket);
    /// As allocate(), under a name by which find_zone() returns it for as long as it lives.
    Memory allocate_zone(const std::string& name, std::size_t bytes, std::size_t alignment = 64,
                         int socket = any_socket);
    /// Empty if no zone has that name.
    std::span<std::byte> find_zone(const std::string& name) const;
    /// Bytes allocated and not yet given back.
    std::size_t memory_in_use() const;
    /// Where those are, in order of address.
    std::vector<MemoryZone> memory_zones() const;

    unsigned lcore_count() const noexcept;
    unsigned main_lcore() const noexcept;
    /// The NUMA node of the lcore's first CPU.
    int socket_of(unsigned lcore) const;
    /// The ids of all lcores but the main one. Empty if there is only that.
    std::span<const unsigned> workers() const noexcept;
    /// How many calls run_workers() makes: the size of workers(), but never less than 1.
    unsigned worker_count() const noexcept;

    /// Starts `job` on a worker, which must have been waited for since its last one.
    void launch(unsigned lcore, std::function<void()> job);
    /// Returns once the worker has no job, and throws what the job threw.
    void wait(unsigned lcore);
    /// Waits for every worker, then throws the first exception among them.
    void wait_all();
    /// Runs `job` here and now, pinned to the main lcore's CPUs.
    void run_on_main(const std::function<void()>& job);

    /// Runs `job` on every worker, or on the main lcore if there is none, with indices from 0 to worker_count() - 1.
    /// SIGINT, SIGTERM or an exception in one of them requests a stop. Returns, or throws, when all have returned.
    void run_workers(const std::function<void(unsigned index, std::stop_token)>& job);

    /// Starts a thread that is no lcore, on the CPUs that no lcore has, or failing those on the main lcore's. It
    /// receives no signals. An exception that leaves `body` is logged.
    std::jthread start_control_thread(const std::string& name, std::function<void(std::stop_token)> body) override;
    /// Holds an object that needs this Eal, such as a server, and lets go of it first thing when it ends.
    void keep(std::shared_ptr<void> service);

private:
    struct [[gnu::visibility("hidden")]] State;
    std::unique_ptr<State> state_;
};

}  // namespace millrace
#pragma GCC visibility pop
