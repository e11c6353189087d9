#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ip.h>
#include <rte_launch.h>
#include <rte_mbuf.h>
#include <rte_ring.h>
#include <rte_thash.h>

#include <cstring>
#include <functional>

#include <millrace/log.hpp>

#include "dpdk_pool.hpp"
#include "routines.hpp"

namespace millrace::bench {

namespace {

class DpdkSide {
public:
    using Packet = rte_mbuf;

    DpdkSide() {
        if (ring_ == nullptr) throw Error::from_errno(rte_errno, "making a DPDK ring");
        fill_randomly(key_, sizeof key_);
    }

    bool allocate(rte_mbuf** packets) { return rte_pktmbuf_alloc_bulk(pool_, packets, batch) == 0; }
    static void free(rte_mbuf** packets) { rte_pktmbuf_free_bulk(packets, batch); }
    bool get(void** elements) { return rte_mempool_get_bulk(pool_, elements, batch) == 0; }
    void put(void* const* elements) { rte_mempool_put_bulk(pool_, elements, batch); }
    bool enqueue(void** elements, unsigned count) {
        return rte_ring_sp_enqueue_bulk(ring_, elements, count, nullptr) != 0;
    }
    bool dequeue(void** elements, unsigned count) {
        return rte_ring_sc_dequeue_bulk(ring_, elements, count, nullptr) != 0;
    }

    std::uint32_t hash(const Tuple& tuple) const {
        std::uint32_t words[3];
        std::memcpy(words, tuple.bytes, sizeof words);
        for (std::uint32_t& word : words) word = rte_be_to_cpu_32(word);
        return rte_softrss(words, std::size(words), key_);
    }
    static std::uint16_t sum(const std::uint8_t* bytes, std::size_t length) {
        return rte_be_to_cpu_16(rte_raw_cksum(bytes, length));
    }

    void launch(std::function<void()> job) {
        job_ = std::move(job);
        const auto call = [](void* side) { return static_cast<DpdkSide*>(side)->job_(), 0; };
        if (rte_eal_remote_launch(call, this, 1) != 0) throw Error{EINVAL, "there is no second lcore"};
    }
    static void wait() { rte_eal_mp_wait_lcore(); }

private:
    rte_mempool* pool_ = make_pool(pool_elements, pool_cache);
    rte_ring* ring_ = rte_ring_create("routines", ring_elements, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
    alignas(4) std::uint8_t key_[rss_key_bytes]{};
    std::function<void()> job_;
};

}  // namespace

}  // namespace millrace::bench

int main(int argc, char** argv) try {
    const std::string routine = argv[argc - 1];
    if (rte_eal_init(argc, argv) < 0) throw millrace::Error::from_errno(rte_errno, "rte_eal_init");
    millrace::bench::DpdkSide side;
    millrace::bench::Routines{side}.run(routine);
} catch (const std::exception& error) {
    millrace::log::error("{}", error.what());
    return 1;
}
