// The state of firmware objects, as commands carry it.
#pragma once

#include "prm/field.hpp"

namespace millrace::prm {

enum class QueueState : std::uint8_t { reset = 0, ready = 1, error = 3 };
enum class WqType : std::uint8_t { linked_list = 0, cyclic = 1, linked_list_striding = 2, cyclic_striding = 3 };
enum class TimestampFormat : std::uint8_t { free_running = 0, device_default = 1, real_time = 2 };
enum class InlineMode : std::uint8_t { none = 0, l2 = 1, ip = 2, tcp_udp = 3 };
enum class CompressionLayout : std::uint8_t { basic = 0, enhanced = 1 };
enum class MiniCqeFormat : std::uint8_t { hash = 0, checksum = 1, tag_and_stride = 2, checksum_and_stride = 3 };
enum class Dispatch : std::uint8_t { direct = 0, indirect = 1 };
enum class HashFunction : std::uint8_t { none = 0, inverted_xor8 = 1, toeplitz = 2 };
enum class MkeyAccess : std::uint8_t { physical = 0, pages = 1, klm = 2, ksm = 3 };

/// Page-size fields hold log2 of the size, less this.
inline constexpr unsigned log_adapter_page = 12;

/// Completion queue.
struct CqContext {
    static constexpr std::size_t size = 64;
    static constexpr Field<CqContext> status{0x00, 4};
    static constexpr Flag<CqContext> dbr_umem_valid{0x06, 1};
    static constexpr Field<CqContext> cqe_sz{0x08, 3};  // 0 is 64 bytes, 1 is 128
    static constexpr Flag<CqContext> cc{0x0b, 1};
    static constexpr Flag<CqContext> oi{0x0e, 1};
    static constexpr Flag<CqContext> cqe_comp_en{0x11, 1};
    static constexpr Field<CqContext, MiniCqeFormat> mini_cqe_res_format{0x12, 2};
    static constexpr Field<CqContext, CompressionLayout> cqe_comp_layout{0x1e, 2};
    static constexpr Field<CqContext> dbr_umem_id{0x20, 32};
    static constexpr Field<CqContext> page_offset{0x54, 6};
    static constexpr Field<CqContext> mini_cqe_res_format_ext{0x5c, 2};
    static constexpr Field<CqContext> log_cq_size{0x63, 5};
    static constexpr Field<CqContext> uar_page{0x68, 24};
    static constexpr Field<CqContext> cq_period{0x84, 12};
    static constexpr Field<CqContext> cq_max_count{0x90, 16};
    static constexpr Field<CqContext> c_eqn{0xa0, 32};
    static constexpr Field<CqContext> log_page_size{0xc3, 5};
    static constexpr Wide<CqContext> dbr_addr{0x1c0};  // an offset into the umem
};

/// The ring of an RQ or SQ.
struct WqContext {
    static constexpr std::size_t size = 192;
    static constexpr Field<WqContext, WqType> wq_type{0x00, 4};
    static constexpr Flag<WqContext> wq_signature{0x04, 1};
    static constexpr Field<WqContext> end_padding_mode{0x05, 2};
    static constexpr Field<WqContext> page_offset{0x2b, 5};
    static constexpr Field<WqContext> pd{0x48, 24};
    static constexpr Field<WqContext> uar_page{0x68, 24};
    static constexpr Wide<WqContext> dbr_addr{0x80};  // an offset into the umem
    static constexpr Field<WqContext> hw_counter{0xc0, 32};
    static constexpr Field<WqContext> sw_counter{0xe0, 32};
    static constexpr Field<WqContext> log_wq_stride{0x10c, 4};
    static constexpr Field<WqContext> log_wq_pg_sz{0x113, 5};
    static constexpr Field<WqContext> log_wq_sz{0x11b, 5};
    static constexpr Flag<WqContext> dbr_umem_valid{0x120, 1};
    static constexpr Flag<WqContext> wq_umem_valid{0x121, 1};
    static constexpr Field<WqContext> log_hairpin_num_packets{0x123, 5};
    static constexpr Field<WqContext> log_hairpin_data_sz{0x12b, 5};
    static constexpr Field<WqContext> log_wqe_num_of_strides{0x134, 4};  // less 9, modulo 16
    static constexpr Flag<WqContext> two_byte_shift_en{0x138, 1};
    static constexpr Field<WqContext> log_wqe_stride_size{0x13d, 3};  // less 6
    static constexpr Field<WqContext> dbr_umem_id{0x140, 32};
    static constexpr Field<WqContext> wq_umem_id{0x160, 32};
    static constexpr Wide<WqContext> wq_umem_offset{0x180};
};

/// Receive queue.
struct RqContext {
    static constexpr std::size_t size = 240;
    static constexpr std::uint64_t change_vsd = 1U << 1;
    static constexpr std::uint64_t change_scatter_fcs = 1U << 2;
    static constexpr std::uint64_t change_counter_set_id = 1U << 3;
    static constexpr Flag<RqContext> rlky{0x00, 1};
    static constexpr Flag<RqContext> delay_drop_en{0x01, 1};
    static constexpr Flag<RqContext> scatter_fcs{0x02, 1};
    static constexpr Flag<RqContext> vsd{0x03, 1};           // VLAN strip disable
    static constexpr Field<RqContext> mem_rq_type{0x04, 4};  // 1 takes buffers from `rmpn`, and has no ring
    static constexpr Field<RqContext, QueueState> state{0x08, 4};
    static constexpr Flag<RqContext> flush_in_error_en{0x0d, 1};
    static constexpr Flag<RqContext> hairpin{0x0e, 1};
    static constexpr Field<RqContext, TimestampFormat> ts_format{0x1a, 2};
    static constexpr Field<RqContext> user_index{0x28, 24};
    static constexpr Field<RqContext> cqn{0x48, 24};
    static constexpr Field<RqContext> counter_set_id{0x60, 8};
    static constexpr Field<RqContext> rmpn{0x88, 24};
    static constexpr Field<RqContext> hairpin_peer{0xa8, 24};
    static constexpr Field<RqContext> hairpin_peer_vhca{0xd0, 16};
    static constexpr Nested<RqContext, WqContext> wq{0x180};
};

/// Receive memory pool: a ring of buffers that several RQs draw on.
struct RmpContext {
    static constexpr std::size_t size = 240;
    static constexpr Field<RmpContext, QueueState> state{0x08, 4};
    static constexpr Flag<RmpContext> basic_cyclic_rcv_wqe{0x20, 1};  // WQEs start with no link, as an RQ's do
    static constexpr Nested<RmpContext, WqContext> wq{0x180};
};

/// An entry of the packet pacing table.
struct RateLimitContext {
    static constexpr std::size_t size = 48;
    static constexpr Field<RateLimitContext> rate_limit{0x00, 32};  // in kbit/s
    static constexpr Field<RateLimitContext> burst_upper_bound{0x20, 32};
    static constexpr Field<RateLimitContext> rate_mode{0x4c, 4};  // 0 counts bits, and 1 WQEs
    static constexpr Field<RateLimitContext> typical_packet_size{0x50, 16};
};

/// Send queue.
struct SqContext {
    static constexpr std::size_t size = 240;
    static constexpr std::uint64_t change_rate_limit = 1U << 0;
    static constexpr Flag<SqContext> rlky{0x00, 1};
    static constexpr Flag<SqContext> cd_master{0x01, 1};
    static constexpr Flag<SqContext> fre{0x02, 1};
    static constexpr Flag<SqContext> flush_in_error_en{0x03, 1};
    static constexpr Flag<SqContext> allow_multi_pkt_send_wqe{0x04, 1};
    static constexpr Field<SqContext, InlineMode> min_wqe_inline_mode{0x05, 3};
    static constexpr Field<SqContext, QueueState> state{0x08, 4};
    static constexpr Flag<SqContext> reg_umr{0x0c, 1};
    static constexpr Flag<SqContext> allow_swp{0x0d, 1};
    static constexpr Flag<SqContext> hairpin{0x0e, 1};
    static constexpr Flag<SqContext> non_wire{0x0f, 1};
    static constexpr Field<SqContext, TimestampFormat> ts_format{0x1a, 2};
    static constexpr Field<SqContext> user_index{0x28, 24};
    static constexpr Field<SqContext> cqn{0x48, 24};
    static constexpr Field<SqContext> hairpin_peer{0x68, 24};
    static constexpr Field<SqContext> hairpin_peer_vhca{0x90, 16};
    static constexpr Field<SqContext> packet_pacing_rate_limit_index{0xf0, 16};  // 0 for no limit
    static constexpr Field<SqContext> tis_lst_sz{0x100, 16};
    static constexpr Field<SqContext> tis_num_0{0x168, 24};
    static constexpr Nested<SqContext, WqContext> wq{0x180};
};

/// Transport interface, send: the way from send queues to the port.
struct TisContext {
    static constexpr std::size_t size = 160;
    static constexpr Flag<TisContext> strict_lag_tx_port_affinity{0x00, 1};
    static constexpr Field<TisContext> lag_tx_port_affinity{0x04, 4};
    static constexpr Field<TisContext> prio{0x0c, 4};
    static constexpr Field<TisContext> transport_domain{0x128, 24};
};

struct HashSelector {
    static constexpr std::size_t size = 4;
    static constexpr unsigned source_ip = 1, destination_ip = 2, source_port = 4, destination_port = 8;
    static constexpr Flag<HashSelector> ipv6{0x00, 1};
    static constexpr Flag<HashSelector> udp{0x01, 1};
    static constexpr Field<HashSelector> selected_fields{0x02, 30};
};

/// Transport interface, receive: the target of a steering rule, which hashes a packet to a receive queue.
struct TirContext {
    static constexpr std::size_t size = 240;
    static constexpr std::uint64_t change_hash = 1U << 2;
    static constexpr std::uint64_t change_self_lb_en = 1U << 4;
    static constexpr Field<TirContext, Dispatch> disp_type{0x20, 4};
    static constexpr unsigned lro_ipv4 = 1, lro_ipv6 = 2, lro_size_unit = 256;
    static constexpr Field<TirContext> lro_timeout_period_usecs{0x84, 16};
    static constexpr Field<TirContext> lro_enable_mask{0x94, 4};
    static constexpr Field<TirContext> lro_max_msg_sz{0x98, 8};
    static constexpr Field<TirContext> inline_rqn{0xe8, 24};
    static constexpr Flag<TirContext> rx_hash_symmetric{0x100, 1};
    static constexpr Flag<TirContext> tunneled_offload_en{0x102, 1};
    static constexpr Field<TirContext> indirect_table{0x108, 24};
    static constexpr Field<TirContext, HashFunction> rx_hash_fn{0x120, 4};
    // Bit 0 unicast, bit 1 multicast. Linux and DPDK call it self_lb_block, yet both set it to let own frames in.
    static constexpr Field<TirContext> self_lb_en{0x126, 2};
    static constexpr Field<TirContext> transport_domain{0x128, 24};
    static constexpr Bytes<TirContext> rx_hash_toeplitz_key{0x140, 40};
    static constexpr Nested<TirContext, HashSelector> outer{0x280};
    static constexpr Nested<TirContext, HashSelector> inner{0x2a0};
};

struct RqtEntry {
    static constexpr std::size_t size = 4;
    static constexpr Field<RqtEntry> rq_num{0x08, 24};
};

/// Receive queue table, indexed by the hash.
struct RqtContext {
    static constexpr std::size_t size = 240;
    static constexpr std::uint64_t change_entries = 1U << 0;
    static constexpr Field<RqtContext> list_q_type{0xa5, 3};
    static constexpr Field<RqtContext> rqt_max_size{0xb0, 16};
    static constexpr Field<RqtContext> rqt_actual_size{0xd0, 16};
    static constexpr List<RqtContext, RqtEntry> entries{0x780};
};

/// Memory key.
struct MkeyContext {
    static constexpr std::size_t size = 64;
    static constexpr Flag<MkeyContext> free{0x01, 1};
    static constexpr Field<MkeyContext> access_mode_4_2{0x03, 3};
    static constexpr Flag<MkeyContext> relaxed_ordering_write{0x0d, 1};
    static constexpr Flag<MkeyContext> umr_en{0x10, 1};
    static constexpr Flag<MkeyContext> rw{0x12, 1};
    static constexpr Flag<MkeyContext> rr{0x13, 1};
    static constexpr Flag<MkeyContext> lw{0x14, 1};
    static constexpr Flag<MkeyContext> lr{0x15, 1};
    static constexpr Field<MkeyContext, MkeyAccess> access_mode_1_0{0x16, 2};
    static constexpr Field<MkeyContext> qpn{0x20, 24};
    static constexpr Field<MkeyContext> mkey_7_0{0x38, 8};
    static constexpr Flag<MkeyContext> length64{0x60, 1};
    static constexpr Field<MkeyContext> pd{0x68, 24};
    static constexpr Wide<MkeyContext> start_addr{0x80};
    static constexpr Wide<MkeyContext> len{0xc0};
    static constexpr Field<MkeyContext> translations_octword_size{0x1a0, 32};
    static constexpr Field<MkeyContext> order_read_after_write{0x1d6, 2};
    static constexpr Flag<MkeyContext> relaxed_ordering_read{0x1d9, 1};
    static constexpr Field<MkeyContext> log_page_size{0x1da, 6};
};

/// The function's own view of the port.
struct NicVportContext {
    static constexpr std::size_t size = 256;
    static constexpr Field<NicVportContext, InlineMode> min_wqe_inline_mode{0x05, 3};
    static constexpr Field<NicVportContext> mtu{0x130, 16};
    static constexpr Flag<NicVportContext> promisc_mc{0x781, 1};
    static constexpr Flag<NicVportContext> promisc_all{0x782, 1};
    static constexpr Field<NicVportContext> allowed_list_size{0x794, 12};
    static constexpr Bytes<NicVportContext> permanent_address{0x7b0, 6};
    /// The list follows the context, with 8 bytes to an entry. A plain query gives the unicast one.
    static constexpr Bytes<NicVportContext> first_listed_address{0x810, 6};
};

}  // namespace millrace::prm
