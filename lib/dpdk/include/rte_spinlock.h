/* Spin locks and atomic counters. */
#pragma once

#include <rte_eal.h>

typedef struct {
    volatile int locked;
} rte_spinlock_t;
#define RTE_SPINLOCK_INITIALIZER \
    { 0 }

static inline void rte_spinlock_init(rte_spinlock_t* lock) { lock->locked = 0; }
static inline int rte_spinlock_is_locked(rte_spinlock_t* lock) {
    return __atomic_load_n(&lock->locked, __ATOMIC_ACQUIRE);
}
static inline int rte_spinlock_trylock(rte_spinlock_t* lock) {
    return !__atomic_exchange_n(&lock->locked, 1, __ATOMIC_ACQUIRE);
}
static inline void rte_spinlock_unlock(rte_spinlock_t* lock) { __atomic_store_n(&lock->locked, 0, __ATOMIC_RELEASE); }
static inline void rte_spinlock_lock(rte_spinlock_t* lock) {
    while (!rte_spinlock_trylock(lock)) {
        while (rte_spinlock_is_locked(lock)) rte_pause();
    }
}

typedef struct {
    rte_spinlock_t sl;
    volatile int user;
    int count;
} rte_spinlock_recursive_t;
#define RTE_SPINLOCK_RECURSIVE_INITIALIZER \
    { RTE_SPINLOCK_INITIALIZER, -1, 0 }

static inline void rte_spinlock_recursive_init(rte_spinlock_recursive_t* lock) {
    const rte_spinlock_recursive_t fresh = RTE_SPINLOCK_RECURSIVE_INITIALIZER;
    *lock = fresh;
}
static inline int rte_spinlock_recursive_trylock(rte_spinlock_recursive_t* lock) {
    const int self = rte_gettid();
    if (__atomic_load_n(&lock->user, __ATOMIC_RELAXED) != self && !rte_spinlock_trylock(&lock->sl)) return 0;
    __atomic_store_n(&lock->user, self, __ATOMIC_RELAXED);
    ++lock->count;
    return 1;
}
static inline void rte_spinlock_recursive_lock(rte_spinlock_recursive_t* lock) {
    while (!rte_spinlock_recursive_trylock(lock)) {
        while (rte_spinlock_is_locked(&lock->sl)) rte_pause();
    }
}
static inline void rte_spinlock_recursive_unlock(rte_spinlock_recursive_t* lock) {
    if (--lock->count != 0) return;
    __atomic_store_n(&lock->user, -1, __ATOMIC_RELAXED);
    rte_spinlock_unlock(&lock->sl);
}

/* rte_atomic16_t, rte_atomic32_t and rte_atomic64_t, each with these functions. */
#define MILLRACE_ATOMIC(name, type)                                                                                    \
    typedef struct {                                                                                                   \
        volatile type cnt;                                                                                             \
    } name##_t;                                                                                                        \
    static inline type name##_read(const name##_t* atom) { return __atomic_load_n(&atom->cnt, __ATOMIC_RELAXED); }     \
    static inline void name##_set(name##_t* atom, type value) {                                                        \
        __atomic_store_n(&atom->cnt, value, __ATOMIC_RELAXED);                                                         \
    }                                                                                                                  \
    static inline void name##_init(name##_t* atom) { name##_set(atom, 0); }                                            \
    static inline void name##_clear(name##_t* atom) { name##_set(atom, 0); }                                           \
    static inline type name##_add_return(name##_t* atom, type step) { return __sync_add_and_fetch(&atom->cnt, step); } \
    static inline type name##_sub_return(name##_t* atom, type step) { return __sync_sub_and_fetch(&atom->cnt, step); } \
    static inline void name##_add(name##_t* atom, type step) { name##_add_return(atom, step); }                        \
    static inline void name##_sub(name##_t* atom, type step) { name##_sub_return(atom, step); }                        \
    static inline void name##_inc(name##_t* atom) { name##_add(atom, 1); }                                             \
    static inline void name##_dec(name##_t* atom) { name##_sub(atom, 1); }                                             \
    static inline int name##_inc_and_test(name##_t* atom) { return name##_add_return(atom, 1) == 0; }                  \
    static inline int name##_dec_and_test(name##_t* atom) { return name##_sub_return(atom, 1) == 0; }                  \
    static inline int name##_test_and_set(name##_t* atom) { return __sync_bool_compare_and_swap(&atom->cnt, 0, 1); }   \
    static inline int name##_cmpset(volatile u##type* word, u##type expected, u##type wanted) {                        \
        return __sync_bool_compare_and_swap(word, expected, wanted);                                                   \
    }
MILLRACE_ATOMIC(rte_atomic16, int16_t)
MILLRACE_ATOMIC(rte_atomic32, int32_t)
MILLRACE_ATOMIC(rte_atomic64, int64_t)
#define RTE_ATOMIC16_INIT(value) \
    { (value) }
#define RTE_ATOMIC32_INIT(value) \
    { (value) }
#define RTE_ATOMIC64_INIT(value) \
    { (value) }
