/* Hash functions that give DPDK's values: CRC-32C with no inversion, and Jenkins's lookup3. */
#pragma once

#include <rte_common.h>

MILLRACE_C_BEGIN

uint32_t rte_hash_crc(const void* bytes, uint32_t length, uint32_t seed);
static inline uint32_t rte_hash_crc_1byte(uint8_t value, uint32_t seed) { return rte_hash_crc(&value, 1, seed); }
static inline uint32_t rte_hash_crc_2byte(uint16_t value, uint32_t seed) { return rte_hash_crc(&value, 2, seed); }
static inline uint32_t rte_hash_crc_4byte(uint32_t value, uint32_t seed) { return rte_hash_crc(&value, 4, seed); }
static inline uint32_t rte_hash_crc_8byte(uint64_t value, uint32_t seed) { return rte_hash_crc(&value, 8, seed); }

uint32_t rte_jhash(const void* bytes, uint32_t length, uint32_t seed);
static inline uint32_t rte_jhash_32b(const uint32_t* words, uint32_t count, uint32_t seed) {
    return rte_jhash(words, 4 * count, seed);
}
static inline uint32_t rte_jhash_1word(uint32_t a, uint32_t seed) { return rte_jhash_32b(&a, 1, seed); }
static inline uint32_t rte_jhash_2words(uint32_t a, uint32_t b, uint32_t seed) {
    const uint32_t words[] = {a, b};
    return rte_jhash_32b(words, 2, seed);
}
static inline uint32_t rte_jhash_3words(uint32_t a, uint32_t b, uint32_t c, uint32_t seed) {
    const uint32_t words[] = {a, b, c};
    return rte_jhash_32b(words, 3, seed);
}

MILLRACE_C_END
