/* Limits, attributes, arithmetic and CPU helpers. In all these headers a name means what it does in DPDK 22.11. */
#pragma once

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/types.h>

/* For a program that must tell the two apart. */
#define MILLRACE_DPDK 1

#define RTE_VERSION_NUM(year, month, minor, release) ((year) << 24 | (month) << 16 | (minor) << 8 | (release))
#define RTE_VER_YEAR 22
#define RTE_VER_MONTH 11
#define RTE_VER_MINOR 0
#define RTE_VERSION RTE_VERSION_NUM(RTE_VER_YEAR, RTE_VER_MONTH, RTE_VER_MINOR, 99)

#define RTE_MAX_LCORE 1024
#define RTE_MAX_NUMA_NODES 32
#define RTE_MAX_ETHPORTS 64
#define RTE_MAX_QUEUES_PER_PORT 1024
#define RTE_CACHE_LINE_SIZE 64
#define RTE_CACHE_LINE_MIN_SIZE RTE_CACHE_LINE_SIZE
#define RTE_CACHE_LINE_MASK (RTE_CACHE_LINE_SIZE - 1)
#define RTE_CACHE_LINE_ROUNDUP(bytes) RTE_ALIGN_CEIL(bytes, RTE_CACHE_LINE_SIZE)
#define SOCKET_ID_ANY (-1)

#ifdef __cplusplus
#define MILLRACE_C_BEGIN extern "C" {
#define MILLRACE_C_END }
#else
#define MILLRACE_C_BEGIN
#define MILLRACE_C_END
#endif

#define __rte_aligned(bytes) __attribute__((aligned(bytes)))
#define __rte_cache_aligned __rte_aligned(RTE_CACHE_LINE_SIZE)
#define __rte_packed __attribute__((packed))
#define __rte_unused __attribute__((unused))
#define __rte_used __attribute__((used))
#define __rte_weak __attribute__((weak))
#define __rte_hot __attribute__((hot))
#define __rte_cold __attribute__((cold))
#define __rte_noreturn __attribute__((noreturn))
#define __rte_noinline __attribute__((noinline))
#define __rte_may_alias __attribute__((may_alias))
#define __rte_always_inline inline __attribute__((always_inline))
#define __rte_format_printf(pattern, first) __attribute__((format(printf, pattern, first)))
#define __rte_restrict __restrict
#define RTE_STD_C11 __extension__
#define RTE_INIT(function) static void __attribute__((constructor, used)) function(void)
#define RTE_FINI(function) static void __attribute__((destructor, used)) function(void)

#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#endif
#ifndef unlikely
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define RTE_SET_USED(value) ((void)(value))
#define RTE_DIM(array) (sizeof(array) / sizeof((array)[0]))
#define MILLRACE_QUOTE(text) #text
#define RTE_STR(text) MILLRACE_QUOTE(text)
#define RTE_BUILD_BUG_ON(condition) ((void)sizeof(char[(condition) ? -1 : 1]))
#define RTE_SIZEOF_FIELD(type, field) sizeof(((type*)0)->field)
#define RTE_BIT32(number) (UINT32_C(1) << (number))
#define RTE_BIT64(number) (UINT64_C(1) << (number))
#define RTE_LEN2MASK(bits, type) ((type)(UINT64_MAX >> (64 - (bits))))
#ifndef container_of
#define container_of(pointer, type, member) ((type*)((uintptr_t)(pointer)-offsetof(type, member)))
#endif

/* The names differ between the two, so that one can stand inside the other. */
#define MILLRACE_PICK(left, comparison, right, name)                      \
    __extension__({                                                       \
        __typeof__(left) name##_left = (left);                            \
        __typeof__(right) name##_right = (right);                         \
        name##_left comparison name##_right ? name##_left : name##_right; \
    })
#define RTE_MIN(left, right) MILLRACE_PICK(left, <, right, millrace_min)
#define RTE_MAX(left, right) MILLRACE_PICK(left, >, right, millrace_max)

#define RTE_PTR_ADD(pointer, bytes) ((void*)((uintptr_t)(pointer) + (bytes)))
#define RTE_PTR_SUB(pointer, bytes) ((void*)((uintptr_t)(pointer) - (bytes)))
#define RTE_PTR_DIFF(later, earlier) ((uintptr_t)(later) - (uintptr_t)(earlier))
#define RTE_ALIGN_FLOOR(value, power) ((__typeof__(value))((value) & ~(__typeof__(value))((power)-1)))
#define RTE_ALIGN_CEIL(value, power) RTE_ALIGN_FLOOR((value) + (__typeof__(value))(power)-1, power)
#define RTE_ALIGN(value, power) RTE_ALIGN_CEIL(value, power)
#define RTE_ALIGN_MUL_FLOOR(value, step) ((value) / (step) * (step))
#define RTE_ALIGN_MUL_CEIL(value, step) RTE_ALIGN_MUL_FLOOR((value) + (step)-1, step)
#define RTE_PTR_ALIGN_FLOOR(pointer, power) ((__typeof__(pointer))RTE_ALIGN_FLOOR((uintptr_t)(pointer), power))
#define RTE_PTR_ALIGN_CEIL(pointer, power) ((__typeof__(pointer))RTE_ALIGN_CEIL((uintptr_t)(pointer), power))
#define RTE_PTR_ALIGN(pointer, power) RTE_PTR_ALIGN_CEIL(pointer, power)
#define RTE_IS_POWER_OF_2(value) ((value) != 0 && ((value) & ((value)-1)) == 0)

