#include "preload/card.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "engine/clock.hpp"
#include "preload/instruction.hpp"
#include "preload/traps.hpp"

namespace simcard {
namespace {

constexpr unsigned idle_rounds_before_sleep = 200;
/// A fast doorbell wakes nobody, so an idle card looks again after an eighth of the time that it has been idle.
constexpr std::int64_t shortest_sleep = 20 * microsecond, longest_sleep = 10 * millisecond;

// Valgrind does not keep registers up to date at a faulting instruction, so nothing can be emulated under it.
bool under_valgrind() {
    const char* preloaded = std::getenv("LD_PRELOAD");
    return preloaded != nullptr && std::strstr(preloaded, "vgpreload_core") != nullptr;
}

std::uint64_t clock_register() { return htobe64(clock::ticks(now())); }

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

// A mutex is not fair, and the card's thread would take it back at once. So that thread lets waiters go first.
Card::Lock::Lock(Card& card) : card_{card} {
    ++card.waiting_;
    card.mutex_.lock();
    --card.waiting_;
}

Card::Card() : can_trap_{can_emulate_instructions && !under_valgrind()} {
    if (settings().exact_doorbells && !can_trap_) {
        logger.warning("exact doorbells need an x86-64 process outside valgrind, so this process gets fast ones");
    }
    for (Port& port : board().used_ports()) {
        functions_.emplace_back(port, settings().exact_doorbells && can_trap_);
        links_.push_back({port.link_up(), port.flaps});
    }
}

// Never destroyed: programs close their devices from exit handlers, and the thread runs to the end. A forked child
// has copies of the rings and not the thread, so it starts afresh.
Card& Card::instance() {
    static std::mutex creation;
    const InsideCard inside;
    const std::lock_guard lock{creation};
    if (existing() == nullptr) {
        static const int registered = pthread_atfork(nullptr, nullptr, [] { instance_ = nullptr; });
        static_cast<void>(registered);
        instance_ = new Card;
    }
    return *existing();
}

// The program gets the reading end of a pipe. It cannot write to that, and the other end shows the last close.
int Card::open_device(unsigned port, int flags) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return -1;
    if ((flags & O_CLOEXEC) == 0) fcntl(ends[0], F_SETFD, 0);
    files_.emplace_back(ends, functions_[port], next_uid_++);
    if (!settings().manual && !std::exchange(thread_started_, true)) start_thread();
    return ends[0];
}

Context* Card::context_of(int fd) {
    const auto found = std::ranges::find(files_, file_identity(fd), &OpenFile::identity);
    return found == files_.end() ? nullptr : &found->context;
}

void Card::collect_closed() {
    std::erase_if(files_, [](const OpenFile& file) { return has_hung_up(file.other_end.get()); });
}

void* Card::map(const Context& context, std::size_t length, off_t offset) {
    const std::uint64_t index = offset / page_size(), command = index >> 8 & 0xff;
    Page page{Page::Type::uar, &context.function, static_cast<std::uint32_t>(index >> 16)};
    if (command == MLX5_IB_MMAP_CORE_CLOCK) page.type = Page::Type::clock;
    if (command == MLX5_IB_MMAP_CLOCK_INFO) page.type = Page::Type::clock_info;
    const bool is_uar = page.type == Page::Type::uar;
    if (length != page_size() ||
        (is_uar && (command != mmap_uar_command || page.function->lookup(Kind::uar, page.uar) == nullptr))) {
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

void Card::note_unmapped(void* start, std::size_t length) {
    auto* first = static_cast<std::uint8_t*>(start);
    length = (length + page_size() - 1) / page_size() * page_size();
    pages_.erase(pages_.lower_bound(first), pages_.lower_bound(first + length));
    if (!Pinned::note_unmapped(first, length)) return;
    for (Function& function : functions_) function.check_mappings();
}

bool Card::emulate(void* address, void* machine_context) {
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
        page.function->store_to_uar(page.uar, offset, move.finish_store());
        board().card_bell.ring();
    } else {
        const std::uint64_t registers[2]{clock_register(), 0};
        const unsigned within = std::min<unsigned>(offset - clock::register_offset, sizeof registers[0]);
        move.finish_load(bytes_of(registers).subspan(within));
    }
    return true;
}

void Card::refresh_clock_pages() {
    const bool due = now() - clock_published_ > second;
    if (!due && can_trap_) return;
    for (const auto& [memory, page] : pages_) {
        if (page.type == Page::Type::clock_info && due) clock::publish(*reinterpret_cast<mlx5_ib_clock_info*>(memory));
        if (page.type == Page::Type::clock && !can_trap_) {
            __atomic_store_n(reinterpret_cast<std::uint64_t*>(memory + clock::register_offset), clock_register(),
                             __ATOMIC_RELAXED);
        }
    }
    if (due) clock_published_ = now();
}

void Card::announce(unsigned port, ibv_event_type event) {
    for (OpenFile& file : files_) {
        if (file.context.function.port.index == port) file.context.announce(event);
    }
}

void Card::watch_links() {
    for (const Port& port : board().used_ports()) {
        LinkState& known = links_[port.index];
        const LinkState current{port.link_up(), port.flaps};
        // A flap is reported even if it was over before this thread ran.
        if (known.up && (!current.up || current.flaps != known.flaps)) {
            announce(port.index, IBV_EVENT_PORT_ERR);
            known.up = false;
        }
        if (!known.up && current.up) announce(port.index, IBV_EVENT_PORT_ACTIVE);
        known = current;
    }
}

bool Card::round() {
    if (board().removed) {
        if (std::exchange(removal_announced_, true)) return false;
        for (Function& function : functions_) function.flush_completions();
        for (const Port& port : board().used_ports()) announce(port.index, IBV_EVENT_DEVICE_FATAL);
        return false;
    }
    bool busy = false;
    for (Function& function : functions_) {
        if (function.contexts == 0) continue;
        function.start_round();
        busy |= function.send_posted();
    }
    const bool behind = !settings().manual && std::ranges::any_of(functions_, &Function::has_send_backlog);
    for (Function& function : functions_) busy |= function.contexts != 0 && function.receive(behind);
    // By hand, completions wait for the end of the step, so that all its frames can share a compressed session.
    if (!settings().manual) {
        for (Function& function : functions_) busy |= function.write_completions();
    }
    watch_links();
    refresh_clock_pages();
    return busy;
}

void Card::step() {
    while (round()) continue;
    for (Function& function : functions_) function.flush_completions();
    for (Function& function : functions_) function.check_doorbells_rung();
}

void Card::run() {
    const InsideCard inside;
    std::int64_t idle_since = 0;
    for (unsigned idle_rounds = 0;;) {
        const bool sleepy = idle_rounds >= idle_rounds_before_sleep;
        if (sleepy) board().card_bell.listen();
        while (waiting_ != 0) sched_yield();
        mutex_.lock();
        const bool busy = round();
        mutex_.unlock();
        if (busy) {
            idle_rounds = 0;
        } else if (sleepy) {
            board().card_bell.wait(std::clamp((now() - idle_since) / 8, shortest_sleep, longest_sleep));
        } else if (++idle_rounds == idle_rounds_before_sleep) {
            idle_since = now();
        }
    }
}

// The opener may be pinned to a core that it means to spin on, and expects no signal to go to a thread it does not
// know.
void Card::start_thread() {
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
        pthread_setname_np(pthread_self(), "millrace-sim");
        static_cast<Card*>(card)->run();
        return nullptr;
    };
    if (const int error = pthread_create(&thread, &attributes, body, this); error != 0) {
        report_violation(board().ports[0], format("the card's thread did not start: {}", std::strerror(error)));
    }
    pthread_attr_destroy(&attributes);
}

}  // namespace simcard
