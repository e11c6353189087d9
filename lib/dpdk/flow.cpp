#include "port.hpp"

using namespace millrace::dpdk;

int rte_flow_validate(uint16_t port, const rte_flow_attr* attr, const rte_flow_item pattern[],
                      const rte_flow_action actions[], rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).validate_flow(attr, pattern, actions); });
}

rte_flow* rte_flow_create(uint16_t port, const rte_flow_attr* attr, const rte_flow_item pattern[],
                          const rte_flow_action actions[], rte_flow_error* error) {
    rte_flow* created = nullptr;
    or_flow_error(error, [&] { created = port_at(port).create_flow(attr, pattern, actions); });
    return created;
}

int rte_flow_destroy(uint16_t port, rte_flow* flow, rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).destroy_flow(flow); });
}

int rte_flow_flush(uint16_t port, rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).port.flush_flows(); });
}

int rte_flow_query(uint16_t port, rte_flow* flow, const rte_flow_action* action, void* result, rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).query_flow(flow, action, result); });
}

int rte_flow_isolate(uint16_t port, int on, rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).port.isolate(on != 0); });
}
