// One process under the launcher: its open device files, its mapped pages, and its own kernel and card.
#pragma once

#include <deque>
#include <list>
#include <mutex>

#include "kernel/context.hpp"
#include "kernel/kernel.hpp"

namespace simcard {

/// While one exists on a thread, the hooks pass that thread's calls straight to libc.
class InsideCard {
public:
    InsideCard() : was_inside_{std::exchange(inside_, true)} {}
    InsideCard(const InsideCard&) = delete;
    InsideCard& operator=(const InsideCard&) = delete;
    ~InsideCard() { inside_ = was_inside_; }
    static bool active() { return inside_; }

private:
    [[gnu::tls_model("initial-exec")]] static inline thread_local bool inside_ = false;
    bool was_inside_;
};

/// Attaches to the launcher's board on first use. False in a process that no launcher started.
bool under_launcher();

class Process {
public:
    /// Exclusive use of the card.
    class Lock {
    public:
        explicit Lock(Process& process) : process_{process} { process.kernel_.card.lock(); }
        Lock(const Lock&) = delete;
        Lock& operator=(const Lock&) = delete;
        ~Lock() { process_.kernel_.card.unlock(); }
        Process* operator->() const { return &process_; }

    private:
        InsideCard inside_;
        Process& process_;
    };

    static Process& instance();
    /// Null until the process has opened a device.
    static Process* existing() { return instance_.load(std::memory_order_acquire); }

    int open_device(unsigned port, int flags);
    /// Null if `fd` is not one of the card's device files.
    Context* context_of(int fd);
    /// Frees the contexts whose last descriptor has been closed.
    void collect_closed();

    void* map(const Context& context, std::size_t length, off_t offset);
    void note_unmapped(void* start, std::size_t length);
    /// Completes an access that faulted on one of the card's pages. False if it was not the card's.
    bool emulate(void* address, void* machine_context);

    /// For --manual: works until nothing is left to do.
    /// With a time, it holds the clock and moves it on by that.
    void step(std::optional<std::int64_t> nanoseconds);

private:
    struct OpenFile {
        OpenFile(const int* pipe_ends, Driver& driver)
            : identity{file_identity(pipe_ends[0])}, other_end{pipe_ends[1]}, context{driver} {}

        ino_t identity;
        millrace::detail::FileDescriptor other_end;
        Context context;
    };
    struct Page {
        enum class Type : std::uint8_t { uar, clock, clock_info } type;
        Function* function = nullptr;
        std::uint32_t uar = 0;
    };

    Process();
    void start_thread();
    void refresh_clock_pages();

    static inline std::atomic<Process*> instance_{nullptr};
    const bool can_trap_;
    Kernel kernel_;
    std::list<OpenFile> files_;
    std::map<std::uint8_t*, Page> pages_;
    std::int64_t clock_published_ = 0;
    bool thread_started_ = false;
};

}  // namespace simcard
