// Random device arguments and port configurations.
#pragma once

#include "soak/frames.hpp"

namespace soak {

inline constexpr unsigned most_queues = 4;

/// Some are beyond the older cards, which must then refuse them with ENOTSUP.
inline DeviceRequest random_device(Dice& dice) {
    DeviceRequest request{"c0de:00:00.0"};
    const auto maybe = [&](unsigned odds, const char* key, std::initializer_list<unsigned> values) {
        if (dice.one_in(odds)) request.arguments.emplace_back(key, std::to_string(dice.pick(values)));
    };
    maybe(6, "dv_flow_en", {0});
    maybe(12, "rx_count_en", {0});
    maybe(4, "rx_vec_en", {0});
    maybe(4, "tx_vec_en", {0});
    maybe(2, "rxq_cqe_comp_en", {0, 0, 1, 2, 3, 4, 0x81, 0x82, 0x84});
    maybe(8, "rxq_pkt_pad_en", {1});
    maybe(3, "mprq_en", {1});
    maybe(1, "rxqs_min_mprq", {1});
    maybe(2, "mprq_log_stride_num", {3, 5, 9});
    maybe(2, "mprq_log_stride_size", {8, 9, 11});
    maybe(2, "mprq_max_memcpy_len", {0, 64, 4000});
    maybe(6, "txq_mpw_en", {0});
    maybe(3, "txqs_min_inline", {0, 3});
    maybe(3, "txq_inline_mpw", {64, 100, 700});
    maybe(3, "txq_inline_max", {64, 100, 700});
    maybe(10, "txq_inline_min", {18, 60});
    maybe(4, "tx_db_nc", {1});
    return request;
}

inline RssConfig random_rss(Dice& dice, unsigned queues) {
    RssConfig rss{.types = dice.pick({HashType::all, HashType::all, HashType::ip, HashType::udp}),
                  .symmetric = dice.one_in(4)};
    if (dice.one_in(2)) rss.table.resize(dice.pick({1, 4, 64}));
    for (std::uint16_t& queue : rss.table) queue = dice.below(queues);
    return rss;
}

inline PortConfig random_config(Dice& dice, PacketPool& pool) {
    const auto maybe = [&]<typename Set>(Set offload) { return dice.one_in(3) ? offload : Set::none; };
    const unsigned queues = dice.between(1, most_queues);
    PortConfig config{.pool = pool,
                      .promiscuous = dice.one_in(2),
                      .rx_queues = queues,
                      .tx_queues = dice.between(1, most_queues),
                      .rx_descriptors = dice.pick({32U, 128U, 256U, 512U}),
                      .tx_descriptors = dice.pick({32U, 128U, 256U}),
                      .mtu = dice.pick({1500, 1500, 4000, 9000}),
                      .rss = random_rss(dice, queues),
                      .waitable = dice.one_in(4)};
    for (const RxOffload offload : {RxOffload::vlan_strip, RxOffload::checksums, RxOffload::rss_hash}) {
        config.rx_offloads = config.rx_offloads | maybe(offload);
    }
    if (dice.one_in(8)) config.rx_offloads = config.rx_offloads | RxOffload::timestamp;
    for (const TxOffload offload : {TxOffload::checksums, TxOffload::multi_segment, TxOffload::fast_free}) {
        config.tx_offloads = config.tx_offloads | maybe(offload);
    }
    if (*config.mtu + frame_overhead + pool.headroom() > pool.buffer_bytes()) {
        if (dice.one_in(6)) {
            config.mtu.reset();  // longer frames may then be dropped
        } else {
            config.rx_offloads = config.rx_offloads | RxOffload::scatter;
        }
    }
    if (dice.one_in(6)) config.each_rx_queue = {{.descriptors = 64, .deferred = dice.one_in(2)}};
    return config;
}

/// Those of these that the card has.
inline void add_later_features(Dice& dice, PortConfig& config, const DeviceInfo& info) {
    const auto chosen = [&](bool offered) { return dice.one_in(5) && offered; };
    if (chosen(has(info.rx_offloads, RxOffload::tcp_lro))) {
        config.rx_offloads = config.rx_offloads | RxOffload::tcp_lro;
        config.max_lro_bytes = dice.pick({2000, 9000});
    }
    if (chosen(true)) config.split = {{config.pool, dice.pick({128U, 200U})}, {config.pool, 0, dice.pick({0U, 8U})}};
    if (chosen(info.shares_queues)) {
        config.each_rx_queue.assign(*config.rx_queues, {});
        for (QueueConfig& queue : config.each_rx_queue) queue.shared = dice.below(2);
    }
    if (chosen(has(info.tx_offloads, TxOffload::send_on_timestamp)))
        config.tx_offloads = config.tx_offloads | TxOffload::send_on_timestamp;
    config.send_timestamps = chosen(info.has_send_timestamps);
    if (chosen(info.max_send_rate != 0)) config.each_tx_queue = {{.rate = info.max_send_rate}};
}

}  // namespace soak
