/* Logging, and giving up. */
#pragma once

#include <rte_common.h>

#define RTE_LOG_EMERG 1U
#define RTE_LOG_ALERT 2U
#define RTE_LOG_CRIT 3U
#define RTE_LOG_ERR 4U
#define RTE_LOG_WARNING 5U
#define RTE_LOG_NOTICE 6U
#define RTE_LOG_INFO 7U
#define RTE_LOG_DEBUG 8U
#define RTE_LOG_MAX RTE_LOG_DEBUG
#ifndef RTE_LOG_DP_LEVEL
#define RTE_LOG_DP_LEVEL RTE_LOG_INFO
#endif

#define RTE_LOGTYPE_EAL 0
#define RTE_LOGTYPE_MALLOC 1
#define RTE_LOGTYPE_RING 2
#define RTE_LOGTYPE_MEMPOOL 3
#define RTE_LOGTYPE_PMD 5
#define RTE_LOGTYPE_PORT 13
#define RTE_LOGTYPE_MBUF 16
#define RTE_LOGTYPE_USER1 24
#define RTE_LOGTYPE_USER2 25
#define RTE_LOGTYPE_USER3 26
#define RTE_LOGTYPE_USER4 27
#define RTE_LOGTYPE_USER5 28
#define RTE_LOGTYPE_USER6 29
#define RTE_LOGTYPE_USER7 30
#define RTE_LOGTYPE_USER8 31
#define RTE_LOGTYPE_FIRST_EXT_ID 32

MILLRACE_C_BEGIN

/* The stream takes the application's messages. The library's own always go to standard error. */
int rte_openlog_stream(FILE* stream);
FILE* rte_log_get_stream(void);
void rte_log_set_global_level(uint32_t level);
uint32_t rte_log_get_global_level(void);
int rte_log_get_level(uint32_t type);
int rte_log_set_level(uint32_t type, uint32_t level);
int rte_log_set_level_pattern(const char* glob, uint32_t level);
bool rte_log_can_log(uint32_t type, uint32_t level);
int rte_log_register(const char* name);
int rte_log_register_type_and_pick_level(const char* name, uint32_t default_level);
int rte_log(uint32_t level, uint32_t type, const char* pattern, ...) __rte_format_printf(3, 4);
int rte_vlog(uint32_t level, uint32_t type, const char* pattern, va_list arguments) __rte_format_printf(3, 0);

__rte_noreturn void millrace_dpdk_panic(const char* function, const char* pattern, ...) __rte_format_printf(2, 3);
void rte_dump_stack(void);
void rte_hexdump(FILE* stream, const char* title, const void* bytes, unsigned length);

MILLRACE_C_END

#define RTE_LOG(level, type, ...) rte_log(RTE_LOG_##level, RTE_LOGTYPE_##type, #type ": " __VA_ARGS__)
#define RTE_LOG_DP(level, type, ...)               \
    ((void)(RTE_LOG_##level <= RTE_LOG_DP_LEVEL && \
            rte_log(RTE_LOG_##level, RTE_LOGTYPE_##type, #type ": " __VA_ARGS__)))
#define RTE_LOG_REGISTER(variable, name, level)                                    \
    int variable;                                                                  \
    RTE_INIT(millrace_register_##variable) {                                       \
        (variable) = rte_log_register_type_and_pick_level(#name, RTE_LOG_##level); \
    }

#define rte_panic(...) millrace_dpdk_panic(__func__, __VA_ARGS__)
#define RTE_VERIFY(condition) (likely(condition) ? (void)0 : rte_panic("line %d: %s is false\n", __LINE__, #condition))
#ifdef RTE_ENABLE_ASSERT
#define RTE_ASSERT(condition) RTE_VERIFY(condition)
#else
#define RTE_ASSERT(condition) ((void)0)
#endif
