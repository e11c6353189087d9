#include "engine/send_descriptor.hpp"

#include "engine/clock.hpp"
#include "engine/switch.hpp"
#include "engine/umr.hpp"
#include "packet/offloads.hpp"

namespace simcard {
namespace {

constexpr std::uint8_t opcode_enhanced_mpw = 0x29, modifier_legacy_mpw = 1, opcode_wait = 0x0f,
                       modifier_wait_on_time = 2;
constexpr std::uint16_t insert_vlan = 0x8000;
constexpr std::size_t l2_inline = 18, longest_message = (1U << limits::log_tso_bytes) + limits::send_wqe_bytes;
constexpr std::size_t inline_start = offsetof(mlx5_wqe_eth_seg, inline_hdr_start);

constexpr std::uint8_t bad_length = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;

std::size_t whole_segments(std::size_t bytes) {
    return (bytes + DescriptorReader::segment_size - 1) & ~std::size_t{DescriptorReader::segment_size - 1};
}

}  // namespace

bool DescriptorReader::send(Bytes descriptor) {
    frames_seen_ = 0;
    pacer.due.reset();
    execute(descriptor);
    if (pacer.due) return false;
    if (std::exchange(frames_sent_, 0) == 0) left_at = 0;
    return true;
}

void DescriptorReader::start_afresh() {
    frames_sent_ = 0;
    pacer.due.reset();
}

void DescriptorReader::wait_on_time(Bytes descriptor) {
    constexpr unsigned operation_at = 16, value_at = 32, mask_at = 40, size = 48, cyclic_smaller = 5;
    expect(model().waits_on_time, malformed, "this card cannot wait on time");
    expect(descriptor.size() == size, malformed, "a wait has three segments");
    expect(load32(&descriptor[operation_at]) == cyclic_smaller, malformed,
           "only the wait for a time to pass is modelled");
    pacer.wait_for(load64(&descriptor[value_at]), load64(&descriptor[mask_at]), queue_.wq.real_time);
}

void DescriptorReader::execute(Bytes descriptor) {
    const std::uint8_t modifier = descriptor[0], opcode = descriptor[3];
    if (opcode == opcode_wait && modifier == modifier_wait_on_time) return wait_on_time(descriptor);
    const bool legacy_mpw = opcode == MLX5_OPCODE_TSO && modifier == modifier_legacy_mpw;
    expect(modifier == 0 || legacy_mpw, malformed, "its opcode modifier is {:#x}; is the index masked to 16 bits?",
           modifier);
    if (opcode == MLX5_OPCODE_NOP) return;
    if (opcode == MLX5_OPCODE_UMR && spec_.takes_umr)
        return execute_umr(queue_.function, queue_.wq.pd.get(), descriptor);
    expect(opcode == MLX5_OPCODE_SEND || opcode == MLX5_OPCODE_TSO || opcode == opcode_enhanced_mpw, malformed,
           "opcode {:#x} is not for an Ethernet queue", opcode);
    expect(spec_.tis != nullptr, malformed, "the queue has no TIS to send frames through");
    expect(descriptor.size() >= 2 * segment_size, malformed, "it has no Ethernet segment");
    rest_ = descriptor.subspan(sizeof(mlx5_wqe_ctrl_seg));
    std::memcpy(&ethernet_, rest_.data(), segment_size);
    if (opcode != opcode_enhanced_mpw && !legacy_mpw) return send_one(opcode == MLX5_OPCODE_TSO);

    // Linux sends the enhanced kind without asking.
    expect(spec_.multi_packet || !legacy_mpw, malformed, "the queue was created without allow_multi_pkt_send_wqe");
    expect(legacy_mpw || model().enhanced_mpw, malformed, "this card has no enhanced multi-packet send");
    expect(ethernet_.inline_hdr_sz == 0, malformed,
           "a multi-packet descriptor has inline headers or inserts a VLAN tag");
    rest_ = rest_.subspan(segment_size);
    expect(!rest_.empty(), malformed, "a multi-packet descriptor holds no packet");
    legacy_mpw ? send_equal_lengths() : send_many();
}

void DescriptorReader::append(Bytes data) { frame_.insert(frame_.end(), data.begin(), data.end()); }

bool DescriptorReader::append_segment() {
    mlx5_wqe_data_seg segment;
    std::memcpy(&segment, rest_.data(), sizeof segment);
    const std::uint32_t length = be32toh(segment.byte_count) & ~MLX5_INLINE_SEG;
    if ((be32toh(segment.byte_count) & MLX5_INLINE_SEG) != 0) {
        const std::size_t size = whole_segments(sizeof(mlx5_wqe_inl_data_seg) + length);
        expect(size <= rest_.size(), malformed, "{} inline bytes run past its end", length);
        append(rest_.subspan(sizeof(mlx5_wqe_inl_data_seg), length));
        rest_ = rest_.subspan(size);
        return true;
    }
    expect(length != 0, bad_length, "a data segment has length 0, which stands for 2 GiB");
    expect(frame_.size() + length <= longest_message, bad_length, "a data segment of {} bytes is too long", length);
    frame_.resize(frame_.size() + length);
    const Access access{queue_.function, queue_.wq.pd.get(), be32toh(segment.lkey), be64toh(segment.addr)};
    if (auto problem = dma_read(access, std::span{frame_}.last(length))) {
        throw DescriptorError{MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, std::move(*problem)};
    }
    rest_ = rest_.subspan(segment_size);
    return false;
}

// Real cards lose such a frame and complete the descriptor as if all were well.
bool DescriptorReader::has_minimum_inline(std::size_t inlined) {
    if (!model().needs_l2_inline && spec_.min_inline == prm::InlineMode::none) return true;
    std::size_t needed = l2_inline;
    if (spec_.min_inline >= prm::InlineMode::ip) {
        const Layers layers = Headers{frame_, parser()}.outer;
        const bool transport = spec_.min_inline == prm::InlineMode::tcp_udp && (layers.tcp || layers.udp);
        needed = std::max<std::size_t>(needed, transport ? layers.payload : layers.l4);
    }
    if (inlined >= std::min(needed, frame_.size())) return true;
    report_violation(queue_.port(),
                     format("{} sent a frame with {} bytes inline, and lost it; this card and queue need "
                            "the first {} in the descriptor",
                            queue_.name(), inlined, needed));
    queue_.port().drop(Drop::send_inline);
    return false;
}

void DescriptorReader::send_one(bool segmented) {
    const std::uint16_t inline_field = be16toh(ethernet_.inline_hdr_sz);
    const bool tagged = (inline_field & insert_vlan) != 0;
    expect(!tagged || model().vlan_insert, malformed, "this card cannot insert a VLAN tag");
    const std::size_t headers = tagged ? 0 : inline_field;
    const std::size_t size = whole_segments(inline_start + headers);
    expect(size <= rest_.size(), malformed, "{} bytes of inline headers run past its end", headers);
    frame_.clear();
    append(rest_.subspan(inline_start, headers));
    std::size_t inlined = headers;
    for (rest_ = rest_.subspan(size); !rest_.empty();) {
        const bool all_inline = inlined == frame_.size();
        if (append_segment() && all_inline) inlined = frame_.size();
    }
    expect(frame_.size() >= header_length, bad_length, "a frame of {} bytes is too short", frame_.size());
    if (!has_minimum_inline(inlined)) return;
    if (tagged) {
        const std::uint16_t type = (inline_field & 0x4000) != 0 ? service_tag : customer_tag;
        std::uint8_t tag[4]{0, 0, ethernet_.inline_hdr_start[0], ethernet_.inline_hdr_start[1]};
        store16(tag, type);
        frame_.insert(frame_.begin() + 12, std::begin(tag), std::end(tag));
    }
    if (!segmented) return finish_frame();

    const unsigned mss = be16toh(ethernet_.mss), expected = tcp_headers_length(frame_, parser(), ethernet_.cs_flags);
    expect(mss != 0, malformed, "it asks for TSO with an MSS of 0");
    expect(expected != 0, malformed, "it asks for TSO on a frame that is not TCP");
    expect(headers == expected, malformed, "TSO needs exactly the {} header bytes inline, not {}", expected, headers);
    expect(frame_.size() - headers <= 1U << limits::log_tso_bytes, bad_length, "its TSO payload is too long");
    segment(frame_, parser(), mss, ethernet_.cs_flags, [this](Bytes piece) { emit(piece); });
}

void DescriptorReader::send_many() {
    while (!rest_.empty()) {
        frame_.clear();
        const bool is_inline = append_segment();
        expect(frame_.size() >= header_length, bad_length, "a frame of {} bytes is too short", frame_.size());
        if (has_minimum_inline(is_inline ? frame_.size() : 0)) finish_frame();
    }
}

// The older form: the data is cut into frames of the length in the MSS field, and needs no inline headers.
void DescriptorReader::send_equal_lengths() {
    const std::size_t length = be16toh(ethernet_.mss);
    frame_.clear();
    while (!rest_.empty()) append_segment();
    expect(length >= header_length && frame_.size() % length == 0, bad_length,
           "its {} bytes are not a number of {}-byte frames", frame_.size(), length);
    const std::vector<std::uint8_t> all = frame_;
    for (std::size_t done = 0; done < all.size(); done += length) {
        frame_.clear();
        append(Bytes{all}.subspan(done, length));
        finish_frame();
    }
}

void DescriptorReader::finish_frame() {
    if (ethernet_.cs_flags != 0) insert_checksums(frame_, parser(), ethernet_.cs_flags);
    emit(frame_);
}

const Parser& DescriptorReader::parser() const { return queue_.function.port_switch.parser; }

void DescriptorReader::emit(Bytes frame) {
    if (frames_seen_++ != frames_sent_) return;
    const auto time = pacer.admit(frame.size(), queue_.function.next_instant(pacer.unpaced_since()));
    if (!time) return;
    left_at = *time;
    ++frames_sent_;
    expect(!queue_.strikes(Fault::tx_error), malformed, "a tx-error fault struck");
    if (!queue_.is_programs) queue_.port().counters.from_kernel.add();
    queue_.function.port_switch.send(
        queue_.function, frame,
        {spec_.tis.get(), queue_.number, be32toh(ethernet_.rsvd2), *time});  // rsvd2 is the metadata
}

}  // namespace simcard
