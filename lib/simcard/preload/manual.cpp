// The calls of millrace/sim.h. Under --linux the card is outside the guest, so they go through the mailbox.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <algorithm>

#include "board/by_hand.hpp"
#include "preload/process.hpp"

#pragma GCC visibility push(default)
#include <millrace/sim.h>
#pragma GCC visibility pop

namespace simcard {
namespace {

using by_hand::Mailbox;
using millrace::detail::FileDescriptor;

bool in_guest() {
    static const bool answer = std::getenv(Mailbox::variable) != nullptr;
    return answer;
}

void* map_or_abort(int file, std::size_t size) {
    void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory != MAP_FAILED) return memory;
    logger.error("the card's mailbox cannot be mapped; under --linux, only root can drive the card by hand");
    std::abort();
}

/// `answer` gets as many bytes as the result says.
std::int64_t call_launcher(Mailbox::Call call, unsigned port, Bytes data = {}, unsigned count = 0,
                           std::span<std::uint8_t> answer = {}) {
    static std::mutex threads;
    static const int memory = open(Mailbox::memory_path, O_RDWR | O_CLOEXEC);
    static auto& mailbox = *static_cast<Mailbox*>(map_or_abort(memory, Mailbox::size));
    static const auto* const bell = static_cast<volatile std::uint32_t*>(
        map_or_abort(FileDescriptor{open(Mailbox::bell_path, O_RDWR | O_CLOEXEC)}.get(), page_size()));
    if (data.size() > mailbox.data.size()) return -EINVAL;
    const std::lock_guard lock{threads};
    lockf(memory, F_LOCK, 0);
    mailbox.call = call;
    mailbox.port = port;
    mailbox.length = call == Mailbox::Call::collect ? std::min(answer.size(), mailbox.data.size()) : data.size();
    mailbox.count = count;
    std::ranges::copy(data, mailbox.data.begin());
    std::atomic_thread_fence(std::memory_order_seq_cst);
    std::ignore = std::uint32_t{*bell};
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::int64_t result = mailbox.result;
    if (!answer.empty() && result > 0) std::copy_n(mailbox.data.begin(), result, answer.begin());
    lockf(memory, F_ULOCK, 0);
    return result;
}

void step(const char* call, std::optional<std::int64_t> nanoseconds) {
    const Bytes time = nanoseconds ? Bytes{reinterpret_cast<const std::uint8_t*>(&*nanoseconds), 8} : Bytes{};
    if (in_guest() ? call_launcher(Mailbox::Call::step, 0, time) != 0 : !under_launcher() || !settings().manual) {
        logger.error("{} needs a card that is driven by hand; run the program under millrace-sim --manual", call);
        std::abort();
    }
    if (in_guest()) return;
    Process* process = Process::existing();
    const Process::Lock lock{process != nullptr ? *process : Process::instance()};
    lock->step(nanoseconds);
    by_hand::wait_for_launcher();
}

}  // namespace
}  // namespace simcard

using namespace simcard;

int millrace_sim_inject(unsigned port, const void* frame, size_t length, unsigned count) {
    const Bytes bytes{static_cast<const std::uint8_t*>(frame), frame != nullptr ? length : 0};
    if (in_guest()) return static_cast<int>(call_launcher(Mailbox::Call::inject, port, bytes, count));
    return under_launcher() ? by_hand::inject(port, bytes, count) : -ENODEV;
}

void millrace_sim_step() { step("millrace_sim_step", std::nullopt); }

void millrace_sim_advance(uint64_t nanoseconds) {
    constexpr std::uint64_t a_year = 365ULL * 86400 * second;
    step("millrace_sim_advance", std::min(nanoseconds, a_year));
}

uint64_t millrace_sim_sent(unsigned port) {
    if (in_guest()) return call_launcher(Mailbox::Call::sent, port);
    return under_launcher() ? by_hand::sent(port) : 0;
}

int millrace_sim_collect(unsigned port, void* buffer, size_t size) {
    const std::span room{static_cast<std::uint8_t*>(buffer), size};
    if (in_guest()) return static_cast<int>(call_launcher(Mailbox::Call::collect, port, {}, 0, room));
    return under_launcher() ? by_hand::collect(port, room) : -ENODEV;
}

int millrace_sim_fault(const char* fault) {
    const std::string_view text = fault != nullptr ? fault : "";
    const Bytes bytes{reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
    if (in_guest()) return static_cast<int>(call_launcher(Mailbox::Call::fault, 0, bytes));
    return under_launcher() ? by_hand::add_fault(text) : -ENODEV;
}
