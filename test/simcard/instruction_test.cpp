// Real instructions fault on a closed page, and are finished by the card's decoder.
#include "preload/instruction.hpp"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <cstring>

#include <millrace/detail/cpu.hpp>

#include "support/unit.hpp"

#if defined(__x86_64__)

namespace {

constexpr std::uint64_t pattern = 0x1122334455667788;

class ClosedPage {
public:
    ClosedPage() {
        struct sigaction action {};
        action.sa_sigaction = on_fault;
        action.sa_flags = SA_SIGINFO;
        sigaction(SIGSEGV, &action, &previous_);
    }
    ~ClosedPage() {
        sigaction(SIGSEGV, &previous_, nullptr);
        munmap(start, 4096);
    }

    /// The last store, which it then forgets.
    static std::string stored() { return millrace::format("{} bytes {:x}", size_.exchange(0), value_.exchange(0)); }

    void* const start = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

private:
    static void on_fault(int, siginfo_t*, void* context) {
        simcard::FaultingMove move{context};
        if (!move.is_known()) std::abort();
        if (!move.is_store())
            return move.finish_load({reinterpret_cast<const std::uint8_t*>(&pattern), sizeof pattern});
        const auto bytes = move.finish_store();
        std::uint64_t value = 0;
        std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
        value_ = value;
        size_ = bytes.size();
    }

    static inline std::atomic<std::uint64_t> value_, size_;
    struct sigaction previous_ {};
};

}  // namespace

// The page's address is in rdi and r13, and the pattern in rax, r9, xmm1 and xmm9.
#define CHECK_STORE(instruction, expected)                                                                 \
    asm volatile("mov %%rdi, %%r13; mov %%rax, %%r9; movq %%rax, %%xmm1; movq %%rax, %%xmm9; " instruction \
                 :                                                                                         \
                 : "D"(page.start), "a"(pattern), "c"(8L)                                                  \
                 : "r9", "r13", "xmm1", "xmm9", "memory");                                                 \
    CHECK_EQ(ClosedPage::stored(), expected)

TEST(stores_in_every_addressing_form) {
    const ClosedPage page;
    CHECK_STORE("mov %%rax, (%%rdi)", "8 bytes 1122334455667788");
    CHECK_STORE("mov %%r9, (%%r13)", "8 bytes 1122334455667788");
    CHECK_STORE("mov %%r9, 0x800(%%rdi,%%rcx,8)", "8 bytes 1122334455667788");
    CHECK_STORE("mov %%rax, 0x20(,%%rdi,1)", "8 bytes 1122334455667788");
    CHECK_STORE("mov %%eax, 4(%%rdi)", "4 bytes 55667788");
    CHECK_STORE("movq $-2, 8(%%rdi)", "8 bytes fffffffffffffffe");
    CHECK_STORE("movnti %%rax, (%%rdi)", "8 bytes 1122334455667788");
    CHECK_STORE("movq %%xmm9, (%%rdi)", "8 bytes 1122334455667788");
    CHECK_STORE("movlps %%xmm1, (%%r13)", "8 bytes 1122334455667788");
    CHECK_STORE("movsd %%xmm1, (%%rdi)", "8 bytes 1122334455667788");
    CHECK_STORE("movd %%xmm1, (%%rdi)", "4 bytes 55667788");
    CHECK_STORE("movups %%xmm9, (%%rdi)", "16 bytes 1122334455667788");
    CHECK_STORE("movntdq %%xmm1, (%%rdi)", "16 bytes 1122334455667788");
}

TEST(stores_of_newer_processors) {
    if (!millrace::detail::cpu_has_avx2()) unit::skip("needs AVX2");
    const ClosedPage page;
    CHECK_STORE("vmovq %%xmm1, (%%rdi)", "8 bytes 1122334455667788");
    CHECK_STORE("vmovq %%xmm9, 0x800(%%r13)", "8 bytes 1122334455667788");
    CHECK_STORE("vmovdqu %%ymm9, (%%rdi)", "16 bytes 1122334455667788");
    CHECK_STORE("vpextrq $0, %%xmm9, (%%rdi)", "8 bytes 1122334455667788");
    CHECK_STORE("vpslldq $8, %%xmm1, %%xmm1; vmovhps %%xmm1, (%%rdi)", "8 bytes 1122334455667788");
    CHECK_STORE("pslldq $8, %%xmm1; pextrq $1, %%xmm1, 8(%%rdi)", "8 bytes 1122334455667788");
    CHECK_STORE("movbe %%rax, (%%rdi)", "8 bytes 8877665544332211");
}

TEST(a_narrow_load_clears_the_rest_of_its_register) {
    const ClosedPage page;
    std::uint64_t value = ~0ULL;
    asm volatile("mov (%1), %k0" : "+r"(value) : "r"(page.start) : "memory");
    CHECK_EQ(value, 0x55667788);
    asm volatile("mov 16(%1), %0" : "+r"(value) : "r"(page.start) : "memory");
    CHECK_EQ(value, pattern);
}

#endif
