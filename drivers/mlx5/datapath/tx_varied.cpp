// Sends a burst whose packets are not alike: of several pools, some shared, some tagged, with different checksums.
// Chains, TSO, device memory and whatever is to be dropped are left to tx_scalar.cpp.
#include "datapath/simd.hpp"
#include "datapath/tx_burst.hpp"

namespace millrace::mlx5 {

namespace {

using prm::segment_bytes;

/// The ring's two recent regions, between which a frame's key is chosen without a branch.
class TwoRegions {
public:
    struct alignas(32) Reach {
        std::uintptr_t start, end;
        std::uint64_t key;  // where it lies in a data segment's first eight bytes
    };

    explicit TwoRegions(const TxRing& ring) noexcept : reaches_{reach_of(ring.recent(0)), reach_of(ring.recent(1))} {
        if (reaches_[1].end < reaches_[0].end) std::swap(reaches_[0], reaches_[1]);
    }

    /// Writes a data segment, unless the bytes are in neither region.
    [[gnu::always_inline]] bool point_at(std::byte* segment, const std::byte* bytes, std::size_t count) const noexcept {
        const auto start = reinterpret_cast<std::uintptr_t>(bytes);
        const Reach& reach = reaches_[static_cast<std::size_t>(start + count > reaches_[0].end)];
        if (start < reach.start || start + count > reach.end) [[unlikely]] {
            return false;
        }
        const std::uint64_t count_and_key = be32{static_cast<std::uint32_t>(count)}.raw() | reach.key;
        std::memcpy(segment, &count_and_key, sizeof count_and_key);
        reinterpret_cast<prm::DataSegment*>(segment)->address = start;
        return true;
    }

private:
    static Reach reach_of(const Region& region) noexcept {
        return {region.start, region.start + region.size, std::uint64_t{region.key.raw()} << 32};
    }

