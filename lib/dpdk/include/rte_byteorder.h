/* Byte order. Millrace runs on little-endian CPUs only. */
#pragma once

#include <rte_common.h>

#define RTE_BIG_ENDIAN 1
#define RTE_LITTLE_ENDIAN 2
#define RTE_BYTE_ORDER RTE_LITTLE_ENDIAN

typedef uint16_t rte_be16_t, rte_le16_t;
typedef uint32_t rte_be32_t, rte_le32_t;
typedef uint64_t rte_be64_t, rte_le64_t;

/* These are constant expressions if their argument is one. */
#define rte_bswap16(value) ((uint16_t)__builtin_bswap16((uint16_t)(value)))
#define rte_bswap32(value) ((uint32_t)__builtin_bswap32((uint32_t)(value)))
#define rte_bswap64(value) ((uint64_t)__builtin_bswap64((uint64_t)(value)))

#define RTE_BE16(value) rte_bswap16(value)
#define rte_cpu_to_be_16(value) rte_bswap16(value)
#define rte_be_to_cpu_16(value) rte_bswap16(value)
#define RTE_LE16(value) ((uint16_t)(value))
#define rte_cpu_to_le_16(value) ((uint16_t)(value))
#define rte_le_to_cpu_16(value) ((uint16_t)(value))

#define RTE_BE32(value) rte_bswap32(value)
#define rte_cpu_to_be_32(value) rte_bswap32(value)
#define rte_be_to_cpu_32(value) rte_bswap32(value)
#define RTE_LE32(value) ((uint32_t)(value))
#define rte_cpu_to_le_32(value) ((uint32_t)(value))
#define rte_le_to_cpu_32(value) ((uint32_t)(value))

#define RTE_BE64(value) rte_bswap64(value)
#define rte_cpu_to_be_64(value) rte_bswap64(value)
#define rte_be_to_cpu_64(value) rte_bswap64(value)
#define RTE_LE64(value) ((uint64_t)(value))
#define rte_cpu_to_le_64(value) ((uint64_t)(value))
#define rte_le_to_cpu_64(value) ((uint64_t)(value))
