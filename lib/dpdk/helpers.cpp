// Random numbers and strings.
#include <rte_eal.h>

#include <algorithm>
#include <atomic>

#include <millrace/clock.hpp>
#include <millrace/lcore.hpp>

using namespace millrace;

namespace {

// Each thread notices a new seed by its number, and joins it with its own lcore id.
std::atomic<std::uint64_t> seed{ticks()};
std::atomic<unsigned> seed_number{1};
thread_local unsigned own_seed_number = 0;
thread_local std::uint64_t random_state = 0;

// SplitMix64's output function.
std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

}  // namespace

void rte_srand(uint64_t new_seed) {
    seed = new_seed;
    ++seed_number;
}

uint64_t rte_rand() {
    if (own_seed_number != seed_number) [[unlikely]] {
        own_seed_number = seed_number;
        random_state = mix(seed) ^ mix(lcore_id() != no_lcore ? lcore_id() : max_lcores + rte_gettid());
    }
    return mix(random_state += 0x9e3779b97f4a7c15);
}

uint64_t rte_rand_max(uint64_t bound) {
    if (bound < 2) return 0;
    for (const std::uint64_t mask = UINT64_MAX >> __builtin_clzll(bound - 1);;) {
        if (const std::uint64_t value = rte_rand() & mask; value < bound) return value;
    }
}

int rte_strsplit(char* text, int length, char** pieces, int max_pieces, char separator) {
    if (text == nullptr || pieces == nullptr) {
        errno = EINVAL;
        return -1;
    }
    char* const end = text + strnlen(text, std::max(length, 0));
    int count = 0;
    while (text != end && count < max_pieces) {
        pieces[count++] = text;
        text = count < max_pieces ? std::find(text, end, separator) : end;
        if (text != end) *text++ = '\0';
    }
    return count;
}

ssize_t rte_strscpy(char* to, const char* from, size_t size) {
    if (const std::size_t length = rte_strlcpy(to, from, size); length < size) return static_cast<ssize_t>(length);
    rte_errno = E2BIG;
    return -E2BIG;
}
