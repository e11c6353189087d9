// testpmd's own options: the words after "--".
#pragma once

#include <millrace/millrace.hpp>

#include "modes.hpp"

namespace millrace::testpmd {

struct Options {
    const Mode* mode = all_modes().data();
    unsigned cores = 1;
    unsigned burst = 32;
    std::optional<std::chrono::duration<double>> stats_period;

    unsigned rx_queues = 1;
    unsigned tx_queues = 1;
    unsigned rx_descriptors = 1024;
    unsigned tx_descriptors = 1024;
    std::optional<unsigned> mtu;
    bool scatter = false;
    RxOffload rx_offloads = RxOffload::none;
    TxOffload tx_offloads = TxOffload::fast_free;
    HashType hash_types = HashType::ip;

    std::optional<std::size_t> packets;
    unsigned cache_size = 250;
    unsigned buffer_bytes = PacketPoolConfig{}.buffer_bytes;
    bool help = false;
};

Options parse_options(std::span<const std::string> words);
std::string options_help();

}  // namespace millrace::testpmd
