// The key=value pairs after a device's address, under DPDK's names.
#pragma once

#include <millrace/pci.hpp>

namespace millrace::mlx5 {

struct Arguments {
    static constexpr unsigned enhanced_layout = 0x80;  // in rxq_cqe_comp_en

    /// Throws for an unknown key or a value out of range.
    explicit Arguments(const DeviceRequest& request);

    // Those without a value here are chosen from the card's capabilities.
    std::optional<unsigned> dv_flow_en = 1;
    std::optional<unsigned> rx_vec_en = 1;
    std::optional<unsigned> rx_count_en = 1;
    std::optional<unsigned> rxq_cqe_comp_en;
    std::optional<unsigned> rxq_pkt_pad_en = 0;
    std::optional<unsigned> mprq_en = 0;
    std::optional<unsigned> rxqs_min_mprq = 12;
    std::optional<unsigned> mprq_log_stride_num;
    std::optional<unsigned> mprq_log_stride_size;
    std::optional<unsigned> mprq_max_memcpy_len = 128;
    std::optional<unsigned> tx_vec_en = 1;
    std::optional<unsigned> tx_db_nc = 0;
    std::optional<unsigned> txq_mpw_en;
    std::optional<unsigned> txqs_min_inline = 8;
    std::optional<unsigned> txq_inline_min = 0;
    std::optional<unsigned> txq_inline_max = 290;
    std::optional<unsigned> txq_inline_mpw = 268;
    std::optional<unsigned> lro_timeout_usec;
    std::optional<unsigned> tx_pp = 0;
    std::optional<unsigned> tx_burst_bound = 0;
    std::optional<unsigned> tx_typical_pkt_sz = 0;
    /// Nanoseconds by which timed packets start early.
    int tx_skew = 0;

    /// As DPDK spells it, or empty.
    std::string representor;

    /// As the user gave them.
    std::string text;
};

}  // namespace millrace::mlx5