    Reach reaches_[2];  // the lower first
};

[[gnu::always_inline]] inline bool is_unchained(const Mbuf& packet) noexcept {
    return packet.nb_segs == 1 && (!next_is_near || packet.next == nullptr);
}

enum class Sharing { none, pointers, pointers_and_copies };

template <Sharing Share>
class VariedWriter {
public:
    VariedWriter(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept
        : ring_{ring}, packet_{packets}, last_{packets + count} {}

    [[gnu::noinline]] MILLRACE_VECTOR unsigned write() noexcept {
        Mbuf* const* const first = packet_;
        Mbuf* const* held = first;
        std::size_t left_to_scalar = 0;
        while (packet_ != last_ && ring_.free_segments() != 0) {
            if (write_wqe() || finds_another_region()) continue;
            ring_.hold(held, packet_ - held, nullptr);
            const auto is_common = [](const Mbuf* packet) {
                return packet->nb_segs == 1 && (packet->ol_flags & tx_flag::tcp_segmentation) == 0;
            };
            const unsigned taken = write_packets(ring_, packet_, std::find_if(packet_ + 1, last_, is_common) - packet_);
            held = packet_ += taken;
            left_to_scalar += taken;
            if (taken == 0) break;
        }
        ring_.hold(held, packet_ - held, nullptr);
        ring_.count_sent(packet_ - first - left_to_scalar, bytes_);
        return packet_ - first;
    }

private:
    static constexpr unsigned shortest = TxRules::l2_header + 1;

    MILLRACE_VECTOR_INLINE bool write_wqe() noexcept {
        constexpr unsigned l4_to_ip_checksum = std::countr_zero(tx_flag::ip_checksum / l4_checksum);
        const std::uint64_t flags = (*packet_)->ol_flags;
        const std::uint64_t ipv6_with_l4 = flags >> ipv6_to_ip_checksum & flags << l4_to_ip_checksum;
        const std::uint64_t asked = (flags | (ipv6_with_l4 & tx_flag::ip_checksum)) & flag_mask_;
        if ((asked & ~tx_flag::vlan) != asked_) {
            if ((asked & tx_flag::tcp_segmentation) != 0) return false;
            asked_ = asked & ~tx_flag::vlan;
            checksums_ = checksums_for(asked_);
        }
        if (Share != Sharing::none && asked == asked_) return longest_ >= shortest && write_together();
        return write_block(**packet_, asked != asked_);
    }

    MILLRACE_VECTOR_INLINE bool write_together() noexcept {
        const unsigned room = std::min<unsigned>(ring_.rules.max_segments, ring_.free_segments_before_end());
        std::byte* const wqe = ring_.head();
        std::byte* const start = wqe + header_segments * segment_bytes;
        std::byte* next = start;
        do
            next = (flag_mask_ != 0 ? fill<true>(next, wqe + room * segment_bytes)
                                    : fill<false>(next, wqe + room * segment_bytes));
        while (finds_another_region());
        if (next == start) return false;
        write_ethernet(wqe, checksums_);
        ring_.commit(prm::SendOpcode::multi_packet, static_cast<std::size_t>(next - wqe) / segment_bytes);
        return true;
    }

    // Adds packets for as long as they ask for the same. Not inlined, so that the loop has the registers to itself.
    template <bool WithFlags>
    [[gnu::noinline]] MILLRACE_VECTOR std::byte* fill(std::byte* next, const std::byte* end) noexcept {
        constexpr bool copies = Share == Sharing::pointers_and_copies;
        const std::uint64_t asked = asked_, flag_mask = flag_mask_, ip_checksum = asked & tx_flag::ip_checksum;
        const std::size_t leeway = longest_ - shortest, inline_limit = ring_.rules.multi_inline_limit;
        Mbuf* const* packet = packet_;
        Mbuf* const* const last = std::min(last_, packet + static_cast<std::size_t>(end - next) / segment_bytes);
        std::uint64_t bytes = bytes_;
        for (; packet != last; ++packet) {
            const Mbuf& each = **packet;
            const std::size_t length = each.data_len;
            const std::uint64_t flags = each.ol_flags | (each.ol_flags >> ipv6_to_ip_checksum & ip_checksum);
            if ((WithFlags && (flags & flag_mask) != asked) || !is_unchained(each) || length - shortest > leeway)
                [[unlikely]] {
                break;
            }
            if (copies && length <= inline_limit) {
                if (next + inlined_bytes(length) > end) break;
                next = write_inlined(next, each.data<std::byte>(), length);
            } else {
                if ((copies && next == end) || !point_at(next, each.data<std::byte>(), length)) break;
                next += segment_bytes;
            }
            bytes += length;
        }
        packet_ = packet;
        bytes_ = bytes;
        return next;
    }

    // A WQE of one block: with a tag for the card to insert, or with the L2 header and any tag inlined.
    MILLRACE_VECTOR_INLINE bool write_block(const Mbuf& packet, bool tagged) noexcept {
        const TxRules& rules = ring_.rules;
        const auto* const data = packet.data<std::byte>();
        const std::size_t length = packet.data_len, added = tagged ? TxRules::tag_bytes : 0;
        if (!is_unchained(packet) || length < shortest || length <= rules.inline_limit || length + added > longest_)
            return false;
        std::byte* const wqe = ring_.head();
        if (tagged && rules.card_inserts_vlan) {
            if (!point_at(wqe + header_segments * segment_bytes, data, length)) return false;
            write_ethernet(wqe, checksums_);
            ask_for_vlan_tag(wqe, packet.vlan_tci);
            ring_.commit(prm::SendOpcode::send, header_segments + 1);
        } else {
            std::byte* const header = wqe + prm::inline_offset;
            const std::size_t copied = TxRules::l2_header - added;
            if (rules.must_inline > TxRules::l2_header || (!tagged && rules.must_inline == 0) ||
                !point_at(header + TxRules::l2_header, data + copied, length - copied)) {
                return false;
            }
            write_ethernet(wqe, checksums_, 0, TxRules::l2_header);
            if (tagged) {
                std::memcpy(header + TxRules::tag_bytes, data, TxRules::shortest_frame);
                insert_vlan_tag(header, packet.vlan_tci);
            } else {
                std::memcpy(header, data, TxRules::l2_header);
            }
            ring_.commit(prm::SendOpcode::send, prm::segments_per_block);
        }
        bytes_ += length + added;
        ++packet_;
        return true;
    }

    [[gnu::always_inline]] bool point_at(std::byte* segment, const std::byte* bytes, std::size_t count) noexcept {
        if (regions_.point_at(segment, bytes, count)) return true;
        lacks_region_ = true;
        return false;
    }

    [[gnu::always_inline]] bool finds_another_region() noexcept {
        if (!lacks_region_) [[likely]] {
            return false;
        }
        lacks_region_ = false;
        const Mbuf& packet = **packet_;
        ring_.region_of(packet.data(), packet.data_len);
        regions_ = TwoRegions{ring_};
        prm::DataSegment trial;
        return regions_.point_at(reinterpret_cast<std::byte*>(&trial), packet.data<std::byte>(), packet.data_len);
    }

    TxRing& ring_;
    Mbuf* const* packet_;
    Mbuf* const* const last_;
    const std::uint64_t flag_mask_ = ring_.rules.flag_mask;
    const std::size_t longest_ = ring_.longest_frame.load(std::memory_order_relaxed);
    TwoRegions regions_{ring_};
    std::uint64_t asked_ = 0;  // by the latest packet, but for a tag
    std::uint64_t bytes_ = 0;
    std::uint8_t checksums_ = 0;
    bool lacks_region_ = false;
};

}  // namespace

unsigned write_varied(TxRing& ring, Mbuf* const* packets, unsigned count) noexcept {
    if (ring.regions().has_device_memory()) return write_packets(ring, packets, count);
    if (!ring.rules.multi_packet) return VariedWriter<Sharing::none>{ring, packets, count}.write();
    if (ring.rules.multi_inline_limit == 0) return VariedWriter<Sharing::pointers>{ring, packets, count}.write();
    return VariedWriter<Sharing::pointers_and_copies>{ring, packets, count}.write();
}

}  // namespace millrace::mlx5
