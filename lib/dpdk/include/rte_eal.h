/* Start-up, lcores, launching and time. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <time.h>

#include <rte_log.h>

MILLRACE_C_BEGIN

enum rte_proc_type_t { RTE_PROC_AUTO = -1, RTE_PROC_PRIMARY, RTE_PROC_SECONDARY, RTE_PROC_INVALID };
enum rte_iova_mode { RTE_IOVA_DC, RTE_IOVA_PA, RTE_IOVA_VA };

int rte_eal_init(int argc, char** argv);
/* Closes the ports and ends the lcores. While a worker still runs, it returns -EBUSY and leaves them. */
int rte_eal_cleanup(void);
static inline enum rte_proc_type_t rte_eal_process_type(void) { return RTE_PROC_PRIMARY; }
static inline enum rte_iova_mode rte_eal_iova_mode(void) { return RTE_IOVA_VA; }
int rte_eal_has_hugepages(void);
int rte_eal_has_pci(void);
int rte_gettid(void);

#define LCORE_ID_ANY UINT32_MAX
extern __thread unsigned millrace_lcore_id __attribute__((tls_model("initial-exec")));

static inline unsigned rte_lcore_id(void) { return millrace_lcore_id; }
/* Gives one of the program's own threads the lowest free lcore id. It gets no cache in the pools. */
int rte_thread_register(void);
void rte_thread_unregister(void);
unsigned rte_get_main_lcore(void);
unsigned rte_lcore_count(void);
int rte_lcore_index(int lcore);
int rte_lcore_is_enabled(unsigned lcore);
int rte_lcore_to_cpu_id(int lcore);
unsigned rte_lcore_to_socket_id(unsigned lcore);
unsigned rte_get_next_lcore(unsigned after, int skip_main, int wrap);
unsigned rte_socket_id(void);
unsigned rte_socket_count(void);
int rte_socket_id_by_idx(unsigned index);

#define MILLRACE_EACH_LCORE(lcore, skip_main)                                           \
    for ((lcore) = rte_get_next_lcore(UINT_MAX, skip_main, 0); (lcore) < RTE_MAX_LCORE; \
         (lcore) = rte_get_next_lcore(lcore, skip_main, 0))
#define RTE_LCORE_FOREACH(lcore) MILLRACE_EACH_LCORE(lcore, 0)
#define RTE_LCORE_FOREACH_WORKER(lcore) MILLRACE_EACH_LCORE(lcore, 1)

enum rte_lcore_state_t { WAIT, RUNNING };
enum rte_rmt_call_main_t { SKIP_MAIN, CALL_MAIN };
typedef int(lcore_function_t)(void*);

int rte_eal_remote_launch(lcore_function_t* function, void* argument, unsigned worker);
int rte_eal_mp_remote_launch(lcore_function_t* function, void* argument, enum rte_rmt_call_main_t call_main);
enum rte_lcore_state_t rte_eal_get_lcore_state(unsigned worker);
int rte_eal_wait_lcore(unsigned worker);
void rte_eal_mp_wait_lcore(void);

#define MS_PER_S 1000
#define US_PER_S 1000000
#define NS_PER_S 1000000000

static inline uint64_t rte_rdtsc(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
#endif
}
static inline uint64_t rte_rdtsc_precise(void) {
#if defined(__x86_64__)
    __asm__ volatile("mfence; lfence" ::: "memory");
#else
    __asm__ volatile("isb" ::: "memory");
#endif
    return rte_rdtsc();
}
uint64_t rte_get_tsc_hz(void);
static inline uint64_t rte_get_tsc_cycles(void) { return rte_rdtsc(); }
static inline uint64_t rte_get_timer_cycles(void) { return rte_rdtsc(); }
static inline uint64_t rte_get_timer_hz(void) { return rte_get_tsc_hz(); }

void rte_delay_us_block(unsigned microseconds);
void rte_delay_us_sleep(unsigned microseconds);
static inline void rte_delay_us(unsigned microseconds) { rte_delay_us_block(microseconds); }
static inline void rte_delay_ms(unsigned milliseconds) {
    while (milliseconds-- != 0) rte_delay_us_block(1000);
}

MILLRACE_C_END
