// The conservation run, as a program of stock DPDK with our driver in it. Prints totals as JSON.
//
//     millrace-sim [--manual] --port keep -- conservation-plugin SEED PACKETS FAULTS PLUGIN
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include "dpdk/pools.hpp"
#include "soak/arrivals.hpp"
#include "soak/run.hpp"
#include "soak/wire.hpp"

namespace soak {
namespace {

#define MUST(call) require((call) >= 0, "{} failed", #call)

class PluginLife {
public:
    PluginLife(Dice& dice, Card& card, Totals& totals) : dice_{dice}, totals_{totals}, wire_{card} {
        for (const auto& [key, value] : random_device(dice).arguments) device_ += format(",{}={}", key, value);
        MUST(rte_dev_probe(device_.c_str()));
        MUST(rte_eth_dev_info_get(0, &info_));
        require(info_.driver_name == std::string_view{"net_millrace"}, "the driver is {}", info_.driver_name);
        known_at_first_ = known_to_card_alone();
        replace_other_pool();
    }
    PluginLife(const PluginLife&) = delete;
    PluginLife& operator=(const PluginLife&) = delete;
    ~PluginLife() { MUST(rte_dev_remove(info_.device)); }

    std::string describe() const { return format("{} and pool kind {}", device_, static_cast<int>(kind_)); }
    std::uint64_t packets() const noexcept { return arrivals_.offered() + made_; }

    bool begin() {
        const auto maybe = [&](unsigned odds, std::uint64_t bits) { return dice_.one_in(odds) ? bits : 0; };
        rte_eth_conf conf{.rxmode = {.mq_mode = RTE_ETH_MQ_RX_RSS, .mtu = mtu_}};
        conf.rx_adv_conf.rss_conf.rss_hf = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP;
        conf.rxmode.offloads = RTE_ETH_RX_OFFLOAD_SCATTER | (strips_tags_ ? RTE_ETH_RX_OFFLOAD_VLAN_STRIP : 0) |
                               maybe(3, RTE_ETH_RX_OFFLOAD_CHECKSUM) | maybe(8, RTE_ETH_RX_OFFLOAD_TIMESTAMP);
        conf.txmode.offloads = maybe(2, RTE_ETH_TX_OFFLOAD_MULTI_SEGS) | maybe(3, RTE_ETH_TX_OFFLOAD_UDP_CKSUM);
        MUST(rte_eth_dev_configure(0, queues_, queues_, &conf));
        MUST(rte_eth_dev_set_mtu(0, mtu_));
        for (unsigned queue = 0; queue < queues_; ++queue) {
            MUST(rte_eth_rx_queue_setup(0, queue, dice_.pick({32, 128, 512}), SOCKET_ID_ANY, nullptr, pool_));
            MUST(rte_eth_tx_queue_setup(0, queue, dice_.pick({32, 128, 256}), SOCKET_ID_ANY, nullptr));
        }
        const int result = rte_eth_dev_start(0);
        require(result == 0 || result == -ENOTSUP, "the start gave {}", result);
        rte_eth_burst_mode mode{};
        if (result == 0 && rte_eth_rx_burst_mode_get(0, 0, &mode) == 0)
            ++totals_[format("plug-in path: {}", mode.info)];
        totals_[format("plug-in pool kind {}", static_cast<int>(kind_))] += result == 0 ? 1 : 0;
        return result == 0;
    }

    void turn() {
        arrivals_.offer_random(dice_, dice_.below(dice_.one_in(30) ? 1200 : 200), mtu_);
        Card::step();
        if (!Card::is_stepped() && dice_.one_in(2)) Card::empty_the_wire();
        for (unsigned queue = 0; queue < queues_; ++queue) {
            for (unsigned polls = dice_.below(6); polls != 0; --polls) receive(queue);
        }
        std::vector<rte_mbuf*> own(dice_.below(64));
        const unsigned queue = dice_.below(queues_), odds_of_odd = dice_.pick({2, 40, 4000});
        for (rte_mbuf*& packet : own) packet = make(queue, random_length(dice_, Shape::udp4, mtu_), odds_of_odd);
        send(queue, own);
        wire_.collect();
        if (dice_.one_in(6)) let_go();
    }

