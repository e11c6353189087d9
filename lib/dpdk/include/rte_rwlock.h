/* A spin lock for many readers or one writer. */
#pragma once

#include <rte_eal.h>

typedef struct {
    volatile int32_t cnt;
} rte_rwlock_t;
#define RTE_RWLOCK_INITIALIZER \
    { 0 }

/* Its bits. New readers stand back for a writer that waits, which they would otherwise starve. */
enum { MILLRACE_RWLOCK_WAITED_FOR = 1, MILLRACE_RWLOCK_WRITER = 2, MILLRACE_RWLOCK_READER = 4 };

static inline void rte_rwlock_init(rte_rwlock_t* lock) { lock->cnt = 0; }

static inline int rte_rwlock_read_trylock(rte_rwlock_t* lock) {
    int32_t seen = __atomic_load_n(&lock->cnt, __ATOMIC_RELAXED);
    while (seen % MILLRACE_RWLOCK_READER == 0) {
        if (__atomic_compare_exchange_n(&lock->cnt, &seen, seen + MILLRACE_RWLOCK_READER, 1, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            return 0;
    }
    return -EBUSY;
}
static inline void rte_rwlock_read_lock(rte_rwlock_t* lock) {
    while (rte_rwlock_read_trylock(lock) != 0) rte_pause();
}
static inline void rte_rwlock_read_unlock(rte_rwlock_t* lock) {
    __atomic_fetch_sub(&lock->cnt, MILLRACE_RWLOCK_READER, __ATOMIC_RELEASE);
}

static inline int rte_rwlock_write_trylock(rte_rwlock_t* lock) {
    int32_t seen = __atomic_load_n(&lock->cnt, __ATOMIC_RELAXED);
    while (seen <= MILLRACE_RWLOCK_WAITED_FOR) {
        if (__atomic_compare_exchange_n(&lock->cnt, &seen, MILLRACE_RWLOCK_WRITER, 1, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            return 0;
    }
    return -EBUSY;
}
static inline void rte_rwlock_write_lock(rte_rwlock_t* lock) {
    while (rte_rwlock_write_trylock(lock) != 0) {
        if ((__atomic_load_n(&lock->cnt, __ATOMIC_RELAXED) & MILLRACE_RWLOCK_WAITED_FOR) == 0)
            __atomic_fetch_or(&lock->cnt, MILLRACE_RWLOCK_WAITED_FOR, __ATOMIC_RELAXED);
        rte_pause();
    }
}
static inline void rte_rwlock_write_unlock(rte_rwlock_t* lock) {
    __atomic_fetch_sub(&lock->cnt, MILLRACE_RWLOCK_WRITER, __ATOMIC_RELEASE);
}