#define RTE_DEFINE_PER_LCORE(type, name) __thread __typeof__(type) per_lcore_##name
#define RTE_DECLARE_PER_LCORE(type, name) extern RTE_DEFINE_PER_LCORE(type, name)
#define RTE_PER_LCORE(name) (per_lcore_##name)

#define rte_compiler_barrier() __asm__ volatile("" ::: "memory")
#define RTE_ATOMIC(type) type
#define rte_memory_order_relaxed __ATOMIC_RELAXED
#define rte_memory_order_acquire __ATOMIC_ACQUIRE
#define rte_memory_order_release __ATOMIC_RELEASE
#define rte_memory_order_acq_rel __ATOMIC_ACQ_REL
#define rte_memory_order_seq_cst __ATOMIC_SEQ_CST
#define rte_atomic_load_explicit __atomic_load_n
#define rte_atomic_store_explicit __atomic_store_n
#define rte_atomic_exchange_explicit __atomic_exchange_n
#define rte_atomic_fetch_add_explicit __atomic_fetch_add
#define rte_atomic_fetch_sub_explicit __atomic_fetch_sub
#define rte_atomic_fetch_and_explicit __atomic_fetch_and
#define rte_atomic_fetch_or_explicit __atomic_fetch_or
#define rte_atomic_compare_exchange_strong_explicit(atom, expected, wanted, success, failure) \
    __atomic_compare_exchange_n(atom, expected, wanted, 0, success, failure)
#define rte_atomic_compare_exchange_weak_explicit(atom, expected, wanted, success, failure) \
    __atomic_compare_exchange_n(atom, expected, wanted, 1, success, failure)
#define rte_atomic_thread_fence(order) __atomic_thread_fence(order)
#define rte_smp_mb() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define rte_smp_rmb() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define rte_smp_wmb() __atomic_thread_fence(__ATOMIC_RELEASE)
/* These order device memory and streaming stores too. */
#if defined(__x86_64__)
#define rte_mb() __asm__ volatile("mfence" ::: "memory")
#define rte_rmb() __asm__ volatile("lfence" ::: "memory")
#define rte_wmb() __asm__ volatile("sfence" ::: "memory")
#else
#define rte_mb() __asm__ volatile("dmb osh" ::: "memory")
#define rte_rmb() __asm__ volatile("dmb oshld" ::: "memory")
#define rte_wmb() __asm__ volatile("dmb oshst" ::: "memory")
#endif

MILLRACE_C_BEGIN

typedef uint64_t rte_iova_t;
typedef uint16_t unaligned_uint16_t __rte_aligned(1);
typedef uint32_t unaligned_uint32_t __rte_aligned(1);
typedef uint64_t unaligned_uint64_t __rte_aligned(1);

extern __thread int millrace_dpdk_errno;
#define rte_errno millrace_dpdk_errno
#define E_RTE_SECONDARY 1001
#define E_RTE_NO_CONFIG 1002
const char* rte_strerror(int number);

__rte_noreturn void rte_exit(int status, const char* pattern, ...) __rte_format_printf(2, 3);
const char* rte_version(void);

void rte_srand(uint64_t seed);
uint64_t rte_rand(void);
uint64_t rte_rand_max(uint64_t bound);

int rte_strsplit(char* text, int length, char** pieces, int max_pieces, char separator);
ssize_t rte_strscpy(char* to, const char* from, size_t size);
static inline size_t rte_strlcpy(char* to, const char* from, size_t size) {
    return (size_t)snprintf(to, size, "%s", from);
}

static inline int rte_is_power_of_2(uint32_t value) { return RTE_IS_POWER_OF_2(value); }
static inline int rte_is_aligned(const void* pointer, unsigned power) {
    return ((uintptr_t)pointer & (power - 1)) == 0;
}
static inline uint32_t rte_bsf32(uint32_t value) { return (uint32_t)__builtin_ctz(value); }
static inline uint32_t rte_bsf64(uint64_t value) { return (uint32_t)__builtin_ctzll(value); }
static inline uint32_t rte_fls_u64(uint64_t value) { return value == 0 ? 0 : 64 - (uint32_t)__builtin_clzll(value); }
static inline uint32_t rte_fls_u32(uint32_t value) { return rte_fls_u64(value); }
static inline uint32_t rte_log2_u64(uint64_t value) { return value == 0 ? 0 : rte_fls_u64(value - 1); }
static inline uint32_t rte_log2_u32(uint32_t value) { return rte_log2_u64(value); }
static inline uint64_t rte_align64pow2(uint64_t value) {
    return value - 1 > INT64_MAX ? 0 : RTE_BIT64(rte_log2_u64(value));
}
static inline uint32_t rte_align32pow2(uint32_t value) { return (uint32_t)rte_align64pow2(value); }
static inline uint64_t rte_align64prevpow2(uint64_t value) {
    return value == 0 ? 0 : RTE_BIT64(rte_fls_u64(value) - 1);
}
static inline uint32_t rte_align32prevpow2(uint32_t value) { return (uint32_t)rte_align64prevpow2(value); }

static inline void* rte_memcpy(void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes); }

#define MILLRACE_PREFETCH(name, write, locality)                              \
    static __rte_always_inline void name(const volatile void* address) {      \
        __builtin_prefetch((const void*)(uintptr_t)address, write, locality); \
    }
MILLRACE_PREFETCH(rte_prefetch0, 0, 3)
MILLRACE_PREFETCH(rte_prefetch1, 0, 2)
MILLRACE_PREFETCH(rte_prefetch2, 0, 1)
MILLRACE_PREFETCH(rte_prefetch_non_temporal, 0, 0)
MILLRACE_PREFETCH(rte_prefetch0_write, 1, 3)

static inline void rte_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

MILLRACE_C_END
