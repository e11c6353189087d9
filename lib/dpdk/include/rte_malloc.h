/* The EAL's memory, in anonymous blocks and in named zones. */
#pragma once

#include <rte_eal.h>

#define RTE_MEMZONE_NAMESIZE 32
/* Every zone is contiguous to a card, which is given virtual addresses. */
#define RTE_MEMZONE_IOVA_CONTIG 0x00100000

MILLRACE_C_BEGIN

void* rte_malloc_socket(const char* type, size_t size, unsigned align, int socket);
void* rte_zmalloc_socket(const char* type, size_t size, unsigned align, int socket);
void* rte_calloc_socket(const char* type, size_t count, size_t size, unsigned align, int socket);
void* rte_realloc_socket(void* block, size_t size, unsigned align, int socket);
void* rte_malloc(const char* type, size_t size, unsigned align);
void* rte_zmalloc(const char* type, size_t size, unsigned align);
void* rte_calloc(const char* type, size_t count, size_t size, unsigned align);
void* rte_realloc(void* block, size_t size, unsigned align);
void rte_free(void* block);
int rte_malloc_validate(const void* block, size_t* size);

struct rte_memzone {
    char name[RTE_MEMZONE_NAMESIZE];
    rte_iova_t iova;
    void* addr;
    size_t len;
    int32_t socket_id;
    uint32_t flags;
};

/* A length of 0, "the largest there is", fails with EINVAL: memory is taken from the system as it is needed. */
const struct rte_memzone* rte_memzone_reserve(const char* name, size_t length, int socket, unsigned flags);
const struct rte_memzone* rte_memzone_reserve_aligned(const char* name, size_t length, int socket, unsigned flags,
                                                      unsigned align);
const struct rte_memzone* rte_memzone_lookup(const char* name);
int rte_memzone_free(const struct rte_memzone* zone);

static inline rte_iova_t rte_mem_virt2iova(const void* address) { return (uintptr_t)address; }
static inline rte_iova_t rte_malloc_virt2iova(const void* address) { return (uintptr_t)address; }
/* Lets every port use memory from elsewhere, such as a GPU's. Only the address and the length matter. */
int rte_extmem_register(void* address, size_t length, rte_iova_t iovas[], unsigned pages, size_t page_size);
int rte_extmem_unregister(void* address, size_t length);

MILLRACE_C_END