    void interfere() {
        const unsigned queue = dice_.below(queues_);
        switch (dice_.below(4)) {
            case 0:
                stop();
                replace_other_pool();
                return MUST(rte_eth_dev_start(0));
            case 1:
                MUST(rte_eth_dev_rx_queue_stop(0, queue));
                turn();
                let_go();
                return MUST(rte_eth_dev_rx_queue_start(0, queue));
            case 2: return MUST(dice_.one_in(2) ? rte_eth_promiscuous_enable(0) : rte_eth_promiscuous_disable(0));
            default:
                while (rte_mbuf* const packet = rte_pktmbuf_alloc(pool_)) hoard_.push_back(packet);
        }
    }

    void end() {
        stop();
        totals_["delivered through the plug-in"] += arrivals_.delivered();
    }

private:
    static inline std::int64_t outside_buffers = 0;

    void replace_other_pool() {
        other_.reset();
        other_.emplace("other", dice_.pick({PoolKind::plain, PoolKind::with_holes}), 512, 400);
    }

    void receive(unsigned queue) {
        std::vector<rte_mbuf*> packets(dice_.one_in(2) ? 32 : dice_.between(0, 128));
        packets.resize(rte_eth_rx_burst(0, queue, packets.data(), packets.size()));
        const unsigned onward = dice_.below(queues_);
        for (rte_mbuf* packet : packets) {
            arrivals_.accept(*packet, queue, strips_tags_);
            for (const rte_mbuf* each = packet; kind_ == PoolKind::pinned && each != nullptr; each = each->next)
                require(RTE_MBUF_HAS_EXTBUF(each), "a pinned buffer has lost its flag");
        }
        if (dice_.one_in(2)) return rte_pktmbuf_free_bulk(packets.data(), packets.size());
        for (rte_mbuf* packet : packets) rte_pktmbuf_mtod(packet, std::uint8_t*)[sender_byte] = onward;
        send(onward, packets);
    }

    rte_mbuf* make(unsigned queue, unsigned length, unsigned odds_of_odd) {
        const Bytes frame = maker_.make({own_numbers + made_++, static_cast<std::uint16_t>(length)}, false, queue);
        const unsigned build = dice_.one_in(odds_of_odd) ? dice_.between(1, 4) : 0;
        if (build == 1) return other_->copy(frame);
        if (build == 2) {
            const std::size_t room = frame.size() + 64;
            ++outside_buffers;
            return attach(*other_, std::span{static_cast<std::uint8_t*>(rte_malloc(nullptr, room, 0)), room}, frame,
                          [](void* buffer, void*) { --outside_buffers, rte_free(buffer); });
        }
        rte_mbuf* const packet = pool_.copy(frame);
        if (packet == nullptr || build == 0) return packet;
        if (build == 3) return rte_pktmbuf_refcnt_update(packet, 1), hoard_.emplace_back(packet);
        return rte_pktmbuf_clone(hoard_.emplace_back(packet), *other_);
    }

    void send(unsigned queue, std::vector<rte_mbuf*> packets) {
        std::erase(packets, nullptr);
        std::vector<std::pair<Label, bool>> frames;
        for (const rte_mbuf* packet : packets) {
            const Label label = label_of(bytes_of(*packet));
            frames.emplace_back(label, packet->pkt_len != label.length);
        }
        const unsigned taken = rte_eth_tx_burst(0, queue, packets.data(), packets.size());
        for (const auto& [label, with_tag] : std::span{frames}.first(taken)) wire_.expect(queue, label, with_tag);
        accepted_ += taken;
        rte_pktmbuf_free_bulk(packets.data() + taken, packets.size() - taken);
    }

    void let_go() {
        rte_pktmbuf_free_bulk(hoard_.data(), hoard_.size());
        hoard_.clear();
    }

