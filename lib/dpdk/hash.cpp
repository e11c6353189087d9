#include <rte_hash_crc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

namespace {

using HashedBytes = std::span<const std::uint8_t>;

constexpr auto crc_of_byte = [] {
    constexpr std::uint32_t castagnoli_reflected = 0x82f63b78;
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
        std::uint32_t& crc = table[byte] = byte;
        for (unsigned bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? castagnoli_reflected : 0);
    }
    return table;
}();

#if defined(__x86_64__)
template <typename Word>
Word take_word(HashedBytes& bytes) noexcept {
    Word word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    bytes = bytes.subspan(sizeof word);
    return word;
}

// Leaves up to three bytes.
[[gnu::target("sse4.2")]] std::uint32_t crc_of_words(HashedBytes& bytes, std::uint32_t crc) noexcept {
    while (bytes.size() >= 8) crc = __builtin_ia32_crc32di(crc, take_word<std::uint64_t>(bytes));
    return bytes.size() >= 4 ? __builtin_ia32_crc32si(crc, take_word<std::uint32_t>(bytes)) : crc;
}
#endif

}  // namespace

uint32_t rte_hash_crc(const void* bytes, uint32_t length, uint32_t seed) {
    HashedBytes rest{static_cast<const std::uint8_t*>(bytes), length};
#if defined(__x86_64__)
    if (__builtin_cpu_supports("sse4.2")) seed = crc_of_words(rest, seed);
#endif
    for (const std::uint8_t byte : rest) seed = seed >> 8 ^ crc_of_byte[(seed ^ byte) & 0xff];
    return seed;
}

// Three words of state take twelve bytes at a time. Each round of stirring works on the next word.
uint32_t rte_jhash(const void* bytes, uint32_t length, uint32_t seed) {
    static constexpr int between_blocks[] = {4, 6, 8, 16, 19, 4}, at_the_end[] = {14, 11, 25, 16, 4, 14, 24};
    std::array<std::uint32_t, 3> state{};
    state.fill(0xdeadbeef + length + seed);
    if (length == 0) return state[2];
    for (HashedBytes rest{static_cast<const std::uint8_t*>(bytes), length};; rest = rest.subspan(sizeof state)) {
        std::array<std::uint32_t, 3> block{};
        std::memcpy(block.data(), rest.data(), std::min(rest.size(), sizeof block));
        for (unsigned i = 0; i < 3; ++i) state[i] += block[i];
        if (rest.size() <= sizeof state) break;
        for (unsigned round = 0; const int bits : between_blocks) {
            std::uint32_t &word = state[round % 3], &next = state[(round + 1) % 3], &before = state[(round + 2) % 3];
            word = (word - before) ^ std::rotl(before, bits);
            before += next;
            ++round;
        }
    }
    for (unsigned round = 2; const int bits : at_the_end) {
        std::uint32_t &word = state[round % 3], &before = state[(round + 2) % 3];
        word = (word ^ before) - std::rotl(before, bits);
        ++round;
    }
    return state[2];
}
