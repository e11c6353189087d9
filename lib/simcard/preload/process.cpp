#include "preload/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "engine/clock.hpp"
#include "preload/instruction.hpp"
#include "preload/traps.hpp"

namespace simcard {
namespace {

// Valgrind does not keep registers up to date at a faulting instruction, so nothing can be emulated under it.
bool under_valgrind() {
    const char* preloaded = std::getenv("LD_PRELOAD");
    return preloaded != nullptr && std::strstr(preloaded, "vgpreload_core") != nullptr;
}

/// Rewrites the page from which programs convert ticks to the time of day.
void publish(mlx5_ib_clock_info& page) {
    constexpr unsigned shift = 23, counter_bits = 41;
    const std::int64_t monotonic = instant();
    const std::uint32_t sign = page.sign;
    __atomic_store_n(&page.sign, sign | MLX5_IB_CLOCK_INFO_KERNEL_UPDATING, __ATOMIC_SEQ_CST);
    page.nsec = monotonic + board().real_time_offset;
    page.cycles = clock::ticks(monotonic);
    page.shift = shift;
    page.mult = ((std::uint64_t{millisecond} << shift) + model().clock_khz / 2) / model().clock_khz;
    page.mask = (std::uint64_t{1} << counter_bits) - 1;
    page.overflow_period = 300 * second;
    __atomic_store_n(&page.sign, sign + 2, __ATOMIC_SEQ_CST);
}

}  // namespace

bool under_launcher() {
    static const bool attached = [] {
        const InsideCard inside;
        const char* path = std::getenv(board_variable);
        if (path == nullptr) return false;
        try {
            Board::attach(path);
            return true;
        } catch (const millrace::Error& error) {
            logger.error("{}", error.what());
            return false;
        }
    }();
    return attached;
}

Process::Process()
    : can_trap_{can_emulate_instructions && !under_valgrind()},
      kernel_{settings().exact_doorbells && can_trap_, [this] { refresh_clock_pages(); }} {
    if (settings().exact_doorbells && !can_trap_) {
        logger.warning("exact doorbells need an x86-64 process outside valgrind, so this process gets fast ones");
    }
}

// Never destroyed: programs close their devices from exit handlers, and the thread runs to the end. A forked child
// has copies of the rings and not the thread, so it starts afresh.
Process& Process::instance() {
    static std::mutex creation;
    const InsideCard inside;
    const std::lock_guard lock{creation};
    if (existing() == nullptr) {
        static const int registered = pthread_atfork(nullptr, nullptr, [] { instance_ = nullptr; });
        static_cast<void>(registered);
        instance_ = new Process;
    }
    return *existing();
}

// The program gets the reading end of a pipe. It cannot write to that, and the other end shows the last close.
int Process::open_device(unsigned port, int flags) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return -1;
    if ((flags & O_CLOEXEC) == 0) fcntl(ends[0], F_SETFD, 0);
    files_.emplace_back(ends, kernel_.drivers[port]);
    if (!settings().manual && !std::exchange(thread_started_, true)) start_thread();
    return ends[0];
}

Context* Process::context_of(int fd) {
    const auto found = std::ranges::find(files_, file_identity(fd), &OpenFile::identity);
    return found == files_.end() ? nullptr : &found->context;
}

void Process::collect_closed() {
    std::erase_if(files_, [](const OpenFile& file) { return has_hung_up(file.other_end.get()); });
}