    static std::optional<std::uint64_t> xstat(const char* name) {
        std::uint64_t id = 0, value = 0;
        if (rte_eth_xstats_get_id_by_name(0, name, &id) != 0) return std::nullopt;
        MUST(rte_eth_xstats_get_by_id(0, &id, &value, 1));
        return value;
    }

    static std::uint64_t known_to_card_alone() {
        return Card::never_the_drivers() + (xstat("rx_queue_down") ? 0 : Card::dropped(Drop::queue_not_ready));
    }

    void stop() {
        let_go();
        // As in Departures::drain().
        for (unsigned round = 0; round < 4; ++round, Card::step()) {
            for (unsigned queue = 0; queue < queues_; ++queue) {
                if (round == 1) send(queue, {make(queue, 1400, UINT_MAX)});
                rte_eth_tx_descriptor_status(0, queue, 0);
            }
        }
        MUST(rte_eth_dev_stop(0));
        let_go();
        rte_eth_stats stats{};
        const auto counted = [&] {
            MUST(rte_eth_stats_get(0, &stats));
            return stats.ipackets + stats.ierrors + stats.imissed + known_to_card_alone() - known_at_first_;
        };
        const bool balanced = Card::step_until([&] { return counted() == arrivals_.offered(); });
        require(balanced, "{} of {} frames are delivered or counted", counted(), arrivals_.offered());
        require(stats.ipackets == arrivals_.delivered() && stats.ibytes == arrivals_.delivered_bytes(),
                "the queues gave {} packets, and the port counts {}", arrivals_.delivered(), stats.ipackets);
        require(stats.opackets + stats.oerrors == accepted_, "send took {} packets, and counts {} and {} drops",
                accepted_, stats.opackets, stats.oerrors);
        require(xstat("tx_dropped_unregistered_memory") == 0U, "packets were out of the card's reach");
        wire_.audit(stats.opackets, xstat("tx_dropped_queue_stopped").value());
        for (rte_mempool* pool : std::initializer_list<rte_mempool*>{pool_, *other_}) {
            while (rte_mbuf* const packet = rte_pktmbuf_alloc(pool)) hoard_.push_back(packet);
            std::ranges::sort(hoard_);
            require(hoard_.size() == pool->size && std::ranges::adjacent_find(hoard_) == hoard_.end(),
                    "{} buffers of {} came back, or one did twice", hoard_.size(), pool->size);
            let_go();
        }
        require(outside_buffers == 0, "{} external buffers are still held", outside_buffers);
    }

    Dice& dice_;
    Totals& totals_;
    Wire wire_;
    Arrivals arrivals_;
    FrameMaker maker_;
    std::string device_ = "c0de:00:00.0";
    rte_eth_dev_info info_{};
    const PoolKind kind_ =
        dice_.pick({PoolKind::plain, PoolKind::with_private_area, PoolKind::with_holes, PoolKind::pinned});
    const TestPool pool_{"pool", kind_, 4000, static_cast<std::uint16_t>(dice_.pick({640, 2176, 2176})),
                         dice_.pick({0U, 32U, 256U})};
    std::optional<TestPool> other_;
    std::vector<rte_mbuf*> hoard_;
    const unsigned queues_ = dice_.between(1, most_queues), mtu_ = dice_.pick({1500, 1500, 4000});
    const bool strips_tags_ = dice_.one_in(3);
    std::uint64_t known_at_first_ = 0, made_ = 0, accepted_ = 0;
};

}  // namespace
}  // namespace soak

int main(int argc, char** argv) {
    soak::require(argc == 5, "give a seed, a number of packets, a number of faults and the plug-in");
    const std::string cpu = millrace::format("--lcores=0@{}", sched_getcpu());
    const char* eal[] = {argv[0],          cpu.c_str(),           "--no-huge", "-m",           "64", "--no-shconf",
                         "--no-telemetry", "--log-level=*:error", "-a",        "0000:ff:1f.7", "-d", argv[4]};
    soak::require(rte_eal_init(std::size(eal), const_cast<char**>(eal)) >= 0, "DPDK did not start");
    soak::run<soak::PluginLife>(argv, false);
}
