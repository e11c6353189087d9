#include "translation/flow.hpp"

#include "port.hpp"

using namespace millrace::dpdk;

int32_t rte_flow_dynf_metadata_offs = -1;
uint64_t rte_flow_dynf_metadata_mask = 0;

std::string millrace::dpdk::name_of(rte_flow_item_type type) { return format("of type {}", type); }
std::string millrace::dpdk::name_of(rte_flow_action_type type) { return format("of type {}", type); }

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

int rte_flow_get_aged_flows(uint16_t port, void** contexts, uint32_t room, rte_flow_error* error) {
    int count = 0;
    const int result = or_flow_error(error, [&] { count = port_at(port).list_aged_flows(contexts, room); });
    return result != 0 ? result : count;
}

int rte_flow_pick_transfer_proxy(uint16_t port, uint16_t* proxy, rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).pick_transfer_proxy(proxy); });
}

int rte_flow_dev_dump(uint16_t port, rte_flow* flow, FILE* file, rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).dump_flows(flow, file); });
}

rte_flow_action_handle* rte_flow_action_handle_create(uint16_t port, const rte_flow_indir_action_conf* /*conf*/,
                                                      const rte_flow_action* action, rte_flow_error* error) {
    rte_flow_action_handle* created = nullptr;
    or_flow_error(error, [&] { created = port_at(port).create_shared_action(action); });
    return created;
}

int rte_flow_action_handle_destroy(uint16_t port, rte_flow_action_handle* handle, rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).destroy_shared_action(handle); });
}

int rte_flow_action_handle_query(uint16_t port, const rte_flow_action_handle* handle, void* result,
                                 rte_flow_error* error) {
    return or_flow_error(error, [&] { port_at(port).query_shared_action(handle, result); });
}

int rte_flow_dynf_metadata_register() {
    static constexpr rte_mbuf_dynfield field{RTE_MBUF_DYNFIELD_METADATA_NAME, sizeof(uint32_t), alignof(uint32_t)};
    static constexpr rte_mbuf_dynflag valid{RTE_MBUF_DYNFLAG_METADATA_NAME};
    const int offset = rte_mbuf_dynfield_register(&field);
    const int bit = offset < 0 ? -1 : rte_mbuf_dynflag_register(&valid);
    if (bit < 0) return -rte_errno;
    rte_flow_dynf_metadata_offs = offset;
    rte_flow_dynf_metadata_mask = RTE_BIT64(bit);
    return 0;
}

int rte_eth_dev_udp_tunnel_port_add(uint16_t port, rte_eth_udp_tunnel* tunnel) {
    return call<&EthPort::change_tunnel_port>(port, true, tunnel);
}

int rte_eth_dev_udp_tunnel_port_delete(uint16_t port, rte_eth_udp_tunnel* tunnel) {
    return call<&EthPort::change_tunnel_port>(port, false, tunnel);
}