void* Process::map(const Context& context, std::size_t length, off_t offset) {
    const std::uint64_t index = offset / page_size(), command = index >> 8 & 0xff;
    Page page{Page::Type::uar, &context.driver.function, static_cast<std::uint32_t>(index >> 16)};
    if (command == MLX5_IB_MMAP_CORE_CLOCK) page.type = Page::Type::clock;
    if (command == MLX5_IB_MMAP_CLOCK_INFO) page.type = Page::Type::clock_info;
    const bool is_uar = page.type == Page::Type::uar;
    if (length != page_size() || (is_uar && (command != mmap_uar_command || !context.has_uar(page.uar)))) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    const bool trapped = is_uar ? page.function->sees_doorbells() : page.type == Page::Type::clock && can_trap_;
    if (trapped)
        catch_faults([](void* address, void* machine_context) {
            return existing() != nullptr && !InsideCard::active() && Lock {
                *existing()
                } -> emulate(address, machine_context);
        });
    void* memory =
        mmap(nullptr, page_size(), trapped ? PROT_NONE : PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return memory;
    pages_[static_cast<std::uint8_t*>(memory)] = page;
    clock_published_ = 0;
    refresh_clock_pages();
    return memory;
}

void Process::note_unmapped(void* start, std::size_t length) {
    auto* first = static_cast<std::uint8_t*>(start);
    length = (length + page_size() - 1) / page_size() * page_size();
    pages_.erase(pages_.lower_bound(first), pages_.lower_bound(first + length));
    if (!DmaMapping::note_unmapped(first, length)) return;
    for (Driver& driver : kernel_.drivers) driver.function.check_mappings();
}

bool Process::emulate(void* address, void* machine_context) {
    const unsigned offset = reinterpret_cast<std::uintptr_t>(address) % page_size();
    const auto found = pages_.find(static_cast<std::uint8_t*>(address) - offset);
    if (found == pages_.end()) return false;
    const Page& page = found->second;
    FaultingMove move{machine_context};
    if (!move.is_known() || move.is_store() != (page.type == Page::Type::uar)) {
        report_violation(page.function->port,
                         "a register page was touched with something other than a plain move; a UAR "
                         "takes stores only, and the clock loads");
        return false;
    }
    if (move.is_store()) {
        const Bytes value = move.finish_store();
        // After a removal, the kernel has put a dummy page in its place.
        if (!board().removed) page.function->store_to_uar(page.uar, offset, value);
        board().card_bell.ring();
    } else {
        std::array<std::uint8_t, 2 * sizeof(clock::Registers)> registers{};
        std::ranges::copy(clock::read_registers(), registers.begin());
        move.finish_load(Bytes{registers}.subspan(std::min<unsigned>(offset, sizeof(clock::Registers))));
    }
    return true;
}

void Process::refresh_clock_pages() {
    const bool due = now() - clock_published_ > second;
    if (!due && can_trap_) return;
    for (const auto& [memory, page] : pages_) {
        if (page.type == Page::Type::clock_info && due) publish(*reinterpret_cast<mlx5_ib_clock_info*>(memory));
        if (page.type != Page::Type::clock || can_trap_) continue;
        const auto words =
            std::bit_cast<std::array<std::uint64_t, sizeof(clock::Registers) / 8>>(clock::read_registers());
        for (const unsigned at : {clock::free_running_offset, clock::real_time_offset})
            __atomic_store_n(reinterpret_cast<std::uint64_t*>(memory + at), words[at / 8], __ATOMIC_RELAXED);
    }
    if (due) clock_published_ = now();
}

void Process::step(std::optional<std::int64_t> nanoseconds) {
    kernel_.after_round();
    nanoseconds ? kernel_.card.advance(*nanoseconds) : kernel_.card.step();
}

// The opener may be pinned to a core that it means to spin on, and expects no signal to go to a thread it does not
// know.
void Process::start_thread() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setaffinity_np(&attributes, sizeof settings().cpus, &settings().cpus);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    const auto body = [](void* card) -> void* {
        const InsideCard inside;
        pthread_setname_np(pthread_self(), "millrace-sim");
        static_cast<Card*>(card)->run();
        return nullptr;
    };
    if (const int error = pthread_create(&thread, &attributes, body, &kernel_.card); error != 0) {
        report_violation(board().ports[0], format("the card's thread did not start: {}", std::strerror(error)));
    }
    pthread_attr_destroy(&attributes);
}

}  // namespace simcard
