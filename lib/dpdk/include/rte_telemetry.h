/* Endpoints of the program's own, on the telemetry socket. */
#pragma once

#include <rte_common.h>

#define RTE_TEL_MAX_STRING_LEN 128
#define RTE_TEL_MAX_SINGLE_STRING_LEN 8192
#define RTE_TEL_MAX_DICT_ENTRIES 256
#define RTE_TEL_MAX_ARRAY_ENTRIES 512

MILLRACE_C_BEGIN

struct rte_tel_data;

enum rte_tel_value_type { RTE_TEL_STRING_VAL, RTE_TEL_INT_VAL, RTE_TEL_UINT_VAL, RTE_TEL_CONTAINER };

/* `params` is NULL if the request has none. A negative result makes the reply null. */
typedef int (*telemetry_cb)(const char* cmd, const char* params, struct rte_tel_data* info);
typedef int (*telemetry_arg_cb)(const char* cmd, const char* params, void* arg, struct rte_tel_data* info);

int rte_telemetry_register_cmd(const char* cmd, telemetry_cb fn, const char* help);
int rte_telemetry_register_cmd_arg(const char* cmd, telemetry_arg_cb fn, void* arg, const char* help);

struct rte_tel_data* rte_tel_data_alloc(void);
void rte_tel_data_free(struct rte_tel_data* data);

int rte_tel_data_string(struct rte_tel_data* data, const char* text);

int rte_tel_data_start_array(struct rte_tel_data* data, enum rte_tel_value_type type);
int rte_tel_data_add_array_string(struct rte_tel_data* data, const char* text);
int rte_tel_data_add_array_int(struct rte_tel_data* data, int64_t value);
int rte_tel_data_add_array_uint(struct rte_tel_data* data, uint64_t value);
int rte_tel_data_add_array_uint_hex(struct rte_tel_data* data, uint64_t value, uint8_t bits);
/* Unless `keep`, `value` is freed with `data`. */
int rte_tel_data_add_array_container(struct rte_tel_data* data, struct rte_tel_data* value, int keep);

int rte_tel_data_start_dict(struct rte_tel_data* data);
int rte_tel_data_add_dict_string(struct rte_tel_data* data, const char* name, const char* text);
int rte_tel_data_add_dict_int(struct rte_tel_data* data, const char* name, int64_t value);
int rte_tel_data_add_dict_uint(struct rte_tel_data* data, const char* name, uint64_t value);
int rte_tel_data_add_dict_uint_hex(struct rte_tel_data* data, const char* name, uint64_t value, uint8_t bits);
int rte_tel_data_add_dict_container(struct rte_tel_data* data, const char* name, struct rte_tel_data* value, int keep);

/* As DPDK 22.11 spells them. */
#define RTE_TEL_U64_VAL RTE_TEL_UINT_VAL
#define rte_tel_data_add_array_u64 rte_tel_data_add_array_uint
#define rte_tel_data_add_dict_u64 rte_tel_data_add_dict_uint

MILLRACE_C_END
