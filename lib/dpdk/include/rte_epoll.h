/* Sleeping until a queue has frames, or any other descriptor is ready. */
#pragma once

#include <rte_eal.h>

#define RTE_EPOLL_PER_THREAD (-1)
#define RTE_INTR_EVENT_ADD 1UL
#define RTE_INTR_EVENT_DEL 2UL

MILLRACE_C_BEGIN

struct rte_epoll_data {
    uint32_t event;
    void* data;
    void (*cb_fun)(int fd, void* argument); /* called before its event is reported */
    void* cb_arg;
};

struct rte_epoll_event {
    uint32_t status;
    int fd, epfd;
    struct rte_epoll_data epdata;
};

/* The descriptor that RTE_EPOLL_PER_THREAD stands for. */
int rte_intr_tls_epfd(void);
/* `event` must last until it is removed. */
int rte_epoll_ctl(int epoll, int operation, int fd, struct rte_epoll_event* event);
int rte_epoll_wait(int epoll, struct rte_epoll_event* events, int room, int milliseconds);
/* Returns 0 when a signal is caught. */
int rte_epoll_wait_interruptible(int epoll, struct rte_epoll_event* events, int room, int milliseconds);

MILLRACE_C_END
