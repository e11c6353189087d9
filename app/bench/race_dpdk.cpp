// DPDK's side of the race.
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <sys/mman.h>

#include <millrace/log.hpp>

#include "pages.hpp"
#include "race.hpp"

namespace millrace::bench {

namespace {

void check(int result, const char* call) {
    if (result < 0) throw Error::from_errno(result == -1 ? rte_errno : -result, call);
}

// With --no-huge DPDK's memory is on small pages, while Millrace asks for transparent huge ones. This evens that out.
int collapse(const rte_memseg_list* list, void* /*unused*/) {
    constexpr int madv_collapse = 25;  // Linux 6.1
    constexpr std::size_t huge_page = 2U << 20;
    if (list->page_sz >= huge_page) return 0;
    auto* const start = static_cast<char*>(list->base_va);
    for (std::size_t offset = -reinterpret_cast<std::uintptr_t>(start) % huge_page; offset + huge_page <= list->len;
         offset += huge_page) {
        madvise(start + offset, huge_page, madv_collapse);
    }
    return 0;
}

class DpdkSide {
public:
    using Packet = rte_mbuf;

    explicit DpdkSide(const Scenario& scenario)
        : pool_{rte_pktmbuf_pool_create("race", scenario.buffers, scenario.cache, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
                                        SOCKET_ID_ANY)} {
        check(pool_ != nullptr ? 0 : -1, "rte_pktmbuf_pool_create");
        rte_eth_conf config{};
        config.txmode.offloads = scenario.fast_free != 0 ? RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE : 0;
        check(rte_eth_dev_configure(0, 1, 1, &config), "rte_eth_dev_configure");
        check(rte_eth_rx_queue_setup(0, 0, scenario.descriptors, SOCKET_ID_ANY, nullptr, pool_),
              "rte_eth_rx_queue_setup");
        check(rte_eth_tx_queue_setup(0, 0, scenario.descriptors, SOCKET_ID_ANY, nullptr), "rte_eth_tx_queue_setup");
        check(rte_eth_dev_start(0), "rte_eth_dev_start");
        if (scenario.small_pages == 0) rte_memseg_list_walk(collapse, nullptr);
    }
    DpdkSide(const DpdkSide&) = delete;
    DpdkSide& operator=(const DpdkSide&) = delete;
    ~DpdkSide() {
        rte_eth_dev_stop(0);
        rte_eth_dev_close(0);
    }

    static unsigned receive(rte_mbuf** packets, unsigned count) { return rte_eth_rx_burst(0, 0, packets, count); }
    static unsigned send(rte_mbuf** packets, unsigned count) { return rte_eth_tx_burst(0, 0, packets, count); }

    static std::uint64_t bytes_received() {
        rte_eth_stats stats{};
        check(rte_eth_stats_get(0, &stats), "rte_eth_stats_get");
        return stats.ibytes;
    }
    bool on_huge_pages() const { return holds_huge_pages(std::size_t{pool_->size} * pool_->elt_size / 2); }
    static std::string paths() {
        rte_eth_burst_mode rx{};
        rte_eth_burst_mode tx{};
        rte_eth_rx_burst_mode_get(0, 0, &rx);
        rte_eth_tx_burst_mode_get(0, 0, &tx);
        return format("{}; {}", rx.info, tx.info);
    }

private:
    rte_mempool* pool_;
};

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) try {
    const millrace::bench::Scenario scenario{argc, argv};
    millrace::bench::check(rte_eal_init(argc, argv), "rte_eal_init");
    millrace::bench::DpdkSide side{scenario};
    race(side, scenario);
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
