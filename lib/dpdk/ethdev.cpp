// Describing, configuring, starting and stopping a port.
#include <bit>

#include "packets.hpp"
#include "port.hpp"

using namespace millrace;
using namespace millrace::dpdk;

int rte_eth_dev_get_name_by_port(uint16_t port, char* name) {
    return on_port(port, [&](EthPort& eth) {
        rte_strlcpy(&required(name, "the name"), eth.device.name.c_str(), RTE_ETH_NAME_MAX_LEN);
    });
}

int rte_eth_dev_socket_id(uint16_t port) {
    rte_errno = find_port(port) != nullptr ? 0 : EINVAL;
    return find_port(port) != nullptr ? find_port(port)->port.info().socket : SOCKET_ID_ANY;
}

int rte_eth_dev_fw_version_get(uint16_t port, char* text, size_t size) {
    return call<&EthPort::get_firmware>(port, text, size);
}

int rte_eth_dev_info_get(uint16_t port, rte_eth_dev_info* info) {
    static constexpr std::uint32_t flags =
        RTE_ETH_DEV_FLOW_OPS_THREAD_SAFE | RTE_ETH_DEV_INTR_LSC | RTE_ETH_DEV_INTR_RMV;
    static constexpr std::uint32_t representors_flags = flags | RTE_ETH_DEV_REPRESENTOR;
    return on_port(port, [&](EthPort& eth) {
        required(info, "the info") = {.device = &eth.device,
                                      .driver_name = eth.port.info().driver.c_str(),
                                      .dev_flags = eth.is_representor() ? &representors_flags : &flags};
        info->nb_rx_queues = eth.configured_rx_queues;
        info->nb_tx_queues = eth.configured_tx_queues;
        eth.describe(info);
    });
}

int rte_eth_dev_configure(uint16_t port, uint16_t rx_queues, uint16_t tx_queues, const rte_eth_conf* conf) {
    if (rx_queues == 0 && tx_queues == 0) rx_queues = tx_queues = 1;
    const int result =
        on_port(port, [&](EthPort& eth) { eth.configure(rx_queues, tx_queues, required(conf, "the configuration")); });
    if (const EthPort* const eth = find_port(port)) connect_queues(port, &eth->port);
    return result;
}

int rte_eth_dev_conf_get(uint16_t port, rte_eth_conf* conf) {
    return on_port(port, [&](EthPort& eth) { required(conf, "the configuration") = eth.conf; });
}

int rte_eth_dev_adjust_nb_rx_tx_desc(uint16_t port, uint16_t* rx_descriptors, uint16_t* tx_descriptors) {
    rte_eth_dev_info info{};
    if (const int failure = rte_eth_dev_info_get(port, &info)) return failure;
    for (const auto& [count, limits] :
         {std::pair{rx_descriptors, info.rx_desc_lim}, {tx_descriptors, info.tx_desc_lim}}) {
        if (count != nullptr) *count = std::bit_ceil(std::clamp(*count, limits.nb_min, limits.nb_max));
    }
    return 0;
}

int rte_eth_rx_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned /*socket*/,
                           const rte_eth_rxconf* conf, rte_mempool* pool) {
    return on_port(port,
                   [&](EthPort& eth) { eth.setup_rx_queue(queue, descriptors, conf, pool, checked_packet_pool); });
}

int rte_eth_tx_queue_setup(uint16_t port, uint16_t queue, uint16_t descriptors, unsigned /*socket*/,
                           const rte_eth_txconf* conf) {
    return call<&EthPort::setup_tx_queue>(port, queue, descriptors, conf);
}

int rte_eth_dev_set_ptypes(uint16_t port, uint32_t /*mask*/, uint32_t* kept, unsigned count) {
    return on_port(port, [&](EthPort&) {
        if (count != 0) required(kept, "the list of types") = RTE_PTYPE_UNKNOWN;
    });
}

int rte_eth_dev_start(uint16_t port) { return call<&EthPort::start>(port); }
int rte_eth_dev_stop(uint16_t port) { return call<&EthPort::stop>(port); }
