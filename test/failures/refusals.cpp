// The program's own definitions come before those of any library, so rdma-core's requests pass here too.
#include "refusals.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <millrace/sim.h>

#include <algorithm>

#include <millrace/detail/driver.hpp>
#include <millrace/detail/text.hpp>
#include <millrace/eal.hpp>

#include "board/board.hpp"

namespace refusals {

namespace {

thread_local Plan plan{};
thread_local unsigned requests = 0;
thread_local Outcome outcome;
// Above 0 within a call that was let through, where the simulated card does the kernel's work.
thread_local unsigned depth = 0;

void* calls[64];
int call_count = 0;
std::uint64_t struck_before = 0;
std::atomic<std::int64_t> heap_blocks{0}, mapped_bytes{0};

struct Deeper {
    Deeper() noexcept { ++depth; }
    ~Deeper() { --depth; }
};

bool passes_through(std::span<void* const> stack, std::string_view library) {
    struct Search {
        std::span<void* const> stack;
        std::string_view library;
    } search{stack, library};
    const auto visit = [](dl_phdr_info* module, std::size_t, void* data) -> int {
        const auto& [stack, library] = *static_cast<Search*>(data);
        if (std::string_view{module->dlpi_name}.find(library) == std::string_view::npos) return 0;
        for (const auto& segment : std::span{module->dlpi_phdr, module->dlpi_phnum}) {
            for (void* call : stack) {
                if (reinterpret_cast<std::uintptr_t>(call) - module->dlpi_addr - segment.p_vaddr < segment.p_memsz)
                    return 1;
            }
        }
        return 0;
    };
    return dl_iterate_phdr(visit, &search) != 0;
}

bool refuses(Kind kind, int error) {
    if (plan.request == 0 || kind != plan.kind || depth != 0 || ++requests < plan.request) return false;
    if (outcome.request != 0 && !plan.lasting) return false;
    const Deeper deeper;
    void* frames[std::size(calls)];
    const std::span stack{frames, static_cast<std::size_t>(backtrace(frames, std::size(frames)))};
    if (passes_through(stack, "libmillrace-sim")) return false;
    if (outcome.request == 0) {
        const bool theirs = passes_through(stack, "libibverbs") || passes_through(stack, "libmlx5");
        outcome = {requests, theirs ? 0 : error};
        call_count = std::ranges::copy(stack, calls).out - calls;
    }
    errno = error;
    return true;
}

simcard::Board& board() {
    if (simcard::Board::instance != nullptr) return simcard::board();
    const char* const path = std::getenv(simcard::board_variable);
    if (path == nullptr) throw std::runtime_error{"run this program under millrace-sim --manual --port keep"};
    simcard::Board::attach(path);
    // The first call of each maps something.
    backtrace(calls, 1);
    millrace_sim_sent(0);
    return simcard::board();
}

std::uint64_t card_refusals() {
    return board().faults.struck(simcard::Fault::command) + board().faults.struck(simcard::Fault::registration);
}

template <typename Result, typename... Arguments>
Result pass_on(void* function, Arguments... arguments) {
    const Deeper deeper;
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

void* map(void* function, void* address, std::size_t bytes, int rights, int flags, int fd, long offset) {
    void* const failed = reinterpret_cast<void*>(-1);
    if (refuses(Kind::kernel, ENOMEM)) return failed;
    void* const mapped = pass_on<void*>(function, address, bytes, rights, flags, fd, offset);
    if (mapped != failed && depth == 0) mapped_bytes += bytes;
    return mapped;
}

}  // namespace

void begin(const Plan& wanted) {
    struck_before = card_refusals();
    if (wanted.kind == Kind::command || wanted.kind == Kind::registration) {
        const char* const name = wanted.kind == Kind::command ? "command" : "registration";
        millrace_sim_fault(millrace::format("{}@{}{}", name, wanted.request, wanted.lasting ? ",every=1" : "").c_str());
    }
    requests = call_count = 0;
    outcome = {};
    plan = wanted;
}

Outcome end() {
    const unsigned request = std::exchange(plan.request, 0);
    board().faults.clear();
    return card_refusals() != struck_before ? Outcome{request} : outcome;
}

std::string last_calls() {
    const std::unique_ptr<char*, void (*)(void*)> names{backtrace_symbols(calls, call_count), std::free};
    std::string text;
    for (const char* name : std::span{names.get(), std::min<std::size_t>(call_count, 12)})
        text += millrace::format("\n    {}", name);
    return text;
}

#if defined(__SANITIZE_ADDRESS__)
extern "C" std::size_t __sanitizer_get_current_allocated_bytes();
std::int64_t heap_in_use() { return __sanitizer_get_current_allocated_bytes(); }
#else
std::int64_t heap_in_use() { return heap_blocks; }
#endif

std::map<std::string, std::int64_t> holdings() {
    std::map<std::string, std::int64_t> held;
    for (std::size_t kind = 0; kind < simcard::kind_names.size(); ++kind)
        held[std::string{simcard::kind_names[kind]}] = static_cast<std::uint64_t>(board().alive[kind]);
    held["descriptors"] = std::ssize(millrace::detail::list_folder("/proc/self/fd"));
    held["mapped bytes"] = mapped_bytes;
    return held;
}

// Each has a name of its own and the library's as a label, so that it need not match the library's declaration.
#define REPLACE(Result, name, parameters)             \
    Result replaced_##name parameters __asm__(#name); \
    Result replaced_##name parameters
#define NEXT(name)                                         \
    ([] {                                                  \
        static void* const next = dlsym(RTLD_NEXT, #name); \
        return next;                                       \
    }())
#define REFUSABLE(Result, name, parameters, error, failure, ...)                                    \
    REPLACE(Result, name, parameters) {                                                             \
        return refuses(Kind::kernel, error) ? (failure) : pass_on<Result>(NEXT(name), __VA_ARGS__); \
    }

REFUSABLE(int, ioctl, (int fd, unsigned long request, void* data), ENOMEM, -1, fd, request, data)
REFUSABLE(int, open, (const char* path, int flags, unsigned mode), EMFILE, -1, path, flags, mode)
REFUSABLE(int, open64, (const char* path, int flags, unsigned mode), EMFILE, -1, path, flags, mode)
REFUSABLE(void*, fopen64, (const char* path, const char* mode), EMFILE, nullptr, path, mode)
REFUSABLE(void*, opendir, (const char* path), EMFILE, nullptr, path)
REFUSABLE(int, socket, (int domain, int type, int protocol), EMFILE, -1, domain, type, protocol)
REFUSABLE(int, eventfd, (unsigned count, int flags), EMFILE, -1, count, flags)
REFUSABLE(unsigned, if_nametoindex, (const char* name), EMFILE, 0, name)
REFUSABLE(int, setsockopt, (int fd, int level, int name, void* value, unsigned size), ENOBUFS, -1, fd, level, name,
          value, size)
REFUSABLE(int, pthread_create, (void* thread, void* settings, void* body, void* data), EAGAIN, EAGAIN, thread, settings,
          body, data)

REPLACE(void*, mmap, (void* address, std::size_t bytes, int rights, int flags, int fd, long offset)) {
    return map(NEXT(mmap), address, bytes, rights, flags, fd, offset);
}
REPLACE(void*, mmap64, (void* address, std::size_t bytes, int rights, int flags, int fd, long offset)) {
    return map(NEXT(mmap64), address, bytes, rights, flags, fd, offset);
}
REPLACE(int, munmap, (void* address, std::size_t bytes)) {
    if (depth == 0) mapped_bytes -= bytes;
    return pass_on<int>(NEXT(munmap), address, bytes);
}

// More than any host has, so that the error is the EAL's own.
static std::size_t maybe_too_many(std::size_t bytes) { return refuses(Kind::eal_memory, ENOMEM) ? 1ULL << 45 : bytes; }

#define WRAP(Result, symbol, parameters)                       \
    Result real##symbol parameters __asm__("__real_" #symbol); \
    REPLACE(Result, __wrap_##symbol, parameters)

using namespace millrace;

WRAP(Memory, _ZN8millrace3Eal8allocateEmmi, (Eal * eal, std::size_t bytes, std::size_t alignment, int socket)) {
    return real_ZN8millrace3Eal8allocateEmmi(eal, maybe_too_many(bytes), alignment, socket);
}

// The driver's calls are virtual, which the linker cannot wrap.
WRAP(std::unique_ptr<detail::Adapter>, _ZN8millrace4mlx55probeERNS_11EnvironmentERKNS_9PciDeviceERKNS_13DeviceRequestE,
     (Environment & environment, const PciDevice& device, const DeviceRequest& request)) {
    static struct Refusing final : Environment {
        Memory allocate_near(std::size_t bytes, std::size_t alignment, int socket) override {
            return real->allocate_near(maybe_too_many(bytes), alignment, socket);
        }
        std::jthread start_control_thread(const std::string& name, std::function<void(std::stop_token)> body) override {
            return real->start_control_thread(name, std::move(body));
        }
        Environment* real;
    } refusing;
    refusing.real = &environment;
    return real_ZN8millrace4mlx55probeERNS_11EnvironmentERKNS_9PciDeviceERKNS_13DeviceRequestE(refusing, device,
                                                                                               request);
}

#if defined(__SANITIZE_ADDRESS__)
// The sanitizer must keep malloc, so only operator new is refused. These are its plain and its aligned form.
REPLACE(void*, _Znwm, (std::size_t bytes)) {
    if (refuses(Kind::heap, ENOMEM)) throw std::bad_alloc{};
    return pass_on<void*>(NEXT(_Znwm), bytes);
}
REPLACE(void*, _ZnwmSt11align_val_t, (std::size_t bytes, std::size_t alignment)) {
    if (refuses(Kind::heap, ENOMEM)) throw std::bad_alloc{};
    return pass_on<void*>(NEXT(_ZnwmSt11align_val_t), bytes, alignment);
}
#else
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void __libc_free(void*);
}

static void* counted(void* block) {
    heap_blocks += block != nullptr ? 1 : 0;
    return block;
}

REPLACE(void*, malloc, (std::size_t bytes)) {
    return refuses(Kind::heap, ENOMEM) ? nullptr : counted(__libc_malloc(bytes));
}
REPLACE(void*, calloc, (std::size_t count, std::size_t bytes)) {
    return refuses(Kind::heap, ENOMEM) ? nullptr : counted(__libc_calloc(count, bytes));
}
REPLACE(void*, realloc, (void* block, std::size_t bytes)) {
    if (block == nullptr) return replaced_malloc(bytes);
    return refuses(Kind::heap, ENOMEM) ? nullptr : __libc_realloc(block, bytes);
}
REPLACE(void*, aligned_alloc, (std::size_t alignment, std::size_t bytes)) {
    return refuses(Kind::heap, ENOMEM) ? nullptr : counted(__libc_memalign(alignment, bytes));
}
REPLACE(int, posix_memalign, (void** block, std::size_t alignment, std::size_t bytes)) {
    *block = replaced_aligned_alloc(alignment, bytes);
    return *block != nullptr ? 0 : ENOMEM;
}
REPLACE(void, free, (void* block)) {
    heap_blocks -= block != nullptr ? 1 : 0;
    __libc_free(block);
}
#endif

}  // namespace refusals
